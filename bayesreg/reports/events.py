"""Events: flagged rows that lie next to each other, taken as one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.reports.scales import Scale
from bayesreg.terms import Array

MAX_BRIDGE = 3  # a curve that cuts across a peak or a step passes through a few of its rows, which go unflagged
ROWS_PER_BRIDGE = 3  # flagged rows needed on the two sides for each such row, so that chance neighbours stay apart
LONG_PAUSE = 20  # readings this many usual intervals apart are not neighbours, though nothing lies between them


@dataclass(frozen=True)
class Lineup:
    """The used rows, in the order in which they count as neighbours."""

    axis: Scale | None
    """The input that orders them, or None for the order of the rows."""
    order: Array
    stretch: Array
    """For each place in that order, a number that changes at a long pause and between two series."""

    @classmethod
    def of(cls, scales: Sequence[Scale], used: Array) -> "Lineup":
        """By the date, or else by the only ordered input; within each category, if the categories form series."""
        rows = np.flatnonzero(used)
        ordered = [scale for scale in scales if scale.kind != "category"]
        candidates = [scale for scale in ordered if scale.kind == "date"] or (ordered if len(ordered) == 1 else [])
        if not candidates or len(rows) < 2:
            return cls(None, rows, np.zeros(len(rows), dtype=int))
        axis = candidates[0]
        categories = [scale.positions for scale in scales if scale.kind == "category"]
        if not pd.Series(axis.positions[rows]).duplicated().mean() > 0.1:
            categories = []  # one series, in which a category such as the weekday merely describes each reading
        order = rows[np.lexsort([key[rows] for key in (axis.positions, *categories)])]
        steps = np.diff(axis.positions[order])
        if categories and axis.kind != "date" and np.mean(steps == 0) > 0.5:
            return cls(None, rows, np.zeros(len(rows), dtype=int))  # many items of each size, not readings in turn
        breaks = np.zeros(len(steps), dtype=bool)
        for key in categories:
            breaks |= np.diff(key[order]) != 0
        if axis.kind == "date" and np.any(steps > 0):
            breaks |= steps > LONG_PAUSE * np.median(steps[steps > 0])
        return cls(axis, order, np.concatenate([[0], np.cumsum(breaks)]))

    def events(self, flagged: Array) -> tuple[Array, Array]:
        """The flagged rows in this order, and the places in that list at which the events begin."""
        places = np.flatnonzero(flagged[self.order])
        if not len(places):
            return places, places
        gaps = np.where(np.diff(self.stretch[places]) == 0, np.diff(places) - 1, np.inf)
        runs = np.concatenate([[0], np.flatnonzero(gaps > 0) + 1])
        lengths = np.diff(runs, append=len(places))
        bridge = np.minimum(MAX_BRIDGE, (lengths[:-1] + lengths[1:]) // ROWS_PER_BRIDGE)
        return self.order[places], runs[np.concatenate([[True], gaps[runs[1:] - 1] > bridge])]


def event_table(lineup: Lineup, table: pd.DataFrame, size: Array) -> pd.DataFrame:
    """One row for each event among the flagged rows of a report's ``table``, in the line-up's order."""
    rows, begins = lineup.events(table["outlier"].to_numpy())
    counts = np.diff(begins, append=len(rows))
    event = np.repeat(np.arange(len(begins)), counts)
    first, last = rows[begins], rows[begins + counts - 1]

    def largest(values: Array) -> Array:
        return rows[np.lexsort((-np.abs(values[rows]), event))[begins]]

    along = table.index.to_flat_index() if lineup.axis is None else pd.Index(lineup.axis.column)
    events = pd.DataFrame({"start": along[first], "end": along[last], "rows": counts})
    if "residual" in table:
        residual = table["residual"].to_numpy()
        above = np.bincount(event, residual[rows] > 0, len(begins))
        events["size"] = residual[largest(residual)]
        events["direction"] = np.select([above == counts, above == 0], ["above", "below"], "both")
    return events.assign(
        outlier_proba=np.maximum.reduceat(table["outlier_proba"].to_numpy()[rows], begins),
        possibly_real=counts > 1,
        first_position=first,
        last_position=last,
        worst_position=largest(size),
    )
