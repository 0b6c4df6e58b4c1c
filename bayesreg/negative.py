"""Negative examples (the paper's section 3): places that the curve must avoid."""

import itertools
import math
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesreg.terms import Array, Tensor

STRENGTH = 6.25  # the height of the paper's potential, for its ε = 0.1, β₁ = 10 and β₂ = 0.003
OVERRULED = 0.8  # of the margin: a curve that is nearer has been held there by the data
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

    def stiffness(self, f: Array) -> Array:
        """d²(repulsion)/df²: positive where the curve leans on the edge of the margin."""
        squared = ((f - self.y) / self.margin) ** 2
        intact = expit(self.strength * (1 - squared))
        return 2 * self.strength / self.margin**2 * intact * (2 * self.strength * squared * (1 - intact) - 1)

    def overruled(self, f: Array) -> Array:
        """Where the curve stays well inside the margin."""
        return np.abs(f - self.y) < OVERRULED * self.margin


class NegativeExamples:
    """The function is not within ``margin`` of ``y`` at ``X``.

    ``X`` has the same columns as the training inputs. ``y``, ``margin`` (in y's units) and ``strength`` are each one
    number or one for each example. Ignoring an example costs the curve ``strength`` in log probability, so enough good
    data overrule it. Join two sets with ``+``.
    """

    def __init__(self, X: Any, y: Any, margin: Any = 1.0, strength: Any = STRENGTH) -> None:
        self.X = pd.DataFrame(X if np.ndim(X) or isinstance(X, dict) else [X], copy=True)
        if not 0 < len(self.X) <= MAX_EXAMPLES:
            raise ValueError(f"NegativeExamples takes from 1 to {MAX_EXAMPLES:,} examples; got {len(self.X):,}.")
        self.y = self._each("y", y, -np.inf)
        self.margin = self._each("margin", margin, 0.0)
        self.strength = self._each("strength", strength, 0.0)

    def _each(self, name: str, values: Any, above: float) -> Array:
        numbers = pd.to_numeric(np.ravel(values), errors="coerce").astype(float)
        if len(numbers) not in (1, len(self.X)):
            raise ValueError(f"NegativeExamples: X has {len(self.X)} rows, but {name} has {len(numbers)} values.")
        if not np.all(np.isfinite(numbers) & (numbers > above)):
            raise ValueError(f"NegativeExamples: {name} must be finite{' and positive' if above == 0 else ''}.")
        return np.broadcast_to(numbers, len(self.X)).copy()

    @classmethod
    def region(cls, x: Any, y: tuple[float, float], strength: float = STRENGTH, points: int = 7) -> "NegativeExamples":
        """Forbid the band ``y = (low, high)`` over ``x = (from, to)``, by examples at evenly spaced ``points``.

        For several inputs ``x`` is a list of such pairs, or a dict of them by column name. One value in place of a
        pair, such as a category, fixes that input. Use more points for a region that is wider than a few of the
        kernel's scales, where the curve could slip between them.
        """
        extents = x if isinstance(x, dict) else dict(enumerate(x if any(map(np.ndim, x)) else [x]))
        if not -np.inf < y[0] < y[1] < np.inf:
            raise ValueError(f"NegativeExamples.region: y must be two finite numbers, (low, high); got {y!r}.")
        if points < 2:
            raise ValueError(f"NegativeExamples.region: points must be at least 2; got {points!r}.")
        axes = [_spaced(extent, points) for extent in extents.values()]
        if (count := math.prod(map(len, axes))) > MAX_EXAMPLES:
            raise ValueError(
                f"NegativeExamples.region: the grid has {count:,} examples, and the limit is {MAX_EXAMPLES:,}. "
                "Use fewer points."
            )
        grid = pd.DataFrame(itertools.product(*axes), columns=list(extents))
        return cls(grid, (y[0] + y[1]) / 2, (y[1] - y[0]) / 2, strength)

    def __add__(self, other: "NegativeExamples") -> "NegativeExamples":
        if list(self.X.columns) != list(other.X.columns):
            raise ValueError("Only negative examples with the same input columns can be joined.")
        fields = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("y", "margin", "strength"))
        return NegativeExamples(pd.concat([self.X, other.X], ignore_index=True), *fields)

    def __repr__(self) -> str:
        return f"NegativeExamples({len(self.y)} examples)"


def _spaced(extent: Any, points: int) -> list[Any]:
    """Evenly spaced numbers, dates or durations from one end of a range to the other."""
    low, high = extent if np.ndim(extent) else (extent, extent)
    if low == high:
        return [low]
    if isinstance(low, str | date):
        low, high = pd.Timestamp(low), pd.Timestamp(high)
    if not low < high:
        raise ValueError(f"NegativeExamples.region: each range must be given as (low, high); got {extent!r}.")
    return [low + (high - low) * share for share in np.linspace(0, 1, points)]
