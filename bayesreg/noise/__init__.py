"""Noise models: a prior P(β) on each row's precision β = 1/(2σ²), and the potential V that it leaves.

Integrating β out gives a residual x the density exp(−V(x)) / Z. A new noise model subclasses `NoiseModel` and supplies
`potential`, `log_normaliser`, `components` and `priors`; one with a continuous P(β) subclasses `ContinuousNoise`.
"""

from bayesreg.noise.base import MIN_CONTRAST, NoiseModel, Verdict
from bayesreg.noise.continuous import ContinuousNoise, SmoothAbsolute, StudentT
from bayesreg.noise.discrete import LongTailedMixture, Mixture, Normal
from bayesreg.noise.faults import Faults

__all__ = [
    "ContinuousNoise",
    "Faults",
    "LongTailedMixture",
    "MIN_CONTRAST",
    "Mixture",
    "NoiseModel",
    "Normal",
    "SmoothAbsolute",
    "StudentT",
    "Verdict",
]
