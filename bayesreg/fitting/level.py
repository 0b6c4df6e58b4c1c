"""Uneven noise: a factor on the noise sd that varies with the inputs and with the curve's height."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayesreg.compiled import compiled, inlined
from bayesreg.kernels import Additive
from bayesreg.linalg.interface import cholesky, inverted
from bayesreg.terms import Array

MAX_SEGMENTS = 10
ROWS_A_SEGMENT = 12  # fix a log sd to about 0.2
MAX_RAMPS = 240
MAX_CHANGE = 0.7  # of any row's log sd in one step: Fisher scoring overshoots from a level that is far too low
GROUP_COST = 1.5  # log odds against each part of the level that is in use


@inlined
def _ramp(value: float, start: float, stop: float) -> float:
    return min(max((value - start) / (stop - start), 0.0), 1.0)


@compiled
def _ramps(values: Array, covariate: Array, start: Array, stop: Array, means: Array) -> Array:
    out = np.empty((len(values), len(start)))
    for i in range(len(values)):
        for j in range(len(start)):
            out[i, j] = _ramp(values[i, covariate[j]], start[j], stop[j]) - means[j]
    return out


@compiled
def _risen(values: Array, covariate: Array, start: Array, stop: Array, rises: Array) -> Array:
    """Σ rise·ramp, without a table of the ramps."""
    out = np.zeros(len(values))
    for i in range(len(values)):
        for j in range(len(start)):
            out[i] += rises[j] * _ramp(values[i, covariate[j]], start[j], stop[j])
    return out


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
    def flat(cls, X: Array, height: Array, source: Additive | None = None, blur: float = 0.0) -> "NoiseLevel | None":
        """A level of 1, with ramps that suit these rows; None if nothing varies.

        ``blur`` is the curve's sd. A cavity's height depends a little on its own row, which a narrower ramp would read.
        """
        X, names = source.covariates(X) if source else (X, [])
        fine = [X.shape[1], *(position for position, name in enumerate(names) if name.startswith("season("))]
        covariates = np.column_stack([X, height])
        count = int(np.clip(min(len(X) // ROWS_A_SEGMENT, MAX_RAMPS // covariates.shape[1]), 1, MAX_SEGMENTS))
        ramps = []
        for position, values in enumerate(covariates.T):
            # Among many inputs, each is given a coarser shape; the height and a season's phase keep theirs.
            coarse = X.shape[1] > 3 and position not in fine and len(np.unique(values[:500])) > MAX_SEGMENTS
            shares = np.linspace(0.005, 0.995, (min(count, 3) if coarse else count) + 1)
            knots = np.unique(np.quantile(values, shares, method="nearest"))
            if position == X.shape[1]:
                knots = np.array(
                    reduce(lambda kept, k: [*kept, k] if k > kept[-1] + 2 * blur else kept, knots, [knots[0]])
                )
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
        return _ramps(np.column_stack([X, height]), self.covariate, self.start, self.stop, self.means)

    def __call__(self, X: Array, height: Array) -> Array:
        """The factor on the noise sd at these inputs, where the curve has this height."""
        rises = _risen(np.column_stack([X, height]), self.covariate, self.start, self.stop, self.rises)
        return np.exp(rises - self.rises @ self.means)

    def drivers(self) -> list[int]:
        """The covariates that change the level by more than a quarter, strongest first."""
        heights = np.cumsum(self.rises * (self.covariate == np.arange(len(self.variances))[:, None]), axis=1)
        sizes = heights.max(axis=1, initial=0.0) - heights.min(axis=1, initial=0.0)
        return [int(c) for c in np.argsort(-sizes, kind="stable") if sizes[c] > np.log(1.25)]

    def stepped(self, X: Array, height: Array, score: Array, information: Array) -> tuple["NoiseLevel", float]:
        """One scoring step, given each row's derivative of the log likelihood in its log sd, and the information.

        Returns the level, and how much its log has risen on average.
        """
        ramps = self.ramps(X, height)
        ramps -= (centres := information @ ramps / (information.sum() + 1e-12))
        curvature = ramps.T @ (information[:, None] * ramps)
        # rises = loadings·u with u ~ Normal(0, I): one entry of u for each covariate's slope, then one for each ramp.
        slopes = self.covariate[:, None] == np.arange(len(self.variances))
        groups = np.concatenate([2 * np.arange(len(self.variances)), 2 * self.covariate + 1])
        loadings = np.hstack([slopes, np.eye(len(self.rises))]) * np.sqrt(self.variances.ravel()[groups])
        root = inverted(cholesky(np.eye(len(groups)) + loadings.T @ curvature @ loadings))
        u = root @ ((score @ ramps + curvature @ self.rises) @ loadings) @ root
        change = loadings @ u - self.rises
        change *= min(1.0, MAX_CHANGE / (np.abs(ramps @ change).max() + 1e-12))
        used = np.bincount(groups, 1 - (root * root).sum(axis=0), self.variances.size)
        ratio = (np.bincount(groups, u**2, self.variances.size) + 1e-9) / (used + 1e-9)
        # A group that barely earns its keep is let go, which MacKay's update alone would take many steps to do.
        variances = np.clip(self.variances.ravel() * ratio * np.where(ratio < 1, ratio, 1), 1e-6, 4.0).reshape(-1, 2)
        cost = 0.5 * u @ u - np.log(root.diagonal()).sum() + GROUP_COST * np.minimum(used, 1).sum()
        return replace(self, rises=self.rises + change, variances=variances, log_prior=-float(cost)), float(
            centres @ change
        )
