"""What a command prints about the rows."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.cli.roles import POSITION
from bayesreg.reports import Report
from bayesreg.reports.faults import alike, possibly_real, tally
from bayesreg.reports.listings import cleaned_cells
from bayesreg.reports.wording import SIDES, about, counted, exact, labels, percent, shortened

SHOWN = 10  # suspect rows, events or failed groups that are printed
DIGITS = 9  # of an observed value; a computed one has more than anybody reads
INPUTS = 2  # that are printed beside a row's label


def verdict(found: Any) -> list[str]:
    """For a report on one fit or on groups: how many rows are flagged, what went wrong, and the worst."""
    table, suspects = found.table, found.suspects
    reports: dict[Any, Report] = {None: found} if isinstance(found, Report) else found.reports
    lines = [f"{len(suspects):,} of {counted(int(table['used'].sum()), 'row')} flagged."]
    doubted = {label: report for label, report in reports.items() if not report.findings.calibrated}
    if len(suspects) and not doubted:
        lines[0] += f" Expected false flags: {about((1 - suspects['outlier_proba']).sum())}."
    for label, report in list(doubted.items())[:SHOWN]:
        lines += [f"{shortened(label)}: " * (report is not found) + text for text in report.findings.warnings]
    if len(suspects):
        lines += [group.sentence for group in alike(found)] if isinstance(found, Report) else tally([*reports.values()])
        lines += possibly_real([*reports.values()])
        listing, total, noun = _worst(found, reports)
        lines += ["", listing.to_string(index=False), *[f"and {total - SHOWN:,} more {noun}"] * (total > SHOWN), ""]
    if unused := int((~table["used"]).sum()):
        lines.append(f"Not judged: {counted(unused, 'row')}; the report says why.")
    if outside := int(table["outside_range"].sum()) if "outside_range" in table else 0:
        lines.append(f"Outside the range that was fitted: {counted(outside, 'row')}.")
    return lines


def _worst(found: Any, reports: dict[Any, Report]) -> tuple[pd.DataFrame, int, str]:
    """The worst rows, and how many there are in all. In a long series each event has one line, for its worst row."""
    columns: list[tuple[str, Any]] = []
    by_event = isinstance(found, Report) and found.long and len(found.events) < len(found.suspects)
    if by_event:
        events = found.ranked_events.head(SHOWN)
        worst = found.table.iloc[events["worst_position"]].assign(position=events["worst_position"].to_numpy())
    else:
        worst = found.suspects.head(SHOWN)
    owners: list[Any] = [reports[label] for label in worst["group"]] if "group" in worst else [found] * len(worst)
    columns.append((worst.index.name or "row", labels(worst.index)))
    columns += [(found.by, labels(worst["group"]))] if "group" in worst else []
    rows = list(zip(owners, worst["position"], strict=True))
    for name in _naming(owners[0]):
        cells = [owner.findings.inputs[name].iloc[row] for owner, row in rows]
        columns += [(name, labels(cells))] * (name != worst.index.name)
    columns.append(
        ("observed", [SIDES[owner.sides[row]] + exact(owner.findings.y[row], DIGITS) for owner, row in rows])
    )
    columns.append(("cleaned", [cleaned_cells(owner, np.array([row]))[0] for owner, row in rows]))
    columns += [("fault", list(worst["fault"])), ("probability", [percent(proba) for proba in worst["outlier_proba"]])]
    columns += [("rows in the event", [f"{count:,}" for count in events["rows"]])] if by_event else []
    listing = pd.DataFrame(
        np.array([cells for _, cells in columns]).T, columns=[shortened(name, 30) for name, _ in columns]
    )
    return (listing, len(found.events), "events") if by_event else (listing, len(found.suspects), "rows")


def _naming(report: Report) -> list[str]:
    """The inputs that best tell a reader which row is meant: time and its series, or else the first."""
    first = [report.timeline, *report.lineup.keys] if report.timeline else report.scales
    return [scale.name for scale in first if scale.name != POSITION][:INPUTS]
