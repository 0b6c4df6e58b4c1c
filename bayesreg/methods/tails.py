"""The methods' default noise. Real good rows have tails, which a mixture without them takes for outliers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesreg.noise import LongTailedMixture, Mixture, NoiseModel, Verdict
from bayesreg.noise.base import MIN_CONTRAST
from bayesreg.terms import Array, Beta, Tensor

FAULT_WIDTH = 4.0  # of the density of a wrong value, in sds of its variable
STEPS = np.arange(4)  # by which a good row's variance may be multiplied
LEAST_RATIO = 2.0  # of one such variance to the last
DECAY_PRIOR = Beta(1.0, 9.0, upper=0.5)


def log_fault(offsets: Array, sd: Array | float) -> Array:
    """The log density of wrong values at these offsets from their column's median, where the column has this sd.

    It is a Cauchy set by the column alone, in the user's units, so it cannot shrink to model the good values' tails.
    """
    width = FAULT_WIDTH * sd
    return -2 * np.log(np.hypot(1, offsets / width)) - np.log(np.pi * width)


def next_decay(decay: Any, steps: Array, counts: Array) -> Any:
    """One step towards the likeliest decay, where chances fall as decay^steps and the components hold ``counts``."""
    chances = decay**steps
    expected = counts.sum(axis=0) * np.sum(steps * chances, axis=0) / chances.sum(axis=0)
    observed = np.sum(steps * counts, axis=0)
    return np.minimum((observed + DECAY_PRIOR.a) / (expected / decay + DECAY_PRIOR.b), DECAY_PRIOR.upper)


class TailedMixture(LongTailedMixture):
    """A `LongTailedMixture` in which a good row's variance is ratio^k times the least, with a chance of decay^k.

    The decay is always learned.
    """

    decay: float = 0.05

    def __init__(
        self,
        eps: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        tail: float | None = None,
        reach: float = 1e6,
        ratio: float = LEAST_RATIO,
    ) -> None:
        super().__init__(eps, beta1, beta2, tail, reach)
        self.ratio = ratio

    def components(self) -> tuple[Array, Array, Array]:
        probabilities, betas, bad = super().components()
        good = probabilities[0] * self.decay**STEPS / np.sum(self.decay**STEPS)
        return (
            np.concatenate([good[:1], probabilities[1:], good[1:]]),
            np.append(betas, self.beta1 / self.ratio ** STEPS[1:]),
            np.append(bad, np.zeros(len(STEPS) - 1, dtype=bool)),
        )

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return -self.judge(x, 0.0).log_density

    def log_normaliser(self, xp: Any = np) -> Tensor:
        return 0.0

    def restarted(self, sd: float) -> Self:
        return super().restarted(sd).replace(decay=type(self).decay)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        tails = len(STEPS) - 1
        other = super().learn(residual, variance, replace(verdict, shares=verdict.shares[:-tails]))
        counts = verdict.shares[~self.components()[2]].sum(axis=1)
        return other.replace(decay=float(next_decay(self.decay, STEPS, counts)))


def kept_wide(noise: NoiseModel, width: float) -> NoiseModel:
    """The mixture with outliers whose sd is at least ``width``, which the data's own size sets.

    Were it learned freely, it would shrink to model the good rows' tails. Those reach to half of it, if there are any.
    """
    assert isinstance(noise, Mixture)
    sd = (0.5 / noise.beta1) ** 0.5
    noise = noise.replace(beta2_ceiling=0.5 / width**2 if width > MIN_CONTRAST * sd else None)  # else it is so already
    ratio = max((width / 2 / sd) ** (2 / STEPS[-1]), LEAST_RATIO)
    return noise.replace(ratio=float(ratio)) if isinstance(noise, TailedMixture) else noise
