"""What the terms of H share: parameters that are either given or learned, and the priors on the learned ones."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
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


@dataclass(frozen=True)
class Beta:
    """A prior on a share: ``Beta(a, b)``, cut off at ``upper``."""

    a: float
    b: float
    upper: float = 1.0

    def log_density(self, value: Tensor, xp: Any = np) -> Tensor:
        """The density of ``logit(value)``, up to a constant."""
        return self.a * xp.log(value) + self.b * xp.log1p(-value)


type Prior = LogNormal | Beta


class Term(BaseEstimator):
    """A kernel or a noise model. A parameter left as ``None`` is learned; one that is given is held fixed.

    A fit works on a *bound* copy, in which every parameter has a value and ``learned`` names the free ones.
    """

    learned: tuple[str, ...] = ()

    def replace(self, **values: Any) -> Self:
        """A copy with other values, which may be tensors."""
        other = object.__new__(type(self))
        other.__dict__.update(copy.copy(self.__dict__), **values)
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


def robust_spread(values: Array) -> float:
    """An sd that bad values cannot inflate: the scaled MAD, taken over the untied values if most are tied, or 0."""
    deviations = np.abs(values - np.median(values))
    if not np.median(deviations) > 0:
        deviations = deviations[deviations > 0]
    return 1.4826 * float(np.median(deviations)) if deviations.size else 0.0
