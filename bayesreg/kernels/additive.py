"""The default kernel: a sum of named parts, each with its own variance."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from bayesreg.kernels.base import Kernel, Parameter
from bayesreg.kernels.holidays import Holidays
from bayesreg.kernels.parts import Blank, Levels, Part, Season, Slope
from bayesreg.kernels.walk import Walk
from bayesreg.space import Space
from bayesreg.terms import Array, Tensor

FEW_LEVELS = 12  # of a category that may shape the noise or an interaction


class Additive(Kernel):
    """G = Σ parts, of which at most one is a `Walk`. Unless λ is given, the variances are shares of y's."""

    def __init__(self, parts: Sequence[Part | Walk] = ()) -> None:
        self.parts = parts

    @property
    def blocks(self) -> list[Part]:
        """The parts that features span."""
        return [part for part in self.parts if isinstance(part, Part)]

    @property
    def walk(self) -> Walk | None:
        for part in self.parts:
            if isinstance(part, Walk):
                return part
        return None

    @property
    def width(self) -> int:
        return sum(part.width for part in self.blocks)

    def columns_of_blocks(self) -> Iterator[tuple[Part, slice]]:
        """Each block, and the place of its features among all."""
        start = 0
        for part in self.blocks:
            yield part, slice(start, start := start + part.width)

    @property
    def finite(self) -> bool:  # type: ignore[override]
        return all(isinstance(part, Slope | Levels | Blank) for part in self.parts)

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return sum((part(A, B, xp) for part in self.parts), np.zeros((len(A), len(B))))

    def bind(self, space: Space) -> Self:
        if not all(isinstance(part, Part | Walk) for part in self.parts):
            raise ValueError(
                "Additive takes parts such as Slope, Smooth, Levels, Season, Joint and Walk, and no other kernel."
            )
        if sum(isinstance(part, Walk) for part in self.parts) > 1:
            raise ValueError("Additive takes at most one Walk.")
        return super().bind(space).replace(parts=[part.bind(space) for part in self.parts])

    def having_seen(self, X: Array) -> Self:
        return self.replace(parts=[part.having_seen(X) if isinstance(part, Part) else part for part in self.parts])

    def sustained(self) -> Self:
        return self.replace(parts=[part.sustained() if isinstance(part, Part) else part for part in self.parts])

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(f"{part.label} {own.name}", own.value, own.prior, own.inputs)
            for part in self.parts
            for own in part.parameters()
        ]

    def sizes(self) -> list[int]:
        return [len(getattr(part, name)) for part in self.parts for name in part.learned]

    def with_values(self, values: Sequence[Tensor]) -> Self:
        given = iter(values)
        return self.replace(parts=[part.with_values([next(given) for _ in part.learned]) for part in self.parts])

    def variances(self, xp: Any = np) -> Tensor:
        """Of the weight of each of the blocks' features."""
        return xp.concatenate([np.empty(0), *(part.variances(xp) for part in self.blocks)])

    def covariates(self, X: Array) -> tuple[Array, list[str]]:
        """What the noise level may depend on, and its names: the inputs in use, the seasons' phases, and holidays."""
        columns: dict[str, Array] = {}
        for part in self.parts:
            x = X[:, part.columns[0]]
            if isinstance(part, Slope):
                columns[part.names[0]] = np.where(np.isnan(x), part.warp.median, x)
            elif isinstance(part, Walk) and part.input is not None:
                columns.setdefault(part.names[0], np.nan_to_num(x))
            elif isinstance(part, Season) and not part.changes:
                columns[part.label] = np.nan_to_num(part.phase(X)).round(6) % 1
            elif isinstance(part, Holidays):
                columns[part.label] = part.features(X).any(axis=1)
            elif isinstance(part, Levels) and part.count <= FEW_LEVELS:
                columns |= {f"{part.names[0]}={code}": x == code for code in range(part.count == 2, part.count)}
        return np.column_stack([np.empty((len(X), 0)), *columns.values()]), list(columns)


def timed_walk(kernel: Kernel) -> Walk | None:
    """A kernel's walk along time, if it has one."""
    walk = kernel.walk if isinstance(kernel, Additive) else None
    return walk if walk and walk.input is not None else None
