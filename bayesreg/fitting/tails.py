"""Heavy tails of the good rows and mild faults are rival accounts of the rows that lie a few sds from the curve."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.heteroscedastic import AGAINST_LEVEL
from bayesreg.fitting.laplace import residual_freedom
from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.sites import RowNoise
from bayesreg.noise import Faults

STEPS = 4
SPARE_ROWS = 0.7  # the share of the good rows that the curve must leave for learning the noise
MILD_SDS = (3.5, 9.0)
FEW_MILD, MILD_SHARE = 3, 0.25  # the least number of mild faults, and their least share of all


def without_idle_tails(found: Attempt) -> Attempt:
    """With Gaussian good rows of one sd, if many faults are mild and the residuals are as probable that way. Tails
    that the good rows do not have, or a level that is loud where they lie, would take those faults in.

    The tails stay beside a curve that uses up many of the rows, since its cavities are not exact.
    """
    model, noise = found.model, found.model.noise
    if not isinstance(noise, Faults) or model.level and noise.level or "tails" not in noise.learned:
        return found
    sizes = np.abs(found.residual) / np.sqrt(found.variance + (noise.core_sd * found.scales) ** 2)
    faults, gross = (np.sum(sizes > least) for least in MILD_SDS)
    spare = residual_freedom(found) >= SPARE_ROWS * np.sum(~found.flagged)
    if faults - gross < max(FEW_MILD, MILD_SHARE * faults) or not spare:
        return found
    plain = noise.replace(tails=0.0, learned=tuple(name for name in noise.learned if name != "tails"))
    if "beta1" in plain.learned:
        plain.beta1 = noise.beta1 / (1 + 2 * noise.tails)
    rows = RowNoise(found.problem, replace(model, noise=plain, level=None), events=found.events)
    for _ in range(STEPS):
        rows.step(found.residual, found.variance)
    verdict = rows.verdict(found.residual, found.variance)
    gain = verdict.log_density.sum() + rows.model.noise_prior() - found.verdict.log_density.sum() - model.noise_prior()
    if gain + AGAINST_LEVEL * bool(model.level) < 0:
        return found
    return replace(found, model=rows.model, weights=verdict.weight, targets=rows.targets)
