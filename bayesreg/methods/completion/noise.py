"""The noise of a matrix's cells, whose level differs from column to column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesreg.methods.completion.scales import FAULT_SHARE, Scaled
from bayesreg.methods.joint_noise import has_units, stretched, within_reach
from bayesreg.methods.tails import next_decay
from bayesreg.noise import LongTailedMixture, NoiseModel, Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array, Beta

LEVEL_PRIOR_SD = 1.5  # of the log of a column's noise variance about the common one: a few cells outweigh it
DOUBLINGS = np.arange(5)[:, None]  # of a good cell's sd; up to 16 times its column's level
EPS_PRIOR = Beta(1.0, 1 / FAULT_SHARE - 1, upper=0.5)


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
        return stretched(self.model, self.levels[self.columns], residual, variance)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        if self.floors is None and not self.model.learned:
            return self
        level = self.levels[self.columns]
        residual, variance = within_reach(self.model, residual / level)[0], variance / level**2
        model = self.model.learn(residual, variance, verdict)
        if self.floors is None:
            return replace(self, model=model)
        _, betas, bad = self.model.components()
        levels = _next_levels(
            self.levels, self.columns, residual, variance, 0.5 / betas[~bad, None], verdict.shares[~bad]
        )
        return replace(self, model=model, levels=np.maximum(levels, self.floors / model.good_sd))


def _next_levels(
    levels: Array, columns: Array, residual: Array, variance: Array | float, noise: Array, shares: Array
) -> Array:
    """One scoring step on each column's log variance, from components with these variances and shares of the cells."""
    inverse = 1 / (noise + variance)
    seen = shares * noise * inverse
    observed = np.bincount(columns, (seen * inverse).sum(axis=0) * residual**2, len(levels))
    expected = np.bincount(columns, seen.sum(axis=0), len(levels))
    pull, stiffness = 4 * np.log(levels / np.median(levels)) / LEVEL_PRIOR_SD**2, 2 / LEVEL_PRIOR_SD**2
    pull = np.maximum(pull, -stiffness)  # a long lower tail: one column may be far more exact than the rest
    return levels * np.sqrt(
        (observed + np.maximum(-pull, 0) + stiffness) / (expected + np.maximum(pull, 0) + stiffness)
    )


@dataclass(frozen=True)
class TailedNoise:
    """A cell is wrong with probability ``eps``. A good one's sd is its column's level, doubled k times.

    The chance of k falls as decay^k, so that the tails fall as a power, as Student's do. The doubling ends at the
    column's own sd, where the row says nothing of the cell, which may then follow the column's own distribution.
    """

    eps: float
    decay: Array
    """For each column, as is ``widest``, that column's own sd."""
    widest: Array

    good_sd = 1.0
    meaning = "the row is wrong, and not merely in the tail of its column's noise"

    def components(self, levels: Array) -> tuple[Array, Array, Array]:
        """Each good component's k, chance and variance, a row each. The last, the column's own, has no variance."""
        reach = np.maximum(np.log2(self.widest / levels), 0.0)
        doublings = np.vstack([DOUBLINGS + 0 * reach, np.clip(reach, 1.0, DOUBLINGS[-1])])
        chances = self.decay**doublings
        return doublings, chances / chances.sum(axis=0), levels**2 * 4 ** np.minimum(DOUBLINGS, reach)


@dataclass(frozen=True)
class CellNoise:
    """`TailedNoise`, ready to judge some cells. The other fields are as in `ColumnNoise`."""

    model: TailedNoise
    levels: Array
    columns: Array
    cells: Scaled
    floors: Array | None = None

    @property
    def good_sd(self) -> Array:
        return self.levels

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        _, chances, noise = self.model.components(self.levels)
        noise, log_joint = noise[:, self.columns], np.empty((len(chances) + 2, len(residual)))
        inverse = 1 / (noise + variance)
        log_joint[:-3] = 0.5 * (np.log(inverse / (2 * np.pi)) - inverse * residual**2)
        log_joint[-3], log_joint[-2] = self.cells.log_marginal, self.cells.log_off_pile
        log_joint[-1] = self.cells.log_fault + np.log(self.model.eps)
        log_joint[:-2] += np.log((1 - self.model.eps) * chances + 1e-300)[:, self.columns]
        log_density, shares = normalised(log_joint)
        # As in `NoiseModel.judge`, where the last three components, which ignore the fit, have an infinite variance.
        pull = shares[:-3] * inverse
        weight = pull.sum(axis=0) / (np.einsum("ki,ki->i", noise, pull) + shares[-3:].sum(axis=0))
        return Verdict(shares[-1], weight, log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        if self.floors is None:
            return self
        doublings, _, noise = self.model.components(self.levels)
        follows = (self.levels * 2**DOUBLINGS < self.model.widest) | (DOUBLINGS == 0)  # the others are held at the end
        shares = verdict.shares[:-3] * follows[:, self.columns]
        levels = _next_levels(self.levels, self.columns, residual, variance, noise[:, self.columns], shares)
        counts = np.array([np.bincount(self.columns, shares, len(levels)) for shares in verdict.shares[:-2]])
        decay = next_decay(self.model.decay, doublings, counts)
        eps = min((verdict.proba.sum() + EPS_PRIOR.a) / (len(residual) + EPS_PRIOR.a + EPS_PRIOR.b), EPS_PRIOR.upper)
        model = replace(self.model, eps=float(eps), decay=decay)
        return replace(self, model=model, levels=np.maximum(levels, self.floors))


type Judge = ColumnNoise | CellNoise
