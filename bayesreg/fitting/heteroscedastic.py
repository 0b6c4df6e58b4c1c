"""Offering a fit a noise level that varies, or one factor on error bars that the data contradict."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.learning import SEARCH, Attempt, Effort, learn
from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.sites import RowNoise
from bayesreg.fitting.starts import Starts
from bayesreg.kernels import Additive
from bayesreg.noise import Faults

LEVEL_ROWS = 25  # fewer cannot show that their noise varies
SCREEN_ROWS = 2500
SCREEN_STEPS = 6
AGAINST_LEVEL = 1.0  # prior log odds
AGAINST_FACTOR = 4.0


def with_level(starts: Starts, found: Attempt, effort: Effort = SEARCH) -> Attempt:
    """The better of an attempt and its version with richer noise."""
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
    source = model.kernel if isinstance(model.kernel, Additive) else None
    if len(rows) < LEVEL_ROWS or not (level := NoiseLevel.flat(part.X, part.y - residual, source)):
        return found
    # The level is first fitted to the residuals alone, at no cost in algebra. It starts loud, so that a loud region
    # which the attempt has flagged as a whole is heard.
    sd = np.sqrt(np.mean(np.minimum(residual**2, np.quantile(residual**2, 0.9))))
    start = noise.restarted(sd) if sd > 1.5 * found.sds[rows].mean() else noise
    judge = RowNoise(part, replace(model, noise=start, level=level), part.y, None, None)
    plain = (
        RowNoise(part, model, part.y, None, None).verdict(residual, variance).log_density.sum() + model.noise_prior()
    )
    for step in range(SCREEN_STEPS):
        judge.step(residual, variance)
        if step == 2 and start is noise and judge.model.level and not judge.model.level.drivers():
            break
    gain = judge.verdict(residual, variance).log_density.sum() + judge.model.noise_prior() - plain
    if not noise.level and (gain < 0 or not (judge.model.level and judge.model.level.drivers())):
        return found
    sites = RowNoise(problem, judge.model, problem.y, None, found.events)
    weights = sites.verdict(found.residual, found.variance).weight
    other = learn(
        problem,
        judge.model,
        weights,
        effort,
        targets=sites.targets,
        events=found.events,
        form=found.form,
        tick=starts.tick,
    )
    return other if noise.level or other.log_evidence > found.log_evidence + AGAINST_LEVEL else found
