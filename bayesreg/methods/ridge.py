"""Weighted least squares on features, under a ridge penalty or a spectral filter, with leave-one-out residuals."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesreg.fitting.reweighting import Residuals
from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import chunks
from bayesreg.terms import Array

MAX_CENTRES = 3000  # past this many rows a function is spanned by a subset of them, so that time grows as the rows do
RANK_TOLERANCE = 1e-13  # the share of a kernel's diagonal that is rounding error
SLACK = 1e-10  # a row whose leverage is this near 1 is fitted whatever its value


def spaced(count: int, most: int) -> Array:
    """The positions of up to ``most`` of ``count`` rows, spread evenly but in step with no period in their order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)[:most])


@dataclass(frozen=True)
class Expansion:
    """f(x) = Σ_i coef_i·G(x, centre_i), with a column of ``coef`` for each output."""

    kernel: Kernel
    centres: Array
    coef: Array

    def __call__(self, X: Array) -> Array:
        blocks = chunks(len(X), len(self.centres))
        return np.concatenate([self.kernel(X[rows], self.centres) @ self.coef for rows in blocks])


@dataclass(frozen=True)
class Features:
    """Φ with ΦΦᵀ = G on some rows, so that f = Φb has the norm ‖b‖. It is as narrow as G's rank allows."""

    values: Array
    kernel: Kernel
    centres: Array
    root: Array
    """The Cholesky factor of G at the centres."""

    @classmethod
    def of(cls, kernel: Kernel, X: Array, tolerance: float = RANK_TOLERANCE) -> "Features":
        """Features that leave out no more than this share of G(x, x)."""
        candidates = X[spaced(len(X), MAX_CENTRES)]
        gram = kernel(candidates, candidates)
        # Pivoting on the correlations keeps one far row, where a polynomial is huge, from hiding all the others.
        sizes = np.sqrt(np.maximum(np.diag(gram), 1e-300))
        gram = gram / sizes / sizes[:, None]
        factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=tolerance, lower=True, overwrite_a=True)
        if rank == 0:
            return cls(np.zeros((len(X), 1)), kernel, X[:1], np.ones((1, 1)))
        factor = np.tril(factor[:, :rank]) * sizes[order - 1, None]
        centres, root = candidates[order[:rank] - 1], factor[:rank]
        if len(candidates) == len(X):
            return cls(factor[np.argsort(order)], kernel, centres, root)
        return cls(linalg.solve_triangular(root, kernel(X, centres).T, lower=True).T, kernel, centres, root)

    def expansion(self, coef: Array) -> Expansion:
        """The function Φ·coef, for new rows."""
        return Expansion(self.kernel, self.centres, linalg.solve_triangular(self.root, coef, lower=True, trans="T"))


@dataclass(frozen=True)
class Centred:
    """A weighted problem from which the unpenalised columns, such as a constant, have been projected out."""

    features: Array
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
        feature_trend, y_trend = weighted @ features, weighted @ y
        leverage = np.einsum("ij,ji->i", free, solver)
        return cls(features - free @ feature_trend, y - free @ y_trend, weights, leverage, feature_trend, y_trend)

    def gram(self) -> Array:
        """ΦᵀWΦ."""
        rooted = self.features * np.sqrt(self.weights)[:, None]
        return rooted.T @ rooted

    def trend(self, coef: Array) -> Array:
        """The coefficients of the unpenalised columns that go with these of the features."""
        return self.y_trend - self.feature_trend @ coef

    def ridge(self, penalty: float) -> tuple[Array, Residuals]:
        """The b that minimises Σ w(y − Φb)² + penalty·‖b‖², and each row's residual from a fit without it.

        The variances are right if the weights are precisions.
        """
        gram = self.gram()
        gram[np.diag_indices_from(gram)] += penalty + 1e-13 * np.diag(gram) + 1e-300
        root = linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
        whitened = linalg.solve_triangular(root, self.features.T, lower=True, check_finite=False)
        scores = whitened @ (self.weights[:, None] * self.y)
        coef = linalg.solve_triangular(root, scores, lower=True, trans="T", check_finite=False)
        variance = self.leverage + np.einsum("ij,ij->j", whitened, whitened)
        slack = np.maximum(1 - self.weights * variance, SLACK)
        residual = (self.y - whitened.T @ scores) / slack[:, None]
        return coef, Residuals(residual, variance / slack)


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues s of ΦᵀWΦ/n, which are those of the weighted G/n. They give every filter's whole path."""

    problem: Centred
    values: Array
    vectors: Array
    rotated: Array
    """The features in the basis of the eigenvectors."""
    scores: Array
    """ΦᵀWy/n in that basis."""

    @classmethod
    def of(cls, problem: Centred) -> "Spectrum":
        rows = len(problem.y)
        values, vectors = linalg.eigh(problem.gram() / rows, driver="evd", overwrite_a=True, check_finite=False)
        rotated = problem.features @ vectors
        scores = rotated.T @ (problem.weights[:, None] * problem.y) / rows
        return cls(problem, np.maximum(values, 1e-16 * values[-1] + 1e-300), vectors, rotated, scores)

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
