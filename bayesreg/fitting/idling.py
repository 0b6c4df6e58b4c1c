"""A value that recurs far below all other readings, such as 0, is a code, or else true: the thing measured was idle.

Where an input or a season foretells it, or it fills much of a series in spells, the second account is proposed, and the
evidence decides between the two.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg.fitting.problem import Problem, Rows
from bayesreg.fitting.proposals import Inputs, order_along
from bayesreg.fitting.seasons import Seasons
from bayesreg.fitting.specification import Specification
from bayesreg.model.jitter import unjittered
from bayesreg.model.recording import PILE, Recording
from bayesreg.model.regimes import LEAST_SPELL, STATES, crowding_of
from bayesreg.terms import Array

FORETOLD = 0.5  # the share of the idle rows' entropy that one grouping of the rows must remove
PHASES = 200  # into which a season is cut, at most


def proposed(rows: Rows, specification: Specification, problem: Problem) -> tuple[Recording, float] | None:
    """The record in which that value is a reading; and the log prior of its spells as a code, as ``problem`` has it."""
    if not (problem.readings and rows.recording):
        return None
    y = unjittered(rows.y, rows.recording.digits)
    codes = [code for code in rows.recording.codes if 0 <= code < rows.recording.centre]
    value = max(codes, key=lambda code: np.sum(y == code), default=np.nan)
    if (idle := y == value).sum() < PILE or _dead(problem, idle):
        return None
    prior, entropy = _spells(problem, idle), _surprise(idle, np.zeros(len(idle), dtype=np.intp))
    surprises = (_surprise(idle, groups) for groups in _groupings(problem, specification, idle))
    if prior > np.log(STATES) and all(surprise > (1 - FORETOLD) * entropy for surprise in surprises):
        return None
    return Recording.of(y, value, rows.recording.digits), prior


def _spells(problem: Problem, idle: Array) -> float:
    """A sensor seldom fails and recovers again and again for much of its time."""
    if not (along := Inputs(problem).series()):
        return 0.0
    edges = np.flatnonzero(np.diff(np.r_[0, idle[order_along(problem.X, *along)], 0]))
    lengths = (lengths := edges[1::2] - edges[::2])[lengths >= LEAST_SPELL]
    return len(lengths) * crowding_of(len(lengths), np.array(lengths.sum() / len(idle)))


def _dead(problem: Problem, idle: Array) -> bool:
    """Whether most of the idle rows end a series. An input that follows time, such as the year, may foretell them."""
    along = Inputs(problem).series()
    return bool(along and 2 * np.argmin(idle[np.argsort(problem.X[:, along[0]])[::-1]]) > idle.sum())


def _recurs(idle: Array) -> bool:
    """Whether no one outage holds most of the idle rows. Its rows would foretell each other in any long season."""
    return bool(2 * np.bincount(np.cumsum(~idle), idle).max() <= idle.sum())


def _surprise(idle: Array, groups: Array) -> float:
    """The log loss of foretelling each row from the others in its group."""
    chance = (np.bincount(groups, idle)[groups] - idle + 0.1 * idle.mean()) / (np.bincount(groups)[groups] - 0.9)
    return float(-np.log(np.where(idle, chance, 1 - chance)).sum())


def _groupings(problem: Problem, specification: Specification, idle: Array) -> Iterator[Array]:
    """By each category, by each number's best threshold, and by the phase of each season.

    A sensor that is idle from some time on is dead. So a time has no threshold, and a number that could be a time has
    one only for its low values.
    """
    inputs = Inputs(problem)
    for column in inputs.varying:
        x = problem.X[:, column]
        if inputs.levels[column]:
            yield np.nan_to_num(x + 1).astype(np.intp)
            continue
        timelike, order = inputs.is_series(column, None), np.argsort(x)
        if not (column in problem.dates or timelike and (inputs.is_even(column) or not idle[order[0]])):
            yield (x > x[order[np.abs(np.cumsum(idle[order] - idle.mean())).argmax()]]).astype(np.intp)
        if (column in problem.dates or timelike) and _recurs(idle[order]):
            seasons, named = Seasons(problem, column), specification.seasons
            for period in [*seasons.calendar(), *seasons.peaks(idle - idle.mean())] if named is None else named:
                phases = int(np.clip(round(period / seasons.spacing), 2, PHASES))
                turns = np.nan_to_num(x - np.nanmin(x)) / seasons.whole(period)
                yield np.rint(turns * phases).astype(np.intp) % phases
