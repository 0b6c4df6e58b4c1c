"""Learning from a person's verdicts: whether a departure from the curve is real depends on how it looks.

The readings alone cannot tell a real peak from a fault of the same shape. So each departure is a fault with a
probability that has a Beta prior, and that the checked departures of its like update.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.fitting.problem import Rows
from bayesreg.fitting.result import Fit
from bayesreg.linalg.curve import chunks
from bayesreg.terms import Array

PRIOR_FAULTS = 0.5  # checked rows that the belief that a departure is a fault is worth
LIKENESS = 0.3  # the sd of the log of the ratio of two like departures


def with_verdicts(rows: Rows, fit: Callable[[Rows], Fit]) -> Fit:
    """The fit in which the rows that are known to be good, and the departures that are like theirs, are good."""
    if rows.known is None or not np.any(good := rows.known == 0):
        return fit(rows)
    unaided = fit(replace(rows, known=np.where(good, np.nan, rows.known)))
    flagged = unaided.proba > 0.5
    unchecked = np.flatnonzero(flagged & np.isnan(rows.known))
    real, bad = (_support(unaided, unchecked, np.flatnonzero(flagged & (rows.known == verdict))) for verdict in (0, 1))
    proba = unaided.proba[unchecked] * (PRIOR_FAULTS + bad) / (PRIOR_FAULTS + bad + real)
    cleared, known = proba < 0.5, rows.known.copy()
    known[unchecked[cleared]] = 0.0
    found = fit(replace(rows, known=known))
    found.proba[unchecked[cleared]] = proba[cleared]
    return found


def _support(fit: Fit, rows: Array, checked: Array) -> Array:
    """For each of the rows, how many of the checked ones are its like.

    A code or a held value is like the same value. Any other departure is like those of its sign and about its size.
    """
    problem, out = fit.problem, np.zeros(len(rows))
    held = np.zeros(len(problem.y), dtype=bool) if fit.events is None else fit.events.stuck > 0.5
    held |= problem.readings is not None and (problem.readings.code > 0) | (problem.readings.width == 0)
    values, sizes = problem.readings.y if problem.readings else problem.y, problem.y - fit.fitted
    for part in chunks(len(rows), len(checked) + 1):
        own = rows[part, None]
        with np.errstate(all="ignore"):
            alike = np.nan_to_num(np.exp(-0.5 * (np.log(sizes[own] / sizes[checked]) / LIKENESS) ** 2))
        out[part] = np.where(held[own] | held[checked], values[own] == values[checked], alike).sum(axis=1)
    return out
