"""The interactions of an `Additive` kernel: one smooth surface over several inputs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from bayesreg.kernels.base import PerInput
from bayesreg.kernels.parts import VARIANCE, Input, Part, Warp
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor

NUGGET = 1e-7
POOL = 400  # rows among which the knots are chosen
MISSED = 1e-4  # the share of the prior variance that is not worth another knot


class Joint(Part):
    """A Gaussian kernel over several inputs, in Nyström's form: known at up to ``size`` knots, and interpolated.

    Each input has its own ``scale``, in half ranges; two levels of a category lie one half range apart. ``knots`` are
    rows of encoded inputs. Left out, they are chosen from the data.
    """

    inputs: Any = None
    warps: tuple[Warp | int, ...]
    """For each input; for a category, its number of levels."""

    def __init__(
        self,
        inputs: Sequence[Input] | None = None,
        size: int = 100,
        variance: float | None = None,
        scale: PerInput = None,
        knots: Array | None = None,
    ) -> None:
        self.inputs = inputs
        self.size = size
        self.variance = variance
        self.scale: Tensor = scale
        self.knots: Any = knots

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        typical = np.full(len(space.names), 0.5 * np.sqrt(len(space.names)))
        return {"variance": VARIANCE, "scale": LogNormal(typical, 1.5, 0.05 * typical, 300 * typical)}

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        bound.warps = tuple((space.levels and space.levels[c]) or Warp.of(space, c) for c in bound.columns)
        return bound.reknotted(space) if self.knots is None else bound

    def reknotted(self, space: Space) -> Self:
        """With the knots that pivoted Cholesky picks at the present scales."""
        pool = space.sample[np.random.default_rng(0).permutation(len(space.sample))[: max(POOL, 2 * self.size)]]
        points = self.coordinates(pool)
        _, order, rank, _ = lapack.dpstrf(similarity(points, points), tol=MISSED, lower=True)
        return self.replace(knots=pool[order[: min(rank, self.size)] - 1])

    @property
    def width(self) -> int:
        return len(self.knots)

    @property
    def axes(self) -> Array:
        """For each of `coordinates`, the position of its input."""
        return np.repeat(np.arange(len(self.warps)), [warp if isinstance(warp, int) else 1 for warp in self.warps])

    def coordinates(self, X: Array) -> Tensor:
        """The rows in units of the scales."""
        blocks = [
            (X[:, [column]] == np.arange(warp)) / np.sqrt(2) if isinstance(warp, int) else warp(X[:, [column]])
            for column, warp in zip(self.columns, self.warps, strict=True)
        ]
        return np.clip(np.hstack(blocks), -1e3, 1e3) / self.scale[self.axes]

    def whitener(self) -> Array:
        """L⁻¹, where L·Lᵀ is the kernel among the knots."""
        knots = self.coordinates(self.knots)
        factor = lapack.dpotrf(similarity(knots, knots) + NUGGET * np.eye(len(knots)), lower=True)[0]
        return lapack.dtrtri(factor, lower=True)[0]

    def features(self, X: Array) -> Array:
        return similarity(self.coordinates(X), self.coordinates(self.knots)) @ self.whitener().T

    def remainder(self, X: Array) -> Array:
        """Among the rows, what the knots miss has been taken for noise; so it counts by how far out a row lies."""
        return self.variance * np.maximum(1 - np.sum(self.features(X) ** 2, axis=1), 0.0) ** 3


def similarity(A: Tensor, B: Tensor, xp: Any = np) -> Tensor:
    """exp(−|a − b|²/2)."""
    exponent = xp.dot(A, B.T)
    exponent -= 0.5 * (A**2).sum(axis=1)[:, None]
    exponent -= 0.5 * (B**2).sum(axis=1)
    return xp.exp(xp.maximum(exponent, -100.0))
