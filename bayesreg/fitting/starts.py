"""The posterior has many modes. For one model, this runs the loop from several starts, and the evidence decides."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, Effort, learn, most_probable
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import Pilot, far_rows, running_median
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.sites import RowNoise, ignored
from bayesreg.kernels import Additive, Kernel, Spline
from bayesreg.noise import Mixture, Normal
from bayesreg.terms import Array, robust_spread

SUSPECT = 3.0  # pilot sds beyond which a row sits out the first passes
TRUSTED = 0.6  # the share of the rows that a trimmed start keeps
TRIMS = 3
ONE_SIDED_TRIMS = 6
TRIMMED_SHRINKAGE = 1.5  # the sd of a normal over that of its middle 60%, by their MADs
SKEWED = 0.08  # the `skewness` from which one side is trimmed
MILD = 6.0  # sds beyond which a row is plainly bad
FEW_ROWS = 25
LARGE = 3000  # rows from which the first start is safe, and the others would be slow
RANGE = 2.7  # of evenly spread values, in robust sds
QUIET = 0.12  # a hopeful noise sd, as a share of y's spread
WINDOWS_A_SCALE = 1.5  # a Gaussian kernel's scale, in best windows of a running mean


def skewness(values: Array) -> float:
    """Bowley's, at the outer deciles."""
    low, middle, high = np.sort(values)[np.array([1, 5, 9]) * len(values) // 10]
    return float((high + low - 2 * middle) / (high - low or 1.0))


@dataclass
class Starts:
    """The starts for one problem. ``seen`` gathers the attempts that were compared."""

    problem: Problem
    tick: Callable[[], object]
    seen: list[Attempt] = field(default_factory=list)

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
    def impossible(self) -> Array:
        """The rows that hold a code, that no good row can give, or that are known to be bad."""
        problem, none = self.problem, np.zeros(len(self.problem.y), dtype=bool)
        found = (problem.readings.code > 0) | (problem.readings.width == 0) if problem.readings else none
        return found if problem.known is None else np.where(np.isnan(problem.known), found, problem.known == 1)

    @property
    def large(self) -> bool:
        return len(self.problem.y) > LARGE

    @cached_property
    def typical_bar(self) -> float:
        return 1.0 if self.problem.sigma is None else float(np.median(self.problem.sigma))

    def best(self, *attempts: Attempt) -> Attempt:
        self.seen += attempts
        return most_probable(*attempts)

    def resume(
        self, attempt: Attempt, effort: Effort = SEARCH, excluded: Array | None = None, model: Model | None = None
    ) -> Attempt:
        """Go on from an attempt's sites, perhaps under another ``model``."""
        weights, targets = attempt.weights, attempt.targets
        if excluded is not None:
            weights = np.where(excluded, ignored(self.problem, targets - self.problem.y + attempt.residual), weights)
        form = attempt.form if model is None or model.kernel is attempt.model.kernel else None
        model = model or (attempt.model if excluded is not None else _reaching(attempt))
        state = {"targets": targets, "excluded": excluded, "events": attempt.events, "form": form}
        return learn(self.problem, model, weights, effort, **state, tick=self.tick)  # type: ignore[arg-type]

    def carried(self, found: Attempt, effort: Effort) -> Attempt:
        """Go on from an attempt at a sample of the rows, with the sites that its curve gives to all."""
        if isinstance(kernel := found.model.kernel, Additive) and kernel.walk:  # a sample says little of each group
            return self.resume(replace(self.lenient(found.model, 0), model=found.model), effort)
        problem, curve = self.problem, found.conditioned.curve()
        rows = RowNoise(problem, found.model)
        variance = curve.variance(problem.X) if len(found.weights) <= LARGE else np.zeros(len(problem.y))
        weights = rows.verdict(problem.y - curve.mean(problem.X), variance).weight
        return learn(problem, found.model, weights, effort, targets=rows.targets, tick=self.tick)

    def held(self, model: Model) -> Attempt:
        """One pass with a model that was learned on other rows, without those that stand far out from the pilot."""
        problem, pilot = self.problem, self.pilot
        assert pilot
        rows = RowNoise(problem, model)
        odd = self.impossible | (np.abs(problem.y - pilot.curve) > problem.spread)
        weights = np.where(odd, ignored(problem, problem.y), (model.noise.good_sd * rows.scales(pilot.curve)) ** -2.0)
        found = learn(problem, model, weights, Effort(1.0, np.inf, 1), excluded=odd, tick=self.tick)
        return replace(found, model=model, weights=weights, targets=problem.y)

    def along(self, column: int) -> "Starts":
        """The starts with a pilot along this input."""
        order, other = np.argsort(self.problem.X[:, column], kind="stable"), replace(self)
        pilot = running_median(self.problem.y[order], self.problem.floor)
        other.pilot = replace(pilot, curve=pilot.curve[np.argsort(order)])
        return other

    def without(self, model: Model, rows: Array, sd: float, effort: Effort = GLANCE) -> Attempt:
        """Fit the other rows from scratch, taking their noise sd to be about ``sd``."""
        problem = self.problem
        bars = 1.0 if problem.sigma is None else problem.sigma
        model = replace(model, noise=model.noise.restarted(sd / self.typical_bar))
        weights = np.where(rows, ignored(problem, problem.y), (model.noise.good_sd * bars) ** -2.0)
        return learn(problem, model, weights, effort, excluded=rows, tick=self.tick)

    def lenient(self, model: Model, passes: int, rows: Array | None = None, sd: float | None = None) -> Attempt:
        """A start that doubts no row but these, and only reins in the wildest values: one that sets many rows aside
        confirms itself, as the curve stiffens and the noise shrinks. With no ``passes``, the kernel stays as it is."""
        problem, noise = self.problem, model.noise
        rows = self.impossible if rows is None else rows
        rows = rows & ~rows.all()
        low, high = np.quantile(problem.y[~rows][:: 1 + len(rows) // 20_000], [0.03, 0.97], method="nearest")
        room = min(0.25 * (high - low), 2 * problem.spread)
        reach = 8 * problem.spread
        tame = replace(problem, y=np.clip(problem.y, max(low, -reach) - room, min(high, reach) + room))
        sd = (sd or 0.3 * problem.spread) / self.typical_bar
        normal = Normal(None if noise.scale_parameter in noise.learned else 0.5 / noise.good_sd**2)
        effort = Effort(0.2, 0.5 if passes else np.inf, max(passes, 1))
        plain = replace(model, noise=normal.bind(noise.spread, sd, max(noise.floor, 1e-4 * noise.spread)), level=None)
        found = Starts(tame, self.tick).without(plain, rows, sd * self.typical_bar, effort)
        residual = found.residual + (problem.y - tame.y)
        weights = np.where(tame.y == problem.y, found.weights, found.weights / (1 + found.weights * residual**2 / 4))
        model = replace(found.model, noise=noise.restarted(found.model.noise.good_sd), level=model.level)
        return replace(found, problem=problem, model=model, residual=residual, weights=weights)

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
        """The best of an attempt and its trimmed starts. One side is trimmed too where the residuals are skewed."""
        none = np.zeros(len(self.problem.y), dtype=bool) if barred is None else barred
        if self.large or np.sum(~none) * TRUSTED <= found.model.trend.size + 3:
            return found
        best = self.best if barred is None else most_probable
        other = self.resume(self.trimmed(found, none), excluded=barred)
        chosen = best(found, other)
        skew = skewness((chosen.residual / chosen.scales)[~none])
        skewed = abs(skew) > SKEWED
        if skewed and (self.pilot is None or np.any(found.flagged != other.flagged) or not found.flagged.any()):
            side = int(np.sign(skew))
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
        size, quiet = len(self.problem.y), QUIET * self.problem.spread
        noisy = found.model.noise.good_sd * self.typical_bar > 3 * quiet
        if noisy and not self.large and not isinstance(model.kernel, Additive):
            found = self.best(found, self.resume(self.without(self.flexible(model, 1.0), found.flagged, quiet)))
        if model.trend.size + 2 < size < FEW_ROWS and not isinstance(model.noise, Normal):
            worst = np.arange(size) == np.argmax(np.abs(found.residual))
            found = self.best(found, self.resume(self.without(model, worst, quiet, SEARCH)))
        return found

    def first(self, model: Model, barred: Array | None = None) -> Attempt:
        """A first fit without the rows that stand out from the pilot, or from y's median; nor any ``barred`` ones."""
        # Where codes are the majority, it is the good rows that stand out.
        pilot, rows = self.pilot, self.standing_out & (self.impossible.mean() < 0.5)
        if barred is not None:
            rows = barred | (rows if np.mean(barred | rows) < 0.6 else False)
        rows = rows | self.impossible
        if len(rows) - rows.sum() <= model.trend.size + 1 or isinstance(model.noise, Normal):
            rows = np.zeros_like(rows)
        return self.without(
            self.flexible(model, pilot.window) if pilot else model,
            rows,
            pilot.sd if pilot else 0.3 * self.problem.spread,
        )

    def straight(self, model: Model) -> Attempt:
        """For a kernel with few features: rows far out in x have no vote on the basin, and are judged by it after."""
        if isinstance(model.noise, Normal):
            return self.resume(self.first(model))
        far = far_rows(self.problem.X, self.problem.space) if self.problem.far is None else self.problem.far
        return self.best(self.resume(self.retrimmed(self.resume(self.first(model, far), excluded=far), far)))

    def curved(self, model: Model) -> Attempt:
        """For any kernel: a start from the pilot, a trimmed one, and one that admits the mildly odd rows."""
        found = self.unexplained(model, self.resume(self.first(model)))
        return found if isinstance(model.noise, Normal) else self.readmitted(self.retrimmed(found))

    def readmitted(self, found: Attempt) -> Attempt:
        """Flagging a row lowers the noise and stiffens the curve, which then confirms the flag."""
        gross = np.abs(found.residual) > MILD * (1 + FEW_ROWS / len(found.residual)) * found.sds
        if self.large or not np.any(found.flagged & ~gross) or np.sum(~gross) <= found.model.trend.size + 1:
            return found
        sd = 1.5 * found.model.noise.good_sd * self.typical_bar
        return self.best(found, self.resume(self.lenient(found.model, GLANCE.passes, found.flagged & gross, sd)))

    def sided(self, found: Attempt) -> Attempt:
        """Where most flagged rows lie on one side, the curve may have followed their like somewhere. The flagged rows
        on the other side are then good, and a start that trusts them finds it out."""
        side = np.sign(np.median(np.sign(found.residual[found.flagged])))
        contrary = found.flagged & (side * found.residual < 0) & ~self.impossible
        if self.large or not 2 < contrary.sum() < found.flagged.sum() / 3:
            return found
        start = self.lenient(found.model, GLANCE.passes, found.flagged & ~contrary)
        pulled = side * start.residual > SUSPECT * robust_spread(start.residual[~found.flagged])
        sd = found.model.noise.good_sd * self.typical_bar
        other = self.without(start.model, (found.flagged | pulled) & ~contrary, sd)
        return self.best(found, self.resume(other))

    def thorough(self, model: Model) -> Attempt:
        return self.straight(model) if model.kernel.finite else self.curved(model)


def _reaching(attempt: Attempt) -> Model:
    """The model with outliers as wide as the rows that it has left out, before those are judged.

    Where the curve is less sure than the outliers are wide, a residual of any size would pass for good.
    """
    model, noise = attempt.model, attempt.model.noise
    if not isinstance(noise, Mixture) or "beta2" not in noise.learned:
        return model
    sizes = (attempt.residual / attempt.scales)[attempt.flagged & (np.abs(attempt.residual) > MILD * attempt.sds)]
    shortfall = 2 * noise.components()[1].min() * np.mean(sizes**2) if len(sizes) else 0.0
    return replace(model, noise=noise.replace(beta2=noise.beta2 / shortfall)) if shortfall > 4 else model
