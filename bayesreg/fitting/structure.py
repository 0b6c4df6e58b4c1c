"""Model selection for the default kernel: which parts the curve has, and on which scale of the response."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesreg.fitting import proposals
from bayesreg.fitting.heteroscedastic import with_level
from bayesreg.fitting.learning import Attempt, Effort
from bayesreg.fitting.model import Model
from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.seasons import HARMONICS, Seasons
from bayesreg.fitting.starts import Starts
from bayesreg.kernels import Additive, Joint, Levels, Part, Season, Slope, Walk
from bayesreg.linalg.statespace import StateSpaceConditioned

WEIGH = Effort(0.25, 0.5, 8)  # enough to tell whether a part earns its place
AGAINST_PART = 1.0  # prior log odds against each part beyond the inputs' slopes and levels
AGAINST_PERIOD = 3.0  # more, on top of the log of the number of periods that could have been proposed
ALL_INPUTS = 12  # with more, each must earn its place
SCREENS = 4
CHANGES = 10  # cosines over the range, for a season's slow change


def kernel_of(attempt: Attempt) -> Additive:
    assert isinstance(attempt.model.kernel, Additive)
    return attempt.model.kernel


def conditioned_of(attempt: Attempt) -> StateSpaceConditioned:
    assert isinstance(attempt.conditioned, StateSpaceConditioned)
    return attempt.conditioned


def with_parts(model: Model, parts: Sequence[Part | Walk]) -> Model:
    return replace(model, kernel=model.kernel.replace(parts=list(parts)))


class Structure:
    """Grows and prunes the kernel of attempts at one problem."""

    def __init__(self, starts: Starts, inputs: Inputs, seasons: Sequence[float] | None) -> None:
        self.starts, self.inputs, self.named_seasons = starts, inputs, seasons

    def tried(self, found: Attempt, parts: Sequence[Part | Walk], odds: float, effort: Effort = WEIGH) -> Attempt:
        """The attempt with these parts instead, if the evidence overcomes these log ``odds`` against them."""
        other = self.starts.resume(found, effort, model=with_parts(found.model, parts))
        return other if other.log_evidence > found.log_evidence + odds else found

    def factors(self, found: Attempt) -> list[tuple[Part, float]]:
        """Each block, and the log evidence that it adds."""
        conditioned = conditioned_of(found)
        return [(part, conditioned.bayes_factor(own)) for part, own in kernel_of(found).columns_of_blocks()]

    def needed(self, found: Attempt) -> list[Part | Walk]:
        """The attempt's parts, less those that do not earn their place. Among few inputs, each keeps its slope or its
        levels, so that a weak effect is estimated and not taken for zero."""
        few, factors = len(self.inputs.varying) <= ALL_INPUTS, self.factors(found)
        logged = {part.names for part, factor in factors if isinstance(part, Slope) and part.log and factor > 0}
        idle = [
            part
            for part, factor in factors
            if factor < (AGAINST_PART / 2 if few else AGAINST_PART)
            and not (
                few and (isinstance(part, Levels) or isinstance(part, Slope) and part.log == (part.names in logged))
            )
            and not (isinstance(part, Season) and not part.changes and part.period in (self.named_seasons or ()))
        ]
        return [part for part in kernel_of(found).parts if not any(part is other for other in idle)]

    def pruned(self, found: Attempt, effort: Effort = WEIGH) -> Attempt:
        parts = self.needed(found)
        gone = len(kernel_of(found).parts) - len(parts)
        return self.tried(found, parts, -AGAINST_PART * (gone + 2), effort) if gone else found

    def with_inputs(self, found: Attempt) -> Attempt:
        """Among many inputs, with those that earn their place."""
        odds = np.log(len(self.inputs.varying))
        for _ in range(SCREENS if len(self.inputs.varying) > ALL_INPUTS else 0):
            gains = sorted(proposals.missing_inputs(self.inputs, found), reverse=True)
            columns = [column for gain, column in gains[:ALL_INPUTS] if gain > 0.5 * odds]
            added = [part for column in columns for part in self.inputs.own(column)]
            if not added or (other := self.tried(found, [*self.needed(found), *added], odds)) is found:
                break
            found = other
        return found

    def with_interactions(self, found: Attempt) -> Attempt:
        if not (joint := proposals.interactions(self.inputs, found)):
            return found
        gain, variance = conditioned_of(found).gain_of(joint)
        if gain < AGAINST_PART:
            return found
        other = self.tried(
            found, [*kernel_of(found).parts, joint.replace(variance=np.array([2 * variance]))], AGAINST_PART
        )
        if other is found or other.log_evidence < found.log_evidence + 10 * AGAINST_PART:
            return other
        *parts, joint = kernel_of(other).parts  # type: ignore[assignment]
        assert isinstance(joint, Joint)
        # A surface that matters this much gets knots that suit its learned scales, and more of them if it is detailed.
        size = (
            int(min(2 * joint.size, len(found.weights)))
            if other.log_evidence > found.log_evidence + joint.size / 2
            else joint.size
        )
        return self.tried(other, [*parts, joint.replace(size=size).reknotted(self.inputs.space)], 0.0)

    def with_seasons(
        self, found: Attempt, seasons: Seasons, refit: Callable[[Attempt], Attempt] | None = None
    ) -> Attempt:
        """With each season, each season's finer detail and each season's slow change that earns its place."""
        for propose in (self._new_season, self._new_season, self._detail, self._changes):
            parts, odds = propose(found, seasons)
            if parts and (other := self.tried(found, parts, odds)) is not found:
                found = other
        return found

    def _promising(self, found: Attempt, part: Season) -> tuple[float, Season]:
        gain, variance = conditioned_of(found).gain_of(part)
        return gain, part.replace(variance=np.array([variance]))

    def _new_season(self, found: Attempt, seasons: Seasons) -> tuple[list[Part | Walk], float]:
        if self.named_seasons is not None:
            return [], 0.0
        parts = list(kernel_of(found).parts)
        have = [part.period for part in parts if isinstance(part, Season)]
        added = [self._promising(found, seasons.season(period)) for period in seasons.calendar() if period not in have]
        if added := [(gain, part) for gain, part in added if gain > AGAINST_PART]:
            return [*parts, *(part for _, part in added)], AGAINST_PART
        pulls = (found.targets - found.problem.y + found.residual) / (found.variance + 1 / found.weights)
        odds = AGAINST_PERIOD + np.log(seasons.count)
        periods = [
            p
            for p in seasons.peaks(pulls)
            if all(abs(own / p - round(own / p)) > own / seasons.span or p > 1.5 * own for own in have)
        ]
        added = [self._promising(found, seasons.season(period, 2 * HARMONICS)) for period in periods]
        gain, part = max(added, key=lambda pair: pair[0], default=(0.0, None))
        return ([*parts, part], odds) if part and gain > odds else ([], 0.0)

    def _detail(self, found: Attempt, seasons: Seasons) -> tuple[list[Part | Walk], float]:
        parts, changed = list(kernel_of(found).parts), False
        for place, part in enumerate(parts):
            if isinstance(part, Season) and not part.changes:
                best, sizes = 2 * AGAINST_PART, {seasons.season(part.period, size).harmonics for size in (16, 48, 192)}
                for size in sorted(size for size in sizes if size > part.harmonics):
                    gain = conditioned_of(found).gain_of(part.replace(harmonics=size, decay=np.array([0.5])))[0]
                    if gain > best + 0.02 * size:
                        best, parts[place], changed = gain, part.replace(harmonics=size), True
                    elif not changed and size > 16:
                        break
        return parts if changed else [], AGAINST_PART

    def _changes(self, found: Attempt, seasons: Seasons) -> tuple[list[Part | Walk], float]:
        parts = kernel_of(found).parts
        fixed = [part for part in parts if isinstance(part, Season) and seasons.span > 4 * part.period]
        sizes = [int(min(seasons.span / part.period / 2, CHANGES)) for part in fixed]
        added = [
            self._promising(found, seasons.season(part.period, HARMONICS, size))
            for part, size in zip(fixed, sizes, strict=True)
        ]
        new = [
            part for gain, part in added if gain > AGAINST_PART and not any(part.label == own.label for own in parts)
        ]
        return [*parts, *new] if new else [], AGAINST_PART

    def with_level(self, found: Attempt, effort: Effort = WEIGH) -> Attempt:
        return with_level(self.starts, found, effort)
