"""Choosing the curve's shape by the evidence: linear, smooth or rough, with any seasons and steps."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayesreg.fitting.enrichment import with_richer_noise
from bayesreg.fitting.events import sharpened
from bayesreg.fitting.learning import GLANCE, SEARCH, Attempt, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import best_window, detached
from bayesreg.fitting.problem import WILD, Problem
from bayesreg.fitting.search import Search
from bayesreg.fitting.seasons import Seasons
from bayesreg.kernels import Gaussian, Kernel, Linear, Logarithmic, Matern, Periodic, Stationary, Step, Sum
from bayesreg.kernels.logarithmic import knees
from bayesreg.noise import LongTailedMixture, Mixture, NoiseModel

MARGIN = 2.0  # log odds against each departure from a smooth curve
ORDINARY = 3.0  # spreads of y: an outlier that is mistaken for no code
PERIODIC_FLAGS = 0.1  # the share of flagged rows from which they may be the season itself
MOST_APART = 0.15  # a larger share of the rows, far out in x, is a second population and not a mishap
EVOLVING_ROWS = 1000  # a changing season may need the dense form, which is slow beyond
HOPELESS = 0.005  # nats a row by which a kernel may trail after its first passes
STRUCTURED = 5.0  # sds by which the means of successive residuals must vary more than noise would make them
STRETCH = {np.inf: 1.0, 2.5: 1.6, 1.5: 2.5, 0.5: 10.0}  # by smoothness: scales that tend to suit the same data


@dataclass(frozen=True)
class Wishes:
    """What the user fixed. None leaves a term to be chosen."""

    kernel: Kernel | None
    noise: NoiseModel | None
    lam: float | None
    degree: int


@dataclass
class Chooser:
    """The search among models, on rows that are few enough to fit many times."""

    search: Search
    wishes: Wishes
    seasons: Seasons

    @property
    def problem(self) -> Problem:
        return self.search.problem

    def attempt(self) -> Attempt:
        if self.wishes.kernel is None:
            return self.shape()
        model = self.model(self.wishes.kernel)
        found = self.search.thorough(model)
        if model.kernel.learns_period:
            long = replace(model, kernel=self.seasons.tuned(model.kernel, whole=True))
            found = self.search.best(found, self.search.thorough(long))
        return self.enriched(found)

    def model(self, kernel: Kernel) -> Model:
        """The model with this kernel, at its first guesses."""
        problem, noise, bar = self.problem, self.wishes.noise, self.search.typical_bar
        if noise is None:
            widest = np.abs(problem.y).max() / problem.spread
            noise = LongTailedMixture(reach=float(widest / ORDINARY)) if widest > WILD else Mixture()
        if problem.sigma is not None:
            name = noise.scale_parameter
            if getattr(noise, name) is None:  # error bars are known, so their own scale is not learned
                noise = noise.replace(**{name: noise.start(1.0)[name]})
        noise = noise.bind(problem.spread / bar, 0.3 * problem.spread / bar, problem.floor / bar)
        model = Model.start(problem, kernel, noise, self.wishes.lam, self.wishes.degree)
        return replace(model, kernel=self.seasons.tuned(model.kernel))

    def enriched(self, found: Attempt) -> Attempt:
        """With richer noise if that was left to us, and one factor on all error bars if the data contradict them."""
        if self.wishes.noise is not None:
            return found
        search, noise = self.search, found.model.noise
        if "beta1" not in noise.learned:
            freed = noise.replace(learned=tuple(name for name in noise.priors() if name in (*noise.learned, "beta1")))
            other = search.resume(search.first(replace(found.model, noise=freed)))
            found = other if search.score(other) > search.score(found) + 2 * MARGIN else found
        return with_richer_noise(search, found)

    def rank(self, attempt: Attempt) -> float:
        """The attempt's score, less the prior log odds against its kernel. A step pays for its place among the rows."""
        parts = [part for _, part in attempt.model.kernel.summands()]
        parts += [part.kernel for part in parts if isinstance(part, Logarithmic)]
        places = sum(np.size(part.at) for part in parts if isinstance(part, Step)) * np.log(len(self.problem.y))
        departures = len(parts) - 1 + isinstance(_base(attempt.model), Matern)
        return self.search.score(attempt) - places - MARGIN * departures

    def shape(self) -> Attempt:
        search = self.search
        smooth = self.enriched(search.curved(self.model(Gaussian())))
        found = self.additive(self.detailed(self.seasonal(self.stepped(smooth))))
        found = found if found is smooth else self.enriched(found)
        if np.isfinite(knees(self.problem.space)).any():
            logged = self.enriched(search.curved(self.model(Logarithmic(Gaussian()))))
            found = max(found, self.best_smoothness(logged), key=self.rank)
        line = search.straight(self.model(Linear()), found)
        if self.holds_apart(line):
            return self.enriched(line)
        # Richer noise can put a line ahead only if it predicts the rows about as well as the curve does.
        near = np.median(np.abs(line.residual)) < 1.3 * np.median(np.abs(found.residual))
        return max(found, self.enriched(line) if near else line, key=self.rank)

    def stepped(self, smooth: Attempt) -> Attempt:
        """The best smoothness, with or without the steps that the rows suggest."""
        found, step = self.best_smoothness(smooth), self.step()
        if step and self.rank(other := self.restarted(smooth, Gaussian() + step)) > self.rank(smooth):
            return max(found, self.best_smoothness(other), key=self.rank)
        return found

    def seasonal(self, plain: Attempt) -> Attempt:
        """With each season that earns its place."""
        found, search = plain, self.search
        for season in self.seasons.proposals():
            if found.flagged.mean() > PERIODIC_FLAGS:
                # A machine that switches on every day looks like a row of bursts, which must then get no credit.
                earlier = [extra for extra in _extras(found) if isinstance(extra, Periodic)]
                other = search.resume(search.first(self.model(reduce(Sum, [*earlier, season], Matern(1.5)))))
                if other.flagged.sum() < found.flagged.sum() / 2 and other.log_evidence > found.log_evidence:
                    found = other
                    continue
            # Beside a Matérn 3/2 a season loses nothing, whether the rest of the curve is smooth or rough.
            extras = [*_extras(found), season]
            other = self.varied(found, reduce(Sum, extras, Matern(1.5)))
            if self.rank(other) < self.rank(found) + MARGIN and not search.large:
                other = max(other, self.restarted(found, reduce(Sum, extras, Gaussian())), key=self.rank)
            found = max(found, other, key=self.rank)
        return found if found is plain else self.evolving(self.best_smoothness(found))

    def evolving(self, found: Attempt) -> Attempt:
        """With the last season free to grow or change slowly, if that earns its place."""
        *extras, season = _extras(found)
        if len(self.problem.y) > EVOLVING_ROWS:
            return found
        kernel = reduce(Sum, [*extras, season * Gaussian(inputs=season.inputs)], _stationary(_smoothness(found.model)))
        other = self.varied(found, kernel)
        return other if self.rank(other) > self.rank(found) + MARGIN else found

    def detailed(self, found: Attempt) -> Attempt:
        """With a second, finer smooth part, where small wiggles on a large curve are left in the residuals."""
        problem, kernel = self.problem, found.model.kernel
        if problem.axis is None or _smoothness(found.model) < 2.5:
            return found
        residual = np.where(found.flagged, 0.0, found.residual)
        window = best_window(residual, found.model.noise.good_sd * self.search.typical_bar)
        means = residual[: len(residual) - len(residual) % window].reshape(-1, window).mean(axis=1)
        excess = np.mean(means**2) - np.mean(residual**2) / window
        if excess <= STRUCTURED * np.sqrt(2 / len(means)) * np.mean(residual**2) / window:
            return found
        fine = self.search.flexible(self.model(Gaussian()), window).kernel
        start = (kernel + Gaussian()).bind(problem.space).replace(k1=kernel, k2=fine)
        model = replace(found.model, kernel=start.replace(weight=np.array([2 * found.model.lam * excess])))
        return max(found, learn(problem, model, found.weights, SEARCH, tick=self.search.tick), key=self.rank)

    def additive(self, found: Attempt) -> Attempt:
        """With a date beside other inputs: a rough curve in time plus a smooth one in the rest, if that is better."""
        space, dates = self.problem.space, self.problem.dates
        if len(dates) != 1 or self.problem.axis is not None:
            return found
        time = int(space.owners[dates[0]])
        rest = Gaussian(inputs=[position for position in range(len(space.names)) if position != time])
        seasons = [extra for extra in _extras(found) if isinstance(extra, Periodic)]
        model = self.model(reduce(Sum, [rest, *seasons], Matern(1.5, inputs=[time])))
        model = replace(model, noise=found.model.noise, level=found.model.level)
        other = learn(self.problem, model, found.weights, SEARCH, tick=self.search.tick)
        return other if self.rank(other) + MARGIN > self.rank(found) else found

    def varied(self, found: Attempt, kernel: Kernel) -> Attempt:
        """Go on from an attempt with another kernel, which takes over the parameters that the two share."""
        model = self.model(kernel)
        known = {parameter.name: parameter.value for parameter in found.model.kernel.parameters()}
        known["scale"] = known["scale"] * STRETCH[_smoothness(model)] / STRETCH[_smoothness(found.model)]
        values = [known.get(parameter.name, parameter.value) for parameter in model.kernel.parameters()]
        model = replace(found.model, kernel=model.kernel.with_values(values))
        if not self.search.large:
            return learn(self.problem, model, found.weights, SEARCH, tick=self.search.tick)
        # Among many rows the evidence is decisive, so a few passes show whether a kernel has a chance.
        other = learn(self.problem, model, found.weights, replace(GLANCE, passes=4), tick=self.search.tick)
        behind = found.log_evidence - other.log_evidence > HOPELESS * len(self.problem.y)
        return other if behind or other.converged else self.search.resume(other, replace(GLANCE, passes=20))

    def restarted(self, found: Attempt, kernel: Kernel) -> Attempt:
        """Start a sum afresh and stiff, so that its added terms get to explain what they can."""
        search = self.search
        model = replace(self.model(kernel), noise=found.model.noise, level=found.model.level)
        suspects = found.flagged | (search.breaks.suspects if search.breaks else False)
        return search.resume(search.without(model, suspects, found.model.noise.good_sd * search.typical_bar))

    def best_smoothness(self, found: Attempt) -> Attempt:
        """The best of the Gaussian and the Matérn kernels, climbing from Matérn 3/2 while that promises a gain."""
        tried = {_smoothness(found.model): found}

        def score(nu: float, near: float) -> float:
            if nu not in tried:
                kernel: Kernel = reduce(Sum, _extras(found), _stationary(nu))
                logged = isinstance(found.model.kernel, Logarithmic)
                tried[nu] = self.varied(tried[near], Logarithmic(kernel) if logged else kernel)
            return self.search.score(tried[nu])

        start = next(iter(tried))
        if start != np.inf and score(2.5, start) > score(1.5, start) - MARGIN:
            score(np.inf, 2.5)
        elif score(1.5, start) > score(start, start) - MARGIN and score(1.5, start) > score(2.5, 1.5):
            score(0.5, 1.5)
        self.search.best(*tried.values())
        return max(tried.values(), key=self.rank)

    def step(self) -> Step | None:
        problem, breaks = self.problem, self.search.breaks
        if not breaks or not breaks.steps or problem.axis is None:
            return None
        return Step(sharpened(self.seasons.problem, problem, breaks.steps), [int(problem.space.owners[problem.axis])])

    def holds_apart(self, line: Attempt) -> bool:
        """Whether a line suits the bulk of the rows, and flags some far beyond them that a curve would simply reach."""
        search = self.search
        suspects = line.flagged & search.far
        # A curve that bends beyond the bulk leaves the line gradually, on rows that no gap sets apart.
        if suspects.mean() > MOST_APART or detached(self.problem, suspects, search.far).sum() <= 0.7 * suspects.sum():
            return False
        curve = search.resume(search.first(self.model(Gaussian()), search.far), excluded=search.far)
        return search.resume(line, excluded=search.far).log_evidence > curve.log_evidence - MARGIN


def _stationary(nu: float) -> Kernel:
    return Gaussian() if nu == np.inf else Matern(nu)


def _base(model: Model) -> Kernel:
    base = model.kernel.summands()[0][1]
    return base.kernel if isinstance(base, Logarithmic) else base


def _smoothness(model: Model) -> float:
    assert isinstance(base := _base(model), Stationary)
    return base.smoothness


def _extras(attempt: Attempt) -> list[Kernel]:
    """The attempt's steps and seasons, with their learned parameters free again."""
    return [part.replace(**dict.fromkeys(part.learned)) for _, part in attempt.model.kernel.summands()[1:]]
