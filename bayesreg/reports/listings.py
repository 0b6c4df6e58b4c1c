"""The page's tables, as text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.reports.assessment import Assessment
from bayesreg.reports.faults import NAMES, looks_like
from bayesreg.reports.wording import SIDES, exact, labels, listed, measured, percent, shortened
from bayesreg.terms import Array

MAX_INPUTS = 4  # columns of inputs beside a row's label; more would push the verdict off the page
INPUTS_WIDTH = 40  # characters, for the same reason
ARROWS = {"above": "▲ too high", "below": "▼ too low", "both": "▲▼ both ways"}
WITHIN = "within the range"
EXTRAS: dict[str, tuple[str, Callable[[float], str]]] = {
    "outlier_proba_mcse": ("Monte Carlo error", lambda error: f"±{error:.1%}"),
    "outlier_proba_ess": ("ESS", "{:,.0f}".format),
    "outlier_proba_rhat": ("R\u2011hat", "{:.2f}".format),
    "outside_range": ("Outside the fitted range", lambda outside: "yes" if outside else ""),
}


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    numeric: bool = False


@dataclass(frozen=True)
class Listing:
    """The first entries of a table that has ``total`` in all."""

    columns: Sequence[Column]
    total: int

    @property
    def shown(self) -> int:
        return len(self.columns[0].cells)


def row_labels(report: Assessment, rows: Array) -> Column:
    index = report.findings.inputs.index
    title = " / ".join(str(name) for name in index.names if name is not None)
    return Column(shortened(title or "Row"), labels(index[rows]))


def named_rows(report: Assessment, rows: Array, limit: int, placed: bool = False) -> str:
    """The first rows, for a sentence: "rows 4 and 9", "id 17" or "S3". A ``placed`` number has its series and time."""
    column, index, axis = row_labels(report, rows[:limit]), report.findings.inputs.index, report.timeline
    names = list(column.cells)
    if placed and axis is not None and index.dtype.kind in "iu" and (axis.kind == "date" or report.lineup.keys):
        times = labels(axis.column.iloc[rows[:limit]])
        places = [
            ", ".join(filter(None, [report.series_name(row), time])) for row, time in zip(rows, times, strict=False)
        ]
        names = [f"{name} ({place})" for name, place in zip(names, places, strict=True)]
    if column.title.lower() == "row":
        return f"row{'s' * (len(rows) > 1)} {listed(names, len(rows))}"
    return f"{column.title} " * all(cell.isdecimal() for cell in column.cells) + listed(names, len(rows))


def _identity(report: Assessment, rows: Array) -> list[Column]:
    """The rows' labels, and their inputs where those say something more."""
    label = row_labels(report, rows)
    inputs = [
        Column(shortened(scale.name, 40), labels(scale.column.iloc[rows]), scale.kind == "number")
        for scale in sorted(report.scales, key=lambda scale: scale is not report.timeline)[:MAX_INPUTS]
    ]
    inputs = [column for column in inputs if (column.title, column.cells) != (label.title, label.cells)]
    widths = np.cumsum([2 + max(map(len, [column.title, *column.cells])) for column in inputs])
    return [label, *inputs[: max(int(np.sum(widths <= INPUTS_WIDTH)), 1)]]


def _resolution(report: Assessment, rows: Array) -> Array:
    """For each of these rows, a difference in y that matters: the same for all, unless the noise differs widely."""
    found = report.findings
    assert found.residual is not None
    widths = np.abs(found.residual) if found.lower is None else (found.upper - found.lower) / 2
    usable = widths[np.isfinite(widths) & (widths > 0)]
    typical = float(np.median(usable)) if len(usable) else np.nan
    return np.full(len(rows), typical) if found.lower is None else np.fmin(typical, 5 * widths[rows])


def cleaned_cells(report: Assessment, rows: Array) -> list[str]:
    """A restored value has all its digits, and a fitted one those that matter."""
    fault, cleaned = report.findings.fault, report.cleaned
    assert fault is not None and cleaned is not None
    values = zip(np.isin(fault[rows], ["decimal", "sign"]), cleaned[rows], _resolution(report, rows), strict=True)
    return [exact(value) if restored else measured(value, step) for restored, value, step in values]


def row_listing(report: Assessment, ranked: Array, limit: int) -> Listing:
    """Rows with their observed value, expected range, direction and probability."""
    found, rows = report.findings, ranked[:limit]
    columns, name = _identity(report, rows), shortened(found.y_name, 40)
    if found.y is not None and found.fitted is not None and found.residual is not None:
        resolution, residual = _resolution(report, rows), found.residual

        def numbers(values: Array, sign: str = "") -> list[str]:
            return [measured(value, step, sign) for value, step in zip(values[rows], resolution, strict=True)]

        observed = [SIDES[side] + text for side, text in zip(report.sides[rows], numbers(found.y), strict=True)]
        columns.append(Column(f"Observed {name}", observed, True))
        if found.lower is None or found.upper is None:
            columns.append(Column("Expected", numbers(found.fitted), True))
        else:
            ranges = [f"{low} to {high}" for low, high in zip(numbers(found.lower), numbers(found.upper), strict=True)]
            columns.append(Column("Expected range", ranges, True))
            # A wandering curve may have followed the row out of the range that the other rows lead one to expect.
            followed = (found.fitted < found.lower) | (found.fitted > found.upper)
            residual = np.where(followed, found.y - (found.lower + found.upper) / 2, residual)
        directions = [ARROWS["above" if value > 0 else "below"] for value in residual[rows]]
        if report.cleaned is not None and found.fault is not None and report.flagged[rows].all():
            kinds = [f"{arrow[0]} {kind}" for arrow, kind in zip(directions, looks_like(report, rows), strict=True)]
            columns.append(Column("Looks like", kinds))
            columns.append(Column("Cleaned", cleaned_cells(report, rows), True))
        else:
            if found.lower is not None and found.upper is not None:
                inside = ((found.lower <= found.y) & (found.y <= found.upper))[rows]
                directions = [WITHIN if within else own for within, own in zip(inside, directions, strict=True)]
            columns += [Column("Off by", numbers(residual, "+"), True), Column("Direction", directions)]
    else:
        classes = {f"Observed {name}": found.y, "Nearest" if found.y is None else "Expected": found.fitted}
        columns += [Column(title, labels(values[rows])) for title, values in classes.items() if values is not None]
    columns.append(Column("Probability", [percent(proba) for proba in found.outlier_proba[rows]], True))
    for key, values in found.extra.items():
        values = np.asarray(values)[rows]
        title, write = EXTRAS.get(key, (shortened(key, 40), "{:.3g}".format if values.dtype.kind == "f" else shortened))
        cells = ["–" if pd.isna(value) else write(value) for value in values]
        columns += [Column(title, cells, True)] if any(cells) else []
    return Listing(columns, len(ranked))


def event_listing(report: Assessment, limit: int) -> Listing:
    """The largest events: by rank where they have close-ups, and otherwise in their own order.

    Single rows join the longer ones only in time, as incidents.
    """
    axis, events = report.lineup.axis, report.ranked_events
    ranked = any(close_up.rank for close_up in report.close_ups)
    if not ranked and (axis is None or axis.kind != "date" or events["rows"].max() == 1):
        events = events[events["rows"] > 1]
    total, events = len(events), events.head(limit) if ranked else events.head(limit).sort_index()
    name, ends = "row" if axis is None else shortened(axis.name, 40), labels([*events["start"], *events["end"]])
    worst = events["worst_position"].to_numpy()
    columns = [Column(f"From {name}", ends[: len(events)]), Column("To", ends[len(events) :])]
    columns = [Column("Event", [str(rank + 1) for rank in range(len(events))], True)] * ranked + columns
    columns += [
        Column(shortened(key.name, 40), labels(key.column.iloc[worst])) for key in report.lineup.keys[:MAX_INPUTS]
    ]
    columns.append(Column(f"Suspect {report.findings.noun}s", [f"{count:,}" for count in events["rows"]], True))
    if "size" in events:
        sizes = zip(events["size"], _resolution(report, worst), strict=True)
        columns.append(Column("Off by up to", [measured(size, step, "+") for size, step in sizes], True))
        columns.append(Column("Direction", [ARROWS[direction] for direction in events["direction"]]))
    if "fault" in events:
        kinds = zip(events["fault"], events["possibly_real"], strict=True)
        columns.append(Column("Looks like", [NAMES[fault] + ", possibly real" * real for fault, real in kinds]))
    else:
        columns.append(
            Column("Reading", ["possibly real" if real else "single row" for real in events["possibly_real"]])
        )
    return Listing(columns, total)


def unused_listing(report: Assessment, limit: int) -> Listing:
    """The rows that were not judged, with what is blank in each and, if it can be had, the fitted value."""
    found, unused = report.findings, np.flatnonzero(~report.used)
    rows = unused[:limit]
    blanks = [(scale.name, np.isnan(scale.positions[rows])) for scale in report.scales]
    if found.y is not None:
        no_y = pd.isna(found.y[rows])  # which is reason enough
        blanks = [(found.y_name, no_y), *((name, blank & ~no_y) for name, blank in blanks)]
    names = [shortened(", ".join(name for name, blank in blanks if blank[i])) or "–" for i in range(len(rows))]
    columns = [*_identity(report, rows), Column("Blank", names)]
    if found.residual is not None and found.fitted is not None:
        fitted = zip(found.fitted[rows], _resolution(report, rows), strict=True)
        columns.append(Column(f"Expected {shortened(found.y_name, 40)}", [measured(*pair) for pair in fitted], True))
    return Listing(columns, len(unused))


def overruled_listing(report: Assessment, limit: int) -> Listing | None:
    """The negative examples that the data contradict."""
    negatives = report.findings.negatives
    if negatives is None:
        return None
    overruled = np.flatnonzero(negatives.overruled)
    rows = overruled[:limit]
    values = [
        ("Example", negatives.inputs.index[rows]),
        *((scale.name, negatives.inputs.iloc[rows, i]) for i, scale in enumerate(report.scales[:MAX_INPUTS])),
        (f"Forbidden {report.findings.y_name}", np.asarray(negatives.y)[rows]),
        ("Margin", np.broadcast_to(negatives.margin, np.shape(negatives.y))[rows]),
    ]
    return Listing([Column(shortened(title, 40), labels(cells)) for title, cells in values], len(overruled))
