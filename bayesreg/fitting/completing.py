"""Robust completion, from observed cells to a model of the columns, and from that model to new rows."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.cells import Cells
from bayesreg.fitting.components import TOLERANCE, refitted, search
from bayesreg.fitting.factors import Gaussians, fit_columns, fit_rows, left_out
from bayesreg.fitting.joint_noise import ColumnNoise, Relative, ladder, least_sd
from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.fitting.trace_norm import LowRank, solve_trace_norm
from bayesreg.noise import NoiseModel, Normal
from bayesreg.terms import Array, robust_spread

NOISE_FLOOR = 1e-4  # the least noise sd, in spreads of its column; it keeps exact data well conditioned
STEPS_A_PASS = 100  # of the trace-norm solver, between two verdicts


@dataclass(frozen=True)
class Completion:
    """A fitted model of the columns: cell = centre + spread · (scores · loadings + offset + level · noise)."""

    centre: Array
    spread: Array
    columns: Gaussians
    noise: NoiseModel
    levels: Array
    tau: float
    precision: Array
    """How hard a good cell of each column pulls on its row's scores, against their standard normal prior."""

    def scaled(self, cells: Cells, values: Array) -> Array:
        return (values - self.centre[cells.columns]) / self.spread[cells.columns]


@dataclass(frozen=True)
class FittedRows:
    """What a `Completion` makes of some rows and their cells."""

    scores: Array
    proba: Array
    size: Array
    """Each cell's residual from the fit without it, in sds of a good cell's."""
    passes: int
    converged: bool


def complete(
    cells: Cells,
    values: Array,
    noise: NoiseModel,
    random: np.random.RandomState,
    *,
    tau: float | None,
    refit: bool,
    max_rank: int,
    tolerance: float,
    max_passes: int,
) -> tuple[Completion, FittedRows]:
    """Fit cells that leave no row or column empty. A ``tau`` that is given holds in the units of ``values``."""
    centre, spread, floors = _column_scales(cells, values)
    scaled = (values - centre[cells.columns]) / spread[cells.columns]
    plain = isinstance(noise, Normal)
    judge = ColumnNoise(Normal(0.5) if plain else ladder(), np.ones(len(spread)), cells.columns, floors)
    weights, given = np.ones(len(cells)), tau is not None
    # With a given τ the search still supplies the first verdict, or a gross error would get a component of its own.
    if tau is None or not plain:
        chosen, found = search(cells, scaled, judge, max_rank, random)
        judge, weights, columns = found.loop.noise, found.loop.weights, found.fit.columns
        tau = chosen if tau is None else tau
    judge = judge.handed_to(noise, spread)
    if given or not refit:
        units, offset = (1 / spread, -centre / spread) if given else (judge.good_sd, columns.mean[:, -1])
        shrunk = _Shrunk(cells, scaled, tau, units, offset, random, max_rank, tolerance, plain)
        loop = shrunk.reweighted(judge, weights, max_passes)
        judge, columns, precision = loop.noise.noise, shrunk.columns, 2 / (tau * units**2)
        rows, weights = _rows(shrunk.scores, loop), loop.weights / loop.noise.good_variance
    if refit:
        found = refitted(cells, scaled, columns, judge, weights, max_passes)
        judge, columns, precision = found.loop.noise, found.fit.columns, found.loop.noise.good_sd**-2
        rows = _rows(found.fit.rows.mean[:, :-1], found.loop)
    return Completion(centre, spread, columns, judge.model, judge.levels, tau, precision), rows


def complete_rows(model: Completion, cells: Cells, values: Array, max_passes: int) -> FittedRows:
    """Fit the scores of new rows, and judge their cells."""
    values, precision = model.scaled(cells, values), model.precision[cells.columns]
    judge = Relative(ColumnNoise(model.noise, model.levels, cells.columns), learns=False)
    rows = Gaussians.exactly(np.zeros((cells.shape[0], model.columns.rank)), 1.0)
    if not len(cells):
        return FittedRows(rows.mean[:, :-1], np.empty(0), np.empty(0), 0, True)

    def solve(weights: Array) -> Residuals:
        nonlocal rows
        rows = fit_rows(cells, values, weights * precision, model.columns)
        residual = values - cells.product(rows.mean, model.columns.mean)
        residual, variance = left_out(cells, residual, weights * precision, rows, model.columns, new_rows=True)
        return Residuals(residual, variance * precision)

    # The first verdict is on each cell alone, by how far it lies from its column's middle.
    alone = judge.judge(values, 1 / judge.good_variance)
    loop = reweight(solve, judge, alone.weight, tolerance=TOLERANCE / 5, max_passes=max_passes)
    return _rows(rows.mean[:, :-1], loop)


def _rows(scores: Array, loop: Reweighted) -> FittedRows:
    found, noise = loop.residuals, loop.noise
    if isinstance(noise, Relative):
        variance = (1 + found.variance) * noise.good_variance
    else:
        variance = found.variance + noise.good_sd[noise.columns] ** 2
    return FittedRows(scores, loop.verdict.proba, found.residual / np.sqrt(variance), loop.passes, loop.converged)


@dataclass
class _Shrunk:
    """The trace-norm problem for (values − offset)/units, as a solver for `reweight` with `Relative` weights."""

    cells: Cells
    values: Array
    tau: float
    units: Array
    offset: Array
    random: np.random.RandomState
    max_rank: int
    tolerance: float
    plain: bool
    """Whether all the weights stay equal, so that no cell has to be judged by the fit without it."""

    def __post_init__(self) -> None:
        self.found = LowRank(np.empty((self.cells.shape[0], 0)), np.empty(0), np.empty((self.cells.shape[1], 0)))

    @property
    def scores(self) -> Array:
        return self.found.left * np.sqrt(self.found.singular)

    @property
    def columns(self) -> Gaussians:
        return Gaussians.exactly(self.units[:, None] * self.found.right * np.sqrt(self.found.singular), self.offset)

    def reweighted(self, noise: ColumnNoise, precisions: Array, max_passes: int) -> Reweighted:
        """Run the loop from the ``precisions`` of an earlier verdict."""
        good_sd = noise.good_sd[self.cells.columns]
        weights = np.ones(len(self.cells)) if self.plain else precisions * good_sd**2
        first = self(weights)
        if noise.floors is not None:  # shrinkage widens the residuals, which would otherwise all look like outliers
            widened = robust_spread(first.residual / good_sd / np.sqrt(1 + first.variance))
            noise = replace(noise, levels=noise.levels * max(widened, 1.0))
        return reweight(self, Relative(noise), weights, tolerance=TOLERANCE, max_passes=max_passes)

    def __call__(self, weights: Array) -> Residuals:
        cells, unit = self.cells, self.units[self.cells.columns]
        values = (self.values - self.offset[cells.columns]) / unit
        self.found = solve_trace_norm(
            cells, values, weights, self.tau, self.found, self.random, self.max_rank, self.tolerance, STEPS_A_PASS
        )
        # ‖Z‖_* is the least ½(‖A‖² + ‖B‖²) with Z = ABᵀ, so each row of A or B is a ridge fit with known leverages.
        rows = Gaussians.exactly(self.scores, 0.0)
        columns = Gaussians.exactly(self.found.right * np.sqrt(self.found.singular), 0.0)
        residual = values - cells.product(rows.mean, columns.mean)
        if self.plain:
            return Residuals(residual * unit, 0.0, self.found.converged)
        precisions = weights * 2 / self.tau
        residual, variance = left_out(
            cells,
            residual,
            precisions,
            replace(fit_rows(cells, values, precisions, columns), mean=rows.mean),
            replace(fit_columns(cells, values, precisions, rows, np.ones(rows.rank + 1)), mean=columns.mean),
        )
        return Residuals(residual * unit, variance * 2 / self.tau, self.found.converged)


def _column_scales(cells: Cells, values: Array) -> tuple[Array, Array, Array]:
    """Each column's median and spread, and its least noise sd as a share of that spread."""
    columns = np.split(values[np.argsort(cells.columns, kind="stable")], np.cumsum(cells.per_column())[:-1])
    centre, spread, least = np.array([(np.median(c), robust_spread(c), least_sd(c)) for c in columns]).T
    spread = np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0))
    return centre, spread, np.maximum(least / spread, NOISE_FLOOR)
