"""Richer noise than the paper's two Gaussians, where the evidence calls for it: a long tail, and an uneven level."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, Effort, RowNoise, ignored, learn
from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import detached
from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.fitting.search import MILD, SUSPECT, Search
from bayesreg.noise import LongTailedMixture, Mixture

MARGIN = 2.5  # log odds that richer noise must win by
SCREEN_ROWS = 8000
LEVEL_ROWS = 25  # fewer cannot show that their noise varies
WIDE_RANGE = 20.0  # the ratio of the largest outlier to an ordinary one from which a long tail is worth a try
VARIED = 2.0  # the ratio of the loudest level to the quietest from which a second start is worth its time
CAPTURED = 1.25  # how much worse the bulk of the rows must fit before a line counts as captured
MEDIAN_STEPS = 7
MEDIAN_SIZE = 0.6745  # of a standard normal
MEDIAN_INFORMATION = 0.735  # about a log sd, in whether a row's size is above the median; the size itself holds 2


def with_richer_noise(search: Search, found: Attempt, effort: Effort = SEARCH) -> Attempt:
    """The best of an attempt and its versions with richer noise."""
    plain = found = _screened(search, found, _long_tailed(found), effort)
    if found.model.level or search.problem.sigma is not None or len(found.weights) < LEVEL_ROWS:
        return found
    rows = search.problem.sample(SCREEN_ROWS)
    if level := NoiseLevel.flat(search.problem.X[rows], (search.problem.y - found.residual)[rows]):
        found = _screened(search, plain, replace(plain.model, level=level), effort)
        other = _from_medians(search, plain, level, effort)
        if other and _beats(search, other, plain) and search.score(other) > search.score(found):
            found = other
    return found if found is plain else _screened(search, found, _long_tailed(found), effort)


def _screened(search: Search, found: Attempt, proposal: Model | None, effort: Effort) -> Attempt:
    """Fit a proposal's noise to the residuals alone, at no cost in algebra, and in earnest only if that gains."""
    if proposal is None:
        return found
    problem, rows = search.problem, search.problem.sample(SCREEN_ROWS)
    held, judge = Residuals(found.residual[rows], found.variance[rows]), RowNoise(problem.take(rows), proposal)
    end = reweight(lambda _: held, judge, 2 * found.weights[rows], tolerance=0.05, max_passes=10)
    model = end.noise.model
    gain = np.sum(end.verdict.log_density - found.verdict.log_density[rows])
    if gain + model.noise_prior() < found.model.noise_prior():
        return found
    weights = RowNoise(problem, model).judge(found.residual, found.variance).weight
    other = learn(problem, model, weights, effort, form=found.form, tick=search.tick)
    return other if _beats(search, other, found) else found


def _beats(search: Search, richer: Attempt, plain: Attempt) -> bool:
    """Richer noise must win by a margin, and not by letting bad rows far out in x capture a line."""
    idle = richer.model.level and not plain.model.level and not richer.model.level.drivers()
    if idle or search.score(richer) <= search.score(plain) + MARGIN:
        return False
    if not plain.model.kernel.finite:
        return True
    apart = detached(search.problem, plain.flagged & search.far, search.far)
    before, after = (np.median(np.abs(attempt.residual[~search.far])) for attempt in (plain, richer))
    return not (np.any(apart & ~richer.flagged) and after > CAPTURED * before)


def _long_tailed(found: Attempt) -> Model | None:
    noise, sizes = found.model.noise, np.abs(found.residual / found.scales)[found.flagged]
    if type(noise) is not Mixture or len(sizes) < 2:
        return None
    ordinary = float(np.quantile(sizes, 0.25, method="lower"))
    if sizes.max() < WIDE_RANGE * ordinary:
        return None
    tailed = LongTailedMixture(reach=float(sizes.max() / ordinary)).bind(noise.spread, noise.good_sd, noise.floor)
    values = {"eps": noise.eps, "beta1": noise.beta1, "beta2": 0.5 / ordinary**2}
    return replace(found.model, noise=tailed.replace(**values, learned=(*noise.learned, "tail")))


def _from_medians(search: Search, found: Attempt, level: NoiseLevel, effort: Effort) -> Attempt | None:
    """Start from a level through the median sizes of the residuals, if that varies much.

    From a flat start, a loud region can stay flagged as a whole, and outliers in a quiet one can hold its level up.
    Along one input, differences of successive residuals stand in for them: neither a burst nor a misfit enters those.
    """
    problem, rows = search.problem, search.problem.sample(SCREEN_ROWS)
    height, residual = problem.y - found.residual, found.residual
    sizes = residual
    if problem.axis is not None:
        residual = residual - ndimage.median_filter(residual, 7, mode="mirror")
        sizes = np.diff(found.residual, prepend=found.residual[1]) / np.sqrt(2)
    X, sizes = problem.X[rows], np.hypot(sizes[rows], 0.5 * problem.floor)
    for _ in range(MEDIAN_STEPS):
        relative = sizes / level(X, height[rows])
        # A median regression of the log size, softened near the median so that it settles.
        score = np.tanh(3 * np.log(relative / np.median(relative))) * np.sqrt(MEDIAN_INFORMATION)
        level = level.stepped(X, height[rows], score, np.full(len(rows), MEDIAN_INFORMATION))
    factors = level(problem.X, height)
    if factors.max() < VARIED * factors.min():
        return None
    sd = float(np.median(sizes / factors[rows])) / MEDIAN_SIZE
    model = replace(found.model, level=level, noise=found.model.noise.restarted(sd))
    suspects = (np.abs(residual) > SUSPECT * sd * factors) | (
        found.flagged & (np.abs(found.residual) > MILD * sd * factors)
    )
    weights = np.where(suspects, ignored(problem, found.residual), (sd * factors) ** -2.0)
    return search.resume(learn(problem, model, weights, GLANCE, excluded=suspects, tick=search.tick), effort)
