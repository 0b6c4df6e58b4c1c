"""Kernels whose functions a few features span: lines, polynomials and steps."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from bayesreg.kernels.base import Inputs, Kernel, PerInput
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor


class Polynomial(Kernel):
    """G = (offset + u·v)^degree, where u and v are the inputs, centred and divided by their ``unit``.

    Left out, an input's unit is its spread, or 1 if λ is given.
    """

    finite = True
    origin: Array

    def __init__(self, degree: int = 2, offset: float = 1.0, inputs: Inputs = None, unit: PerInput = None) -> None:
        self.degree = degree
        self.offset = offset
        self.inputs = inputs
        self.unit: Tensor = unit

    def standardised(self, A: Array) -> Array:
        return (A[:, self.columns] - self.origin) / self.unit

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return (self.offset + self.standardised(A) @ self.standardised(B).T) ** self.degree

    def diagonal(self, A: Array) -> Array:
        return (self.offset + np.sum(self.standardised(A) ** 2, axis=1)) ** self.degree

    def bind(self, space: Space) -> Self:
        numeric = isinstance(self.degree, Integral) and isinstance(self.offset, Real)
        if not (numeric and self.degree >= 1 and 0 <= self.offset < np.inf):
            raise ValueError(
                f"Polynomial: degree must be a whole number from 1, and offset at least 0; got {self.degree!r} and "
                f"{self.offset!r}."
            )
        bound = super().bind(space)
        bound.origin, bound.unit = space.origin[bound.columns], self._given_or("unit", space.unit[bound.columns])
        return bound


class Linear(Polynomial):
    """G = u·v: straight lines and planes."""

    def __init__(self, inputs: Inputs = None, unit: PerInput = None) -> None:
        super().__init__(1, 0.0, inputs, unit)


class Step(Kernel):
    """Curves that are constant but for a jump at each of the values ``at`` of one input."""

    finite = True

    def __init__(self, at: float | Sequence[float] = 0.0, inputs: Inputs = None) -> None:
        self.at = at
        self.inputs = inputs

    def _sides(self, A: Array) -> Array:
        return (A[:, self.columns] > np.atleast_1d(self.at)) - 0.5

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self._sides(A) @ self._sides(B).T

    def diagonal(self, A: Array) -> Array:
        return np.full(len(A), 0.25 * np.size(self.at))

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if len(space.owners) != 1:
            raise ValueError("Step reads one numeric input: name it with inputs=[...].")
        at = np.asarray(self.at)
        if at.dtype.kind not in "iuf" or at.ndim > 1 or not at.size or not np.isfinite(at).all():
            raise ValueError(f"Step: at must be finite numbers (for a date, days since 1970); got {self.at!r}.")
        return {}
