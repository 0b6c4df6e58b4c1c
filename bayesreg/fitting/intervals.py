"""How far from the curve a new good reading may lie."""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bayesreg.fitting.result import Fit
from bayesreg.noise import Faults
from bayesreg.terms import Array


def half_widths(fit: Fit, sd: Array, scales: Array, prob: float) -> Array:
    """Of the central interval, on the response's scale, where the curve has this ``sd``."""
    noise, level = fit.model.noise, 0.5 + prob / 2
    half = ndtri(level) * np.hypot(sd, noise.good_sd * scales)
    if not isinstance(noise, Faults):
        return half
    shares, betas, bad = noise.components()
    shares, sds = shares[~bad] / shares[~bad].sum(), np.sqrt(sd**2 + scales**2 / (2 * betas[~bad, None]))
    half = np.minimum(half, ndtri(level) * sds[0])
    for _ in range(6 + int(4 * ndtri(level))):  # Newton's method rises to the root, since the tail is convex
        z = half / sds
        half = half + (level - shares @ ndtr(z)) / (shares @ (np.exp(-0.5 * z**2) / sds) / np.sqrt(2 * np.pi))
    return half * (stdtrit(min(fit.freedom, 1e9), level) / ndtri(level))  # the noise level is an estimate too
