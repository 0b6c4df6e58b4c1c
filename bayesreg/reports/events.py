"""Events: flagged rows that lie next to each other, taken as one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.reports.scales import Scale
from bayesreg.terms import Array

MAX_BRIDGE = 3  # a curve that cuts across a peak or a step passes through a few of its rows, which go unflagged
ROWS_PER_BRIDGE = 3  # flagged rows needed on the two sides for each such row, so that chance neighbours stay apart
LONG_PAUSE = 20  # readings this many usual intervals apart are not neighbours, though nothing lies between them
TIED = 0.1  # the share of a series' rows that may repeat a time
MOSTLY = 0.8
TIME = re.compile(r"time|date|(year|month|week|day|hour|minute|second)s?", re.IGNORECASE)


@dataclass(frozen=True)
class Lineup:
    """The used rows, in the order in which they count as neighbours."""

    axis: Scale | None
    """The input that orders them, or None for the order of the rows."""
    order: Array
    stretch: Array
    """For each place in that order, a number that changes at a long pause and between two series."""
    series: Array
    """For each row of the table, the number of its series; −1 if it has no place."""
    keys: tuple[Scale, ...] = ()
    """The categories that tell the series apart."""
    in_turn: bool = False
    """Whether each series' rows follow one another along the axis, and are not many items at each place on it."""

    @classmethod
    def of(cls, scales: Sequence[Scale], used: Array, time: str | None = None) -> "Lineup":
        """By time, or else by the only ordered input; within each category, if the categories form series."""
        ordered = [scale for scale in scales if scale.kind != "category"]
        timed = [scale for scale in ordered if scale.name == time] or [one for one in ordered if one.kind == "date"]
        candidates = timed or (ordered if len(ordered) == 1 else [one for one in ordered if TIME.fullmatch(one.name)])
        rows = np.flatnonzero(used)
        as_given = cls(None, rows, np.zeros(len(rows), dtype=int), np.where(used, 0, -1))
        if not candidates or len(rows) < 2:
            return as_given
        axis, keys = candidates[0], tuple(scale for scale in scales if scale.kind == "category")
        if not pd.Series(axis.positions[rows]).duplicated().mean() > TIED:
            keys = ()  # one series, in which a category such as the weekday merely describes each reading
        categories = [np.nan_to_num(key.positions, nan=-1) for key in keys]
        order = rows[np.lexsort([key[rows] for key in (axis.positions, *categories)])]
        steps, changes = np.diff(axis.positions[order]), np.zeros(len(rows) - 1, dtype=bool)
        for key in categories:
            changes |= np.diff(key[order]) != 0
        tied = np.mean((steps == 0) & ~changes)
        in_turn = bool(tied <= TIED and changes.mean() < 0.5)
        if timed and axis.kind == "number" and not in_turn and len(ordered) > 1:
            return as_given
        if not timed and (keys and np.mean(steps == 0) > 0.5 or len(ordered) > 1 and not in_turn):
            return as_given  # many items of each size, not readings in turn
        if not timed and len(ordered) > 1 and not _like_a_clock(steps[~changes], np.diff(order)[~changes]):
            return as_given  # called time, but a property of each item, as a survival time is
        breaks, series = changes | np.isnan(steps), np.full(len(used), -1)
        if axis.kind == "date" and np.any(steps > 0):
            breaks |= steps > LONG_PAUSE * np.median(steps[steps > 0])
        series[order] = np.where(np.isnan(axis.positions[order]), -1, np.r_[0, np.cumsum(changes)])
        return cls(axis, order, np.r_[0, np.cumsum(breaks)], series, keys, in_turn)

    def runs(self, chosen: Array, least: int) -> list[Array]:
        """The rows of each unbroken run of at least so many that this mask chooses."""
        places = np.flatnonzero(chosen[self.order])
        starts = np.flatnonzero(np.r_[True, (np.diff(places) > 1) | (np.diff(self.stretch[places]) != 0)])
        ends = np.r_[starts[1:], len(places)]
        long = ends - starts >= least
        return [self.order[places[start:end]] for start, end in zip(starts[long], ends[long], strict=True)]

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


def _like_a_clock(steps: Array, moves: Array) -> bool:
    """Whether times come at even ``steps``, or their rows were written in their order, forwards or backwards."""
    even = np.isclose(steps, np.nanmedian(steps), rtol=0.1)
    return bool(max(even.mean(), np.mean(moves > 0), np.mean(moves < 0)) > MOSTLY)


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
    worst = largest(size)
    if "fault" in table:
        codes, names = pd.factorize(table["fault"].to_numpy()[rows])
        votes = np.zeros((len(begins), len(names) or 1))
        np.add.at(votes, (event, codes), 1 + 0.5 * np.isin(rows, worst))  # the worst row settles a tie
        events["fault"] = names[votes.argmax(axis=1)]
    return events.assign(
        outlier_proba=np.maximum.reduceat(table["outlier_proba"].to_numpy()[rows], begins),
        possibly_real=(counts > 1) & (events["fault"].isin(["shift", "spike"]) if "fault" in events else True),
        first_position=first,
        last_position=last,
        worst_position=worst,
    )
