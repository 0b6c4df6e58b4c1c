"""Offering a fit a noise level that varies, or one factor on error bars that the data contradict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, Effort, learn
from bayesreg.fitting.level import MAX_CHANGE, NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.sites import RowNoise, ignored
from bayesreg.fitting.starts import MILD, Starts
from bayesreg.kernels import Additive, Season
from bayesreg.noise import Faults
from bayesreg.terms import Array

LEVEL_ROWS = 25  # fewer cannot show that their noise varies
SCREEN_ROWS = 2500
SCREEN_STEPS, MOST_STEPS = 6, 30
DECADES = 4.0  # of the level, from which it needs a start of its own
HIDDEN = 2.2  # sds
MEDIAN_ROWS = 300
MEDIAN_SIZE = 0.6745  # of a standard normal
MEDIAN_INFORMATION = 0.735  # about a log sd, in whether a row's size is above the median; the size itself holds 2
AGAINST_LEVEL = 2.0  # prior log odds
AGAINST_FACTOR = 4.0


def with_level(starts: Starts, found: Attempt, effort: Effort = SEARCH, cycles: Sequence[Season] = ()) -> Attempt:
    """The better of an attempt and its version with richer noise, which may also follow these ``cycles``."""
    problem, model, noise = found.problem, found.model, found.model.noise
    if not isinstance(noise, Faults) or model.level or noise.level is False:
        return found
    if problem.sigma is not None:
        if "beta1" in noise.learned or noise.level is not None:
            return found
        freed = noise.replace(learned=tuple(name for name in noise.priors() if name in (*noise.learned, "beta1")))
        other = starts.resume(starts.first(replace(model, noise=freed)))
        return other if other.log_evidence > found.log_evidence + AGAINST_FACTOR else found
    rows = problem.sample(SCREEN_ROWS)
    rows = rows[~found.events.in_run[rows]] if found.events else rows
    part, residual, variance = problem.take(rows), found.residual[rows], found.variance[rows]
    source = kernel.replace(parts=[*kernel.parts, *cycles]) if isinstance(kernel := model.kernel, Additive) else None
    if len(rows) < LEVEL_ROWS or not (
        level := NoiseLevel.flat(part.X, part.y - residual, source, float(np.sqrt(np.median(variance))))
    ):
        return found
    others = []
    for proposal, some in _screened(
        part, replace(model, level=level), residual, variance, float(found.sds[rows].mean())
    ):
        sites, hidden = RowNoise(problem, proposal, events=found.events), np.isin(np.arange(len(problem.y)), rows[some])
        weights = sites.verdict(found.residual, found.variance).weight
        start = replace(found, model=proposal, weights=weights, targets=sites.targets)
        others.append(starts.resume(starts.resume(start, effort, hidden) if hidden.any() else start, effort))
    other = starts.best(*others) if others else found
    return other if noise.level or other.log_evidence > found.log_evidence + AGAINST_LEVEL else found


def from_sizes(starts: Starts, found: Attempt, fresh: Model) -> Attempt:
    """The better of an attempt and the ``fresh`` model, begun with a level that follows the size of y itself.

    Where the noise spans many decades, no fit with one level comes near enough to show it.
    """
    problem, noise = found.problem, fresh.noise
    if not isinstance(noise, Faults) or noise.level is not None or problem.sigma is not None:
        return found
    assert isinstance(kernel := fresh.kernel, Additive)
    height = np.zeros(len(problem.y))
    if len(height) < LEVEL_ROWS or not (level := NoiseLevel.flat(problem.X, height, kernel)):
        return found
    sizes = problem.y + problem.offset
    model = _through_medians(replace(problem, y=sizes), replace(fresh, level=level), sizes, MOST_STEPS)
    sds = model.noise.good_sd * RowNoise(problem, model).scales(height)
    if np.ptp(np.log10(sds)) < DECADES:
        return found
    odd = starts.impossible | (np.abs(sizes) > MILD * sds)
    weights = np.where(odd, ignored(problem, problem.y), sds**-2.0)
    other = learn(problem, model, weights, GLANCE, excluded=odd, tick=starts.tick)
    return starts.best(found, starts.resume(other))


def _screened(problem: Problem, model: Model, residual: Array, variance: Array, sd: float) -> list[tuple[Model, Array]]:
    """The levels that are worth a fit, judged on the residuals alone, at no cost in algebra; each with the rows
    that it should first leave out.

    It starts loud, so that a loud region which was flagged as a whole is heard. Among few rows it also starts from the
    residuals' median sizes, since a few faults can hold up the level of a quiet region.
    """

    def value(judge: RowNoise) -> float:
        return float(judge.verdict(residual, variance).log_density.sum() + judge.model.noise_prior())

    loud = float(np.sqrt(np.mean(np.minimum(residual**2, np.quantile(residual**2, 0.9)))))
    judge = RowNoise(problem, replace(model, noise=model.noise.restarted(loud)) if loud > 1.5 * sd else model)
    for step in range(MOST_STEPS):
        before = judge.model.level
        judge.step(residual, variance)
        assert before and (level := judge.model.level)
        if step == 2 and loud <= 1.5 * sd and not level.drivers():
            break
        # A level that spans decades takes many steps, each as long as is allowed.
        if step + 1 >= SCREEN_STEPS and np.abs(level.rises).sum() < np.abs(before.rises).sum() + MAX_CHANGE:
            break
    promising = (
        judge.model.level
        and judge.model.level.drivers()
        and value(judge) > value(RowNoise(problem, replace(model, level=None)))
    )
    if not (promising or model.noise.level):  # type: ignore[attr-defined]
        return []
    found = [(judge.model, np.zeros(len(residual), dtype=bool))]
    if len(residual) > MEDIAN_ROWS:
        return found
    quiet = RowNoise(problem, _through_medians(problem, model, residual))
    sds = quiet.model.noise.core_sd * quiet.scales(problem.y - residual)
    hidden = (np.abs(residual) > HIDDEN * sds) & (judge.verdict(residual, variance).proba < 0.5)
    return [*found, (quiet.model, hidden)] if hidden.any() else found


def _through_medians(problem: Problem, model: Model, residual: Array, steps: int = SCREEN_STEPS) -> Model:
    """With the level of a median regression of the residuals' log sizes."""
    assert (level := model.level)
    X, height, sizes = level.covariates(problem.X), problem.y - residual, np.abs(residual) + problem.floor
    for _ in range(steps):
        relative = sizes / level(X, height)
        score = np.tanh(3 * np.log(relative / np.median(relative))) * np.sqrt(MEDIAN_INFORMATION)  # softened, to settle
        level = level.stepped(X, height, score, np.full(len(sizes), MEDIAN_INFORMATION))[0]
    return replace(model, level=level, noise=model.noise.restarted(np.median(sizes / level(X, height)) / MEDIAN_SIZE))
