"""The noise models, put to data that is not one number a row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.constants import golden

from bayesreg.noise import ContinuousNoise, NoiseModel, Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array

WIDEST_SDS = 10.0  # no residual that a model could have produced lies further out


def within_reach(model: NoiseModel, residual: Array) -> tuple[Array, Array | float]:
    """Residuals cut to what the model's widest component can explain, and the factor by which to cut their weights.

    Further out the weight would stop falling, so that a fill value such as 1e36 would drag the fit after all.
    """
    _, betas, bad = model.components()
    reach = WIDEST_SDS * np.sqrt(0.5 / betas.min())
    if not bad.any() or np.abs(residual).max(initial=0.0) <= reach:
        return residual, 1.0
    return residual.clip(-reach, reach), (reach / np.maximum(np.abs(residual), reach)) ** 2


def stretched(model: NoiseModel, level: Array, residual: Array, variance: Array | float) -> Verdict:
    """The model's verdict where each residual's noise sd is multiplied by its ``level``."""
    residual, cut = within_reach(model, residual / level)
    plain = model.judge(residual, variance / level**2)
    return replace(plain, weight=cut * plain.weight / level**2, log_density=plain.log_density - np.log(level))


def has_units(noise: NoiseModel) -> bool:
    """Whether a noise level was given, which then holds in the user's units."""
    return any(getattr(noise, name, None) is not None for name in (noise.scale_parameter, "beta2"))


@dataclass(frozen=True)
class VectorNoise:
    """A noise model under which all the entries of a row share one β. A row's residual is their root mean square.

    Weights are multiples of a good row's.
    """

    model: NoiseModel
    freedom: float
    """The number of independent entries in a row."""

    def judge(self, residual: Array, variance: Array | float = 0.0) -> Verdict:
        probabilities, betas, bad = self.model.components()
        residual, cut = within_reach(self.model, residual)
        constant = np.log(probabilities + 1e-300) + 0.5 * self.freedom * np.log(betas / np.pi)
        log_density, shares = normalised(constant[:, None] - self.freedom * betas[:, None] * residual**2)
        weight = cut * 2 * self.model.good_sd**2 * (betas @ shares)
        return Verdict(np.minimum(bad @ shares, 1.0), weight, log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        residual = within_reach(self.model, residual)[0]
        if isinstance(self.model, ContinuousNoise) and self.freedom > 1:
            # These models judge single numbers afresh as they learn. So give them one entry of each row, turned to an
            # evenly spread direction: its share of the row's squared length follows a Beta distribution.
            evenly = (np.arange(1, len(residual) + 1) * golden) % 1
            residual = residual * np.sqrt(self.freedom * special.betaincinv(0.5, (self.freedom - 1) / 2, evenly))
        return replace(self, model=self.model.learn(residual, 0.0, verdict))
