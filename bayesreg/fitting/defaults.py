"""The search for the default model. A table gets each input's effect; a series gets a walk along time, and its events."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesreg.fitting import proposals, tracking
from bayesreg.fitting.learning import SEARCH, Attempt, Effort
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.seasons import Seasons
from bayesreg.fitting.specification import Specification
from bayesreg.fitting.starts import Starts
from bayesreg.fitting.structure import AGAINST_PART, ALL_INPUTS, WEIGH, Structure, kernel_of, with_parts
from bayesreg.kernels import Additive, Part, Season, Smooth, Walk
from bayesreg.model.regimes import LEVELS, Runs, Volatility
from bayesreg.terms import Array

RACE = Effort(0.3, 1.0, 4)
RACE_ROWS = 700  # of a table, on which the response's scales are compared
RACE_STRETCHES, STRETCH = 4, 500  # and of a series
AGAINST_SCALE = 2.0  # prior log odds against any scale but y's own
ROUNDS = 6  # of the switching filter
CLOSE = 25.0  # nats within which a rival is given a full fit


class Search:
    """``problems`` are the same rows on each scale of the response."""

    def __init__(
        self, problems: list[Problem], specification: Specification, tick: Callable[[], object], runs: bool = True
    ) -> None:
        """Without ``runs`` the rows are a sample, in which neighbours are not really such."""
        self.problems, self.specification, self.tick, self.runs = problems, specification, tick, runs
        self.inputs, self.seen = Inputs(problems[0]), list[Attempt]()
        self.columns = self.inputs.varying if len(self.inputs.varying) <= ALL_INPUTS else []

    def structure(self, problem: Problem) -> Structure:
        return Structure(Starts(problem, self.tick, self.seen), self.inputs, self.specification.seasons)

    def model(self, problem: Problem, parts: list[Part | Walk]) -> Model:
        return with_parts(self.specification.model(problem, Additive()), parts)

    def raced(self, rows: Array, fit: Callable[[Problem], Attempt]) -> Attempt:
        """The fit of these rows on the most probable scale. The root is tried only if it could lie between the best."""
        whole, found = len(rows) == len(self.problems[0].y), dict[str, tuple[float, Attempt]]()
        for problem in sorted(self.problems, key=lambda problem: problem.response.name == "sqrt"):
            name = problem.response.name
            if name == "sqrt" and "log" in found and abs(found["log"][0] - found["identity"][0]) > 0.25 * len(rows):
                continue
            attempt = fit(problem if whole else problem.take(rows))
            against = AGAINST_SCALE * (name != "identity") * len(rows) / len(problem.y)
            found[name] = attempt.log_evidence - against, attempt
        return max(found.values(), key=lambda pair: pair[0])[1]

    def whole(self, found: Attempt) -> Problem:
        return next(problem for problem in self.problems if problem.response == found.problem.response)

    def table(self) -> Attempt:
        parts = self.inputs.effects(self.columns)

        def quick(problem: Problem) -> Attempt:
            structure = self.structure(problem)
            found = structure.starts.resume(structure.starts.lenient(self.model(problem, parts), 2), RACE)
            return structure.with_inputs(found)

        rows = self.problems[0].sample(RACE_ROWS) if self.columns else np.arange(len(self.problems[0].y))
        found = self.raced(rows, quick)
        structure = self.structure(problem := self.whole(found))
        if found.problem is not problem:
            found = structure.starts.carried(found, RACE)
        found = self.robust(structure, found)
        found = structure.pruned(found)
        for time in (column for column in problem.dates if column in self.inputs.numbers):
            found = structure.with_seasons(found, Seasons(problem, time))
        return found

    def robust(self, structure: Structure, found: Attempt) -> Attempt:
        """The best of a lenient fit and those from other starts, where its residuals hint that many rows are bad."""
        starts = structure.starts
        found = starts.unexplained(found.model, found)
        if _suspicious(found):
            found = starts.resume(found, WEIGH)
            other = starts.resume(starts.first(found.model), WEIGH) if starts.pilot else found
            found = starts.retrimmed(starts.best(found, other))
        return found

    def plainly_a_series(self) -> tuple[int, int | None] | None:
        """The time and the group, if the rows have dates; or are few enough that their one input may as well be time."""
        short = len(self.inputs.X) <= STRETCH * RACE_STRETCHES
        return self.inputs.series() if self.runs and (self.problems[0].dates or short) else None

    def given(self) -> Attempt:
        """With the additive kernel that the user gave."""
        (problem,), (kernel,), faults = self.problems, self.specification.kernels, self.specification.faults
        model, structure = self.specification.model(problem, kernel), self.structure(problem)
        assert isinstance(model.kernel, Additive)
        walk, starts = model.kernel.walk, structure.starts
        if (
            faults
            and walk
            and walk.time_column is not None
            and self.inputs.is_series(walk.time_column, walk.group_column)
        ):
            found = structure.with_level(self.started(structure, list(model.kernel.parts), None))
            found = self.tracked(found, ROUNDS)
            return found if walk.volatility is not None else self.steadied(found)
        found = self.robust(structure, starts.resume(starts.lenient(model, 3), WEIGH))
        if (
            faults
            and isinstance(faults.runs, Runs)
            and (along := self.inputs.series() or (problem.axis is not None and (problem.axis, None)))
        ):
            runs = self.steady_series(along[0])
            if runs.events and runs.events.in_run.any():
                events = replace(runs.events, chain=None)
                found = starts.best(
                    found, starts.resume(replace(starts.lenient(model, 3, runs.flagged), events=events))
                )
        return structure.with_level(found)

    def steady_series(self, time: int) -> Attempt:
        """A walk with one λ, and its runs."""
        parts: list[Part | Walk] = [self.inputs.walk(time, None).replace(volatility=False)]
        return self.tracked(self.started(self.structure(self.problems[0]), parts, None), ROUNDS)

    def started(self, structure: Structure, parts: list[Part | Walk], found: Attempt | None) -> Attempt:
        """The better of a lenient start, which may have been ``found`` already, and one from a running median."""
        starts, problem = structure.starts, structure.starts.problem
        found = found or self.begun(problem, parts, 1)
        walk = kernel_of(found).walk
        if not (self.specification.faults and walk and walk.time_column is not None and _suspicious(found)):
            return found
        pilot = starts.along(walk.time_column) if walk.group is None else starts
        other = self.tracked(pilot.resume(pilot.first(self.model(problem, parts)), RACE), 3)
        return starts.best(self.tracked(found, 1), other)

    def attempt(self) -> Attempt:
        inputs = self.inputs
        if self.specification.kernels:
            return self.given()
        if along := self.plainly_a_series():
            return self.series(*along)
        found = self.table()
        structure = self.structure(found.problem)
        along = proposals.serial(inputs, found) or self.only_input(structure, found)
        if along and self.runs and inputs.is_series(*along):
            other = self.series(*along)
            if other.log_evidence > found.log_evidence + 0.1 * len(inputs.X):
                return other
            found = structure.with_level(structure.with_interactions(found))
            return max(found, other, key=lambda attempt: attempt.log_evidence)
        if along:
            walk = inputs.walk(*along)
            parts = [part for part in kernel_of(found).blocks if part.columns[0] != walk.group_column]
            if (old := kernel_of(found).walk) is None or old.group_column == walk.group_column:
                found = structure.tried(found, [walk, *parts], 3 * AGAINST_PART, SEARCH)
        return structure.with_level(structure.with_interactions(found))

    def only_input(self, structure: Structure, found: Attempt) -> tuple[int, None] | None:
        """The one input that matters, if the others are idle; or the likeliest time, if there are few and none does."""
        if (
            not 1 < len(self.inputs.varying) <= 3
            or len(found.weights) > STRETCH * RACE_STRETCHES
            or kernel_of(found).walk
        ):
            return None
        factors = np.zeros(len(self.inputs.levels))
        for part, factor in structure.factors(found):
            factors[part.columns[0]] += max(factor, 0.0)
        best = int(factors.argmax())
        return (best, None) if best in self.inputs.numbers and np.sum(factors > 4 * AGAINST_PART) <= 1 else None

    def series(self, time: int, group: int | None) -> Attempt:
        inputs, walk, first = self.inputs, self.inputs.walk(time, group), self.problems[0]
        seasons, periods = Seasons(first, time), self.specification.seasons
        periods = seasons.plain(~Starts(first, self.tick).impossible) if periods is None else periods
        parts = [*inputs.effects(self.columns, walk), *(seasons.season(period) for period in periods)]
        size, order = len(first.y), np.lexsort([first.X[:, time], *([] if group is None else [first.X[:, group]])])
        begins = np.linspace(0, max(size - STRETCH, 0), RACE_STRETCHES).astype(int)
        rows = np.sort(order[np.unique(np.minimum(begins[:, None] + np.arange(STRETCH), size - 1))])
        found = self.raced(rows, lambda problem: self.begun(problem, parts, 2))
        structure = self.structure(problem := self.whole(found))
        if found.problem is not problem:
            found = self.begun(problem, list(kernel_of(found).parts), 1)
        found = self.started(structure, parts, found)
        grown = structure.with_seasons(structure.with_inputs(found), Seasons(problem, time))
        found = structure.with_level(structure.with_interactions(structure.pruned(grown)))
        found = self.steadied(self.tracked(found, ROUNDS))
        return self.smoothed(structure, found) if group is None else found

    def begun(self, problem: Problem, parts: list[Part | Walk], rounds: int) -> Attempt:
        starts = Starts(problem, self.tick)
        return self.tracked(starts.lenient(self.model(problem, parts), 5), rounds)

    def tracked(self, found: Attempt, rounds: int, volatility: Volatility | None = None) -> Attempt:
        if not self.specification.faults:
            return Starts(found.problem, self.tick).resume(found)
        walk, runs = kernel_of(found).walk, found.model.noise.runs  # type: ignore[attr-defined]
        assert walk
        usual = Volatility() if walk.volatility is None else Volatility.steady(0.0)
        runs = runs if isinstance(runs, Runs) else Runs(0.0, 0.0, 0.0, False) if runs is False else Runs()
        return tracking.tracked(found, runs, volatility or walk.volatility or usual, rounds, self.tick)

    def steadied(self, found: Attempt) -> Attempt:
        """The better of an attempt and its version with one λ."""
        walk, events = kernel_of(found).walk, found.events
        if not (walk and events and events.chain and events.chain.factors is not None):
            return found
        steady, factor = (
            Volatility.steady(walk.volatility.jumps),
            float(np.exp(walk.volatility.shares @ np.log(LEVELS))),
        )
        scaled = walk.replace(**{name: getattr(walk, name) * factor for name in ("drift", "bend", "noise")})
        model = with_parts(found.model, [scaled if part is walk else part for part in kernel_of(found).parts])
        runs = found.model.noise.runs  # type: ignore[attr-defined]
        if tracking.look(found, runs, steady, model)[1] < found.log_evidence - CLOSE - 0.02 * len(found.weights):
            return found
        other = self.structure(found.problem).with_level(self.tracked(replace(found, model=model), ROUNDS, steady))
        return max(found, other, key=lambda attempt: attempt.log_evidence)

    def smoothed(self, structure: Structure, found: Attempt) -> Attempt:
        """The better of a steady walk and a smooth curve in its place."""
        walk, events = kernel_of(found).walk, found.events
        assert walk and walk.time_column is not None
        if events and events.chain and (events.single is not None or events.chain.jumps.any()):  # type: ignore[union-attr]
            return found
        seasonal = sum(part.width for part in kernel_of(found).blocks if isinstance(part, Season))
        freedom = np.sum(found.variance / (found.variance + 1 / found.weights)) - 0.5 * seasonal
        if freedom > min(100, 0.6 * len(found.weights) + 3):
            return found
        own = self.inputs.own(walk.time_column, int(max(40, 3 * freedom)))
        own = [
            part.replace(scale=np.array([min(2.2 / max(freedom, 2), 1.0)])) if isinstance(part, Smooth) else part
            for part in own
        ]
        rest = [part for part in kernel_of(found).blocks if part.label not in [one.label for one in own]]
        other = structure.tried(found, [*own, *rest], -3 * AGAINST_PART, SEARCH)
        return found if other is found else structure.pruned(other, SEARCH)


def _suspicious(found: Attempt) -> bool:
    """Whether the residuals have a core much narrower than the noise that was fitted, or are too few to tell."""
    sizes = np.sort((found.residual / found.sds)[~found.flagged])
    core = int(0.4 * len(sizes))
    if len(sizes) < 10 or found.flagged.mean() > 0.15:
        return True
    return bool(np.min(sizes[core:] - sizes[: len(sizes) - core]) < 0.68 + 0.0 / np.sqrt(len(sizes)))
