"""The page for many groups: the worst rows of all, a picture of the worst groups, and a line for each."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial

import numpy as np

from bayesreg.reports import faults, page, plots
from bayesreg.reports.combined_assessment import CombinedAssessment
from bayesreg.reports.figures import picture
from bayesreg.reports.listings import Column, Listing, event_listing, row_listing
from bayesreg.reports.wording import counted, labels, listed, measured, shortened

MAX_GROUPS = 5000  # lines in the table of groups, at about 150 bytes each
MAX_SUSPECTS = 300
DETAILED = 12  # groups with a picture and a section of their own
PICTURE_BYTES = 150_000


def _merged(parts: list[tuple[Hashable, Listing]], by: str, order: np.ndarray, total: int) -> Listing:
    """One listing, in this ``order``, of the entries of several groups' listings."""
    lines: list[dict[tuple[str, bool, int], str]] = []
    for label, part in parts:
        titles = [column.title for column in part.columns]
        keys = [(c.title, c.numeric, titles[:i].count(c.title)) for i, c in enumerate(part.columns)]
        for cells in zip(*(column.cells for column in part.columns), strict=True):
            lines.append({(by, False, -1): labels([label])[0], **dict(zip(keys, cells, strict=True))})
    keys = list(dict.fromkeys(key for line in sorted(lines, key=len, reverse=True) for key in line))
    columns = [Column(key[0], [lines[i].get(key, "") for i in order], key[1]) for key in keys]
    return Listing(columns or [Column(by, [])], total)


def _suspects(combined: CombinedAssessment) -> Listing:
    owners, positions, order = combined.ranking
    shown = np.sort(order[:MAX_SUSPECTS])
    groups = list(combined.reports.items())
    parts = [
        (groups[owner][0], row_listing(groups[owner][1], positions[shown[owners[shown] == owner]], MAX_SUSPECTS))
        for owner in np.unique(owners[shown])
    ]
    return _merged(parts, shortened(combined.by), np.searchsorted(shown, order[:MAX_SUSPECTS]), len(order))


def _groups(combined: CombinedAssessment) -> Listing:
    groups = combined.groups.head(MAX_GROUPS)
    columns = [
        Column(shortened(combined.by), labels(groups.index)),
        Column("Rows", [f"{count:,}" for count in groups["rows"]], True),
        Column("Not used", [f"{count:,}" for count in groups["rows"] - groups["used"]], True),
        Column("Suspect", [f"{count:,}" for count in groups["flagged"]], True),
        Column("Expected false flags", [measured(count, 1.0) for count in groups["expected_false_flags"]], True),
    ]
    return Listing(columns, len(combined.groups))


def _shared(sentences: list[tuple[Hashable, str]], groups: int) -> list[str]:
    """Each sentence once, after the groups that it concerns unless that is all of them."""
    owners = defaultdict(list)
    for label, sentence in sentences:
        owners[sentence].append(label)
    return [
        sentence if len(named) == groups > 1 else f"{listed(labels(named[: page.NAMED]), len(named))}: {sentence}"
        for sentence, named in owners.items()
    ]


def render(combined: CombinedAssessment) -> str:
    reports, groups, failures = combined.reports, combined.groups, combined.failures
    proba = np.concatenate([[], *(report.findings.outlier_proba[report.flagged] for report in reports.values())])
    affected = groups.index[groups["flagged"] > 0]
    answer = []
    if len(affected):
        which = listed(labels(affected[: page.NAMED]), len(affected))
        answer.append(f"Suspect rows were found in {len(affected):,} of {counted(len(groups), 'group')}: {which}.")
    if reports:
        promise = page.sureness(proba, sum(report.expected_missed for report in reports.values()))
        answer += [*faults.tally(list(reports.values())), *(promise if combined.calibrated else [page.NO_PROMISE])]
        answer += faults.possibly_real(list(reports.values()))
    if unused := int((groups["rows"] - groups["used"]).sum()):
        answer.append(f"{counted(unused, 'further row')} could not be judged.")
    cautions = _shared([(label, text) for label, one in reports.items() for text in page.cautions(one)], len(reports))
    if failures:
        cautions.insert(0, f"{counted(len(failures), 'group')} could not be judged at all: see Failed groups below.")
    notes = _shared([(label, text) for label, one in reports.items() for text in one.findings.notes], len(reports))

    details = []
    pairs = list(reports.items())
    for label, report in [pairs[group] for group in combined.order if pairs[group][1].used.any()][:DETAILED]:
        title = labels([label])[0]
        verdict = page.headline(int(report.flagged.sum()), int(report.used.sum()))
        drawn = picture(f"{title}: {verdict}.", [partial(plots.plot_overview, report)], 4, limit=PICTURE_BYTES)
        listings = {"events": event_listing(report, 10), "faults": page.fault_lines(report)}
        details.append({"title": title, "picture": drawn, "found": report.findings, **listings})
    failed = list(failures.items())[: page.MAX_SUSPECTS]
    reasons = [
        Column(shortened(combined.by), labels(label for label, _ in failed)),
        Column("Reason", [shortened(reason, 400) for _, reason in failed]),
    ]
    first = next(iter(reports.values()), None)
    return (
        page.templates()
        .get_template("combined.html")
        .render(
            found=first.findings if first else None,
            rule=page.rule(first.fdr) if first else "",
            by=shortened(combined.by),
            headline=page.headline(len(proba), int(groups["used"].sum())),
            answer=answer,
            cautions=cautions,
            notes=[*combined.notes, *notes],
            suspects=_suspects(combined),
            groups=_groups(combined),
            failures=Listing(reasons, len(failures)),
            details=details,
        )
    )
