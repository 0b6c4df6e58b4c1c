"""The verdict on new rows under the default noise model: together in a series, and one by one in a table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.problem import Problem
from bayesreg.fitting.proposals import order_along
from bayesreg.fitting.result import Fit
from bayesreg.fitting.sites import IGNORED, chances
from bayesreg.fitting.verdicts import Departures, Lesson, lesson
from bayesreg.inputs.table import Table
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.model import likelihood
from bayesreg.model.response import Response
from bayesreg.noise import Faults
from bayesreg.terms import Array
from bayesreg.watching import drift
from bayesreg.watching.extension import extended
from bayesreg.watching.rows import Verdicts, joined, picked, posed_like
from bayesreg.watching.timeline import Timeline
from bayesreg.watching.window import Window, judge_together


@dataclass(frozen=True)
class Scores:
    """What a fit makes of a table of new rows."""

    proba: Array
    """One for each row of the table; NaN where it has a blank."""
    positions: Array | None = None
    """For each row of the table, its entry in ``fit``; 0 where it has a blank."""
    fit: Fit | None = None
    """For a series: the fit with the new rows in it, whose curve runs through them."""
    notes: tuple[str, ...] = ()
    """In sentences: whether the rows have drifted from the model, or their level has jumped."""


@dataclass(frozen=True)
class Batch:
    """Rows that the fit does not hold, and the ``window`` in which they were judged if they belong to a series."""

    fit: Fit
    line: Timeline | None
    problem: Problem
    window: Window | None
    dropped: Array
    learned: Lesson | None = None

    @classmethod
    def of(cls, fit: Fit, line: Timeline | None, table: Table, rows: Array, dropped: Array, pinned: Array) -> "Batch":
        """Of the table's ``rows``. The fit's rows ``dropped`` have no say, and those ``pinned`` keep their verdicts."""
        problem = posed_like(fit.problem, table.X[rows], table.y[rows], *table.optional(rows))
        if isinstance(curve := fit.curve, AdditiveCurve):
            curve = replace(curve, kernel=curve.kernel.having_seen(problem.X))
            fit = replace(fit, model=replace(fit.model, kernel=curve.kernel), curve=curve)

        def judged(known: Array | None) -> Batch:
            own = replace(problem, known=known)
            if line is None:
                return cls(fit, line, own, None, dropped)
            together = replace(own, X=_with_own_groups(own.X, line, table, rows))
            return cls(fit, line, own, judge_together(fit, line, together, dropped, pinned), dropped)

        def unaided(known: Array | None) -> tuple[Departures, Response, Array | None]:
            found, order = judged(known).verdicts, order_along(problem.X, *line.walk.along) if line else None
            return (
                Departures.of(problem, table.y[rows], found.fitted, found.events(), found.proba),
                problem.response,
                order,
            )

        learned = lesson(problem.known, fit.checked, unaided)
        return replace(judged(learned.known if learned else problem.known), learned=learned)

    @cached_property
    def _all(self) -> Verdicts:
        return Verdicts.of_attempt(self.window.attempt) if self.window else _one_by_one(self.fit, self.problem)

    @property
    def verdicts(self) -> Verdicts:
        own = picked(self._all, self.window.new) if self.window else self._all
        if self.learned:
            own.proba[self.learned.cleared] = self.learned.proba
        return own

    @property
    def _revisions(self) -> tuple[Array, Verdicts]:
        """The fit's rows that were judged again, and their verdicts now."""
        if self.window is None:
            return np.zeros(0, dtype=np.intp), picked(self._all, slice(0))
        return self.window.old[self.window.revised], picked(self._all, np.flatnonzero(self.window.revised))

    def extended(self) -> tuple[Fit, Array]:
        """The fit with these rows, and the position in it of each of its old rows and then of each of these."""
        revised, again = self._revisions
        fit = replace(self.fit, checked=self.learned.checked) if self.learned else self.fit
        return extended(
            fit,
            self.problem,
            joined(again, self.verdicts),
            revised,
            self.dropped,
            self.line.walk.along if self.line else None,
        )

    def drift(self) -> dict[str, float]:
        """The log Bayes factor of each of `drift.CHANGES`."""
        found = drift.along_walk(self.fit, self.line, self.window) if self.line and self.window else {}
        if self.line and self.line.fitted:
            return found
        # A stand-in walk has learned from the new rows too, so it may have hidden a change.
        plain = drift.from_curve(self.fit, self.problem, self.verdicts.events().in_run)
        return found | {name: max(own, found.get(name, -np.inf)) for name, own in plain.items()}


def _with_own_groups(X: Array, line: Timeline, table: Table, rows: Array) -> Array:
    """The groups that the fit never saw share the code −1, but each is a series of its own."""
    column = line.walk.group_column
    if column is None or not (unseen := X[:, column] < 0).any():
        return X
    X = X.copy()
    X[unseen, column] = len(table.encoder.levels[column]) + table.inputs.iloc[rows[unseen], column].factorize()[0]
    return X


def _one_by_one(fit: Fit, new: Problem) -> Verdicts:
    noise, mean = fit.model.noise, fit.curve.mean(new.X)
    assert isinstance(noise, Faults) and new.readings
    scales, variance = fit.model.scales(new.X, mean, new.sigma), fit.variance_factor * fit.curve.variance(new.X)
    sites = likelihood.judge(new.readings, noise, mean, variance, scales, chances(new, noise))
    np.maximum(sites.weight, IGNORED / new.spread**2, out=sites.weight)
    return Verdicts.of(new.with_known(sites.proba), mean, scales, sites, None)
