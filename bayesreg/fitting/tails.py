"""The good rows' heavy tails are a term of the model, which must earn its place like any other."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.laplace import residual_freedom
from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.sites import RowNoise
from bayesreg.noise import Faults

STEPS = 4
SPARE_ROWS = 0.7  # the share of the good rows that the curve must leave for learning the noise


def without_idle_tails(found: Attempt) -> Attempt:
    """With Gaussian good rows, if the residuals are as probable that way. Tails that the good rows do not have would
    take in the milder faults, and make every probability too low.

    They stay beside a noise level, and beside a curve that uses up many of the rows, since neither is exact.
    """
    model, noise = found.model, found.model.noise
    if not isinstance(noise, Faults) or model.level or "tails" not in noise.learned:
        return found
    if residual_freedom(found) < SPARE_ROWS * np.sum(~found.flagged):
        return found
    learned = tuple(name for name in noise.learned if name != "tails")
    plain = noise.replace(tails=0.0, learned=learned)
    if "beta1" in learned:
        plain.beta1 = noise.beta1 / (1 + 2 * noise.tails)
    rows = RowNoise(found.problem, replace(model, noise=plain), events=found.events)
    for _ in range(STEPS):
        rows.step(found.residual, found.variance)
    verdict, plain = rows.verdict(found.residual, found.variance), rows.model.noise
    if verdict.log_density.sum() + plain.log_prior() < found.verdict.log_density.sum() + noise.log_prior():
        return found
    return replace(found, model=replace(model, noise=plain), weights=verdict.weight, targets=rows.targets)
