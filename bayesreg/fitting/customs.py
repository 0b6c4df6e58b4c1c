"""A value that very many rows have may be customary: it is written whatever the curve says, as 0 is for the hours of
people without a job. That is a hurdle model, and its rival is that the rows were censored or rounded to the value."""

from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from bayesreg.fitting.problem import Rows
from bayesreg.fitting.result import Fit
from bayesreg.fitting.tails import MANY_FLAGS
from bayesreg.model.jitter import unjittered
from bayesreg.model.recording import FEW_VALUES, PILE, Recording
from bayesreg.terms import Array

UNSEEN = 0.1  # the rows that a named value counts for if none has it
COMMON = 0.15  # of the rows
TOO_MANY = 1 / 3  # of the rows, to be single faults
OTHERS = 0.25  # the least share of the other rows. Fewer are a constant's exceptions, and not the curve
FORETOLD = 0.9  # the fit's chance for the median such row, beyond which its curve accounts for them
APART = 2.0  # spreads of the other rows


def recorded(y: Array, recording: Recording, values: Array) -> Recording:
    """The record in which these values are customary. It keeps the rounding, so that their evidence compares."""
    y = unjittered(y, recording.digits)
    if len(others := y[~np.isin(y, values)]) < PILE:
        raise ValueError(f"A curve needs {PILE} rows whose y is not customary, but there are {len(others)}.")
    shares = {
        value: float(max(np.sum(y == value), UNSEEN) / (len(y) + UNSEEN * len(values))) for value in values.tolist()
    }
    other = Recording.of(others, digits=recording.digits)
    heaps = other.heaps | dict(zip(shares, recording.widths(values).tolist(), strict=True))
    return replace(other, step=recording.step, finest=recording.finest, heaps=heaps, customs=shares)


def named(values: object, y: Array) -> Array:
    """The values that a user has called customary, as y has them if it was stored in single precision."""
    found = np.ravel(np.asarray(values))
    if found.dtype.kind not in "iuf" or not np.isfinite(found).all():
        raise ValueError(f"Faults: customary must be a list of values of y, such as [0]; got {values!r}.")
    single = found.astype(np.float32).astype(float)
    return np.unique(np.where(np.isin(single, y) & ~np.isin(found, y), single, found))


def proposed(rows: Rows, fit: Fit) -> Recording | None:
    """The record with such values, if they may have misled the fit: they lie apart from the others, which widens the
    noise, or they narrow it so that many others are flagged. So do a table's zeros, if too many are flagged."""
    if not (fit.sites and (recording := fit.problem.recording)):
        return None
    y = unjittered(rows.y, recording.digits)
    zeros = (y == 0) & (fit.proba > 0.5)
    zeros &= zeros.mean() > TOO_MANY and not (fit.events and fit.events.along)
    flagged = (fit.proba > 0.5) & ~zeros
    values, counts = np.unique(y[zeros | ~flagged & np.isin(y, list(recording.heaps))], return_counts=True)
    values = values[counts > COMMON * len(y)]
    values = values if rows.censored is None else np.setdiff1d(values, y[rows.censored != 0])
    others = y[~np.isin(y, values)]
    if not len(values) or len(others) < OTHERS * len(y) or len(np.unique(others)) < FEW_VALUES:
        return None
    other = recorded(rows.y, recording, values)
    apart = np.abs(values - other.centre).max() > APART * other.spread
    foretold = np.median(fit.sites.log_density[np.isin(y, values)]) > np.log(FORETOLD)
    return other if zeros.any() or not foretold and (apart or flagged.mean() > MANY_FLAGS) else None


def log_heaping(y: Array, recording: Recording, value: float) -> float:
    """The log probability that just these rows within a heap's interval were rounded to it. The likelihood leaves
    that out, as it is the same for every model of one record."""
    if value in (recording.floor, recording.ceiling) or value not in recording.heaps:
        return 0.0
    y = unjittered(y, recording.digits)
    at, within = np.sum(y == value), np.sum(np.abs(y - value) < recording.heaps[value] / 2)
    return float(xlogy(at, at / within) + xlogy(within - at, 1 - at / within))
