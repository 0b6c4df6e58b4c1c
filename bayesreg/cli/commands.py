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
from bayesreg.cli.model import model_of
from bayesreg.cli.roles import Roles, new_rows, spelled_like, training_rows
from bayesreg.cli.terminal import SHOWN, verdict
from bayesreg.cli.updating import cautions, updated
from bayesreg.groups import GroupFits, fit_groups
from bayesreg.inputs.files import Sheet
from bayesreg.inputs.results import with_results, write_csv
from bayesreg.reports.wording import counted, shortened
from bayesreg.storage import load
from bayesreg.storage.files import image_of


@dataclass(frozen=True)
class Outcome:
    lines: list[str]
    code: Exit


def report(options: Namespace) -> Outcome:
    sheet, roles, frame, notes = training_rows(options)
    model, sampling = model_of(options, frame[roles.x]), {"random_state": options.seed}
    fit: Any
    if roles.by:
        model, sample = model.set_params(progress=False), sampling if options.posterior else False
        fit = fit_groups(frame, **roles.columns(frame), estimator=model, sample=sample, n_jobs=options.jobs)
        _require_any(fit, fit.failures, "fitted")
    else:
        fit = model.fit(**roles.arguments(frame))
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
    notes, others = [f"Judged by the saved fit {options.fit.name}."], {}
    if grouped:
        frame[roles.by] = spelled_like(frame[roles.by], fit)
        fit = GroupFits(fit, **roles.columns(frame))
    if options.update:
        done = updated(fit, roles, frame)
        fit, notes = done.judge, [*notes, *done.notes]
        others[str(options.fit.absolute())] = partial(_save, done.fit, roles)
    if grouped:
        found = fit.report(frame, fdr=options.fdr)
        _require_any(found.reports, found.failures, "scored")
    else:
        found = fit.report(**roles.arguments(frame)).with_fdr(options.fdr)
    outcome = _deliver(options, sheet, found, notes, others)
    return replace(outcome, lines=[*outcome.lines[:-1], *cautions(found, fit), outcome.lines[-1]])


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
    lines = verdict(found)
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
