"""From a table of new rows to their scores: which the model has seen before, and what to tell the user of the rest."""

from typing import TYPE_CHECKING

import numpy as np

from bayesreg.inputs.table import Table
from bayesreg.reports.wording import labels, listed
from bayesreg.terms import Array
from bayesreg.watching import drift
from bayesreg.watching.overlap import Overlap
from bayesreg.watching.scoring import Batch, Scores
from bayesreg.watching.timeline import Timeline

if TYPE_CHECKING:
    from bayesreg.estimators.predictive import Predictive

SHOWN_JUMPS = 3


def scores_of(model: "Predictive", table: Table, *, with_notes: bool = False) -> Scores:
    """A row that the model was fitted to keeps the verdict it has there, so that it cannot vouch for itself."""
    fit, X = model.fit_, table.X
    require_like_bars(model.table_, table)
    blank = ~table.encoder.placeable(X) | np.isnan(table.y)
    if fit.sites is None or blank.all():
        return Scores(model._scored(table))
    rows, line = np.flatnonzero(~blank), Timeline.of(fit)
    overlap = Overlap.of(model.table_, model.positions_, line, table, rows)
    copies = overlap.copy >= 0 if line else overlap.twin >= 0
    fresh = ~copies & (overlap.first == np.arange(len(rows)))
    size, notes, used = len(fit.proba), list[str](), model.table_.used
    proba = np.zeros(size)
    proba[model.positions_[used]] = model.outlier_proba_[used]  # a posterior's are not its fit's
    places = np.where(copies, overlap.twin, size + np.cumsum(fresh) - 1)[overlap.first]
    if fresh.any():
        twins, rivals = overlap.twin[fresh], overlap.rival[fresh]
        batch = Batch.of(fit, line, table, rows[fresh], twins[twins >= 0], rivals[rivals >= 0])
        if with_notes:
            earlier = model.update_.drift if hasattr(model, "update_") else {}
            notes = notes_on(batch, table, rows[fresh], drift.accumulated(earlier, batch.drift()))
        if line:
            fit, moved = batch.extended()
            places, proba = moved[places], fit.proba
        else:  # a posterior averages over its draws
            own = model._scored(table)[rows[fresh]] if hasattr(model, "idata") else batch.verdicts.proba
            proba = np.r_[proba, own]
    positions, spread = np.zeros(len(X), dtype=np.intp), np.full(len(X), np.nan)
    positions[rows], spread[rows] = places, proba[places]
    return Scores(spread, positions, fit if line else None, tuple(notes))


def require_like_bars(old: Table, new: Table) -> None:
    if old.sigma is None and new.sigma is not None:
        raise ValueError("sigma was given, but the model was fitted without error bars.")


def notes_on(batch: Batch, table: Table, rows: Array, evidence: dict[str, float]) -> list[str]:
    """Sentences on a batch of the table's ``rows``, given the ``evidence`` for each kind of drift."""
    notes, change, verdicts = [], drift.described(evidence), batch.verdicts
    if change:
        notes.append(f"The data have drifted from the model: {change}.")
    jumps = np.flatnonzero((verdicts.jumps > 0) & (verdicts.proba < 0.5))
    if len(jumps) and batch.line:
        times = table.inputs.iloc[rows[jumps[:SHOWN_JUMPS]], batch.line.walk.time_column]
        notes.append(
            f"The level jumps at {times.name} = {listed(labels(times), len(jumps))}. That is taken for a real change, "
            "unless later readings come back; if it is not one, the sensor has drifted or slipped."
        )
    return notes


def times_of(model: "Predictive") -> list[int]:
    """The encoded columns along which the default model expects to be carried forward."""
    fit = model.fit_
    if fit.sites is None:
        return []
    line = Timeline.of(fit)
    return [line.walk.time_column] if line and line.walk.time_column is not None else list(fit.problem.dates)
