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
from bayesreg.kernels import Kernel
from bayesreg.noise import Normal
from bayesreg.terms import Array, robust_spread

SUSPECT = 3.0  # pilot sds beyond which a row sits out the first passes
TRUSTED = 0.6  # the share of the rows that a trimmed start keeps
TRIMS = 3
MILD = 6.0  # sds within which a flag may be self-fulfilling
FEW_ROWS = 25  # at this many rows that reach is doubled, since the noise level is so uncertain
MANY_BAD = 0.12  # the share of flagged rows from which bad ones often lie side by side
UNSURE = 0.15  # the share of the good rows that a cautious start sets aside
CAUTIOUS_ROUNDS = 2
TRIMMED_SHRINKAGE = 1.5  # the sd of a normal over that of its middle 60%, by their MADs
SKEWED = 0.08  # Bowley's skewness at the outer deciles
ONE_SIDED_TRIMS = 6
LARGE = 3000  # rows from which the pilot alone is a safe start, and the others would be slow
GROUP_ROWS = 300_000  # beyond, groups are not credited: that takes several arrays of each row's neighbours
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

    @property
    def large(self) -> bool:
        return len(self.problem.y) > LARGE

    @cached_property
    def typical_bar(self) -> float:
        return 1.0 if self.problem.sigma is None else float(np.median(self.problem.sigma))

    def score(self, attempt: Attempt) -> float:
        """The attempt's log evidence, with each group of bad rows charged as one mishap."""
        if len(self.problem.y) > (LARGE if self.problem.axis is None else GROUP_ROWS):
            return attempt.log_evidence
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
        model = replace(model, noise=model.noise.restarted(sd / self.typical_bar))
        weights = np.where(rows, ignored(problem, problem.y), (model.noise.good_sd * bars) ** -2.0)
        return learn(problem, model, weights, effort, excluded=rows, tick=self.tick)

    def trimmed(self, attempt: Attempt, barred: Array, side: int = 0) -> Attempt:
        """Refit the best-fitting rows a few times over, which escapes a fit that has made room for many outliers.

        With a ``side`` of 1 or −1, the first trims drop the rows farthest above the curve, or below it.
        """
        for lean in [side] * ONE_SIDED_TRIMS * abs(side) + [0] * TRIMS:
            size = attempt.residual / attempt.scales
            size = lean * size if lean else np.abs(size)
            worst = barred | (size > np.quantile(size[~barred], TRUSTED))
            attempt = self.resume(attempt, replace(GLANCE, passes=1 if lean else 2), worst)
        sd = robust_spread((attempt.residual / attempt.scales)[~worst]) * TRIMMED_SHRINKAGE
        return replace(attempt, model=replace(attempt.model, noise=attempt.model.noise.restarted(sd)))

    def retrimmed(self, found: Attempt, barred: Array | None = None) -> Attempt:
        """The best of an attempt and its trimmed starts. One side is trimmed too where many rows may be bad."""
        none = np.zeros(len(self.problem.y), dtype=bool) if barred is None else barred
        if self.large or np.sum(~none) * TRUSTED <= found.model.trend.size + 3:
            return found
        best = self.best if barred is None else lambda *attempts: max(attempts, key=lambda one: one.log_evidence)
        other = self.resume(self.trimmed(found, none), excluded=barred)
        chosen = best(found, other)
        residual = (chosen.residual / chosen.scales)[~none]
        low, middle, high = np.quantile(residual, [0.1, 0.5, 0.9])
        skewed = abs(high + low - 2 * middle) > SKEWED * (high - low)
        if skewed and (self.pilot is None or np.any(found.flagged != other.flagged) or not found.flagged.any()):
            side = 1 if high + low > 2 * middle else -1
            start = replace(found, model=replace(found.model, kernel=self.reopened(found.model)))
            chosen = best(chosen, self.resume(self.trimmed(start, none, side), excluded=barred))
        return chosen

    @staticmethod
    def reopened(model: Model) -> Kernel:
        """The kernel with no scale longer than its prior's median: an input that was given up gets another chance."""
        parameters = model.kernel.parameters()
        return model.kernel.with_values(
            [np.minimum(one.value, one.prior.median) if one.inputs else one.value for one in parameters]
        )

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
        return self.best(self.resume(self.retrimmed(self.resume(self.first(model, far), excluded=far), far)))

    def curved(self, model: Model) -> Attempt:
        """For any kernel: a start from the pilot, a trimmed one, and one without the suspect groups."""
        found = self.resume(self.first(model))
        if isinstance(model.noise, Normal):
            return self.best(found, self.resume(self.without(model, found.flagged, 0.1 * self.problem.spread)))
        found = self.retrimmed(found)
        self.breaks = self.breaks or find_breaks(self.problem, found)
        suspects = self.breaks.suspects
        if np.any(suspects & ~found.flagged):
            other = self.resume(self.first(model, suspects), excluded=suspects)
            found = self.best(found, self.resume(other))
        return self.lenient(self.cautious(found))

    def lenient(self, found: Attempt) -> Attempt:
        """Flagging a row lowers the noise and stiffens the curve, which then confirms the flag. Admit the mild ones."""
        noise = found.model.noise
        size = np.abs(found.residual) / np.sqrt(found.variance + (noise.good_sd * found.scales) ** 2)
        gross = found.flagged & (size > MILD * (1 + FEW_ROWS / len(size)))
        if self.large or noise.scale_parameter not in noise.learned or np.all(gross == found.flagged):
            return found
        plain = replace(found.model, noise=Normal().bind(noise.spread, noise.good_sd, noise.floor))
        other = self.without(plain, gross, 1.5 * noise.good_sd * self.typical_bar)
        restarted = noise.restarted(other.model.noise.good_sd)
        if gross.any():
            restarted = noise.replace(**{noise.scale_parameter: getattr(restarted, noise.scale_parameter)})
        return self.best(found, self.resume(replace(other, model=replace(other.model, noise=restarted))))

    def cautious(self, found: Attempt) -> Attempt:
        """Where many rows are bad, a few in an edge or a corner can vouch for each other. Fit without the rows that
        the others predict least surely, then let them back in by degrees."""
        for _ in range(CAUTIOUS_ROUNDS):
            if self.large or found.flagged.mean() < MANY_BAD or np.sum(~found.flagged) < 20:
                break
            doubt = found.variance / found.scales**2
            unsure = doubt >= np.quantile(doubt[~found.flagged], 1 - UNSURE)
            other = self.resume(found, GLANCE, unsure | found.flagged)
            for share in (0.5, 0.2):
                rest = unsure & (other.variance >= np.quantile(other.variance[unsure], 1 - share))
                other = self.resume(other, replace(GLANCE, passes=3), rest)
            earlier, found = found, self.best(found, self.resume(other))
            if self.score(found) < self.score(earlier) + 1:
                break
        return found

    def thorough(self, model: Model) -> Attempt:
        return self.straight(model) if model.kernel.finite else self.curved(model)
