"""Other values for a walk's parameters and the noise, which give the rows nearly the same spectrum.

The rows fix their spectrum closely, but not how it is shared out among the drift, the bend and both kinds of noise. So
the parameters lie on thin, branching ridges, which NUTS alone travels slowly. Here they are tied to an auxiliary
spectrum that is drawn about their present one, and make many Metropolis moves under that tie and their prior. None of
those reads the rows. The exact evidence then chooses among some of the states that they pass through.

The spectrum is that of even steps with a steady volatility. Where that is wrong, fewer of the states are of use, but
the posterior is still left unchanged.
"""

import math

import numpy as np

from bayesreg.compiled import compiled, inlined
from bayesreg.posterior.lanes import LANES
from bayesreg.terms import Array

NAMES = ("drift", "bend", "noise", "white", "memory", "scale")  # the logs that move; the white noise is the rows' own
DRIFT, BEND, NOISE, WHITE, MEMORY, SCALE = range(6)
BANDS = 16
MOVES = 100  # between two states that are offered
LOOSENESS = (1.0, 5.0)  # the range of the tie's variance, over that with which the rows fix their spectrum
SWAPS = 0.15  # of the exchanges between two variances, which make them change places
STRIDES = (0.05, 5.0)  # the range of the sd of a change in a log


def bands_of(rows: int, length: float) -> Array:
    """Two lines: 4·sin²(ω/2) in bands of the frequency ω, and the Fisher information on the log spectrum in each, of
    these rows in series of this length."""
    edges = np.geomspace(0.5 / max(length, 2.0), 1.0, BANDS + 1)
    return np.array([4 * np.sin(0.25 * np.pi * (edges[1:] + edges[:-1])) ** 2, 0.5 * rows * np.diff(edges)])


@inlined
def _shape(shapes: Array, part: int, log_steps: float, waves: Array) -> None:
    """Fill in the spectrum of a unit of the bend or of the correlated noise, which fades over these steps."""
    steps = math.exp(log_steps)
    lost = -math.expm1(-1 / steps)
    for band in range(BANDS):
        own = lost * (2 - lost) / (lost * lost + (1 - lost) * waves[band])
        shapes[part, band] = own if part == NOISE else steps * steps * max(1 / waves[band] - 0.5 * steps * own, 1e-300)


@inlined
def _height(sizes: Array, shapes: Array, floor: float, band: int) -> float:
    walk = sizes[DRIFT] * shapes[DRIFT, band] + sizes[BEND] * shapes[BEND, band] + sizes[NOISE] * shapes[NOISE, band]
    return walk + sizes[WHITE] + floor


@inlined
def _log_tie(sizes: Array, shapes: Array, floor: float, tie: Array) -> float:
    """The log ratio of the two spectra has the density exp(−precision·cosh), which takes no logs to compute."""
    total = 0.0
    for band in range(BANDS):
        ratio = _height(sizes, shapes, floor, band) * tie[0, band]
        total -= 0.5 * tie[1, band] * (ratio + 1 / ratio)
    return total


@compiled
def _gap(precision: float, rng: np.random.Generator) -> float:
    """A draw of that log ratio, by rejection from a normal."""
    while True:
        gap = rng.standard_normal() / math.sqrt(precision)
        if rng.standard_exponential() > precision * (math.cosh(gap) - 1 - 0.5 * gap * gap):
            return gap


@compiled
def alike(logs: Array, free: Array, prior: Array, units: Array, bands: Array, rng: np.random.Generator) -> Array:
    """`LANES` lines of the logs of `NAMES`, of which the first is the present one. They are exchangeable under the
    prior, since they are a stretch of a reversible chain in which the present one has a random place.

    Only the ``free`` entries move, and ``prior`` has each entry's mean, precision and limits. ``units`` are what a unit
    of each of the four variances stands for, and last the white noise that none of them does.
    """
    out, shapes, tie, waves, floor = np.empty((LANES, 6)), np.ones((4, BANDS)), np.empty((2, BANDS)), bands[0], units[4]
    shapes[DRIFT], tie[1] = 1 / waves, bands[1] / rng.uniform(LOOSENESS[0], LOOSENESS[1])
    variances, turn, kept = free[free < MEMORY], int(rng.random() * LANES), np.empty(BANDS)
    out[0], now, sizes = logs, logs.copy(), np.empty(4)
    for lane in range(1, LANES):
        if lane in (1, turn + 1):
            now[:], sizes[:] = logs, units[:4] * np.exp(logs[:4])
            _shape(shapes, BEND, now[MEMORY], waves)
            _shape(shapes, NOISE, now[SCALE], waves)
        if lane == 1:
            for band in range(BANDS):
                tie[0, band] = math.exp(_gap(tie[1, band], rng)) / _height(sizes, shapes, floor, band)
        here = _log_tie(sizes, shapes, floor, tie)
        for _ in range(MOVES):
            i, band = free[int(rng.random() * len(free))], int(rng.random() * BANDS)
            step = STRIDES[0] * math.exp(math.sqrt(rng.random()) * math.log(STRIDES[1] / STRIDES[0]))
            step, made_up = step * rng.standard_normal(), 0.0
            # Another entry, j, may make up for the change in that band.
            j = BEND if i == MEMORY else NOISE if i == SCALE else variances[int(rng.random() * len(variances))]
            if i >= MEMORY:
                for own in range(BANDS):
                    kept[own] = shapes[j, own]
                _shape(shapes, j, now[i] + step, waves)
                made_up = math.log(kept[band] / shapes[j, band]) if prior[1, j] > 0 else 0.0
            elif j != i:
                ratio = sizes[i] * shapes[i, band] / (sizes[j] * shapes[j, band])
                step = -2 * math.log(ratio) if rng.random() < SWAPS else step
                made_up = math.log((1 + ratio) / (1 + ratio * math.exp(step)))
                step += made_up
            first, second = now[i] + step, now[j] + made_up
            odds = _log_prior(prior, i, now[i], first) + _log_prior(prior, j, now[j], second)
            before = sizes[min(i, WHITE)], sizes[j]
            sizes[j] = units[j] * math.exp(second)
            if i < MEMORY:
                sizes[i] = units[i] * math.exp(first)
            there = _log_tie(sizes, shapes, floor, tie)
            if rng.standard_exponential() > here - there - odds:
                now[j] = second
                now[i], here = first, there
            else:
                sizes[min(i, WHITE)], sizes[j] = before
                for own in range(BANDS if i >= MEMORY else 0):
                    shapes[j, own] = kept[own]
        out[lane] = now
    return out


@inlined
def _log_prior(prior: Array, entry: int, old: float, new: float) -> float:
    """The change in it."""
    if new != old and not prior[2, entry] < new < prior[3, entry]:
        return -math.inf
    return 0.5 * prior[1, entry] * (old - new) * (old + new - 2 * prior[0, entry])
