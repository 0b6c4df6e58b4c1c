"""A season whose shape depends on another input, as a part of an `Additive` kernel."""

from typing import Any, Self

import numpy as np

from bayesreg.kernels.parts import VARIANCE, Input, Part, Warp, waves
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor


class Modulation(Part):
    """A slope in ``input`` that goes round a cycle of this ``period`` along ``time`` (in days, for a date).

    A day's load has one shape on working days and another on holidays. The input is a number, or a category with two
    levels. The kth of the cycle's ``harmonics`` has a variance ∝ k⁻².
    """

    warp: Warp

    def __init__(
        self, input: Input = 1, time: Input = 0, period: float = 1.0, harmonics: int = 6, variance: float | None = None
    ) -> None:
        self.input = input
        self.time = time
        self.period = period
        self.harmonics = harmonics
        self.variance = variance

    @property
    def inputs(self) -> Any:  # type: ignore[override]
        return [self.input, self.time]

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if any(space.levels) and (space.levels[0] > 2 or space.levels[1]):
            raise ValueError("Modulation takes a number or a category with two levels, along a number or a date.")
        return {"variance": VARIANCE}

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        return bound.replace(warp=Warp.of(space, bound.columns[0]), period=float(self._given_or("period", 1.0)[0]))

    @property
    def width(self) -> int:
        return 2 * self.harmonics

    def features(self, X: Array) -> Array:
        x, times = X[:, self.columns].T
        cycle = np.nan_to_num(waves(2 * np.pi * (times / self.period % 1), self.harmonics, True))
        return cycle * (self.warp(x) - self.warp(np.array([self.warp.median])))[:, None]

    def profile(self, xp: Any = np) -> Tensor:
        return -2 * np.repeat(np.log(np.arange(1, self.harmonics + 1)), 2)
