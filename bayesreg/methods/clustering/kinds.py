"""The default verdict on a point, which weighs four accounts of it by their densities and learned shares.

A good point follows its cluster's ellipsoid, or else the table's own distribution, as those in the tail of a skewed
column do. A bad one is a stray, or follows that distribution in all but one wrong cell.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.methods.clustering.centres import BLOCK
from bayesreg.methods.clustering.copula import Copula
from bayesreg.methods.ridge import spaced
from bayesreg.methods.spreads import bulk_of, own_sd
from bayesreg.methods.tails import log_fault
from bayesreg.noise import Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array

FIRST_SHARES = np.array([0.5, 0.45, 0.04, 0.01])  # in the order above
PRIOR_POINTS = 0.5  # of each kind: Jeffreys' prior
SHARE_STEPS = 5  # of EM in each pass, since they cost little beside the histograms
MOST_CELLS, FEWEST_ROWS = 1_000_000, 2000  # to learn from, as a budget of time


@dataclass(frozen=True)
class Kinds:
    copula: Copula
    sds: Array
    """Each column's own, which sets how far off a wrong cell may be."""
    shares: Array
    eps: float
    """The share of strays under the clusters' noise model alone."""

    meaning = "the row is a stray or has a wrong cell, and is not merely in the tail of a skewed column"

    def outlier_proba(self, X: Array, clustered: Verdict) -> Array:
        """For points on which the clusters' noise model gave this verdict."""
        blocks = (slice(start, start + BLOCK) for start in range(0, max(len(X), 1), BLOCK))
        parts = (self.log_densities(X[rows], clustered.log_density[rows], clustered.proba[rows]) for rows in blocks)
        return np.concatenate([_Shares(self.shares).judge(part).proba for part in parts])

    def log_densities(self, X: Array, log_density: Array, proba: Array, own: Array | float = 0.0) -> Array:
        """Of each point as each kind, given its density and its chance of being a stray under the clusters alone."""
        whole, cells = self.copula.log_densities(X, own)
        wrong = special.logsumexp(log_fault(X - self.copula.centre, self.sds) - cells, axis=1) - np.log(X.shape[1])
        member, stray = log_density + np.log([(1 - proba) / (1 - self.eps) + 1e-300, proba / self.eps + 1e-300])
        return np.array([member, whole, stray, whole + wrong])


@dataclass(frozen=True)
class _Shares:
    """The judge for `reweight`. Its residuals are `Kinds.log_densities`, and a weight is the chance of being good."""

    values: Array

    def judge(self, residual: Array, variance: Array | float = 0.0) -> Verdict:
        log_density, shares = normalised(residual + np.log(self.values)[:, None])
        return Verdict(np.minimum(shares[2:].sum(axis=0), 1.0), shares[:2].sum(axis=0), log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        for _ in range(SHARE_STEPS):
            counts = self.judge(residual).shares.sum(axis=1) + PRIOR_POINTS
            self = replace(self, values=counts / counts.sum())
        return self


def learn_kinds(X: Array, clustered: Verdict, eps: float, floors: Array, max_passes: int) -> tuple[Kinds, bool]:
    """The kinds, and whether they settled.

    The histograms start from the points that the clusters find good, and each point is judged without its own part in
    them. So they grow along an unbroken tail, and faults beyond a gap cannot vouch for each other.
    """
    rows = spaced(len(X), max(MOST_CELLS // X.shape[1], FEWEST_ROWS))
    X, log_density, proba = X[rows], clustered.log_density[rows], clustered.proba[rows]
    good = proba <= max(np.median(proba), 0.5)
    sds = np.array([own_sd(column) for column in X[good].T])
    kinds = Kinds(Copula.around(X, good, floors), sds, FIRST_SHARES, eps)
    unbroken = np.all([np.isin(column, bulk_of(column)) for column in X.T], axis=0)  # else a code would be a mode

    def fitted(weights: Array) -> Kinds:
        return replace(kinds, copula=kinds.copula.fitted(X, weights * unbroken))

    def solve(weights: Array) -> Residuals:
        return Residuals(fitted(weights).log_densities(X, log_density, proba, weights * unbroken))

    loop = reweight(solve, _Shares(FIRST_SHARES), 1 - proba, tolerance=0.02, max_passes=max_passes)
    return replace(fitted(loop.weights), shares=loop.noise.values), loop.converged
