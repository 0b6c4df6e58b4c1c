"""The search for a kernel that the user gave, or for the best of several."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.fitting import tables
from bayesreg.fitting.heteroscedastic import with_level
from bayesreg.fitting.learning import GLANCE, Attempt
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.search import CROWD, Search
from bayesreg.fitting.seasons import tuned
from bayesreg.fitting.series import Series
from bayesreg.fitting.specification import Specification
from bayesreg.fitting.starts import Starts
from bayesreg.fitting.structure import WEIGH
from bayesreg.kernels import Additive, Part
from bayesreg.kernels.additive import timed_walk
from bayesreg.noise import Faults

AGAINST_KERNEL = 1.0  # prior log odds against each kernel beside the one before it


def given(starts: Starts, specification: Specification, whole: Problem) -> Attempt:
    """``starts`` may hold only a sample of the ``whole`` problem."""
    runs = _runs(starts, specification) if starts.problem is whole else None
    found = []
    for kernel in specification.kernels:
        model = specification.model(starts.problem, kernel)
        periods = (False, True) if model.kernel.learns_period or hasattr(kernel, "period") else (False,)
        models = [replace(model, kernel=tuned(model.kernel, whole, long)) for long in periods]
        attempts = [starts.thorough(one) for one in models if one is models[0] or one.kernel.learns_period]
        if runs and runs.events:
            first = starts.without(starts.flexible(models[0], 20), runs.flagged, float(np.median(runs.sds)))
            attempts.append(starts.resume(replace(first, events=replace(runs.events, chain=None))))
        found.append(_heard(starts, with_level(starts, starts.best(*attempts))))
    return found[int(np.argmax([one.log_evidence - AGAINST_KERNEL * place for place, one in enumerate(found)]))]


def _heard(starts: Starts, found: Attempt) -> Attempt:
    """Many flagged rows may be a loud region, whose noise level shows only in a fit that has not yet left them out."""
    noise = found.model.noise
    if not isinstance(noise, Faults) or noise.level is False or found.model.level or found.flagged.mean() <= CROWD:
        return found
    other = with_level(starts, starts.resume(starts.lenient(found.model, GLANCE.passes), replace(GLANCE, passes=1)))
    return starts.best(found, other) if other.model.level else found


def given_parts(search: Search) -> Attempt:
    """With an additive kernel."""
    (problem,), (kernel,) = search.problems, search.specification.kernels
    model, structure = search.specification.model(problem, kernel), search.structure(problem)
    assert isinstance(model.kernel, Additive)
    walk, starts = timed_walk(model.kernel), structure.starts
    if walk and search.inputs.is_series(*walk.along):
        return Series(search, *walk.along).given(list(model.kernel.parts))
    found = tables.robust(structure, starts.resume(starts.lenient(model, 3), WEIGH), model)
    if (runs := _runs(starts, search.specification)) and runs.events:
        bridged = replace(starts.lenient(model, 3, runs.flagged), events=replace(runs.events, chain=None))
        found = starts.best(found, starts.resume(bridged))
    return structure.with_level(found)


def _runs(starts: Starts, specification: Specification) -> Attempt | None:
    """Along one input, the runs of faults as the default walk sees them, if it sees any."""
    problem, faults = starts.problem, specification.faults
    if not faults or faults.runs is False or problem.axis is None or np.bincount(problem.space.owners).max() > 1:
        return None
    if not Inputs(problem).is_series(problem.axis, None):
        return None
    found = steady_walk(problem, faults, (problem.axis, None), [], starts.tick)
    return found if found.events and found.events.in_run.any() else None


def steady_walk(
    problem: Problem, noise: Faults, along: tuple[int, int | None], others: list[Part], tick: Callable[[], object]
) -> Attempt:
    """A walk with one λ, beside these ``others``. The filter needs it in place of a smooth curve along time."""
    search = Search([problem], Specification((), noise, None, 0), tick)
    return Series(search, *along).given([search.inputs.walk(*along).replace(volatility=False), *others])
