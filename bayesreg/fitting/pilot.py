"""First looks at the data that need no model: a running median along one input, and rows that are far out in x."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from bayesreg.space import Space
from bayesreg.terms import Array, robust_spread

CLIP = 3.0  # sds beyond which a residual counts no further
MAX_BINS = 2**17
FAR_QUANTILE = 0.975  # Rousseeuw and van Zomeren's cut-off for a leverage point


@dataclass(frozen=True)
class Pilot:
    """A rough curve through rows that are sorted along one input."""

    curve: Array
    sd: float
    window: int
    """The rows that one smooth stretch of the curve spans."""


def running_median(y: Array, floor: float) -> Pilot:
    """A short running median, which keeps edges and ignores lone outliers."""
    n, half = len(y), 3 if len(y) < 40 else 5
    near = ndimage.median_filter(y, min(2 * half + 1, n - 1 + n % 2), mode="mirror")
    residual = (y - near)[:: 1 + n // 200_000]
    sd = max(robust_spread(np.diff(residual)) / np.sqrt(2), floor)
    window = best_window(np.clip(y, near - CLIP * sd, near + CLIP * sd), sd)
    return Pilot(near, max(robust_spread(residual), sd), window)


def best_window(y: Array, sd: float) -> int:
    """The length of the running mean that best predicts each value from its neighbours, for noise of about this sd."""
    size = -(-len(y) // MAX_BINS)
    bins = y[: len(y) - len(y) % size].reshape(-1, size).mean(axis=1)
    halves = np.unique(np.geomspace(1, max(len(bins) // 8, 1), 2 + 2 * int(np.log2(len(bins)))).astype(int))
    sums, errors = np.cumsum(np.r_[0.0, np.pad(bins, halves[-1], mode="reflect")]), []
    for reach in halves:
        low, high = halves[-1] - reach, halves[-1] + reach + 1
        others = (sums[high : high + len(bins)] - sums[low : low + len(bins)] - bins) / (2 * reach)
        errors.append(np.mean(np.minimum(np.abs(bins - others), CLIP * sd) ** 2))
    return min(size * (2 * int(halves[np.argmin(errors)]) + 1), len(y))


def far_rows(X: Array, space: Space) -> Array:
    """Leverage points: the rows far from the tightest half of the inputs, in that half's own metric.

    The half is found by concentration steps from the median, so the answer involves no random draw.
    """
    U = measurements(X, space)
    n, d = U.shape
    if d == 0 or n < 4 * (d + 1):
        return np.zeros(n, dtype=bool)
    distances, half = np.sum(U**2, axis=1), (n + d + 1) // 2
    cutoff, middle = special.chdtri(d, [1 - FAR_QUANTILE, 0.5])
    for step in range(5):
        core = U[distances <= (np.partition(distances, half)[half] if step < 4 else cutoff)]
        offsets = U - core.mean(axis=0)
        precision = np.linalg.inv(np.atleast_2d(np.cov(core.T)) + 1e-4 * np.eye(d))
        distances = np.einsum("ij,ij->i", offsets @ precision, offsets)
        distances *= middle / max(np.median(distances), 1e-12)
    return distances > cutoff


def measurements(X: Array, space: Space) -> Array:
    """The standardised columns that take more than a few values, and are not mostly one."""
    counts = [np.unique(column, return_counts=True)[1] for column in space.sample.T]
    columns = [index for index, count in enumerate(counts) if len(count) > 4 and count.max() < 0.5 * count.sum()]
    columns = [column for column in columns if not (space.levels and space.levels[column])]
    return np.nan_to_num(X[:, columns] - space.centre[columns]) / space.spreads[space.owners[columns]]
