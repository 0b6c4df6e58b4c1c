"""Spectral filters: c = g(K/n)·y/n, where g(s) is near 1/s for the eigenvalues s above τ and stays bounded below it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.methods.ridge import Spectrum
from bayesreg.terms import Array

FILTERS = ("tikhonov", "tsvd", "landweber", "iterated_tikhonov", "nu")
TAUS = np.logspace(1, -11, 61)  # as shares of the largest eigenvalue: from a flat curve down to rounding error
MAX_NU_ITERATIONS = 20_000  # the ν-method's polynomial costs a step for each; this many reach a τ of 2.5e-9
TIKHONOV_ITERATIONS = 3


@dataclass(frozen=True)
class Filter:
    """One of `FILTERS`. The iterative two stop after 1/(ητ) and 1/√(ητ) steps of size η, unless told when."""

    name: str
    step: float
    iterations: int | None = None
    nu: float = 1.0

    def count(self, tau: float) -> int:
        """The number of iterations at this τ."""
        if self.name in ("tikhonov", "tsvd"):
            return 1
        if self.iterations or self.name == "iterated_tikhonov":
            return self.iterations or TIKHONOV_ITERATIONS
        steps = 1 / (self.step * tau)
        return max(1, round(steps if self.name == "landweber" else min(steps**0.5, MAX_NU_ITERATIONS)))

    def __call__(self, s: Array, tau: float) -> Array:
        """g(s), for positive s."""
        t, x = self.count(tau), self.step * s
        if self.name == "tsvd":
            return (s >= tau) / s
        if self.name == "landweber":
            small = -np.expm1(float(t) * np.log1p(-np.minimum(x, 0.5)))  # 1 − (1 − x)ᵗ, with its digits
            return np.where(x < 0.5, small, 1 - (1 - np.maximum(x, 0.5)) ** float(t)) / s
        if self.name == "nu":
            a, slope = 2 * self.nu - 0.5, t * (t + 2 * self.nu) / (2 * self.nu + 0.5)
            left = special.eval_jacobi(t, a, -0.5, 1 - 2 * x) / special.eval_jacobi(t, a, -0.5, 1.0)
            return np.where(slope * x < 1e-7, slope * x, 1 - left) / s
        return -np.expm1(-t * np.log1p(s / tau)) / s

    def grid(self, top: float) -> Array:
        """Values of τ for a spectrum that ends at ``top``, no two of which stop at the same iteration."""
        taus = top * TAUS
        if self.name not in ("landweber", "nu"):
            return taus
        counts = np.unique([float(self.count(tau)) for tau in taus])
        return 1 / (self.step * counts ** (1 if self.name == "landweber" else 2))


def filter_path(spectrum: Spectrum, g: Filter, taus: Array, strengths: Array) -> tuple[Array, Array]:
    """Coefficients (features, τ, outputs) and leave-one-out residuals (rows, τ, outputs).

    Each output's kernel is multiplied by its entry of ``strengths``.
    """
    gains = {d: np.column_stack([d * g(d * spectrum.values + 1e-300, tau) for tau in taus]) for d in set(strengths)}
    coefs = [spectrum.vectors @ (gains[d] * spectrum.scores[:, [output]]) for output, d in enumerate(strengths)]
    residuals = [spectrum.left_out(gains[d], output) for output, d in enumerate(strengths)]
    return np.stack(coefs, axis=-1), np.stack(residuals, axis=-1)
