"""Negative examples (the paper's section 3): places that the curve must avoid."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesreg.terms import Array, Tensor

STRENGTH = 6.25  # the height of the paper's potential, for its ε = 0.1, β₁ = 10 and β₂ = 0.003
MAX_EXAMPLES = 2000  # the fit decomposes their joint covariance in each pass


@dataclass(frozen=True)
class Springs:
    """Negative examples in numbers: repulsive springs that break at the margin, one for each row of X."""

    X: Array
    y: Array
    margin: Array
    strength: Array

    def repulsion(self, f: Tensor, xp: Any = np) -> Tensor:
        """−V(Δ) = ln(e⁻ˢ + e^(−s·Δ²/margin²)) for Δ = y − f: near 0 on the example, and −s once the spring breaks."""
        return xp.logaddexp(-self.strength, -self.strength * ((self.y - f) / self.margin) ** 2)

    def force(self, f: Array) -> Array:
        """−d(repulsion)/df."""
        stretch = (f - self.y) / self.margin
        return 2 * self.strength * stretch / self.margin * expit(self.strength * (1 - stretch**2))


class NegativeExamples:
    """The function is not within ``margin`` of ``y`` at ``X``.

    ``X`` has the same columns as the training inputs. ``y``, ``margin`` (in y's units) and ``strength`` are each one
    number or one for each example. Ignoring an example costs the curve ``strength`` in log probability, so enough good
    data overrule it. Join two sets with ``+``.
    """

    def __init__(self, X: Any, y: Any, margin: Any = 1.0, strength: Any = STRENGTH) -> None:
        self.X = pd.DataFrame(X if np.ndim(X) else [X])
        if not 0 < len(self.X) <= MAX_EXAMPLES:
            raise ValueError(f"NegativeExamples takes from 1 to {MAX_EXAMPLES:,} examples; got {len(self.X):,}.")
        self.y = self._each("y", y, -np.inf)
        self.margin = self._each("margin", margin, 0.0)
        self.strength = self._each("strength", strength, 0.0)

    def _each(self, name: str, values: Any, above: float) -> Array:
        numbers = np.asarray(values, dtype=float).ravel()
        if len(numbers) not in (1, len(self.X)):
            raise ValueError(f"NegativeExamples: X has {len(self.X)} rows, but {name} has {len(numbers)} values.")
        if not np.all(np.isfinite(numbers) & (numbers > above)):
            raise ValueError(f"NegativeExamples: {name} must be finite{' and positive' if above == 0 else ''}.")
        return np.broadcast_to(numbers, len(self.X)).copy()

    @classmethod
    def region(cls, x: Any, y: tuple[float, float], strength: float = STRENGTH, points: int = 7) -> "NegativeExamples":
        """Forbid the band ``y = (low, high)`` over ``x = (from, to)``, by examples at evenly spaced ``points``.

        For several inputs ``x`` is a list of such pairs, or a dict of them by column name. Use more points for a region
        that is wider than a few of the kernel's scales, where the curve could slip between them.
        """
        pairs = x if isinstance(x, dict) else dict(enumerate(x if np.ndim(x[0]) else [x]))
        if not y[0] < y[1] or any(low > high for low, high in pairs.values() if low != high):
            raise ValueError("NegativeExamples.region: each range must be given as (low, high).")
        shares = np.linspace(0, 1, points)
        axes = [[low] if low == high else [low + (high - low) * t for t in shares] for low, high in pairs.values()]
        grid = list(itertools.islice(itertools.product(*axes), MAX_EXAMPLES + 1))
        return cls(pd.DataFrame(grid, columns=list(pairs)), (y[0] + y[1]) / 2, (y[1] - y[0]) / 2, strength)

    def __add__(self, other: "NegativeExamples") -> "NegativeExamples":
        if list(self.X.columns) != list(other.X.columns):
            raise ValueError("Only negative examples with the same input columns can be joined.")
        fields = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("y", "margin", "strength"))
        return NegativeExamples(pd.concat([self.X, other.X], ignore_index=True), *fields)

    def __repr__(self) -> str:
        return f"NegativeExamples({len(self.y)} examples)"
