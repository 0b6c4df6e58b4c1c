"""What the searches for a table's model and for a series' have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.learning import Attempt, Effort
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.specification import Specification
from bayesreg.fitting.starts import FEW_ROWS, Starts, skewness
from bayesreg.fitting.structure import ALL_INPUTS, WEIGH, Structure, kernel_of, with_parts
from bayesreg.kernels import Additive, Part, Walk
from bayesreg.terms import Array

RACE = Effort(0.3, 1.0, 4)
AGAINST_SCALE = 2.0  # prior log odds against any scale but y's own
RETHINK = 10.0  # nats that a fit must have gained since the race for that to be run again
DECISIVE = 0.25  # nats a row between y and its log, beyond which the root cannot beat both
CROWD = 0.15  # the share of flagged rows that calls for more starts
NARROW = 0.7  # the width, in sds, of the tightest 40% of the residuals that calls for more starts; a normal's is 1.05
LOPSIDED = 0.25  # the `skewness` that does so too


@dataclass
class Search:
    """``problems`` are the same rows on each scale of the response. ``seen`` gathers the modes that were compared."""

    problems: list[Problem]
    specification: Specification
    tick: Callable[[], object]
    seen: list[Attempt] = field(default_factory=list)
    margins: dict[str, float] = field(default_factory=dict)
    """The nats by which each scale lost the race."""
    raced_at: float = np.inf
    """The winner's log evidence on all the rows."""

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.problems[0])

    @property
    def columns(self) -> list[int]:
        """The inputs to begin with."""
        return self.inputs.varying if len(self.inputs.varying) <= ALL_INPUTS else []

    def structure(self, problem: Problem) -> Structure:
        return Structure(Starts(problem, self.tick, self.seen), self.inputs, self.specification.seasons)

    def model(self, problem: Problem, parts: list[Part | Walk]) -> Model:
        return with_parts(self.specification.model(problem, Additive()), parts)

    def raced(self, rows: Array, fit: Callable[[Problem], Attempt]) -> Attempt:
        """The fit of these rows on the most probable scale."""
        whole, found = len(rows) == len(self.problems[0].y), dict[str, tuple[float, Attempt]]()
        for problem in sorted(self.problems, key=lambda problem: problem.response.name == "sqrt"):
            name = problem.response.name
            if name == "sqrt" and "log" in found and abs(found["log"][0] - found["identity"][0]) > DECISIVE * len(rows):
                continue
            attempt = fit(problem if whole else problem.take(rows))
            found[name] = attempt.log_evidence - _against(problem), attempt
        self.seen += [attempt for _, attempt in found.values() if whole]
        top, winner = max(found.values(), key=lambda pair: pair[0])
        self.margins = {
            name: (top - score) * np.sqrt(len(self.problems[0].y) / len(rows)) for name, (score, _) in found.items()
        }
        self.raced_at = winner.log_evidence if whole else np.inf
        return winner

    def rescaled(self, found: Attempt) -> Attempt:
        """The race once more, if the attempt has since gained twice what it won by: a curve that lacked a part, or that
        many bad rows had spoiled, may have chosen the wrong scale."""
        if len(found.weights) < len(self.problems[0].y):  # stretches of a long series, which were raced on their own
            return found
        own, parts, chosen = found.problem.response.name, list(kernel_of(found).parts), found
        gained = found.log_evidence - self.raced_at
        gained = np.inf if found.flagged.mean() > CROWD else gained
        events = found.events and replace(found.events, single=None)
        for problem in self.problems:
            name = problem.response.name
            if name != own and gained > max(2 * self.margins.get(name, np.inf), RETHINK):
                starts, sd = Starts(problem, self.tick), np.median(found.sds) * problem.spread / found.problem.spread
                other = starts.lenient(self.model(problem, parts), 2, found.flagged | starts.impossible, sd)
                other = starts.resume(replace(other, events=events), WEIGH)
                chosen = max(chosen, other, key=lambda one: one.log_evidence - _against(one.problem))
        return chosen

    def whole(self, found: Attempt) -> Problem:
        """All the rows, on an attempt's scale."""
        return next(problem for problem in self.problems if problem.response == found.problem.response)


def _against(problem: Problem) -> float:
    return AGAINST_SCALE * (problem.response.name != "identity")


def crowded(found: Attempt) -> bool:
    """Whether many rows may be bad: many are flagged, or the residuals are lopsided or have a narrow core.

    Rows that are rounded alike, or that lie at a limit, make no such core.
    """
    readings, residual, kept = found.problem.readings, found.residual, ~found.flagged
    if kept.sum() < FEW_ROWS or found.flagged.mean() > CROWD:
        return True
    if readings:
        kept &= readings.width < np.inf
        residual = residual + np.where(kept, readings.width, 0.0) * (np.arange(len(kept)) * 0.618034 % 1 - 0.5)
    sizes = np.sort((residual / found.sds)[kept])
    if not (core := int(0.4 * len(sizes))):
        return False
    lopsided = abs(skewness(sizes)) > LOPSIDED and len(sizes) == np.sum(~found.flagged)
    return bool(lopsided or np.min(sizes[core:] - sizes[:-core]) < NARROW)
