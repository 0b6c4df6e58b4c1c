"""What is done to each group, wherever it runs."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bayesreg.inputs.frames import in_pandas
from bayesreg.quiet import ignoring
from bayesreg.terms import Array


@dataclass(frozen=True)
class Failure:
    """Why a group has no fit."""

    reason: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Job:
    """The columns, the estimator and, for a posterior, the arguments of ``sample``."""

    y: Hashable
    x: list[Hashable]
    by: Hashable | list[Hashable]
    sigma: Hashable | None = None
    estimator: Any = None
    sampling: Mapping[str, Any] | None = None
    censored: Hashable | None = None
    known: Hashable | None = None

    @property
    def keys(self) -> list[Hashable]:
        return as_names(self.by)

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.keys))

    @property
    def optional(self) -> dict[str, Any]:
        """The columns that are arguments of ``fit`` beside X and y, by the argument's name."""
        return {role: name for role in ("sigma", "censored", "known") if (name := getattr(self, role)) is not None}

    def for_new(self, frame: Any) -> "Job":
        """The job for new rows, which need have neither limits nor verdicts."""
        absent: Any = {role: None for role in ("censored", "known") if getattr(self, role) not in frame.columns}
        return replace(self, **absent)

    def select(self, frame: Any, *, observed: bool = True) -> Any:
        """The columns that the job reads."""
        frame = in_pandas(frame)
        names = [*self.keys, *self.x, *([self.y] if observed else [])]
        names += self.optional.values() if observed else []
        if not self.x or not self.keys:
            raise ValueError("x and by must each name at least one column.")
        for name in names:
            if name not in frame.columns:
                raise ValueError(f"There is no column {name!r}. The columns are {', '.join(map(repr, frame.columns))}.")
            if names.count(name) > 1:
                raise ValueError(f"The column {name!r} is named twice among y, x, by, sigma, censored and known.")
        return frame[names]

    def arguments(self, rows: pd.DataFrame) -> dict[str, Any]:
        return {role: rows[name] for role, name in self.optional.items()}

    def fit(self, rows: pd.DataFrame, earlier: Any = None) -> Any:
        """One group's fit, or a `Failure`. Given its ``earlier`` fit, a copy of that takes the rows in."""
        if rows[self.keys].iloc[0].isna().any():
            return Failure(f"{self.name} is blank, so these rows belong to no group.")
        try:
            # Each fit keeps its doubts in warnings_, and the caller voices them once for all groups.
            with ignoring(ConvergenceWarning):
                take = clone(self.estimator).fit if earlier is None else copy.copy(earlier).update
                fit = take(rows[self.x], rows[self.y], **self.arguments(rows))
                return fit if self.sampling is None else fit.sample(**self.sampling)
        except Exception as error:
            return Failure.of(error)


def as_names(x: Any) -> list[Hashable]:
    """One column's name, or any collection of names, as a list."""
    return list(x) if isinstance(x, Iterable) and not isinstance(x, str) else [x]


def split(frame: pd.DataFrame, by: Hashable | list[Hashable]) -> dict[Hashable, Array]:
    """Each group's row positions, in order of first appearance. A blank in a label is None."""
    if frame.empty:
        return {}
    keys = frame[as_names(by)].reset_index(drop=True)
    codes = keys.groupby(list(keys), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    firsts = keys.iloc[[positions[0] for positions in groups]].astype(object)
    labels = firsts.where(firsts.notna(), None).itertuples(index=False, name=None)
    return {label if len(label) > 1 else label[0]: positions for label, positions in zip(labels, groups, strict=True)}


def summary_line(outcome: Any, rows: int) -> dict[str, Any]:
    """A group in a few figures."""
    if isinstance(outcome, Failure):
        return {"rows": rows, "used": 0, "flagged": 0, "warnings": "", "failure": outcome.reason}
    proba, doubts = outcome.outlier_proba_, " ".join(getattr(outcome, "warnings_", ()))
    used, flagged = int(np.isfinite(proba).sum()), int(outcome.outliers_.sum())
    return {"rows": rows, "used": used, "flagged": flagged, "warnings": doubts, "failure": ""}
