"""``score --update``: the saved fit, or each group's, with the new rows taken in."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from sklearn.base import clone

from bayesreg.cli.roles import CENSORED, POSITION, Roles
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.groups.job import split
from bayesreg.reports.wording import counted, labels, listed, shortened

SHOWN = 5  # revised rows of one fit, or groups with news


@dataclass(frozen=True)
class Updated:
    fit: Any
    """To be saved: a regressor, or a dict of them."""
    judge: Any
    """The same, for the report on the new rows."""
    notes: list[str]
    failures: dict[Hashable, str] = field(default_factory=dict)


def updated(saved: Any, roles: Roles, frame: pd.DataFrame) -> Updated:
    fits = saved.values() if isinstance(saved, Mapping) else [saved]
    if not all(isinstance(fit, RobustRegressor) for fit in fits):
        raise ValueError("A posterior cannot be updated. Fit without --posterior, or score without --update.")
    if POSITION in roles.x:
        raise ValueError("--update needs an input, such as time, that tells new rows from old. The fit has none.")
    if isinstance(saved, Mapping):
        return _in_groups(saved, roles, frame)
    fit = _taken_in(saved, roles, frame)
    return Updated(fit, _judge(saved, fit), [f"Updated: {fit.update_}", *_revisions(fit)])


def _taken_in(fit: RobustRegressor, roles: Roles, rows: pd.DataFrame) -> RobustRegressor:
    take = copy.copy(fit).update if hasattr(fit, "fit_") else copy.copy(fit).fit
    return take(rows[roles.x], rows[roles.y], sigma=rows.get(roles.sigma), censored=rows.get(CENSORED))


def _judge(before: RobustRegressor, after: RobustRegressor) -> RobustRegressor:
    """Only under the default noise model does a fit know its rows again; else they would vouch for themselves."""
    return after if after.fit_.sites or not hasattr(before, "fit_") else before


def _in_groups(saved: Mapping[Hashable, RobustRegressor], roles: Roles, frame: pd.DataFrame) -> Updated:
    """A group that has no fit gets one like the others'. One that fails keeps the fit that it had."""
    fits, judges, keys = dict(saved), dict(saved), {str(label): label for label in saved}
    news, failures, added = list[str](), dict[Hashable, str](), 0
    for label, positions in split(frame, roles.by).items():
        if label is None:
            continue
        key, name = keys.get(str(label), label), shortened(label)
        before = saved[key] if key in saved else clone(next(iter(saved.values())))
        try:
            fit = _taken_in(before, roles, frame.iloc[positions])
        except ValueError as error:
            failures[label] = f"Its rows were not taken in, so send them again. {error}"
            judges.pop(key, None)
            continue
        fits[key], judges[key] = fit, _judge(before, fit)
        if key not in saved:
            added += len(positions)
            news.append(f"{name} is new, and was fitted to its {counted(len(positions), 'row')}.")
            continue
        last, added = fit.update_, added + fit.update_.added
        if last.relearned or last.notes or last.corrected or len(last.revised):
            news.append(" ".join([f"{name}: {last}", *_revisions(fit)]))
    more = [f"There is news of {counted(len(news) - SHOWN, 'more group')}."] * (len(news) > SHOWN)
    return Updated(fits, judges, [f"Updated: {counted(added, 'row')} added.", *news[:SHOWN], *more], failures)


def _revisions(fit: RobustRegressor) -> list[str]:
    """The earlier rows whose flag has changed. They go by their input, since their file is not this one."""
    table, revised, lines = fit.table_, fit.update_.revised, []
    kinds = table.encoder.kinds
    naming = table.inputs.iloc[:, kinds.index("date") if "date" in kinds else 0]
    for words, flagged in (("Now flagged", True), ("No longer flagged", False)):
        if len(rows := revised[fit.outliers_[revised] == flagged]):
            lines.append(f"{words}: {naming.name} = {listed(labels(naming.iloc[rows[:SHOWN]]), len(rows))}.")
    return lines


def cautions(found: Any, saved: Any) -> list[str]:
    """What a report on new rows warns of, beyond what the fit did."""
    if not isinstance(saved, Mapping):
        unsaid = found.findings.warnings if found.findings.calibrated else ()  # the verdict prints those of a misfit
        return [text for text in unsaid if text not in saved.warnings_]
    fits = {str(label): fit for label, fit in saved.items()}
    own = [f"{shortened(at)}: {text}" for at, one in found.reports.items() for text in cautions(one, fits[at])]
    return own[:SHOWN] + [f"The report has {counted(len(own) - SHOWN, 'more such warning')}."] * (len(own) > SHOWN)
