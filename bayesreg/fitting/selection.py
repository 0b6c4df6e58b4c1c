"""From a problem to its fit. A large one is searched on a sample of its rows, and then refined on all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.fitting.enrichment import with_richer_noise
from bayesreg.fitting.gap import with_clear_outliers
from bayesreg.fitting.learning import POLISH, SEARCH, Attempt, Effort, learn
from bayesreg.fitting.minimum import Fit, minimise
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import running_median
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.search import Search
from bayesreg.fitting.seasons import Seasons
from bayesreg.fitting.shapes import Chooser, Wishes
from bayesreg.fitting.stuck import stuck_rows, with_stuck_rows
from bayesreg.terms import Array

SEARCH_ROWS = 500  # with several inputs, where each pass is dense
SEARCH_ROWS_ALONG = 1500  # with one input
ROWS_A_WINDOW = 5  # that a sample must keep, so as not to miss the curve's wiggles
TUNING_ROWS = 12_000  # with several inputs, more rows than this hardly move the kernel's parameters
RIVAL_WITHIN = 10.0  # of the best log evidence
REFINE = Effort(0.1, 0.1, 80)


def fit_problem(problem: Problem, wishes: Wishes, tick: Callable[[], object]) -> Fit:
    """Choose and learn what the wishes leave open, and minimise H."""
    stuck = stuck_rows(problem) if wishes.noise is None else np.zeros(0, dtype=bool)
    rest = problem.take(~stuck) if stuck.any() else problem
    try:
        fit = minimise(rest, *choose(rest, wishes, tick), tick)
    except np.linalg.LinAlgError as error:
        space = problem.space
        reach = np.abs(problem.X - space.centre).max(axis=0) / space.spreads[space.owners]
        raise ValueError(
            f"The fit ran out of digits. The input {space.names[space.owners[reach.argmax()]]} has a value "
            f"{reach.max():.0e} spreads from its median; if that is no mistake, the given values or error bars are "
            "out of scale with y. Correct them, or use the default kernel and trend."
        ) from error
    return with_stuck_rows(fit, problem, stuck) if stuck.any() else fit


def choose(problem: Problem, wishes: Wishes, tick: Callable[[], object]) -> tuple[Attempt, list[Array]]:
    """The best attempt at the whole problem, and the flags of any other basins that are nearly as probable."""
    size, seasons = _survey(problem)
    search = Search(problem.thinned(size), tick, credits=wishes.noise is None)
    found = Chooser(search, wishes, seasons).attempt()
    best = search.score(found)
    found = with_clear_outliers(found) if search.credits else found
    if search.problem is problem:
        rivals = {flags.tobytes(): flags for score, flags in search.seen if score > best - RIVAL_WITHIN}
        found = search.resume(found, POLISH if not search.large else REFINE)
        return found if found.converged else search.resume(found, SEARCH), list(rivals.values())
    del seasons
    search = Search(problem.thinned(TUNING_ROWS) if problem.axis is None else problem, tick, search.credits)
    found = learn(search.problem, *_carried(search.problem, found), REFINE, tick=tick)
    found = with_richer_noise(search, found, REFINE) if search.credits else found
    if search.problem is not problem:
        effort = REFINE if found.form.name == "banded" else replace(REFINE, gain=np.inf)  # a grid is cheap to rebuild
        found = learn(problem, *_carried(problem, found), effort, tick=tick)
    return found, []


def _survey(problem: Problem) -> tuple[int, Seasons]:
    """How many rows the search needs, and the seasons of all the rows."""
    y = problem.y
    if problem.axis is None:
        return SEARCH_ROWS, Seasons(problem, np.clip(y, *(np.median(y) + problem.spread * np.array([-3, 3]))))
    pilot = running_median(y, problem.floor)
    tame = np.where(np.abs(y - pilot.curve) > 4 * pilot.sd, pilot.curve, y)
    return max(SEARCH_ROWS_ALONG, ROWS_A_WINDOW * len(y) // pilot.window), Seasons(problem, tame)


def _carried(problem: Problem, found: Attempt) -> tuple[Model, Array]:
    """A sample's model, and the weights that its curve gives to more rows."""
    curve, model = found.conditioned.curve(), found.model
    height = curve.mean(problem.X)
    scales = model.scales(problem.X, height, problem.sigma)
    return model, model.judge(problem.y - height, curve.variance(problem.X), scales).weight
