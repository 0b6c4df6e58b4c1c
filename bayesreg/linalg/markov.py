"""A stationary prior on an even grid, as the autoregression that has the kernel's covariance up to some lag."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import blas

from bayesreg.linalg.grid import band_to_dense
from bayesreg.linalg.interface import cholesky, inverted
from bayesreg.terms import Array


class MarkovPrior:
    """Ω·w ~ Normal(0, I) for a banded, lower triangular Ω.

    Away from the ends all of Ω's columns are alike, so matrices are made for a short grid and then stretched.
    """

    def __init__(self, covariance: Array, size: int) -> None:
        """``covariance`` is that of order + 1 successive knots, of the ``size`` that there are."""
        self.order = order = len(covariance) - 1
        self.short = min(size, 2 * order + 1)
        self.repeats = np.ones(self.short, dtype=int)
        self.repeats[order] += size - self.short
        self.head = inverted(cholesky(covariance))
        self.small = self._rows(self.head)
        self.whitener = self.stretch(self.small)

    def _rows(self, head: Array) -> Array:
        """Ω on the short grid: each knot's innovation given all before it, or given the last ``order``."""
        small = np.zeros((self.short, self.short))
        small[: self.order + 1, : self.order + 1] = head
        later = np.arange(self.order + 1, self.short)[:, None]
        small[later, later + np.arange(-self.order, 1)] = head[-1]
        return small

    def stretch(self, small: Array) -> Array:
        """The lower band storage of the full-size matrix."""
        column = np.arange(self.short)
        padded = np.vstack([small, np.zeros((self.order, self.short))])
        return np.repeat(padded[column[:, None] + np.arange(self.order + 1), column[:, None]], self.repeats, axis=0).T

    def precision(self) -> Array:
        """ΩᵀΩ, in lower band storage."""
        return self.stretch(self.small.T @ self.small)

    def whiten(self, values: Array, transposed: bool = False) -> Array:
        return blas.dtbmv(self.order, self.whitener, values, lower=True, trans=transposed)

    def score(self, derivatives: list[Array], mean: Array, covariance: Array) -> tuple[Array, Array]:
        """For each derivative of the knots' covariance: that of E log p(w), and its push on Ω·E w.

        w has this ``mean``, and this ``covariance`` in lower band storage.
        """
        folded = band_to_dense(np.add.reduceat(covariance, np.cumsum(self.repeats) - self.repeats, axis=1))
        spread, innovations = self.small @ folded, self.whiten(mean)
        gradient, pushes = [], []
        for derivative in derivatives:
            relative = np.tril(self.head @ derivative @ self.head.T)
            relative.flat[:: self.order + 2] *= 0.5
            small = self._rows(-relative @ self.head)
            band = self.stretch(small)
            moved = blas.dtbmv(self.order, band, mean, lower=True)
            volume = self.repeats @ (np.diagonal(small) / np.diagonal(self.small))
            gradient.append(volume - moved @ innovations - np.vdot(small, spread))
            back = blas.dtbmv(self.order, band, innovations, lower=True, trans=True)
            pushes.append(-moved - blas.dtbsv(self.order, self.whitener, back, lower=True, trans=True))
        return np.array(gradient), np.array(pushes)


def band_of_inverse(factor: Array) -> Array:
    """The band of (L·Lᵀ)⁻¹, given L; both in lower band storage. Takahashi's recursion, on square blocks."""
    order, size = len(factor) - 1, factor.shape[1]
    count = -(-size // order)
    padded = np.zeros((count * order, order + 1))
    padded[:size], padded[size:, 0] = factor.T, 1.0
    column = np.arange(order)[:, None]
    row = column + np.arange(order + 1)
    panels = np.zeros((count, 2 * order, order))
    panels[:, row, column] = padded.reshape(count, order, order + 1)
    inverse = np.linalg.inv(panels[:, :order])
    gain = -panels[:, order:] @ inverse
    panels[:, :order] = own = _recur(inverse.mT @ inverse, gain)
    panels[:-1, order:] = own[1:] @ gain[:-1]
    return panels[:, row, column].reshape(-1, order + 1)[:size].T


def _recur(own: Array, gain: Array) -> Array:
    """S[k] = own[k] + gain[k]ᵀ·S[k + 1]·gain[k], by halving, so that NumPy does the looping."""
    pairs = len(own) // 2
    if pairs:
        even, odd = slice(0, 2 * pairs, 2), slice(1, None, 2)
        merged, through = own[::2].copy(), gain[::2].copy()
        merged[:pairs] += gain[even].mT @ own[odd] @ gain[even]
        through[:pairs] = gain[odd] @ gain[even]
        own[::2] = _recur(merged, through)
        own[1:-1:2] += gain[1:-1:2].mT @ own[2::2] @ gain[1:-1:2]
    return own


def band_of_product(columns: Array, order: int) -> Array:
    """The band of columns·columnsᵀ, in lower band storage."""
    padded = np.vstack([columns, np.zeros((order, columns.shape[1]))])
    return np.einsum("ik,ikd->di", columns, sliding_window_view(padded, order + 1, axis=0))
