"""Rows that hold a code such as −9999. They agree so exactly that any clustering would gain by giving them a centre."""

import numpy as np
from scipy import special, stats

from bayesreg.methods.clustering.centres import FULL_SHAPE
from bayesreg.methods.spreads import bulk_of
from bayesreg.model.recording import Recording
from bayesreg.terms import Array

FOR_CODE = 3.0  # prior log odds: a true group is seldom exactly alike in the very column that sets it apart


def coded_rows(X: Array) -> Array:
    """The rows with a repeated value far from the rest of its column, unless their other cells show them to be a group.

    A code strikes rows at random, so their mean normal score in each other column is near 0. A group's mean is drawn
    like one more row's score. Rows that are 0 throughout have no other cell to go by, and may be an idle machine's.
    """
    cells = np.column_stack([_suspects(column) for column in X.T])
    coded = np.zeros(len(X), dtype=bool)
    if not cells.any():
        return coded
    scores = np.nan_to_num(stats.rankdata(np.where(cells, np.nan, X), axis=0, nan_policy="omit"))
    scores = np.where(cells, 0.0, special.ndtri(scores / (np.sum(~cells, axis=0) + 1)))
    covariance = (scores.T @ scores + np.eye(X.shape[1])) / len(X) if X.shape[1] <= FULL_SHAPE else None
    for column in np.flatnonzero(cells.any(axis=0)):
        for value in np.unique(X[cells[:, column], column]):
            rows = X[:, column] == value
            others = ~cells[rows].all(axis=0) & scores.any(axis=0)
            if value == 0 and not others.any():
                continue
            mean, count = scores[rows][:, others].mean(axis=0), rows.sum()
            pull = mean if covariance is None else np.linalg.solve(covariance[np.ix_(others, others)], mean)
            if 0.5 * (mean @ pull * count**2 / (count + 1) - others.sum() * np.log1p(count)) < FOR_CODE:
                coded |= rows
    return coded


def _suspects(column: Array) -> Array:
    """The cells outside the column's bulk that the regressor would take for codes."""
    apart = ~np.isin(column, bulk_of(column))
    return apart & np.isin(column, list(Recording.of(column).codes)) if apart.sum() > 1 else np.zeros_like(apart)
