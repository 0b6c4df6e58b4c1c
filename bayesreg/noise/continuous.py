"""Noise models with a continuous prior on β."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.noise.base import MIN_CONTRAST, TYPICAL_NOISE, NoiseModel
from bayesreg.terms import Array, LogNormal, Prior, Tensor

CELLS = 64  # give a row's log density to about 0.002 and its probability to 0.02
LOG_RANGE = (-60.0, 12.0)  # of β over the typical one: sds from 1e13 typical ones down to 0.002


class ContinuousNoise(NoiseModel):
    """A noise model with a continuous P(β). A row counts as an outlier if its sd exceeds three typical sds."""

    meaning = "the row's own noise sd is more than three times the typical row's"

    def log_prior_of_beta(self, beta: Array) -> Array:
        """log P(β), up to a constant."""
        raise NotImplementedError

    def typical_beta(self) -> float:
        """A β near the middle of P(β)."""
        raise NotImplementedError

    def components(self) -> tuple[Array, Array, Array]:
        """The midpoint rule in t, with log β = width·sinh(t): fine where P(β) has its mass, and coarse in its tails."""
        typical = self.typical_beta()
        below, middle, above = self.log_prior_of_beta(typical * np.exp([-0.1, 0.0, 0.1]))
        width = 3 / np.sqrt(max(100 * (2 * middle - below - above), 4.0))  # three sds of log β, or at most 1.5
        low, threshold, high = np.arcsinh(np.array([LOG_RANGE[0], -2 * np.log(MIN_CONTRAST), LOG_RANGE[1]]) / width)
        step = (high - low) / CELLS
        t = threshold + step * (np.arange(CELLS) + 0.5 - round((threshold - low) / step))  # no cell straddles it
        betas = typical * np.exp(width * np.sinh(t))
        return special.softmax(self.log_prior_of_beta(betas) + np.log(betas * np.cosh(t))), betas, t < threshold


class StudentT(ContinuousNoise):
    """β has a Gamma prior with mean ``beta``, so V(x) = (ν + 1)/2 · ln(1 + 2βx²/ν) with ν = ``df``."""

    def __init__(self, df: float | None = None, beta: float | None = None) -> None:
        self.df: Tensor = df
        self.beta: Tensor = beta

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return 0.5 * (self.df + 1) * xp.log1p(2 * self.beta * x**2 / self.df)

    def log_normaliser(self, xp: Any = np) -> Tensor:
        gammaln = getattr(xp, "gammaln", special.gammaln)
        return 0.5 * xp.log(0.5 * np.pi * self.df / self.beta) + gammaln(self.df / 2) - gammaln((self.df + 1) / 2)

    def weight(self, x: Array) -> Array:
        return 2 * self.beta * (self.df + 1) / (self.df + 2 * self.beta * x**2)

    def log_prior_of_beta(self, beta: Array) -> Array:
        return (self.df / 2 - 1) * np.log(beta / self.beta) - self.df / 2 * beta / self.beta

    def typical_beta(self) -> float:
        return self.beta

    def priors(self) -> dict[str, Prior]:
        return {"df": LogNormal(4.0, 1.0, 0.5, 100.0), "beta": self._precision_prior()}

    def start(self, sd: float) -> dict[str, float]:
        return {"df": 4.0, "beta": 0.5 / sd**2}


class SmoothAbsolute(ContinuousNoise):
    """V(x) = √(α² + (x/scale)²), from P(β) ∝ β⁻² exp(−1/(4β) − α²β) with β in units of 1/scale².

    ``SmoothAbsolute(alpha, scale=1)`` is the paper's √(α² + x²).
    """

    scale_parameter = "scale"

    def __init__(self, alpha: float | None = None, scale: float | None = None) -> None:
        self.alpha: Tensor = alpha
        self.scale: Tensor = scale

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return xp.sqrt(self.alpha**2 + (x / self.scale) ** 2)

    def log_normaliser(self, xp: Any = np) -> Tensor:
        kve = getattr(xp, "kve", special.kve)
        return xp.log(2 * self.scale * self.alpha * kve(1, self.alpha)) - self.alpha

    def weight(self, x: Array) -> Array:
        return 1 / (self.scale**2 * self.potential(x))

    def log_prior_of_beta(self, beta: Array) -> Array:
        beta = beta * self.scale**2
        return -2 * np.log(beta) - 0.25 / beta - self.alpha**2 * beta

    def typical_beta(self) -> float:
        return 0.5 / (self.scale**2 * (0.4 + np.hypot(1, self.alpha)))  # close to P(β)'s median

    def priors(self) -> dict[str, Prior]:
        scale = LogNormal(TYPICAL_NOISE * self.spread, 2.0, lower=self.floor)
        return {"alpha": LogNormal(1.0, 1.0, 0.05, 20.0), "scale": scale}

    def start(self, sd: float) -> dict[str, float]:
        return {"alpha": 1.0, "scale": sd / 1.6}
