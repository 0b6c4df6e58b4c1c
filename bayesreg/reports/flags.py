"""From probabilities to decisions: which rows are flagged, and in what order they deserve a look."""

from numbers import Real

import numpy as np

from bayesreg.terms import Array

CERTAIN = 0.999  # above this, differences between probabilities are rounding or Monte Carlo error, so size decides
DOUBTFUL = 0.1  # a row that is less likely than this to be an outlier is not worth anybody's time


def flag(proba: Array, fdr: float | None = None) -> Array:
    """The rows above ½ or, given ``fdr``, the most rows among which the expected share of good ones is at most that."""
    if fdr is None:
        return proba > 0.5
    if not isinstance(fdr, Real) or not 0 < fdr < 1:
        raise ValueError(f"fdr is a share of the flags, so it must lie between 0 and 1, such as 0.05; got {fdr!r}.")
    # Rows of equal probability are flagged together or not at all, so that their order does not matter.
    levels, counts = (values[::-1] for values in np.unique(proba[proba >= DOUBTFUL], return_counts=True))
    allowed = levels[np.cumsum(counts * (1 - levels)) <= fdr * np.cumsum(counts)]
    return proba >= allowed.min(initial=np.inf)


def worst_first(proba: Array, size: Array) -> Array:
    """The order of falling probability and then, among equals and near-certainties, of falling size."""
    return np.lexsort((-np.abs(size), -np.minimum(proba, CERTAIN)))
