"""Days that come round each year or month and are unlike their neighbours, as a part of an `Additive` kernel."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from bayesreg.kernels.parts import Input, Part
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
AROUND_EASTER = range(-50, 65)  # from carnival to Corpus Christi
MONTHLY = (*(f"day {day}" for day in range(1, 32)), "last day", "first weekday", "last weekday")
YEARLY = 9 * 366 + len(AROUND_EASTER)  # the rules that come before those
DATED_DAYS = 100_000  # from 1970, within which pandas knows the calendar


@cache
def rules() -> pd.Index:
    """The names of all the days that can be holidays. `rules_of` gives positions among them."""
    dates = pd.date_range("2000-01-01", "2000-12-31").strftime("%m-%d")
    names = [f"{date}{kind}" for kind in ("", " weekend", *(f" {day}" for day in WEEKDAYS)) for date in dates]
    return pd.Index([*names, *(f"Easter{offset:+}" for offset in AROUND_EASTER), *MONTHLY])


def rules_of(times: Array, zone: str) -> Array:
    """For each time, in days since 1970 UTC, the rules that name its local day; −1 for one that does not apply."""
    known = np.abs(times) < DATED_DAYS
    local = pd.to_datetime(np.rint(86400 * np.where(known, times, 0.0)).astype(int), unit="s", utc=True)
    local = local.tz_convert(zone or "UTC").tz_localize(None).to_numpy()
    days, rows = np.unique(local.astype("datetime64[D]").astype(int), return_inverse=True)
    dates, weekdays = (days[:, None] - np.arange(7)).astype("datetime64[D]"), (days + 3) % 7
    months = dates.astype("datetime64[M]")
    starts = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
    places = starts[months.astype(int) % 12] + (dates - months).astype(int)
    years, own = np.unique(dates[:, 0].astype("datetime64[Y]"), return_inverse=True)
    easters = np.array([pd.Timestamp(year) + pd.offsets.Easter() for year in years], dtype="datetime64[D]")
    offsets = days - easters[own].astype(int) - AROUND_EASTER.start
    moving = np.where((offsets >= 0) & (offsets < len(AROUND_EASTER)), 9 * 366 + offsets, -1)
    found = np.column_stack([places[:, 0] + 366 * (weekdays > 4), places + 366 * (2 + weekdays[:, None]), moving])
    return np.where(known[:, None], np.hstack([found, _monthly(dates[:, 0])])[rows], -1)


def _monthly(dates: Array) -> Array:
    months = dates.astype("datetime64[M]")
    first, last = (
        months.astype(dates.dtype),
        (months + np.timedelta64(1, "M")).astype(dates.dtype) - np.timedelta64(1, "D"),
    )
    ends = np.column_stack([last, np.busday_offset(first, 0, "forward"), np.busday_offset(last, 0, "backward")])
    named = np.where(dates[:, None] == ends, YEARLY + MONTHLY.index("last day") + np.arange(3), -1)
    return np.column_stack([YEARLY + (dates - first).astype(int), named])


class Holidays(Part):
    """An offset for each of these ``days`` of the year or the month, along a date.

    ``"12-25"`` is that date when it falls from Monday to Friday, and ``"12-25 weekend"`` when it does not.
    ``"11-22 Thu"`` is the first Thursday from 22 November on. ``"Easter-2"`` is two days before the western Easter.
    ``"day 15"``, ``"last day"``, ``"first weekday"`` and ``"last weekday"`` come round each month.
    """

    zone: str

    def __init__(self, input: Input = 0, days: Sequence[str] = (), variance: float | None = None) -> None:
        self.input = input
        self.days = days
        self.variance = variance

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if isinstance(self.days, str) or not len(self.days) or not set(self.days) <= set(rules()):
            raise ValueError(
                f"Holidays takes a list of days like '12-25', '11-22 Thu', 'Easter+1' or 'day 15'; got {self.days!r}."
            )
        return super().defaults(space)

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        return bound.replace(zone=space.zones[bound.columns[0]] if space.zones else "")

    @property
    def width(self) -> int:
        return len(self.days)

    def features(self, X: Array) -> Array:
        columns = np.full(len(rules()) + 1, self.width)
        columns[rules().get_indexer(self.days)] = np.arange(self.width)
        out = np.zeros((len(X), self.width + 1))
        out[np.arange(len(X))[:, None], columns[rules_of(X[:, self.columns[0]], self.zone)]] = 1.0
        return out[:, :-1]
