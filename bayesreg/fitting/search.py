"""H is not convex. For one model, this runs the loop from several starts and keeps the most probable result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.events import Breaks, contested, find_breaks, group_credit
from bayesreg.fitting.gap import log_odds_of_gap
from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, Effort, ignored, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import Pilot, far_rows, running_median
from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Kernel, Spline
from bayesreg.noise import Mixture, Normal
from bayesreg.terms import Array, robust_spread

SUSPECT = 3.0  # pilot sds beyond which a row sits out the first passes
TRUSTED = 0.6  # the share of the rows that a trimmed start keeps
TRIMS = 3
HOPELESS = 2.5  # how much farther than a rival a line may lie from its nearest rows, and still get more starts
DOUBTFUL = 0.42  # the share of flagged rows beyond which they may be the good ones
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
RANGE = 2.7  # of evenly spread values, in robust sds
BRIDGING = 3.0  # how much stiffer than the pilot a curve starts that must cross the gaps left by suspect groups
QUIET = 0.12  # a hopeful noise sd, as a share of y's spread
WINDOWS_A_SCALE = 1.5  # a Gaussian kernel's scale, in best windows of a running mean


@dataclass
class Search:
    """The starts for one problem. ``seen`` gathers every attempt's score and flags."""

    problem: Problem
    tick: Callable[[], object]
    credits: bool
    """Whether the noise model is ours to amend. One that the user gave is judged by its own evidence alone."""
    seen: list[tuple[float, Array]] = field(default_factory=list)
    breaks: Breaks | None = None
    _scores: dict[float, float] = field(default_factory=dict)

    @cached_property
    def pilot(self) -> Pilot | None:
        return None if self.problem.axis is None else running_median(self.problem.y, self.problem.floor)

    @cached_property
    def standing_out(self) -> Array:
        """The rows far from the pilot or, without one, from y's median."""
        y, pilot = self.problem.y, self.pilot
        curve, sd = (pilot.curve, pilot.sd) if pilot else (np.median(y), self.problem.spread)
        return np.abs(y - curve) > SUSPECT * sd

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
        """The attempt's log evidence, with any credit for groups of bad rows and for outliers that stand clear."""
        if not self.credits or len(self.problem.y) > (LARGE if self.problem.axis is None else GROUP_ROWS):
            return attempt.log_evidence
        if attempt.log_evidence not in self._scores:
            credit = group_credit(self.problem, attempt) + np.logaddexp(0.0, log_odds_of_gap(attempt))
            self._scores[attempt.log_evidence] = attempt.log_evidence + credit
        return self._scores[attempt.log_evidence]

    def best(self, *attempts: Attempt) -> Attempt:
        self.seen += [(self.score(attempt), attempt.flagged) for attempt in attempts]
        return max(attempts, key=self.score)

    def resume(self, attempt: Attempt, effort: Effort = SEARCH, excluded: Array | None = None) -> Attempt:
        weights = attempt.weights
        if excluded is not None:
            weights = np.where(excluded, ignored(self.problem, attempt.residual), weights)
        model = attempt.model if excluded is not None else _reaching(attempt)
        return learn(self.problem, model, weights, effort, excluded=excluded, form=attempt.form, tick=self.tick)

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

    def flexible(self, model: Model, window: float) -> Model:
        """The model with first values that let the curve turn within this many rows."""
        kernel, inputs = model.kernel, len(self.problem.space.names) if self.pilot is None else 1
        share = min(WINDOWS_A_SCALE * RANGE * (window / len(self.problem.y)) ** (1 / inputs) / inputs, 1.0)
        if isinstance(kernel, Spline) and model.lam_prior:
            return replace(model, lam=model.lam * share ** (2 * kernel.order - len(kernel.columns)))
        values = [one.value * share if one.name == "scale" and one.inputs else one.value for one in kernel.parameters()]
        return replace(model, kernel=kernel.with_values(values))

    def unexplained(self, model: Model, found: Attempt) -> Attempt:
        """Where most of y is left as noise, the curve may turn within a few rows; or one of very few may be bad."""
        problem, none = self.problem, np.zeros_like(found.flagged)
        quiet = QUIET * problem.spread
        if found.model.noise.good_sd * self.typical_bar > 3 * quiet and not self.large:
            found = self.best(found, self.resume(self.without(self.flexible(model, 1.0), found.flagged, quiet)))
        if found.flagged.mean() > DOUBTFUL:  # the curve may have settled on a plateau, and given up on the rest
            found = self.best(found, self.plainly(self.flexible(model, 2.0), self.standing_out, quiet))
        if len(none) < FEW_ROWS and len(none) > model.trend.size + 2 and not isinstance(model.noise, Normal):
            worst = np.arange(len(none)) == np.argmax(np.abs(found.residual))
            found = self.best(found, self.resume(self.without(model, worst, quiet, SEARCH)))
        return found

    def first(self, model: Model, barred: Array | None = None, stretch: float = 1.0) -> Attempt:
        """A first fit without the rows that stand out from the pilot, or from y's median; nor any ``barred`` ones."""
        pilot, rows = self.pilot, self.standing_out
        if barred is not None:
            rows = barred | (rows if np.mean(barred | rows) < 0.6 else False)
        if len(rows) - rows.sum() <= model.trend.size + 1 or isinstance(model.noise, Normal):
            rows = np.zeros_like(rows)
        return self.without(
            self.flexible(model, stretch * pilot.window) if pilot else model,
            rows,
            pilot.sd if pilot else 0.3 * self.problem.spread,
        )

    def straight(self, model: Model, rival: Attempt | None = None) -> Attempt:
        """For a kernel with few features: rows far out in x have no vote on the basin, and are judged by it after."""
        if isinstance(model.noise, Normal):
            return self.resume(self.first(model))
        far = self.far
        found = self.resume(self.first(model, far), excluded=far)
        hopeless = rival and _closeness(found, ~far) > HOPELESS * _closeness(rival, ~far)
        return self.best(self.resume(found if hopeless else self.retrimmed(found, far)))

    def curved(self, model: Model) -> Attempt:
        """For any kernel: a start from the pilot, a trimmed one, and one without the suspect groups."""
        found = self.resume(self.first(model))
        if isinstance(model.noise, Normal):
            return self.unexplained(model, found)
        found = self.retrimmed(self.unexplained(model, found))
        self.breaks = self.breaks or find_breaks(self.problem, found)
        suspects = self.breaks.suspects
        if np.any(suspects & ~found.flagged):
            other = self.resume(self.first(model, suspects, BRIDGING), excluded=suspects)
            found = self.best(found, self.resume(other))
        found = self.lenient(self.cautious(found))
        return self.exchanged(self.lenient(found, swap=True) if self.crowded(found) else found)

    def exchanged(self, found: Attempt) -> Attempt:
        """One bad row in a corner can get its good neighbours flagged. Try those in its place."""
        for culprit, cleared in contested(self.problem, found):
            rows = found.flagged & ~cleared
            rows[culprit] = True
            found = self.best(found, self.plainly(found.model, rows, found.model.noise.good_sd * self.typical_bar))
        return found

    def crowded(self, found: Attempt) -> bool:
        return bool(not self.large and found.flagged.mean() >= MANY_BAD and np.sum(~found.flagged) >= FEW_ROWS)

    @staticmethod
    def unsure(found: Attempt) -> Array:
        """The rows that the others predict least surely."""
        doubt = found.variance / found.scales**2
        return doubt >= np.quantile(doubt[~found.flagged], 1 - UNSURE)

    def lenient(self, found: Attempt, swap: bool = False) -> Attempt:
        """Flagging a row lowers the noise and stiffens the curve, which then confirms the flag. Admit the mild ones.

        A ``swap`` admits those on the side that has more of them, in place of the unsure rows that may contradict them.
        """
        noise = found.model.noise
        size = found.residual / np.sqrt(found.variance + (noise.good_sd * found.scales) ** 2)
        mild = found.flagged & (np.abs(size) < MILD * (1 + 0.5 * swap + FEW_ROWS / len(size)))
        if swap:
            mild &= size * np.sum(1 / size[mild]) > 0
        gross = (found.flagged & ~mild) | (self.unsure(found) & ~found.flagged if swap else False)
        if self.large or noise.scale_parameter not in noise.learned or not mild.any():
            return found
        return self.best(found, self.plainly(found.model, gross, 1.5 * noise.good_sd * self.typical_bar))

    def plainly(self, model: Model, rows: Array, sd: float) -> Attempt:
        """Start from a fit that leaves out these rows and doubts no other."""
        noise = model.noise
        plain = self.without(replace(model, noise=Normal().bind(noise.spread, sd, noise.floor)), rows, sd)
        return self.resume(replace(plain, model=replace(plain.model, noise=noise.restarted(plain.model.noise.good_sd))))

    def cautious(self, found: Attempt) -> Attempt:
        """Where many rows are bad, a few in an edge or a corner can vouch for each other. Fit without the rows that
        the others predict least surely, then let them back in by degrees."""
        for _ in range(CAUTIOUS_ROUNDS):
            if not self.crowded(found):
                break
            unsure = self.unsure(found)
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


def _closeness(attempt: Attempt, rows: Array) -> float:
    return float(np.quantile(np.abs(attempt.residual[rows]), 0.25))


def _reaching(attempt: Attempt) -> Model:
    """The model with outliers as wide as the rows that it has left out, before those are judged.

    Where the curve is less sure than the outliers are wide, a residual of any size would pass for good.
    """
    model, noise = attempt.model, attempt.model.noise
    sd = np.sqrt(attempt.variance + (noise.good_sd * attempt.scales) ** 2)
    sizes = (attempt.residual / attempt.scales)[attempt.flagged & (np.abs(attempt.residual) > MILD * sd)]
    if not isinstance(noise, Mixture) or "beta2" not in noise.learned or not len(sizes):
        return model
    shortfall = 2 * noise.components()[1].min() * np.mean(sizes**2)
    return replace(model, noise=noise.replace(beta2=noise.beta2 / shortfall)) if shortfall > 4 else model
