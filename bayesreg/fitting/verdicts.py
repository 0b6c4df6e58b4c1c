"""Learning from a person's verdicts: whether a departure from the curve is real depends on how it looks.

The readings alone cannot tell a real peak from a fault of the same shape. So each departure is a fault with a
probability that has a Beta prior, and that the checked departures of its like update.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.problem import Problem
from bayesreg.linalg.curve import chunks
from bayesreg.model.response import Response
from bayesreg.terms import Array

PRIOR_FAULTS = 0.5  # checked rows that the belief that a departure is a fault is worth
LIKENESS = 0.3  # the sd of the log of the ratio of two like departures


@dataclass(frozen=True)
class Departures:
    """Rows as a fit sees them that has not been told of any good one. One entry a row, in y's units."""

    values: Array
    expected: Array
    held: Array
    """Whether the value is a code or is stuck."""
    proba: Array

    @classmethod
    def of(cls, problem: Problem, values: Array, fitted: Array, events: Events | None, proba: Array) -> "Departures":
        held = np.zeros(len(proba), dtype=bool) if events is None else events.stuck > 0.5
        if problem.recording:
            held |= problem.recording.code_shares(values) > 0
        return cls(values, problem.response.inverse(fitted + problem.offset), held, proba)

    def take(self, rows: Array | slice) -> "Departures":
        return Departures(*(column[rows] for column in vars(self).values()))

    def _support(self, checked: "Departures", response: Response) -> Array:
        """For each of these, how many of the checked ones are its like.

        A code, a held value or one that the scale cannot hold is like the same value. Any other departure is like those
        of its sign and about its size.
        """
        out = np.zeros(len(self.values))
        with np.errstate(all="ignore"):
            own, others = (
                np.where(one.held, np.nan, response.forward(one.values) - response.forward(one.expected))
                for one in (self, checked)
            )
            for part in chunks(len(out), len(others) + 1):
                alike = np.nan_to_num(np.exp(-0.5 * (np.log(own[part, None] / others) / LIKENESS) ** 2))
                sized = np.isfinite(own[part, None] + others)
                out[part] = np.where(sized, alike, self.values[part, None] == checked.values).sum(axis=1)
        return out

    def given(self, checked: "Departures", response: Response) -> Array:
        """The probabilities, in which the flagged rows that are the like of real departures are cleared."""
        proba, rows = self.proba.copy(), np.flatnonzero(self.proba > 0.5)
        real, bad = (self.take(rows)._support(checked.take(checked.proba == own), response) for own in (0, 1))
        lower = proba[rows] * (PRIOR_FAULTS + bad) / (PRIOR_FAULTS + bad + real)
        proba[rows] = np.where(lower < 0.5, lower, proba[rows])
        return proba


@dataclass(frozen=True)
class Lesson:
    checked: Departures | None
    """The departures that a person has checked, each with the probability 0 or 1."""
    known: Array
    """The verdicts, and more rows that are to be fitted as good."""
    cleared: Array
    proba: Array
    """Of those rows."""
    overruled: bool
    """Whether any of the rows is a departure and is known to be good."""


type Unaided = Callable[[Array | None], tuple[Departures, Response, Array | None]]
"""Judges the rows under some verdicts. It also gives the scale of y and, for a series, the rows in their order."""


def lesson(known: Array | None, earlier: Departures | None, unaided: Unaided) -> Lesson | None:
    """What these verdicts, and the departures that were checked ``earlier``, say of the rows; None if nothing."""
    if earlier is None and (known is None or not np.any(known == 0)):
        return None
    rows, response, order = unaided(None if known is None else np.where(known == 0, np.nan, known))
    flagged, known = rows.proba > 0.5, np.full(len(rows.proba), np.nan) if known is None else known
    checked = replace(rows, proba=known).take(flagged & (known >= 0))
    overruled = bool(np.any(checked.proba == 0))
    if earlier:
        checked = Departures(*map(np.concatenate, zip(vars(earlier).values(), vars(checked).values(), strict=True)))
    proba = np.where(np.isnan(known), rows.given(checked, response), known)
    good = flagged & (proba < 0.5)
    if order is not None:  # the return from a real peak is real too, or the rows up to the next could pass for a shift
        real = np.r_[False, good[order], False]
        good[order] |= (real[:-2] | real[2:]) & ~flagged[order]
    cleared, remembered = good & np.isnan(known), checked if np.any(checked.proba == 0) else None
    return Lesson(remembered, np.where(cleared, 0.0, known), np.flatnonzero(cleared), proba[cleared], overruled)
