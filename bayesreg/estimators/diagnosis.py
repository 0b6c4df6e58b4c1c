"""What went wrong in each suspect row: its most probable kind of fault, and the value that a slip hides."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesreg.estimators import digits
from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table
from bayesreg.model import likelihood
from bayesreg.model.likelihood import Sites
from bayesreg.model.readings import Readings
from bayesreg.model.recording import Recording
from bayesreg.noise import Faults
from bayesreg.noise.faults import CODE, DECIMAL, SPIKE
from bayesreg.reports.events import Lineup
from bayesreg.reports.flags import DOUBTFUL
from bayesreg.terms import Array

CLEARLY = 0.5  # the probability, given that the row is bad, that a kind needs for its name to replace "spike"
FAMILIAR_SHARE = 0.05  # of the codes, for each of those that loggers and surveys write, even if it appears only once
TAIL, TAIL_SHARE = 2.5, 0.15  # a slip may hide a good value from the tails: how much wider they are, and how common
LEAST_RUN = 3  # rows; two neighbours are often bad by chance
ALIKE = 0.9  # the share of a run's rows, or of a code's, that must have slipped in one way for that to explain them
AGAINST_SHIFT = 3.0  # prior log odds
AGAINST_NEAR_ZERO = 4.0
STEPS = 8  # of learning how common each kind is


@dataclass(frozen=True)
class Suspects:
    """The rows that could be flagged, with the curve's mean and variance and the factor on the noise sd at each."""

    y: Array
    censored: Array | None
    proba: Array
    mean: Array
    variance: Array
    scales: Array

    def judged(self, readings: Readings, noise: Faults, widened: float = 1.0) -> Sites:
        """Given that they are bad. ``widened`` multiplies a good row's sd, but not a spike's."""
        noise, variance = noise.replace(beta1=noise.beta1 / widened**2), self.variance * widened**2
        return likelihood.judge(readings, noise, self.mean, variance, self.scales, np.ones(len(self.y)))


def diagnosed(
    fit: Fit, table: Table, proba: Array, scales: Array, lineup: Lineup, positions: Array | None
) -> tuple[Array, Array]:
    """For each row that could be flagged, its fault if it is one; and its restored value, or NaN if none can be had.

    ``positions`` are the rows' places in the fit, or None if they are new. ``scales`` are the factors on the noise sd.
    """
    faults, rows = np.full(len(proba), "", dtype="U7"), np.flatnonzero(proba >= DOUBTFUL)
    factors, (residuals, restored) = np.ones(len(proba)), np.full((2, len(proba)), np.nan)
    if not len(rows):
        return faults, restored
    X, censored = table.X[rows], None if table.censored is None else table.censored[rows]
    mean = fit.curve.mean(X) + fit.problem.offset
    suspects = Suspects(table.y[rows], censored, proba[rows], mean, fit.curve.variance(X), scales[rows])
    coded, factors[rows] = _alone(fit, suspects)
    faults[rows] = np.select([coded, factors[rows] < 0, factors[rows] != 1], ["code", "sign", "decimal"], "spike")

    residuals[rows] = (fit.problem.response.forward(suspects.y) - mean) / (fit.model.noise.good_sd * suspects.scales)
    shifted, stuck = _runs(fit, table.y, proba, residuals, lineup, positions)
    shifted &= faults != "code"
    for run in lineup.runs(shifted, 1) if lineup.in_turn else ():
        if len(run) == 1 or factors[run[0]] != 1 and np.mean(factors[run] == factors[run[0]]) >= ALIKE:
            shifted[run] = False
    faults[shifted], faults[stuck & (faults != "code")] = "shift", "stuck"
    for run in lineup.runs(stuck & (faults == "code"), LEAST_RUN):  # a code comes back, or is one that is known
        value = table.y[run[:1]]
        if np.sum(table.y == value) == len(run) and not digits.familiar_codes(value)[0]:
            faults[run] = "stuck"

    slipped = np.isin(faults, ["decimal", "sign"])
    restored[slipped] = digits.restored(table.y[slipped], factors[slipped])
    return faults, restored


def _alone(fit: Fit, suspects: Suspects) -> tuple[Array, Array]:
    """Taking each row on its own: whether it is a code, and the factor that restores it, or 1 if it is no slip."""
    problem, y, familiar = fit.problem, suspects.y, digits.familiar_codes(suspects.y)
    fitted_y = problem.readings.y if problem.readings else problem.in_units(problem.y + problem.offset)
    recording = problem.recording or Recording.of(fitted_y)
    readings = Readings.of(y, suspects.censored, recording, problem.response)
    readings = replace(readings, code=np.maximum(readings.code, FAMILIAR_SHARE * familiar))
    noise = _kinds_of_noise(fit, suspects, readings)
    coded = suspects.judged(readings, noise).shares[CODE] > CLEARLY

    # A slip can leave a value that is finer than the table's rounding, or that falls on a floor or a ceiling. So it is
    # weighed as an exact value, and the rounding goes into the variance.
    exact = Recording(recording.centre, recording.spread, finest=1e-9 * recording.spread)
    readings = Readings.of(y, suspects.censored, exact, problem.response)
    slopes = np.exp(np.nan_to_num(problem.response.log_slope(problem.in_units(suspects.mean)), posinf=0.0))
    suspects = replace(suspects, variance=suspects.variance + (recording.step * slopes) ** 2 / 12)
    near, far = (suspects.judged(readings, noise, widened) for widened in (1.0, TAIL))
    odds = np.logaddexp(np.log1p(-TAIL_SHARE) + _slip_log_odds(near), np.log(TAIL_SHARE) + _slip_log_odds(far))
    factors = np.where(near.factor != 1, near.factor, far.factor)
    tried = factors != 1
    good = fitted_y[fit.proba < 0.5]
    odds[tried] += np.log(digits.slip_odds(y[tried], factors[tried], good))
    if problem.response.name in ("identity", "asinh") and np.any(good < 0):
        # Where a good value could be 0, some power of ten brings any reading near enough, which proves little.
        odds -= AGAINST_NEAR_ZERO * (
            suspects.mean**2 < 9 * (suspects.variance + (noise.good_sd * suspects.scales) ** 2)
        )
    slipped = tried & (expit(odds) > CLEARLY)
    # A value that is repeated far from all others passes for a code, but equal values that slip alike do that too.
    coded &= familiar | (pd.Series(slipped).groupby(y).transform("mean").to_numpy() < ALIKE)
    return coded, np.where(slipped & ~coded, factors, 1.0)


def _slip_log_odds(sites: Sites) -> Array:
    shares = sites.shares.astype(float) + 1e-30
    return np.log(shares[DECIMAL:].sum(axis=0) / shares[SPIKE:CODE].sum(axis=0))


def _kinds_of_noise(fit: Fit, suspects: Suspects, readings: Readings) -> Faults:
    """The fit's noise model or, if that knows no kinds of fault, one whose shares are learned from the suspects."""
    if isinstance(noise := fit.model.noise, Faults):
        return noise
    sd, proba = max(noise.good_sd, 1e-12 * fit.problem.spread), suspects.proba
    noise = Faults(0.05, 0.5 / sd**2, tails=0.1, leverage=1.0).bind(fit.problem.spread, sd)
    for _ in range(STEPS):
        sites = suspects.judged(readings, noise)
        noise = noise.stepped(sites.shares * proba, sites.squares * proba, np.zeros(len(proba), dtype=bool), 0.0)
    return noise


def _runs(
    fit: Fit, y: Array, proba: Array, residuals: Array, lineup: Lineup, positions: Array | None
) -> tuple[Array, Array]:
    """Which rows are in a shifted stretch, and which are stuck. Where the fit has no runs, the flags show them."""
    (shifted, stuck), events = np.zeros((2, len(y)), dtype=bool), fit.events if positions is not None else None
    if events:
        in_run = (events.run[positions] > 0.5 * fit.proba[positions]) & (proba >= DOUBTFUL)
        kinds = np.argmax([own[positions] for own in (events.shifted, events.stuck, events.erratic)], axis=0)
        shifted, stuck = in_run & (kinds == 0), in_run & (kinds == 1)
    for run in lineup.runs(proba > 0.5, LEAST_RUN) if lineup.in_turn else ():
        same = np.diff(y[run]) == 0
        stuck[run] |= np.convolve(same[1:] & same[:-1], np.ones(LEAST_RUN)) > 0
        shifted[run] |= not events and _shifts(residuals[run])
    return shifted, stuck


def _shifts(residuals: Array) -> bool:
    """Whether neighbours with these residuals, in noise sds, more probably share one offset than have one each."""
    residuals = np.clip(residuals[np.isfinite(residuals)], -1e100, 1e100)
    if len(residuals) < LEAST_RUN:
        return False
    size = max(float(np.sqrt(np.mean(residuals**2))), 1.0)
    # The offset may wander, by Cauchy steps as wide as the noise or as a twentieth of itself.
    wander = max(np.sqrt(2), size / 20)
    together = -np.log(np.pi * wander * (1 + (np.diff(residuals) / wander) ** 2))
    apart = -0.5 * (residuals[1:] / size) ** 2 - np.log(np.sqrt(2 * np.pi) * size)
    return bool(np.sum(together - apart) > min(AGAINST_SHIFT, len(residuals) - 1))
