"""Outliers that stand clear of the noise.

A Gaussian that fits the outliers' sizes also puts many of them beside the curve, and so casts doubt on the good rows'
tails. Whether they are really there shows just beyond those tails, where the Gaussian expects a certain count.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtr

from bayesreg.fitting.learning import Attempt

BEYOND = (4.5, 8.0)  # noise sds: too far for a good row, and near enough to tell of the outliers among the good rows
THIN = 0.15  # the share of that count which a gap leaves. Less would hide real outliers where the curve is unsure


def log_odds_of_gap(found: Attempt) -> float:
    """For a gap against the Gaussian, at even odds beforehand."""
    noise = found.model.noise
    probabilities, betas, _ = noise.components()
    variance = found.variance / found.scales**2
    sd, wide = np.sqrt(variance + noise.good_sd**2), np.sqrt(variance + 0.5 / betas[1])
    size = np.abs(found.residual / found.scales) / sd
    seen = np.sum((size > BEYOND[0]) & (size < BEYOND[1]))
    expected = 2 * probabilities[1] * np.sum(ndtr(BEYOND[1] * sd / wide) - ndtr(BEYOND[0] * sd / wide))
    return float((1 - THIN) * expected + seen * np.log(THIN))


def with_clear_outliers(found: Attempt) -> Attempt:
    """If a gap is likely, widen the outliers' Gaussian until it has the density to be expected beside the curve."""
    gap, noise = expit(log_odds_of_gap(found)), found.model.noise
    if gap < 0.5 or not found.flagged.any():
        return found
    ceiling = float(noise.components()[1][1] * (1 - gap * (1 - THIN)) ** 2)
    return replace(found, model=replace(found.model, noise=noise.replace(beta2=ceiling, beta2_ceiling=ceiling)))
