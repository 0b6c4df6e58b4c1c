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
from bayesreg.terms import Array

PRIOR_FAULTS = 0.5  # checked rows that the belief that a departure is a fault is worth
LIKENESS = 0.3  # the sd of the log of the ratio of two like departures


@dataclass(frozen=True)
class Departures:
    """Rows as a fit sees them that has not been told of any good one. One entry a row."""

    sizes: Array
    """From the curve, on the response's scale."""
    values: Array
    held: Array
    """Whether the value is a code or is stuck."""
    proba: Array

    @classmethod
    def of(cls, problem: Problem, fitted: Array, events: Events | None, proba: Array) -> "Departures":
        readings, held = problem.readings, np.zeros(len(proba), dtype=bool) if events is None else events.stuck > 0.5
        held |= readings is not None and (readings.code > 0) | (readings.width == 0)
        return cls(problem.y - fitted, readings.y if readings else problem.y, held, proba)

    def take(self, rows: Array | slice) -> "Departures":
        return Departures(*(column[rows] for column in vars(self).values()))

    def support(self, checked: "Departures") -> Array:
        """For each of these, how many of the checked ones are its like.

        A code or a held value is like the same value. Any other departure is like those of its sign and about its size.
        """
        out = np.zeros(len(self.sizes))
        for part in chunks(len(out), len(checked.sizes) + 1):
            with np.errstate(all="ignore"):
                ratios = np.log(self.sizes[part, None] / checked.sizes)
            alike, same = (
                np.nan_to_num(np.exp(-0.5 * (ratios / LIKENESS) ** 2)),
                self.values[part, None] == checked.values,
            )
            out[part] = np.where(self.held[part, None] | checked.held, same, alike).sum(axis=1)
        return out


@dataclass(frozen=True)
class Lesson:
    checked: Departures | None
    """The departures that a person has checked, each with the probability 0 or 1."""
    known: Array
    """The verdicts, in which the like of the real departures are good too."""
    cleared: Array
    proba: Array
    """Of those rows."""
    overruled: bool
    """Whether any of the rows is a departure and is known to be good."""


def lesson(
    known: Array | None, earlier: Departures | None, unaided: Callable[[Array | None], Departures]
) -> Lesson | None:
    """What these verdicts, and the departures that were checked ``earlier``, say of the rows; None if nothing.

    ``unaided`` judges the rows under the verdicts that it is given.
    """
    if earlier is None and (known is None or not np.any(known == 0)):
        return None
    rows = unaided(None if known is None else np.where(known == 0, np.nan, known))
    flagged, known = rows.proba > 0.5, np.full(len(rows.proba), np.nan) if known is None else known.copy()
    unchecked, checked = (
        np.flatnonzero(flagged & np.isnan(known)),
        replace(rows, proba=known).take(flagged & (known >= 0)),
    )
    overruled = bool(np.any(checked.proba == 0))
    if earlier:
        checked = Departures(*map(np.concatenate, zip(vars(earlier).values(), vars(checked).values(), strict=True)))
    real, bad = (rows.take(unchecked).support(checked.take(checked.proba == verdict)) for verdict in (0, 1))
    proba = rows.proba[unchecked] * (PRIOR_FAULTS + bad) / (PRIOR_FAULTS + bad + real)
    known[cleared := unchecked[proba < 0.5]] = 0.0
    return Lesson(checked if np.any(checked.proba == 0) else None, known, cleared, proba[proba < 0.5], overruled)
