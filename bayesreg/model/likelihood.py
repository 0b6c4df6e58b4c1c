"""The probability of a reading, given a Gaussian belief about the curve at its row, summed over the kinds of row."""

import math
from dataclasses import dataclass

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.model.readings import FLICKER, Readings
from bayesreg.noise.faults import CODE, DECIMAL, KINDS, POWER_SHARES, RIPPLE, SIGN, SPIKE, WILD, Faults
from bayesreg.terms import Array

_ROOT, _LOG, _LOGIT, _ASINH = 1, 2, 3, 4
_SCALES = {"identity": 0, "sqrt": _ROOT, "log": _LOG, "count": _LOG, "logit": _LOGIT, "asinh": _ASINH}
_DENSITY = 1 / math.sqrt(2 * math.pi)


@compiled
def interval(low: float, high: float, width: float, variance: float) -> tuple[float, float, float, float]:
    """P(low < z < high) for z ~ Normal(0, variance), as factor·exp(exponent); then the first derivative of its log in
    z's mean, and minus the second."""
    if width * width < variance:  # the density at the middle is then right to a part in a hundred, out to three sds
        inverse, middle = 1 / (variance + width * width / 12), 0.5 * (low + high)
        return _DENSITY * width * math.sqrt(inverse), -0.5 * middle * middle * inverse, middle * inverse, inverse
    sd, sign = math.sqrt(variance), 1.0 if low + high > 0 else -1.0
    near, far = (low / sd, high / sd) if sign > 0 else (-high / sd, -low / sd)
    if near > 8:  # Mills's ratio
        pull = near + 1 / near
        return _DENSITY / pull, -0.5 * near * near, sign * pull / sd, (1 - 1 / (near * near)) / variance
    mass, at_near = 0.5 * math.erfc(near / math.sqrt(2)), _DENSITY * math.exp(-0.5 * near * near)
    pull, bend = at_near, near * at_near
    if far < near + 9 or far < 7:
        at_far = _DENSITY * math.exp(-0.5 * far * far)
        mass, pull, bend = mass - 0.5 * math.erfc(far / math.sqrt(2)), pull - at_far, bend - far * at_far
    pull /= mass
    return mass, 0.0, sign * pull / sd, min(max(pull * pull - bend / mass, 0.0), 1.0) / variance


@compiled
def _restored(y: float, z: float, scale: int, shift: float, top: float, centre: float) -> tuple[float, float, float]:
    """The factor, −1 or a power of ten, that brings y nearest to the curve at z; and g and g′ at that value."""
    if scale == _LOGIT:
        expected = (top + 2 * shift) / (1 + math.exp(-z)) - shift
    elif scale == _ASINH:
        expected = centre + shift * math.sinh(z)
    else:
        expected = max(math.exp(z) - shift, 0.0) if scale == _LOG else max(z, 0.0) ** 2 if scale == _ROOT else z
    ratio = expected / y
    if not 1e-9 < abs(ratio) < 1e9:
        return 1.0, 0.0, 0.0
    power = math.log10(abs(ratio))
    factor = -1.0 if ratio < 0 else 10.0 ** (max(round(power), 1) if power > 0 else min(round(power), -1))
    y *= factor
    if scale == _LOGIT:
        if y >= top:
            return 1.0, 0.0, 0.0
        return factor, math.log((y + shift) / (top - y + shift)), 1 / (y + shift) + 1 / (top - y + shift)
    if scale == _ASINH:
        return factor, math.asinh((y - centre) / shift), 1 / math.hypot(y - centre, shift)
    if scale == _LOG:
        return factor, math.log(y + shift), 1 / (y + shift)
    return (factor, math.sqrt(y), 0.5 / math.sqrt(y)) if scale == _ROOT else (factor, y, 1.0)


@compiled
def _judge(
    rows: tuple[Array, ...],
    mean: Array,
    variance: Array,
    noise: Array,
    prior: Array,
    shares: Array,
    ratios: Array,
    response: tuple[int, float, float, float, float],
    out: Array,
    kinds: Array,
) -> None:
    y, low, high, width, flicker, step, wild, code = rows
    scale, shift, top, centre, offset = response
    factors, exponents, pulls, bends, sizes = np.zeros((5, len(KINDS)))
    for i in range(len(y)):
        m, v, good, bad = mean[i], variance[i], 1 - prior[i], prior[i]
        if width[i] == 0:
            good, bad = 0.0, bad or 1.0  # no good row gives this reading, whatever a person has said
        factors[:] = 0.0
        for k in range(SPIKE + 1):
            share = shares[k] * (bad if k == SPIKE else good)
            if share > 0 and width[i] > 0:
                sizes[k] = noise[i] * ratios[k]
                own = interval(low[i] - m, high[i] - m, width[i], v + sizes[k] + flicker[i])
                factors[k], exponents[k], pulls[k], bends[k] = share * own[0], own[1], own[2], own[3]
        factors[WILD], factors[CODE] = bad * shares[WILD] * wild[i], bad * shares[CODE] * code[i]
        factor = 1.0
        # A row within one sd of the curve is not tried as a slip: the chance is negligible, and the sum is slow.
        if bad > 0 and abs(y[i]) > step[i] / 2 and width[i] < math.inf and (good == 0 or pulls[0] ** 2 > bends[0]):
            factor, z, slope = _restored(y[i], m + offset, scale, shift, top, centre)
            if factor != 1:
                k, span, z = SIGN if factor < 0 else DECIMAL, step[i] * abs(factor) * slope, z - offset - m
                share = 1.0 if factor < 0 else POWER_SHARES[round(abs(math.log10(factor))) - 1]
                own = interval(z - span / 2, z + span / 2, span, v + noise[i] * ratios[k] + (FLICKER * span) ** 2)
                factors[k], exponents[k], pulls[k], bends[k] = bad * shares[k] * share * own[0], own[1], own[2], own[3]
        peak = -math.inf
        for k in range(len(KINDS)):
            if factors[k] > 0:
                peak = max(peak, exponents[k])
        total = pull = bend = observed = expected = proba = 0.0
        for k in range(len(KINDS)):
            if factors[k] > 0:
                factors[k] *= math.exp(max(exponents[k] - peak, -200.0))
                total += factors[k]
        for k in range(len(KINDS)):
            share = kinds[k, i] = factors[k] / total
            pull += share * pulls[k]
            bend += share * bends[k]
            if k < RIPPLE:
                observed += share * sizes[k] * pulls[k] ** 2
                expected += share * sizes[k] * bends[k]
            elif k >= SPIKE:
                proba += share
        out[0, i], out[3, i] = min(proba, 1.0), peak + math.log(total)
        out[1, i] = bend / max(1 - bend * v, 1e-12)
        out[2, i] = m + pull / bend if bend > 1e-100 * abs(pull) ** 2 and bend > 0 else m
        out[4, i], out[5, i], out[8, i] = observed, expected, factor
        out[6, i] = kinds[SPIKE, i] * sizes[SPIKE] * pulls[SPIKE] ** 2
        out[7, i] = kinds[SPIKE, i] * sizes[SPIKE] * bends[SPIKE]


@dataclass(frozen=True)
class Sites:
    """The site update of expectation propagation, one entry a row: the Gaussian observation, of precision ``weight`` at
    ``target``, that pulls on the curve as the reading does."""

    proba: Array
    weight: Array
    target: Array
    log_density: Array
    squares: Array
    """Four rows. The first less the second is the derivative of ``log_density`` in the log of the good rows' sd, and
    the third less the fourth that in the log of the spikes' sd."""
    factor: Array
    """What would restore the reading, if it is a slip or a flipped sign."""
    shares: Array
    """The probability of each of `KINDS`, with shape (kinds, rows)."""


def judge(
    readings: Readings, noise: Faults, mean: Array, variance: Array, scales: Array | float, prior: Array
) -> Sites:
    """``mean`` and ``variance`` describe the curve fitted without each row; ``prior`` is its chance of being bad."""
    response, size = readings.response, len(mean)
    rows: tuple[Array, ...] = (readings.y, readings.low, readings.high, readings.width, readings.flicker)
    rows += (readings.step, readings.wild, readings.code)
    shift, top, centre, offset = map(float, (response.shift, response.high, response.centre, readings.offset))
    scale = (_SCALES[response.name], shift, top, centre, offset)
    out, kinds = np.empty((9, size)), np.empty((len(KINDS), size), dtype=np.float32)
    variances, ratios = np.full(size, 0.5 / noise.beta1) * scales**2, np.array(noise.variance_ratios(), dtype=float)
    _judge(rows, mean, np.maximum(variance, 0.0), variances, prior, noise.shares(), ratios, scale, out, kinds)
    out[0, readings.customary] = 0.0
    return Sites(out[0], out[1], out[2], out[3], out[4:8], out[8], kinds)
