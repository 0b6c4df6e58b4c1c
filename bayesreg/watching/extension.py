"""A fit with more rows, whose learned values stay as they were."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import Chain
from bayesreg.linalg.held import Held
from bayesreg.linalg.statespace import StateSpace
from bayesreg.terms import Array
from bayesreg.watching.rows import Verdicts, followed, joined, picked
from bayesreg.watching.window import WHOLE


def extended(
    fit: Fit, new: Problem, verdicts: Verdicts, revised: Array, dropped: Array, along: tuple[int, int | None] | None
) -> tuple[Fit, Array]:
    """``verdicts`` are on the fit's rows ``revised`` and then on the new ones. Its rows ``dropped`` are left out.

    Also returns the position in the new fit of each old row and then of each new one. Of a long history, arrays are
    only copied: nothing is solved again.
    """
    old, curve, size = fit.problem, fit.curve, len(fit.proba)
    assert isinstance(curve, AdditiveCurve)
    lead, added = old.dates[0] if old.dates else 0, size + np.arange(len(new.y))
    start = int(np.min(np.r_[revised, dropped, np.searchsorted(old.X[:, lead], new.X[:, lead], "right")]))
    head, tail = slice(start), slice(start, None)  # the head stays as it is
    # From here on, rows are numbered from the start of the tail.
    problem, rows = followed(old.take(tail), new), np.delete(np.arange(size + len(added) - start), dropped - start)
    rows = rows[np.argsort(problem.X[rows, lead], kind="stable")]
    sources, positions = np.arange(len(problem.y)), np.arange(size + len(added))
    sources[np.r_[revised, added] - start] = size - start + np.arange(len(verdicts.proba))
    positions[start + rows] = start + np.arange(len(rows))

    def spliced[R](before: R, judged: R) -> R:
        return joined(picked(before, head), picked(joined(picked(before, tail), judged), sources[rows]))

    X = problem.X[np.r_[revised, added] - start]
    problem, merged = followed(old.take(head), problem.take(rows)), spliced(Verdicts.of_fit(fit), verdicts)
    smoothed, fitted, own = curve.smoothed, merged.fitted, verdicts.sites
    events = merged.events(Chain.of(smoothed.walk, problem.X), smoothed.chain.usual) if smoothed else merged.events()
    events = replace(events, log_probability=fit.events.log_probability if fit.events else 0.0, along=along)
    if len(problem.y) <= WHOLE:
        form = StateSpace(problem.X, curve.trend, curve.kernel, events.chain)
        conditioned = form.condition(curve.kernel, curve.lam, merged.sites.weight, merged.sites.target)
        curve, fitted = conditioned.curve(), conditioned.mean
    elif smoothed and events.chain and curve.rest is not None:
        unsorted, order = smoothed.chain.unsorted, events.chain.order
        weights = spliced(unsorted(smoothed.weights), own.weight)[order]
        rest = spliced(unsorted(curve.rest), own.target - curve.features_mean(X))[order]
        curve = curve.along(replace(smoothed, chain=events.chain, weights=weights), problem.X.take(order, axis=0), rest)
    else:
        form, own = Held(new.X, curve, None), picked(own, slice(len(revised), None))
        curve = form.condition(form.kernel, curve.lam, own.weight, own.target).curve()
    eventful = fit.events or events.in_run.any() or events.jumped
    changes: Any = {"proba": merged.proba, "scales": merged.scales, "sites": merged.sites, "fitted": fitted}
    return replace(
        fit, problem=problem, curve=curve, events=events if eventful else None, rivals=(), **changes
    ), positions
