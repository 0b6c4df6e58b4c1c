"""Readings as the model sees them: intervals on the response's scale, and their probability as faults."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.model.jitter import unjittered
from bayesreg.model.recording import Recording, wild_mass
from bayesreg.model.response import Response
from bayesreg.terms import Array

FLICKER = 0.2  # the sd, in rounding steps, that any instrument adds: a flicker of one step is no fault
ANYWHERE = 1e130  # the end of an interval that holds every value. It is finite so that it has a side
WILD = 100.0  # spreads from which a value is so large that it would hide ordinary outliers
FARTHEST = 1e12  # spreads beyond which a value is only "huge": clipped there, it leaves the others their digits


def finite(heights: Array, spread: float) -> Array:
    """Finite heights. One that the scale cannot hold is put far below the others."""
    return np.clip(np.where(np.isfinite(heights), heights, -WILD * spread), -FARTHEST * spread, FARTHEST * spread)


@dataclass(frozen=True)
class Readings:
    """One entry a row. ``low`` and ``high`` are on the response's scale, measured from ``offset``."""

    y: Array
    """As recorded."""
    low: Array
    high: Array
    width: Array
    """Of the interval, kept apart since ``high − low`` may have lost its digits; 0 if no good row can give it."""
    flicker: Array
    """The variance that the instrument adds."""
    step: Array
    """The same in y's units."""
    wild: Array
    """The reading's probability under a Cauchy distribution as wide as y."""
    code: Array
    """Its probability if it is one of the table's codes."""
    response: Response
    offset: float = 0.0

    @classmethod
    def of(cls, y: Array, censored: Array | None, recording: Recording, response: Response) -> "Readings":
        y, reach = recording.at_limits(unjittered(y, recording.digits)), FARTHEST * recording.spread
        code, widths, side = recording.code_shares(y), recording.widths(y), recording.sides(y, censored)
        y = np.clip(y, recording.centre - reach, recording.centre + reach)
        if response.name == "count":
            widths = np.maximum(widths, 1.0)
        passed = widths * recording.passing(y)  # an interval's probability is in proportion to its width
        # A limit that the user states is exact. A pile at a limit, like any rounded value, reaches half a step inside.
        half = np.where(side == 0, passed, max(recording.finest, response.name == "count")) / 2
        half = half if censored is None else half * (censored == 0)
        side = np.where((y == response.low) & (side == 0) & (code == 0), -1, side)
        low, high, centre = response.forward(y - half), response.forward(y + half), response.forward(y)
        low, high = (
            np.where((side < 0) | np.isnan(low), -np.inf, low),
            np.where((side > 0) | np.isnan(high), np.inf, high),
        )
        with np.errstate(invalid="ignore"):
            width = np.where(half > 1e-6 * np.abs(y), high - low, passed * np.exp(response.log_slope(y)))
        width[np.isinf(low) | np.isinf(high)] = np.inf
        possible = ~np.isnan(centre) & (np.isfinite(low) | np.isfinite(high)) & (high > -np.inf) & (low < np.inf)
        width[~possible] = 0.0
        # A row at a limit flickers as the next value inside does, or a curve on their edge would be credited for both.
        with np.errstate(invalid="ignore"):
            inner = np.abs(response.forward(y - 3 * side * half) - response.forward(y - side * half))
        flicker = (FLICKER * np.where(width < np.inf, width, np.nan_to_num(inner, posinf=0.0))) ** 2
        distance = (y - recording.centre) / recording.spread
        wild = wild_mass(widths, distance, recording.spread)
        if censored is not None:
            wild = np.where(censored == 0, wild, np.arctan2(1.0, censored * distance) / np.pi)
        low, high = np.where(possible, low, 0.0), np.where(possible, high, 0.0)
        if recording.customs:  # the value behind such a reading may be anywhere, and of any kind
            rows = recording.custom_shares(y) > 0
            low[rows], high[rows], width[rows], flicker[rows], wild[rows], code[rows] = (
                -np.inf,
                ANYWHERE,
                np.inf,
                0,
                1,
                1,
            )
        return cls(y, low, high, width, flicker, widths, wild, code, response)

    @property
    def centres(self) -> Array:
        """One value to stand for each interval: its middle or its finite end; NaN if it holds no value or every one."""
        low, high = (
            np.where(np.isinf(self.low), self.high, self.low),
            np.where(np.isinf(self.high), self.low, self.high),
        )
        return np.where((self.width > 0) & ~self.customary, 0.5 * (low + high), np.nan)

    @property
    def customary(self) -> Array:
        """The rows whose reading is true, whatever may have befallen the value behind it."""
        return self.high == ANYWHERE

    def heights(self, spread: float) -> Array:
        """The `centres`, made finite for the searches that begin from them."""
        return np.where(self.customary, 0.0, finite(self.centres, spread))

    def measured_from(self, offset: float) -> "Readings":
        change = offset - self.offset
        return replace(self, low=self.low - change, high=self.high - change, offset=offset)

    def take(self, rows: Array | slice) -> "Readings":
        columns = ("y", "low", "high", "width", "flicker", "step", "wild", "code")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})
