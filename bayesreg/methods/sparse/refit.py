"""The chosen line, under noise that has tails and a level that may vary with the chosen variables.

Precisions are the best weights only if the truth is a line. Where it bends, they fit the quiet rows and abandon the
rest, so the good rows are then weighted alike, which gives the best line for all of them.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg.fitting.reweighting import Reweighted, reweight
from bayesreg.methods.choosing import nearness
from bayesreg.methods.joint_noise import stretched
from bayesreg.methods.sparse.lasso import LinearChoice
from bayesreg.methods.tails import FAULT_WIDTH, STEPS, TailedMixture
from bayesreg.noise import NoiseModel, Verdict
from bayesreg.terms import Array, robust_spread

SCORES = np.linspace(-2.5, 2.5, 21)  # the normal scores at which an input's quantiles are kept
SLOPE_PRIOR_SD = 0.3  # of the change in the log of the noise sd, for one unit of an input's normal score
TAIL_RATIO = (
    3.0  # of one variance in the tails to the last, at most: the widest good sd is then five times the narrowest
)
PRICE = 5.0  # in log evidence, for a level that varies and for a learned width: the prior odds are 150 to 1 against
BENT = 0.01  # the chance that a true line is taken for a bent one


@dataclass(frozen=True)
class Level:
    """The noise sd's multiple: log-linear in the inputs' normal scores, which are bounded, so it excuses no far row."""

    quantiles: Array
    """Of the good rows, with a column for each input."""
    slopes: Array

    def scores(self, X: Array) -> Array:
        scores = np.empty_like(X)
        for column, knots, out in zip(X.T, self.quantiles.T, scores.T, strict=True):
            distinct, place = np.unique(knots, return_inverse=True)
            out[:] = np.interp(column, distinct, np.bincount(place, SCORES) / np.bincount(place))
        return scores

    def __call__(self, X: Array) -> Array:
        return np.exp(self.scores(X) @ self.slopes)


@dataclass(frozen=True)
class RowNoise:
    """A noise model whose sd is multiplied by exp(scores·slopes). If ``alike``, every good row has one weight."""

    model: NoiseModel
    scores: Array
    slopes: Array
    alike: bool = False
    occam: float = 0.0
    """What learning the slopes costs in log evidence, by Laplace's approximation."""

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        level = np.exp(self.scores @ self.slopes)
        verdict = stretched(self.model, level, residual, variance)
        if not self.alike:
            return verdict
        good = 1 - verdict.proba
        weight = good / (self.model.good_sd**2 * np.average(level**2, weights=good + 1e-300))
        return replace(verdict, weight=np.where(good > 0.5, weight, np.minimum(weight, verdict.weight)))

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        level = np.exp(self.scores @ self.slopes)
        residual, variance = residual / level, variance / level**2
        _, betas, bad = self.model.components()
        noise = 0.5 / betas[~bad, None]
        seen = verdict.shares[~bad] * noise / (noise + variance)
        pull = np.sum(seen * (residual**2 / (noise + variance) - 1), axis=0)
        scores = self.scores - np.average(self.scores, axis=0, weights=seen.sum(axis=0) + 1e-300)
        precision = 2 * SLOPE_PRIOR_SD**2 * (scores.T * seen.sum(axis=0)) @ scores + np.eye(len(self.slopes))
        slopes = self.slopes + np.linalg.solve(precision, SLOPE_PRIOR_SD**2 * pull @ scores - self.slopes)
        occam = 0.5 * (np.sum((slopes / SLOPE_PRIOR_SD) ** 2) + np.linalg.slogdet(precision)[1])
        return replace(self, model=self.model.learn(residual, variance, verdict), slopes=slopes, occam=float(occam))


@dataclass(frozen=True)
class Refined:
    choice: LinearChoice
    rows: Reweighted
    level: Level | None
    chosen_under: Array
    """The weights under which the variables were chosen."""


def refine(choice: LinearChoice, rows: Reweighted) -> Refined:
    """Judge the rows again, and choose the variables again under the new weights."""
    found = _judged(choice, rows, rows.noise, alike=False)
    if alike := _bent(found):
        found = _judged(choice, found.rows, rows.noise, alike=True)
    weights = found.rows.weights * np.where(found.rows.verdict.proba > 0.5, nearness(choice.problem.X), 1.0)
    again = choice.problem.choose(weights)
    if not np.array_equal(again.support, choice.support):
        found = _judged(again, found.rows, rows.noise, alike=alike)
    return replace(found, choice=again, chosen_under=weights)


def _judged(choice: LinearChoice, last: Reweighted, first: NoiseModel, *, alike: bool) -> Refined:
    """The rows under the noise that has the most evidence: with tails or without, and with an even level or not.

    Without tails, the outliers' width is learned. With them it is set by y, or it would shrink to model the tails.
    """
    X, good = choice.problem.X[:, choice.columns], last.verdict.proba <= max(0.5, last.verdict.proba.min())
    level = Level(np.quantile(X[good], special.ndtr(SCORES), axis=0, method="inverted_cdf"), np.zeros(X.shape[1]))
    sd, scores = robust_spread(choice.residuals(last.weights).residual), level.scores(X)
    # The tails end at half the outliers' width, so that a line that explains little does not excuse them.
    width = FAULT_WIDTH * max(first.spread, sd)
    ratio = min((width / 2 / max(sd, first.floor)) ** (2 / STEPS[-1]), TAIL_RATIO)
    tailed = TailedMixture(ratio=ratio).bind(first.spread, sd, first.floor)
    tailed.beta2_ceiling = 0.5 / width**2
    trials = []
    for noise, used in itertools.product((tailed, first.restarted(sd)), (scores[:, :0], scores)):
        rows = reweight(choice.residuals, RowNoise(noise, used, np.zeros(used.shape[1]), alike), last.weights)
        price = rows.noise.occam + PRICE * (bool(used.size) + (noise is not tailed))
        trials.append((rows.verdict.log_density.sum() - price, rows))
    rows = max(trials, key=lambda trial: trial[0])[1]
    return Refined(
        choice, rows, replace(level, slopes=rows.noise.slopes) if rows.noise.slopes.size else None, last.weights
    )


def _bent(found: Refined) -> bool:
    """Hausman's test: whether the lines under precisions and under equal weights differ by more than chance allows."""
    choice, rows = found.choice, found.rows
    alike = replace(rows.noise, alike=True).judge(rows.residuals.residual, rows.residuals.variance).weight
    precise, plain = choice.refit(rows.weights), choice.refit(alike)
    gap = choice.problem.X @ (precise.coef - plain.coef) + precise.intercept - plain.intercept
    # Both are the variance of a line, summed over the rows. Their gap's is the difference, if the precise one is right.
    loose = (alike * plain.residuals.variance / (1 + alike * plain.residuals.variance)) @ (
        alike * rows.residuals.residual**2
    )
    tight = alike @ (precise.residuals.variance / (1 + rows.weights * precise.residuals.variance))
    size = choice.columns.sum() + 1
    return bool(alike @ gap**2 > abs(loose - tight) * special.chdtri(size, BENT) / size)
