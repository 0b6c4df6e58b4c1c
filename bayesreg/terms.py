"""What the terms of H share: parameters that are either given or learned, and the priors on the learned ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from sklearn.base import BaseEstimator

type Array = NDArray[Any]
type Tensor = Any
"""A NumPy array, or a PyTensor variable where a formula is called with ``xp=pytensor.tensor``."""


@dataclass(frozen=True)
class LogNormal:
    """A prior on positive values: ``log(value) ~ Normal(log(median), sd)``, cut off at ``lower`` and ``upper``."""

    median: Tensor
    sd: float
    lower: Tensor = 0.0
    upper: Tensor = np.inf

    def log_density(self, value: Tensor, xp: Any = np) -> Tensor:
        """The density of ``log(value)``, up to a constant."""
        return -0.5 * xp.sum((xp.log(value / self.median) / self.sd) ** 2)

    def next_precision(self, now: float, observed: float, expected: float) -> float:
        """One scoring step on a precision with this prior, given the sum of its rows' squares and what it should be."""
        # The prior acts as a few more rows, whose squares lie above or below their expectation.
        pull, stiffness = 2 * np.log(now / self.median) / self.sd**2, 2 / self.sd**2
        ratio = (observed + max(pull, 0.0) + stiffness) / (expected + max(-pull, 0.0) + stiffness)
        return float(min(max(now / ratio, self.lower), self.upper))


@dataclass(frozen=True)
class Beta:
    """A prior on a share: ``Beta(a, b)``, cut off at ``upper``."""

    a: float
    b: float
    upper: float = 1.0

    def log_density(self, value: Tensor, xp: Any = np) -> Tensor:
        """The density of ``logit(value)``, up to a constant."""
        return self.a * xp.log(value) + self.b * xp.log1p(-value)

    def mode(self, count: float, total: float) -> float:
        """The most probable logit, as a share, once ``count`` of ``total`` have been seen."""
        return float(min((count + self.a) / (total + self.a + self.b), self.upper))


type Prior = LogNormal | Beta


class Term(BaseEstimator):
    """A kernel or a noise model. A parameter left as ``None`` is learned; one that is given is held fixed.

    A fit works on a *bound* copy, in which every parameter has a value and ``learned`` names the free ones.
    """

    learned: tuple[str, ...] = ()

    def replace(self, **values: Any) -> Self:
        """A copy with other values, which may be tensors."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, **values)
        return other


def require_positive(owner: object, *names: str) -> None:
    """Refuse a given parameter of ``owner`` that is not a positive, finite number (or an array of them)."""
    for name in names:
        value = getattr(owner, name)
        if value is None:
            continue
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "iuf" or not numbers.size or not np.all(np.isfinite(numbers) & (numbers > 0)):
            raise ValueError(f"{type(owner).__name__}: {name} must be a positive, finite number; got {value!r}.")


def solved(matrix: Array, right: Array) -> Array:
    """`numpy.linalg.solve`, without its overhead on a small matrix."""
    *_, solution, failed = lapack.dgesv(matrix, right) if len(matrix) else (right, 0)
    if failed:
        raise np.linalg.LinAlgError("Singular matrix")
    return solution


def median(values: Array) -> float:
    """NumPy's, without the overhead that outweighs the work on a few hundred values."""
    if not 0 < values.size <= 1000:
        return float(np.median(values))
    ordered, middle = np.sort(values, axis=None), values.size // 2
    return np.nan if np.isnan(ordered[-1]) else float(0.5 * ordered[-1 - middle] + 0.5 * ordered[middle])


def robust_spread(values: Array) -> float:
    """An sd that bad values cannot inflate: the scaled MAD, taken over the untied values if most are tied, or 0."""
    deviations = np.abs(values - median(values))
    return 1.4826 * (median(deviations) or (median(deviations[deviations > 0]) if deviations.any() else 0.0))
