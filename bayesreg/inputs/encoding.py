"""Columns of numbers, dates, durations, booleans and categories as one matrix of floats, in the user's units."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy.sparse import issparse
from sklearn.utils import check_array

from bayesreg.inputs.frames import in_pandas, plain_column
from bayesreg.terms import Array

MAX_LEVELS = 200  # where each level is a column
MAX_CODES = 10_000  # where a category is one column of codes
FEW_CODES = 10  # a text column with up to this many distinct numbers among its words ("1", "2", "3+") is a category
DAY = np.timedelta64(1, "D")
EPOCH = np.datetime64("1970-01-01", "s")
ISO_DATE = r" *\d{4}-\d\d-\d\d"

_KINDS = {
    "boolean": "boolean",
    "categorical": "category",
    "string": "text",
    "bytes": "category",
    "mixed": "text",
    "mixed-integer": "text",
    "time": "duration",
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "date"),
    **dict.fromkeys(["timedelta64", "timedelta"], "duration"),
}


@dataclass(frozen=True)
class Encoder:
    """How each input becomes columns of floats. A blank cell becomes NaN.

    Numbers stay as they are. Dates become days since 1970 (UTC), durations days, and booleans 0 or 1. A category
    gets a 0/1 column for each level, and a level that was not seen in training is all zeros. If the encoder is
    ``compact``, it gets one column instead, which holds the level's position, or −1.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    """For each input: number, date, duration, boolean or category."""
    levels: tuple[tuple[str, ...], ...]
    """For each input, its sorted levels; empty unless it is a category."""
    zones: tuple[str, ...]
    """For each input, the time zone that its dates are shown in; empty if they have none."""
    compact: bool = False

    @classmethod
    def of(cls, X: Any, compact: bool = False) -> "Encoder":
        """Learn the kinds and levels of a 2-D array or a DataFrame."""
        columns = [column for _, column in as_frame(X).items()]
        kinds = tuple(kind_of(column) for column in columns)
        most = MAX_CODES if compact else MAX_LEVELS
        levels = tuple(_levels(c, most) if kind == "category" else () for c, kind in zip(columns, kinds, strict=True))
        zones = tuple(zone_of(c) if kind == "date" else "" for c, kind in zip(columns, kinds, strict=True))
        return cls(tuple(str(column.name) for column in columns), kinds, levels, zones, compact)

    @property
    def owners(self) -> Array:
        """For each encoded column, the position of its input."""
        return np.repeat(np.arange(len(self.names)), [len(levels) * (not self.compact) or 1 for levels in self.levels])

    @property
    def column_names(self) -> tuple[str, ...]:
        """For each encoded column, ``name`` or ``name=level``."""
        return tuple(
            column
            for name, levels in zip(self.names, self.levels, strict=True)
            for column in ([f"{name}={level}" for level in levels if not self.compact] or [name])
        )

    def placeable(self, X: Array) -> Array:
        """The encoded rows that have the inputs which a model needs: any for the default kernel, and else all."""
        return ~(np.isnan(X).all(axis=1) if self.compact else np.isnan(X).any(axis=1))

    def only(self, position: int) -> "Encoder":
        """The encoder of one input."""
        own = slice(position, position + 1)
        return Encoder(self.names[own], self.kinds[own], self.levels[own], self.zones[own], self.compact)

    def encode(self, X: Any) -> Array:
        """A new float64 array with a row for each row of X, whose columns are taken by position."""
        frame, owners = as_frame(X), self.owners
        if frame.shape[1] != len(self.names):
            raise ValueError(f"X has {frame.shape[1]} columns, but the inputs are {', '.join(self.names)}.")
        encoded = np.empty((len(frame), len(owners)))
        named = frame.set_axis(self.names, axis=1) if tuple(frame.columns) != self.names else frame
        for position, (_, column) in enumerate(named.items()):
            kind, levels, first = self.kinds[position], self.levels[position], np.searchsorted(owners, position)
            if levels and self.compact:
                encoded[:, first] = _codes(column, levels)
            elif levels:
                codes = _codes(column, levels)[:, None]
                encoded[:, first : first + len(levels)] = (codes == np.arange(len(levels))) + 0 * codes
            else:
                encoded[:, first] = as_floats(column, kind)
            if kind == "date":
                _require_like_zone(column, self.zones[position])
        return encoded

    def decode(self, position: int, values: Any) -> Any:
        """Encoded values of one input as the user knows them: an array, a DatetimeIndex or a TimedeltaIndex."""
        kind, values = self.kinds[position], np.asarray(values, dtype=float)
        if kind == "category":
            raise ValueError(f"The input {self.names[position]!r} is a category; its values are in levels.")
        if kind in ("number", "boolean"):
            return values > 0.5 if kind == "boolean" else values
        # Days since 1970 resolve about a microsecond, so a date is rounded to ten.
        step = 10 if kind == "date" else 1
        spans = (np.rint(np.ravel(values) * (86_400e6 / step)) * step).astype("timedelta64[us]")
        if kind == "duration":
            return pd.TimedeltaIndex(spans)
        dates, zone = pd.DatetimeIndex(EPOCH + spans), self.zones[position]
        return dates.tz_localize("UTC").tz_convert(zone) if zone else dates


def as_frame(X: Any) -> pd.DataFrame:
    """X as a DataFrame with distinct text names, sharing X's memory. A Series or an Index is one input."""
    if issparse(X):
        raise TypeError("X is sparse, but dense data is required. Convert it with X.toarray().")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.Series | pd.Index):
        X = X.to_frame()
    if not isinstance(X, pd.DataFrame):
        values = as_array(X)
        if values.ndim != 2 or not values.size:
            check_array(values, dtype=None, ensure_all_finite=False, input_name="X")  # raises, in familiar words
        X = pd.DataFrame(values, copy=False)
    if not all(isinstance(name, str) for name in X.columns):
        X = X.set_axis([n if isinstance(n, str) else f"x{position}" for position, n in enumerate(X.columns)], axis=1)
    if X.columns.has_duplicates:
        raise ValueError(f"X has more than one column named {X.columns[X.columns.duplicated()][0]!r}.")
    if X.empty:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
    return in_pandas(X)


def as_array(values: Any) -> Array:
    """An array in which masked cells are blank, and the numbers of a list stay numbers beside its text."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, np.ma.getdata(values))
    array = np.asarray(values)
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" else array


def kind_of(column: pd.Series) -> str:
    """Number, date, duration, boolean or category. Text that spells numbers or ISO dates counts as those."""
    kind = _KINDS.get(types.infer_dtype(column, skipna=True), "number")
    if kind != "text":
        return kind
    for value in column if column.dtype == object else ():
        if not types.is_scalar(value):
            raise TypeError(
                f"Column {column.name!r} holds a {type(value).__name__}, but each cell of the argument must be a "
                "string, a date or a number."
            )
    codes, distinct = column.factorize()
    counts, words = np.bincount(codes[codes >= 0]), np.array(list(map(str, distinct.tolist())), dtype=object)
    numeric = pd.notna(pd.to_numeric(words, errors="coerce"))
    if numeric.all() or (numeric.sum() > FEW_CODES and counts[numeric].sum() > counts.sum() / 2):
        return "number"
    return "date" if counts @ [bool(re.match(ISO_DATE, word)) for word in words] > counts.sum() / 2 else "category"


def as_floats(column: pd.Series, kind: str = "number") -> Array:
    """One column that is not a category, as floats. A cell of another kind is an error that names its row."""
    column = plain_column(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    found = types.infer_dtype(column, skipna=True)
    if found == "complex":
        raise ValueError(f"Complex data not supported: {column.name!r} holds complex numbers.")
    held = _KINDS.get(found, "number")
    if held not in (kind, "text") and {held, kind} != {"number", "boolean"}:
        if column.isna().all():
            return np.full(len(column), np.nan)
        raise ValueError(f"{column.name!r} must hold a {kind} in each row, but holds a {held}.")
    if kind == "date":
        dates = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
        if found == "period" and column.dtype == object:
            dates = column.map(lambda period: period.start_time, na_action="ignore")
        if dates.dtype.kind != "M":
            dates = pd.to_datetime(dates, utc=True, errors="coerce", format="ISO8601")
        index = pd.DatetimeIndex(dates)
        values = ((index if index.tz is None else index.tz_convert(None)).to_numpy() - EPOCH) / DAY
    elif kind == "duration":
        spans = column.map(datetime.time.isoformat, na_action="ignore") if found == "time" else column
        values = pd.to_timedelta(spans, errors="coerce").to_numpy() / DAY
    elif column.dtype == np.float64:
        values = column.to_numpy()
    else:
        values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(values).all():
        refuse_cells(column, np.isinf(values), "is infinite; leave the cell blank (NaN) if its value is unknown")
        refuse_cells(column, np.isnan(values) & column.notna().to_numpy(), f"is not a {kind}")
    return values


def refuse_cells(column: pd.Series, bad: Array, problem: str) -> None:
    """Raise for the first bad cell, if there is one, naming its column, row label and value."""
    rows = np.flatnonzero(bad)
    if rows.size:
        more = f" ({rows.size - 1:,} more like it)" if rows.size > 1 else ""
        cell = str(column.iloc[rows[0]])[:60]
        raise ValueError(f"Column {column.name!r}, row {column.index[rows[0]]}: {cell!r} {problem}{more}.")


def _spelled(level: Any) -> str:
    # A blank turns a column of integer codes into floats, which must not change its levels.
    return str(int(level) if isinstance(level, float | np.floating) and level.is_integer() else level)


def _levels(column: pd.Series, most: int) -> tuple[str, ...]:
    distinct = column.dropna().unique()
    if len(distinct) > most:
        raise ValueError(
            f"Column {column.name!r} has {len(distinct):,} different values, and a category may have {most:,}. "
            "Leave it out if it identifies rows, convert it if it holds numbers or dates, or merge its rare levels."
        )
    return tuple(sorted({_spelled(level) for level in distinct}))


def _codes(column: pd.Series, levels: tuple[str, ...]) -> Array:
    codes, distinct = pd.factorize(column)
    seen = pd.Index(levels).get_indexer([_spelled(level) for level in distinct])
    return np.append(seen, np.nan)[codes]  # the blanks' code of −1 selects the NaN


def _require_like_zone(column: pd.Series, fitted: str) -> None:
    """A date without a zone counts as UTC, so beside dates in any other zone it would be hours off."""
    own = zone_of(column)
    if bool(own) != bool(fitted) and (own or fitted) != "UTC" and column.notna().any():
        has, lacks = ("the fit", "the new rows") if fitted else ("the new rows", "the fit")
        raise ValueError(f"The dates in {column.name!r} have a time zone in {has} but not in {lacks}. Make them alike.")


def zone_of(column: pd.Series) -> str:
    """The name of the zone in which a column's dates are shown; empty if they have none."""
    zone = getattr(column.dtype, "tz", None)
    if zone is None and not (first := column.dropna().iloc[:1]).empty and kind_of(first) == "date":
        cell = first.iloc[0]  # of text, objects or Arrow's timestamps, whose dtype names no zone
        zone = getattr(pd.to_datetime(cell, errors="coerce") if isinstance(cell, str) else cell, "tzinfo", None)
    if zone is None:
        return ""
    # A fixed offset goes by its size, since its own name, such as CEST, is none that pandas can look up.
    offset = zone.utcoffset(None) or datetime.timedelta(0)
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or str(datetime.timezone(offset))
