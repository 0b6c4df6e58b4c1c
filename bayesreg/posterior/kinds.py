"""The ways in which each reading can have come about under `Faults`, and the sum over them given the curve."""

import math
from dataclasses import dataclass

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.fitting.problem import Problem
from bayesreg.linalg.curve import chunks
from bayesreg.model.likelihood import interval
from bayesreg.model.readings import FLICKER
from bayesreg.noise.faults import CODE, DECIMAL, POWER_SHARES, SIGN, SPIKE, WILD
from bayesreg.terms import Array

SLIPS = 3  # factors that are tried on each reading: the others leave it too far from the curve to count
NARROW = 0.05  # width² over variance up to which the density at an interval's middle is right to a part in a million
REACH = 10.0  # sds from the curve beyond which a slip cannot compete with a wild reading
WAYS = DECIMAL + SLIPS


@dataclass(frozen=True)
class Ways:
    """One line a row, and one column for each of its ways: the kinds up to a code, and then its likeliest slips.

    A way has the probability share(kind) × ``factor`` × P(``low`` < f + noise < ``high``). One that ignores the curve
    has the width 0, and lacks the last term.
    """

    kind: Array
    factor: Array
    low: Array
    high: Array
    width: Array
    flicker: Array

    @classmethod
    def of(cls, problem: Problem, near: Array, sd: Array) -> "Ways":
        """Slips are chosen for a curve that is within about ``sd`` of ``near``."""
        readings = problem.readings
        assert readings
        kind = np.tile(np.minimum(np.arange(WAYS, dtype=np.int8), DECIMAL), (len(near), 1))
        factor, low, high, width = np.zeros((4, len(near), WAYS))
        for table, own in ((factor, readings.width > 0), (low, readings.low), (high, readings.high)):
            table[:, :WILD] = own[:, None]
        width[:, :WILD], factor[:, WILD], factor[:, CODE] = readings.width[:, None], readings.wild, readings.code
        multiples, shares = slips()
        for rows in chunks(len(near), 8 * len(multiples)):
            y, step = readings.y[rows, None] * multiples, readings.step[rows, None] * np.abs(multiples)
            with np.errstate(all="ignore"):
                z, span = problem.response.forward(y) - readings.offset, step * np.exp(problem.response.log_slope(y))
                possible = np.isfinite(z * span) & (span > 0) & np.isfinite(readings.width[rows, None])
                possible &= np.abs(y) > step / 2  # a reading of 0 has no digits to restore
                possible &= (y > problem.response.low) & (y < problem.response.high)
                variance = sd[rows, None] ** 2 + span**2
                score = (
                    np.log(shares * span)
                    - 0.5 * np.log(variance)
                    - 3 * np.log1p((z - near[rows, None]) ** 2 / variance)
                )
            best = np.argsort(np.where(possible, -score, np.inf), axis=1)[:, :SLIPS]
            possible, z, span = (np.take_along_axis(table, best, axis=1) for table in (possible, z, span))
            z, span, slipped = np.where(possible, z, 0.0), np.where(possible, span, 0.0), (rows, slice(DECIMAL, None))
            kind[slipped], factor[slipped] = np.where(multiples[best] < 0, SIGN, DECIMAL), shares[best] * possible
            low[slipped], high[slipped], width[slipped] = z - span / 2, z + span / 2, span
        flicker = (FLICKER * width) ** 2
        flicker[:, :WILD] = readings.flicker[:, None]
        return cls(kind, factor, low, high, width, flicker)

    @property
    def tables(self) -> tuple[Array, ...]:
        return self.kind, self.factor, self.low, self.high, self.width, self.flicker


def slips() -> tuple[Array, Array]:
    """The factors that restore a flipped sign or a slipped point, and each one's share of its kind."""
    powers = np.arange(1, len(POWER_SHARES) + 1)
    return np.r_[-1.0, 10.0**powers, 10.0**-powers], np.r_[1.0, POWER_SHARES, POWER_SHARES]


@compiled
def weighed(
    ways: tuple[Array, ...], order: Array, f: Array, noise: Array, model: Array, chances: Array
) -> tuple[Array, Array, Array, Array]:
    """For the rows in this order: each way's probability, given that the row is good or that it is bad, over exp(peak);
    the derivative of its log in the log of its noise variance; the peak; and the sums of the good ways and of the bad.

    ``model`` has the kinds' shares and their variance ratios.
    """
    (kind, factor, low, high, width, flicker), size = ways, len(order)
    masses, slopes, peaks, sums = np.empty((size, WAYS)), np.empty((size, WAYS)), np.empty(size), np.empty((size, 2))
    exponents = np.empty(WAYS)
    for t, i in enumerate(order):
        # A wild reading is always possible, so only a row that is known to be good can have all its ways underflow.
        peak, good, bad = 0.0 if chances[t, 0] > 0 else -math.inf, 0.0, 0.0
        for way in range(WAYS):
            own, span, exponent, slope = kind[i, way], width[i, way], 0.0, 0.0
            mass = model[0, own] * factor[i, way] * (chances[t, 0] < 1 if way < SPIKE else chances[t, 0] > 0)
            if span > 0 and mass > 0:
                scatter, below, above = noise[i] * model[1, own], low[i, way] - f[i], high[i, way] - f[i]
                variance = scatter + flicker[i, way]
                if way >= DECIMAL and below * above > REACH**2 * variance:
                    mass = 0.0
                else:
                    narrow = span * span < NARROW * variance
                    share, exponent, pull, bend = interval(below, above, span if narrow else math.inf, variance)
                    mass, slope, peak = mass * share, 0.5 * scatter * (pull * pull - bend), max(peak, exponent)
            masses[t, way], slopes[t, way], exponents[way] = mass, slope, exponent
        for way in range(WAYS):
            mass = masses[t, way]
            if mass > 0 and exponents[way] < peak:
                mass = masses[t, way] = mass * math.exp(max(exponents[way] - peak, -200.0))
            good, bad = (good + mass, bad) if way < SPIKE else (good, bad + mass)
        peaks[t], sums[t, 0], sums[t, 1] = peak, good, bad
    return masses, slopes, peaks, sums


@compiled
def smoothed(sums: Array, chances: Array, uniforms: Array) -> tuple[float, Array, Array, Array]:
    """The forward–backward algorithm on which rows are bad. ``chances`` are a row's after a good row and a bad one.

    Returns the log of the sum over all patterns; each row's probability; the derivative of that log in ``chances``;
    and a pattern that is drawn with the ``uniforms``, if there are any.
    """
    size, total, product = len(sums), 0.0, 1.0
    filtered, scale = np.zeros(size + 1), np.empty(size)
    for t in range(size):
        prior = chances[t, 0] + filtered[t] * (chances[t, 1] - chances[t, 0])
        scale[t] = (1 - prior) * sums[t, 0] + prior * sums[t, 1]
        filtered[t + 1], product = prior * sums[t, 1] / scale[t], product * scale[t]
        if product < 1e-100:
            total, product = total + math.log(product), 1.0
    proba, pulls, bad = np.empty(size), np.empty((size, 2)), np.zeros(size, np.bool_)
    after_good = after_bad = 1.0
    for t in range(size - 1, -1, -1):
        proba[t] = min(filtered[t + 1] * after_bad, 1.0)
        if_good, if_bad = sums[t, 0] * after_good / scale[t], sums[t, 1] * after_bad / scale[t]
        pulls[t, 0], pulls[t, 1] = (1 - filtered[t]) * (if_bad - if_good), filtered[t] * (if_bad - if_good)
        after_good = (1 - chances[t, 0]) * if_good + chances[t, 0] * if_bad
        after_bad = (1 - chances[t, 1]) * if_good + chances[t, 1] * if_bad
        if len(uniforms):
            good, own = 1 - filtered[t + 1], filtered[t + 1]
            if t + 1 < size:
                good *= chances[t + 1, 0] if bad[t + 1] else 1 - chances[t + 1, 0]
                own *= chances[t + 1, 1] if bad[t + 1] else 1 - chances[t + 1, 1]
            bad[t] = uniforms[t] * (good + own) < own
    return total + math.log(product), proba, pulls, bad


@compiled
def scores(kind: Array, order: Array, masses: Array, slopes: Array, sums: Array, proba: Array) -> tuple[Array, Array]:
    """The log likelihood's derivatives in the logs of the kinds' shares and variances, and of the rows' variances."""
    of_kinds, of_rows = np.zeros((2, SIGN + 1)), np.zeros(len(kind))
    for t, i in enumerate(order):
        good = (1 - proba[t]) / sums[t, 0] if sums[t, 0] > 0 else 0.0
        bad = proba[t] / sums[t, 1] if sums[t, 1] > 0 else 0.0
        for way in range(WAYS):
            share = masses[t, way] * (good if way < SPIKE else bad)
            of_kinds[0, kind[i, way]] += share
            of_kinds[1, kind[i, way]] += share * slopes[t, way]
            of_rows[i] += share * slopes[t, way]
    return of_kinds, of_rows


@compiled
def picked(masses: Array, bad: Array, uniforms: Array) -> Array:
    """For each row one of its bad ways or one of its good ones, in proportion to their masses."""
    chosen = np.empty(len(bad), np.intp)
    for t in range(len(bad)):
        way, stop = (SPIKE, WAYS) if bad[t] else (0, SPIKE)
        rest = uniforms[t] * masses[t, way:stop].sum() - masses[t, way]
        while rest >= 0 and way + 1 < stop:
            way += 1
            rest -= masses[t, way]
        chosen[t] = way
    return chosen
