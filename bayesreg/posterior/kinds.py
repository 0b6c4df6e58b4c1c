"""The ways in which each reading can have come about under `Faults`, and the sum over them given the curve."""

import math
from dataclasses import dataclass

import numpy as np

from bayesreg.compiled import compiled, inlined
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
    """One column a row, and one line for each of its ways: the kinds up to a code, and then its likeliest slips.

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
        kind = np.repeat(np.minimum(np.arange(WAYS, dtype=np.int8), DECIMAL)[:, None], len(near), axis=1).T
        factor, low, high, width, flicker = np.zeros((5, WAYS, len(near))).transpose(0, 2, 1)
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
        flicker[:] = (FLICKER * width) ** 2
        flicker[:, :WILD] = readings.flicker[:, None]
        return cls(kind.T, factor.T, low.T, high.T, width.T, flicker.T)

    def places(self, rows: Array, ways: Array) -> Array:
        """Where ``take`` finds these ways of these rows."""
        return ways * self.kind.shape[1] + rows

    @property
    def tables(self) -> tuple[Array, ...]:
        return self.kind, self.factor, self.low, self.high, self.width, self.flicker


def slips() -> tuple[Array, Array]:
    """The factors that restore a flipped sign or a slipped point, and each one's share of its kind."""
    powers = np.arange(1, len(POWER_SHARES) + 1)
    return np.r_[-1.0, 10.0**powers, 10.0**-powers], np.r_[1.0, POWER_SHARES, POWER_SHARES]


@inlined
def _decay(exponent: float) -> float:
    """exp, to 13 digits from −200 to 0 and constant beyond. Unlike `math.exp`, it is done for several rows at once."""
    z, value = min(max(exponent, -200.0), 0.0) / 1024, 1.0
    for order in range(10, 0, -1):
        value = 1 + value * z * (1 / order)
    for _ in range(10):
        value *= value
    return value


@compiled
def weighed(
    ways: tuple[Array, ...], f: Array, noise: Array, model: Array, sure: Array
) -> tuple[Array, Array, Array, Array]:
    """Each way's probability, given that the row is good or that it is bad, over exp(peak); the derivative of its log
    in the log of its noise variance; the peak; and the sums of the good ways and of the bad.

    ``model`` has the kinds' shares and their variance ratios. The ``sure`` rows are known to be good. A wild reading is
    always possible, so only they can have all their ways underflow, and the others' peak is 0.
    """
    (kind, factor, low, high, width, flicker), size = ways, len(f)
    masses, slopes, peaks, sums = np.empty((WAYS, size)), np.empty((WAYS, size)), np.zeros(size), np.zeros((2, size))
    for i in sure:
        peaks[i] = -math.inf
        for way in range(SPIKE):
            if model[0, way] > 0:
                variance = noise[i] * model[1, way] + flicker[0, i]
                span = width[0, i] if width[0, i] ** 2 < NARROW * variance else math.inf
                peaks[i] = max(peaks[i], interval(low[0, i] - f[i], high[0, i] - f[i], span, variance)[1])
    for way in range(WAYS):
        own, line, mass, slope = min(way, DECIMAL), 0 if way < WILD else way, masses[way], slopes[way]
        share, ratio, sign_share, sign_ratio = model[0, own], model[1, own], model[0, SIGN], model[1, SIGN]
        kinds, factors, lows, highs = kind[line], factor[line], low[line], high[line]
        spans, flickers = width[line], flicker[line]
        reach, wide = REACH**2 if way >= DECIMAL else math.inf, 0
        if way in (WILD, CODE) or (way < WILD and share == 0):
            for i in range(size):
                mass[i], slope[i] = share * factors[i], 0.0
        else:
            for i in range(size):  # `interval` for the narrow ones, in a loop with no branches
                span, below, above, signed = spans[i], lows[i] - f[i], highs[i] - f[i], kinds[i] == SIGN
                scatter = noise[i] * (sign_ratio if signed else ratio)
                variance = scatter + flickers[i]
                prior = 0.0 if below * above > reach * variance else (sign_share if signed else share) * factors[i]
                inverse, narrow = 1 / (variance + span * span * (1 / 12)), span * span < NARROW * variance
                square = 0.25 * (below + above) ** 2 * inverse
                density = span * math.sqrt(inverse * (0.5 / math.pi)) * _decay(-0.5 * square - peaks[i])
                mass[i] = prior * density if narrow else prior
                slope[i] = 0.5 * scatter * inverse * (square - 1) if narrow else math.inf
                wide += not narrow
        for i in range(size if wide else 0):
            if slope[i] == math.inf:
                slope[i] = 0.0
                if mass[i] > 0:
                    scatter = noise[i] * model[1, kind[way, i]]
                    part, exponent, pull, bend = interval(
                        lows[i] - f[i], highs[i] - f[i], math.inf, scatter + flickers[i]
                    )
                    mass[i] *= part * _decay(exponent - peaks[i]) if exponent < peaks[i] else part
                    slope[i] = 0.5 * scatter * (pull * pull - bend)
        total = sums[int(way >= SPIKE)]
        for i in range(size):
            total[i] += mass[i]
    return masses, slopes, peaks, sums


@compiled
def smoothed(
    sums: Array, order: Array, table: Array, places: Array, uniforms: Array
) -> tuple[float, Array, Array, Array]:
    """The forward–backward algorithm on which of the rows in this order are bad; the others are taken to be. A row's
    ``places`` are those in the ``table`` of its chances after a good row and after a bad one.

    Returns the log of the sum over all patterns; each row's probability; the derivative of that log in the ``table``;
    and a pattern that is drawn with the ``uniforms``, if there are any.
    """
    size, total, product, now = len(order), 0.0, 1.0, 0.0
    filtered, scale = np.zeros(size + 1), np.empty(size)
    for t, i in enumerate(order):
        first, change = table[places[i, 0]], table[places[i, 1]] - table[places[i, 0]]
        prior = first + now * change if change else first
        both = (1 - prior) * sums[0, i] + prior * sums[1, i]
        now, product = prior * sums[1, i] / both, product * both
        filtered[t + 1], scale[t] = now, 1 / both
        if product < 1e-100:
            total, product = total + math.log(product), 1.0
    proba, pulls, bad = np.ones(len(places)), np.zeros((2, len(table))), np.ones(len(places), np.bool_)
    after_good = after_bad = next_if_good = next_if_bad = 1.0
    for t in range(size - 1, -1, -1):
        i = order[t]
        first, again, proba[i] = table[places[i, 0]], table[places[i, 1]], min(filtered[t + 1] * after_bad, 1.0)
        if_good, if_bad = sums[0, i] * scale[t] * after_good, sums[1, i] * scale[t] * after_bad
        pulls[0, places[i, 0]] += (1 - filtered[t]) * (if_bad - if_good)
        pulls[1, places[i, 1]] += filtered[t] * (if_bad - if_good)
        after_good, after_bad = (1 - first) * if_good + first * if_bad, (1 - again) * if_good + again * if_bad
        if len(uniforms):
            good, own = (1 - filtered[t + 1]) * next_if_good, filtered[t + 1] * next_if_bad
            bad[i] = uniforms[t] * (good + own) < own
            next_if_good, next_if_bad = (first, again) if bad[i] else (1 - first, 1 - again)
    return total + math.log(product), proba, pulls[0] + pulls[1], bad


@compiled
def scores(kind: Array, held: Array, masses: Array, slopes: Array, sums: Array, proba: Array) -> tuple[Array, Array]:
    """The log likelihood's derivatives in the logs of the kinds' shares and variances, and of the rows' variances."""
    size = len(held)
    of_kinds, of_rows, pulls = np.zeros((2, SIGN + 1)), np.zeros(size), np.empty((2, size))
    for i in range(size):
        pulls[0, i] = (1 - proba[i]) / sums[0, i] if sums[0, i] > 0 else 0.0
        pulls[1, i] = proba[i] / sums[1, i] if sums[1, i] > 0 and not held[i] else 0.0
    for way in range(WAYS):
        kinds, mass, slope, pull = kind[way], masses[way], slopes[way], pulls[int(way >= SPIKE)]
        count = spread = sign_count = sign_spread = 0.0
        for i in range(size):
            share, signed = mass[i] * pull[i], 1.0 if kinds[i] == SIGN else 0.0
            count, spread = count + (1 - signed) * share, spread + (1 - signed) * share * slope[i]
            sign_count, sign_spread = sign_count + signed * share, sign_spread + signed * share * slope[i]
            of_rows[i] += share * slope[i]
        for line, (plain, of_sign) in enumerate(((count, sign_count), (spread, sign_spread))):
            of_kinds[line, min(way, DECIMAL)] += plain
            of_kinds[line, SIGN] += of_sign
    return of_kinds, of_rows


@compiled
def picked(masses: Array, rows: Array, bad: Array, uniforms: Array) -> Array:
    """For each of the rows one of its bad ways or one of its good ones, in proportion to their masses."""
    chosen = np.empty(len(rows), np.intp)
    for t, i in enumerate(rows):
        (way, stop), total = (SPIKE, WAYS) if bad[t] else (0, SPIKE), 0.0
        for other in range(way, stop):
            total += masses[other, i]
        rest = uniforms[t] * total - masses[way, i]
        while rest >= 0 and way + 1 < stop:
            way += 1
            rest -= masses[way, i]
        chosen[t] = way
    return chosen
