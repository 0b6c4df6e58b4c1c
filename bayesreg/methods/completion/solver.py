"""Robust completion, from observed cells to a model of the columns, and from that model to new rows."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Reweighted
from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.completion.components import (
    TOLERANCE,
    Candidate,
    judged_afresh,
    offsets_only,
    refitted,
    restarted,
    search,
)
from bayesreg.methods.completion.factors import Gaussians, fit_rows
from bayesreg.methods.completion.noise import CellNoise, ColumnNoise, Judge, TailedNoise, ladder
from bayesreg.methods.completion.scales import FAULT_SHARE, Column, Scaled, by_column, covers, likeliest
from bayesreg.methods.completion.trace_norm import LowRank, solve_trace_norm
from bayesreg.model.response import Response
from bayesreg.noise import NoiseModel, Normal
from bayesreg.terms import Array

FIRST_DECAY = 0.2  # of each column's tails: both Gaussian and heavy ones are soon reached from it
FIRST_UNUSUAL = 0.02  # the share of the rows, before it is learned
STEPS_A_PASS = 30  # steps of the trace-norm solver that are allowed for each pass of the loop


@dataclass(frozen=True)
class Completion:
    """The columns' model: response(cell) = centre + spread · (scores · loadings + offset + level · noise)."""

    centre: Array
    spread: Array
    columns: Gaussians
    noise: NoiseModel | TailedNoise
    levels: Array
    tau: float
    shrunk: Array | None = None
    """Without a refit: the trace-norm solution's loadings and offsets, which fill the gaps while ``columns`` judge."""
    shrunk_precision: Array | float = 1.0
    """How hard a good cell of each column then pulls on its row's scores, against their standard normal prior."""
    scales: tuple[Column, ...] = ()
    """Each column's scale. A fit without them has the identity, and a `NoiseModel`."""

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
    noise: NoiseModel | None,
    random: np.random.RandomState,
    *,
    response: str | None,
    tau: float | None,
    refit: bool,
    max_rank: int,
    tolerance: float,
    max_passes: int,
) -> tuple[Completion, FittedRows]:
    """Fit cells that leave no row or column empty. A ``tau`` that is given holds in the units of ``values``."""
    plain, given = isinstance(noise, Normal), tau is not None

    def fitted(scales: tuple[Column, ...]) -> _Searched:
        return _searched(cells, values, scales, noise, random, max_rank, max_passes, explores=not (plain and given))

    candidates = _candidates(cells, values, response, noise)
    searched = list(map(fitted, candidates))
    if _likeliest(searched) is searched[0]:
        # One exact sum among the columns can win for the raw values, and leave the skewed columns without their scales.
        choices = np.argmax([one.evidence for one in searched], axis=0)
        mixed = tuple(candidates[choice][column] for column, choice in enumerate(choices))
        searched += [] if mixed in candidates else [fitted(mixed)]
    best = _likeliest(searched)
    scales, scaled, found, tau = best.scales, best.values, best.found, best.tau if tau is None else tau
    found = restarted(found, max_passes) if noise is None else found
    centre, spread = np.array([(scale.centre, scale.spread) for scale in scales]).T
    if refit and not given:
        return _record(scales, tau, found)

    sd = found.loop.noise.good_sd
    units, offset = (1 / spread, -centre / spread) if given else (sd, found.fit.columns.mean[:, -1])
    weights = np.ones(len(cells)) if plain else found.loop.weights * sd[cells.columns] ** 2
    target = (scaled - offset[cells.columns]) / units[cells.columns]
    zero = LowRank(np.empty((cells.shape[0], 0)), np.empty(0), np.empty((cells.shape[1], 0)))
    solved = solve_trace_norm(cells, target, weights, tau, zero, random, max_rank, tolerance, STEPS_A_PASS * max_passes)
    # ‖Z‖_* is the least ½(‖A‖² + ‖B‖²) with Z = ABᵀ, so each row of A is a ridge fit on B, as a new row will be.
    scores = solved.left * np.sqrt(solved.singular)
    loadings = np.c_[units[:, None] * solved.right * np.sqrt(solved.singular), offset]
    model, rows = _record(scales, tau, found)
    judge = found.loop.noise
    if plain and given:
        residual = scaled - cells.product(np.c_[scores, np.ones(len(scores))], loadings)
        judge = judge.learn(residual, 0.0, judge.judge(residual, 0.0))
        model = replace(model, noise=judge.model, levels=judge.levels)
        rows = replace(rows, size=residual / judge.good_sd[cells.columns], converged=True)
    if refit:
        start, weights = Gaussians.exactly(loadings[:, :-1], offset), weights / judge.good_sd[cells.columns] ** 2
        return _record(scales, tau, refitted(cells, scaled, start, judge, weights, max_passes))
    model = replace(model, shrunk=loadings, shrunk_precision=2 / (tau * units**2))
    return model, replace(rows, scores=scores, converged=rows.converged and solved.converged)


@dataclass(frozen=True)
class _Searched:
    """The best fit on one set of scales."""

    scales: tuple[Column, ...]
    values: Array
    tau: float
    found: Candidate
    evidence: Array
    """For each column, the log density of its cells in the user's units, each under the fit made without it."""


def _likeliest(searched: list[_Searched]) -> _Searched:
    return max(searched, key=lambda one: one.evidence.sum())


def _candidates(
    cells: Cells, values: Array, response: str | None, noise: NoiseModel | None
) -> list[tuple[Column, ...]]:
    """The sets of scales to try. Skewed columns may still be sums of a few factors, so the identity is always one."""
    columns = [values[own] for own in by_column(cells.columns, cells.shape[1])]
    if noise is not None and response == "identity":
        return [tuple(map(Column.plain, columns))]
    responses = [Response.named(response or "identity", column) for column in columns]
    if not all(map(covers, responses, columns)):
        raise ValueError(
            f"Most values of a column lie outside the domain of response={response!r}. Leave response out."
        )
    first = tuple(map(Column.of, columns, responses))
    second = first if response else tuple(map(likeliest, columns, first))
    return [first] if first == second else [first, second]


def _searched(
    cells: Cells,
    values: Array,
    scales: tuple[Column, ...],
    noise: NoiseModel | None,
    random: np.random.RandomState,
    max_rank: int,
    max_passes: int,
    *,
    explores: bool,
) -> _Searched:
    scaled = Scaled.of(scales, cells.columns, values)
    spread, floors, widest = np.array([(scale.spread, scale.floor, scale.widest) for scale in scales]).T
    first = ColumnNoise(
        Normal(0.5) if isinstance(noise, Normal) else ladder(), np.ones(len(scales)), cells.columns, floors
    )
    if noise is not None and not explores:
        found = offsets_only(cells, scaled.values, first.handed_to(noise, spread))
        return _Searched(scales, scaled.values, 0.0, found, np.zeros(len(scales)))
    # Cells are judged by an unshrunk fit even if a shrunk one is wanted: shrinkage would make large cells look bad.
    tau, found = search(cells, scaled.values, first, max_rank, random)
    judge: Judge
    if noise is None:
        tails = TailedNoise(FAULT_SHARE, np.full(len(scales), FIRST_DECAY), widest, FIRST_UNUSUAL)
        judge = CellNoise(tails, found.loop.noise.good_sd, cells.columns, cells.rows, scaled, floors)
    else:
        judge = found.loop.noise.handed_to(noise, spread)
    found = refitted(cells, scaled.values, found.fit.columns, judge, found.loop.weights, max_passes)
    evidence = np.bincount(cells.columns, found.loop.verdict.log_density + scaled.log_slope)
    largest = np.full(len(scales), -np.inf)
    np.maximum.at(largest, cells.columns, np.where(found.loop.verdict.proba < 0.5, values, -np.inf))
    scales = tuple(
        replace(scale, largest=max(float(top), scale.median)) for scale, top in zip(scales, largest, strict=True)
    )
    return _Searched(scales, scaled.values, tau, found, evidence)


def complete_rows(model: Completion, cells: Cells, values: Array, max_passes: int) -> FittedRows:
    """Fit the scores of new rows, and judge their cells."""
    if not len(cells):
        return FittedRows(np.zeros((cells.shape[0], model.loadings.shape[1] - 1)), np.empty(0), np.empty(0), 0, True)
    judge: Judge
    scaled = Scaled.of(model.scales, cells.columns, values) if model.scales else None
    values = scaled.values if scaled else (values - model.centre[cells.columns]) / model.spread[cells.columns]
    if isinstance(model.noise, TailedNoise):
        assert scaled
        judge = CellNoise(model.noise, model.levels, cells.columns, cells.rows, scaled)
    else:
        judge = ColumnNoise(model.noise.replace(learned=()), model.levels, cells.columns)
    loop = judged_afresh(cells, values, model.columns, judge, TOLERANCE / 5, max_passes)
    weights, columns = loop.weights, model.columns
    if model.shrunk is not None:
        weights = weights * (judge.good_sd**2 * model.shrunk_precision)[cells.columns]
        columns = Gaussians.exactly(model.shrunk[:, :-1], model.shrunk[:, -1])
    return _rows(fit_rows(cells, values, weights, columns), loop)


def _record(scales: tuple[Column, ...], tau: float, found: Candidate) -> tuple[Completion, FittedRows]:
    noise, (centre, spread) = found.loop.noise, np.array([(scale.centre, scale.spread) for scale in scales]).T
    model = Completion(centre, spread, found.fit.columns, noise.model, noise.levels, tau, scales=scales)
    return model, _rows(found.fit.rows, found.loop)


def _rows(rows: Gaussians, loop: Reweighted) -> FittedRows:
    sd = np.sqrt(loop.residuals.variance + loop.noise.good_sd[loop.noise.columns] ** 2)
    return FittedRows(rows.mean[:, :-1], loop.verdict.proba, loop.residuals.residual / sd, loop.passes, loop.converged)
