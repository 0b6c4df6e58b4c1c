"""A fit with more rows, whose learned values stay as they were."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import Chain, Smoothed
from bayesreg.linalg.held import Held
from bayesreg.linalg.statespace import StateSpace
from bayesreg.terms import Array
from bayesreg.watching.rows import Verdicts, followed, joined, picked
from bayesreg.watching.window import WHOLE


def extended(fit: Fit, new: Problem, verdicts: Verdicts, revised: Array, dropped: Array) -> tuple[Fit, Array]:
    """``verdicts`` are on the fit's rows ``revised`` and then on the new ones. Its rows ``dropped`` are left out.

    Also returns the position in the new fit of each old row and then of each new one. Of a long history, arrays are only
    copied: nothing is solved again.
    """
    curve, size, count = fit.curve, len(fit.proba), len(new.y)
    assert isinstance(curve, AdditiveCurve)
    problem, rows = followed(fit.problem, new), np.delete(np.arange(size + count), dropped)
    rows = rows[np.argsort(problem.X[rows, problem.dates[0] if problem.dates else 0], kind="stable")]
    sources, positions = np.arange(size + count), np.zeros(size + count, dtype=np.intp)
    sources[np.r_[revised, size : size + count]] = size + np.arange(len(revised) + count)
    positions[rows], sources = np.arange(len(rows)), sources[rows]
    problem, merged = problem.take(rows), picked(joined(Verdicts.of_fit(fit), verdicts), sources)
    walk, sites, fitted = curve.kernel.walk, merged.sites, merged.fitted
    chain = walk and Chain.of(walk, problem.X)
    events = merged.events(chain, curve.smoothed.chain.usual if curve.smoothed else 1.0)
    if len(rows) <= WHOLE:
        form = StateSpace(problem.X, curve.trend, curve.kernel, events.chain)
        conditioned = form.condition(curve.kernel, curve.lam, sites.weight, sites.target)
        curve, fitted = conditioned.curve(), conditioned.mean
    elif walk and events.chain:
        assert curve.smoothed and curve.rest is not None
        # An old row whose site has not changed keeps its entry, which may be a pass older than the site.
        order, smoothed = events.chain.order, curve.smoothed
        rest = np.where(sources < size, joined(smoothed.chain.unsorted(curve.rest), new.y)[rows], np.nan)
        changed = np.flatnonzero(sources >= size)
        rest[changed] = sites.target[changed] - curve.features_mean(problem.X[changed])
        weights = np.where(sources < size, joined(smoothed.chain.unsorted(smoothed.weights), new.y)[rows], sites.weight)
        curve = curve.along(Smoothed(events.chain, walk, curve.lam, weights[order]), problem.X[order], rest[order])
    else:
        form, own = Held(new.X, curve, None), picked(verdicts.sites, slice(len(revised), None))
        curve = form.condition(form.kernel, curve.lam, own.weight, own.target).curve()
    eventful = fit.events or events.in_run.any() or (walk and merged.jumps.any())
    changes = {"proba": merged.proba, "scales": merged.scales, "sites": sites, "events": events if eventful else None}
    return replace(fit, problem=problem, curve=curve, fitted=fitted, rivals=(), **changes), positions  # type: ignore[arg-type]
