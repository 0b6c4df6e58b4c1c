"""The fits of a Dask frame's groups. Rows and fits stay on the workers; the client holds a line for each group."""

import operator
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bayesreg.groups.fits import described, summary_of, unjudged
from bayesreg.groups.job import Failure, Job, split, summary_line
from bayesreg.groups.running import collect
from bayesreg.inputs.results import with_results
from bayesreg.reports import CombinedReport

REPORT_ROWS = 200_000  # fetched for a report: some tens of megabytes
_PLACE = "__place__"
_PARTITION_BITS = 40  # a row's place is its partition's number, then its position in that partition


class PartitionedFits(Mapping[Hashable, Any]):
    """Each group's fit by its label, fetched when it is asked for. It is valid while its client is open."""

    def __init__(self, client: Any, frame: dd.DataFrame, job: Job) -> None:
        self._client, self._job = client, job
        placed = frame.map_partitions(_placed, meta=frame._meta.assign(**{_PLACE: np.int64(0)}))
        partitions = client.compute(placed.shuffle(job.keys).to_delayed())
        groups = [client.submit(_groups, partition, job) for partition in partitions]
        self._rows, sizes, firsts = {}, {}, {}
        for held, contents in zip(groups, client.gather(client.map(_contents, groups)), strict=True):
            for label, (sizes[label], firsts[label]) in contents.items():
                self._rows[label] = client.submit(_pick, held, (label,), pure=False)
        if not sizes:
            raise ValueError("The frame has no rows.")
        labels = sorted(firsts, key=firsts.__getitem__)
        self._fits = {label: client.submit(job.fit, self._rows[label], pure=False) for label in labels}
        lines = collect({label: client.submit(summary_line, fit, sizes[label]) for label, fit in self._fits.items()})
        lines |= {label: summary_line(line, sizes[label]) for label, line in lines.items() if isinstance(line, Failure)}
        self.summary = summary_of(lines, job)
        self.failures = {label: line["failure"] for label, line in lines.items() if line["failure"]}
        self._flagged = {label: line["flagged"] for label, line in lines.items() if not line["failure"]}
        self._sizes = sizes

    def __getitem__(self, label: Hashable) -> Any:
        if label in self.failures:
            raise KeyError(f"The group {label!r} has no fit: {self.failures[label]}")
        return self._fits[label].result()

    def __contains__(self, label: object) -> bool:
        return label in self._flagged

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._flagged)

    def __len__(self) -> int:
        return len(self._flagged)

    def __repr__(self) -> str:
        return described(self.summary)

    def table(self, *, fdr: float | None = None) -> dd.DataFrame:
        """A Dask frame of every row under its own label, with its results: a partition for each group."""
        tables = [
            self._client.submit(_table, self._rows[label], self._job.y, None if label in self.failures else fit, fdr)
            for label, fit in self._fits.items()
        ]
        meta = self._client.submit(operator.methodcaller("head", 0), tables[0]).result()
        return dd.from_delayed(tables, meta=meta, verify_meta=False)

    def report(self, *, fdr: float | None = None, max_rows: int = REPORT_ROWS) -> CombinedReport:
        """One report on the groups with most flags, as many as have ``max_rows`` rows between them."""
        worst = sorted(self._flagged, key=lambda label: -self._flagged[label])
        count = max(1, int(np.searchsorted(np.cumsum([self._sizes[label] for label in worst]), max_rows, "right")))
        futures = [self._client.submit(_report, self._fits[label], fdr) for label in worst[:count]]
        reports, notes = dict(zip(worst, self._client.gather(futures), strict=False)), []
        if count < len(worst):
            flagged, used = self.summary["flagged"].sum(), self.summary["used"].sum()
            notes.append(
                f"This page covers only the {count:,} groups with most suspect rows. "
                f"In all {len(worst):,} groups, {flagged:,} of {used:,} rows have a probability above 50%."
            )
        return CombinedReport(reports, self.failures, by=self._job.name, notes=notes)


def _placed(partition: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    """With each row's place in the whole frame, since a shuffle loses the order."""
    number = partition_info["number"] if partition_info else 0
    return partition.assign(**{_PLACE: (number << _PARTITION_BITS) + np.arange(len(partition))})


def _groups(partition: pd.DataFrame, job: Job) -> dict[Hashable, pd.DataFrame]:
    ordered = partition.sort_values(_PLACE)
    return {label: ordered.iloc[positions] for label, positions in split(ordered, job.by).items()}


def _contents(groups: dict[Hashable, pd.DataFrame]) -> dict[Hashable, tuple[int, int]]:
    return {label: (len(rows), int(rows[_PLACE].iloc[0])) for label, rows in groups.items()}


def _pick(groups: dict[Hashable, pd.DataFrame], label: tuple[Hashable]) -> pd.DataFrame:
    return groups[label[0]].drop(columns=_PLACE)


def _report(fit: Any, fdr: float | None) -> Any:
    return fit.report().with_fdr(fdr)


def _table(rows: pd.DataFrame, y: Hashable, fit: Any, fdr: float | None) -> pd.DataFrame:
    results = unjudged(rows[y])
    if fit is not None:
        table = _report(fit, fdr).table
        results = results.assign(**{name: table[name].array for name in results if name in table})
    return with_results(rows, results.drop(columns="observed"))
