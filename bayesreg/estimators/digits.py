"""What a reading's digits say about it. Among values such as 12.5, a slip gives 125 or 1.25, but hardly 127.3."""

import re

import numpy as np

from bayesreg.terms import Array

FAMILIAR = re.compile(r"0|-?9{3,}(\.9+)?|-99(\.9+)?|99\.9+|-9\.9{2,}|-?(6999|7999|7777|8888|32767|32768)|65535")
SAMPLE = 2000  # good rows from which the table's way of writing numbers is read
UNUSUAL_GOOD = 0.002  # the chance of a good value ending at a place where none of the table's does
UNUSUAL_SPIKE = 0.02  # that of a spike, which may come from anywhere
ROUNDED_AGAIN = 0.2  # the share of the slips to the right that lose their last digit


def familiar_codes(y: Array) -> Array:
    """Whether each value is one that loggers and surveys write for "no reading", such as −9999 or 0."""
    values, owners = np.unique(y, return_inverse=True)
    return np.array([bool(FAMILIAR.fullmatch(f"{value:z.10g}")) for value in values], dtype=bool)[owners]


def restored(y: Array, factors: Array) -> Array:
    """By way of the digits, so that 12.3 × 0.1 is the 1.23 that was meant and not the float beside it."""
    return np.array([float(f"{value:.15g}") for value in y * factors])


def slip_odds(y: Array, factors: Array, good: Array) -> Array:
    """The Bayes factor that the digits give for each y being a good value over its factor, against a spike."""
    good = good[good != 0][:: 1 + len(good) // SAMPLE]
    if not len(good) or not len(y):
        return np.ones(len(y))
    usual = _endings(good)
    # A table keeps either to a number of decimals or to a number of significant digits.
    way = int(np.argmin([_entropy(own) for own in usual]))

    def share(values: Array, least: float) -> Array:
        endings, owners = np.unique(_endings(values)[way], return_inverse=True)
        return np.mean(endings[:, None] == usual[way], axis=1)[owners] + least

    as_spike = share(y, UNUSUAL_SPIKE)
    as_slip = share(y * factors, UNUSUAL_GOOD) + ROUNDED_AGAIN * (factors > 1) * share(y, 0.0) * (way == 0)
    return as_slip / as_spike


def _endings(values: Array) -> Array:
    """Two rows: the place of each value's last digit that is not 0, and how many significant digits it has."""
    texts = [f"{value:.11e}".split("e") for value in np.abs(values)]
    counts = np.array([len(digits.rstrip("0")) - 1 for digits, _ in texts])
    return np.array([np.array([int(power) for _, power in texts]) - counts + 1, counts])


def _entropy(values: Array) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))
