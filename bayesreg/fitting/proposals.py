"""Parts that the curve may lack, as the residuals suggest them. Only the evidence decides whether they stay."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Additive, Blank, Joint, Lag, Levels, Modulation, Part, Season, Slope, Smooth, Walk
from bayesreg.kernels.additive import FEW_LEVELS
from bayesreg.linalg.statespace import StateSpaceConditioned
from bayesreg.terms import Array, robust_spread

MANY_LEVELS = 40  # from here on, the largest category is cheaper in the Kalman filter than as columns
MAX_LEVELS = 2000  # of any other category, since each is a column
JOINT_INPUTS = 6
DELAYS = (1.5, 3, 6, 12, 24, 48, 100, 200, 400)  # in steps
DELAYS_IN_SPAN = 15  # with fewer, a running mean is one more trend
SERIAL = 3.0  # sds by which neighbouring residuals must agree for a walk to be tried
CLIP = 2.5  # sds beyond which a residual counts no further in a screen


class Inputs:
    """What each input of a problem could contribute."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.space, self.X = problem, problem.space, problem.X
        self.levels = self.space.levels or (0,) * self.X.shape[1]
        self.blank = np.isnan(self.X).any(axis=0)
        self.varying = np.flatnonzero(np.ptp(self.space.limits, axis=0) > 0).tolist()
        self.numbers = [column for column in self.varying if not self.levels[column]]
        self.categories = [column for column in self.varying if self.levels[column]]
        self._own: dict[tuple[int, int], list[Part]] = {}

    @cached_property
    def distinct(self) -> list[int]:
        return [len(np.unique(column)) for column in self.space.sample.T]

    @cached_property
    def groups(self) -> list[int]:
        """The inputs that may name groups of rows: the categories, and whole numbers that repeat, like a subject's."""
        sample = self.space.sample
        whole = [
            column for column in self.numbers if sample[:, column].min() >= 0 and not np.any(sample[:, column] % 1)
        ]
        return [*self.categories, *(column for column in whole if 2 <= self.distinct[column] <= len(sample) / 2.5)]

    def name(self, column: int) -> str:
        return self.space.names[column]

    def own(self, column: int, size: int = 10) -> list[Part]:
        """An input's own effect, bound."""
        if (column, size) not in self._own:
            name, parts = self.name(column), list[Part]()
            if self.levels[column] > MAX_LEVELS:
                raise ValueError(
                    f"The category {name!r} has {self.levels[column]:,} levels. Only the largest category may have "
                    f"more than {MAX_LEVELS:,}: merge its rare levels, or leave it out."
                )
            if self.levels[column]:
                parts.append(Levels(name).bind(self.space))
            else:
                parts.append(Slope(name).bind(self.space))
                if self.distinct[column] > 2:
                    parts.append(
                        Smooth(name, min(size, 2 * self.distinct[column]), 2.5 if size < 30 else np.inf).bind(
                            self.space
                        )
                    )
                    if parts[-1].warp.knee < np.inf:  # type: ignore[attr-defined]
                        parts.append(Slope(name, log=True).bind(self.space))
            self._own[column, size] = parts + [Blank(name).bind(self.space)] * bool(self.blank[column])
        return list(self._own[column, size])

    def effects(self, columns: Sequence[int], walk: Walk | None = None) -> list[Part | Walk]:
        """The effects of these inputs, beside a walk. Without one, the largest category may take its place."""
        largest = max(self.categories, key=self.levels.__getitem__, default=None)
        if walk is None and largest is not None and largest in columns and self.levels[largest] > MANY_LEVELS:
            walk = Walk(group=self.name(largest)).bind(self.space)
        size = 40 if len(self.numbers) == 1 and not walk else int(np.clip(80 // max(len(columns), 1), 9, 18))
        rest = [column for column in columns if not walk or column != walk.group_column]
        parts: list[Part | Walk] = [part for column in rest for part in self.own(column, size)]
        if walk and walk.group is None:
            parts = [part for part in parts if part.columns[0] != walk.time_column or isinstance(part, Blank)]
        return [walk, *parts] if walk else parts

    def walk(self, time: int, group: int | None) -> Walk:
        """A walk whose step is the usual gap between a group's rows."""
        order = order_along(self.X, time, group)
        gaps = np.diff(self.X[order, time])
        step = float(np.median(gaps[gaps > 0])) if np.any(gaps > 0) else 1.0
        walk = Walk(self.name(time), None if group is None else self.name(group), step).bind(self.space)
        if group is not None or len(order) < 16:
            return walk
        # A variance that starts far too small has no gradient. Each starts with a share of the bends that the rows make
        # over the first lag at which those stand out from the noise.
        y, lags = self.problem.y[order] / self.problem.spread, 2 ** np.arange(int(np.log2(len(order) / 4)) + 1)
        skip = 1 + len(y) // 2000
        bends = np.array(
            [robust_spread(y[2 * lag :: skip] - 2 * y[lag:-lag:skip] + y[: -2 * lag : skip]) ** 2 for lag in lags]
        )
        at = int(np.argmax(bends > 4 * bends[0])) or len(lags) - 1
        size, lag = max(bends[at] - bends[0], 0.1 * bends[at], 1e-8), float(lags[at])
        start = {"bend": size / lag**3, "drift": size / lag / 20, "noise": size / 50, "memory": 3 * lag}
        return walk.replace(
            **{
                name: np.clip([value], walk.priors[name].lower, walk.priors[name].upper)
                for name, value in start.items()
            }
        )

    def lags(self, column: int, walk: Walk) -> list[Lag]:
        """An input's effect building up along a walk's time, at each delay that a group's rows could show."""
        time, group = walk.along
        rows = len(self.X) / (1 if group is None else self.distinct[group])
        if column in walk.along or self.levels[column] or self.distinct[column] < 2:
            return []
        first = Lag(self.name(column), self.name(time), group=walk.group).bind(self.space)
        delays = [steps * walk.step for steps in DELAYS if steps * DELAYS_IN_SPAN <= rows]
        return [first.replace(delay=delay).having_seen(self.X) for delay in delays]

    def modulations(self, season: Season, columns: Sequence[int]) -> list[Modulation]:
        """For each of these inputs that could, its changing the shape of a season."""
        columns = [c for c in columns if c != season.columns[0] and self.levels[c] <= 2 and not self.blank[c]]
        return [
            Modulation(self.name(column), season.names[0], season.period, season.harmonics).bind(self.space)
            for column in columns
        ]

    def repeated(self, time: int, group: int | None) -> float:
        """The share of the rows that have the time of another in their group."""
        keys = self.X[:, time] + (0 if group is None else 1j * self.X[:, group])
        return 1 - len(np.unique(keys)) / len(keys)

    def series(self) -> tuple[int, int | None] | None:
        """The time and the group, if the table is plainly one series or several."""
        dates = [column for column in self.problem.dates if column in self.numbers]
        times = dates or (self.numbers if len(self.varying) == 1 else [])
        if not times:
            return None
        time = max(times, key=self.distinct.__getitem__)
        groups = [None, *sorted((column for column in self.groups if column != time), key=self.distinct.__getitem__)]
        return next(((time, group) for group in groups if self.is_series(time, group)), None)

    def is_even(self, column: int) -> bool:
        """Whether most of an input's distinct values are equally far apart."""
        gaps = np.diff(np.unique(self.X[:, column]))
        return bool(np.nanmedian(np.abs(gaps / np.nanmedian(gaps) - 1)) < 0.1)

    def is_series(self, time: int, group: int | None) -> bool:
        """Whether runs have a meaning: the rows come one after another, and there are enough of them."""
        rows = len(self.X) / (1 if group is None else self.distinct[group])
        # Among several inputs, time is a date or an even count. A price or an area is not one, whatever follows it.
        timelike = len(self.varying) <= 2 or time in self.problem.dates or self.is_even(time)
        moves = np.ptp(self.problem.y) > 0  # a constant would all be taken for stuck
        return bool(rows >= 12 and timelike and moves and self.repeated(time, group) < 0.2)


def order_along(X: Array, time: int, group: int | None) -> Array:
    """The rows by their group, and then by time."""
    return np.lexsort([X[:, time], *([] if group is None else [X[:, group]])])


def standardised(attempt: Attempt) -> Array:
    """The rows' clipped cavity residuals."""
    sizes = np.clip(
        (attempt.residual + np.where(attempt.flagged, 0, attempt.targets - attempt.problem.y)) / attempt.sds,
        -CLIP,
        CLIP,
    )
    return (sizes - sizes.mean()) / (sizes.std() + 1e-12)


def serial(inputs: Inputs, attempt: Attempt) -> tuple[int, int | None] | None:
    """The input, and any group, along which neighbouring residuals agree most; None if they do not."""
    sizes, X = standardised(attempt), attempt.problem.X
    groups = [None, *(column for column in inputs.categories if 4 <= inputs.distinct[column] <= len(X) / 3)]
    walk = attempt.model.kernel.walk if isinstance(attempt.model.kernel, Additive) else None
    if walk and walk.group is not None:  # there is room for one walk, which must then keep its group
        groups = [None, walk.group_column]
    scores: dict[tuple[int, int | None], float] = {}
    shuffled = np.random.default_rng(0).permutation(len(X))  # equal inputs are sorted by y, which must not count
    for time in (column for column in inputs.numbers if inputs.distinct[column] > 3):
        along = (
            np.arange(len(X))
            if np.all(np.diff(X[:, time]) > 0)
            else shuffled[np.argsort(X[shuffled, time], kind="stable")]
        )
        for group in groups:
            if group == time or group is None and walk and walk.group is not None and not inputs.is_series(time, None):
                continue
            order = along if group is None else along[np.argsort(X[along, group].astype(np.float32), kind="stable")]
            pairs = sizes[order[1:]] * sizes[order[:-1]]
            pairs = pairs if group is None else pairs[X[order[1:], group] == X[order[:-1], group]]
            # Residuals about a group's own offset are negatively correlated, by one over its size.
            bias = 0 if group is None else inputs.distinct[group] / len(X)
            scores[time, group] = np.sum(pairs + bias) / np.sqrt(len(pairs) + 1)
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > SERIAL + 0.2 * np.log(len(scores)) else None


def identifier(inputs: Inputs, attempt: Attempt) -> int | None:
    """The numeric input whose equal values share their residuals most, as a subject's number does; None if none do."""
    sizes, scores = standardised(attempt), {}
    for column in (column for column in inputs.groups if not inputs.levels[column] and inputs.distinct[column] > 4):
        codes = np.unique(attempt.problem.X[:, column], return_inverse=True)[1]
        scores[column] = np.sum(np.bincount(codes, sizes) ** 2 / np.bincount(codes) - 1) / np.sqrt(
            2 * inputs.distinct[column]
        )
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] > SERIAL else None


def used(kernel: Additive) -> list[int]:
    return sorted({int(column) for part in kernel.parts for column in part.columns})


def missing_inputs(inputs: Inputs, attempt: Attempt) -> Iterator[tuple[float, int]]:
    """The log evidence that each input not in use would add."""
    kernel, conditioned = attempt.model.kernel, attempt.conditioned
    assert isinstance(kernel, Additive) and isinstance(conditioned, StateSpaceConditioned)
    for column in sorted(set(inputs.varying) - set(used(kernel))):
        if inputs.levels[column] <= MAX_LEVELS:
            yield max(conditioned.gain_of(part)[0] for part in inputs.own(column, 4)[:2]), column


def interactions(inputs: Inputs, attempt: Attempt) -> Joint | None:
    """A surface over the inputs whose products the residuals follow most."""
    kernel, X = attempt.model.kernel, attempt.problem.X
    assert isinstance(kernel, Additive)
    alone = kernel.walk.time_column if kernel.walk and kernel.walk.group is None else None
    columns = [column for column in used(kernel) if inputs.levels[column] <= FEW_LEVELS and column != alone]
    columns = [c for c in columns if not (kernel.walk and c == kernel.walk.group_column and not inputs.levels[c])]
    if len(columns) < 2:
        return None
    joint = Joint([inputs.name(column) for column in columns], knots=X[:1]).bind(inputs.space)
    U, owners = joint.coordinates(X), joint.axes
    U = (U - U.mean(axis=0)) / (U.std(axis=0) + 1e-12)
    bent = U**2 * (np.bincount(owners)[owners] == 1)
    U, owners = (
        np.clip(np.hstack([U, (bent - bent.mean(axis=0)) / (bent.std(axis=0) + 0.1)]), -3, 3),
        np.r_[owners, owners],
    )
    sizes = standardised(attempt) * ~attempt.flagged
    pairs = ((U.T * sizes) @ U) ** 2 / ((U.T * sizes) ** 2 @ U**2 + 1e-9) * (owners[:, None] != owners)
    relevance = np.bincount(owners, np.maximum(pairs - 2, 0).sum(axis=1)) / np.sqrt(np.bincount(owners)) + 0.1
    chosen = np.sort(np.argsort(-relevance)[:JOINT_INPUTS])
    joint = Joint([joint.names[position] for position in chosen], int(np.clip(len(X) // 3, 20, 80)), knots=X[:1]).bind(
        inputs.space
    )
    shares = relevance[chosen] / relevance[chosen].sum()
    return joint.replace(scale=np.clip(0.55 / np.sqrt(shares), 0.5, 5.0)).reknotted(inputs.space)
