"""How wide one column of a table is, and how narrow its noise can be, whatever slips and ties it holds."""

import numpy as np

from bayesreg.fitting.problem import resolution_of
from bayesreg.terms import Array, robust_spread

APART = 3.0  # a value this many times further from the median than the one before it is no part of the column's tail
REMOTE = 1e3  # ranges of the bulk, past which a value is only "huge"
WINSORISED = 0.05  # the share of the values that count for no more than the next, so that slips do not widen a column
COMMON_VALUE, FEWEST_TIES = 0.1, 10  # the share and count from which one value's repeats are no accident


def bulk_of(values: Array) -> Array:
    """The values without those that stand apart, such as codes. A long tail stays if it is unbroken."""
    deviations = np.abs(values - np.median(values))
    order = np.argsort(deviations)
    apart = np.flatnonzero(deviations[order[1:]] > APART * np.maximum(deviations[order[:-1]], robust_spread(values)))
    return values[order[: apart[0] + 1]] if apart.size else values


def drawn_in(values: Array) -> Array:
    """The values with any huge code brought nearer: it stays far from the bulk, but costs the others no digits."""
    bulk = bulk_of(values)
    reach = REMOTE * np.ptp(bulk) or np.inf
    return np.clip(values, bulk.min() - reach, bulk.max() + reach)


def winsorised_sd(values: Array) -> float:
    """Of the values off the median. A column that is mostly zero is as wide as its other values are."""
    deviations = np.sort(np.abs(values - np.median(values)))
    if not (deviations := deviations[deviations > 0]).size:
        return 0.0
    return float(np.sqrt(np.mean(np.minimum(deviations, deviations[-1 - int(WINSORISED * len(deviations))]) ** 2)))


def rounding_of(values: Array) -> float:
    """The step to which a column is rounded. A yes-or-no column is rounded, however rare one of its answers is."""
    distinct, counts = np.unique(values, return_counts=True)
    answers = distinct[counts > 1]
    return float(np.ptp(answers)) if len(answers) == 2 and len(distinct) < len(values) / 4 else resolution_of(values)


def own_sd(values: Array) -> float:
    """How widely a column's good values vary. It is never 0."""
    return max(winsorised_sd(bulk_of(values)), rounding_of(values)) or abs(float(np.median(values))) or 1.0


def least_sd(values: Array) -> float:
    """A floor for the noise sd of values with many repeats, on which it would otherwise collapse; else 0.

    A rounded value stands for its step. A pile of one value, as at zero or at a ceiling, stands for a wider range:
    half of the column's sd if it holds half of the values, and nothing as it comes to hold none or all.
    """
    if len(np.unique(values)) == len(values):
        return 0.0
    bulk = bulk_of(values)
    ties = np.unique(bulk, return_counts=True)[1].max()
    pile = ties / len(bulk) * (ties >= max(COMMON_VALUE * len(bulk), FEWEST_TIES))
    sd = winsorised_sd(bulk) * np.sqrt(np.mean(bulk != np.median(bulk)))
    return float(max(rounding_of(values) / np.sqrt(12), 2 * pile * (1 - pile) * sd))
