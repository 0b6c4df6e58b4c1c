"""One track of the switching filter, which is a vector of numbers, and what a step or a reading does to it."""

import math

from bayesreg.compiled import inlined
from bayesreg.linalg.kalman import Symmetric, advanced
from bayesreg.model.likelihood import interval
from bayesreg.model.regimes import (
    BRIEF,
    LEVELS,
)
from bayesreg.terms import Array

ALIKE = 0.05  # the squared distance, in sds, within which two beliefs merge

# A track's entries. A belief is three means and a `Symmetric`. SHADOW is the belief about the curve behind a shift.
WEIGHT, BELIEF, SHADOW, OPENED, SHIFT, SHIFT_VARIANCE, HELD, WAS_BAD = 0, 1, 10, 19, 20, 21, 22, 23
SPELL, SCATTER, REGIME = 24, 25, 26  # the rows for which the sensor has been erratic, and the sum of their squares
SIZE = REGIME + len(LEVELS)
RATIOS = 5  # ``tails`` holds the shares of the kinds up to a spike and, from here, the first three's variance ratios
# The columns of ``rows``.
LOW, HIGH, WIDTH, FLICKER, NOISE, RIPPLE, SPIKE, WILD, PRIOR, HOLD, REST, CLOSE, RESTING = range(13)


@inlined
def _covariance(track: Array, at: int) -> Symmetric:
    return track[at + 3], track[at + 4], track[at + 5], track[at + 6], track[at + 7], track[at + 8]


@inlined
def advance(track: Array, at: int, move: Array, factor: float) -> None:
    P = advanced(_covariance(track, at), move, factor)
    track[at] = move[0] * track[at] + move[1] * track[at + 1]
    track[at + 1], track[at + 2] = move[2] * track[at + 1], move[3] * track[at + 2]
    for entry in range(6):
        track[at + 3 + entry] = P[entry]


@inlined
def spread_of(track: Array) -> float:
    return max(track[BELIEF + 3] + 2 * track[BELIEF + 5] + track[BELIEF + 8], 0.0)


@inlined
def drift(track: Array, move: Array, factor: float) -> None:
    """Add a step's covariance, with no reading."""
    for entry, column in ((3, 4), (4, 5), (6, 6), (8, 7)):
        track[BELIEF + entry] += factor * move[column]


@inlined
def observe(track: Array, move: Array, row: Array, tails: Array) -> float:
    """Take the row for good: add the step's covariance under each regime, update, and collapse to one Gaussian."""
    if row[WIDTH] == 0:
        return 0.0
    P, mean, known = _covariance(track, BELIEF), track[BELIEF] + track[BELIEF + 2], spread_of(track) + row[FLICKER]
    low, high = row[LOW] - mean, row[HIGH] - mean
    total = s1 = p0 = p1 = c0 = c1 = c2 = 0.0
    for k in range(len(LEVELS)):
        if track[REGIME + k] > 0:
            s = LEVELS[k]
            variance, own, pull, curl = known + s * (move[4] + move[7]), 0.0, 0.0, 0.0
            lost = row[NOISE] * tails[RATIOS + 2] < 0.3 * variance  # the tails of the noise then make no difference
            for c in range(1 if lost else 3):
                factor, exponent, slope, bend = interval(
                    low, high, row[WIDTH], variance + row[NOISE] * tails[RATIOS + c]
                )
                if exponent > -300:
                    mass = track[REGIME + k] * (1 - tails[3] if lost else tails[c]) * factor * math.exp(exponent)
                    own, pull, curl = own + mass, pull + mass * slope, curl + mass * (slope * slope - bend)
            track[REGIME + k] = own
            total, s1, p0, p1 = total + own, s1 + s * own, p0 + pull, p1 + s * pull
            c0, c1, c2 = c0 + curl, c1 + s * curl, c2 + s * s * curl
    if not total > 1e-250:
        return 0.0
    for k in range(len(LEVELS)):
        track[REGIME + k] /= total
    p0, p1 = p0 / total, p1 / total
    c0, c1, c2 = c0 / total - p0 * p0, c1 / total - p0 * p1, c2 / total - p1 * p1
    g, q, entry = (P[0] + P[2], P[1] + P[4], P[2] + P[5]), (move[4], move[5], move[7]), BELIEF + 3
    drift(track, move, s1 / total)
    for i in range(3):
        track[BELIEF + i] += g[i] * p0 + q[i] * p1
        for j in range(i, 3):
            track[entry] += c0 * g[i] * g[j] + c1 * (g[i] * q[j] + q[i] * g[j]) + c2 * q[i] * q[j]
            if i == j:
                track[entry] = max(track[entry], 0.0)
            entry += 1
    return total


@inlined
def mass_of(row: Array, mean: float, variance: float) -> float:
    if row[WIDTH] == 0:
        return 0.0
    factor, exponent, _, _ = interval(row[LOW] - mean, row[HIGH] - mean, row[WIDTH], variance + row[FLICKER])
    return factor * math.exp(exponent) if exponent > -300 else 0.0


@inlined
def landing(row: Array, mean: float) -> tuple[float, float]:
    """The step by which a cliff would reach the row, and the width of the interval in which it would land.

    Past a limit, that is half the way to the limit: the integral over all depths of a cliff down and a cliff back.
    """
    if row[WIDTH] < math.inf:
        return 0.5 * (row[LOW] + row[HIGH]) - mean, row[WIDTH]
    way = min(row[HIGH] - mean, 0.0) + max(row[LOW] - mean, 0.0)
    return 1.25 * way, 0.5 * abs(way)


@inlined
def alike(a: Array, b: Array) -> bool:
    if a[OPENED] != b[OPENED] or a[HELD] != b[HELD] or a[WAS_BAD] != b[WAS_BAD] or a[SPELL] != b[SPELL]:
        return False
    distance = 0.0
    for mean, variance in ((0, 3), (1, 6), (2, 8)):
        one, other = a[BELIEF + variance], b[BELIEF + variance]
        distance += ((a[BELIEF + mean] - b[BELIEF + mean]) ** 2 + 0.2 * (one - other) ** 2 / (one + other + 1e-300)) / (
            min(one, other) + 1e-300
        )
    gap = a[BELIEF] + a[BELIEF + 2] - b[BELIEF] - b[BELIEF + 2]
    return (
        distance < 3 * ALIKE
        and gap * gap <= ALIKE * spread_of(a)
        and abs(a[SHIFT] - b[SHIFT]) ** 2 <= a[SHIFT_VARIANCE]
    )


@inlined
def put(source: Array, target: Array, begin: int, at: int, size: int) -> None:
    for entry in range(size):
        target[at + entry] = source[begin + entry]


@inlined
def copy(source: Array, target: Array) -> None:
    put(source, target, 0, 0, SIZE)


@inlined
def unfinished(track: Array, t: int) -> float:
    """The factor on a track whose shift has not ended when the rows do: a change that has lasted long is a real one."""
    return 1 / (1 + ((track[SPELL] if track[OPENED] < 0 else t - track[OPENED]) / BRIEF) ** 2)


@inlined
def scatter(track: Array, row: Array, least: float) -> float:
    """Take the row for erratic, and return its probability. The sd is learned within the spell, from ``least`` on."""
    rows, gap = track[SPELL], 0.5 * (row[LOW] + row[HIGH]) - track[BELIEF] - track[BELIEF + 2]
    variance, freedom = max(track[SCATTER] / max(rows, 1), least * least) + spread_of(track), rows + 1
    if not 0 < row[WIDTH] < math.inf:
        return 0.0
    density = math.lgamma(0.5 * freedom + 0.5) - math.lgamma(0.5 * freedom)  # Student's
    density -= 0.5 * math.log(math.pi * freedom * variance)
    density -= (0.5 * freedom + 0.5) * math.log1p(gap * gap / variance / freedom)
    track[SPELL], track[SCATTER] = rows + 1, track[SCATTER] + gap * gap
    P, variance, entry = _covariance(track, BELIEF), max(variance, gap * gap / freedom), BELIEF + 3
    g = (P[0] + P[2], P[1] + P[4], P[2] + P[5])
    for i in range(3):
        track[BELIEF + i] += g[i] * gap / variance
        for j in range(i, 3):
            track[entry], entry = track[entry] - g[i] * g[j] / variance, entry + 1
    return row[WIDTH] * math.exp(density)
