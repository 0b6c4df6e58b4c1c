"""Model selection for the default kernel: which parts the curve has, and on which scale of the response."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.fitting import proposals
from bayesreg.fitting.heteroscedastic import with_level
from bayesreg.fitting.learning import Attempt, Effort, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.seasons import CALENDAR, HARMONICS, LEAST_CYCLES, Seasons
from bayesreg.fitting.starts import Starts
from bayesreg.kernels import Additive, Joint, Levels, Part, Season, Slope, Smooth, Walk
from bayesreg.linalg.statespace import StateSpaceConditioned

WEIGH = Effort(0.25, 0.5, 8)  # enough to tell whether a part earns its place
AGAINST_PART = 1.0  # prior log odds against each part beyond the inputs' slopes and levels
AGAINST_PERIOD = 3.0  # more, on top of the log of the number of periods that could have been proposed
AGAINST_LAG = 5.0  # which allows for the choice of its delay
ALL_INPUTS = 12  # with more, each must earn its place
SCREENS = 4
UNSEEN = 0.01  # a weight's prior variance over the variance of its estimate
JOINT_ROWS = 600
FREE_SEASONS = 2
MANY_COLUMNS = 250
DETAIL = (16, 48)  # harmonics that a season may grow to in the search. At its end they may be four times as many
CHANGES = 10  # cosines over the range, for a season's slow change


def kernel_of(attempt: Attempt) -> Additive:
    assert isinstance(attempt.model.kernel, Additive)
    return attempt.model.kernel


def conditioned_of(attempt: Attempt) -> StateSpaceConditioned:
    assert isinstance(attempt.conditioned, StateSpaceConditioned)
    return attempt.conditioned


def _seasons_of(attempt: Attempt) -> list[Season]:
    return [part for part in kernel_of(attempt).parts if isinstance(part, Season)]


def _beside_many(attempt: Attempt) -> Effort:
    """For a few more columns. Beside very many they hardly move the other parts, and each pass is dear."""
    return replace(WEIGH, passes=2) if kernel_of(attempt).width > MANY_COLUMNS else WEIGH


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
        odds = np.log1p(len(self.inputs.varying))
        for _ in range(SCREENS if len(self.inputs.varying) > ALL_INPUTS else 0):
            gains = sorted(proposals.missing_inputs(self.inputs, found), reverse=True)
            columns = [column for gain, column in gains[:ALL_INPUTS] if gain > 0.5 * odds]
            added = [part for column in columns for part in self.inputs.own(column)]
            if (
                not added
                or (other := self.tried(found, [*self.needed(found), *added], odds * len(columns) ** 0.5)) is found
            ):
                break
            found = other
        return found

    def with_lags(self, found: Attempt) -> Attempt:
        """With each input's effect building up along time, if that earns its place. It gets the most promising delay
        and the better of its neighbours, whose mixture stands for those between them."""
        walk, added = kernel_of(found).walk, list[Part]()
        assert walk
        for column in proposals.used(kernel_of(found)):
            lags = [self._promising(found, lag) for lag in self.inputs.lags(column, walk)]
            if lags and (gains := np.array([gain for gain, _ in lags])).max() > AGAINST_LAG:
                near = [at for at in np.argsort(-gains) if abs(at - gains.argmax()) <= 1]
                added += [lags[at][1] for at in sorted(near[:2])]
        odds = AGAINST_LAG * len({part.names for part in added})
        return self.tried(found, [*kernel_of(found).parts, *added], odds) if added else found

    def with_interactions(self, found: Attempt) -> Attempt:
        if not (joint := proposals.interactions(self.inputs, found)):
            return found
        gain, variance = conditioned_of(found).gain_of(joint)
        if gain < 2 * AGAINST_PART:
            return found
        joint = joint.replace(variance=np.array([2 * variance]))
        if len(rows := found.problem.sample(JOINT_ROWS)) < len(found.weights):
            # The scales are learned on a sample and then held, since each change of them means new features.
            model, some = with_parts(found.model, [*self.needed(found), joint]), found.problem.take(rows)
            learned = learn(some, model, found.weights[rows], WEIGH, targets=found.targets[rows], tick=self.starts.tick)
            size = joint.size * (1 + (gain > joint.size))
            joint = kernel_of(learned).parts[-1].replace(size=size, learned=("variance",)).reknotted(self.inputs.space)  # type: ignore[union-attr]
            return self.tried(found, [*kernel_of(found).parts, joint], (1 + len(joint.names) / 2) * AGAINST_PART)
        other = self.tried(found, [*kernel_of(found).parts, joint], AGAINST_PART)
        if other is found or other.log_evidence < found.log_evidence + 10 * AGAINST_PART:
            return other
        return self.with_knots(other, other.log_evidence > found.log_evidence + joint.size / 2)

    def with_knots(self, found: Attempt, more: bool = False) -> Attempt:
        """With knots that suit the learned scales of the last part, a surface; and perhaps ``more`` of them."""
        *parts, joint = kernel_of(found).parts
        assert isinstance(joint, Joint)
        joint = joint.replace(size=min(joint.size * (1 + more), len(found.weights))).reknotted(self.inputs.space)
        return self.tried(found, [*parts, joint], 0.0)

    def resized(self, found: Attempt, growth: float) -> Attempt:
        """With bases that suit ``growth`` times as many rows: more knots if they gain, and no sine left unseen."""
        if kernel_of(found).parts and isinstance(kernel_of(found).parts[-1], Joint):
            found = self.with_knots(found, more=True)
        seen = growth * found.weights.sum() / (2 * found.model.lam)
        parts = [
            part.replace(size=max(int(np.sum(part.variances() * seen > UNSEEN)), 1))
            if isinstance(part, Smooth)
            else part
            for part in kernel_of(found).parts
        ]
        return self.starts.resume(found, Effort(1.0, np.inf, 1), model=with_parts(found.model, parts))

    def with_seasons(self, found: Attempt, seasons: Seasons) -> Attempt:
        """With each season, each season's finer detail and each season's slow change that earns its place."""
        if self.named_seasons is None:
            for period in [part.period for part in _seasons_of(found) if part.period not in CALENDAR.values()]:
                found = self._rounded(found, period, seasons)
            have = [part.period for part in _seasons_of(found)]
            found = self.with_parts(found, [seasons.season(p) for p in seasons.calendar() if p not in have])
        if shortest := min(_seasons_of(found), key=lambda part: part.period, default=None):
            season = seasons.season(shortest.period, 2 * HARMONICS)
            found = self.with_parts(found, self.inputs.modulations(season, proposals.used(kernel_of(found))))
        found = self._refined(found, seasons)
        for _ in range(FREE_SEASONS * (self.named_seasons is None)):
            if (other := self._with_period(found, seasons)) is found:
                break
            found = other if any(part.changes for part in _seasons_of(other)) else self._refined(other, seasons)
        return found

    def with_parts(
        self, found: Attempt, parts: Sequence[Part], room: float = np.inf, effort: Effort = WEIGH
    ) -> Attempt:
        """With those of these parts that promise to earn their place, as far as there is ``room`` for their columns."""
        added: list[Part] = []
        odds = AGAINST_PART * max(2.0, 0.5 * np.log(len(found.weights)))  # among many rows, a few nats change nothing
        for gain, part in sorted(
            (self._promising(found, part) for part in parts), key=lambda pair: -pair[0] / pair[1].width
        ):
            if gain > odds and part.width <= room:
                added, room = [*added, part], room - part.width
        return self.tried(found, [*kernel_of(found).parts, *added], odds * len(added), effort) if added else found

    def _promising[P: Part](self, found: Attempt, part: P) -> tuple[float, P]:
        gain, variance = conditioned_of(found).gain_of(part)
        return gain, part.replace(variance=np.array([variance]))

    def _refined(self, found: Attempt, seasons: Seasons) -> Attempt:
        """With more harmonics, and then with slow changes."""
        parts, room = list(kernel_of(found).parts), seasons.most_columns - sum(one.width for one in _seasons_of(found))
        for place, part in enumerate(parts):
            if isinstance(part, Season) and not part.changes:
                best, sizes = 2 * AGAINST_PART, {seasons.season(part.period, size).harmonics for size in DETAIL}
                for size in sorted(size for size in sizes if 0 < 2 * size - part.width <= room):
                    gain = conditioned_of(found).gain_of(part.replace(harmonics=size, decay=np.array([0.5])))[0]
                    if gain > best:
                        best, parts[place] = gain + 0.05 * size, part.replace(harmonics=size)
                    elif size > DETAIL[0]:
                        break
                room -= parts[place].width - part.width  # type: ignore[union-attr]
        if any(new is not old for new, old in zip(parts, kernel_of(found).parts, strict=True)):
            found = self.tried(found, parts, AGAINST_PART)
        labels, changes = [part.label for part in _seasons_of(found)], []
        for part in _seasons_of(found):
            size = int(min(seasons.span / part.period / 2, CHANGES))
            if size >= 2 and room >= 2 * size:
                changes.append(seasons.season(part.period, min(part.harmonics, HARMONICS, room // (2 * size)), size))
        return self.with_parts(found, [part for part in changes if part.label not in labels], room)

    def resolved(self, found: Attempt, seasons: Seasons) -> Attempt:
        """With every harmonic that the learned spectra leave large enough for the rows to see, as room allows."""
        conditioned, parts = conditioned_of(found), list(kernel_of(found).parts)
        room = seasons.most_columns - sum(one.width for one in _seasons_of(found))
        for part, own in kernel_of(found).columns_of_blocks():
            if isinstance(part, Season) and not part.changes and "decay" in part.learned:
                root = conditioned.unit_root[own][-2:]
                seen = 2 / np.sum(root**2) - 1  # the last harmonic's prior variance over the variance of its estimate
                wanted = part.harmonics * min(max(10 * seen, 1.0) ** (1 / part.decay[0]), 4.0) if seen > 1 else 0
                size = seasons.season(part.period, int(min(wanted, part.harmonics + room // 2))).harmonics
                if size > 1.25 * part.harmonics:
                    parts, room = (
                        [part.replace(harmonics=size) if one is part else one for one in parts],
                        room - 2 * size + part.width,
                    )
        same = all(new is old for new, old in zip(parts, kernel_of(found).parts, strict=True))
        return found if same else self.starts.resume(found, WEIGH, model=with_parts(found.model, parts))

    def _with_period(self, found: Attempt, seasons: Seasons) -> Attempt:
        """With a season whose period the residuals suggest."""
        have, odds = _seasons_of(found), AGAINST_PERIOD + np.log(seasons.count)
        if sum(part.width for part in have) + 2 * HARMONICS > seasons.most_columns:
            return found
        sds = np.sqrt(found.variance + 1 / found.weights)
        pulls = np.clip((found.targets - found.problem.y + found.residual) / sds, -3, 3) / sds
        periods = [p for p in seasons.peaks(pulls) if not any(seasons.related(p, part.period) for part in have)]
        added = [self._promising(found, seasons.season(period, 2 * HARMONICS)) for period in periods]
        gain, part = max(added, key=lambda pair: pair[0], default=(0.0, None))
        if part is None or gain < odds:
            return found
        if (other := self.tried(found, [*kernel_of(found).parts, part], odds, _beside_many(found))) is found:
            return found
        # The strongest peak may be a harmonic, and a sharp season fixes its period better than the periodogram does.
        other = self._retimed(other, seasons)
        for multiple in (2, 3):
            *parts, part = kernel_of(other).parts  # type: ignore[assignment]
            assert isinstance(part, Season)
            longer = seasons.season(multiple * part.period, multiple * part.harmonics)
            if longer.period * LEAST_CYCLES < seasons.span and self._promising(other, longer)[0] > AGAINST_PERIOD:
                longer = longer.replace(variance=part.variance)
                return self._retimed(self.tried(other, [*parts, longer], AGAINST_PERIOD), seasons)
        return other

    def _retimed(self, found: Attempt, seasons: Seasons) -> Attempt:
        """With one Gauss–Newton step on the period of the last part."""
        conditioned, (*parts, part) = conditioned_of(found), kernel_of(found).parts
        assert isinstance(part, Season)
        X, weights = conditioned.form.sorted_X, conditioned.coefficients[: conditioned.rank][-part.width :]
        times, nudged = np.nan_to_num(X[:, part.columns[0]] - part.warp.median), X.copy()
        nudged[:, part.columns[0]] += 1e-4 * part.period
        moves = (part.features(nudged) - part.features(X)) @ weights / 1e-4 * times / part.period
        information, pull = (value.item() for value in conditioned.projected(moves[:, None]))
        if pull**2 > 2 * information > 0:
            part = part.replace(period=part.period / (1 + pull / information))
            found = self.tried(found, [*parts, part], 0.0, _beside_many(found))
        return self._rounded(found, _seasons_of(found)[-1].period, seasons)

    def _rounded(self, found: Attempt, period: float, seasons: Seasons) -> Attempt:
        """With a whole number of steps for this period, unless the evidence is against that."""
        if (whole := seasons.whole(period)) == period:
            return found
        parts = [
            seasons.season(whole, part.harmonics, part.changes).replace(variance=part.variance)
            if isinstance(part, Season) and (part.period, part.columns[0]) == (period, seasons.column)
            else part
            for part in kernel_of(found).parts
        ]
        return self.tried(found, parts, -AGAINST_PERIOD - 0.5 * np.log(seasons.count))

    def with_level(self, found: Attempt, effort: Effort = WEIGH) -> Attempt:
        return with_level(self.starts, found, effort)
