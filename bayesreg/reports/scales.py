"""An input of any kind as positions along an axis, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.encoding import as_floats, kind_of, zone_of
from bayesreg.model.response import Response
from bayesreg.terms import Array

PER_DAY = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86400}
CROWDED_LOW = 0.15  # of an input's range: if half its values lie within, as doses do, it is drawn on a log scale


@dataclass(frozen=True)
class Scale:
    """One input. A date's position is in days since 1970, and a category's is its place among the ``levels``."""

    name: str
    kind: str
    """Number, date, duration or category, which includes booleans."""
    column: pd.Series
    positions: Array
    """NaN for a blank."""
    levels: pd.Index | None = None
    unit: str = ""
    """What a duration is counted in."""

    @classmethod
    def of(cls, name: object, column: pd.Series, coded: bool = False) -> "Scale":
        """Numbers that are ``coded`` only name groups."""
        name = f"x{name}" if isinstance(name, int) else str(name)
        kind = kind_of(column)
        if coded or kind in ("category", "boolean"):
            codes, levels = pd.factorize(column, sort=not pd.api.types.infer_dtype(column).startswith("mixed"))
            return cls(name, "category", column, np.where(codes < 0, np.nan, codes), levels)
        positions = as_floats(column, kind)
        if kind != "duration":
            return cls(name, kind, column, positions)
        longest = np.nanmax(np.abs(positions), initial=0.0)
        unit = next((unit for unit, count in PER_DAY.items() if longest * count >= 3), "seconds")
        return cls(name, kind, column, positions * PER_DAY[unit], unit=unit)

    @cached_property
    def bend(self) -> Response | None:
        """A log scale, for numbers from 0 up that crowd at their low end."""
        seen = np.unique(self.positions[~np.isnan(self.positions)]) if self.kind == "number" else np.zeros(0)
        if len(seen) < 5 or seen[0] < 0:
            return None
        middle, high = np.quantile(seen, [0.5, 0.95], method="lower") if len(seen) > 20 else (np.median(seen), seen[-1])
        if middle - seen[0] > CROWDED_LOW * (high - seen[0]):
            return None
        return Response("log", 0.0 if seen[0] > 0 else float(np.quantile(seen[1:], 0.05)) / 2)

    @property
    def zone(self) -> Any:
        zone = getattr(self.column.dtype, "tz", None)
        if zone is None and self.kind == "date" and (name := zone_of(self.column)):
            return pd.DatetimeTZDtype(tz=name).tz  # of text or objects
        return zone

    def values(self, positions: Array) -> pd.Series:
        """The values at these positions, of the input's own kind."""
        if self.levels is not None:
            return pd.Series(self.levels.take(positions.astype(int)))
        if self.kind == "duration":
            return pd.Series(pd.to_timedelta(positions / PER_DAY[self.unit], unit="D"))
        if self.kind == "number":
            return pd.Series(positions)
        dates = pd.Series(np.round(positions * 86400e6).astype("datetime64[us]"))
        return dates.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else dates

    def locate(self, values: pd.Series) -> Array:
        """The positions of other values of this input."""
        if self.levels is not None:
            codes = self.levels.get_indexer(values)
            return np.where(codes < 0, np.nan, codes)
        return as_floats(values, self.kind) * PER_DAY.get(self.unit, 1)

    def grid(self, rows: Array, points: int) -> Array:
        """Up to this many positions that span these rows: evenly spaced ones, or a category's commonest levels."""
        seen = self.positions[rows]
        if self.kind == "category":
            codes, counts = np.unique(seen, return_counts=True)
            return np.sort(codes[np.argsort(-counts, kind="stable")[:points]])
        if self.bend:
            low, high = self.bend.forward(np.array([seen.min(), seen.max()]))
            spaced = self.bend.inverse(np.linspace(low, high, points))
            return np.unique(np.clip(spaced, seen.min(), seen.max()))
        return np.unique(np.linspace(seen.min(), seen.max(), points))

    def typical(self, rows: Array) -> float:
        """The median of these rows, or their commonest level."""
        return float(self.grid(rows, 1)[0] if self.kind == "category" else np.median(self.positions[rows]))
