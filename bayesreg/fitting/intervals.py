"""How far from the curve a new good reading may lie."""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bayesreg.fitting.result import Fit
from bayesreg.fitting.sites import ignored
from bayesreg.kernels.additive import timed_walk
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.statespace import StateSpace
from bayesreg.noise import Faults
from bayesreg.terms import Array


def half_widths(fit: Fit, mean: Array, sd: Array, scales: Array, prob: float) -> Array:
    """Of the central interval, on the response's scale, where the curve has this ``mean`` and ``sd``."""
    noise, level = fit.model.noise, 0.5 + prob / 2
    if not isinstance(noise, Faults):
        return ndtri(level) * np.hypot(sd, noise.good_sd * scales)
    problem = fit.problem
    if problem.recording and (step := problem.recording.step):  # the reading will be rounded
        slopes = np.exp(problem.response.log_slope(np.maximum(problem.in_units(mean), problem.response.low + step / 2)))
        sd = np.hypot(sd, np.minimum(step * slopes, problem.spread) / np.sqrt(12))
    shares, betas, bad = noise.components()
    shares, sds = shares[~bad] / shares[~bad].sum(), np.sqrt(sd**2 + scales**2 / (2 * betas[~bad, None]))
    half = ndtri(level) * sds[0]
    for _ in range(6 + int(4 * ndtri(level))):  # Newton's method rises to the root, since the tail is convex
        z = half / sds
        half = half + (level - shares @ ndtr(z)) / (shares @ (np.exp(-0.5 * z**2) / sds) / np.sqrt(2 * np.pi))
    return half * (stdtrit(min(fit.freedom, 1e9), level) / ndtri(level))  # the noise level is an estimate too


def left_out(fit: Fit, doubtful: Array) -> tuple[Array, Array] | None:
    """The mean and the sd of a walk along time at each row, from the other rows; None for any other curve.

    A walk can pass through every row, and be restless just for a ``doubtful`` one. So those have no say, and the steps
    on both sides of them are as calm as their neighbours.
    """
    curve, problem = fit.curve, fit.problem
    if not timed_walk(fit.model.kernel):
        return None
    assert isinstance(curve, AdditiveCurve) and curve.smoothed
    chain, weights = curve.smoothed.chain, np.where(doubtful, ignored(problem, problem.y - fit.fitted), fit.weights())
    touched = doubtful[chain.order] | np.roll(doubtful[chain.order], 1)
    if chain.factors is not None and len(others := np.flatnonzero(~touched)):
        calm = np.exp(np.interp(np.arange(len(touched)), others, np.log(chain.factors[others])))
        chain = chain.loosened(np.minimum(chain.factors, calm), chain.jumps, chain.usual)
    form = StateSpace(problem.X, curve.trend, curve.kernel, chain)
    residual, variance = form.condition(curve.kernel, curve.lam, weights, fit.targets).left_out()
    return fit.targets - residual + problem.offset, np.sqrt(variance)
