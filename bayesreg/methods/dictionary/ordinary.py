"""Samples that the atoms miss, but that are like the others in both direction and length, and so are not junk.

A missed sample's direction is random, or follows the samples' covariance as an angular Gaussian. Any sample's log
length follows one Gaussian, or is wrong, as after a slip of the unit. Each mixture learns its shares.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.methods.ridge import spaced
from bayesreg.methods.shares import Shares
from bayesreg.methods.tails import log_fault
from bayesreg.terms import Array

BAD = np.array([False, True])
# Where the samples' own directions are random, the two accounts are the same, and the prior must side with junk.
DIRECTION_PRIOR = np.array([0.1, 0.9])
LENGTH_PRIOR = np.array([9.5, 0.5])
WHITE_PRIOR = 0.25  # the covariance leans on white noise's by this many samples for each feature
TYLER_STEPS = 3  # towards the likeliest covariance of directions; more change few verdicts
MOST_SAMPLES = 2000  # from which that is learned, as a budget of time
LEAST_LOG_SD = 0.1  # of the lengths, for samples that were all scaled to one


@dataclass(frozen=True)
class Directions:
    """The covariance floor·I + axesᵀ·diag(variances)·axes."""

    axes: Array
    variances: Array
    floor: float

    @classmethod
    def of(cls, units: Array, weights: Array) -> "Directions":
        prior, squares = WHITE_PRIOR * units.shape[1], np.ones(len(units))
        for _ in range(TYLER_STEPS):
            pull = weights / squares
            _, roots, axes = np.linalg.svd(units * np.sqrt(pull / pull.sum())[:, None], full_matrices=False)
            found = cls(axes, roots**2 * units.shape[1] * weights.sum(), prior)
            squares = found._squares(units)
        return found

    def log_densities(self, units: Array) -> Array:
        """Of each direction under this covariance and at random, as a multiple of the second."""
        volume = np.log1p(self.variances / self.floor).sum()
        return np.outer([-0.5, 0.0], volume + units.shape[1] * np.log(self._squares(units)))

    def _squares(self, units: Array) -> Array:
        """Each unit vector's squared Mahalanobis length, times the floor."""
        return 1 - (units @ self.axes.T) ** 2 @ (self.variances / (self.variances + self.floor))


@dataclass(frozen=True)
class Lengths:
    """The Gaussian of the log lengths."""

    mean: float
    sd: float

    @classmethod
    def of(cls, logs: Array, weights: Array) -> "Lengths":
        mean = float(np.average(logs, weights=weights))
        return cls(mean, max(float(np.sqrt(np.average((logs - mean) ** 2, weights=weights))), LEAST_LOG_SD))

    def log_densities(self, logs: Array) -> Array:
        """Of each log length if it is right, and if it is wrong."""
        right = -0.5 * ((logs - self.mean) / self.sd) ** 2 - np.log(self.sd * np.sqrt(2 * np.pi))
        return np.array([right, log_fault(logs - self.mean, self.sd)])


@dataclass(frozen=True)
class Ordinary:
    directions: Directions
    direction_shares: Array
    lengths: Lengths
    length_shares: Array

    meaning = "the atoms miss the sample, and it is also unlike the other samples in direction or in length"

    def junk_proba(self, X: Array) -> Array:
        """The chance that each sample is junk, if the atoms miss it."""
        units, logs = _polar(X)
        random = Shares(self.direction_shares, BAD, DIRECTION_PRIOR).judge(self.directions.log_densities(units))
        wrong = Shares(self.length_shares, BAD, LENGTH_PRIOR).judge(self.lengths.log_densities(logs))
        return 1 - (1 - random.proba) * (1 - wrong.proba)


def learn_ordinary(X: Array, missed: Array) -> Ordinary:
    """From samples, and the chance that the atoms miss each."""
    nonzero = X.any(axis=1)
    (units, logs), missed = _polar(X[nonzero]), missed[nonzero]
    explained, few = np.maximum(1 - missed, 1e-12), spaced(len(units), MOST_SAMPLES)
    directions = Directions.of(units[few], explained[few])
    doubted = directions.log_densities(units[missed >= min(0.5, missed.max())])
    by_direction = reweight(lambda _: Residuals(doubted), _first(DIRECTION_PRIOR), np.zeros(doubted.shape[1]))
    # Only what might be good has a say in the lengths, so that loud junk cannot widen them step by step.
    shaped = explained + missed * by_direction.noise.judge(directions.log_densities(units)).weight

    def solve(right: Array) -> Residuals:
        return Residuals(Lengths.of(logs, right * shaped).log_densities(logs))

    # Missed samples that are all long may be slips, or the upper end of a wider distribution.
    starts = (reweight(solve, _first(LENGTH_PRIOR), right) for right in (explained, np.ones(len(logs))))
    by_length = max(starts, key=lambda end: end.verdict.log_density.sum() + LENGTH_PRIOR @ np.log(end.noise.values))
    lengths = Lengths.of(logs, by_length.weights * shaped)
    return Ordinary(directions, by_direction.noise.values, lengths, by_length.noise.values)


def _first(prior: Array) -> Shares:
    return Shares(prior / prior.sum(), BAD, prior)


def _polar(X: Array) -> tuple[Array, Array]:
    """Each sample's direction and log length."""
    lengths = np.maximum(np.linalg.norm(X, axis=1), 1e-150)
    return X / lengths[:, None], np.log(lengths)
