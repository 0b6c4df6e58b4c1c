"""What went wrong in each suspect row: its most probable kind of fault, and the value that a slip hides."""

import re
from dataclasses import replace

import numpy as np

from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table
from bayesreg.model import likelihood
from bayesreg.model.likelihood import CODE, DECIMAL, SIGN, SPIKE, Sites
from bayesreg.model.readings import Readings
from bayesreg.model.recording import Recording
from bayesreg.noise import Faults
from bayesreg.reports.events import Lineup
from bayesreg.reports.flags import DOUBTFUL
from bayesreg.terms import Array

CLEARLY = 0.5  # the probability, given that the row is bad, that a kind needs for its name to replace "spike"
CUSTOMARY = re.compile(r"0|-?9{3,}(\.9+)?|-99(\.9+)?|99\.9+|-9\.9{2,}|-?(7777|8888|32767|32768)|65535")
CUSTOMARY_SHARE = 0.05  # of the codes, for each of those that loggers and surveys write, even if it appears only once
LEAST_RUN = 3  # rows; two neighbours are often bad by chance
ALIKE = 0.9  # the share of a run's rows that must have slipped in one way for that to explain the run
AGAINST_SHIFT = 3.0  # prior log odds
STEPS = 8  # of learning how common each kind is


def diagnosed(
    fit: Fit, table: Table, proba: Array, scales: Array, lineup: Lineup, positions: Array | None
) -> tuple[Array, Array]:
    """For each row that could be flagged, its fault if it is one; and its restored value, or NaN if none can be had.

    ``positions`` are the rows' places in the fit, or None if they are new. ``scales`` are the factors on the noise sd.
    """
    faults, restored = np.full(len(proba), "", dtype="U7"), np.full(len(proba), np.nan)
    rows = np.flatnonzero(proba >= DOUBTFUL)
    if not len(rows):
        return faults, restored
    problem, y, own = fit.problem, table.y[rows], None if positions is None else positions[rows]
    mean, variance = fit.curve.mean(table.X[rows]) + problem.offset, fit.curve.variance(table.X[rows])
    recording = problem.recording or Recording.of(problem.in_units(problem.y + problem.offset))
    readings = Readings.of(y, None if table.censored is None else table.censored[rows], recording, problem.response)
    readings = replace(readings, code=np.maximum(readings.code, CUSTOMARY_SHARE * _customary(y)))
    shares, factor = _kinds(fit, _judged(fit, readings, mean, variance, scales[rows], proba[rows]), own)
    kinds = [shares[kind] > CLEARLY for kind in (CODE, DECIMAL, SIGN)]
    faults[rows], factors = np.select(kinds, ["code", "decimal", "sign"], "spike"), np.ones(len(proba))
    factors[rows] = np.where(kinds[1] | kinds[2], factor, 1.0)

    residuals = np.full(len(proba), np.nan)
    residuals[rows] = (readings.centres - mean) / (fit.model.noise.good_sd * scales[rows])
    shifted, stuck = _runs(fit, table.y, proba, residuals, lineup, positions)
    shifted &= faults != "code"
    for run in lineup.runs(shifted, 1) if lineup.in_turn else ():
        if len(run) == 1 or factors[run[0]] != 1 and np.mean(factors[run] == factors[run[0]]) >= ALIKE:
            shifted[run] = False
    faults[shifted], faults[stuck & (faults != "code")] = "shift", "stuck"

    slipped = np.isin(faults, ["decimal", "sign"])
    # By way of its digits, so that 12.3 × 0.1 is the 1.23 that was meant and not the float beside it.
    restored[slipped] = [float(f"{value:.15g}") for value in (table.y * factors)[slipped]]
    return faults, restored


def _runs(
    fit: Fit, y: Array, proba: Array, residuals: Array, lineup: Lineup, positions: Array | None
) -> tuple[Array, Array]:
    """Which rows are in a shifted stretch, and which are stuck. Where the fit has no word on runs, the flags show them."""
    (shifted, stuck), events = np.zeros((2, len(y)), dtype=bool), fit.events if positions is not None else None
    if events:
        in_run = ((events.shifted + events.stuck)[positions] > 0.5 * fit.proba[positions]) & (proba >= DOUBTFUL)
        stuck = in_run & (events.stuck > events.shifted)[positions]
        shifted = in_run & ~stuck
    elif positions is not None:
        stuck = np.isin(positions, fit.stuck) & (proba >= DOUBTFUL)
    for run in lineup.runs(proba > 0.5, LEAST_RUN) if lineup.in_turn else ():
        same = np.diff(y[run]) == 0
        stuck[run] |= np.convolve(same[1:] & same[:-1], np.ones(LEAST_RUN)) > 0
        shifted[run] |= not events and _shifts(residuals[run])
    return shifted, stuck


def _customary(y: Array) -> Array:
    values, owners = np.unique(y, return_inverse=True)
    return np.array([bool(CUSTOMARY.fullmatch(f"{value:z.10g}")) for value in values])[owners]


def _kinds(fit: Fit, sites: Sites, positions: Array | None) -> tuple[Array, Array]:
    """The probability of each kind, given that the row is bad, and the restoring factors.

    A fit's own sites come first: they judge a row by the curve without it, so that a slip cannot vouch for itself.
    """
    if positions is None or fit.sites is None:
        return sites.shares, sites.factor
    own = fit.sites.shares[:, positions].astype(float)
    bad = own[SPIKE:].sum(axis=0)
    judged = (bad > 0) & (sites.shares[CODE] <= CLEARLY)  # the fit knows only the codes that are repeated
    shares = np.where(judged, own / np.maximum(bad, 1e-300), sites.shares)
    return shares, np.where(judged, fit.sites.factor[positions], sites.factor)


def _judged(fit: Fit, readings: Readings, mean: Array, variance: Array, scales: Array, proba: Array) -> Sites:
    """The rows' kinds, given that they are bad. Under a noise model that knows no kinds, their shares are learned."""
    noise, bad, steps = fit.model.noise, np.ones(len(mean)), 0
    if not isinstance(noise, Faults):
        sd = max(noise.good_sd, 1e-12 * fit.problem.spread)
        noise, steps = Faults(0.05, 0.5 / sd**2, tails=0.1, leverage=1.0).bind(fit.problem.spread, sd), STEPS
    sites = likelihood.judge(readings, noise, mean, variance, scales, bad)
    for _ in range(steps):
        noise = noise.stepped(sites.shares * proba, sites.squares * proba, bad == 0, 0.0)
        sites = likelihood.judge(readings, noise, mean, variance, scales, bad)
    return sites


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
