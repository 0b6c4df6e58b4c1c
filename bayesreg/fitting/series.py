"""The default model of a series: a walk along time, its seasons and its events; or a smooth curve, if that will do."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting import holidays, tracking
from bayesreg.fitting.heteroscedastic import with_level
from bayesreg.fitting.learning import SEARCH, Attempt, Effort, most_probable
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.proposals import order_along
from bayesreg.fitting.search import CROWD, RACE, Search, crowded
from bayesreg.fitting.seasons import Seasons, tame
from bayesreg.fitting.starts import Starts
from bayesreg.fitting.structure import AGAINST_PART, WEIGH, kernel_of, with_parts
from bayesreg.kernels import Gaussian, Part, Season, Smooth, Walk
from bayesreg.kernels.additive import timed_walk
from bayesreg.model.regimes import LEVELS, NO_RUNS, Runs, Volatility
from bayesreg.noise import Faults
from bayesreg.terms import Array

GLIMPSE, BRIEFLY = Effort(1.0, 1.0, 1), Effort(0.25, 0.5, 2)
WORTH_A_ROUND = 0.1  # nats a row that a long season must gain for the filter to go over all the rows twice more
STRETCH, LONGEST_STRETCH = 500, 1400  # consecutive rows: more, if that takes in two cycles of a plain season
RACE_ROWS = 1500  # on which the response's scales are compared
STUDIED_ROWS = 4000  # on which the model of a series of over 1.5 times as many is chosen
MEDIAN_SQUARE = 0.455  # of a standard normal
ROUNDS = 6  # of the switching filter
CLOSE = 25.0  # nats, besides a fiftieth of one a row, within which one λ is given a full fit in a long series
SURPLUS = 0.01  # of the rows: flags beyond those that the stretches led one to expect
STRAY_RUNS = 5e-3  # of the rows: runs and jumps that are too few to rule out a smooth curve
SMOOTH_FREEDOM = 100  # beyond this many degrees of freedom, a basis of sines would be slower than the walk


def runs_under(noise: Faults) -> Runs:
    return noise.runs if isinstance(noise.runs, Runs) else NO_RUNS if noise.runs is False else Runs()


class Series:
    """The search along one input, perhaps within the levels of a category."""

    def __init__(self, search: Search, time: int, group: int | None) -> None:
        self.search, self.time, self.group = search, time, group
        self.first = first = search.problems[0]
        self.order = order_along(first.X, time, group)

    def stretches(self, rows: int, length: int) -> Array:
        """About so many rows, in stretches that are spread over the series; all of them if that is not many more."""
        size = len(self.order)
        if size <= 1.5 * rows:
            return np.arange(size)
        begins = np.linspace(0, size - length, round(rows / length)).astype(int)
        return np.sort(self.order[(begins[:, None] + np.arange(length)).ravel()])

    def attempt(self, rival: Attempt | None = None) -> Attempt:
        """A ``rival`` is returned as it is if the walk and its seasons start far behind it."""
        search, seasons, named = self.search, Seasons(self.first, self.time), self.search.specification.seasons
        possible = ~Starts(self.first, search.tick).impossible
        periods = seasons.shown(tame(self.first), possible) if named is None else named
        twice = [2 * period / seasons.spacing + 1 for period in periods]
        length = round(max([STRETCH, *(rows for rows in twice if rows <= LONGEST_STRETCH)]))
        studied = self.stretches(STUDIED_ROWS, length)
        longest = np.inf if len(studied) == len(self.order) or self.group is not None else length * seasons.spacing / 2
        parts = search.inputs.effects(search.columns, search.inputs.walk(self.time, self.group))
        parts += [seasons.season(period) for period in periods if period <= longest]
        found = search.raced(self.stretches(RACE_ROWS, length), lambda problem: self.begun(problem, parts))
        whole = search.whole(found)
        problem = whole if len(studied) == len(self.order) else whole.take(studied)
        if found.problem is not problem:
            found = self.begun(problem, list(kernel_of(found).parts))
        structure = search.structure(problem)
        if not periods and found.flagged.mean() > CROWD:  # the flagged rows may be a season that has not shown yet
            found = structure.starts.resume(structure.starts.lenient(search.model(problem, parts), 4), GLIMPSE)
        seasons = Seasons(problem, self.time, len(whole.y), longest)
        grown = structure.with_seasons(structure.with_inputs(found), seasons)
        found = structure.pruned(grown)
        if rival and rival.problem is problem and found.log_evidence < rival.log_evidence - CLOSE:
            return rival
        found = structure.with_interactions(structure.with_lags(self.with_holidays(found, seasons)))
        found = self.settled(found, seasons, smooth=problem is whole)
        return found if problem is whole else self.extended(whole, found, [p for p in periods if p > longest], longest)

    def with_holidays(self, found: Attempt, seasons: Seasons) -> Attempt:
        """In a daily series, with the days that recur as odd ones. Their rows get a second hearing."""
        problem, starts = found.problem, self.search.structure(found.problem).starts
        daily = self.time in problem.dates and round(seasons.spacing) == 1 and self.search.specification.seasons is None
        if not daily or not (part := holidays.proposed(found, self.time, ~starts.impossible)):
            return found
        others = starts.impossible | ~part.features(problem.X).any(axis=1)
        weights = np.where(others, found.weights, (found.model.noise.good_sd * found.scales) ** -2.0)
        start = replace(found, weights=weights, targets=np.where(others, found.targets, problem.y))
        start = replace(start, events=found.events and found.events.only(others))
        other = starts.resume(start, BRIEFLY, model=with_parts(found.model, [*kernel_of(found).parts, part]))
        found, other = self.tracked(found, 1), self.tracked(other, 1)
        return other if other.log_evidence > found.log_evidence + holidays.AGAINST_HOLIDAY * part.width else found

    def given(self, parts: list[Part | Walk]) -> Attempt:
        """With these parts and no others."""
        return self.settled(self.begun(self.first, parts), None, smooth=False)

    def begun(self, problem: Problem, parts: list[Part | Walk]) -> Attempt:
        found = Starts(problem, self.search.tick).lenient(self.search.model(problem, parts), 4)
        # A few storms or faults set the variances of a Gaussian fit. The regimes are centred on the usual row.
        excess = np.median((found.residual / found.sds)[~found.flagged] ** 2) / MEDIAN_SQUARE
        if self.search.specification.faults and 0 < excess < 0.25:
            model, noise = tracking.rescaled(found.model, max(excess, 1e-4)), found.model.noise
            found = replace(
                found, model=replace(model, noise=noise.restarted(noise.core_sd * max(excess, 1e-4) ** 0.5))
            )
        return self.tracked(self.dying(found, False), 1)

    def dying(self, found: Attempt, allowed: bool) -> Attempt:
        """With or without dead runs. They wait until the seasons are known, or they would take in the days off."""
        if not isinstance(noise := found.model.noise, Faults) or not (runs := runs_under(noise)).learned:
            return found
        given = runs_under(self.search.specification.faults or noise)
        noise = noise.replace(runs=replace(runs, dead=given.dead * allowed))
        return replace(found, model=replace(found.model, noise=noise))

    def tracked(self, found: Attempt, rounds: int, volatility: Volatility | None = None) -> Attempt:
        if not self.search.specification.faults:
            return Starts(found.problem, self.search.tick).resume(found)
        walk, noise = kernel_of(found).walk, found.model.noise
        assert walk and isinstance(noise, Faults)
        usual, runs = Volatility() if walk.volatility is None else Volatility.steady(0.0), runs_under(noise)
        return tracking.tracked(found, runs, volatility or walk.volatility or usual, rounds, self.search.tick)

    def settled(self, found: Attempt, seasons: Seasons | None, smooth: bool) -> Attempt:
        """The best of a walk whose λ varies, one whose λ does not, and perhaps a ``smooth`` curve in its place."""
        walk, found = kernel_of(found).walk, self.dying(found, True)
        found = self.resolved(found, seasons) if seasons else self.tracked(found, 2)
        plain, found = found, self.tracked(self.with_level(found), ROUNDS)
        if found.model.level and found.log_evidence < plain.log_evidence - CLOSE:  # the filter has the last word
            found = most_probable(found, self.tracked(plain, ROUNDS))
        assert walk
        if walk.volatility and not walk.volatility.learned:
            return found
        steady = self.steadied(found) if walk.volatility and walk.volatility.varies else self.restarted(found)
        if steady is None:
            return found
        return most_probable(found, self.smoothed(steady) if smooth and self.group is None else steady)

    def resolved(self, start: Attempt, seasons: Seasons) -> Attempt:
        """With every harmonic that the rows can show. Rows that were flagged meanwhile may be the corners that the
        coarser season missed, so they get a second hearing."""
        structure, coarse = self.search.structure(start.problem), self.tracked(start, 2)
        finer = structure.resolved(coarse, seasons)
        if finer is coarse or not (start.events and finer.events and np.any(finer.flagged & ~start.flagged)):
            return finer
        events = replace(start.events, chain=finer.events.chain)
        other = structure.starts.resume(replace(start, model=finer.model, events=events, form=finer.form), GLIMPSE)
        return most_probable(self.tracked(finer, 1), self.tracked(other, 1))

    def afresh(self, found: Attempt) -> Model:
        """An attempt's model, with the walk and the noise back at their first guesses."""
        fresh, parts = self.search.inputs.walk(self.time, self.group), kernel_of(found).parts
        renewed = [fresh if isinstance(part, Walk) and part.learned else part for part in parts]
        return self.search.model(found.problem, renewed)

    def steadied(self, found: Attempt) -> Attempt | None:
        """With one λ; None if that is hopeless."""
        walk, problem = kernel_of(found).walk, found.problem
        assert walk
        steady = Volatility.steady(walk.volatility.jumps)
        model = tracking.rescaled(found.model, float(np.exp(walk.volatility.shares @ np.log(LEVELS))))
        runs, margin = found.model.noise.runs, CLOSE + len(problem.y) / 50  # type: ignore[attr-defined]
        if len(problem.y) > STRETCH and tracking.look(found, runs, steady, model)[1] < found.log_evidence - margin:
            return None
        if len(problem.y) <= STRETCH:  # noise that the regimes have taken in must be free to come back
            lenient = self.search.structure(problem).starts.lenient(self.afresh(found), 6)
            return self.restarted(self.tracked(lenient, 2, steady))
        return self.restarted(self.tracked(replace(found, model=model), 2, steady))

    def restarted(self, found: Attempt) -> Attempt:
        """The better of a steady walk and, where many rows may be bad, one started from a running median."""
        structure, walk = self.search.structure(found.problem), kernel_of(found).walk
        assert walk
        if self.search.specification.faults and (len(found.weights) <= STRETCH or crowded(found)):
            starts = structure.starts.along(self.time) if self.group is None else structure.starts
            other = starts.resume(starts.first(self.afresh(found)), RACE)
            if len(other.weights) <= STRETCH and (crowded(other) or crowded(found)):
                other = starts.retrimmed(other)
            if np.any(other.flagged != found.flagged):
                found = most_probable(found, self.tracked(other, 3, walk.volatility))
        if (other := self.search.rescaled(found)) is not found:
            found = self.tracked(other, 1)
        return self.tracked(self.with_level(found), ROUNDS)

    def with_level(self, found: Attempt) -> Attempt:
        """The noise may have a season that the curve has not, as when a site is loud by day."""
        search, cycles = self.search, []
        if search.specification.seasons is None and not search.specification.kernels and not found.model.level:
            have = [part.period for part in kernel_of(found).parts if isinstance(part, Season)]
            cycles = Seasons(found.problem, self.time).of_noise(found.residual, have)
        return with_level(search.structure(found.problem).starts, found, WEIGH, cycles)

    def smoothed(self, found: Attempt) -> Attempt:
        """The better of a steady walk and a smooth curve in its place."""
        events, blocks, structure = found.events, kernel_of(found).blocks, self.search.structure(found.problem)
        seasonal = sum(part.width for part in blocks if isinstance(part, Season))
        freedom = found.used_freedom - 0.5 * seasonal
        if freedom > SMOOTH_FREEDOM or (events and events.jumped):
            return found
        scale = np.array([min(2.2 / max(freedom, 2), 1.0)])
        own = self.search.inputs.own(self.time, int(max(40, 3 * freedom)))
        own = [part.replace(scale=scale) if isinstance(part, Smooth) else part for part in own]
        rest = [part for part in blocks if part.label not in [one.label for one in own]]
        # The walk may have taken some of the noise for its own.
        factor = max(np.median(found.sds / found.scales) / found.model.noise.good_sd * 0.9, 1.0)
        noise = (
            found.model.noise.replace(beta1=found.model.noise.beta1 / factor**2)
            if "beta1" in found.model.noise.learned
            else found.model.noise
        )  # type: ignore[attr-defined]
        start = replace(found, model=replace(found.model, noise=noise), weights=found.weights / factor**2)
        # Where the walk is stiff, the smooth curve is the simpler account. Where it is not, it is the riskier one.
        odds = (-3 if freedom < 10 + len(found.weights) / 5 else 3) * AGAINST_PART
        other = structure.tried(start, [*own, *rest], odds, SEARCH)
        return found if other is start else self.with_level(structure.pruned(other, SEARCH))

    def extended(self, whole: Problem, found: Attempt, periods: list[float], shortest: float) -> Attempt:
        """From some stretches to all the rows, which may show seasons that are longer than a stretch."""
        structure, seasons = self.search.structure(whole), Seasons(whole, self.time)
        named = self.search.specification.seasons is not None
        model = with_parts(found.model, [*kernel_of(found).parts, *(seasons.season(p) for p in periods if named)])
        expected, start = found.flagged.mean(), self.dying(structure.starts.along(self.time).held(model), False)
        found = self.tracked(start, int(named))
        regimes = walk.volatility if (walk := kernel_of(found).walk) else None
        if regimes and regimes.learned and not regimes.varies and found.flagged.mean() > 1.5 * expected + SURPLUS:
            # One λ suited the stretches, but the flagged rows may be restless spells that lie between them.
            found = most_probable(self.tracked(found, 2), self.tracked(start, 3, Volatility()))
        longer = [seasons.season(period) for period in dict.fromkeys([*periods, *seasons.calendar()]) if not named]
        grown = structure.with_parts(found, [part for part in longer if part.period > shortest], effort=BRIEFLY)
        grown, limited = self.dying(grown, True), whole.readings and np.any(whole.readings.width == np.inf)
        if not (kernel_of(grown).blocks or regimes and regimes.varies or limited):  # the filter would find nothing new
            return grown
        return self.tracked(grown, int(grown.log_evidence > found.log_evidence + WORTH_A_ROUND * len(whole.y)))


def smoother(search: Search, found: Attempt) -> Attempt:
    """The better of a steady walk through noisy rows and the Gaussian kernel, which follows many smooth wiggles more
    closely. Only one input can have it at a cost that is linear in the rows."""
    problem, walk, events = found.problem, timed_walk(found.model.kernel), found.events
    if not walk or problem.X.shape[1] > 1 or np.isnan(problem.X).any():
        return found
    named = (problem.dates or search.specification.seasons) and len(kernel_of(found).parts) > 1
    if named:
        return found
    if events and (events.jumped or events.single is not None):
        if events.count >= STRAY_RUNS * len(problem.y):
            return found
        events = None
    freedom, step = found.used_freedom, walk.transitions(np.array([walk.step]))[0]
    reach = len(problem.y) / freedom  # rows in one degree of freedom, over which the slope must outweigh the rest
    correlated = max(walk.noise[0] - 0.1 * 2 * found.model.lam * found.model.noise.good_sd**2, 0.0)
    rough = walk.drift[0] * reach + min(step[7] * reach, 2 * correlated) > walk.bend[0] * reach**3 / 3
    if freedom < SMOOTH_FREEDOM / 4 or rough and len(kernel_of(found).parts) == 1:
        return found
    model = search.specification.model(problem, Gaussian())
    kernel = model.kernel.replace(scale=np.array([1.2 * np.ptp(problem.X) / freedom]))
    starts = Starts(problem, search.tick)
    start = replace(found, events=replace(events, chain=None) if events and events.in_run.any() else None)
    other = starts.resume(
        start, RACE, model=replace(found.model, kernel=kernel, lam=model.lam, lam_prior=model.lam_prior)
    )
    return most_probable(found, starts.resume(other)) if other.log_evidence > found.log_evidence - CLOSE else found
