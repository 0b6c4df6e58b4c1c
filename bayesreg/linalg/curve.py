"""A fitted curve, as the few arrays that give its mean and variance anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, solve_triangular

from bayesreg.kernels import Kernel, monomials
from bayesreg.linalg.grid import GridCurve
from bayesreg.space import Space
from bayesreg.terms import Array

CHUNK_CELLS = 2_000_000  # rows × columns of a working block: 16 MB


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of the rows, small enough that a block with this many columns takes little memory."""
    size = max(CHUNK_CELLS // max(columns, 32), 256)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


@dataclass(frozen=True)
class Trend:
    """The unpenalised polynomials of equation 9, less any that the data cannot tell apart."""

    degree: int
    centre: Array
    unit: Array
    rotation: Array

    @classmethod
    def of(cls, X: Array, space: Space, degree: int) -> "Trend":
        unit = space.spreads[space.owners]
        if degree < 1:
            return cls(degree, space.centre, unit, np.eye(degree + 1))
        parts = [np.linalg.qr(monomials((X[rows] - space.centre) / unit, degree), "r") for rows in chunks(*X.shape)]
        _, sizes, directions = np.linalg.svd(np.vstack(parts), full_matrices=False)
        return cls(degree, space.centre, unit, directions[sizes > 1e-10 * sizes[0]].T)

    @property
    def size(self) -> int:
        return self.rotation.shape[1]

    def __call__(self, X: Array) -> Array:
        if self.degree < 1:
            return np.ones((len(X), self.size))
        return monomials((X - self.centre) / self.unit, self.degree) @ self.rotation


@dataclass(frozen=True)
class Basis:
    """Features φ(x) = factor⁻¹·G(knots, x), whose products approach the kernel."""

    kernel: Kernel
    knots: Array
    factor: Array

    def __call__(self, X: Array) -> Array:
        if not len(self.knots):
            return np.empty((len(X), 0))
        cross = self.kernel(self.knots, X).T
        return blas.dtrsm(1.0, self.factor, cross, side=1, lower=True, trans_a=True, overwrite_b=True)

    def missed(self, X: Array) -> Array:
        """What the features leave of G(x, x)."""
        features = self(X)
        return self.kernel.diagonal(X) - np.einsum("ij,ij->i", features, features)


@dataclass(frozen=True)
class Curve:
    """f(x) = [φ(x), trend(x)]·w with w ~ Normal(weights, root·rootᵀ), plus a part on a grid if there is one.

    What the features leave of the prior is added to the variance, which so returns to the prior's far from the data.
    """

    basis: Basis
    trend: Trend
    lam: float
    weights: Array
    root: Array
    grid: GridCurve | None = None

    def mean(self, X: Array) -> Array:
        size = len(self.basis.knots)
        c = solve_triangular(self.basis.factor, self.weights[:size], lower=True, trans="T", check_finite=False)
        out = np.empty(len(X))
        for rows in chunks(len(X), size):
            out[rows] = self.trend(X[rows]) @ self.weights[size:]
            if size:
                out[rows] += c @ self.basis.kernel(self.basis.knots, X[rows])
            if self.grid:
                out[rows] += self.grid.mean(X[rows])
        return out

    def variance(self, X: Array) -> Array:
        out = np.empty(len(X))
        for rows in chunks(len(X), len(self.weights)):
            features, loadings, own = self.terms(X[rows])
            unexplained = self.basis.kernel.diagonal(X[rows]) - np.einsum("ij,ij->i", features, features)
            out[rows] = np.maximum(unexplained / (2 * self.lam) + np.einsum("ij,ij->i", loadings, loadings) + own, 0.0)
        return out

    def terms(self, X: Array) -> tuple[Array, Array, Array | float]:
        """The features; how f moves with independent standard normals behind w; and the grid's variance, given w."""
        features = self.basis(X)
        design = np.hstack([features, self.trend(X)])
        if not self.grid:
            return features, design @ self.root, 0.0
        absorbed, own = self.grid.uncertainty(X)
        return features, (design - absorbed) @ self.root, own
