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
REFINE = Effort(0.1, 0.1, 40)


def fit_problem(problem: Problem, wishes: Wishes, tick: Callable[[], object]) -> Fit:
    """Choose and learn what the wishes leave open, and minimise H."""
    if wishes.noise is None and (stuck := stuck_rows(problem)).any():
        rest = problem.take(~stuck)
        return with_stuck_rows(minimise(rest, *choose(rest, wishes, tick), tick), problem, stuck)
    return minimise(problem, *choose(problem, wishes, tick), tick)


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
        found = learn(problem, *_carried(problem, found), replace(REFINE, gain=np.inf), tick=tick)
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
