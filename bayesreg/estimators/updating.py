"""`RobustRegressor.update`: take new rows in, and learn the model again only when that is worth its time."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.estimators.scoring import notes_on, require_like_bars
from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.negative import NegativeExamples
from bayesreg.terms import Array
from bayesreg.watching import drift
from bayesreg.watching.overlap import Overlap, hashed
from bayesreg.watching.record import Update
from bayesreg.watching.rows import stacked
from bayesreg.watching.scoring import Batch
from bayesreg.watching.timeline import Timeline

if TYPE_CHECKING:
    from bayesreg.estimators.regressor import RobustRegressor

# Both keep the time spent on relearning in proportion to the rows that come in, however long the history.
GROWTH = 0.25  # of the rows that the model was learned from
WORTH = 0.02  # nats for each of those rows that the evidence for drift must reach


def update(model: "RobustRegressor", new: Table) -> None:
    """Nothing in the model changes until all has gone well."""
    old, fit, last = model.table_, model.fit_, getattr(model, "update_", Update())
    _require_like_columns(model, new)
    rows, line = np.flatnonzero(new.used), Timeline.of(fit)
    overlap = Overlap.of(old, model.positions_, line, new, rows)
    fresh = (overlap.copy < 0) & (overlap.first == np.arange(len(rows)))
    rows, replaced = rows[fresh], _replaced(overlap, fresh)
    sources, homes = _arranged(old, model.positions_, new, rows, replaced)
    table, added, corrected = _merged(old, new, sources), len(sources) - len(old.y), int(np.sum(replaced >= 0))
    record = Update(added, len(new.y) - added - corrected, corrected, unlearned=last.unlearned, drift=last.drift)
    positions = np.r_[model.positions_, np.zeros(added, dtype=np.intp)]
    learned, unlearned = len(fit.proba) - last.unlearned, last.unlearned + int(np.sum(replaced < 0))
    reason = (
        (_cannot_be_held(fit, new, rows) or _outgrown(fit, line, new.X[rows], learned, unlearned)) if len(rows) else ""
    )
    if len(rows) and not reason:
        dropped = replaced[replaced >= 0]
        batch = Batch.of(fit, line, new, rows, dropped, dropped[:0])
        evidence = drift.accumulated(last.drift, batch.drift())
        record = replace(record, notes=tuple(notes_on(batch, new, rows, evidence)), unlearned=unlearned, drift=evidence)
        if not (reason := _drifted(evidence, learned) or _overruled(batch)):
            size, (fit, moved) = len(fit.proba), batch.extended()
            successors = np.arange(size)
            successors[dropped] = size + np.flatnonzero(replaced >= 0)
            positions = moved[successors[positions]]
            positions[homes] = moved[size:]
    flags = model.outliers_
    if reason:
        _relearn(model, table)
        record = replace(record, relearned=reason, unlearned=0, drift={}, notes=())
    else:
        model.table_, model.fit_, model.positions_ = table, fit, positions * table.used
        model.outlier_proba_ = np.where(table.used, fit.proba[positions], np.nan)
    changed = (model.outliers_[: len(flags)] != flags) & (sources[: len(flags)] < len(flags))
    model.update_ = replace(record, revised=np.flatnonzero(changed))


def _require_like_columns(model: "RobustRegressor", new: Table) -> None:
    require_like_bars(model.table_, new)
    if model.table_.sigma is not None and new.sigma is None:
        raise ValueError("The model was fitted with error bars, so the new rows need sigma too.")


def _replaced(overlap: Overlap, fresh: Array) -> Array:
    """For each fresh row, the row of the fit that it corrects, or −1. Of several for one row, the last does."""
    replaced = np.maximum(overlap.twin, overlap.rival)[fresh]
    return np.where(pd.Index(replaced).duplicated(keep="last"), -1, replaced)


def _arranged(old: Table, positions: Array, new: Table, rows: Array, replaced: Array) -> tuple[Array, Array]:
    """Each row of the updated table, among the old rows followed by the new; and where the new ``rows`` come to be.

    A correction takes its row's place. A row with a blank is appended like any other, but only once.
    """
    size, blanks = len(old.y), np.flatnonzero(~new.used)
    if len(blanks):
        seen, own = (hashed(np.column_stack([t.X[at], t.y[at]])) for t, at in ((old, ~old.used), (new, blanks)))
        blanks = blanks[~np.isin(own, seen)]
    appended = np.union1d(rows[replaced < 0], blanks)
    sources, homes = np.r_[np.arange(size), size + appended], size + np.searchsorted(appended, rows)
    if (corrections := np.flatnonzero(replaced >= 0)).size:
        lost = np.flatnonzero(old.used & np.isin(positions, replaced))
        by = corrections[pd.Index(replaced[corrections]).get_indexer(positions[lost])]
        sources[lost], homes[by] = size + rows[by], lost
    return sources, homes


def _merged(old: Table, new: Table, sources: Array) -> Table:
    sizes, blanks = (len(old.y), len(new.y)), {"sigma": np.nan, "censored": np.int8(0), "known": np.nan}
    columns: Any = {name: stacked(getattr(old, name), getattr(new, name), sizes, blanks[name]) for name in blanks}
    columns |= {name: np.concatenate([getattr(old, name), getattr(new, name)]) for name in ("X", "y", "used")}
    columns = {name: None if column is None else column[sources] for name, column in columns.items()}
    if columns["known"] is not None:  # what a person knew of a reading does not lapse when its error bar is corrected
        silent = np.isnan(columns["known"][: sizes[0]]) & (columns["y"][: sizes[0]] == old.y)
        columns["known"][: sizes[0]][silent] = np.nan if old.known is None else old.known[silent]
    inputs = pd.concat([old.inputs, _like(new, old)]).take(sources)
    before, after = old.inputs.index, new.inputs.index[sources[sizes[0] :] - sizes[0]]
    # Rows that were only numbered go on counting. Any other labels are the user's.
    counted = all(isinstance(index, pd.RangeIndex) for index in (before, new.inputs.index)) and before.step == 1
    counted = counted and (new.inputs.index.start <= before.stop)
    labels = pd.RangeIndex(before.start, before.start + len(sources), name=before.name) if counted else None
    return replace(old, inputs=inputs.set_axis(before.append(after) if labels is None else labels), **columns)


def _like(new: Table, old: Table) -> pd.DataFrame:
    """The new inputs, with dates in the form that the old ones have: pandas would mix the two as objects."""
    inputs, encoder = new.inputs.copy(deep=False), old.encoder
    for position, (name, kind) in enumerate(zip(encoder.names, encoder.kinds, strict=True)):
        if kind in ("date", "duration", "number") and inputs[name].dtype != old.inputs[name].dtype:
            values = encoder.decode(position, new.X[:, np.searchsorted(encoder.owners, position)])
            inputs[name] = values if old.inputs[name].dtype.kind in "Mmfiu" else inputs[name]
    return inputs


def _cannot_be_held(fit: Fit, new: Table, rows: Array) -> str:
    if fit.sites is None or not isinstance(fit.curve, AdditiveCurve):
        return "its kernel or its noise model is not the default one"
    for column, (name, levels) in enumerate(zip(new.encoder.names, new.encoder.levels, strict=True)):
        if levels and (unseen := rows[new.X[rows, column] < 0]).size:
            return f"{name} has the new level {new.inputs[name].iloc[unseen[0]]}"
    return ""


def _outgrown(fit: Fit, line: Timeline | None, X: Array, learned: int, unlearned: int) -> str:
    if unlearned > GROWTH * learned:
        return f"it was learned from {learned:,} rows, and {unlearned:,} have come since"
    if line and not line.fitted:
        times, (first, last) = X[:, line.walk.time_column], fit.problem.space.limits[:, line.walk.time_column]
        if np.any(np.maximum(times - last, first - times) > GROWTH * (last - first)):
            return "the new rows lie far beyond the times that its curve spans"
    return ""


def _drifted(evidence: dict[str, float], learned: int) -> str:
    change = drift.described(evidence)
    return f"the data had drifted from it: {change}" if change and max(evidence.values()) > WORTH * learned else ""


def _overruled(batch: Batch) -> str:
    """A curve that is too stiff for a real departure would be dragged by it."""
    return "it would have flagged a reading that is known to be good" * bool(batch.learned and batch.learned.overruled)


def _relearn(model: "RobustRegressor", table: Table) -> None:
    negative, given, springs = None, model._negatives(), model.fit_.problem.springs
    if given and springs:
        negative = NegativeExamples(given.inputs, given.y, given.margin, springs.strength)
    # Inputs that came without names must not gain any, or later arrays would be warned of.
    named = hasattr(model, "feature_names_in_")
    X = table.inputs if named else table.inputs.set_axis(range(table.inputs.shape[1]), axis=1)
    y = pd.Series(table.y, X.index, name=table.y_name)
    model.fit(X, y, table.sigma, negative, table.censored, table.known)
