"""Richer noise than the paper's two Gaussians, where the evidence calls for it: a long tail, and an uneven level."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesreg.fitting.learning import SEARCH, Attempt, Effort, RowNoise, learn
from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.fitting.search import Search
from bayesreg.noise import LongTailedMixture, Mixture
from bayesreg.terms import Array

MARGIN = 2.5  # log odds that richer noise must win by
SCREEN_ROWS = 8000
LEVEL_ROWS = 25  # fewer cannot show that their noise varies
WIDE_RANGE = 20.0  # the ratio of the largest outlier to an ordinary one from which a long tail is worth a try
MEDIAN_SIZE = 0.6745  # of a standard normal
MEDIAN_INFORMATION = 0.735  # about a log sd, in whether a row's size is above the median; the size itself holds 2


def with_richer_noise(search: Search, found: Attempt, effort: Effort = SEARCH) -> Attempt:
    """Each proposal is fitted to the residuals alone, at no cost in algebra, and in earnest only if that gains."""
    problem = search.problem
    rows = np.arange(0, len(problem.y), 1 + len(problem.y) // SCREEN_ROWS)
    sample = problem.take(rows)
    for propose, least in ((_long_tails, 0.0), (_levels, 0.0), (_levels_again, -2 * MARGIN)):
        residuals, base, tried = Residuals(found.residual[rows], found.variance[rows]), found, []
        before = base.verdict.log_density[rows].sum() + base.model.noise_prior()
        for proposal in propose(sample, base, residuals):
            judge = RowNoise(sample, proposal)
            weights = 2 * judge.judge(residuals.residual, residuals.variance).weight
            end = reweight(lambda _, held=residuals: held, judge, weights, tolerance=0.05, max_passes=10)
            model, flags = end.noise.model, end.verdict.proba > 0.5
            gain = end.verdict.log_density.sum() + model.noise_prior() - before
            if gain < least or any(np.mean(flags != earlier) < 0.004 for earlier in tried):
                continue
            tried.append(flags)
            weights = RowNoise(problem, model).judge(base.residual, base.variance).weight
            other = learn(problem, model, weights, effort, form=base.form, tick=search.tick)
            if search.score(other) > max(search.score(base) + MARGIN * (least == 0), search.score(found)):
                found = other
    return found


def _long_tails(sample: Problem, found: Attempt, residuals: Residuals) -> Iterator[Model]:
    noise, sizes = found.model.noise, np.abs(found.residual / found.scales)[found.flagged]
    if type(noise) is not Mixture or len(sizes) < 2:
        return
    ordinary = float(np.quantile(sizes, 0.25, method="lower"))
    if sizes.max() > WIDE_RANGE * ordinary:
        tailed = LongTailedMixture(reach=float(sizes.max() / ordinary)).bind(noise.spread, noise.good_sd, noise.floor)
        values = {"eps": noise.eps, "beta1": noise.beta1, "beta2": 0.5 / ordinary**2}
        yield replace(found.model, noise=tailed.replace(**values, learned=(*noise.learned, "tail")))


def _levels(sample: Problem, found: Attempt, residuals: Residuals) -> Iterator[Model]:
    """A flat start, which leaves a burst flagged; and one through the median sizes, which flags no whole region."""
    if found.model.level or sample.sigma is not None or len(sample.y) < LEVEL_ROWS:
        return
    if level := NoiseLevel.flat(sample.X, sample.y - residuals.residual):
        yield replace(found.model, level=level)
        yield from _through_medians(sample, found.model, level, residuals.residual)


def _levels_again(sample: Problem, found: Attempt, residuals: Residuals) -> Iterator[Model]:
    """Only under an uneven level does the curve follow the quiet rows closely enough to expose outliers among them."""
    if found.model.level and (level := NoiseLevel.flat(sample.X, sample.y - residuals.residual)):
        yield from _through_medians(sample, found.model, level, residuals.residual)


def _through_medians(sample: Problem, model: Model, level: NoiseLevel, residual: Array) -> Iterator[Model]:
    height, sizes = sample.y - residual, np.hypot(residual, 0.5 * sample.floor)
    for _ in range(8):
        level = level.stepped(sample.X, height, *_median_score(sizes / level(sample.X, height)))
    if level.drivers():
        sd = float(np.median(sizes / level(sample.X, height))) / MEDIAN_SIZE
        yield replace(model, level=level, noise=model.noise.restarted(sd))


def _median_score(sizes: Array) -> tuple[Array, Array]:
    """The score and information of a median regression of log size, softened near the median so that it settles."""
    score = np.tanh(3 * np.log(sizes / np.median(sizes) + 1e-12))
    return score * np.sqrt(MEDIAN_INFORMATION), np.full(len(sizes), MEDIAN_INFORMATION)
