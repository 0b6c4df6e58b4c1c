"""The exact form: one n × n factorisation."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import Basis, Curve, Trend
from bayesreg.linalg.interface import cholesky, covariance_derivatives, inverted, with_nugget
from bayesreg.terms import Array

NUGGET = 1e-11  # some 20 times the rounding error of a factorisation at the largest dense size


class Dense:
    name = "dense"
    resolved = True

    def __init__(self, X: Array, trend: Trend) -> None:
        self.X, self.trend, self.T = X, trend, trend(X)

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> "DenseConditioned":
        return DenseConditioned(self, kernel, lam, weights, y)

    def suits(self, kernel: Kernel, lam: float, noise_variance: float) -> bool:
        return True


class DenseConditioned:
    """Solves (G + diag(2λ/weights))·c + T·α = y with Tᵀc = 0: equation 9's coefficients."""

    def __init__(self, form: Dense, kernel: Kernel, lam: float, weights: Array, y: Array) -> None:
        self.form, self.kernel, self.lam, self.weights, self.y = form, kernel, lam, weights, y
        self.G = kernel(form.X, form.X)
        C = with_nugget(self.G, NUGGET)
        C.flat[:: len(y) + 1] += 2 * lam / weights
        self.factor = cholesky(C)
        whitened = lapack.dtrtrs(self.factor, np.column_stack([form.T, y]), lower=True)[0]
        T, z = whitened[:, :-1], whitened[:, -1]
        self.trend_root = inverted(cholesky(T.T @ T)).T
        self.trend_directions = T @ self.trend_root
        self.alpha = self.trend_root @ (z @ self.trend_directions)
        self.z = z - T @ self.alpha
        self.c = lapack.dtrtrs(self.factor, self.z, lower=True, trans=1)[0]
        self.mean = self.G @ self.c + form.T @ self.alpha

    @property
    def log_evidence(self) -> float:
        log_determinant = np.log(np.diagonal(self.factor)).sum() - np.log(np.diagonal(self.trend_root)).sum()
        free = len(self.y) - len(self.alpha)
        return float(0.5 * free * np.log(self.lam / np.pi) - log_determinant - self.lam * self.z @ self.z)

    @property
    def penalty(self) -> float:
        return float(self.lam * self.c @ self.G @ self.c)

    @cached_property
    def projector(self) -> Array:
        """P with c = P·y. 2λ·P is the precision of y once the trend is integrated out."""
        lower = lapack.dpotri(self.factor, lower=True)[0]
        P = lower + lower.T
        P.flat[:: len(P) + 1] *= 0.5
        directions = solve_triangular(self.factor, self.trend_directions, lower=True, trans="T", check_finite=False)
        P -= directions @ directions.T
        return P

    def left_out(self) -> tuple[Array, Array]:
        diagonal = np.maximum(np.diagonal(self.projector), 1e-14 / (np.diagonal(self.G) + 2 * self.lam / self.weights))
        variance = 1 / (2 * self.lam * diagonal) - 1 / self.weights
        ignored = variance * self.weights < 1e-9  # the difference has lost its digits; such a row has no pull anyway
        if ignored.any():
            variance[ignored] = self.curve().variance(self.form.X[ignored])
        return self.c / diagonal, variance

    def score(self) -> tuple[Array, Array]:
        P, pushes, traces = self.projector, [], []
        for derivative in covariance_derivatives(self.kernel, self.form.X, self.G, NUGGET):
            pushes.append(derivative @ self.c)
            traces.append(np.vdot(P.T, derivative))
        V = np.array(pushes)
        return self.lam * V @ self.c - 0.5 * np.array(traces), self.lam * V @ P @ V.T

    def covariance_at(self, X: Array) -> Array:
        curve = self.curve()
        features = curve.basis(X)
        loadings = np.hstack([features, curve.trend(X)]) @ curve.root
        return (self.kernel(X, X) - features @ features.T) / (2 * self.lam) + loadings @ loadings.T

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        """G with its nugget, and a square root of it. Pivoting finds one even where G is singular."""
        G = with_nugget(self.G, NUGGET)
        factor, order, rank, _ = lapack.dpstrf(G, lower=True)
        return G, np.tril(factor)[np.argsort(order), :rank]

    def draw(self, rng: np.random.Generator) -> Array:
        """Matheron's rule: a draw from the prior, plus the fit to what a noisy copy of that draw leaves of y."""
        G, root = self._prior
        prior = root @ rng.standard_normal(root.shape[1]) / np.sqrt(2 * self.lam)
        rest = self.y - prior - rng.standard_normal(len(prior)) / np.sqrt(self.weights)
        z = lapack.dtrtrs(self.factor, rest, lower=True)[0]
        along = z @ self.trend_directions
        c = lapack.dtrtrs(self.factor, z - self.trend_directions @ along, lower=True, trans=1)[0]
        return prior + G @ c + self.form.T @ (self.trend_root @ along)

    def curve(self) -> Curve:
        root = np.vstack([-self.trend_directions, self.trend_root]) / np.sqrt(2 * self.lam)
        basis = Basis(self.kernel, self.form.X, self.factor)
        return Curve(basis, self.form.trend, self.lam, np.concatenate([self.z, self.alpha]), root)
