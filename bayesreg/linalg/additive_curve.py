"""A fitted `Additive` curve: its mean, its uncertainty and its parts, at any input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.kernels import Additive
from bayesreg.linalg.chain import Smoothed
from bayesreg.linalg.curve import Trend, chunks
from bayesreg.terms import Array

WHOLE, TREND, NOISE = (1.0, 0.0, 1.0), (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)  # what is read of a walk's state
BLOCK_ROWS = 8192


def blocks_of(rows: int) -> Iterator[slice]:
    """Slices of the rows whose temporary arrays stay in the processor's cache."""
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


def design_of(kernel: Additive, trend: Trend, X: Array) -> Array:
    """The blocks' features, and then the trend's terms."""
    out = np.empty((len(X), kernel.width + trend.size))
    for rows in blocks_of(len(X)):
        own = X[rows]
        for part, columns in kernel.columns_of_blocks():
            out[rows, columns] = part.features(own)
        out[rows, kernel.width :] = trend(np.where(np.isnan(own), trend.centre, own) if trend.degree > 0 else own)
    return out


@dataclass(frozen=True)
class AdditiveCurve:
    """f(x) = design(x)·w with w ~ Normal(weights, root·rootᵀ), plus the walk through what that leaves of the rows."""

    kernel: Additive
    trend: Trend
    lam: float
    weights: Array
    root: Array
    smoothed: Smoothed | None = None
    rows: Array | None = None
    """The inputs, in the chain's order."""
    rest: Array | None = None
    """What the features leave of their targets."""

    def along(self, smoothed: Smoothed, rows: Array, rest: Array) -> "AdditiveCurve":
        return replace(self, smoothed=smoothed, rows=rows, rest=rest)

    @cached_property
    def _states(self) -> tuple[Array, Array]:
        assert self.smoothed and self.rest is not None
        return self.smoothed.states(self.rest[:, None])

    def _chunks(self, X: Array) -> Iterator[slice]:
        return chunks(len(X), len(self.weights) + 60 * bool(self.smoothed))

    def _design(self, X: Array, reads: tuple[float, float, float]) -> Array:
        """What lasts of the curve is the walk's level, and the effects of inputs that have long been held."""
        return design_of(self.kernel.sustained() if reads == TREND else self.kernel, self.trend, X)

    def mean(self, X: Array, reads: tuple[float, float, float] = WHOLE) -> Array:
        out = np.empty(len(X))
        for rows in self._chunks(X):
            out[rows] = self._design(X[rows], reads) @ self.weights
            if self.smoothed:
                out[rows] += self.smoothed.reader(X[rows], reads)(*self._states)[:, 0]
        return out

    def features_mean(self, X: Array) -> Array:
        """The mean less the walk."""
        return replace(self, smoothed=None).mean(X)

    def parts(self, X: Array) -> dict[str, Array]:
        """The mean, part by part."""
        found = {"intercept": design_of(Additive(), self.trend, X) @ self.weights[self.kernel.width :]}
        found |= {part.label: part.features(X) @ self.weights[own] for part, own in self.kernel.columns_of_blocks()}
        if self.smoothed:
            walk = self.smoothed.walk
            names = {walk.label: TREND} | ({} if walk.input is None else {"correlated noise": NOISE})
            found |= {name: self.smoothed.reader(X, reads)(*self._states)[:, 0] for name, reads in names.items()}
        return found

    def effect_variances(self, sample: Array) -> Array:
        """For each input, how much its own effect varies among these rows."""
        sample = sample[:: 1 + len(sample) // 500]
        effects = np.zeros(sample.shape)
        for part, own in self.kernel.columns_of_blocks():
            if len(part.columns) == 1:
                effects[:, part.columns[0]] += part.features(sample) @ self.weights[own]
        return effects.var(axis=0)

    def loadings(self, X: Array, reads: tuple[float, float, float]) -> tuple[Array, Array]:
        """How f moves with independent standard normals behind w; and the walk's variance, given w."""
        loadings = self._design(X, reads) @ self.root
        if not self.smoothed or self.rows is None:
            return loadings, np.zeros(len(X))
        reader, at_rows = self.smoothed.reader(X, reads), design_of(self.kernel, self.trend, self.rows) @ self.root
        width = max(2_000_000 // len(at_rows), 1)
        for start in range(0, len(self.weights), width):
            own = slice(start, start + width)
            loadings[:, own] -= reader(*self.smoothed.states(np.ascontiguousarray(at_rows[:, own])))
        return loadings, reader.variance

    def remainder(self, X: Array) -> Array:
        return np.zeros(len(X)) + sum(part.remainder(X) for part in self.kernel.blocks) / (2 * self.lam)

    def variance(self, X: Array, reads: tuple[float, float, float] = WHOLE) -> Array:
        out = np.empty(len(X))
        size = max(len(self.rows), 50_000) if self.rows is not None else 0  # each chunk costs a pass over the chain
        for rows in (slice(start, start + size) for start in range(0, len(X), size)) if size else self._chunks(X):
            loadings, own = self.loadings(X[rows], reads)
            out[rows] = np.einsum("ij,ij->i", loadings, loadings) + own + self.remainder(X[rows])
        return out

    def covariance(self, X: Array, reads: tuple[float, float, float] = WHOLE) -> Array:
        loadings, _ = self.loadings(X, reads)
        own = self.smoothed.covariance(X, reads) if self.smoothed else 0.0
        return loadings @ loadings.T + own + np.diag(self.remainder(X))
