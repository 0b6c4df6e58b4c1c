"""The faults in words: what each suspect row looks like, and a sentence for each group of alike ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.reports.assessment import Assessment
from bayesreg.reports.wording import counted, exact, listed
from bayesreg.terms import Array

NAMES = {
    "decimal": "slipped point",
    "sign": "flipped sign",
    "code": "code",
    "stuck": "stuck value",
    "shift": "shifted stretch",
    "spike": "spike",
}
MOST_CODES = 5  # that are named


@dataclass(frozen=True)
class Alike:
    """Flagged rows with the same fault, the worst first."""

    fault: str
    rows: Array
    sentence: str


def looks_like(report: Assessment, rows: Array) -> list[str]:
    found = report.findings
    assert found.fault is not None
    marked = np.zeros(len(rows), dtype=bool) if found.known is None else found.known[rows] == 1
    return [NAMES.get(fault, "") + ", known" * bool(own) for fault, own in zip(found.fault[rows], marked, strict=True)]


def alike(report: Assessment) -> list[Alike]:
    """The groups, the largest first. Slips are grouped by their power of ten."""
    found, ranked = report.findings, report.ranked(report.flagged)
    if found.fault is None or found.y is None or report.cleaned is None:
        return []
    faults, slipped = found.fault[ranked], found.fault[ranked] == "decimal"
    powers = np.zeros(len(ranked), dtype=int)
    powers[slipped] = np.round(np.log10(found.y[ranked[slipped]] / report.cleaned[ranked[slipped]]))
    groups = []
    for fault in NAMES:
        for power in np.unique(powers[faults == fault]):
            rows = ranked[(faults == fault) & (powers == power)]
            groups.append(Alike(fault, rows, _sentence(report, fault, rows, int(power))))
    return sorted(groups, key=lambda group: -len(group.rows))


def _sentence(report: Assessment, fault: str, rows: Array, power: int) -> str:
    y, cleaned, one = report.findings.y, report.cleaned, len(rows) == 1
    assert y is not None and cleaned is not None
    subject, (be, have) = counted(len(rows), report.findings.noun), ("is", "has") if one else ("are", "have")
    example = f"{'' if one else 'for example, '}{exact(y[rows[0]])} looks like {exact(cleaned[rows[0]])}"
    if fault == "decimal":
        size = f"{10 ** abs(power):,} times too {'large' if power > 0 else 'small'}"
        return f"{subject} {be} {size}: {example} with a slipped point."
    if fault == "sign":
        return f"{subject} {have} the wrong sign: {example} with its sign flipped."
    values, counts = np.unique(y[rows], return_counts=True)
    common = listed([exact(value) for value in values[np.argsort(-counts)[:MOST_CODES]]], len(values))
    if fault == "code":
        return f"{subject} {have} a code in place of a reading: {common}."
    stretches = len(report.lineup.runs(np.isin(np.arange(len(y)), rows), 1))
    where = "one stretch" if stretches == 1 else f"{stretches:,} stretches"
    if fault == "stuck":
        return f"{subject} in {where} {be} stuck at one value: {common}."
    if fault == "shift":
        return f"{subject}{f' in {where}' * report.lineup.in_turn} {be} shifted away from the curve together."
    return f"{subject} {be} far from the curve for no reason that the value shows: {'a spike' if one else 'spikes'}."


def possibly_real(reports: Sequence[Assessment]) -> list[str]:
    """One sentence on the events that may be true peaks or steps; none if there are none."""
    reports = [report for report in reports if report.flagged.sum() > 1]
    sizes = [size for report in reports for size in report.events["rows"][report.events["possibly_real"]]]
    if not sizes:
        return []
    # A second suspect follows a first by chance as often as events begin anywhere.
    chance = sum(len(report.events) ** 2 / report.used.sum() for report in reports)
    caveat = f" Chance alone would give about {chance:,.0f}." if chance >= 1 else ""
    subject = f"{sum(sizes):,} suspect {reports[0].findings.noun}s"
    return [f"{subject} lie side by side in {counted(len(sizes), 'event')}, possibly real.{caveat}"]


def tally(reports: Sequence[Assessment]) -> list[str]:
    """One sentence that counts each kind of fault; none if they have no names."""
    counts: dict[str, int] = defaultdict(int)
    for report in reports:
        if report.findings.fault is not None:
            for fault, count in zip(*np.unique(report.findings.fault[report.flagged], return_counts=True), strict=True):
                counts[fault] += count
    kinds = [f"{NAMES[fault]} ({counts[fault]:,})" for fault in sorted(counts, key=lambda fault: -counts[fault])]
    return [f"What the suspect rows look like: {', '.join(kinds)}."] * bool(kinds)
