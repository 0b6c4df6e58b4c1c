"""Weighted least squares on features, under a ridge penalty or a spectral filter, with leave-one-out residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesreg.fitting.reweighting import Residuals
from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import Basis, chunks
from bayesreg.linalg.interface import cholesky, inverted
from bayesreg.linalg.lowrank import pivoted_basis
from bayesreg.terms import Array

MAX_CENTRES = 3000  # past this many rows a function is spanned by a subset of them, so that time grows as the rows do
ROUNDING = 1e-13  # the share of a Gram matrix's diagonal that is rounding error
SLACK = 1e-10  # a row whose leverage is this near 1 is fitted whatever its value


def spaced(count: int, most: int) -> Array:
    """The positions of up to ``most`` of ``count`` rows, spread evenly but in step with no period in their order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)[:most])


def without_own(variance: Array, weights: Array) -> Array:
    """The variance of a fit at an observation, had that observation been left out: the cavity's.

    The residual grows by the factor 1 + weight·(this variance).
    """
    return np.maximum(variance, 0) / np.maximum(1 - weights * variance, SLACK)


@dataclass(frozen=True)
class Expansion:
    """f(x) = Σ_i coef_i·G(x, centre_i), with a column of ``coef`` for each output."""

    kernel: Kernel
    centres: Array
    coef: Array

    def __call__(self, X: Array) -> Array:
        blocks = chunks(len(X), len(self.centres))
        return np.concatenate([self.kernel(X[rows], self.centres) @ self.coef for rows in blocks])


def basis_of(kernel: Kernel, X: Array, most: int = MAX_CENTRES) -> Basis:
    """The regressor's pivoted features on up to ``most`` of the rows. They are as few as the kernel's rank allows."""
    candidates = X[spaced(len(X), most)]
    basis = pivoted_basis(kernel, candidates, ROUNDING * float(np.median(kernel.diagonal(candidates))), most)[0]
    return basis if len(basis.knots) else Basis(kernel, X[:1], np.ones((1, 1)))


@dataclass(frozen=True)
class Features:
    """Φ with ΦΦᵀ = G on some rows, so that f = Φb has the norm ‖b‖."""

    values: Array
    basis: Basis

    @classmethod
    def of(cls, kernel: Kernel, X: Array, most: int = MAX_CENTRES) -> "Features":
        basis = basis_of(kernel, X, most)
        values = np.empty((len(X), len(basis.knots)))
        for rows in chunks(*values.shape):
            values[rows] = basis(X[rows])
        return cls(values, basis)

    def expansion(self, coef: Array) -> Expansion:
        """The function Φ·coef, for new rows."""
        basis = self.basis
        return Expansion(basis.kernel, basis.knots, linalg.solve_triangular(basis.factor, coef, lower=True, trans="T"))


def kernel_ridge(
    kernel: Kernel, knots: Array, X: Array, y: Array, weights: Array, penalty: float
) -> tuple[Expansion, Array]:
    """The f and b₀ that minimise Σ w(y − b₀ − f)² + penalty·‖f‖², in memory that does not grow with the rows.

    f is spanned by the ``knots``, in the kernel's own columns: turning those into features would double the time.
    """
    mean = np.average(y, axis=0, weights=weights)
    gram, target, total = penalty * kernel(knots, knots).T, np.zeros((len(knots), y.shape[1])), np.zeros(len(knots))
    for rows in chunks(len(X), len(knots)):
        roots, block = np.sqrt(weights[rows]), kernel(X[rows], knots)
        block *= roots[:, None]
        gram = linalg.blas.dsyrk(1.0, block.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
        target += block.T @ (roots[:, None] * (y[rows] - mean))
        total += roots @ block
    gram[np.diag_indices_from(gram)] *= 1 + ROUNDING * len(knots) ** 0.5
    gram[np.diag_indices_from(gram)] += 1e-300
    gram = linalg.blas.dsyr(-1 / weights.sum(), total, a=gram, lower=True, overwrite_a=True)
    coef = linalg.cho_solve((cholesky(gram.T), True), target, check_finite=False)
    return Expansion(kernel, knots, coef), mean - total @ coef / weights.sum()


@dataclass(frozen=True)
class Centred:
    """A weighted problem from which the unpenalised columns, such as a constant, have been projected out."""

    uncentred: Array
    """The features as they were given. They are centred a block at a time, so that a large fit holds one copy."""
    free: Array
    y: Array
    """With a column for each output."""
    weights: Array
    leverage: Array
    """Each row's leverage through the unpenalised columns, divided by its weight."""
    feature_trend: Array
    y_trend: Array

    @classmethod
    def of(cls, features: Array, y: Array, weights: Array, free: Array) -> "Centred":
        solver = np.linalg.pinv((free.T * weights) @ free, hermitian=True) @ free.T
        y, weighted = y.reshape(len(y), -1), solver * weights
        feature_trend, y_trend = weighted.astype(features.dtype) @ features, weighted @ y
        leverage = np.einsum("ij,ji->i", free, solver)
        return cls(features, free.astype(features.dtype), y - free @ y_trend, weights, leverage, feature_trend, y_trend)

    def features(self, rows: slice = slice(None)) -> Array:
        trend = np.dot(self.free[rows], self.feature_trend)
        return np.subtract(self.uncentred[rows], trend, out=trend)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        return ((rows, self.features(rows)) for rows in chunks(*self.uncentred.shape))

    def moments(self) -> tuple[Array, Array]:
        """ΦᵀWΦ and ΦᵀWy."""
        size = self.uncentred.shape[1]
        gram, target = np.zeros((size, size)), np.zeros((size, self.y.shape[1]))
        for rows, block in self.blocks():
            roots = np.sqrt(self.weights[rows, None])
            block *= roots.astype(block.dtype)
            gram += block.T @ block
            target += block.T @ (roots * self.y[rows]).astype(block.dtype)
        return gram, target

    def trend(self, coef: Array) -> Array:
        """The coefficients of the unpenalised columns that go with these of the features."""
        return self.y_trend - self.feature_trend @ coef

    def ridge(self, penalty: float) -> tuple[Array, Residuals]:
        """The b that minimises Σ w(y − Φb)² + penalty·‖b‖², and each row's residual from a fit without it.

        The variances are right if the weights are precisions.
        """
        gram, target = self.moments()
        precision = self.uncentred.dtype
        gram[np.diag_indices_from(gram)] += penalty + ROUNDING * np.diag(gram) + 1e-300
        whitener = inverted(cholesky(gram))
        coef = whitener.T @ (whitener @ target)
        residual, variance, whitener = self.y.copy(), self.leverage.copy(), whitener.astype(precision)
        multiply = linalg.get_blas_funcs("trmm", dtype=precision)
        for rows, block in self.blocks() if len(gram) else ():
            residual[rows] -= block @ coef.astype(precision)
            whitened = multiply(1.0, whitener, block.T, lower=True, overwrite_b=True)
            variance[rows] += np.einsum("ij,ij->j", whitened, whitened)
        variance = without_own(variance, self.weights)
        return coef, Residuals(residual * (1 + self.weights * variance)[:, None], variance)


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues s of ΦᵀWΦ/n, which are those of the weighted G/n. They give every filter's whole path."""

    problem: Centred
    values: Array
    vectors: Array
    scores: Array
    """ΦᵀWy/n in the basis of the eigenvectors."""

    @classmethod
    def of(cls, problem: Centred) -> "Spectrum":
        rows = len(problem.y)
        gram, target = problem.moments()
        values, vectors = linalg.eigh(gram / rows, driver="evd", overwrite_a=True, check_finite=False)
        return cls(problem, np.maximum(values, 1e-16 * values[-1] + 1e-300), vectors, vectors.T @ target / rows)

    @cached_property
    def rotated(self) -> Array:
        """The features in the basis of the eigenvectors."""
        return self.problem.features() @ self.vectors

    def left_out(self, gains: Array, output: int = 0) -> Array:
        """Leave-one-out residuals, with a column for each column g(s) of ``gains``; infinite where there are none."""
        problem = self.problem
        slack = 1 - problem.weights[:, None] * (problem.leverage[:, None] + self.rotated**2 @ gains / len(problem.y))
        residual = problem.y[:, [output]] - self.rotated @ (gains * self.scores[:, [output]])
        return np.divide(residual, slack, out=np.full_like(residual, np.inf), where=slack > SLACK)

    def surprise(self, taus: Array, output: int = 0) -> Array:
        """−log evidence of Tikhonov's fit at each τ, up to a constant, with the noise level at its most probable."""
        problem, rows = self.problem, len(self.problem.y)
        total = problem.weights @ problem.y[:, output] ** 2 / rows
        loss = total - self.scores[:, output] ** 2 @ (1 / (self.values[:, None] + taus))
        volume = np.log1p(self.values[:, None] / taus).sum(axis=0)
        return 0.5 * ((rows - len(problem.y_trend)) * np.log(np.maximum(loss, 1e-13 * total + 1e-300)) + volume)
