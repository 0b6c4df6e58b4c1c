"""Values that were rounded and then moved by far less than a step, as by arithmetic or to break ties."""

import numpy as np

from bayesreg.terms import Array

SLIGHT = 0.02  # of a step
MOSTLY = 0.9  # of the rows
TIES = 0.9  # rounding again must leave at most this share of the distinct values
PLACES = 5  # the decimal places that are tried, from the one above y's range down


def digits_of(y: Array) -> int | None:
    """The decimal places to which y was rounded before a jitter; None if there is no sign of one."""
    y = np.clip(y[:: 1 + len(y) // 2000], -1e150, 1e150)
    if not 1e-100 < (size := np.ptp(np.quantile(y, [0.05, 0.95]))) < 1e100:
        return None
    first = -int(np.ceil(np.log10(size)))
    for digits in range(first, first + PLACES):
        near, off = _near(y, digits), np.round(y, digits) != np.round(np.median(y), digits)
        # Most of a long-tailed y is near 0 on a coarse lattice, so the rows at other points must be near them too.
        if off.any() and min(near.mean(), near[off].mean()) >= MOSTLY:
            return digits if 2 < len(np.unique(unjittered(y, digits))) <= TIES * len(np.unique(y)) else None
    return None


def _near(y: Array, digits: int) -> Array:
    return np.abs(y - np.round(y, digits)) < SLIGHT * 10.0**-digits


def unjittered(y: Array, digits: int | None) -> Array:
    if digits is None:
        return y
    with np.errstate(all="ignore"):
        return np.where(_near(y, digits), np.round(y, digits) + 0.0, y)


def log_probability(y: Array, digits: int, widths: Array) -> float:
    """That of the jitter, if it is Gaussian and each reading stands for an interval of this width."""
    moves = y - unjittered(y, digits)
    return float(np.sum(np.minimum(np.log(widths / np.sqrt(2 * np.pi * np.e * np.mean(moves**2))), 0.0)))
