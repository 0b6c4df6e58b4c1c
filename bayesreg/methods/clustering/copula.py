"""A table's own distribution: each column's smoothed histogram, and a Gaussian copula that joins them.

The histograms are on the scale t = asinh((x − centre)/unit), so a value is smoothed in proportion to its distance from
the centre. An unbroken tail is then followed on either side, however long, and a value beyond a gap has no support.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage, special

from bayesreg.methods.clustering.centres import FULL_SHAPE, SHAPE_PRIOR
from bayesreg.terms import Array, robust_spread

REACH = 12.0  # of the histograms on either side, in t: 80,000 units
BINS_AN_SD = 2  # of the smoothing kernel
KERNEL = special.softmax(-0.5 * (np.arange(-8 * BINS_AN_SD, 8 * BINS_AN_SD + 1) / BINS_AN_SD) ** 2)


@dataclass(frozen=True)
class Copula:
    centre: Array
    unit: Array
    mass: Array
    """The probability of each bin, with shape (columns, bins)."""
    count: float
    """The rows that it was learned from, each by its weight."""
    precision: Array | None = None
    """The inverse of the normal scores' correlations; None if the columns are independent."""

    @classmethod
    def around(cls, X: Array, good: Array, floors: Array) -> Self:
        """Empty histograms for rows like these, which will smooth no value by less than its column's floor."""
        bandwidth = len(X) ** -0.2  # Scott's rule
        # Where a column is mostly one value, its few others may be mostly strays', or all in doubted rows.
        spreads = [max(robust_spread(column), robust_spread(column[good])) for column in X.T]
        unit = np.maximum(spreads, floors / bandwidth)
        bins = 2 * round(REACH * BINS_AN_SD / bandwidth) + 1
        return cls(np.median(X[good], axis=0), unit, np.zeros((X.shape[1], bins)), 0.0)

    def fitted(self, X: Array, weights: Array) -> Self:
        """The distribution of these rows, each counted by its weight."""
        bins, _, log_slope = self._binned(X)
        count, features = float(weights.sum()) + 1, X.shape[1]  # the next row may be in no bin
        held = np.bincount(bins.ravel(), (weights[:, None] * np.isfinite(log_slope)).ravel(), self.mass.size)
        mass = ndimage.convolve1d(held.reshape(self.mass.shape), KERNEL, mode="constant") / count
        margins = replace(self, mass=mass, count=count, precision=None)
        if features > FULL_SHAPE:
            return margins
        scores = margins._margins(X)[0]
        scatter = (scores.T * weights) @ scores + SHAPE_PRIOR * features * np.eye(features)
        sds = np.sqrt(np.diag(scatter))
        return replace(margins, precision=np.linalg.inv(scatter / np.outer(sds, sds)))

    def log_densities(self, X: Array, own: Array | float = 0.0) -> tuple[Array, Array, Array]:
        """Of each row, of each cell given the rest of its row, and of each cell alone.

        A row's ``own`` weight is first taken out of the histograms.
        """
        scores, margins = self._margins(X, own)
        if self.precision is None:
            return margins.sum(axis=1), margins.copy(), margins
        slopes = margins + 0.5 * scores**2
        pull, diagonal = scores @ self.precision, np.diag(self.precision)
        rows = np.sum(slopes - 0.5 * pull * scores, axis=1) + 0.5 * np.linalg.slogdet(self.precision)[1]
        return rows, slopes + 0.5 * (np.log(diagonal) - pull**2 / diagonal), margins

    def mean_squares(self) -> Array:
        """Of each column's offsets from its centre."""
        edges = np.linspace(-REACH, REACH, self.mass.shape[1] + 1)
        return self.unit**2 * (self.mass @ np.sinh((edges[1:] + edges[:-1]) / 2) ** 2 + 1e-12)

    def _margins(self, X: Array, own: Array | float = 0.0) -> tuple[Array, Array]:
        """Each cell's normal score, and its log density in its column."""
        bins, within, log_slope = self._binned(X)
        mass, above = self.mass.ravel()[bins], np.cumsum(self.mass, axis=1).ravel()[bins]
        below = np.clip(above - (1 - within) * mass, 0.0, 1 - 1 / self.count)
        density = (mass - np.reshape(own, (-1, 1)) * KERNEL.max() / self.count) * np.exp(log_slope)
        return special.ndtri(below + 0.5 / self.count), np.log(np.maximum(density, 1e-300))

    def _binned(self, X: Array) -> tuple[Array, Array, Array]:
        """Each cell's place in the flattened ``mass``, how far it lies into that bin, and log d(bin)/dx."""
        offsets, (features, size) = (X - self.centre) / self.unit, self.mass.shape
        place = size / 2 * (1 + np.arcsinh(offsets) / REACH)
        bins = np.clip(place, 0, size - 1).astype(int)
        log_slope = np.log(size / (2 * REACH) / self.unit) - np.log(np.hypot(1, offsets))
        inside = (place >= 0) & (place < size)
        return bins + size * np.arange(features), np.clip(place - bins, 0, 1), np.where(inside, log_slope, -np.inf)
