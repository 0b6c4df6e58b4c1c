"""Rival accounts of how y was recorded or scaled. They are seldom needed, so each gets a whole search of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.fitting import customs, idling
from bayesreg.fitting.problem import Rows
from bayesreg.fitting.result import Fit
from bayesreg.fitting.specification import Specification
from bayesreg.fitting.tails import MANY_FLAGS, doubts_of, has_long_tails
from bayesreg.model import jitter
from bayesreg.model.recording import Recording
from bayesreg.model.response import Response

IN_DOUBT = 0.01  # the share of the verdicts that are expected to be wrong
AGAINST_ASINH = 20.0  # prior log odds: its centre and its shift are taken from the rows, and can hide one-sided faults
AGAINST_CUSTOM = 10.0  # which allows for the customary values' shares
AGAINST_JITTER = 50.0  # and one more for each row: a precise instrument that reads round standards looks the same

type Search = Callable[[Rows, Specification], Fit]


def best(rows: Rows, specification: Specification, search: Search) -> Fit:
    """Where y seems to have been rounded and then jittered, the better of that account and y as it stands."""
    fit = _scaled(rows, specification, search)
    if not rows.recording or rows.recording.customs or (digits := rows.recording.digits) is None:
        return fit
    recording = Recording.of(rows.y)
    other = _scaled(*_reread(rows, specification, recording), search)
    evidence = fit.log_evidence + jitter.log_probability(rows.y, digits, recording.widths(rows.y))
    return fit if evidence > other.log_evidence + AGAINST_JITTER + len(rows.y) else other


def _reread(rows: Rows, specification: Specification, recording: Recording) -> tuple[Rows, Specification]:
    """The rows under another record, and the scales that suit its readings."""
    measured = recording.measured(rows.y)
    scales = tuple(one.suited(measured) for one in specification.responses)
    if np.isfinite(floor := np.array(recording.floor)):  # a curve could not jump to a floor that is infinitely far off
        scales = tuple(one for one in scales if np.isfinite(one.forward(floor))) or scales
    return replace(rows, recording=recording), replace(specification, responses=scales)


def _may_need(asinh: Response, fit: Fit) -> bool:
    """Whether the fit has long tails or flags many rows in doubt, and is not on a log that asinh would only imitate."""
    doubtful = bool(np.mean(fit.proba > 0.5) > MANY_FLAGS and doubts_of(fit.proba).mean() > IN_DOUBT)
    if fit.problem.response == Response("log", low=0.0):
        return doubtful and asinh.centre > 2 * asinh.shift
    return doubtful or has_long_tails(fit.model.noise)


def _scaled(rows: Rows, specification: Specification, search: Search) -> Fit:
    """Scales are raced on quick fits, but asinh would beat a noise level there that it loses to in the end. So it is
    tried after the others, and so are an idle state and a hurdle."""
    late = tuple(one for one in specification.responses[1:] if one.name == "asinh")
    first = replace(specification, responses=tuple(one for one in specification.responses if one not in late))
    fit = search(rows, first)
    if late and _may_need(late[0], fit):
        other = search(rows, replace(specification, responses=late))
        fit = other if other.log_evidence > fit.log_evidence + AGAINST_ASINH else fit
    if rows.recording and rows.recording.customs:
        return fit
    if idle := idling.proposed(rows, first, fit.problem):
        other = search(*_reread(rows, first, idle[0]))
        return other if other.log_evidence > fit.log_evidence + idle[1] else fit
    if rows.recording and first.faults and first.faults.customary is None and (hurdle := customs.proposed(rows, fit)):
        other = search(*_reread(rows, first, hurdle))
        heaping = sum(customs.log_heaping(rows.y, rows.recording, value) for value in hurdle.customs)
        return other if other.log_evidence > fit.log_evidence + heaping + AGAINST_CUSTOM else fit
    return fit
