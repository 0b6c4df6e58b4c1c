"""A curve in one input, known by its values on an even grid and cubic between them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from bayesreg.kernels import Kernel
from bayesreg.terms import Array

NUGGET = 1e-9  # larger than elsewhere, because this form works with the inverse of the kernel's matrix
STENCIL = np.arange(4)
PAIRS = [(first, second) for first in range(4) for second in range(first, 4)]


def cubic_weights(t: Array) -> Array:
    """Lagrange's weights on knots at −1, 0, 1 and 2, for points t between 0 and 1; one row a knot."""
    inner, outer = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    return np.array([-inner * (t - 2), outer * (t - 1), -outer * t, inner * (t + 1)])


def along(column: int, positions: Array, width: int) -> Array:
    """Rows of inputs that differ in one column alone."""
    X = np.zeros((len(positions), width))
    X[:, column] = positions
    return X


def interpolation_error(kernel: Kernel, column: int, width: int, spacings: Array, t: Array) -> Array:
    """The prior variance, in G's units, that cubic interpolation misses at each offset ``t`` for each spacing."""
    weights, offsets = cubic_weights(t), STENCIL[:, None] - 1.0

    def at(lags: Array) -> Array:
        lags = np.multiply.outer(spacings, lags)
        return kernel(np.zeros((1, width)), along(column, lags.ravel(), width)).reshape(lags.shape)

    between = at(offsets - offsets.T)
    error = between[:, :1, 0] - 2 * np.einsum("kt,hkt->ht", weights, at(offsets - t))
    return np.maximum(error + np.einsum("jt,hjk,kt->ht", weights, between, weights), 0.0)


@dataclass(frozen=True)
class Grid:
    """Knots at ``start + (j − 1)·spacing``, with the middle of any vast gap in the data cut out."""

    column: int
    start: float
    spacing: float
    size: int
    cuts: Array
    """Where each cut begins and ends, one a row."""

    def positions(self, x: Array) -> Array:
        if len(self.cuts):
            kept_before = self.cuts[:, 0] - self.start - np.cumsum(np.r_[0.0, np.diff(self.cuts)[:-1, 0]])
            cut = np.searchsorted(self.cuts[:, 0], x) - 1
            beyond = kept_before[cut] + np.maximum(x - self.cuts[cut, 1], 0.0)
            return np.where(cut < 0, x - self.start, beyond) / self.spacing
        return (x - self.start) / self.spacing

    def stencil(self, X: Array) -> "Stencil":
        """The interpolation at these rows, which are moved onto the grid if they lie off its ends."""
        position = np.clip(self.positions(X[:, self.column]), 0, self.size - 3)
        first = np.minimum(position.astype(np.intp), self.size - 4)
        return Stencil(first, cubic_weights(position - first), position - first)


class Stencil:
    """The sparse matrix B that interpolates from the grid to some rows."""

    def __init__(self, first: Array, weights: Array, offsets: Array) -> None:
        self.knots = slice(int(first.min()), int(first.max()) + 4)
        self.first, self.weights, self.offsets = first - self.knots.start, weights, offsets
        self.size = self.knots.stop - self.knots.start

    def matrix(self) -> sparse.csr_array:
        """B's columns ``knots``."""
        rows, columns = len(self.first), (self.first[:, None] + STENCIL).astype(np.int32).ravel()
        starts = np.arange(0, 4 * rows + 1, 4, dtype=np.int32)
        return sparse.csr_array((self.weights.T.ravel(), columns, starts), shape=(rows, self.size))

    def add_gram(self, band: Array, weights: Array) -> None:
        """Add Bᵀ·diag(weights)·B to a matrix in lower band storage."""
        weighted, local = self.weights * weights, band[:, self.knots]
        for j, k in PAIRS:
            local[k - j, j : self.size - 3 + j] += np.bincount(self.first, weighted[j] * self.weights[k], self.size - 3)

    def quadratic(self, band: Array) -> Array:
        """The diagonal of B·Σ·Bᵀ, for Σ in lower band storage."""
        local, total = band[:, self.knots], np.zeros(len(self.first))
        for j in STENCIL:
            row = sum((2.0 - (k == j)) * local[k - j, j:].take(self.first) * self.weights[k] for k in range(j, 4))
            total += self.weights[j] * row
        return total


def band_to_dense(band: Array) -> Array:
    """The symmetric matrix that a lower band storage holds."""
    index = np.arange(band.shape[1])
    lag, column = np.abs(index[:, None] - index), np.minimum(index[:, None], index)
    return np.where(lag < len(band), band[np.minimum(lag, len(band) - 1), column], 0.0)


@dataclass(frozen=True)
class GridCurve:
    """The posterior of the values on a grid: their mean, and their covariance given the curve's other features."""

    grid: Grid
    kernel: Kernel
    lam: float
    values: Array
    covariance: Array
    """In lower band storage, to lag 3."""
    ends: Array
    """The whole covariance of the first few knots and of the last few, from which the curve continues."""
    coupling: Array
    """How far each knot falls when the weight of one of the other features rises by 1."""
    information: Array
    """What the rows add to the precision of the values, in lower band storage."""

    def continuations(self, X: Array) -> list[tuple[Array, slice, Array, Array, Array]]:
        """For each end with rows beyond it: those rows, the end's knots and covariance, the rows' kriging weights on
        these knots, and the variance that is left."""
        grid, count, found = self.grid, self.ends.shape[1], []
        position = grid.positions(X[:, grid.column]) + 1
        for side, (beyond, first) in enumerate([(position < 1, 0), (position > grid.size - 2, grid.size - count)]):
            if beyond.any():
                knots = along(grid.column, grid.spacing * np.arange(count), X.shape[1])
                targets = along(grid.column, grid.spacing * (position[beyond] - first), X.shape[1])
                G, cross = self.kernel(knots, knots), self.kernel(knots, targets)
                weights = linalg.cho_solve(linalg.cho_factor(G + NUGGET * G[0, 0] * np.eye(count)), cross)
                left = np.maximum(G[0, 0] - np.einsum("ij,ij->j", weights, cross), 0.0) / (2 * self.lam)
                found.append((beyond, slice(first, first + count), self.ends[side], weights.T, left))
        return found

    def mean(self, X: Array) -> Array:
        stencil = self.grid.stencil(X)
        mean = stencil.matrix() @ self.values[stencil.knots]
        for rows, knots, _, weights, _ in self.continuations(X):
            mean[rows] = weights @ self.values[knots]
        return mean

    def uncertainty(self, X: Array) -> tuple[Array, Array]:
        """What the grid absorbs of each other feature at these rows, and its own variance there."""
        grid, stencil, offsets = self.grid, self.grid.stencil(X), np.linspace(0, 1, 17)
        missed = interpolation_error(self.kernel, grid.column, X.shape[1], np.array([grid.spacing]), offsets)[0]
        variance = stencil.quadratic(self.covariance) + np.interp(stencil.offsets, offsets, missed) / (2 * self.lam)
        absorbed = stencil.matrix() @ self.coupling[stencil.knots]
        for rows, knots, covariance, weights, left in self.continuations(X):
            absorbed[rows] = weights @ self.coupling[knots]
            variance[rows] = np.einsum("ij,ij->i", weights @ covariance, weights) + left
        return absorbed, variance
