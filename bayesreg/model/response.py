"""The response's scale: the transform g on which the good rows are a curve plus noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesreg.terms import Array

NAMES = ("identity", "sqrt", "log", "logit", "count")
STRAY = 0.05  # the share of the values that may lie outside a scale's domain: they are then the outliers
TOPS = (1.0, 100.0)  # of proportions and percentages


@dataclass(frozen=True)
class Response:
    """g(y) is y, √y, log(y + shift) or log((y + shift)/(high − y + shift)).

    A count is the whole number nearest to a value on the log scale. ``low`` and ``high`` bound y's possible range.
    """

    name: str = "identity"
    shift: float = 0.0
    low: float = -np.inf
    high: float = np.inf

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
        high = np.inf if name == "log" else _top(y) or TOPS[-1]
        room = np.minimum(y, high - y)
        least = float(np.min(room[room > 0], initial=min(high, float(np.abs(y).max()) or 1.0)))
        # Zeros that stand far below every other value are dropouts, which a shift would make room for.
        touches = np.any(room == 0) and least < 0.5 * np.median(room[room > 0] if room.max() > 0 else least)
        return cls(name, least * bool(touches), 0.0, high)

    @classmethod
    def candidates(cls, y: Array) -> list["Response"]:
        """The scales that these values allow, the identity first. A few values outside one do not rule it out."""
        names = ["identity"]
        if np.mean(y < 0) <= STRAY and len(np.unique(y[y > 0])) > 2:
            names += ["sqrt", "log", *["logit"] * bool(_top(y))]
        return [cls.named(name, y) for name in names]

    def forward(self, y: Array) -> Array:
        """g(y); NaN or infinite outside the domain."""
        with np.errstate(all="ignore"):
            if self.name == "identity":
                return np.asarray(y, dtype=float)
            if self.name == "sqrt":
                return np.sqrt(y)
            logs = np.log(y + self.shift)
            return logs - np.log(self.high - y + self.shift) if self.name == "logit" else logs

    def log_slope(self, y: Array) -> Array:
        """log g′(y), the Jacobian that makes densities on different scales comparable."""
        with np.errstate(all="ignore"):
            if self.name == "identity":
                return np.zeros(np.shape(y))
            if self.name == "sqrt":
                return -0.5 * np.log(4 * y)
            return np.log(1 / (y + self.shift) + 1 / (self.high - y + self.shift) * (self.name == "logit"))

    def inverse(self, z: Array) -> Array:
        """The y at which g is z, kept within y's possible range."""
        if self.name == "sqrt":
            z = np.maximum(z, 0.0) ** 2
        elif self.name == "logit":
            z = (self.high + 2 * self.shift) * expit(z) - self.shift
        elif self.name != "identity":
            z = np.exp(np.minimum(z, 700.0)) - self.shift
        return np.clip(z, self.low, self.high)


def _top(y: Array) -> float:
    """1 or 100, if the values are shares that come near it; else 0."""
    return next((top for top in TOPS if np.mean(y > top) <= STRAY / 2 and np.quantile(y, 0.95) > 0.8 * top), 0.0)
