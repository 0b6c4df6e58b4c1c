"""The state-space part of an `Additive` kernel: a curve along time, a level for each group, or a curve for each."""

from typing import Any

import numpy as np

from bayesreg.kernels.base import Kernel
from bayesreg.kernels.parts import VARIANCE, Input
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor


class Walk(Kernel):
    """A damped local linear trend along ``input``, plus AR(1) noise; independent for each level of ``group``.

    The state is a level, a slope and the correlated noise, and the curve is the first plus the last. In one ``step`` of
    the input the level gains the variance ``drift``, and the slope the variance ``bend``. The slope fades over
    ``memory`` steps. The correlated noise has the variance ``noise``, and fades over ``scale`` steps. Each group's
    level starts with the variance ``variance``: without an input, that is all, and the part is a random intercept.

    A group is a category, or whole numbers that stand for one.

    ``volatility`` says whether the variances vary along the input and the level jumps. Left out, the data decide.
    """

    origins: Array
    """Two rows: the groups, in order, and the time at which each one's walk starts."""

    def __init__(
        self,
        input: Input | None = None,
        group: Input | None = None,
        step: float | None = None,
        variance: float | None = None,
        drift: float | None = None,
        bend: float | None = None,
        memory: float | None = None,
        noise: float | None = None,
        scale: float | None = None,
        volatility: Any = None,
    ) -> None:
        self.input = input
        self.group = group
        self.step: Any = step
        self.variance: Tensor = variance
        self.drift: Tensor = drift
        self.bend: Tensor = bend
        self.memory: Tensor = memory
        self.noise: Tensor = noise
        self.scale: Tensor = scale
        self.volatility = volatility

    @property
    def inputs(self) -> Any:  # type: ignore[override]
        return [name for name in (self.input, self.group) if name is not None]

    @property
    def label(self) -> str:
        return f"{'levels' if self.input is None else 'walk'}({' by '.join(self.names)})"

    @property
    def time_column(self) -> int | None:
        return None if self.input is None else int(self.columns[0])

    @property
    def group_column(self) -> int | None:
        return None if self.group is None else int(self.columns[-1])

    @property
    def along(self) -> tuple[int, int | None]:
        """The columns of the time and of the group, for a walk along time."""
        return int(self.columns[0]), self.group_column

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        levels = space.levels or (0, 0)
        if self.input is not None and levels[0]:
            raise ValueError(f"Walk runs along a number or a date, but {space.names[0]} is a category.")
        priors = {} if self.group is None else {"variance": VARIANCE}
        if self.input is None:
            return priors
        steps = max(np.ptp(space.sample[:, 0]) / self._step(space), 2.0)
        return priors | {
            "drift": LogNormal(0.1 / steps, 4.0, 1e-16 / steps, 1e4),
            "bend": LogNormal(0.1 / steps**2, 5.0, 1e-16 / steps**3, 1e4),
            "memory": LogNormal(2 * np.sqrt(steps), 2.0, 1.0, 10 * steps),
            "noise": LogNormal(0.01, 4.0, 1e-16, 1e4),
            "scale": LogNormal(3.0, 1.2, 1.0, max(steps / 4, 4.0)),
        }

    def _step(self, space: Space) -> float:
        gaps = np.diff(np.unique(space.sample[:, 0]))
        return float(self.step or (np.median(gaps) if len(gaps) else 1.0))

    def bind(self, space: Space) -> "Walk":
        bound = super().bind(space)
        bound.step = None if self.input is None else self._step(space.select(self.inputs)[1])
        return bound.started(space.sample)

    def places(self, X: Array) -> tuple[Array, Array]:
        """Each row's group, or −1 if it has none, and its time."""
        groups, times = (np.zeros(len(X)) if c is None else X[:, c] for c in (self.group_column, self.time_column))
        alone = np.isnan(times) | ~(groups >= 0) | (groups % 1 != 0)
        return np.where(alone, -1, groups).astype(np.intp), np.nan_to_num(times)

    def started(self, X: Array) -> "Walk":
        """A copy in which each group's walk starts at the first of these rows."""
        groups, times = self.places(X)
        order = np.argsort(times, kind="stable")
        names, first = np.unique(groups[order], return_index=True)
        return self.replace(origins=np.array([names, times[order[first]]]))

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        """The covariance at the usual volatility, without jumps."""
        (groups, times), (others, other_times) = self.places(A), self.places(B)
        same, first = (groups[:, None] == others) & (others >= 0), 1.0 if self.group is None else self.variance
        if self.input is None:
            return same * first

        def gained(spans: Array) -> Tensor:
            """The variance of the level's change over these spans."""
            a = np.abs(spans) / self.step / self.memory
            return self.drift * a * self.memory + self.bend * self.memory**3 * (a + xp.expm1(-a))

        origins, apart = np.interp(groups, self.origins[0], self.origins[1])[:, None], times[:, None] - other_times
        level = first + 0.5 * (gained(times[:, None] - origins) + gained(other_times - origins) - gained(apart))
        return same * (level + self.noise * xp.exp(-np.abs(apart) / self.step / self.scale))

    def transitions(self, gaps: Array, xp: Any = np) -> Tensor:
        """For each gap in the input, and last for a group's first row: the entries T₀₀, T₀₁, T₁₁ and T₂₂ of the state's
        transition, and Q₀₀, Q₀₁, Q₁₁ and Q₂₂ of the covariance that is added."""
        zero, first = np.zeros(len(gaps)), xp.ones(1) if self.group is None else self.variance
        if self.input is None:
            moves, start = [zero + 1, *[zero] * 7], [*[0 * first] * 4, first, *[0 * first] * 3]
        else:
            steps, slope = gaps / self.step, 0.5 * self.bend * self.memory
            a = steps / self.memory
            lost, kept = -xp.expm1(-a), xp.exp(-steps / self.scale)
            series = a**3 * (2 / 3 - a / 2 + 7 * a**2 / 30)  # the closed form loses its digits in a short gap
            travelled = xp.where(a < 0.003, series, 2 * a - 2 * lost - lost**2)
            moves = [zero + 1, self.memory * lost, 1 - lost, kept]
            moves += [self.drift * steps + slope * self.memory**2 * travelled, slope * self.memory * lost**2]
            moves += [slope * lost * (2 - lost), self.noise * (1 - kept**2)]
            start = [*[0 * first] * 4, first, 0 * first, slope, self.noise]
        if xp is np:  # which stacks slowly
            return np.concatenate([np.array(moves), np.array(start)], axis=1).T.copy()
        return xp.concatenate([xp.stack(moves, axis=1), xp.stack(start, axis=1)], axis=0)
