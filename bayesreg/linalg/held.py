"""A window of rows from a long fit. The features' posterior from all the rows serves as their prior in the window."""

from dataclasses import replace

import numpy as np

from bayesreg.kernels import Additive, Kernel, Part, Walk
from bayesreg.linalg.additive_curve import AdditiveCurve, design_of
from bayesreg.linalg.statespace import StateSpace, StateSpaceConditioned
from bayesreg.terms import Array


class Doubt(Part):
    """How far the features' part of a fitted curve may be from its mean."""

    def __init__(self, curve: AdditiveCurve) -> None:
        self.curve, self.variance = curve, 2 * curve.lam  # which gives each weight a variance of 1

    @property
    def width(self) -> int:
        return self.curve.root.shape[1]

    def features(self, X: Array) -> Array:
        return design_of(self.curve.kernel, self.curve.trend, X) @ self.curve.root


class Beyond(Part):
    """What a curve's features leave out, far from its rows or at an unseen level. Neighbours in time share it."""

    columns = np.zeros(0, dtype=np.intp)

    def __init__(self, kernel: Additive) -> None:
        self.kernel, self.variance = kernel, 1.0

    def features(self, X: Array) -> Array:
        return np.sqrt(np.zeros(len(X)) + sum(part.remainder(X) for part in self.kernel.blocks))[:, None]


class Held(StateSpace):
    """The form for a curve's features, as they were fitted, plus a walk that starts afresh in these rows."""

    def __init__(self, X: Array, curve: AdditiveCurve, walk: Walk | None) -> None:
        no_trend = replace(curve.trend, degree=-1, rotation=np.eye(0))
        super().__init__(X, no_trend, Additive([walk, Doubt(curve), Beyond(curve.kernel)] if walk else [Doubt(curve)]))
        self.fitted, self.heights = curve, curve.features_mean(X)

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> "HeldConditioned":
        assert isinstance(kernel, Additive)
        return HeldConditioned(self, kernel, lam, weights[self.order], (y - self.heights)[self.order])


class HeldConditioned(StateSpaceConditioned):
    form: Held

    @property
    def mean(self) -> Array:  # type: ignore[override]
        return self.form.heights + self.form.unsorted(self.y - self.residual)

    def without_walk(self) -> tuple[Array, Array]:
        change, unsure = super().without_walk()
        return self.form.heights + change, unsure

    def curve(self) -> AdditiveCurve:
        """The features' part alone, given these rows too."""
        old = self.form.fitted
        own = slice(old.root.shape[1])
        weights = old.weights + old.root @ self.coefficients[own]
        return AdditiveCurve(old.kernel, old.trend, old.lam, weights, old.root @ self.root[own])
