"""The fits of many groups, and their results in the order of the user's rows."""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from bayesreg.estimators.base import FLAG_ABOVE
from bayesreg.estimators.predictive import Predictive
from bayesreg.groups.job import Failure, Job, as_names, split, summary_line
from bayesreg.inputs.encoding import as_floats
from bayesreg.inputs.frames import in_pandas
from bayesreg.reports import CombinedReport, Report
from bayesreg.terms import Array
from bayesreg.watching.overlap import hashed

RESULTS = ["observed", "fitted", "lower", "upper", "residual", "outlier_proba"]


class GroupedReport(CombinedReport):
    """A combined report whose `table` has every row of the frame, in order, those of failed groups too."""

    def __init__(
        self,
        reports: Mapping[Hashable, Report],
        failures: Mapping[Hashable, str],
        by: str,
        rows: Mapping[Hashable, Array],
        observed: pd.Series,
    ) -> None:
        super().__init__(reports, failures, by=by)
        self._rows, self._index, self._observed = rows, observed.index, observed

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every row, in input order and under its own label."""
        tables = [
            report.table.set_axis(self._rows[label][-len(report.used) :]) for label, report in self.reports.items()
        ]
        table = pd.concat(tables) if tables else unjudged(self._observed[:0])
        flags = table.select_dtypes(bool).columns
        table = table.astype(dict.fromkeys(flags, "boolean")).reindex(range(len(self._index)))
        table[flags] = table[flags].fillna(False).astype(bool)
        if "fault" in table:
            failed, blank = table["fault"].isna().to_numpy(), unjudged(self._observed.reset_index(drop=True))
            table.loc[failed, ["fault", "cleaned"]] = blank.loc[failed, ["fault", "cleaned"]]
        owners = np.empty(len(table), dtype=int)
        for number, positions in enumerate(self._rows.values()):
            owners[positions] = number
        table.insert(0, "group", pd.Index(list(self._rows), tupleize_cols=False)[owners])
        return table.set_axis(self._index)


class GroupFits(Mapping[Hashable, Any]):
    """Each group's fit by its label, and in ``failures`` the reason for each group that has none.

    `fit_groups` makes one. To judge new rows with saved fits, use ``GroupFits(load(path), y=..., x=[...], by=...)``.
    """

    def __init__(
        self,
        fits: Mapping[Hashable, Any],
        *,
        y: Hashable,
        x: Hashable | list[Hashable],
        by: Hashable | list[Hashable],
        sigma: Hashable | None = None,
        censored: Hashable | None = None,
        known: Hashable | None = None,
    ) -> None:
        self.fits = dict(fits)
        self.failures: dict[Hashable, str] = {}
        self.refused: dict[Hashable, str] = {}
        """The groups whose rows the last `update` did not take in, with the reason."""
        self._job = Job(y, as_names(x), by, sigma, censored=censored, known=known)
        # Until the frame is known, the groups' rows follow one another. A fit covers the last of its group's rows:
        # all of them, unless the group had failed before an update.
        ends = np.cumsum([0, *(len(fit.outlier_proba_) for fit in self.fits.values())])
        self._rows = {label: np.arange(ends[number], ends[number + 1]) for number, label in enumerate(self.fits)}
        self._observed = pd.Series(np.nan, pd.RangeIndex(ends[-1]))

    @classmethod
    def of(cls, outcomes: Mapping[Hashable, Any], job: Job, rows: dict[Hashable, Array], observed: pd.Series) -> Self:
        """From each group's fit or failure, and the positions of its rows in the frame whose y is ``observed``."""
        if not outcomes:
            raise ValueError("The frame has no rows.")
        fits = {label: outcome for label, outcome in outcomes.items() if not isinstance(outcome, Failure)}
        self = cls(fits, y=job.y, x=job.x, by=job.by, **job.optional)
        self.failures = {label: outcome.reason for label, outcome in outcomes.items() if label not in fits}
        self._job, self._rows, self._observed = job, rows, observed
        return self

    def __getitem__(self, label: Hashable) -> Any:
        if label in self.failures:
            raise KeyError(f"The group {label!r} has no fit: {self.failures[label]}")
        return self.fits[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def __repr__(self) -> str:
        return described(self.summary)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A line for each group: its rows, how many were used and flagged, its warnings, and why it failed."""
        outcomes = self.fits | {label: Failure(reason) for label, reason in self.failures.items()}
        return summary_of(
            {label: summary_line(outcomes[label], len(at)) for label, at in self._rows.items()}, self._job
        )

    @property
    def outlier_proba_(self) -> Array:
        """One for each row of the frame; NaN where the row was not used or its group failed."""
        proba = np.full(len(self._observed), np.nan)
        for label, fit in self.fits.items():
            proba[self._rows[label][-len(fit.outlier_proba_) :]] = fit.outlier_proba_
        return proba

    @property
    def outliers_(self) -> Array:
        return self.outlier_proba_ > FLAG_ABOVE

    def predict(self, frame: pd.DataFrame) -> Array:
        """Each row's value on its own group's curve, or its class; NaN where the group has no fit."""
        frame, classes = self._job.select(frame, observed=False), any(map(is_classifier, self.fits.values()))
        curve = np.full(len(frame), np.nan, dtype=object if classes else float)
        for label, positions in split(frame, self._job.by).items():
            if label in self.fits:
                curve[positions] = self.fits[label].predict(frame.iloc[positions][self._job.x])
        return curve

    def report(self, frame: pd.DataFrame | None = None, *, fdr: float | None = None) -> GroupedReport:
        """One report on all groups: on the rows that were fitted, or on the new rows of ``frame``."""
        job = self._job
        if frame is None:
            reports = {label: fit.report().with_fdr(fdr) for label, fit in self.fits.items()}
            return GroupedReport(reports, self.failures, job.name, self._rows, self._observed)
        for fit in self.fits.values():
            if not isinstance(fit, Predictive):
                raise TypeError(f"A {type(fit).__name__} reports only on the rows that it fitted: call report().")
        job = replace(job, known=None).for_new(frame := in_pandas(frame))
        frame, reports, failures = job.select(frame), {}, {}
        rows = split(frame, job.by)
        for label, positions in rows.items():
            if label in self.fits:
                part = frame.iloc[positions]
                reports[label] = self.fits[label].report(part[job.x], part[job.y], **job.arguments(part)).with_fdr(fdr)
            else:
                failures[label] = self.failures.get(label, "No fit was made for this group.")
        return GroupedReport(reports, failures, job.name, rows, frame[job.y])

    def update(self, frame: pd.DataFrame) -> Self:
        """Take new rows into their groups' fits, as `RobustRegressor.update` does. A new group gets a fit of its own.

        The results then cover the earlier rows and, after them, the rows that were added. A group that fails keeps
        the fit that it had, and is listed in ``refused``.
        """
        job = self._job.for_new(frame := in_pandas(frame))
        for fit in self.fits.values() or [job.estimator]:
            if job.sampling is not None or not hasattr(fit, "update"):
                raise TypeError("Only the fits of a RobustRegressor can be updated. Call fit_groups on all the rows.")
        if job.estimator is None:
            job = replace(job, estimator=next(iter(self.fits.values())))
        frame, refused, fits, added, news = job.select(frame), {}, {}, {}, {}
        for label, positions in split(frame, job.by).items():
            rows, earlier = frame.iloc[positions], self.fits.get(label)
            outcome = job.fit(rows, earlier)
            if isinstance(outcome, Failure):
                refused[label] = outcome.reason
            else:
                fits[label] = outcome
                added[label] = positions if earlier is None else positions[_added(outcome, rows[job.x], rows[job.y])]
            if earlier is None or label in refused or outcome.update_.relearned:
                news[label] = summary_line(outcome, len(rows))
        self.fits, self.refused = self.fits | fits, refused
        self.failures = {label: reason for label, reason in self.failures.items() if label not in fits}
        self._append(frame[job.y], added)
        if news:
            warn_of(summary_of(news, job))
        return self

    def _append(self, observed: pd.Series, added: Mapping[Hashable, Array]) -> None:
        """Put the rows at each group's ``added`` positions after those that are held, in their own order."""
        none = np.zeros(0, dtype=np.intp)
        taken, start = np.sort(np.concatenate([none, *added.values()])), len(self._observed)
        self._rows = self._rows | {
            label: np.r_[self._rows.get(label, none), start + np.searchsorted(taken, positions)]
            for label, positions in added.items()
        }
        self._observed = pd.concat([self._observed, observed.iloc[taken]])
        vars(self).pop("summary", None)

    def save(self, path: str | PathLike[str]) -> None:
        """Write every fit to one file, which `bayesreg.load` reads as a dict by label."""
        from bayesreg.storage import save

        save(self.fits, path)


def _added(fit: Any, X: pd.DataFrame, y: pd.Series) -> Array:
    """Which of the rows that a fit was just updated with it has appended. The others were repeats or corrections."""
    table, count = fit.table_, fit.update_.added
    if count in (0, len(y)):
        return np.arange(count)
    offered = enumerate(hashed(np.column_stack([table.encoder.encode(X), as_floats(y)])))
    appended = hashed(np.column_stack([table.X[-count:], table.y[-count:]]))
    return np.array([next(row for row, own in offered if own == key) for key in appended])


def unjudged(observed: pd.Series) -> pd.DataFrame:
    """The table of rows that have no fit. Their values stand, since nothing is known against them."""
    cleaned = pd.to_numeric(observed.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return pd.DataFrame(np.nan, observed.index, RESULTS).assign(outlier=False, used=False, fault="", cleaned=cleaned)


def summary_of(lines: Mapping[Hashable, Mapping[str, Any]], job: Job) -> pd.DataFrame:
    return pd.DataFrame(list(lines.values()), pd.Index(list(lines), name=job.name, tupleize_cols=False))


def described(summary: pd.DataFrame) -> str:
    failed, flagged, used = (summary["failure"] != "").sum(), summary["flagged"].sum(), summary["used"].sum()
    return f"<Fits of {len(summary) - failed:,} groups, {failed:,} failed: {flagged:,} of {used:,} rows flagged>"


def warn_of(summary: pd.DataFrame) -> None:
    """One warning for the groups that failed, and one for those that did not converge."""
    kinds = (("failure", "could not be fitted", FitFailedWarning), ("warnings", "are in doubt", ConvergenceWarning))
    for column, verdict, category in kinds:
        texts = summary[column][summary[column] != ""]
        if len(texts):
            message = f"{len(texts):,} of {len(summary):,} groups {verdict}, such as {texts.index[0]}: {texts.iloc[0]}"
            warnings.warn(message, category, stacklevel=3)
