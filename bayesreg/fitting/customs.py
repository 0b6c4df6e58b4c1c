"""A value that very many rows have may be customary: it is written whatever the curve says, as 0 is for the hours of
people without a job. That is a hurdle model, and its rival is that the rows were censored or rounded to the value."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.problem import Rows
from bayesreg.fitting.result import Fit
from bayesreg.fitting.tails import MANY_FLAGS
from bayesreg.model.jitter import unjittered
from bayesreg.model.recording import FEW_VALUES, Recording
from bayesreg.noise import Faults

COMMON = 0.15  # of the rows
OTHERS = 0.25  # the least share of the other rows. Fewer are a constant's exceptions, and not the curve
APART = 2.0  # spreads of the other rows


def proposed(rows: Rows, fit: Fit) -> Recording | None:
    """The record with such values, if the fit may have been misled by them: they lie apart from the others, which
    widens the noise, or they narrow it so that many others are flagged. Zeros that are too many to be faults count."""
    if not (isinstance(noise := fit.model.noise, Faults) and (recording := fit.problem.recording)):
        return None
    y = unjittered(rows.y, recording.digits)
    zeros = (y == 0) & noise.saturated
    flagged = (fit.proba > 0.5) & ~zeros
    values, counts = np.unique(y[zeros | ~flagged & np.isin(y, list(recording.heaps))], return_counts=True)
    values = values[counts > COMMON * len(y)]
    others = y[~np.isin(y, values)]
    if not len(values) or len(others) < OTHERS * len(y) or len(np.unique(others)) < FEW_VALUES:
        return None
    other = Recording.of(others, digits=recording.digits)
    crowded, apart = flagged.mean() > MANY_FLAGS, np.abs(values - other.centre).max() > APART * other.spread
    if not (2 * counts.max() <= len(y) if crowded else apart):  # a constant with spikes is no hurdle
        return None
    return replace(other, customs={value: float(np.mean(y == value)) for value in values.tolist()})
