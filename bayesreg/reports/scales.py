"""An input of any kind as positions along an axis, and back."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesreg.terms import Array

DAY = pd.Timedelta(days=1).as_unit("s")
EPOCH = pd.Timestamp(0, unit="s")
UNITS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


@dataclass(frozen=True)
class Scale:
    """One input. A date's position is in days since 1970, and a category's is its place among the ``levels``."""

    name: str
    kind: Literal["number", "date", "duration", "category"]
    column: pd.Series
    positions: Array
    """NaN for a blank."""
    levels: pd.Index | None = None
    unit: str = ""
    """What a duration is counted in."""

    @classmethod
    def of(cls, name: object, column: pd.Series) -> "Scale":
        name = f"x{name}" if isinstance(name, int) else str(name)
        column = column.reset_index(drop=True)
        held = pd.api.types.infer_dtype(column, skipna=True)
        if held in ("datetime64", "datetime", "date", "period"):
            dates = pd.PeriodIndex(column).to_timestamp() if held == "period" else column
            days = (pd.Series(pd.to_datetime(dates, utc=True)).dt.tz_localize(None) - EPOCH) / DAY
            return cls(name, "date", column, _floats(days))
        if held in ("timedelta64", "timedelta"):
            seconds = _floats(pd.to_timedelta(column).dt.total_seconds())
            longest = np.nanmax(np.abs(seconds), initial=0.0)
            unit = next((unit for unit, length in UNITS.items() if longest >= 3 * length), "seconds")
            return cls(name, "duration", column, seconds / UNITS[unit], unit=unit)
        if held in ("floating", "integer", "mixed-integer-float", "decimal"):
            return cls(name, "number", column, _floats(pd.to_numeric(column)))
        codes, levels = pd.factorize(column, sort=held in ("categorical", "string", "boolean"))
        return cls(name, "category", column, np.where(codes < 0, np.nan, codes), levels)

    @property
    def zone(self) -> Any:
        return getattr(self.column.dtype, "tz", None)

    def values(self, positions: Array) -> pd.Series:
        """The values at these positions, of the input's own kind."""
        if self.levels is not None:
            return pd.Series(self.levels.take(positions.astype(int)))
        if self.kind == "duration":
            return pd.Series(pd.to_timedelta(positions * UNITS[self.unit], unit="s"))
        if self.kind == "number":
            return pd.Series(positions)
        dates = pd.Series(np.round(positions * 86400e6).astype("datetime64[us]"))
        if isinstance(self.column.dtype, pd.PeriodDtype):
            return dates.dt.to_period(self.column.dtype.freq)
        aware = self.zone or getattr(self.column[self.column.first_valid_index()], "tzinfo", None)
        return dates.dt.tz_localize("UTC").dt.tz_convert(aware) if aware else dates

    def locate(self, values: pd.Series) -> Array:
        """The positions of other values of this input."""
        if self.levels is not None:
            codes = self.levels.get_indexer(values)
            return np.where(codes < 0, np.nan, codes)
        other = Scale.of(self.name, values)
        return other.positions * (UNITS[other.unit] / UNITS[self.unit] if other.unit and self.unit else 1.0)

    def grid(self, rows: Array, points: int) -> Array:
        """Up to this many positions that span these rows: evenly spaced ones, or a category's commonest levels."""
        seen = self.positions[rows]
        if self.kind == "category":
            codes, counts = np.unique(seen, return_counts=True)
            return np.sort(codes[np.argsort(-counts, kind="stable")[:points]])
        return np.unique(np.linspace(seen.min(), seen.max(), points))

    def typical(self, rows: Array) -> float:
        """The median of these rows, or their commonest level."""
        return float(self.grid(rows, 1)[0] if self.kind == "category" else np.median(self.positions[rows]))


def _floats(column: pd.Series) -> Array:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)
