"""Uneven noise: a factor on the noise sd that varies with the inputs and with the curve's height."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesreg.kernels import Additive
from bayesreg.linalg.curve import chunks
from bayesreg.terms import Array

MAX_SEGMENTS = 10
ROWS_A_SEGMENT = 12  # fix a log sd to about 0.2
MAX_RAMPS = 240
MAX_CHANGE = 0.7  # of any row's log sd in one step: Fisher scoring overshoots from a level that is far too low
GROUP_COST = 1.5  # log odds against each part of the level that is in use


@dataclass(frozen=True)
class NoiseLevel:
    """log level = Σ rise·(ramp − its mean), where a ramp goes from 0 to 1 between two quantiles of one covariate.

    The covariates are the encoded inputs and, last, the curve's height. Each one's rises have a Gaussian prior with two
    learned variances, one for a common slope and one for departures from it, so those that do not matter drop out.
    """

    covariate: Array
    start: Array
    stop: Array
    means: Array
    rises: Array
    variances: Array
    """One row a covariate: the variance of its common slope and that of the departures."""
    log_prior: float = 0.0
    """The log evidence that the level costs: its prior, integrated by Laplace's method."""
    source: Additive | None = None
    """The kernel whose `Additive.covariates` stand in for the encoded inputs."""
    learned: bool = True

    @classmethod
    def flat(cls, X: Array, height: Array, source: Additive | None = None) -> "NoiseLevel | None":
        """A level of 1, with ramps that suit these rows; None if nothing varies."""
        X = source.covariates(X)[0] if source else X
        covariates = np.column_stack([X, height])
        count = int(np.clip(min(len(X) // ROWS_A_SEGMENT, MAX_RAMPS // covariates.shape[1]), 1, MAX_SEGMENTS))
        ramps = []
        for position, values in enumerate(covariates.T):
            # Among many inputs, each is given a coarser shape; the height and a season's phase keep theirs.
            coarse = X.shape[1] > 3 and position < X.shape[1] and len(np.unique(values[:500])) > MAX_SEGMENTS
            shares = np.linspace(0.005, 0.995, (min(count, 3) if coarse else count) + 1)
            knots = np.unique(np.quantile(values, shares, method="nearest"))
            ramps += [(position, low, high) for low, high in zip(knots[:-1], knots[1:], strict=True)]
        if not ramps:
            return None
        covariate, start, stop = (np.array(column) for column in zip(*ramps, strict=True))
        zeros = np.zeros(len(ramps))
        level = cls(
            covariate, start, stop, zeros, zeros, np.full((covariates.shape[1], 2), 1.0 / count**2), source=source
        )
        return replace(level, means=level.ramps(X, height).mean(axis=0))

    def covariates(self, X: Array) -> Array:
        """What the other methods take as X."""
        return self.source.covariates(X)[0] if self.source else X

    def ramps(self, X: Array, height: Array) -> Array:
        values = np.column_stack([X, height])[:, self.covariate]
        return np.clip((values - self.start) / (self.stop - self.start), 0, 1) - self.means

    def _effects(self, X: Array, height: Array) -> dict[int, Array]:
        effects = {}
        for position in np.unique(self.covariate):
            own = self.covariate == position
            knots, heights = np.r_[self.start[own][0], self.stop[own]], np.r_[0.0, np.cumsum(self.rises[own])]
            values = X[:, position] if position < X.shape[1] else height
            effects[int(position)] = np.interp(values, knots, heights - self.rises[own] @ self.means[own])
        return effects

    def __call__(self, X: Array, height: Array) -> Array:
        """The factor on the noise sd at these inputs, where the curve has this height."""
        parts = [sum(self._effects(X[rows], height[rows]).values()) for rows in chunks(*X.shape)]
        return np.exp(np.concatenate([np.empty(0), *parts]))

    def drivers(self) -> list[int]:
        """The covariates that change the level by more than a quarter, strongest first."""
        sizes = {c: np.ptp(np.r_[0.0, np.cumsum(self.rises[self.covariate == c])]) for c in np.unique(self.covariate)}
        return [int(c) for c in sorted(sizes, key=sizes.__getitem__, reverse=True) if sizes[c] > np.log(1.25)]

    def stepped(self, X: Array, height: Array, score: Array, information: Array) -> tuple["NoiseLevel", float]:
        """One scoring step, given each row's derivative of the log likelihood in its log sd, and the information.

        Returns the level, and how much its log has risen on average.
        """
        ramps = self.ramps(X, height)
        ramps -= (centres := information @ ramps / (information.sum() + 1e-12))
        curvature = ramps.T @ (information[:, None] * ramps)
        # rises = loadings·u with u ~ Normal(0, I): one entry of u for each covariate's slope, then one for each ramp.
        slopes = self.covariate[:, None] == np.arange(len(self.variances))
        groups = np.r_[2 * np.arange(len(self.variances)), 2 * self.covariate + 1]
        loadings = np.hstack([slopes, np.eye(len(self.rises))]) * np.sqrt(self.variances.ravel()[groups])
        factor = linalg.cho_factor(np.eye(len(groups)) + loadings.T @ curvature @ loadings, check_finite=False)
        covariance = linalg.cho_solve(factor, np.eye(len(groups)), check_finite=False)
        u = covariance @ loadings.T @ (score @ ramps + curvature @ self.rises)
        change = loadings @ u - self.rises
        change *= min(1.0, MAX_CHANGE / (np.abs(ramps @ change).max() + 1e-12))
        used = np.bincount(groups, 1 - np.diagonal(covariance), self.variances.size)
        ratio = (np.bincount(groups, u**2, self.variances.size) + 1e-9) / (used + 1e-9)
        # A group that barely earns its keep is let go, which MacKay's update alone would take many steps to do.
        variances = np.clip(self.variances.ravel() * ratio * np.where(ratio < 1, ratio, 1), 1e-6, 4.0).reshape(-1, 2)
        cost = 0.5 * u @ u + np.log(np.diagonal(factor[0])).sum() + GROUP_COST * np.minimum(used, 1).sum()
        return replace(self, rises=self.rises + change, variances=variances, log_prior=-float(cost)), float(centres @ change)
