"""``score --update``: the saved fit, or each group's, with the new rows taken in."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesreg.cli.roles import POSITION, Roles
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.groups import GroupFits
from bayesreg.reports.wording import counted, labels, listed, shortened

SHOWN = 5  # revised rows of one fit, or groups with news


@dataclass(frozen=True)
class Updated:
    fit: Any
    """To be saved: a regressor, or a dict of them."""
    judge: Any
    """A regressor or `GroupFits`, for the report on the new rows."""
    notes: list[str]


def updated(saved: Any, roles: Roles, frame: pd.DataFrame) -> Updated:
    fits = saved.values() if isinstance(saved, GroupFits) else [saved]
    if not all(isinstance(fit, RobustRegressor) for fit in fits):
        raise ValueError("A posterior cannot be updated. Fit without --posterior, or score without --update.")
    if POSITION in roles.x:
        raise ValueError("--update needs an input, such as time, that tells new rows from old. The fit has none.")
    if isinstance(saved, GroupFits):
        return _in_groups(saved, roles, frame)
    fit = copy.copy(saved).update(**roles.arguments(frame))
    return Updated(fit, _judge(saved, fit), [f"Updated: {fit.update_}", *_revisions(fit)])


def _judge(before: RobustRegressor | None, after: RobustRegressor) -> RobustRegressor:
    """Only under the default noise model does a fit know its rows again; else they would vouch for themselves."""
    return after if after.fit_.sites or before is None else before


def _in_groups(fits: GroupFits, roles: Roles, frame: pd.DataFrame) -> Updated:
    before, held = dict(fits), fits.summary["rows"].sum()
    fits.update(frame)
    taken = {label: fit for label, fit in fits.items() if fit is not before.get(label)}
    judges = {label: _judge(before.get(label), fit) for label, fit in taken.items()}
    judge = GroupFits(judges, **roles.columns(frame))
    judge.failures = {
        label: f"Its rows were not taken in, so send them again. {reason}" for label, reason in fits.refused.items()
    }
    news = [text for label, fit in taken.items() if (text := _news(label, fit, label not in before))]
    more = [f"There is news of {counted(len(news) - SHOWN, 'more group')}."] * (len(news) > SHOWN)
    added = counted(fits.summary["rows"].sum() - held, "row")
    return Updated(fits.fits, judge, [f"Updated: {added} added.", *news[:SHOWN], *more])


def _news(label: Hashable, fit: RobustRegressor, new: bool) -> str:
    """What there is to say of a group beyond the number of its rows."""
    if new:
        return f"{shortened(label)} is new, and was fitted to its {counted(len(fit.outliers_), 'row')}."
    last = fit.update_
    if last.relearned or last.notes or last.corrected or len(last.revised):
        return " ".join([f"{shortened(label)}: {last}", *_revisions(fit)])
    return ""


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
    own = [f"{shortened(at)}: {text}" for at, one in found.reports.items() for text in cautions(one, saved[at])]
    return own[:SHOWN] + [f"The report has {counted(len(own) - SHOWN, 'more such warning')}."] * (len(own) > SHOWN)
