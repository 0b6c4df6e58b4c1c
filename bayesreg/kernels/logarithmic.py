"""A kernel on a logarithmic scale of its inputs."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from bayesreg.kernels.base import Kernel, Parameter
from bayesreg.space import Space
from bayesreg.terms import Array, Tensor

SKEWED = 3.0  # how much longer an input's upper tail must be than its lower one, at the outer twentieths


def knees(space: Space) -> Array:
    """For each column, the δ that makes log(x − min x + δ) symmetric; infinite where the column is not skewed."""
    return knee_of(*np.quantile(space.sample - space.sample.min(axis=0), [0.05, 0.5, 0.95], axis=0))


def knee_of(low: Array, middle: Array, high: Array) -> Array:
    """From the 5%, 50% and 95% points of x − min x."""
    skewed = (middle > low) & (high - middle > SKEWED * (middle - low))
    origin = (low * high - middle**2) / np.where(skewed, low + high - 2 * middle, 1.0)
    return np.where(skewed, np.maximum(-origin, 1e-3 * middle), np.inf)


class Logarithmic(Kernel):
    """``kernel``, with each input that crowds at its low end replaced by the log of its distance from just below there.

    Such an input's scale is in natural-log units. Below the least value seen, the log continues as its tangent.
    """

    least: Array
    knees: Array

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def warped(self, A: Array) -> Array:
        out, skewed = A.copy(), np.isfinite(self.knees)
        above = (A[:, skewed] - self.least[skewed]) / self.knees[skewed]
        out[:, skewed] = np.log1p(np.maximum(above, 0.0)) + np.minimum(above, 0.0)
        return out

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self.kernel(self.warped(A), self.warped(B), xp)

    def diagonal(self, A: Array) -> Array:
        return self.kernel.diagonal(self.warped(A))

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        return self.kernel.derivatives(self.warped(A), G)

    def bind(self, space: Space) -> Self:
        bound = super().bind(space).replace(least=space.sample.min(axis=0), knees=knees(space))
        kernel = self.kernel.bind(Space.of(bound.warped(space.sample), space.names, space.owners))
        if kernel.null_degree >= 0:
            raise ValueError("Logarithmic cannot hold a Spline; take the log of the input yourself.")
        return bound.replace(kernel=kernel, finite=kernel.finite)

    def parameters(self) -> list[Parameter]:
        return self.kernel.parameters()

    def with_values(self, values: Sequence[Tensor]) -> Self:
        return self.replace(kernel=self.kernel.with_values(values))
