"""The noise of a matrix's cells, whose level differs from column to column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg.methods.completion.scales import FAULT_SHARE, Scaled
from bayesreg.methods.joint_noise import has_units, stretched, within_reach
from bayesreg.methods.tails import next_decay
from bayesreg.noise import LongTailedMixture, NoiseModel, Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array, Beta

LEVEL_PRIOR_SD = 1.5  # of the log of a column's noise variance about the common one: a few cells outweigh it
DOUBLINGS = np.arange(5)[:, None]  # of a good cell's sd; up to 16 times its column's level
EPS_PRIOR = Beta(1.0, 1 / FAULT_SHARE - 1, upper=0.5)
UNUSUAL_PRIOR = Beta(0.01, 10.0, upper=0.5)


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
    In an unusual row, such as a capital's among counties, each of these is as likely, and so is an extreme value.
    """

    eps: float
    decay: Array
    """For each column, as is ``widest``, that column's own sd."""
    widest: Array
    unusual: float = 0.0
    """The share of the rows that are."""

    good_sd = 1.0
    meaning = "the row is wrong, and not merely in the tail of its column's noise"

    def components(self, levels: Array) -> tuple[Array, Array, Array]:
        """Each good component's k, chance and variance, a row each. The last, the column's own, has no variance."""
        reach = np.maximum(np.log2(self.widest / levels), 0.0)
        doublings = np.vstack([DOUBLINGS + 0 * reach, np.clip(reach, 1.0, DOUBLINGS[-1])])
        chances = self.decay**doublings
        return doublings, chances / chances.sum(axis=0), levels**2 * 4 ** np.minimum(DOUBLINGS, reach)


@dataclass(frozen=True)
class CellVerdict(Verdict):
    unusual: Array
    """For each row, the probability that it is."""


@dataclass(frozen=True)
class CellNoise:
    """`TailedNoise`, ready to judge some cells. The other fields are as in `ColumnNoise`."""

    model: TailedNoise
    levels: Array
    columns: Array
    rows: Array
    cells: Scaled
    floors: Array | None = None

    @property
    def good_sd(self) -> Array:
        return self.levels

    def judge(self, residual: Array, variance: Array | float) -> CellVerdict:
        _, chances, noise = self.model.components(self.levels)
        cells, eps, noise = self.cells, self.model.eps, noise[:, self.columns]
        inverse, log_joint = 1 / (noise + variance), np.empty((len(noise) + 4, len(residual)))
        log_joint[:-4] = 0.5 * (np.log(inverse / (2 * np.pi)) - inverse * residual**2)
        log_joint[-4], log_joint[-3], log_joint[-2] = cells.log_marginal, cells.log_extreme, cells.log_off_pile
        log_joint[-1] = cells.log_fault
        log_density, shares = normalised(log_joint)
        # Each component's chance in a usual row, and in an unusual one. The last two are the same in both.
        usual = np.vstack([(1 - eps) * chances, np.outer([0, 1, eps], np.ones(len(self.levels)))])[:, self.columns]
        even = np.append(np.full(len(shares) - 2, (1 - eps) / (len(shares) - 2)), [1, eps])
        gain = np.log(even @ shares / np.einsum("ki,ki->i", usual, shares))
        odds = special.logit(self.model.unusual) + np.bincount(self.rows, gain)
        shares *= usual + special.expit(odds[self.rows] - gain) * (even[:, None] - usual)  # given the row's other cells
        shares /= (total := shares.sum(axis=0))
        # As in `NoiseModel.judge`, where the last four components, which ignore the fit, have an infinite variance.
        pull = shares[:-4] * inverse
        weight = pull.sum(axis=0) / (np.einsum("ki,ki->i", noise, pull) + shares[-4:].sum(axis=0))
        return CellVerdict(shares[-1], weight, log_density + np.log(total), shares, special.expit(odds))

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        if self.floors is None:
            return self
        assert isinstance(verdict, CellVerdict)
        doublings, _, noise = self.model.components(self.levels)
        follows = (self.levels * 2**DOUBLINGS < self.model.widest) | (DOUBLINGS == 0)  # the others are held at the end
        shares = verdict.shares[:-4] * follows[:, self.columns]
        levels = _next_levels(self.levels, self.columns, residual, variance, noise[:, self.columns], shares)
        usual = 1 - verdict.unusual[self.rows]
        counts = np.array([np.bincount(self.columns, usual * shares, len(levels)) for shares in verdict.shares[:-3]])
        model = replace(
            self.model,
            eps=_share(verdict.proba, EPS_PRIOR),
            decay=next_decay(self.model.decay, doublings, counts),
            unusual=_share(verdict.unusual, UNUSUAL_PRIOR),
        )
        return replace(self, model=model, levels=np.maximum(levels, self.floors))


def _share(proba: Array, prior: Beta) -> float:
    return float(min((proba.sum() + prior.a) / (len(proba) + prior.a + prior.b), prior.upper))


type Judge = ColumnNoise | CellNoise
