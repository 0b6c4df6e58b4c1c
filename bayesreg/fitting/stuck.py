"""A stuck sensor: a run of equal readings in a series that is otherwise noisy.

Such rows are no measurements, even where they happen to lie near the curve. They stay out of the fit, and are flagged.
"""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.events import LARGEST_GROUP, LINK
from bayesreg.fitting.minimum import Fit
from bayesreg.fitting.problem import Problem
from bayesreg.terms import Array

LEAST_RUN = 6
BY_CHANCE = 1e-4  # the probability below which rounding does not explain a run
MOST_TIES = 0.2  # if more of the other rows repeat their predecessor, runs are just how y is recorded
RECURRENT = 3  # an extreme value that is held this often is a state, such as "off", and not a fault


def stuck_rows(problem: Problem) -> Array:
    """A run at y's least or greatest value may be a true floor or ceiling: it counts only if a jump leads in or out."""
    y, none = problem.y, np.zeros(len(problem.y), dtype=bool)
    if problem.axis is None or np.sum(y[1:] == y[:-1]) < LEAST_RUN - 1:
        return none
    x, starts = problem.X[:, problem.axis], np.flatnonzero(np.r_[True, y[1:] != y[:-1]])
    lengths, values = np.diff(np.r_[starts, len(y)]), y[starts]
    long = (lengths >= LEAST_RUN) & (x[starts + lengths - 1] > x[starts + lengths // 2])
    if not long.any() or lengths[long].sum() > LARGEST_GROUP * len(y) or len(values) < 2 * LEAST_RUN:
        return none
    changes, ties = np.diff(values), (np.sum(lengths[~long] - 1) + 1) / lengths[~long].sum()
    noisy = np.mean(changes[1:] * changes[:-1] < 0) > 0.2
    long &= (lengths - 1) * np.log(ties) < np.log(BY_CHANCE / len(y))
    abrupt = np.maximum(np.abs(np.r_[0.0, changes]), np.abs(np.r_[changes, 0.0])) > LINK * np.median(np.abs(changes))
    # Noise can carry a few readings past a floor, so "extreme" leaves room for them.
    low, high = np.quantile(values, [0.03, 0.97])
    for extreme in (values <= low, values >= high):
        held = np.unique(values[long & extreme], return_counts=True)[1]
        long &= ~extreme | (abrupt & (held.max(initial=0) < RECURRENT))
    return np.repeat(long, lengths) if noisy and ties < MOST_TIES else none


def with_stuck_rows(fit: Fit, whole: Problem, stuck: Array) -> Fit:
    """A fit of the other rows, extended to the whole problem."""
    fitted, proba, others = fit.curve.mean(whole.X), np.ones(len(stuck)), np.flatnonzero(~stuck)
    proba[others] = fit.proba
    scales, rivals = fit.model.scales(whole.X, fitted, whole.sigma), tuple(others[rows] for rows in fit.rivals)
    return replace(
        fit, problem=whole, fitted=fitted, proba=proba, scales=scales, rivals=rivals, stuck=np.flatnonzero(stuck)
    )
