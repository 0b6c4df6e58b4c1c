"""The default verdict on a point, which weighs several accounts of it by their densities and learned shares.

A good point follows its cluster's ellipsoid; or the table's own distribution, as those in the tail of a skewed column
do; or that distribution in all but one cell, which is any value of its column. A bad point is a cluster's stray; or
follows the table's distribution in all but one wrong cell; or is wide in every column, and ignores their correlations.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.methods.clustering.centres import BLOCK
from bayesreg.methods.clustering.copula import Copula
from bayesreg.methods.clustering.seeding import STRAY_WIDTH
from bayesreg.methods.ridge import spaced
from bayesreg.methods.shares import Shares
from bayesreg.methods.spreads import bulk_of, own_sd
from bayesreg.methods.tails import log_fault
from bayesreg.noise import Verdict
from bayesreg.terms import Array

FIRST_SHARES = np.array([0.45, 0.4, 0.09, 0.04, 0.01, 0.01])  # in the order above
BAD = np.array([False, False, False, True, True, True])
PRIOR_POINTS = 0.5  # of each kind: Jeffreys' prior
WIDTHS = STRAY_WIDTH * 2.0 ** np.arange(3)[:, None]  # of a point that is wide in every column, in the columns' sds
MOST_CELLS, FEWEST_ROWS = 1_000_000, 2000  # to learn from, as a budget of time


@dataclass(frozen=True)
class Kinds:
    copula: Copula
    sds: Array
    """Each column's own, which sets how far off a wrong cell may be."""
    piles: Array
    """The chance that a good point's odd cell is a rare amount: 0 unless one value fills most of its column."""
    shares: Array
    eps: float
    """The share of strays under the clusters' noise model alone."""

    meaning = "the row is a stray or has a wrong cell, and is not merely in the tail of a skewed column"

    def outlier_proba(self, X: Array, clustered: Verdict) -> Array:
        """For points on which the clusters' noise model gave this verdict."""
        blocks = (slice(start, start + BLOCK) for start in range(0, max(len(X), 1), BLOCK))
        parts = (self.log_densities(X[rows], clustered.log_density[rows], clustered.proba[rows]) for rows in blocks)
        return np.concatenate([Shares(self.shares, BAD, PRIOR_POINTS).judge(part).proba for part in parts])

    def log_densities(self, X: Array, log_density: Array, proba: Array, own: Array | float = 0.0) -> Array:
        """Of each point as each kind, given its density and its chance of being a stray under the clusters alone."""
        member, stray = log_density + np.log([(1 - proba) / (1 - self.eps) + 1e-300, proba / self.eps + 1e-300])
        (whole, cells, margins), offsets = self.copula.log_densities(X, own), X - self.copula.centre
        # An amount is drawn from its column's values in proportion to their squares, which leaves out the pile.
        margins += np.log(1 - self.piles + self.piles * offsets**2 / self.copula.mean_squares() + 1e-300)
        odd, wrong = (
            whole + special.logsumexp(free - cells, axis=1) - np.log(X.shape[1])
            for free in (margins, log_fault(offsets, self.sds))
        )
        wide = -0.5 * np.sum((offsets / self.sds) ** 2, axis=1) / WIDTHS**2 - X.shape[1] * np.log(WIDTHS)
        wide = special.logsumexp(wide, axis=0) - np.log(len(WIDTHS)) - np.log(np.sqrt(2 * np.pi) * self.sds).sum()
        return np.array([member, whole, odd, stray, wrong, wide])


def learn_kinds(X: Array, clustered: Verdict, eps: float, floors: Array, max_passes: int) -> tuple[Kinds, bool]:
    """The kinds, and whether they settled.

    The histograms start from the points that the clusters find good, and each point is judged without its own part in
    them. So they grow along an unbroken tail, and faults beyond a gap cannot vouch for each other.
    """
    rows = spaced(len(X), max(MOST_CELLS // X.shape[1], FEWEST_ROWS))
    X, log_density, proba = X[rows], clustered.log_density[rows], clustered.proba[rows]
    good = proba <= max(np.median(proba), 0.5)
    copula, sds = Copula.around(X, good, floors), np.array([own_sd(column) for column in X[good].T])
    piles = np.maximum(2 * np.mean(copula.centre == X, axis=0) - 1, 0.0)
    kinds = Kinds(copula, sds, piles, FIRST_SHARES, eps)
    unbroken = np.all([np.isin(column, bulk_of(column)) for column in X.T], axis=0)  # else a code would be a mode

    def fitted(weights: Array) -> Kinds:
        return replace(kinds, copula=copula.fitted(X, weights * unbroken))

    def solve(weights: Array) -> Residuals:
        return Residuals(fitted(weights).log_densities(X, log_density, proba, weights * unbroken))

    loop = reweight(solve, Shares(FIRST_SHARES, BAD, PRIOR_POINTS), 1 - proba, tolerance=0.02, max_passes=max_passes)
    return replace(fitted(loop.weights), shares=loop.noise.values), loop.converged
