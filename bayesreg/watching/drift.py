"""Drift: the evidence that new rows give for a changed model over the fitted one."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting import tracking
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Additive
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import Chain
from bayesreg.linalg.statespace import StateSpaceConditioned
from bayesreg.model import likelihood
from bayesreg.noise import Faults
from bayesreg.terms import Array
from bayesreg.watching.timeline import Timeline
from bayesreg.watching.window import Window, regimes_of

AGAINST = 15.0  # prior log odds against a change. Daily for years, and on real series, lesser evidence is common
LEAD = 50  # rows in which the filter finds the level before it comes to a new row
CHANGES = {
    "noisier": "the readings scatter more than they did",
    "quieter": "the readings scatter less than they did",
    "restless": "the readings change faster than they did",
    "effects": "the readings no longer follow the seasons or the inputs as they did",
    "level": "the readings have left the fitted curve",
}
# The factors on the sds of the noise and of the walk.
FACTORS = {"noisier": (2.5, 1.0), "quieter": (0.4, 0.4), "restless": (1.0, 10.0)}


def along_walk(fit: Fit, line: Timeline, window: Window) -> dict[str, float]:
    """The log Bayes factor of each of `CHANGES`, from the filter's predictions of the new rows."""
    attempt, regimes = window.attempt, regimes_of(fit.model, line)
    conditioned, model = attempt.conditioned, attempt.model
    assert isinstance(conditioned, StateSpaceConditioned) and conditioned.form.chain
    order = conditioned.form.chain.order
    new = order >= len(window.old)
    found = {"effects": _of_effects(fit, conditioned, new)}
    if regimes is None:
        return found | _of_rows(model, attempt.problem, attempt.residual, attempt.variance, attempt.scales, window.new)
    rows = order[new | ~attempt.flagged[order]]  # the filter should start from a good row
    ahead = np.cumsum(rows[::-1] >= len(window.old))[::-1]
    rows = rows[ahead > np.r_[ahead, np.zeros(LEAD)][LEAD:]]
    problem, rest = attempt.problem.take(rows), conditioned.without_walk()[0][rows]
    chain, sds = Chain.of(line.walk, problem.X), model.noise.core_sd * np.broadcast_to(attempt.scales, len(new))[rows]

    def evidence(noise: float, walk: float) -> float:
        changed = replace(model, lam=model.lam / walk**2)
        logs = tracking.run_filter(problem, changed, chain, rest, (noise * sds) ** 2, *regimes).logs
        return float(logs[rows[chain.order] >= len(window.old)].sum())

    fitted = evidence(1.0, 1.0)
    return found | {name: evidence(*factors) - fitted for name, factors in FACTORS.items()}


def _of_effects(fit: Fit, conditioned: StateSpaceConditioned, new: Array) -> float:
    """For each part's effect being multiplied, in the new rows, by a factor of its own with the prior Normal(1, ½²)."""
    curve, X = fit.curve, conditioned.form.sorted_X
    assert isinstance(curve, AdditiveCurve) and isinstance(curve.kernel, Additive)
    effects = np.zeros((len(X), len(curve.kernel.blocks)))
    if not effects.size:
        return 0.0
    for column, (part, own) in enumerate(curve.kernel.columns_of_blocks()):
        effects[new, column] = 0.5 * part.features(X[new]) @ curve.weights[own]
    gram, moments = conditioned.projected(effects)
    gram += np.eye(len(gram))
    return float(0.5 * (moments @ np.linalg.solve(gram, moments) - np.linalg.slogdet(gram)[1]))


def from_curve(fit: Fit, new: Problem, in_run: Array) -> dict[str, float]:
    """The same where no walk follows the level, from each row's distance from the fitted curve."""
    if in_run.all():
        return {}
    new = new.take(np.flatnonzero(~in_run))
    mean, variance = fit.curve.mean(new.X), fit.variance_factor * fit.curve.variance(new.X)
    return _of_rows(fit.model, new, new.y - mean, variance, fit.model.scales(new.X, mean, new.sigma), slice(None))


def _of_rows(
    model: Model, problem: Problem, residual: Array, variance: Array, scales: Array | float, rows: slice
) -> dict[str, float]:
    noise, readings = model.noise, problem.readings
    assert isinstance(noise, Faults) and readings
    mean, prior = problem.y - residual, np.full(len(residual), noise.eps)

    def logs(shift: float, factor: float) -> Array:
        return likelihood.judge(readings, noise, mean + shift, variance, scales * factor, prior).log_density[rows]

    fitted, shift = logs(0.0, 1.0), float(np.median(residual[rows]))
    others = {"level": logs(shift, 1.0), **{name: logs(0.0, FACTORS[name][0]) for name in ("noisier", "quieter")}}
    # No row counts for more than it would cost to call it a fault: a few wild ones are no drift.
    most = -np.log(noise.eps)
    return {name: float(np.minimum(own - fitted, most).sum()) for name, own in others.items()}


def accumulated(before: dict[str, float], evidence: dict[str, float]) -> dict[str, float]:
    """Page's CUSUM: for each change, the evidence since the time at which it most probably began."""
    return {name: max(before.get(name, 0.0) + evidence.get(name, 0.0), 0.0) for name in before | evidence}


def described(evidence: dict[str, float]) -> str:
    """The most probable change, or nothing if none is more probable than the fitted model."""
    name = max(evidence, key=evidence.__getitem__, default="")
    return CHANGES[name] if name and evidence[name] > AGAINST else ""
