"""The flags of many groups, ranked and stacked into tables, before anything is drawn."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesreg.reports.assessment import Assessment
from bayesreg.reports.flags import worst_first


class CombinedAssessment[One: Assessment]:
    """The groups' assessments as one. The page for many groups reads this."""

    def __init__(
        self,
        reports: Mapping[Hashable, One],
        failures: Mapping[Hashable, str] | None = None,
        *,
        by: str = "group",
        notes: Iterable[str] = (),
    ) -> None:
        self.reports = dict(reports)
        self.failures = dict(failures or {})
        self.by = by
        self.notes = tuple(notes)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A line for each group that has a report, those with most flags first."""
        counts = [
            (
                len(report.used),
                report.used.sum(),
                report.flagged.sum(),
                report.expected_false_flags if report.findings.calibrated else np.nan,
            )
            for report in self.reports.values()
        ]
        return pd.DataFrame(counts, self._labels, ["rows", "used", "flagged", "expected_false_flags"]).iloc[self.order]

    @property
    def calibrated(self) -> bool:
        """Whether every group's model fits well enough to promise a count of false flags."""
        return all(report.findings.calibrated for report in self.reports.values())

    @cached_property
    def order(self) -> list[int]:
        """The groups' numbers, by their count of flags and then by their worst row."""
        sizes = [np.abs(report.size[report.flagged]) for report in self.reports.values()]
        return sorted(range(len(sizes)), key=lambda group: (-len(sizes[group]), -sizes[group].max(initial=0)))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The groups' tables, one after another, with the ``group`` in the first column."""
        return self._stacked([report.table for report in self.reports.values()])

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """The flagged rows of all groups, worst first."""
        suspects = self._stacked([report.suspects for report in self.reports.values()])
        return suspects.iloc[self.ranking[2]]

    @cached_property
    def events(self) -> pd.DataFrame:
        return self._stacked([report.events for report in self.reports.values()]).reset_index(drop=True)

    @cached_property
    def ranking(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the flagged rows, group by group: the group's number, the row's position, and their worst-first order."""
        ranked = [(report, report.ranked(report.flagged)) for report in self.reports.values()]
        proba = np.concatenate([[], *(report.findings.outlier_proba[rows] for report, rows in ranked)])
        size = np.concatenate([[], *(report.size[rows] for report, rows in ranked)])
        positions = np.concatenate([[], *(rows for _, rows in ranked)]).astype(int)
        owners = np.repeat(np.arange(len(ranked)), [len(rows) for _, rows in ranked]) if ranked else positions
        return owners, positions, worst_first(proba, size)

    def with_notes(self, notes: Iterable[str]) -> Self:
        """A copy whose page also carries these sentences."""
        other = copy.copy(self)
        other.notes = (*self.notes, *([notes] if isinstance(notes, str) else notes))
        return other

    @property
    def _labels(self) -> pd.Index:
        return pd.Index(list(self.reports), name=self.by, tupleize_cols=False)

    def _stacked(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        stacked = pd.concat(frames) if frames else pd.DataFrame()
        stacked.insert(0, "group", self._labels.repeat([len(frame) for frame in frames]) if frames else [])
        return stacked
