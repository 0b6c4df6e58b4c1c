"""What ``report`` and ``score`` do, once their arguments are known to be sound."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.atomic import write_together
from bayesreg.cli.arguments import FIT, PAGE, ROWS, Exit
from bayesreg.cli.locking import locked
from bayesreg.cli.roles import CENSORED, Roles, new_rows, training_rows
from bayesreg.cli.updating import cautions, updated
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.groups import GroupFits, fit_groups
from bayesreg.inputs.files import Sheet
from bayesreg.inputs.results import with_results, write_csv
from bayesreg.reports import Report
from bayesreg.reports.skew import skew_caution
from bayesreg.reports.wording import about, counted, labels, percent, shortened
from bayesreg.storage import load
from bayesreg.storage.files import image_of

SHOWN = 10  # suspect rows, or failed groups, that are printed


@dataclass(frozen=True)
class Outcome:
    lines: list[str]
    code: Exit


def report(options: Namespace) -> Outcome:
    sheet, roles, frame, notes = training_rows(options)
    _require_measured(frame, roles)
    sampling = {"random_state": options.seed}
    fit: Any
    if roles.by:
        columns = {"y": roles.y, "x": roles.x, "by": roles.by, "sigma": roles.sigma}
        fit = fit_groups(frame, **columns, sample=options.posterior and sampling, n_jobs=options.jobs)  # type: ignore[arg-type]
        _require_any(fit, fit.failures, "fitted")
    else:
        fit = RobustRegressor().fit(frame[roles.x], frame[roles.y], sigma=frame.get(roles.sigma))
        fit = fit.sample(**sampling) if options.posterior else fit

    found = fit.report(fdr=options.fdr) if roles.by else fit.report().with_fdr(options.fdr)
    return _deliver(options, sheet, found, notes, {FIT: partial(_save, fit.fits if roles.by else fit, roles)})


def _save(fit: Any, roles: Roles, path: Path) -> None:
    image = image_of(fit)
    roles.write(image)
    path.write_bytes(image.getvalue())


def score(options: Namespace) -> Outcome:
    with locked(options.fit) if options.update else nullcontext():
        return _score(options)


def _score(options: Namespace) -> Outcome:
    fit = load(options.fit)
    grouped = isinstance(fit, Mapping)
    one: Any = next(iter(fit.values()), None) if grouped else fit
    if not hasattr(one, "predict_outlier_proba") or not hasattr(one, "outside_range"):
        raise ValueError(f"{options.fit} holds a {type(one).__name__}; score needs a RobustRegressor or its posterior.")
    roles = Roles.saved(options.fit, one.table_)
    roles = replace(roles, sigma=roles.sigma or options.sigma, by=roles.by or options.by)
    if grouped and not roles.by:
        raise ValueError(f"{options.fit} holds a fit for each of many groups. Name their column with --by.")
    if roles.by and not grouped:
        raise ValueError(f"{options.fit} holds one fit for all rows, so --by does not apply.")
    if one.table_.sigma is not None and not roles.sigma:
        raise ValueError(f"{options.fit} was fitted with error bars. Name the new rows' column of them with --sigma.")
    sheet, frame = new_rows(options, roles, one.table_.encoder)
    _require_measured(frame, roles)
    notes, others, refused = [f"Judged by the saved fit {options.fit.name}."], {}, {}
    if options.update:
        done = updated(fit, roles, frame)
        fit, notes, refused = done.judge, [*notes, *done.notes], done.failures
        others[str(options.fit.absolute())] = partial(_save, done.fit, roles)
    if grouped:
        by_text: dict[Any, Any] = {str(label): own for label, own in fit.items()}
        fits = GroupFits(by_text, y=roles.y, x=list(roles.x), by=roles.by, sigma=roles.sigma)
        fits.failures = refused
        found = fits.report(frame, fdr=options.fdr)
        _require_any(found.reports, found.failures, "scored")
    else:
        found = fit.report(frame[roles.x], frame[roles.y], sigma=frame.get(roles.sigma)).with_fdr(options.fdr)
    outcome = _deliver(options, sheet, found, notes, others)
    return replace(outcome, lines=[*outcome.lines[:-1], *cautions(found, fit), outcome.lines[-1]])


def _require_measured(frame: pd.DataFrame, roles: Roles) -> None:
    if CENSORED in frame:
        row = frame.index[frame[CENSORED] != 0][0]
        raise ValueError(f"Column {roles.y!r}, row {row}: a limit cannot be fitted. Correct it or leave it blank.")


def _require_any(done: Mapping, failures: Mapping, verb: str) -> None:
    if not done:
        label, reason = next(iter(failures.items()))
        raise ValueError(f"None of the {counted(len(failures), 'group')} could be {verb}. {label}: {reason}")


def _deliver(
    options: Namespace, sheet: Sheet, found: Any, notes: list[str], others: Mapping[str, Callable[[Path], None]]
) -> Outcome:
    """Write all the files or none, and say what was found."""
    notes = [*notes, *sheet.notes]
    found = found.with_notes([f"The rows are from {options.file.name}.", *notes])
    writers = {ROWS: lambda path: write_csv(_rows(sheet, found.table), path), PAGE: found.save, **others}
    options.out.mkdir(parents=True, exist_ok=True)
    write_together({options.out / name: write for name, write in writers.items()})
    failures = getattr(found, "failures", {})
    lines = _verdict(found) + (skew_caution(found) if isinstance(found, Report) else [])
    lines += [f"Failed: {shortened(label)}: {reason}" for label, reason in list(failures.items())[:SHOWN]]
    lines += [*notes, f"Wrote {', '.join(str(options.out / name) for name in writers)}"]
    alarm = options.fail_if_flagged and found.table["outlier"].any()
    return Outcome(lines, Exit.PARTLY if failures else Exit.FLAGGED if alarm else Exit.DONE)


def _rows(sheet: Sheet, table: pd.DataFrame) -> pd.DataFrame:
    """Every row of the file as it was written, totals and comments too, with its results."""
    results = table.drop(columns=["group", "observed"], errors="ignore").set_axis(sheet.data.index)
    if len(sheet.rows) > len(results):
        flags = results.select_dtypes(bool).reindex(sheet.rows.index, fill_value=False)
        results = results.reindex(sheet.rows.index).assign(**flags)
    return with_results(sheet.rows.set_axis(sheet.header, axis=1), results)


def _verdict(found: Any) -> list[str]:
    table, suspects = found.table, found.suspects
    lines = [f"{len(suspects):,} of {counted(int(table['used'].sum()), 'row')} flagged."]
    if len(suspects):
        lines[0] += f" Expected false flags: {about((1 - suspects['outlier_proba']).sum())}."
        worst = suspects.head(SHOWN)
        shown = {"group": labels(worst["group"])} if "group" in worst else {}
        shown |= {name: [f"{value:.6g}" for value in worst[name]] for name in ("observed", "fitted")}
        shown["probability"] = [percent(proba) for proba in worst["outlier_proba"]]
        listing = pd.DataFrame(shown)
        listing.insert(0, suspects.index.name or "row", labels(worst.index), allow_duplicates=True)
        lines += ["", listing.to_string(index=False)]
        lines += [f"and {len(suspects) - SHOWN:,} more"] * (len(suspects) > SHOWN) + [""]
    if unused := int((~table["used"]).sum()):
        lines.append(f"Not judged: {counted(unused, 'row')}; the report says why.")
    if outside := int(table["outside_range"].sum()) if "outside_range" in table else 0:
        lines.append(f"Outside the range that was fitted: {counted(outside, 'row')}.")
    return lines
