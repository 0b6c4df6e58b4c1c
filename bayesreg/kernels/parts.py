"""The parts of an `Additive` kernel that a few features span: each input's own effect, and the seasons.

A part is Σ w_k·φ_k(x) with independent Gaussian weights. It reads a category as one column of codes, and takes blanks.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.kernels.base import Kernel
from bayesreg.kernels.logarithmic import knee_of
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor

type Input = int | str

BOX = 1.75  # a smooth's sines vanish this many half ranges from the middle of its input
SHARES = np.array([0.0, 0.01, 0.99, 0.05, 0.25, 0.5, 0.75, 0.95])  # the quantiles that set a warp
VARIANCE = LogNormal(0.1, 3.0, 1e-10, 1e6)  # of a part, as a share of y's


@dataclass(frozen=True)
class Warp:
    """Takes an input to about [−1, 1], by way of its log if it crowds at its low end. A blank goes to the median."""

    least: float
    knee: float
    middle: float
    half: float
    median: float

    @classmethod
    def of(cls, space: Space, column: int, log: bool = True) -> "Warp":
        values, knee = np.sort(space.sample[:, column]), np.inf
        least, *inner, low, q1, middle, q3, high = values[np.rint(SHARES * (len(values) - 1)).astype(int)]
        if log and q3 - middle > 1.2 * (middle - q1):  # a far clump is no reason for a log
            knee = float(knee_of(low - least, middle - least, high - least))
            knee = max(knee, 0.3 * (values[values > least][0] - least))  # or the first gap would fill much of the scale
        plain = cls(float(least), knee, 0.0, 1.0, float(space.centre[column]))
        first, last, *limits = plain(np.array([*inner, *space.limits[:, column]]))
        reach = 0.3 * (last - first) or np.inf  # a few far values must not squeeze the others into a corner
        low, high = max(limits[0], first - reach), min(limits[1], last + reach)
        return cls(plain.least, knee, float(low + high) / 2, float(high - low) / 2 or 1.0, plain.median)

    def __call__(self, x: Array) -> Array:
        x = np.where(np.isnan(x), self.median, x)
        if self.knee < np.inf:  # mirrored below the least value, where a tangent would run off
            x = np.copysign(np.log1p(np.abs(x - self.least) / self.knee), x - self.least)
        return (x - self.middle) / self.half


class Part(Kernel):
    """G = Σ variance_k·φ_k(a)·φ_k(b)."""

    input: Any
    variance: Tensor
    finite = True

    @property
    def inputs(self) -> Any:  # type: ignore[override]
        return [self.input]

    @property
    def label(self) -> str:
        """The part's name, in parameters' names and in `components`."""
        return f"{type(self).__name__.lower()}({', '.join(self.names)})"

    def features(self, X: Array) -> Array:
        raise NotImplementedError

    def profile(self, xp: Any = np) -> Tensor:
        """The log variance of each feature's weight, up to a constant."""
        return np.zeros(self.width)

    def profile_slopes(self) -> dict[str, Array]:
        """Its derivative in the log of each parameter that shapes it."""
        return {}

    @property
    def width(self) -> int:
        return 1

    def variances(self, xp: Any = np) -> Tensor:
        return self.variance * xp.exp(self.profile(xp))

    def remainder(self, X: Array) -> Array | float:
        """The prior variance that the features leave out, at rows unlike any that the fit has seen."""
        return 0.0

    def having_seen(self, X: Array) -> Self:
        """The part with these rows in its history, if it keeps one."""
        return self

    def sustained(self) -> "Part":
        """The part as it acts once its input has long been held."""
        return self

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if any(space.levels):
            raise ValueError(f"{type(self).__name__} needs a number or a date, but {space.names[0]} is a category.")
        return {"variance": VARIANCE}

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return xp.dot(self.features(A) * self.variances(xp), self.features(B).T)


class Slope(Part):
    """A straight line in one input or, if ``log``, in the log of its distance from just below its least value."""

    warp: Warp

    def __init__(self, input: Input = 0, log: bool = False, variance: float | None = None) -> None:
        self.input = input
        self.log = log
        self.variance = variance

    @property
    def label(self) -> str:
        return f"slope({'log ' * self.log}{self.names[0]})"

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        return bound.replace(warp=Warp.of(space, bound.columns[0], self.log))

    def features(self, X: Array) -> Array:
        return 2 * self.warp(X[:, self.columns])


class Blank(Part):
    """An offset for the rows in which this input is blank."""

    def __init__(self, input: Input = 0, variance: float | None = None) -> None:
        self.input = input
        self.variance = variance

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return {"variance": VARIANCE}

    def features(self, X: Array) -> Array:
        return np.isnan(X[:, self.columns]).astype(float)


class Levels(Part):
    """A random effect: an offset for each level of a category. An unseen level has the mean and spread of them all."""

    count: int

    def __init__(self, input: Input = 0, variance: float | None = None) -> None:
        self.input = input
        self.variance = variance

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if not any(space.levels):
            raise ValueError(f"Levels needs a category, but {space.names[0]} is not one.")
        return {"variance": VARIANCE}

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        return bound.replace(count=space.levels[bound.columns[0]])

    @property
    def width(self) -> int:
        return self.count

    def features(self, X: Array) -> Array:
        return (X[:, self.columns] == np.arange(self.count)).astype(float)

    def remainder(self, X: Array) -> Array:
        return self.variance * (X[:, self.columns[0]] < 0)


@compiled
def waves(angles: Array, count: int, both: bool) -> Array:
    """sin kθ for k from 1 to ``count`` or, if ``both``, each followed by cos kθ."""
    out = np.empty((len(angles), count * (1 + both)))
    for i, angle in enumerate(angles):
        first_sin, first_cos = np.sin(angle), np.cos(angle)
        sin, cos = first_sin, first_cos
        for k in range(count):
            if both:
                out[i, 2 * k], out[i, 2 * k + 1] = sin, cos
            else:
                out[i, k] = sin
            sin, cos = sin * first_cos + cos * first_sin, cos * first_cos - sin * first_sin
    return out


class Smooth(Part):
    """A smooth curve in one input: a Gaussian process in a basis of ``size`` sines (Solin and Särkkä's).

    ``nu`` is Matérn's smoothness, and infinite for the Gaussian kernel. ``scale`` is in half ranges of the input, which
    is on a log scale if it crowds at its low end.
    """

    warp: Warp

    def __init__(
        self,
        input: Input = 0,
        size: int = 12,
        nu: float = 2.5,
        variance: float | None = None,
        scale: float | None = None,
    ) -> None:
        self.input = input
        self.size = size
        self.nu = nu
        self.variance = variance
        self.scale: Tensor = scale

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return super().defaults(space) | {"scale": LogNormal(min(0.7, 12 / self.size), 1.0, 1 / self.size, 4.0)}

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        return bound.replace(warp=Warp.of(space, bound.columns[0]))

    @property
    def width(self) -> int:
        return self.size

    def values(self, X: Array) -> Array:
        """What the curve is a function of."""
        return X[:, self.columns[0]]

    def features(self, X: Array) -> Array:
        return waves((np.clip(self.warp(self.values(X)), -BOX, BOX) + BOX) * (np.pi / 2 / BOX), self.size, False)

    def _squares(self) -> Tensor:
        return (np.arange(1, self.size + 1) * (np.pi / 2 / BOX) * self.scale) ** 2

    def profile(self, xp: Any = np) -> Tensor:
        """The kernel's spectral density."""
        squares = self._squares()
        decay = 0.5 * squares if self.nu == np.inf else (self.nu + 0.5) * xp.log1p(squares / (2 * self.nu))
        return xp.log(1.4 * self.scale) - decay

    def profile_slopes(self) -> dict[str, Array]:
        squares = self._squares()
        return {"scale": 1 - (squares if self.nu == np.inf else (2 * self.nu + 1) * squares / (2 * self.nu + squares))}

    def remainder(self, X: Array) -> Array:
        return self.variance * np.clip((np.abs(self.warp(self.values(X))) - 1) / (BOX - 1), 0, 1) ** 2


class Season(Part):
    """A cycle of this ``period`` (in days, for a date), whose kth of ``harmonics`` has a variance ∝ k^−``decay``.

    With ``changes`` it is instead the cycle's slow change: a random walk of each harmonic, in a basis of that many
    cosines over the input's range. Beyond the range the cycle keeps its last shape.
    """

    warp: Warp

    def __init__(
        self,
        input: Input = 0,
        period: float = 1.0,
        harmonics: int = 6,
        changes: int = 0,
        variance: float | None = None,
        decay: float | None = None,
    ) -> None:
        self.input = input
        self.period = period
        self.harmonics = harmonics
        self.changes = changes
        self.variance = variance
        self.decay: Tensor = decay

    @property
    def label(self) -> str:
        return f"{'change of ' * bool(self.changes)}season({self.names[0]}, {self.period:.6g})"

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return super().defaults(space) | {"decay": LogNormal(2.0, 0.8, 0.05, 12.0)}

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        period = float(self._given_or("period", 1.0)[0])
        return bound.replace(warp=Warp.of(space, bound.columns[0], log=False), period=period)

    @property
    def width(self) -> int:
        return 2 * self.harmonics * max(self.changes, 1)

    def phase(self, X: Array) -> Array:
        """From 0 to 1; NaN for a blank."""
        return X[:, self.columns[0]] / self.period % 1

    def features(self, X: Array) -> Array:
        phase = self.phase(X)
        cycle = waves(2 * np.pi * phase, self.harmonics, True)
        cycle[np.isnan(phase)] = 0.0
        if not self.changes:
            return cycle
        slow = waves((np.clip(self.warp(X[:, self.columns[0]]), -1, 1) + 1) * (np.pi / 2), self.changes, True)[:, 1::2]
        return (cycle[:, :, None] * slow[:, None, :]).reshape(len(X), -1)

    def _log_orders(self) -> Array:
        return np.repeat(np.log(np.arange(1, self.harmonics + 1)), 2 * max(self.changes, 1))

    def profile(self, xp: Any = np) -> Tensor:
        slow = np.tile(np.log(np.arange(1, max(self.changes, 1) + 1)), 2 * self.harmonics)
        return -self.decay * self._log_orders() - 2 * slow

    def profile_slopes(self) -> dict[str, Array]:
        return {"decay": -self.decay * self._log_orders()}
