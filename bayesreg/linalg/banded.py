"""The banded form: the kernel's finest part lives on a grid in one input, and all its other parts are low-rank.

Time and memory grow in proportion to the rows plus the knots, however many wiggles the curve has.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import LinAlgError, lapack

from bayesreg.kernels import Kernel, Parameter, Stationary, Sum
from bayesreg.linalg.curve import Curve
from bayesreg.linalg.grid import NUGGET, Grid, GridCurve, along, band_to_dense, interpolation_error
from bayesreg.linalg.interface import covariance_derivatives, with_nugget
from bayesreg.linalg.lowrank import LowRank, LowRankConditioned
from bayesreg.linalg.markov import MarkovPrior, band_of_inverse, band_of_product
from bayesreg.terms import Array, Tensor

ORDERS = {0.5: 3, 1.5: 6, 2.5: 8}  # lags after which a Matérn process has forgotten; 3 is the cubic stencil's own width
SMOOTH_ORDER = 20  # for smoother kernels, whose memory is longer
MEMORY = 12  # scales over which a smooth kernel's covariance must hold for the evidence to be right
AFFORDABLE = 8e6  # knots × order², which takes some hundredths of a second
MAX_ORDER = 100
ACCURACY = 0.005  # interpolation may miss this share of the variance of a cell's mean, which adds under 3% to the RMSE
REACH = 24  # scales of a gap that are kept; over half of that, even Matérn 1/2 correlates by under 1e-5
MAX_BAND_CELLS = 40_000_000


class Muted(Kernel):
    """A kernel that is zero, but keeps its parameters' places in a sum."""

    finite = True

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return np.zeros((len(A), len(B)))

    def diagonal(self, A: Array) -> Array:
        return np.zeros(len(A))

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        return (np.zeros_like(G) for parameter in self.kernel.parameters() for _ in parameter.value)

    def parameters(self) -> list[Parameter]:
        return [replace(parameter, value=np.ones_like(parameter.value)) for parameter in self.kernel.parameters()]

    def with_values(self, values: Sequence[Tensor]) -> Self:
        return self


def finest_part(kernel: Kernel) -> int | None:
    """Which of the kernel's summands goes on the grid: the shortest of those that are stationary in one input."""
    parts = enumerate(part for _, part in kernel.summands())
    scales = {index: part.scale[0] for index, part in parts if isinstance(part, Stationary) and len(part.columns) == 1}
    return min(scales, key=scales.__getitem__, default=None)


def split(kernel: Kernel, index: int) -> tuple[Kernel, Kernel]:
    """The summand at ``index`` and the rest, as two kernels with the whole one's parameters."""
    if not isinstance(kernel, Sum):
        return (kernel, Muted(kernel)) if index == 0 else (Muted(kernel), kernel)
    left, right = split(kernel.k1, index), split(kernel.k2, index - len(kernel.k1.summands()))
    own, rest = (kernel.replace(k1=a, k2=b, finite=a.finite and b.finite) for a, b in zip(left, right, strict=True))
    return own, rest


class Layout:
    """The grids that one column of the data allows, from the finest that is useful to one that is a few knots long."""

    def __init__(self, X: Array, column: int) -> None:
        x = X[:, column]
        x = x if np.all(x[1:] >= x[:-1]) else np.sort(x)
        gaps = np.diff(x)
        distinct = gaps[gaps > 0]
        distinct = distinct[:: 1 + len(distinct) // 5000] if len(distinct) else np.ones(1)
        typical = float(np.quantile(distinct, 0.5, method="lower"))
        even = np.allclose(distinct / typical, np.round(distinct / typical), rtol=0, atol=1e-3)
        self.x, self.gaps, self.column, self.width, self.rows = x, gaps, column, X.shape[1], len(x)
        finest, span = typical if even else typical / 4, max(x[-1] - x[0], typical)
        self.spacings = finest * 2.0 ** np.arange(max(np.floor(np.log2(span / finest / 4) + 1e-6), 0) + 1)
        self.density = 0.8 * len(x) / max(x[int(0.9 * len(x))] - x[int(0.1 * len(x))], typical)

    def errors(self, kernel: Kernel, lam: float, noise_variance: float) -> Array:
        """For each spacing, what interpolation misses, as a share of what it may miss."""
        missed = interpolation_error(kernel, self.column, self.width, self.spacings, np.array([0.5]))[:, 0]
        prior = kernel.diagonal(np.zeros((1, self.width)))[0]
        allowed = 2 * lam * ACCURACY * noise_variance / np.maximum(self.density * self.spacings, 0.25)
        return np.maximum.accumulate(missed / (allowed + NUGGET * prior))

    def grid(self, spacing: float, scale: float) -> Grid:
        kept = REACH * max(scale, spacing)
        wide = np.flatnonzero(self.gaps > 2 * kept)
        begin = self.x[wide] + kept / 2
        cuts = np.column_stack([begin, begin + np.floor((self.gaps[wide] - kept) / spacing) * spacing])
        grid = Grid(self.column, float(self.x[0]), float(spacing), 0, cuts)
        return replace(grid, size=int(np.floor(grid.positions(self.x[-1:])[0] + 1e-6)) + 4)


class Banded:
    name = "banded"

    def __init__(self, border: LowRank, layout: Layout, grid: Grid, kernel: Kernel, index: int, level: int) -> None:
        self.border, self.layout, self.grid, self.index, self.level = border, layout, grid, index, level
        self.resolved = border.resolved
        part = kernel.summands()[index][1]
        assert isinstance(part, Stationary)
        self.scale = part.scale[0]
        lags = min(MEMORY * self.scale / grid.spacing, np.sqrt(AFFORDABLE / grid.size), MAX_ORDER)
        self.order = min(ORDERS.get(part.smoothness, max(int(lags), SMOOTH_ORDER)), grid.size - 1)
        self.window = along(grid.column, grid.spacing * np.arange(self.order + 1), layout.width)
        self.stencils = [grid.stencil(border.X[rows]) for rows in border.slices]
        self.matrices = [stencil.matrix() for stencil in self.stencils]

    def with_order(self, order: int) -> "Banded":
        """The same grid, with a prior that has the kernel's covariance up to another lag."""
        other = copy.copy(self)
        other.order = min(order, self.grid.size - 1)
        other.window = along(self.grid.column, self.grid.spacing * np.arange(other.order + 1), self.layout.width)
        return other

    @staticmethod
    def plan(layout: Layout, kernel: Kernel, index: int, lam: float, noise_variance: float) -> tuple[Grid, int] | None:
        """The coarsest grid that is accurate enough, and its level in the layout; None if it would be too large."""
        part = kernel.summands()[index][1]
        assert isinstance(part, Stationary)
        errors = layout.errors(split(kernel, index)[0], lam, noise_variance)
        limit = min(16 * layout.rows + 1000, MAX_BAND_CELLS // (ORDERS.get(part.smoothness, SMOOTH_ORDER) + 1))
        best = max(int(np.sum(errors <= 1)) - 1, 0)
        for level in range(best, len(errors)):
            if level > best and errors[level] > 20:
                break
            if (grid := layout.grid(layout.spacings[level], part.scale[0])).size <= limit:
                return grid, level
        return None

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> "BandedConditioned":
        return BandedConditioned(self, kernel, lam, weights, y)

    def suits(self, kernel: Kernel, lam: float, noise_variance: float) -> bool:
        if finest_part(kernel) != self.index:
            return False
        own, rest = split(kernel, self.index)
        errors = self.layout.errors(own, lam, noise_variance)
        too_coarse = self.level > 0 and errors[self.level] > 3
        too_fine = self.level + 1 < len(errors) and errors[self.level + 1] < 0.1
        outgrown = len(self.grid.cuts) > 0 and kernel.summands()[self.index][1].scale[0] > 2 * self.scale  # type: ignore[attr-defined]
        return not (too_coarse or too_fine or outgrown) and self.border.suits(rest, lam, noise_variance)


class BandedConditioned(LowRankConditioned):
    """Integrates the grid's values out first, which leaves a low-rank regression on what the grid cannot absorb."""

    def __init__(self, banded: Banded, kernel: Kernel, lam: float, weights: Array, y: Array) -> None:
        self.banded = banded
        self.own_kernel, rest = split(kernel, banded.index)
        self.window = self.own_kernel(banded.window, banded.window)
        self.prior = MarkovPrior(with_nugget(self.window, NUGGET) / (2 * lam), banded.grid.size)
        precision, cross = self.prior.precision(), np.zeros((banded.grid.size, banded.border.width + 1))
        self.information = np.zeros((4, banded.grid.size))
        for (rows, design), stencil, B in zip(banded.border.blocks(), banded.stencils, banded.matrices, strict=True):
            stencil.add_gram(self.information, weights[rows])
            cross[stencil.knots] += B.T @ (np.column_stack([design, y[rows]]) * weights[rows, None])
        precision[:4] += self.information
        self.factor, failed = lapack.dpbtrf(precision, lower=True, overwrite_ab=True)
        if failed:
            raise LinAlgError("The grid's precision matrix is not positive definite.")
        self.absorbed = np.ascontiguousarray(self._solve(cross))
        super().__init__(banded.border, rest, lam, weights, y)
        self.coupling = self.absorbed[:, :-1]
        self.values = self.absorbed[:, -1] - self.coupling @ self.coefficients

    def _solve(self, right: Array) -> Array:
        return lapack.dpbtrs(self.factor, right, lower=True)[0]

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        for (rows, design), stencil, B in zip(
            self.form.blocks(), self.banded.stencils, self.banded.matrices, strict=True
        ):
            smooth = B @ self.absorbed[stencil.knots]
            yield rows, design - smooth[:, :-1], self.y[rows] - smooth[:, -1]

    def _gram(self) -> Array:
        # The Schur complement as a sum of squares: as a difference it would lose its digits where the data are precise.
        whitened = np.array([self.prior.whiten(column) for column in self.absorbed.T])
        return super()._gram() + whitened @ whitened.T

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        parts = zip(self.form.blocks(), self.banded.stencils, self.banded.matrices, strict=True)
        return np.concatenate([F @ self.coefficients + B @ self.values[stencil.knots] for (_, F), stencil, B in parts])

    @cached_property
    def covariance(self) -> Array:
        """The band of the covariance of the grid's values, given the low-rank part."""
        return band_of_inverse(self.factor)

    def variance(self) -> Array:
        near = np.ascontiguousarray(self.covariance[:4])
        return super().variance() + np.concatenate([stencil.quadratic(near) for stencil in self.banded.stencils])

    @property
    def penalty(self) -> float:
        return super().penalty + float(0.5 * np.sum(self.prior.whiten(self.values) ** 2))

    @property
    def log_evidence(self) -> float:
        return super().log_evidence + float(np.log(self.prior.whitener[0] / self.factor[0]).sum())

    def score(self) -> tuple[Array, Array]:
        gradient, pushes = self._knot_score()
        changes = covariance_derivatives(self.own_kernel, self.banded.window, self.window, NUGGET)
        covariance = self.covariance + band_of_product(self.coupling @ self.root, self.banded.order)
        own_gradient, own = self.prior.score([change / (2 * self.lam) for change in changes], self.values, covariance)
        forces = np.array([self.prior.whiten(push, transposed=True) for push in own])
        absorbed = pushes @ self.unit_root - forces @ self.coupling @ self.root
        information = pushes @ pushes.T + own @ own.T - forces @ self._solve(forces.T) - absorbed @ absorbed.T
        return gradient + own_gradient, 0.5 * information

    def covariance_at(self, X: Array) -> Array:
        stencil, B = self.banded.grid.stencil(X), np.zeros((len(X), self.banded.grid.size))
        B[:, stencil.knots] = stencil.matrix().toarray()
        loadings = (self.form.design(X) - B @ self.coupling) @ self.root
        return B @ self._solve(B.T) + loadings @ loadings.T

    def draw(self, rng: np.random.Generator) -> Array:
        own = lapack.dtbtrs(self.factor, rng.standard_normal(self.banded.grid.size), uplo="L", trans="T")[0]
        parts = zip(self.banded.stencils, self.banded.matrices, strict=True)
        return super().draw(rng) + np.concatenate([B @ own[stencil.knots] for stencil, B in parts])

    def curve(self) -> Curve:
        count = self.banded.order + 1
        ends = np.array([band_to_dense(self.covariance[:, part]) for part in (slice(count), slice(-count, None))])
        near = np.ascontiguousarray(self.covariance[:4])
        arrays = (self.values, near, ends, self.coupling.copy(), self.information)
        grid = GridCurve(self.banded.grid, self.own_kernel, self.lam, *arrays)
        return replace(super().curve(), grid=grid)
