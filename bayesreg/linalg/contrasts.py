"""The joint uncertainty of a fitted curve: its covariance between inputs, and the variance of sums of its values."""

import numpy as np
from scipy import linalg, sparse

from bayesreg.linalg.additive_curve import TREND, AdditiveCurve
from bayesreg.linalg.curve import Curve
from bayesreg.linalg.grid import NUGGET, GridCurve, along
from bayesreg.linalg.interface import with_nugget
from bayesreg.linalg.markov import MarkovPrior
from bayesreg.terms import Array

BLOCK_CELLS = 8_000_000  # rows × features that are held at once: 64 MB
WALK_PLACES = 600  # of a walk, between which the covariance is held at once


def covariance(curve: Curve | AdditiveCurve, X: Array) -> Array:
    """Of the curve between these rows. Its diagonal is ``curve.variance(X)``."""
    if isinstance(curve, AdditiveCurve):
        return curve.covariance(X)
    features, loadings, _ = curve.terms(X)
    found = (curve.basis.kernel(X, X) - features @ features.T) / (2 * curve.lam) + loadings @ loadings.T
    if curve.grid:
        reading = _reading(curve.grid, X)
        found += reading @ _solved(curve.grid, reading) + _beyond(curve.grid, X)
    np.fill_diagonal(found, curve.variance(X))
    return found


def signal(curve: Curve | AdditiveCurve, X: Array) -> Array:
    """The curve's mean without its correlated noise, at rows of any shape (..., inputs)."""
    rows = X.reshape(-1, X.shape[-1])
    return (curve.mean(rows, TREND) if isinstance(curve, AdditiveCurve) else curve.mean(rows)).reshape(X.shape[:-1])


def variances(curve: Curve | AdditiveCurve, X: Array, weights: Array, unseen: bool = True) -> Array:
    """For each k, the variance of Σ_j weights[k, j]·f(X[k, j]), where f is the curve without its correlated noise.

    ``unseen`` counts what an additive curve adds at rows unlike any that it was fitted to.
    """
    size = max(BLOCK_CELLS // (X.shape[1] * (len(curve.weights) + 60)), 1)
    blocks = [(X[start : start + size], weights[start : start + size]) for start in range(0, len(X), size)]
    if isinstance(curve, AdditiveCurve):
        return np.concatenate([_additive(curve, *block, unseen) for block in blocks])
    return np.maximum(np.concatenate([_plain(curve, *block) for block in blocks]), 0.0)


def _sums(weights: Array) -> sparse.csr_array:
    """The matrix that takes values at all the rows to the weighted sums."""
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    return sparse.csr_array((weights.ravel(), np.arange(weights.size), starts))


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _additive(curve: AdditiveCurve, X: Array, weights: Array, unseen: bool) -> Array:
    rows, sums = X.reshape(weights.size, -1), _sums(weights)
    found = _squares(sums @ curve.loadings(rows, TREND)[0])
    if unseen:  # taken to move as one, which neither averages it away nor gives it an infinite slope
        found += (sums @ np.sqrt(curve.remainder(rows))) ** 2
    if not curve.smoothed:
        return found
    groups, times = curve.smoothed.walk.places(rows)
    _, first, owners = np.unique(groups + 1j * times, return_index=True, return_inverse=True)
    at_places = sparse.csr_array((weights.ravel(), (np.arange(weights.size) // weights.shape[1], owners)))
    size = len(X) if len(first) <= WALK_PLACES else max(WALK_PLACES * len(X) // at_places.nnz, 1)
    for start in range(0, len(X), size):
        block = at_places[start : start + size]
        read = np.unique(block.indices)
        block = block[:, read].toarray()
        own = np.einsum("ij,ij->i", block @ curve.smoothed.covariance(rows[first[read]], TREND), block)
        found[start : start + size] += np.maximum(own, 0.0)
    return found


def _plain(curve: Curve, X: Array, weights: Array) -> Array:
    rows, sums, kernel = X.reshape(weights.size, -1), _sums(weights), curve.basis.kernel
    features, loadings, _ = curve.terms(rows)
    found = _squares(sums @ loadings)
    if not kernel.finite or features.shape[1] < X.shape[2]:  # else the features span the whole kernel
        prior = np.array([own @ kernel(block, block) @ own for block, own in zip(X, weights, strict=True)])
        found += np.maximum(prior - _squares(sums @ features), 0.0) / (2 * curve.lam)
    if curve.grid:
        reading = sums @ _reading(curve.grid, rows)
        found += reading.multiply(_solved(curve.grid, reading).T).sum(axis=1)
        found += [own @ _beyond(curve.grid, block) @ own for block, own in zip(X, weights, strict=True)]
    return found


def _reading(curve: GridCurve, X: Array) -> sparse.csr_array:
    """The matrix that takes the grid's values to these rows."""
    stencil = curve.grid.stencil(X)
    local = stencil.matrix()
    matrix = sparse.csr_array(
        (local.data, local.indices + stencil.knots.start, local.indptr), (len(X), curve.grid.size)
    )
    if continuations := curve.continuations(X):
        matrix = matrix.tolil()
        for rows, knots, _, weights, _ in continuations:
            matrix[np.flatnonzero(rows), knots] = weights  # these knots include the four that the stencil reads
    return sparse.csr_array(matrix)


def _window(curve: GridCurve, width: int) -> Array:
    knots = along(curve.grid.column, curve.grid.spacing * np.arange(curve.ends.shape[1]), width)
    return curve.kernel(knots, knots)


def _solved(curve: GridCurve, reading: sparse.csr_array) -> Array:
    """The covariance of the grid's values with each reading of them."""
    window = with_nugget(_window(curve, curve.grid.column + 1), NUGGET)
    precision = MarkovPrior(window / (2 * curve.lam), curve.grid.size).precision()
    precision[:4] += curve.information
    return linalg.solveh_banded(precision, reading.T.toarray(), lower=True, check_finite=False)


def _beyond(curve: GridCurve, X: Array) -> Array:
    """The covariance that the knots leave between rows past an end of the grid."""
    found = np.zeros((len(X), len(X)))
    for rows, _, _, weights, _ in curve.continuations(X):
        left = curve.kernel(X[rows], X[rows]) - weights @ _window(curve, X.shape[1]) @ weights.T
        found[np.ix_(rows, rows)] = left / (2 * curve.lam)
    return found
