"""H is not convex. For one model, this runs the loop from several starts and keeps the most probable result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.events import Breaks, find_breaks, group_credit
from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, Effort, ignored, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import Pilot, far_rows, running_median
from bayesreg.fitting.problem import Problem
from bayesreg.noise import Normal
from bayesreg.terms import Array, robust_spread

SUSPECT = 3.0  # pilot sds beyond which a row sits out the first passes
TRUSTED = 0.6  # the share of the rows that a trimmed start keeps
TRIMS = 3
WINDOWS_A_SCALE = 1.5  # a Gaussian kernel's scale, in best windows of a running mean


@dataclass
class Search:
    """The starts for one problem. ``seen`` gathers every attempt's score and flags."""

    problem: Problem
    tick: Callable[[], object]
    seen: list[tuple[float, Array]] = field(default_factory=list)
    breaks: Breaks | None = None
    _scores: dict[float, float] = field(default_factory=dict)

    @cached_property
    def pilot(self) -> Pilot | None:
        return None if self.problem.axis is None else running_median(self.problem.y, self.problem.floor)

    @cached_property
    def far(self) -> Array:
        return far_rows(self.problem)

    def score(self, attempt: Attempt) -> float:
        """The attempt's log evidence, with each group of bad rows charged as one mishap."""
        if attempt.log_evidence not in self._scores:
            self._scores[attempt.log_evidence] = attempt.log_evidence + group_credit(self.problem, attempt)
        return self._scores[attempt.log_evidence]

    def best(self, *attempts: Attempt) -> Attempt:
        self.seen += [(self.score(attempt), attempt.flagged) for attempt in attempts]
        return max(attempts, key=self.score)

    def resume(self, attempt: Attempt, effort: Effort = SEARCH, excluded: Array | None = None) -> Attempt:
        weights = attempt.weights
        if excluded is not None:
            weights = np.where(excluded, ignored(self.problem, attempt.residual), weights)
        return learn(self.problem, attempt.model, weights, effort, excluded=excluded, form=attempt.form, tick=self.tick)

    def without(self, model: Model, rows: Array, sd: float, effort: Effort = GLANCE) -> Attempt:
        """Fit the other rows from scratch, taking their noise sd to be about ``sd``."""
        problem = self.problem
        bars = 1.0 if problem.sigma is None else problem.sigma
        model = replace(model, noise=model.noise.restarted(sd / float(np.median(bars))))
        weights = np.where(rows, ignored(problem, problem.y), (model.noise.good_sd * bars) ** -2.0)
        return learn(problem, model, weights, effort, excluded=rows, tick=self.tick)

    def trimmed(self, attempt: Attempt, barred: Array) -> Attempt:
        """Refit the best-fitting rows a few times over, which escapes a fit that has made room for many outliers."""
        for _ in range(TRIMS):
            size = np.abs(attempt.residual) / attempt.scales
            worst = barred | (size > np.quantile(size[~barred], TRUSTED))
            attempt = self.resume(attempt, replace(GLANCE, passes=2), worst)
        sd = robust_spread((attempt.residual / attempt.scales)[~worst]) * 1.5
        return replace(attempt, model=replace(attempt.model, noise=attempt.model.noise.restarted(sd)))

    def flexible(self, model: Model) -> Model:
        """The model with a first scale that suits the pilot's window."""
        parameters = model.kernel.parameters()
        if not self.pilot or not parameters or parameters[0].name != "scale" or not parameters[0].inputs:
            return model
        share = min(WINDOWS_A_SCALE * self.pilot.window / len(self.problem.y) * 2.7, 1.0)  # a range is 2.7 spreads
        values = [parameters[0].prior.median * share, *(parameter.value for parameter in parameters[1:])]
        return replace(model, kernel=model.kernel.with_values(values))

    def first(self, model: Model, barred: Array | None = None) -> Attempt:
        """A first fit without the rows that stand out from the pilot, or from y's median; nor any ``barred`` ones."""
        problem, pilot = self.problem, self.pilot
        curve, sd = (pilot.curve, pilot.sd) if pilot else (np.median(problem.y), problem.spread)
        rows = np.abs(problem.y - curve) > SUSPECT * sd
        if barred is not None:
            rows = barred | (rows if np.mean(barred | rows) < 0.6 else False)
        if len(rows) - rows.sum() <= model.trend.size + 1 or isinstance(model.noise, Normal):
            rows = np.zeros_like(rows)
        return self.without(self.flexible(model), rows, sd if pilot else 0.3 * sd)

    def straight(self, model: Model) -> Attempt:
        """For a kernel with few features: rows far out in x have no vote on the basin, and are judged by it after."""
        if isinstance(model.noise, Normal):
            return self.resume(self.first(model))
        far = self.far
        found = self.resume(self.first(model, far), excluded=far)
        other = self.resume(self.trimmed(found, far), excluded=far)
        return self.best(self.resume(max(found, other, key=lambda attempt: attempt.log_evidence)))

    def curved(self, model: Model) -> Attempt:
        """For any kernel: a start from the pilot, a trimmed one, and one without the suspect groups."""
        found = self.resume(self.first(model))
        if isinstance(model.noise, Normal):
            return self.best(found, self.resume(self.without(model, found.flagged, 0.1 * self.problem.spread)))
        found = self.best(found, self.resume(self.trimmed(found, np.zeros_like(self.far))))
        self.breaks = self.breaks or find_breaks(self.problem, found)
        suspects = self.breaks.suspects
        if np.any(suspects & ~found.flagged):
            other = self.resume(self.first(model, suspects), excluded=suspects)
            found = self.best(found, self.resume(other))
        return found

    def thorough(self, model: Model) -> Attempt:
        return self.straight(model) if model.kernel.finite else self.curved(model)
