"""The good rows' tails and mild faults are rival accounts of the rows that lie a few sds from the curve."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.heteroscedastic import AGAINST_LEVEL
from bayesreg.fitting.laplace import residual_freedom
from bayesreg.fitting.learning import Attempt, Effort
from bayesreg.fitting.model import Model
from bayesreg.fitting.sites import RowNoise
from bayesreg.fitting.starts import Starts
from bayesreg.model.regimes import loudness_of
from bayesreg.noise import Faults, NoiseModel
from bayesreg.noise.faults import LONG_TAILS
from bayesreg.terms import Array

STEPS = 4
SPARE_ROWS = 0.7  # the share of the good rows that the curve must leave for learning the noise
MILD_SDS = (3.5, 9.0)
FEW_MILD, MILD_SHARE = 3, 0.25  # the least number of mild faults, and their least share of all
MANY_FLAGS = 0.05  # of the rows
IN_DOUBT = 0.025  # the share of the verdicts that are expected to be wrong, from which long tails are offered
AGAINST_LONG = 3.0  # prior log odds
WORTH_A_FIT = 5.0  # nats that they may be behind on the residuals alone


def doubts_of(proba: Array) -> Array:
    """The chance that each verdict is wrong."""
    return np.minimum(proba, 1 - proba)


def has_long_tails(noise: NoiseModel) -> bool:
    return isinstance(noise, Faults) and bool(noise.long_tails and noise.tails)


def _retailed(found: Attempt, model: Model) -> tuple[Attempt, float]:
    """The attempt with this model's noise, learned from the residuals alone; and the log probability that it gains."""
    rows = RowNoise(found.problem, model, events=found.events)
    for _ in range(STEPS):
        rows.step(found.residual, found.variance)
    verdict = rows.verdict(found.residual, found.variance)
    gain = verdict.log_density.sum() - found.verdict.log_density.sum()
    gain += rows.model.noise_prior() - found.model.noise_prior()
    return replace(found, model=rows.model, weights=verdict.weight, targets=rows.targets), float(gain)


def with_long_tails(starts: Starts, found: Attempt, effort: Effort) -> Attempt:
    """The better of an attempt and one with long tails. Many faults that no gap parts from the good rows are unlikely,
    as is a sensor that is erratic for much of its time."""
    noise, doubts = found.model.noise, doubts_of(found.verdict.proba)
    if not isinstance(noise, Faults) or noise.long_tails is not None or "tails" not in noise.learned:
        return found
    if found.flagged.mean() < MANY_FLAGS or doubts.mean() < IN_DOUBT:
        return found
    learned, odds = tuple(name for name in noise.learned if name != "tails"), AGAINST_LONG + loudness_of(doubts)
    long = noise.replace(long_tails=True, tails=LONG_TAILS, learned=learned).restarted(0.8 * noise.core_sd)
    long.eps = long.eps / 5 if "eps" in learned else long.eps
    start, gain = _retailed(found, replace(found.model, noise=long))
    if gain < odds - WORTH_A_FIT:
        return found
    other = starts.resume(start, effort)
    gain = other.log_evidence + loudness_of(doubts_of(other.verdict.proba)) - found.log_evidence
    return other if gain > odds else found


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
    other, gain = _retailed(found, replace(model, noise=plain, level=None))
    return found if gain + AGAINST_LEVEL * bool(model.level) < 0 else other
