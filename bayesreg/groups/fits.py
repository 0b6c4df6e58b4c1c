"""The fits of many groups, and their results in the order of the user's rows."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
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
from bayesreg.inputs.frames import in_pandas
from bayesreg.reports import CombinedReport, Report
from bayesreg.terms import Array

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
        tables = [report.table.set_axis(self._rows[label]) for label, report in self.reports.items()]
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

    def with_notes(self, notes: Iterable[str]) -> Self:
        other = copy.copy(self)
        other.notes = (*self.notes, *([notes] if isinstance(notes, str) else notes))
        return other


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
        self._job = Job(y, as_names(x), by, sigma, censored=censored, known=known)
        # Until the frame is known, the groups' rows follow one another.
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
        self._rows, self._observed = rows, observed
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
            proba[self._rows[label]] = fit.outlier_proba_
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
        job = job.for_new(frame := in_pandas(frame))
        frame, reports, failures = job.select(frame), {}, {}
        rows = split(frame, job.by)
        for label, positions in rows.items():
            if label in self.fits:
                part = frame.iloc[positions]
                reports[label] = self.fits[label].report(part[job.x], part[job.y], **job.arguments(part)).with_fdr(fdr)
            else:
                failures[label] = self.failures.get(label, "No fit was made for this group.")
        return GroupedReport(reports, failures, job.name, rows, frame[job.y])

    def save(self, path: str | PathLike[str]) -> None:
        """Write every fit to one file, which `bayesreg.load` reads as a dict by label."""
        from bayesreg.storage import save

        save(self.fits, path)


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
