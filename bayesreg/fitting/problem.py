"""The rows of one regression, in a fixed order, with what is known of them before any fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from bayesreg.negative import Springs
from bayesreg.space import Space
from bayesreg.terms import Array, robust_spread

FARTHEST = 1e12  # spreads beyond which a value is only "huge": clipped there, it leaves the others their digits
WILD = 100.0  # spreads from which a value is so large that it would hide ordinary outliers
PLATEAU = 0.08  # the share of the rows at one value from which they could set the noise level
ROUNDING_FLOOR = 0.4  # the least noise sd in steps of a rounded y; at 1/√12 a flicker of one step would be 3.5 sd


@dataclass(frozen=True)
class Problem:
    """Encoded rows, sorted so that their order in the user's table cannot matter. Everything is in the user's units."""

    X: Array
    y: Array
    """Measured from ``offset``."""
    sigma: Array | None
    offset: float
    spread: float
    """A robust sd of y, which sets the scale of the hyperpriors."""
    resolution: float
    """The step to which y is visibly rounded, or 0."""
    space: Space
    dates: tuple[int, ...] = ()
    """The columns that hold days since 1970."""
    springs: Springs | None = None
    """Negative examples, with y measured from ``offset``."""
    plateau_floor: float = 0.0
    """The least noise sd where many rows rest at one value, which would otherwise pass for perfect precision."""

    @property
    def axis(self) -> int | None:
        """The one column that varies, if only one does. The rows are sorted along it."""
        varying = np.flatnonzero(np.ptp(self.space.sample, axis=0) > 0)
        return int(varying[0]) if len(varying) == 1 else None

    @property
    def floor(self) -> float:
        """The least noise sd that the recorded digits can show."""
        return max(ROUNDING_FLOOR * self.resolution, self.plateau_floor, 1e-8 * self.spread, 1e-15 * abs(self.offset))

    def clipped(self, residual: Array) -> Array:
        return np.clip(residual, -FARTHEST * self.spread, FARTHEST * self.spread)

    def take(self, rows: Array) -> "Problem":
        return replace(self, X=self.X[rows], y=self.y[rows], sigma=None if self.sigma is None else self.sigma[rows])

    def sample(self, size: int) -> Array:
        """About ``size`` rows, one from each stretch. Every kth row would alias a season or a factorial design.

        The wildest values of y and of each input are among them: a model that has not seen their like would let them
        drag the curve.
        """
        if len(self.y) <= 1.25 * size:
            return np.arange(len(self.y))
        edges = np.linspace(0, len(self.y), size + 1).astype(int)
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        centres, spreads = np.r_[0.0, self.space.centre], np.r_[self.spread, self.space.spreads[self.space.owners]]
        for values, centre, spread in zip([self.y, *self.X.T], centres, spreads, strict=True):
            ends = np.array([values.argmin(), values.argmax()])
            rows = np.union1d(rows, ends[np.abs(values[ends] - centre) > WILD * spread])
        return rows

    def thinned(self, size: int) -> "Problem":
        rows = self.sample(size)
        return self if len(rows) == len(self.y) else self.take(rows)


def arrange(X: Array, y: Array, sigma: Array | None, *, merge_copies: bool) -> tuple[Array, Array]:
    """The rows to fit, in canonical order, and for each given row the position of the one that stands for it."""
    order = np.argsort(X[:, 0], kind="stable")
    tied = np.diff(X[order, 0]) == 0
    keep = np.ones(len(y), dtype=bool)
    if tied.any():
        among = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
        rows = order[among]
        order[among] = rows[np.lexsort([*([] if sigma is None else [sigma[rows]]), y[rows], *X[rows].T[::-1]])]
        if merge_copies:
            keep[1:] = ~_pasted(X[order], y[order], None if sigma is None else sigma[order])
    positions = np.empty(len(y), dtype=np.intp)
    positions[order] = np.cumsum(keep) - 1
    return order[keep], positions


def _pasted(X: Array, y: Array, sigma: Array | None) -> Array:
    """Which sorted rows repeat the row before them, where rounding cannot explain so many repeats."""
    same_x, same_y = np.all(X[1:] == X[:-1], axis=1), y[1:] == y[:-1]
    copies = same_x & same_y & (True if sigma is None else sigma[1:] == sigma[:-1])
    if not copies.any() or same_x.all():
        return copies & False
    group = np.cumsum(~same_x)
    all_alike = 1 - len(np.unique(group[same_x & ~same_y])) / len(np.unique(group[same_x]))
    distinct = y[np.r_[True, ~copies]]
    ties = same_y[~same_x].mean()
    coarse = resolution_of(distinct) > 0 or np.sum(~same_x) < 0.2 * len(distinct)
    few_digits = len(np.unique(distinct)) < 0.99 * len(distinct)
    by_chance = (coarse and all_alike < 0.5) or (few_digits and copies.mean() < 0.1) or ties >= 0.5
    return copies & (not by_chance and len(distinct) >= 5)


def resolution_of(y: Array) -> float:
    """The step of the lattice on which y lies, if it is coarse enough to tie many rows; else 0."""
    y = y[:: 1 + len(y) // 20_000]
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2 or len(values) > 0.8 * len(y):
        return 0.0
    # Read from the gaps between neighbouring values: any one value, however common, may be a code.
    gaps = np.diff(values)
    rows = np.minimum(counts[1:], counts[:-1])
    step = np.quantile(gaps, 0.25, weights=rows, method="inverted_cdf")
    steps = gaps / step
    on_lattice = np.average(np.abs(steps - np.maximum(np.round(steps), 1)) < 0.02, weights=rows) > 0.6
    # A few rows off a constant are spikes, unless they are plainly the small change beside larger ones.
    flickers = rows[steps < 1.5].sum() >= (0.15 * len(y) if steps.max() < 1.5 else 2)
    return float(step) if on_lattice and flickers else 0.0


def pose(
    X: Array, y: Array, sigma: Array | None, space: Space, springs: Springs | None, *, centred: bool, rounded: bool
) -> Problem:
    """The problem for arranged rows. y is ``centred`` if there is a trend, and may be taken as ``rounded``."""
    sample = y[:: 1 + len(y) // 100_000]
    offset = float(np.median(sample)) if centred else 0.0
    spread = robust_spread(sample) if centred else float(np.hypot(robust_spread(sample), np.median(sample)))
    spread = spread or robust_spread(y) or (float(np.median(sigma)) if sigma is not None else abs(offset) or 1.0)
    springs = springs and replace(springs, y=springs.y - offset)
    problem = Problem(X, y, sigma, offset, spread, resolution_of(y) if rounded else 0.0, space, springs=springs)
    problem = replace(problem, y=problem.clipped(y - offset))
    if not rounded or not (floor := _plateau_floor(problem.thinned(20_000))):
        return problem
    values, counts = np.unique(sample, return_counts=True)
    spread = max(spread, robust_spread(sample[sample != values[counts.argmax()]]))  # a plateau shrinks the MAD
    return replace(problem, plateau_floor=floor, spread=spread)


def _plateau_floor(problem: Problem) -> float:
    """Most of the noise sd of the other rows, if many rows share one value (zeros at night, a saturated sensor).

    The others must follow a curve of their own: if they merely scatter, they are the outliers of a constant.
    """
    values, counts = np.unique(problem.y, return_counts=True)
    others = problem.y != values[counts.argmax()]
    if counts.max() < max(PLATEAU * len(others), 5) or others.sum() < max(PLATEAU * len(others), 8):
        return 0.0
    U, y = (problem.X[others] / problem.space.spreads[problem.space.owners])[:4000], problem.y[others][:4000]
    pairs = KDTree(U).query(U, 3)[1]
    # Second differences: what is left of a row after its two nearest neighbours.
    sd = robust_spread(y[pairs] @ [1.0, -0.5, -0.5]) / np.sqrt(1.5)
    return 0.7 * sd if sd < 0.3 * np.median(np.abs(y - values[counts.argmax()])) else 0.0
