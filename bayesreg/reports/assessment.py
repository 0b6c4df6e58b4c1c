"""Which of one model's rows are flagged, as tables and events, before anything is drawn."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesreg.reports.events import Lineup, event_table
from bayesreg.reports.findings import Findings
from bayesreg.reports.flags import flag, worst_first
from bayesreg.reports.scales import Scale
from bayesreg.reports.sketch import Sketch, sketch
from bayesreg.reports.wording import labels
from bayesreg.terms import Array

CROWDED = 1000  # rows; past about one a pixel, single rows can be told apart only in a close-up
SQUEEZED = 0.05  # of the axis; if most rows share less, a few far inputs have crushed the picture
CLOSE_UPS = 12
CONTEXT_ROWS = 60  # shown on each side of an event in its close-up


class CloseUp(NamedTuple):
    """A stretch of the axis and, if it is there to show an event, that event's rank and its worst row."""

    low: float
    high: float
    rank: int | None = None
    position: int | None = None


class Assessment:
    """The flags and tables that findings give. Plots and pages read this, and `Report` offers them to the user."""

    def __init__(self, findings: Findings, fdr: float | None = None) -> None:
        self.findings = findings
        self.fdr = fdr
        self.flagged = flag(findings.outlier_proba, fdr)
        self.used = ~np.isnan(findings.outlier_proba)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every row, in input order and under its own label."""
        found = self.findings
        columns = {
            "observed": found.y,
            "fitted": found.fitted,
            "lower": found.lower,
            "upper": found.upper,
            "residual": found.residual,
            "outlier_proba": found.outlier_proba,
            "outlier": self.flagged,
            "used": self.used,
            "fault": None if found.fault is None else np.where(self.flagged, found.fault, ""),
            "cleaned": self.cleaned,
            **{name: np.asarray(values) for name, values in found.extra.items()},
        }
        return pd.DataFrame({k: values for k, values in columns.items() if values is not None}, found.inputs.index)

    @cached_property
    def cleaned(self) -> Array | None:
        """y, with a slip or a sign restored, and the fitted value for any other flagged or blank row."""
        found = self.findings
        if found.fault is None or found.y is None or found.fitted is None:
            return None
        restored = np.full(len(found.y), np.nan) if found.restored is None else found.restored
        mended = np.where(np.isnan(restored), found.fitted, restored)
        return np.where(self.flagged | np.isnan(found.y), mended, found.y)

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """The flagged rows of `table`, worst first, with their ``position`` in it and their ``direction``."""
        rows = self.ranked(self.flagged)
        suspects = self.table.iloc[rows].drop(columns=["outlier", "used"]).assign(position=rows)
        if "residual" in suspects:
            suspects["direction"] = np.where(suspects["residual"] > 0, "above", "below")
        return suspects

    @cached_property
    def events(self) -> pd.DataFrame:
        """Flagged rows that are neighbours, as one entry; a flagged row on its own is an event of one row."""
        return event_table(self.lineup, self.table, self.size)

    @property
    def expected_false_flags(self) -> float:
        """How many of the flagged rows are expected to be good."""
        return float(np.sum(1 - self.findings.outlier_proba[self.flagged]))

    @property
    def expected_missed(self) -> float:
        """How many of the other rows are expected to be outliers."""
        return float(np.nansum(self.findings.outlier_proba[~self.flagged]))

    def with_notes(self, notes: Iterable[str]) -> Self:
        """A copy whose page also carries these sentences."""
        other = object.__new__(type(self))
        added = [notes] if isinstance(notes, str) else notes
        vars(other).update(vars(self), findings=replace(self.findings, notes=(*self.findings.notes, *added)))
        return other

    def with_fdr(self, fdr: float | None) -> Self:
        """The same findings, flagged at another false discovery rate."""
        other = type(self)(self.findings, fdr)
        if "sketch" in vars(self):
            other.sketch = self.sketch
        return other

    def __getstate__(self) -> dict[str, Any]:
        """The evaluated curves stand in for the model, which may be large or may not pickle."""
        kept = {name: getattr(self, name) for name in ("fdr", "flagged", "used", "sketch")}
        return {**kept, "findings": replace(self.findings, predict=None, effect=None, seasons=None)}

    @cached_property
    def size(self) -> Array:
        """The best figure at hand for how far each row lies from what was expected of it."""
        found = self.findings
        return next(values for values in (found.size, found.residual, found.outlier_proba) if values is not None)

    @cached_property
    def sides(self) -> Array:
        """−1 for a row whose value lies below its y, 1 for one above it, and 0 for one that was measured."""
        censored = self.findings.censored
        return np.zeros(len(self.used), dtype=int) if censored is None else np.nan_to_num(censored).astype(int)

    def ranked(self, chosen: Array) -> Array:
        """The positions of the rows that this mask chooses, worst first."""
        rows = np.flatnonzero(chosen)
        return rows[worst_first(self.findings.outlier_proba[rows], self.size[rows])]

    @cached_property
    def scales(self) -> list[Scale]:
        return self.findings.scales()

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup.of(self.scales, self.used, self.findings.time)

    @property
    def timeline(self) -> Scale | None:
        """The input along which the rows form one or more series, if there is one."""
        lineup, axis = self.lineup, self.lineup.axis
        if axis is None or not (axis.kind == "date" or axis.name == self.findings.time or lineup.in_turn):
            return None
        return axis

    @property
    def long(self) -> bool:
        """Whether there are so many rows in time that events matter more than single rows."""
        lineup = self.lineup
        return (
            self.timeline is not None and lineup.in_turn and bool(self.used.sum() > CROWDED * (lineup.series.max() + 1))
        )

    @property
    def view(self) -> str:
        """The picture that suits the rows best: probabilities, curve, family, series, surface or observed."""
        if self.findings.residual is None:
            return "probabilities"
        if len(self.scales) == 1 and self.sketch.curves:
            return "curve"
        if self.sketch.family and (self.findings.time is None or not self.lineup.in_turn):
            return "family"
        if self.timeline is not None:
            return "series"
        return "observed" if self.sketch.surface is None else "surface"

    def series_name(self, position: int) -> str:
        """Of the series that this row belongs to; empty if there is only one."""
        return " / ".join(labels(key.column.iloc[position] for key in self.lineup.keys))

    @cached_property
    def ranked_events(self) -> pd.DataFrame:
        """`events`, with those first whose rows lie furthest out in total."""
        rows, begins = self.lineup.events(self.flagged)
        return self.events.iloc[np.argsort(-np.add.reduceat(np.abs(self.size[rows]), begins), kind="stable")]

    @cached_property
    def close_ups(self) -> list[CloseUp]:
        """What the main picture makes too small to read: the bulk of the rows beside a far one, and the top events."""
        lineup, axis = self.lineup, self.lineup.axis if len(self.scales) == 1 else self.timeline
        if axis is None or not (lineup.series >= 0).any():
            return []
        seen = np.unique(axis.positions[lineup.series >= 0])
        low, high = np.quantile(seen, [0.1, 0.9], method="nearest")
        windows: list[CloseUp] = []
        if 0 < high - low < SQUEEZED * np.ptp(seen) and axis.bend is None:
            bulk = seen[np.abs(seen - (low + high) / 2) <= 1.5 * (high - low)]
            windows.append(CloseUp(bulk[0] - 0.03 * (high - low), bulk[-1] + 0.03 * (high - low)))
        panel = lineup.in_turn and lineup.series.max() > 0
        if len(seen) < 2 or not (panel or len(seen) > CROWDED and (lineup.in_turn or len(self.scales) == 1)):
            return windows
        for rank, event in enumerate(self.ranked_events.head(CLOSE_UPS - len(windows)).itertuples(), 1):
            if lineup.series[event.worst_position] >= 0:
                first, last = np.searchsorted(seen, axis.positions[[event.first_position, event.last_position]])
                context = max(CONTEXT_ROWS, (last - first) // 2)
                near = seen[max(first - context, 0) : last + context + 1]
                if axis.kind == "date":  # the rows beyond a long pause would crush the event
                    reach = 2 * context * np.median(np.diff(near))
                    near = near[(near >= seen[first] - reach) & (near <= seen[last] + reach)]
                low, high = near[0], near[-1]
                margin = 0.02 * (high - low or np.diff(seen).min())
                windows.append(CloseUp(low - margin, high + margin, rank, event.worst_position))
        return windows

    @cached_property
    def sketch(self) -> Sketch:
        return sketch(self.findings, self.scales, [close_up[:2] for close_up in self.close_ups])
