"""From rows to their fit. A large table is searched on a sample of its rows, and then refined on all."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesreg.fitting import rivals, tables
from bayesreg.fitting.given import given, given_parts
from bayesreg.fitting.learning import POLISH, SEARCH, Attempt, Effort, most_probable
from bayesreg.fitting.minimum import finished
from bayesreg.fitting.pilot import running_median
from bayesreg.fitting.problem import Problem, Rows
from bayesreg.fitting.proposals import Inputs, order_along, serial
from bayesreg.fitting.result import Fit
from bayesreg.fitting.search import Search
from bayesreg.fitting.series import Series, smoother
from bayesreg.fitting.specification import Specification
from bayesreg.fitting.starts import Starts
from bayesreg.fitting.structure import Structure
from bayesreg.fitting.tails import with_long_tails, without_idle_tails
from bayesreg.fitting.verdicts import Departures, lesson
from bayesreg.kernels import Additive
from bayesreg.kernels.additive import timed_walk
from bayesreg.model.response import Response
from bayesreg.terms import Array

SEARCH_ROWS = 500  # for a given kernel with several inputs, where each pass is dense
SEARCH_ROWS_ALONG = 1500  # with one input
ADDITIVE_ROWS = 4000
SHORT_ROWS = 2000  # up to which one evenly spaced input is taken for time without a look at the rows as a table
AHEAD = 0.1  # nats a row by which a series must beat the table for that to be left unfinished
ROWS_A_WINDOW = 5  # that a sample must keep, so as not to miss the curve's wiggles
TUNING_ROWS = 12_000  # with several inputs, more rows than this hardly move the kernel's parameters
REFINE = Effort(0.1, 0.1, 80)
SETTLED_ROW = 1e-5  # nats for each row that a step must promise, since among very many a few nats change nothing
SETTLE = Effort(0.07, 0.15, 20)


def fit_rows(rows: Rows, specification: Specification, tick: Callable[[], object]) -> Fit:
    """Choose and learn what the specification leaves open."""

    def unaided(known: Array | None) -> tuple[Departures, Response, Array | None]:
        fit = _fit(replace(rows, known=known), specification, tick)
        found = Departures.of(fit.problem, rows.y, fit.fitted, fit.events, fit.proba)
        along = fit.events and fit.events.along
        return found, fit.problem.response, order_along(rows.X, *along) if along else None

    if not (learned := lesson(rows.known, None, unaided)):
        return _fit(rows, specification, tick)
    fit = _fit(replace(rows, known=learned.known), specification, tick)
    fit.proba[learned.cleared] = learned.proba
    return replace(fit, checked=learned.checked)


def _fit(rows: Rows, specification: Specification, tick: Callable[[], object]) -> Fit:
    return rivals.best(rows, specification, partial(_as_recorded, tick=tick))


def _as_recorded(rows: Rows, specification: Specification, tick: Callable[[], object]) -> Fit:
    centred, intervals = specification.degree >= 0, specification.faults is not None
    problems = [rows.posed(response, centred=centred, intervals=intervals) for response in specification.responses]
    try:
        return finished(*(_default if specification.additive else _given)(problems, specification, tick), tick)
    except np.linalg.LinAlgError as error:
        space = rows.space
        reach = np.nanmax(np.abs(rows.X - space.centre), axis=0) / space.spreads[space.owners]
        raise ValueError(
            f"The fit ran out of digits. The input {space.names[space.owners[reach.argmax()]]} has a value "
            f"{reach.max():.0e} spreads from its median; if that is no mistake, the given values or error bars are "
            "out of scale with y. Correct them, or use the default kernel and trend."
        ) from error


def _default(
    problems: list[Problem], specification: Specification, tick: Callable[[], object]
) -> tuple[Attempt, list[Attempt]]:
    """The best attempt with an additive kernel, and the attempts that it was compared with."""
    search = Search(problems, specification, tick)
    along, size = search.inputs.series(), len(problems[0].y)
    if specification.kernels:
        found = given_parts(search)
    elif along and (
        problems[0].dates or specification.seasons or size <= SHORT_ROWS and search.inputs.is_even(along[0])
    ):
        found = Series(search, *along).attempt()
    else:
        found = _table_or_series(search)
    found = found if specification.kernels else smoother(search, found)
    if size > TUNING_ROWS or (found.events and found.events.single is not None):
        return found, search.seen
    starts = Starts(found.problem, tick, search.seen)
    return _settled(starts, found, SETTLE if specification.faults else POLISH), starts.seen


def _table_or_series(search: Search) -> Attempt:
    """The rows as a table or, if they then turn out to follow one another along an input, as a series."""
    sample, inputs = search.problems[0].sample(ADDITIVE_ROWS), search.inputs
    if len(sample) < len(inputs.X):
        some = replace(search, problems=[problem.take(sample) for problem in search.problems])
        found = tables.additive(some)
        found = _refined(search.whole(found), tables.completed(some, found, serial(some.inputs, found)), search.tick)
        along = walk.along if (walk := timed_walk(found.model.kernel)) else serial(inputs, found)
        return most_probable(found, Series(search, *along).attempt()) if along and inputs.is_series(*along) else found
    found = tables.additive(search)
    along = tables.along(search, found)
    if not along or not inputs.is_series(*along):
        return tables.completed(search, found, along)
    if len(inputs.varying) > 2:  # the other inputs have shown the scale, and how much there is left to gain
        series = Series(replace(search, problems=[found.problem]), *along).attempt(found)
    else:
        series = Series(search, *along).attempt()
    ahead = series.log_evidence > found.log_evidence + AHEAD * len(sample)
    # Along uneven values, a restless walk may stand in for the noise level that the table has yet to get.
    restless = series.events and series.events.single is not None and not inputs.is_even(along[0])
    if ahead and along[1] is None and len(inputs.varying) <= 2 and not restless:
        return series
    return most_probable(tables.completed(search, found, None), series)


def _given(
    problems: list[Problem], specification: Specification, tick: Callable[[], object]
) -> tuple[Attempt, list[Attempt]]:
    (problem,) = problems
    size = SEARCH_ROWS
    if problem.axis is not None:
        size = max(SEARCH_ROWS_ALONG, ROWS_A_WINDOW * len(problem.y) // running_median(problem.y, problem.floor).window)
    starts = Starts(problem.thinned(size), tick)
    found = given(starts, specification, problem)
    if starts.problem is not problem:
        return _refined(problem, found, tick), []
    return _settled(starts, found, REFINE if starts.large else SETTLE if specification.faults else POLISH), starts.seen


def _settled(starts: Starts, found: Attempt, effort: Effort) -> Attempt:
    """The attempt at convergence. A noise level can trade places with the curve for ever; it is then held."""
    found = starts.resume(without_idle_tails(found), effort)
    if (other := with_long_tails(starts, found, effort)) is not found:
        found, starts.seen = other, []
    if found.converged:
        return found
    level = found.model.level
    found = starts.resume(found, SEARCH, model=replace(found.model, level=level and replace(level, learned=False)))
    return replace(found, model=replace(found.model, level=level))


def _refined(problem: Problem, found: Attempt, tick: Callable[[], object]) -> Attempt:
    """An attempt at a sample, carried to more rows for learning, and then to all."""
    found = with_long_tails(Starts(found.problem, tick), found, SEARCH)
    chained = found.form.name in ("banded", "state space")  # these need every row to learn from
    some = (
        problem
        if chained or problem.axis is not None and len(problem.y) < 10 * TUNING_ROWS
        else problem.thinned(TUNING_ROWS)
    )
    some = problem.thinned(8 * TUNING_ROWS) if some is not problem and problem.axis is not None else some
    found = Starts(some, tick).carried(found, replace(REFINE, gain=max(REFINE.gain, SETTLED_ROW * len(some.y))))
    if some is problem:
        return found
    if isinstance(found.model.kernel, Additive):
        found = Structure(Starts(some, tick), Inputs(some), None).resized(found, len(problem.y) / len(some.y))
    return Starts(problem, tick).carried(found, replace(REFINE, gain=np.inf))
