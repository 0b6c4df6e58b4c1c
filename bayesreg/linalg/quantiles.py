"""Quantiles of a curve that is Gaussian given each of many draws."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayesreg.terms import Array


def mixture_quantile(means: Array, sds: Array, shares: Array, level: float) -> Array:
    """Of the mixture of Gaussians in each column: Newton's method, kept inside a bracket."""
    each = means + ndtri(level) * sds
    low, high, at = each.min(axis=0), each.max(axis=0), shares @ each
    active = np.arange(len(at))
    for _ in range(60):
        z = (at[active] - means[:, active]) / sds[:, active]
        excess = shares @ ndtr(z) - level
        slope = shares @ (np.exp(-0.5 * np.minimum(np.abs(z), 30.0) ** 2) / sds[:, active]) / np.sqrt(2 * np.pi)
        low[active], high[active] = np.where(excess < 0, [at[active], high[active]], [low[active], at[active]])
        step = at[active] - excess / slope
        inside = (step >= low[active]) & (step <= high[active])
        at[active] = np.where(inside, step, 0.5 * (low + high)[active])
        active = active[~inside | (np.abs(excess) > 1e-3 * min(level, 1 - level))]
        if not len(active):
            break
    return at
