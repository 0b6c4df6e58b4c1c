"""The response's scale: the transform g on which the good rows are a curve plus noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bayesreg.terms import Array

NAMES = ("identity", "sqrt", "log", "logit", "count", "asinh")
STRAY = 0.05  # the share of the values that may lie outside a scale's domain: they are then the outliers
DECADES = 8.0  # the ratio of the quartiles of |y| from which y may suit asinh; a normal's is 3.6
SKEWED = 1.3  # and the ratio of the upper quartile's distance from the median to the lower one's
LONG_SIDED = 2.0  # or the same for the tails
TOPS = (1.0, 100.0)  # of proportions and percentages


@dataclass(frozen=True)
class Response:
    """g(y) is y, √y, log(y + shift), log((y + shift)/(high − y + shift)) or asinh((y − centre)/shift).

    A count is the whole number nearest to a value on the log scale. ``low`` and ``high`` bound y's possible range.
    """

    name: str = "identity"
    shift: float = 0.0
    low: float = -np.inf
    high: float = np.inf
    centre: float = 0.0

    @classmethod
    def named(cls, name: str, y: Array) -> "Response":
        """The scale of this name for these values. A log is shifted by the least positive value if there are zeros."""
        if name not in NAMES:
            raise ValueError(f"response must be None or one of {', '.join(map(repr, NAMES))}; got {name!r}.")
        if name == "identity":
            return cls()
        if name == "sqrt":
            return cls(name, low=0.0)
        if name == "count":
            return cls(name, 1.0, 0.0)
        if name == "asinh":
            centre = _centre(y) or 0.0
            return cls(name, float(_sizes(y - centre)[0]), centre=centre)
        high = np.inf if name == "log" else _top(y) or TOPS[-1]
        room = np.minimum(y, high - y)
        least = float(np.min(room[room > 0], initial=min(high, float(np.abs(y).max()) or 1.0)))
        # Zeros that stand far below every other value are dropouts, which a shift would make room for.
        touches = np.any(room == 0) and least < 0.5 * np.median(room[room > 0] if room.max() > 0 else least)
        return cls(name, least * bool(touches), 0.0, high)

    @classmethod
    def candidates(cls, y: Array, flexible: bool = False) -> list["Response"]:
        """The scales that these values allow, the identity first. A few values outside one do not rule it out.

        ``flexible`` also allows asinh, which takes its centre and its shift from the values."""
        names = ["identity"]
        positive = np.unique(y[y > 0])
        # Every scale is the same to a y that has only two values, but for a few strays.
        if np.mean(y < 0) <= STRAY and len(positive) > 2 and np.mean(y > positive[0]) > STRAY:
            names += ["sqrt", "log", *["logit"] * bool(_top(y))]
        names += ["asinh"] * (flexible and _centre(y) is not None)
        return [cls.named(name, y) for name in names]

    def suited(self, y: Array) -> "Response":
        """This scale, for other values."""
        return replace(self.named(self.name, y), low=self.low)

    def forward(self, y: Array) -> Array:
        """g(y); NaN or infinite outside the domain."""
        with np.errstate(all="ignore"):
            if self.name == "identity":
                return np.asarray(y, dtype=float)
            if self.name == "sqrt":
                return np.sqrt(y)
            if self.name == "asinh":
                return np.arcsinh((y - self.centre) / self.shift)
            logs = np.log(y + self.shift)
            return logs - np.log(self.high - y + self.shift) if self.name == "logit" else logs

    def log_slope(self, y: Array) -> Array:
        """log g′(y), the Jacobian that makes densities on different scales comparable."""
        with np.errstate(all="ignore"):
            if self.name == "identity":
                return np.zeros(np.shape(y))
            if self.name == "sqrt":
                return -0.5 * np.log(4 * y)
            if self.name == "asinh":
                return -np.log(np.hypot(y - self.centre, self.shift))
            return np.log(1 / (y + self.shift) + 1 / (self.high - y + self.shift) * (self.name == "logit"))

    def inverse(self, z: Array) -> Array:
        """The y at which g is z, kept within y's possible range."""
        if self.name == "sqrt":
            z = np.maximum(z, 0.0) ** 2
        elif self.name == "logit":
            z = (self.high + 2 * self.shift) * expit(z) - self.shift
        elif self.name == "asinh":
            z = self.centre + self.shift * np.sinh(np.clip(z, -300.0, 300.0))
        elif self.name != "identity":
            z = np.exp(np.minimum(z, 700.0)) - self.shift
        return np.clip(z, self.low, self.high)


def _centre(y: Array) -> float | None:
    """The value from which y spreads out over decades: 0, or the short end of a skewed y; None if there is none."""
    first, low, middle, high, last = np.quantile(y[:: 1 + len(y) // 20_000], [0.04, 0.25, 0.5, 0.75, 0.96])
    if np.divide(*_sizes(y)) < 1 / DECADES:
        return 0.0
    for below, above, ratio in ((middle - low, high - middle, SKEWED), (middle - first, last - middle, LONG_SIDED)):
        if max(below, above) > ratio * min(below, above) > 0:
            return float(first if above > below else last)
    return None


def _sizes(y: Array) -> Array:
    """The quartiles of the sizes that are not 0."""
    y = y[:: 1 + len(y) // 20_000]
    return np.quantile(np.abs(y[y != 0]), [0.25, 0.75]) if y.any() else np.ones(2)


def _top(y: Array) -> float:
    """1 or 100, if the values are shares that come near it; else 0."""
    return next((top for top in TOPS if np.mean(y > top) <= STRAY / 2 and np.quantile(y, 0.95) > 0.8 * top), 0.0)
