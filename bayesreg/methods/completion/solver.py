"""Robust completion, from observed cells to a model of the columns, and from that model to new rows."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.completion.components import TOLERANCE, Candidate, offsets_only, refitted, search
from bayesreg.methods.completion.factors import Gaussians, fit_rows, left_out
from bayesreg.methods.completion.trace_norm import LowRank, solve_trace_norm
from bayesreg.methods.joint_noise import ColumnNoise, ladder, least_sd
from bayesreg.noise import NoiseModel, Normal
from bayesreg.terms import Array, robust_spread

NOISE_FLOOR = 1e-4  # the least noise sd, in spreads of its column; it keeps exact data well conditioned
STEPS_A_PASS = 30  # steps of the trace-norm solver that are allowed for each pass of the loop


@dataclass(frozen=True)
class Completion:
    """A fitted model of the columns: cell = centre + spread · (scores · loadings + offset + level · noise)."""

    centre: Array
    spread: Array
    columns: Gaussians
    noise: NoiseModel
    levels: Array
    tau: float
    shrunk: Array | None = None
    """Without a refit: the trace-norm solution's loadings and offsets, which fill the gaps while ``columns`` judge."""
    shrunk_precision: Array | float = 1.0
    """How hard a good cell of each column then pulls on its row's scores, against their standard normal prior."""

    @property
    def loadings(self) -> Array:
        """Those that fill the gaps, with the offsets as a last column."""
        return self.columns.mean if self.shrunk is None else self.shrunk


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
    plain, given = isinstance(noise, Normal), tau is not None
    judge = ColumnNoise(Normal(0.5) if plain else ladder(), np.ones(len(spread)), cells.columns, floors)
    if plain and tau is not None:
        found = offsets_only(cells, scaled, judge.handed_to(noise, spread))
    else:
        # Cells are judged by an unshrunk fit even if a shrunk one is wanted: shrinkage would make large cells look bad.
        chosen, found = search(cells, scaled, judge, max_rank, random)
        judge, tau = found.loop.noise.handed_to(noise, spread), chosen if tau is None else tau
        found = refitted(cells, scaled, found.fit.columns, judge, found.loop.weights, max_passes)
    if refit and not given:
        return _record(centre, spread, tau, found)

    sd = found.loop.noise.good_sd
    units, offset = (1 / spread, -centre / spread) if given else (sd, found.fit.columns.mean[:, -1])
    weights = np.ones(len(cells)) if plain else found.loop.weights * sd[cells.columns] ** 2
    target = (scaled - offset[cells.columns]) / units[cells.columns]
    zero = LowRank(np.empty((cells.shape[0], 0)), np.empty(0), np.empty((cells.shape[1], 0)))
    solved = solve_trace_norm(cells, target, weights, tau, zero, random, max_rank, tolerance, STEPS_A_PASS * max_passes)
    # ‖Z‖_* is the least ½(‖A‖² + ‖B‖²) with Z = ABᵀ, so each row of A is a ridge fit on B, as a new row will be.
    scores = solved.left * np.sqrt(solved.singular)
    loadings = np.c_[units[:, None] * solved.right * np.sqrt(solved.singular), offset]
    model, rows = _record(centre, spread, tau, found)
    judge = found.loop.noise
    if plain and given:
        residual = scaled - cells.product(np.c_[scores, np.ones(len(scores))], loadings)
        judge = judge.learn(residual, 0.0, judge.judge(residual, 0.0))
        model = replace(model, noise=judge.model, levels=judge.levels)
        rows = replace(rows, size=residual / judge.good_sd[cells.columns], converged=True)
    if refit:
        start, weights = Gaussians.exactly(loadings[:, :-1], offset), weights / judge.good_sd[cells.columns] ** 2
        return _record(centre, spread, tau, refitted(cells, scaled, start, judge, weights, max_passes))
    model = replace(model, shrunk=loadings, shrunk_precision=2 / (tau * units**2))
    return model, replace(rows, scores=scores, converged=rows.converged and solved.converged)


def complete_rows(model: Completion, cells: Cells, values: Array, max_passes: int) -> FittedRows:
    """Fit the scores of new rows, and judge their cells."""
    if not len(cells):
        return FittedRows(np.zeros((cells.shape[0], model.loadings.shape[1] - 1)), np.empty(0), np.empty(0), 0, True)
    values = (values - model.centre[cells.columns]) / model.spread[cells.columns]
    judge = ColumnNoise(model.noise.replace(learned=()), model.levels, cells.columns)

    def solve(weights: Array) -> Residuals:
        rows = fit_rows(cells, values, weights, model.columns)
        residual = values - cells.product(rows.mean, model.columns.mean)
        return Residuals(*left_out(cells, residual, weights, rows, model.columns, new_rows=True))

    # The first verdict is on each cell alone, by how many spreads it lies from its column's middle.
    loop = reweight(solve, judge, judge.judge(values, 1.0).weight, tolerance=TOLERANCE / 5, max_passes=max_passes)
    weights, columns = loop.weights, model.columns
    if model.shrunk is not None:
        weights = weights * (judge.good_sd**2 * model.shrunk_precision)[cells.columns]
        columns = Gaussians.exactly(model.shrunk[:, :-1], model.shrunk[:, -1])
    return _rows(fit_rows(cells, values, weights, columns), loop)


def _record(centre: Array, spread: Array, tau: float, found: Candidate) -> tuple[Completion, FittedRows]:
    noise = found.loop.noise
    return Completion(centre, spread, found.fit.columns, noise.model, noise.levels, tau), _rows(
        found.fit.rows, found.loop
    )


def _rows(rows: Gaussians, loop: Reweighted) -> FittedRows:
    sd = np.sqrt(loop.residuals.variance + loop.noise.good_sd[loop.noise.columns] ** 2)
    return FittedRows(rows.mean[:, :-1], loop.verdict.proba, loop.residuals.residual / sd, loop.passes, loop.converged)


def _column_scales(cells: Cells, values: Array) -> tuple[Array, Array, Array]:
    """Each column's median and spread, and its least noise sd as a share of that spread."""
    columns = np.split(values[np.argsort(cells.columns, kind="stable")], np.cumsum(cells.per_column())[:-1])
    centre, spread, least = np.array([(np.median(c), robust_spread(c), least_sd(c)) for c in columns]).T
    spread = np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1.0))
    return centre, spread, np.maximum(least / spread, NOISE_FLOOR)
