"""The noise models, put to data that is not one number a row: cells in columns, and whole vectors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.constants import golden

from bayesreg.fitting.problem import resolution_of
from bayesreg.noise import MIN_CONTRAST, ContinuousNoise, LongTailedMixture, NoiseModel, Verdict
from bayesreg.terms import Array, robust_spread

COMMON_VALUE, FEWEST_TIES = 0.1, 10  # the share and count from which one value's repeats are no accident
WIDEST_SDS = 10.0  # no residual that a model could have produced lies further out
LEVEL_PRIOR_SD = 1.5  # of the log of a column's noise variance about the common one: a few cells outweigh it


def least_sd(values: Array) -> float:
    """A floor for the noise sd of values with many repeats, on which it would otherwise collapse; else 0."""
    distinct, counts = np.unique(values, return_counts=True)
    rounding = resolution_of(values) / np.sqrt(12)
    tied, common = counts.max() / len(values), distinct[counts.argmax()]
    if not COMMON_VALUE <= tied < 1 or counts.max() < FEWEST_TIES:
        return rounding
    # One common value, such as zero, at the edge of many others: those are too many to be outliers, unless nearly all
    # are tied. A common value that lies far from the others is a code, and sets no floor.
    others = values[values != common]
    spread = robust_spread(others)
    near = abs(common - np.median(others)) <= MIN_CONTRAST * spread
    return max(rounding, near * 4 * tied * (1 - tied) * spread / 2)


def normalised(log_joint: Array) -> tuple[Array, Array]:
    """The log of each column's total, and each entry's share of it."""
    peak = log_joint.max(axis=0)
    shares = np.exp(np.maximum(log_joint - peak, -600.0))  # an underflowing exp is many times slower
    total = shares.sum(axis=0)
    return peak + np.log(total), shares / total


def _within_reach(model: NoiseModel, residual: Array) -> tuple[Array, Array | float]:
    """Residuals cut to what the model's widest component can explain, and the factor by which to cut their weights.

    Further out the weight would stop falling, so that a fill value such as 1e36 would drag the fit after all.
    """
    _, betas, bad = model.components()
    reach = WIDEST_SDS * np.sqrt(0.5 / betas.min())
    if not bad.any() or np.abs(residual).max(initial=0.0) <= reach:
        return residual, 1.0
    return residual.clip(-reach, reach), (reach / np.maximum(np.abs(residual), reach)) ** 2


def has_units(noise: NoiseModel) -> bool:
    """Whether a noise level was given, which then holds in the user's units."""
    return any(getattr(noise, name, None) is not None for name in (noise.scale_parameter, "beta2"))


def ladder(eps: float | None = None) -> NoiseModel:
    """A noise model of fixed shape, with a good sd of 1, under which to search while the fit is still poor.

    Its outliers' widths leave no gap. In a gap, errors of middling size would pass for good and inflate the good sd.
    """
    return LongTailedMixture(eps, beta1=0.5, beta2=0.5 / 4**2, tail=0.6, reach=1e4).bind(1.0, 1.0)


@dataclass(frozen=True)
class ColumnNoise:
    """One noise model for all cells, stretched in each column by that column's level."""

    model: NoiseModel
    levels: Array
    columns: Array
    """The column of each cell that will be judged."""
    floors: Array | None = None
    """The least good sd of each column. Without them the levels are held fixed."""

    @property
    def good_sd(self) -> Array:
        return self.model.good_sd * self.levels

    def handed_to(self, noise: NoiseModel, spread: Array) -> Self:
        """The unbound ``noise``, started from these levels. Residuals are in units of each column's ``spread``."""
        sd = self.good_sd
        if has_units(noise):
            model = noise.bind(float(np.median(spread)), float(np.median(sd * spread)))
            return replace(self, model=model, levels=1 / spread, floors=None)
        model = noise.bind(1.0, float(np.median(sd)))
        # The columns learn the good sd. If the model did too, constant columns would drag it down for all the others.
        model = model.replace(learned=tuple(name for name in model.learned if name != model.scale_parameter))
        return replace(self, model=model, levels=sd / model.good_sd)

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        level = self.levels[self.columns]
        residual, cut = _within_reach(self.model, residual / level)
        plain = self.model.judge(residual, variance / level**2)
        return replace(plain, weight=cut * plain.weight / level**2, log_density=plain.log_density - np.log(level))

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        if self.floors is None and not self.model.learned:
            return self
        level = self.levels[self.columns]
        residual, variance = _within_reach(self.model, residual / level)[0], variance / level**2
        model = self.model.learn(residual, variance, verdict)
        if self.floors is None:
            return replace(self, model=model)
        # One scoring step on each column's log variance, from the cells that its good components hold.
        _, betas, bad = self.model.components()
        noise = 0.5 / betas[~bad, None]
        inverse = 1 / (noise + variance)
        seen = verdict.shares[~bad] * noise * inverse
        observed = np.bincount(self.columns, (seen * inverse).sum(axis=0) * residual**2, len(self.levels))
        expected = np.bincount(self.columns, seen.sum(axis=0), len(self.levels))
        pull, stiffness = 4 * np.log(self.levels / np.median(self.levels)) / LEVEL_PRIOR_SD**2, 2 / LEVEL_PRIOR_SD**2
        pull = np.maximum(pull, -stiffness)  # a long lower tail: one column may be far more exact than the rest
        ratio = (observed + np.maximum(-pull, 0) + stiffness) / (expected + np.maximum(pull, 0) + stiffness)
        return replace(self, model=model, levels=np.maximum(self.levels * np.sqrt(ratio), self.floors / model.good_sd))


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
        residual, cut = _within_reach(self.model, residual)
        constant = np.log(probabilities + 1e-300) + 0.5 * self.freedom * np.log(betas / np.pi)
        log_density, shares = normalised(constant[:, None] - self.freedom * betas[:, None] * residual**2)
        weight = cut * 2 * self.model.good_sd**2 * (betas @ shares)
        return Verdict(np.minimum(bad @ shares, 1.0), weight, log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        residual = _within_reach(self.model, residual)[0]
        if isinstance(self.model, ContinuousNoise) and self.freedom > 1:
            # These models judge single numbers afresh as they learn. So give them one entry of each row, turned to an
            # evenly spread direction: its share of the row's squared length follows a Beta distribution.
            evenly = (np.arange(1, len(residual) + 1) * golden) % 1
            residual = residual * np.sqrt(self.freedom * special.betaincinv(0.5, (self.freedom - 1) / 2, evenly))
        return replace(self, model=self.model.learn(residual, 0.0, verdict))
