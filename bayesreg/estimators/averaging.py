"""Averages of a mixture of Gaussian curves over rows: the estimate of an effect, and its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.minimum import form_for
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Additive, Levels, Slope
from bayesreg.linalg import contrasts
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve
from bayesreg.linalg.quantiles import mixture_quantile
from bayesreg.terms import Array

POOL = 20_000  # rows that stand for the table
VAGUE = 100.0  # the prior variance of a slope that the data alone must fix, as a share of y's
NUDGE = 1e-5  # spreads, over which the response's scale is differentiated

type Curves = Sequence[Curve | AdditiveCurve]


@dataclass(frozen=True)
class Estimates:
    """Quantities that are Gaussian given each curve. The arrays have the shape (curves, quantities)."""

    means: Array
    variances: Array

    @property
    def mean(self) -> Array:
        return self.means.mean(axis=0)

    @property
    def sd(self) -> Array:
        return np.sqrt(self.means.var(axis=0) + self.variances.mean(axis=0))

    def quantile(self, level: float) -> Array:
        sds = np.sqrt(np.maximum(self.variances, 1e-300))
        return mixture_quantile(self.means, sds, np.full(len(sds), 1 / len(sds)), level)

    def ranged(self, prob: float) -> Array:
        """Three rows: the mean, and the ends of the central interval."""
        return np.array([self.mean, self.quantile(0.5 - prob / 2), self.quantile(0.5 + prob / 2)])


@dataclass(frozen=True)
class Background:
    """A few rows that stand for the table's other inputs, each for a ``share`` of it."""

    X: Array
    shares: Array
    gaps: Array
    """How far the curve's mean over the rows that each stands for lies above its own."""

    @classmethod
    def of(cls, fit: Fit, columns: Array, size: int) -> "Background":
        """Strata of equal size by the curve's height, with these ``columns`` held. A random sample would add an error
        that is larger than the intervals."""
        X = fit.problem.X
        X = X[np.random.default_rng(0).permutation(len(X))[:POOL]]
        X[:, columns] = np.nan_to_num(np.sort(X[:, columns], axis=0)[len(X) // 2])
        _, first, counts = np.unique(np.nan_to_num(X, nan=np.inf), axis=0, return_index=True, return_counts=True)
        if len(first) <= size:
            return cls(X[first], counts / len(X), np.zeros(len(first)))
        heights = contrasts.signal(fit.curve, X)
        strata = np.array_split(np.argsort(heights, kind="stable"), size)
        rows, problem = np.array([own[len(own) // 2] for own in strata]), fit.problem
        values = problem.response.inverse(heights + problem.offset)
        gaps = problem.response.forward(np.array([values[own].mean() for own in strata])) - problem.offset
        gaps = np.nan_to_num(gaps - heights[rows], posinf=0.0, neginf=0.0)
        return cls(X[rows], np.array([len(own) for own in strata]) / len(X), gaps)

    def at(self, columns: Array, values: Array) -> Array:
        """Its rows with each row of ``values`` in these columns, in the shape (values, rows, inputs)."""
        X = np.tile(self.X, (len(values), 1, 1))
        X[:, :, columns] = values[:, None, :]
        return X


def steepness(problem: Problem, heights: Array) -> Array:
    """dy/dz, where z is on the response's scale."""
    if problem.response.name == "identity":
        return np.ones(np.shape(heights))
    step = NUDGE * problem.spread
    return (problem.response.inverse(heights + step) - problem.response.inverse(heights - step)) / (2 * step)


def averaged(problem: Problem, curves: Curves, factor: float, X: Array, weights: Array, gaps: Array) -> Estimates:
    """For each k, Σ_j weights[k, j]·y(X[k, j]), in y's units by the delta method. ``gaps`` are added to the curve."""
    means, variances = np.empty((2, len(curves), len(X)))
    for index, curve in enumerate(curves):
        heights = contrasts.signal(curve, X) + gaps + problem.offset
        values = heights if problem.response.name == "identity" else problem.response.inverse(heights)
        means[index] = np.sum(weights * values, axis=1)
        variances[index] = factor * contrasts.variances(curve, X, weights * steepness(problem, heights))
    return Estimates(means, variances)


def on_the_scale(problem: Problem, found: Estimates) -> Estimates:
    """Values of y, moved to the response's scale, where a symmetric interval cannot leave y's possible range."""
    if problem.response.name == "identity":
        return found
    heights = np.clip(problem.response.forward(found.means), -700.0, 700.0)
    slopes = steepness(problem, heights)
    return Estimates(heights, np.divide(found.variances, slopes**2, out=np.zeros_like(slopes), where=slopes > 0))


def with_input(fit: Fit, column: int) -> Curve | AdditiveCurve | None:
    """The curve with a term for an input that the fit has dropped; None if it has one, or the input never varies.

    That the data show no effect does not make it zero with certainty.
    """
    kernel, space, values = fit.model.kernel, fit.problem.space, fit.problem.X[:, column]
    if not isinstance(kernel, Additive) or not np.fmax.reduce(values) > np.fmin.reduce(values):
        return None
    if any(column in part.columns for part in kernel.parts):
        return None
    name, count = space.names[column], space.levels[column]
    part = Levels(name, 1 / count if count > 100 else 1.0) if count else Slope(name, variance=VAGUE)
    return conditioned_again(fit, kernel.replace(parts=[*kernel.parts, part.bind(space)]))


def conditioned_again(fit: Fit, kernel: Additive) -> Curve | AdditiveCurve:
    """The curve under another kernel, given the fit's verdict on each row."""
    problem, weights = replace(fit.problem, springs=None), fit.weights()
    model = replace(fit.model, kernel=kernel)
    form = form_for(problem, model, weights)
    form = fit.events.loosen(form) if fit.events else form
    return form.condition(model.kernel, model.lam, weights, fit.targets).curve()
