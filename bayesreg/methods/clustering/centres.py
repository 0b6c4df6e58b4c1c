"""Robust clustering: a point's offset from its cluster's centre is a residual under the noise model."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.methods.joint_noise import VectorNoise
from bayesreg.methods.tails import TailedMixture, kept_wide
from bayesreg.noise import NoiseModel, Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array

FULL_SHAPE = 50  # with more features a cluster has a variance for each, and no correlations
SHAPE_PRIOR = 2.0  # a cluster's shape leans on the clusters' common one by this many points for each feature
BLOCK = 2048  # points placed at a time
SETTLED = 1e-4  # the gain in log density a point, in one pass, under which the clusters have settled


@dataclass(frozen=True)
class Clusters:
    """Centres, and the metric around each."""

    centres: Array
    whiteners: Array
    """For each cluster the matrix, or only its diagonal, that turns an offset into uncorrelated noise."""
    shares: Array | None
    """Of the points. Without them, a point belongs wholly to the nearest centre."""

    @property
    def log_widths(self) -> Array:
        """The log of each cluster's geometric mean sd."""
        return -np.log(self.whiteners if self.whiteners.ndim == 2 else np.einsum("kii->ki", self.whiteners)).mean(
            axis=1
        )

    def reordered(self, order: Array) -> "Clusters":
        return Clusters(self.centres[order], self.whiteners[order], None if self.shares is None else self.shares[order])

    def squares(self, X: Array) -> Array:
        """Each point's squared distance from each centre, in that centre's metric, with shape (clusters, points)."""
        squares = np.empty((len(self.centres), len(X)))
        for centre, whitener, out in zip(self.centres, self.whiteners, squares, strict=True):
            offset = (X - centre) * whitener if whitener.ndim == 1 else (X - centre) @ whitener
            np.einsum("ij,ij->i", offset, offset, out=out)
        return squares

    def place(self, X: Array, noise: NoiseModel) -> "Placed":
        """Share the points among the clusters, and judge them."""
        judge = VectorNoise(noise, X.shape[1])
        parts = [self._place(X[start : start + BLOCK], judge) for start in range(0, max(len(X), 1), BLOCK)]
        labels, membership, residual, *verdict = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return Placed(labels, membership, residual, Verdict(*verdict))

    def _place(self, X: Array, judge: VectorNoise) -> tuple[Array, ...]:
        squares = self.squares(X) / X.shape[1]
        if self.shares is None:
            labels, residual = squares.argmin(axis=0), np.sqrt(squares.min(axis=0))
            return labels, labels == np.arange(len(squares))[:, None], residual, *vars(judge.judge(residual)).values()
        each = judge.judge(np.sqrt(squares).ravel())
        prior = np.log(self.shares) - X.shape[1] * self.log_widths
        log_density, chance = normalised(each.log_density.reshape(squares.shape) + prior[:, None])
        pull = chance * each.weight.reshape(squares.shape)
        weight = pull.sum(axis=0)
        proba = np.minimum(np.sum(chance * each.proba.reshape(squares.shape), axis=0), 1.0)
        shares = np.einsum("ckn,kn->cn", each.shares.reshape(len(each.shares), *squares.shape), chance)
        residual = np.sqrt(np.sum(pull * squares, axis=0) / weight)
        # An outlier is as likely from one cluster as from another, so it is labelled by the nearest.
        labels = np.where(proba > 0.5, squares.argmin(axis=0), pull.argmax(axis=0))
        return labels, pull / weight, residual, proba, weight, log_density, shares


@dataclass(frozen=True)
class Placed:
    labels: Array
    membership: Array
    """How each point's weight is divided among the centres, with shape (clusters, points)."""
    residual: Array
    """A point's offset from its centre in that centre's metric, as a root mean square over the features."""
    verdict: Verdict


@dataclass(frozen=True)
class Limits:
    """What the table as a whole says of the clusters that learn a shape."""

    floors: Array
    """The least sd of each feature."""
    stray_sd: float = 0.0
    """The strays' least sd, as a geometric mean over the features. 0 for a noise model that the user gave."""


class CentreSolver:
    """The solver for `reweight`, and its judge too, since which cluster holds a point is part of the verdict.

    With ``limits``, each cluster learns a shape and a share. Without, it is k-means.
    """

    placed: Placed

    def __init__(self, X: Array, membership: Array, centres: Array, noise: NoiseModel, limits: Limits | None) -> None:
        self.X, self.membership, self.noise, self.limits = X, membership, noise, limits
        self.clusters, self.score = Clusters(centres, np.ones_like(centres), None), -np.inf

    def run(self, weights: Array, max_passes: int) -> Reweighted:
        return reweight(self, self, weights, tolerance=0.02, max_passes=max_passes)

    def __call__(self, weights: Array) -> Residuals:
        pull = self.membership * weights
        centres = self.clusters.centres.copy()
        for centre, pulls in zip(centres, pull, strict=True):  # as a move, which is exact where the points coincide
            centre += pulls @ (self.X - centre) / max(pulls.sum(), 1e-300)
        if self.limits is None:
            self.clusters = replace(self.clusters, centres=centres)
        else:
            # Outliers, whose weighted squares match good points', must have no say in shapes; the good tails must.
            tailed = isinstance(self.noise, TailedMixture) and hasattr(self, "placed")
            good = 1 - self.placed.verdict.proba if tailed else np.minimum(weights, 1.0)
            self.clusters = _shaped(self.X, centres, pull * good, self.limits.floors)
        self.placed = self.clusters.place(self.X, self.noise)
        score = float(self.placed.verdict.log_density.mean())
        if self.limits is None:
            settled = np.array_equal(self.placed.membership, self.membership)
        else:
            settled = abs(score - self.score) < SETTLED
        self.membership, self.score = self.placed.membership, score
        return Residuals(self.placed.residual, settled=settled)

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        return self.placed.verdict

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> "CentreSolver":
        if self.limits and self.limits.stray_sd:
            typical = np.exp(np.average(self.clusters.log_widths, weights=self.clusters.shares))
            self.noise = kept_wide(self.noise, self.limits.stray_sd / typical)
        self.noise = VectorNoise(self.noise, self.X.shape[1]).learn(residual, variance, verdict).model
        return self


def _shaped(X: Array, centres: Array, pull: Array, floors: Array) -> Clusters:
    """Each cluster's covariance, drawn towards the common one at the cluster's own size."""
    features, counts = X.shape[1], pull.sum(axis=1)
    full = features <= FULL_SHAPE
    offsets = ((X - centre) * np.sqrt(weights)[:, None] for centre, weights in zip(centres, pull, strict=True))
    scatter = np.array([z.T @ z if full else np.einsum("ij,ij->j", z, z) for z in offsets])
    own = np.einsum("kii->ki", scatter) if full else scatter
    variance = own.sum(axis=0) / max(counts.sum() - len(centres), 1.0) + floors**2
    sizes = ((own / variance).mean(axis=1) + 1) / (counts + 1)
    prior = SHAPE_PRIOR * features
    if full:
        common = (scatter.sum(axis=0) + features * np.diag(variance)) / (counts.sum() + features)
        covariance = (scatter + prior * sizes[:, None, None] * common) / (counts + prior)[:, None, None]
        whiteners = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(floors**2))).mT
    else:
        whiteners = ((scatter + prior * sizes[:, None] * variance) / (counts + prior)[:, None] + floors**2) ** -0.5
    return Clusters(centres, whiteners, (counts + 1) / (counts + 1).sum())
