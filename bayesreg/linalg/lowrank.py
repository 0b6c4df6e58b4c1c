"""The low-rank form: f is known by its values at some rows, the knots, and interpolated from them elsewhere.

The interpolation is fixed when the form is built. The kernel's parameters then move only the prior on the knots.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import Basis, Curve, Trend, chunks
from bayesreg.linalg.interface import cholesky, covariance_derivatives, inverted, with_nugget
from bayesreg.terms import Array

NUGGET = 1e-12
FINEST = 1e-10  # the smallest share of the prior variance that is worth a knot: 100 nuggets
ACCURACY = 0.03  # what a basis may miss at its worst row, as a share of the curve's typical posterior variance
MAX_RANK = 1000
CACHED_CELLS = 60_000_000  # features are kept up to 480 MB, and computed again in each pass beyond
DRIFT = 0.3  # how far the log of a parameter may move before the knots are chosen again


def allowed_error(rows: int, lam: float, noise_variance: float) -> float:
    """How much of G(x, x) a basis may miss for each knot that it has: each adds noise/rows to the curve's variance."""
    return 2 * lam * ACCURACY * noise_variance / rows


def pivoted_basis(kernel: Kernel, candidates: Array, error: float, max_rank: int) -> tuple[Basis, bool]:
    G = kernel(candidates, candidates)
    scale = 1 / np.sqrt(error + FINEST * np.diagonal(G) + 1e-200)
    _, order, rank, _ = lapack.dpstrf((G * scale * scale[:, None]).T, tol=1.0, lower=True, overwrite_a=True)
    chosen = order[: min(rank, max_rank)] - 1
    return Basis(kernel, candidates[chosen], cholesky(with_nugget(G[np.ix_(chosen, chosen)], NUGGET))), rank <= max_rank


def choose_basis(kernel: Kernel, X: Array, error: float, max_rank: int = MAX_RANK) -> tuple[Basis, bool]:
    """Knots that leave no more than ``error`` each of G(x, x) at any row, and whether ``max_rank`` of them were enough.

    Pivoted Cholesky picks them from a pool of rows, which the worst-served rows then join until none is left.
    """
    each, rank = 0.0 if kernel.finite else error, 16
    pool = X[:: -(-len(X) // 96)]
    sample = X[:: -(-len(X) // 6000)]
    for _ in range(16):
        error = each * rank
        basis, enough = pivoted_basis(kernel, pool, error, max_rank)
        rank = max(rank, len(basis.knots))
        if not enough or len(pool) >= len(X):
            return basis, enough
        for rows in (sample, X) if len(sample) < len(X) else (X,):
            missed = np.concatenate([_missed(basis, rows[part], error) for part in chunks(len(rows), len(basis.knots))])
            short = np.flatnonzero(missed > 4)  # a margin, so that the last few rows do not each cost a round
            if len(short):
                break
        else:
            return basis, True
        more = max(rank, 48)
        worst = short[np.argsort(-missed[short])[: more // 2]]
        pool = np.vstack([basis.knots, rows[np.union1d(worst, short[:: -(-len(short) // more)])]])
        pool = pool[: len(X) - 1]
    return basis, False


def _missed(basis: Basis, X: Array, error: float) -> Array:
    return basis.missed(X) / (error + FINEST * basis.kernel.diagonal(X) + 1e-200)


def _log_values(kernel: Kernel) -> Array:
    return np.log(np.concatenate([np.ones(1), *(parameter.value for parameter in kernel.parameters())]))


class LowRank:
    name = "low-rank"

    def __init__(self, X: Array, trend: Trend, basis: Basis, error: float, resolved: bool = True) -> None:
        self.X, self.trend, self.basis, self.error, self.resolved = X, trend, basis, error, resolved
        self.width = len(basis.knots) + trend.size
        self.slices = list(chunks(len(X), self.width))
        self.whitener = inverted(basis.factor)
        self._cache = [self.design(X[rows]) for rows in self.slices if rows.stop * self.width <= CACHED_CELLS]

    def design(self, X: Array) -> Array:
        return np.hstack([self.basis(X), self.trend(X)])

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """The design matrix [φ, trend], some rows at a time."""
        for index, rows in enumerate(self.slices):
            yield rows, self._cache[index] if index < len(self._cache) else self.design(self.X[rows])

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> "LowRankConditioned":
        return LowRankConditioned(self, kernel, lam, weights, y)

    def suits(self, kernel: Kernel, lam: float, noise_variance: float) -> bool:
        if kernel.finite or not self.resolved:
            return True
        moved = np.abs(_log_values(kernel) - _log_values(self.basis.kernel)).max()
        return bool(moved < DRIFT and allowed_error(len(self.X), lam, noise_variance) > self.error / 3)


class LowRankConditioned:
    """A ridge regression on [φ, trend]·colouring, whose coefficients have a unit prior, or a flat one for the trend."""

    def __init__(self, form: LowRank, kernel: Kernel, lam: float, weights: Array, y: Array) -> None:
        self.form, self.kernel, self.lam, self.weights, self.y = form, kernel, lam, weights, y
        knots = form.basis.knots
        self.rank = len(knots)
        self.G = kernel(knots, knots) if self.rank else np.empty((0, 0))
        self.knot_factor = cholesky(with_nugget(self.G, NUGGET))
        self.colouring = np.eye(form.width)
        self.colouring[: self.rank, : self.rank] = form.whitener @ self.knot_factor / np.sqrt(2 * lam)
        gram = self._gram()
        precision = self.colouring.T @ gram[:-1, :-1] @ self.colouring
        precision.flat[:: len(precision) + 1] *= 1 + 1e-14
        precision[range(self.rank), range(self.rank)] += 1.0
        self.unit_root = inverted(cholesky(precision)).T
        self.root = self.colouring @ self.unit_root
        self.unit_weights = self.unit_root @ (gram[:-1, -1] @ self.root)
        self.coefficients = self.colouring @ self.unit_weights

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """The design and the target of the regression, some rows at a time."""
        return ((rows, design, self.y[rows]) for rows, design in self.form.blocks())

    def _gram(self) -> Array:
        gram = np.zeros((self.form.width + 1,) * 2)
        for rows, design, target in self._blocks():
            scaled = np.column_stack([design, target])
            scaled *= np.sqrt(self.weights[rows, None])
            gram += scaled.T @ scaled
        return gram

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return np.concatenate([design @ self.coefficients for _, design in self.form.blocks()])

    def variance(self) -> Array:
        """Var f(x_i)."""
        loadings = (design @ self.root for _, design, _ in self._blocks())
        return np.concatenate([np.einsum("ij,ij->i", part, part) for part in loadings])

    @property
    def penalty(self) -> float:
        return float(0.5 * np.sum(self.unit_weights[: self.rank] ** 2))

    @property
    def log_evidence(self) -> float:
        constant = -(len(self.y) - self.form.trend.size) * np.log(2 * np.pi)
        rows = 0.5 * (constant + np.log(self.weights).sum() - self.weights @ (self.y - self.mean) ** 2)
        return float(rows - self.penalty + np.log(np.diagonal(self.unit_root)).sum())

    def left_out(self) -> tuple[Array, Array]:
        variance = self.variance()
        rest = np.maximum(1 - self.weights * variance, 1e-12)
        return (self.y - self.mean) / rest, variance / rest

    def covariance_at(self, X: Array) -> Array:
        loadings = self.form.design(X) @ self.root
        return loadings @ loadings.T

    def _knot_score(self) -> tuple[Array, Array]:
        """The gradient, and each derivative's push on the unit weights, one a row."""
        size = len(_log_values(self.kernel))
        gradient, pushes = np.zeros(size), np.zeros((size, self.form.width))
        if self.rank:
            whitener, root = inverted(self.knot_factor), self.unit_root[: self.rank]
            c = self.unit_weights[: self.rank] @ whitener
            excess = np.outer(c, c) + whitener.T @ (root @ root.T - np.eye(self.rank)) @ whitener
            for j, derivative in enumerate(covariance_derivatives(self.kernel, self.form.basis.knots, self.G, NUGGET)):
                gradient[j], pushes[j, : self.rank] = 0.5 * np.vdot(excess, derivative), whitener @ (derivative @ c)
        return gradient, pushes

    def score(self) -> tuple[Array, Array]:
        gradient, pushes = self._knot_score()
        absorbed = pushes @ self.unit_root
        return gradient, 0.5 * (pushes @ pushes.T - absorbed @ absorbed.T)

    def draw(self, rng: np.random.Generator) -> Array:
        change = self.root @ rng.standard_normal(self.form.width)
        return self.mean + np.concatenate([design @ change for _, design, _ in self._blocks()])

    def curve(self) -> Curve:
        return Curve(self.form.basis, self.form.trend, self.lam, self.coefficients, self.root)
