"""Choosing a completion's τ and rank: the trace norm proposes components, and the refit weighs them."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.completion.factors import Gaussians, Refit, fit_rows, left_out
from bayesreg.methods.completion.noise import ColumnNoise, Judge, ladder
from bayesreg.methods.completion.trace_norm import LowRank, noise_edge, solve_trace_norm
from bayesreg.noise import Normal
from bayesreg.terms import Array

BELOW_EDGE = 0.9  # τ as a share of the noise edge: a doubtful component is let in, for the refit to weigh
TRIAL_PASSES = 12  # enough to tell whether a change helps
LEAST_GAIN = 1e-3  # in log density a cell, for which a change is kept
CLEAR_GAIN = 0.02  # the same, for which the search goes on after a change that added no component
LARGEST_GAIN = 20.0  # that one cell can count for, so that a few cannot decide
MOST_RETRIES = 20  # rounds that add no component; two or three are usual
SUSPICIOUS = 0.4  # the share of outliers assumed when looking for errors that have passed for noise
TOLERANCE = 0.05  # on the weights: among many cells, some are always near the fence


@dataclass(frozen=True)
class Candidate:
    fit: Refit
    loop: Reweighted

    @property
    def rank(self) -> int:
        return self.fit.rows.rank

    def gain_over(self, other: "Candidate") -> float:
        """In the mean log density of a cell under the fit made without it."""
        gains = self.loop.verdict.log_density - other.loop.verdict.log_density
        return float(gains.clip(-LARGEST_GAIN, LARGEST_GAIN).mean())


def refitted(cells: Cells, values: Array, columns: Gaussians, noise: Judge, weights: Array, passes: int) -> Candidate:
    fit = Refit(cells, values, weights, columns)
    return Candidate(fit, reweight(fit, noise, weights, tolerance=TOLERANCE, max_passes=passes))


def judged_afresh(
    cells: Cells, values: Array, columns: Gaussians, noise: Judge, tolerance: float, passes: int
) -> Reweighted:
    """Judge rows as new ones, under fixed columns and a noise that learns nothing."""

    def solve(weights: Array) -> Residuals:
        rows = fit_rows(cells, values, weights, columns)
        residual = values - cells.product(rows.mean, columns.mean)
        return Residuals(*left_out(cells, residual, weights, rows, columns, new_rows=True))

    # The first verdict is on each cell alone, by how many spreads it lies from its column's middle.
    return reweight(solve, noise, noise.judge(values, 1.0).weight, tolerance=tolerance, max_passes=passes)


def restarted(best: Candidate, passes: int) -> Candidate:
    """Give each row a second start, and keep the one under which its cells are predicted better.

    Cells that only vouch for each other, such as a value and its log, are never taken back once the search has set
    them all aside.
    """
    fit, loop, cells = best.fit, best.loop, best.fit.cells
    fresh = judged_afresh(cells, fit.values, fit.columns, replace(loop.noise, floors=None), TOLERANCE, TRIAL_PASSES)
    cleared = np.bincount(cells.rows, loop.verdict.proba - fresh.verdict.proba) > 0.5
    better = cleared & (np.bincount(cells.rows, fresh.verdict.log_density - loop.verdict.log_density) > 0)
    if not better.any():
        return best
    weights = np.where(better[cells.rows], fresh.weights, loop.weights)
    trial = refitted(cells, fit.values, fit.columns, loop.noise, weights, passes)
    return trial if trial.gain_over(best) > 0 else best


def offsets_only(cells: Cells, values: Array, noise: Judge) -> Candidate:
    nothing = Gaussians.exactly(np.empty((cells.shape[1], 0)), 0.0)
    return refitted(cells, values, nothing, noise, noise.judge(values, 0.0).weight, 3)


def search(
    cells: Cells, values: Array, noise: ColumnNoise, max_rank: int, random: np.random.RandomState
) -> tuple[float, Candidate]:
    """Lower τ with the noise level, for as long as the components that it lets in predict left-out cells better."""
    best = offsets_only(cells, values, noise)
    limit = min(max_rank, min(cells.shape) - 1)
    for _ in range(limit + MOST_RETRIES):
        before = best
        tau, proposed = _propose(best, min(2 * best.rank + 6, limit), random)
        if proposed.rank > best.rank:
            best = _better(best, refitted(cells, values, proposed, best.loop.noise, best.loop.weights, TRIAL_PASSES))
        if best.rank > before.rank:
            continue
        if not isinstance(noise.model, Normal):
            best = _better(best, _suspicious(best))
        if not best.gain_over(before) > CLEAR_GAIN:
            break
    return tau, best


def _better(best: Candidate, trial: Candidate) -> Candidate:
    return trial if trial.gain_over(best) > LEAST_GAIN else best


def _propose(best: Candidate, max_rank: int, random: np.random.RandomState) -> tuple[float, Gaussians]:
    """The trace-norm solution at the edge of the noise, with each column measured in its own noise sd.

    Rows and columns with many cells are stretched, which penalises them more (the weighted trace norm). Otherwise the
    noise of the fullest column would set the edge, and hide the components that many thin ones share.
    """
    fit, sd = best.fit, best.loop.noise.good_sd
    cells, offset = fit.cells, fit.columns.mean[:, -1]
    by_row, by_column = (np.sqrt(0.5 + 0.5 * count / count.mean()) for count in (cells.per_row(), cells.per_column()))
    stretch = by_row[cells.rows] * by_column[cells.columns]
    unit = sd[cells.columns] / stretch
    weights = np.minimum(best.loop.weights * sd[cells.columns] ** 2, 1.0) / stretch**2
    tau = BELOW_EDGE * noise_edge(cells, weights * (fit.values - fit.fitted) / unit, random)
    if not tau > 0 or max_rank <= best.rank:
        return tau, fit.columns
    start = LowRank.of(fit.rows.mean[:, :-1] * by_row[:, None], fit.columns.mean[:, :-1] * (by_column / sd)[:, None])
    centred = (fit.values - offset[cells.columns]) / unit
    # A rough solution will do, since the refit moves every component.
    found = solve_trace_norm(cells, centred, weights, tau, start, random, max_rank, tolerance=0.02, max_steps=30)
    unshrunk = (found.singular + tau / 2 / cells.density) / np.sqrt(cells.shape[0])
    return tau, Gaussians.exactly((sd / by_column)[:, None] * found.right * unshrunk, offset)


def _suspicious(best: Candidate) -> Candidate:
    """Fit again from the view that outliers are many: so many can look like wide noise, and hold the fit there."""
    fit, noise = best.fit, best.loop.noise
    wary = replace(noise, model=ladder(SUSPICIOUS), levels=noise.levels / 2)
    weights = wary.judge(best.loop.residuals.residual, 0.0).weight
    trial = refitted(fit.cells, fit.values, fit.columns, wary, weights, TRIAL_PASSES // 2)
    free = replace(trial.loop.noise, model=ladder().replace(eps=float(trial.loop.verdict.proba.mean())))
    loop = reweight(trial.fit, free, trial.loop.weights, tolerance=TOLERANCE, max_passes=TRIAL_PASSES // 2)
    return Candidate(trial.fit, loop)
