"""The refit of a completion: x_ij = offset_j + scores_i · loadings_j, by variational Bayes.

The trace norm is a Gaussian prior of one fixed width on all scores and loadings, which shrinks every component by the
same amount. Here each component learns its own width, so a strong one is not shrunk and one without evidence goes.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.reweighting import Residuals
from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.ridge import without_own
from bayesreg.terms import Array

OFFSET_VARIANCE = 4.0  # the prior on a column's offset from its median, in squared spreads of the column
GRACE = 3  # sweeps for which a new component is kept whatever its evidence
SETTLED = 0.02  # the fit has settled when a sweep moves it by this many noise sds, as a root mean square


@dataclass(frozen=True)
class Gaussians:
    """One Gaussian vector for each row or column. The last entry is a column's offset, or the 1 that multiplies it."""

    mean: Array
    covariance: Array

    @classmethod
    def exactly(cls, factors: Array, last: Array | float) -> "Gaussians":
        mean = np.column_stack([factors, np.broadcast_to(last, len(factors))])
        return cls(mean, np.zeros((*mean.shape, mean.shape[1])))

    @property
    def rank(self) -> int:
        return self.mean.shape[1] - 1

    def moments(self) -> Array:
        """E[v vᵀ] as its upper triangle, one row for each vector."""
        a, b = np.triu_indices(self.rank + 1)
        return self.mean[:, a] * self.mean[:, b] + self.covariance[:, a, b]

    def mapped(self, matrix: Array) -> "Gaussians":
        """The distribution of ``v @ matrix``."""
        return Gaussians(self.mean @ matrix, matrix.T @ self.covariance @ matrix)


def _unpacked(triangles: Array, size: int) -> Array:
    a, b = np.triu_indices(size)
    place = np.empty((size, size), dtype=int)
    place[a, b] = place[b, a] = np.arange(len(a))
    return triangles[:, place]


def fit_rows(cells: Cells, values: Array, weights: Array, columns: Gaussians) -> Gaussians:
    """Each row's scores, given the loadings, under a standard normal prior."""
    rank = columns.rank
    gram = _unpacked(cells.matrix(weights) @ columns.moments(), rank + 1)
    target = cells.matrix(weights * values) @ columns.mean[:, :rank] - gram[:, :rank, rank]
    covariance = np.linalg.inv(gram[:, :rank, :rank] + np.eye(rank))
    rows = Gaussians.exactly(np.matvec(covariance, target), 1.0)
    rows.covariance[:, :rank, :rank] = covariance
    return rows


def fit_columns(cells: Cells, values: Array, weights: Array, rows: Gaussians, prior_variance: Array) -> Gaussians:
    """Each column's loadings and offset, given the scores."""
    gram = _unpacked(cells.matrix(weights).T @ rows.moments(), rows.rank + 1)
    covariance = np.linalg.inv(gram + np.diag(1 / prior_variance))
    return Gaussians(np.matvec(covariance, cells.matrix(weights * values).T @ rows.mean), covariance)


def _variances(cells: Cells, rows: Gaussians, columns: Gaussians) -> tuple[Array, Array]:
    """The variance of each fitted cell that comes from its row's scores, and that from its column's loadings."""
    a, b = np.triu_indices(rows.rank + 1)
    twice = np.where(a == b, 1.0, 2.0)
    from_row = cells.product(rows.covariance[:, a, b], twice * columns.mean[:, a] * columns.mean[:, b])
    from_column = cells.product(rows.mean[:, a] * rows.mean[:, b], twice * columns.covariance[:, a, b])
    return from_row, from_column


def left_out(
    cells: Cells, residual: Array, weights: Array, rows: Gaussians, columns: Gaussians, *, new_rows: bool = False
) -> tuple[Array, Array]:
    """Each cell's residual from the fit made without it, and that fit's variance, to first order."""
    from_row, from_column = _variances(cells, rows, columns)
    if new_rows:  # they had no part in the loadings
        variance = without_own(from_row, weights)
        return residual * (1 + weights * variance), variance + np.maximum(from_column, 0)
    variance = without_own(from_row, weights) + without_own(from_column, weights)
    return residual * (1 + weights * variance), variance


class Refit:
    """The solver for `reweight`: each call is one sweep over the columns and the rows."""

    def __init__(self, cells: Cells, values: Array, weights: Array, columns: Gaussians) -> None:
        self.cells, self.values, self.columns = cells, values, columns
        self.rows = fit_rows(cells, values, weights, columns)
        self.fitted = cells.product(self.rows.mean, columns.mean)
        self.sweeps = 0

    def __call__(self, weights: Array) -> Residuals:
        rank, before = self.rows.rank, self.fitted
        prior_variance = self._straighten()
        self.columns = fit_columns(self.cells, self.values, weights, self.rows, prior_variance)
        self.rows = fit_rows(self.cells, self.values, weights, self.columns)
        self.fitted = self.cells.product(self.rows.mean, self.columns.mean)
        self.sweeps += 1
        moved = np.sqrt(np.mean(weights * (self.fitted - before) ** 2))
        settled = self.sweeps > GRACE and self.rows.rank == rank and moved < SETTLED
        return Residuals(*left_out(self.cells, self.values - self.fitted, weights, self.rows, self.columns), settled)

    def _straighten(self) -> Array:
        """Turn to the basis that suits the priors, which sweeps alone reach very slowly; return the loadings' prior."""
        rank = self.rows.rank
        mean, loadings = self.rows.mean[:, :rank], self.columns.mean[:, :rank]
        centre = mean.mean(axis=0)
        scatter = (mean - centre).T @ (mean - centre) / len(mean) + self.rows.covariance.mean(axis=0)[:rank, :rank]
        root = np.linalg.cholesky(scatter)
        second = loadings.T @ loadings / len(loadings) + self.columns.covariance.mean(axis=0)[:rank, :rank]
        variance, axes = np.linalg.eigh(root.T @ second @ root)
        variance = np.append(np.maximum(variance[::-1], 1e-30), OFFSET_VARIANCE)
        forward = np.eye(rank + 1)
        forward[:rank] = np.column_stack([root @ axes[:, ::-1], centre])
        self.rows, self.columns = self.rows.mapped(np.linalg.inv(forward).T), self.columns.mapped(forward)
        if self.sweeps >= GRACE:
            keep = np.append(self._evidence(variance[:rank]) > 0, True)
            if not keep.all():
                kept = np.eye(rank + 1)[:, keep]
                self.rows, self.columns, variance = self.rows.mapped(kept), self.columns.mapped(kept), variance[keep]
        return variance

    def _evidence(self, variance: Array) -> Array:
        """Twice each component's part in the variational bound: its scores' Bayes factor, less its loadings' cost."""
        of_scores = np.einsum("ikk->ik", self.rows.covariance)[:, :-1]
        of_loadings = np.einsum("ikk->ik", self.columns.covariance)[:, :-1]
        gain = np.sum(self.rows.mean[:, :-1] ** 2 / of_scores + np.log(of_scores), axis=0)
        return gain + np.sum(np.log(of_loadings / variance), axis=0)
