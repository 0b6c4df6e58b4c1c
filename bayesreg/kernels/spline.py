"""Stabilisers with a null space: smoothing splines and thin-plate splines."""

import itertools
import math
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from bayesreg.kernels.base import Inputs, Kernel, PerInput
from bayesreg.space import Space
from bayesreg.terms import Array, Tensor


def monomials(U: Array, degree: int) -> Array:
    """All monomials of U's columns up to this degree, the constant first; none for degree −1."""
    powers = (itertools.combinations_with_replacement(range(U.shape[1]), d) for d in range(degree + 1))
    columns = [np.prod(U[:, list(power)], axis=1) for power in itertools.chain(*powers)]
    return np.column_stack(columns) if columns else np.empty((len(U), 0))


class Spline(Kernel):
    """‖Pf‖² is the integral of f's squared derivatives of this ``order``, so lower polynomials are free.

    Order 2 gives the cubic smoothing spline in one input and the thin-plate spline in two. In d inputs the order must
    exceed d/2; left out, it is the smallest such order from 2 up. Each input is measured in its ``unit``. Left out,
    that is 1, unless λ is learned and there are other inputs or kernels to balance: then it is the input's spread.
    """

    anchors: Array
    centre: Array
    extent: Array
    cardinal: Array

    def __init__(self, order: int | None = None, inputs: Inputs = None, unit: PerInput = None) -> None:
        self.order: Any = order
        self.inputs = inputs
        self.unit: Tensor = unit

    def green(self, A: Array, B: Array) -> Array:
        """The Green's function of P̂P: a constant times r^(2m − d), and times ln r for even d."""
        return self._radial(cdist(A[:, self.columns] / self.unit, B[:, self.columns] / self.unit))

    def _radial(self, r: Array) -> Array:
        m, d = self.order, len(self.columns)
        common = r ** (2 * m - d) / (4**m * np.pi ** (d / 2) * math.factorial(m - 1))
        if d % 2:
            return math.gamma(d / 2 - m) * common
        return 2 * (-1) ** (m + 1 + d // 2) / math.factorial(m - d // 2) * common * np.log(np.maximum(r, 1e-300))

    def _polynomials(self, A: Array) -> Array:
        return monomials((A[:, self.columns] - self.centre) / self.extent, self.null_degree)

    def _pinning(self, A: Array) -> tuple[Array, Array]:
        weights = self._polynomials(A) @ self.cardinal
        return weights, self.green(A, self.anchors) - 0.5 * weights @ self.green(self.anchors, self.anchors)

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        """The Green's function, pinned to zero at a few anchors. That makes it a covariance, and changes no fit."""
        (weights_a, green_a), (weights_b, green_b) = self._pinning(A), self._pinning(B)
        return self.green(A, B) - weights_a @ green_b.T - green_a @ weights_b.T

    def diagonal(self, A: Array) -> Array:
        weights, green = self._pinning(A)
        return np.maximum(-2 * np.sum(weights * green, axis=1), 0.0)

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        d = len(bound.columns)
        bound.order = max(2, d // 2 + 1) if self.order is None else self.order
        if not isinstance(bound.order, int | np.integer) or 2 * bound.order <= d:
            raise ValueError(
                f"Spline: with {d} inputs, order must be a whole number above {d / 2}; got {self.order!r}."
            )
        if math.comb(bound.order - 1 + d, d) >= len(space.sample):
            raise ValueError(f"Spline: order {bound.order} in {d} inputs leaves more free terms than there are rows.")
        bound.null_degree, bound.unit = bound.order - 1, self._given_or("unit", space.unit[bound.columns])
        bound.centre, bound.extent = space.centre[bound.columns], space.spreads[space.owners[bound.columns]]
        polynomials = bound._polynomials(space.sample)
        chosen = linalg.qr(polynomials.T, mode="r", pivoting=True)[1][: polynomials.shape[1]]
        bound.anchors, bound.cardinal = space.sample[chosen], np.linalg.pinv(polynomials[chosen])
        return bound
