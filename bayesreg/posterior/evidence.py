"""log p(y | the rows' weights), with the curve integrated out, as a function that NUTS can call many times.

Its argument is log λ, the logs of the kernel's parameters and, last, the log of a factor on all the weights.
"""

from collections.abc import Callable
from math import exp

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg.fitting.model import Model
from bayesreg.kernels import Stationary
from bayesreg.linalg import dense, lowrank
from bayesreg.linalg.interface import Form, cholesky, inverted
from bayesreg.terms import Array

type LogDensity = Callable[[Array], tuple[float, Array]]

CACHED_GAPS = 20_000_000  # squared differences between points are kept up to 160 MB
WIDEST = 2.0  # sd that the metric allows in a direction in which the density looks flat
PROBE = 1e-4  # the step of a finite difference of gradients


class KernelMatrix:
    """The kernel's matrix between fixed points, at any values of its parameters."""

    def __init__(self, model: Model, points: Array) -> None:
        self.model, self.kernel, self.points, self.gaps = model, model.kernel, points, None
        kernel, self.shape = model.kernel, (len(points), len(points))
        self.fixed = None if kernel.parameters() else kernel(points, points)
        if isinstance(kernel, Stationary) and kernel.learned == ("scale",):
            inputs = [points[:, kernel.columns[kernel.owners == position]] for position in range(len(kernel.scale))]
            if len(inputs) * len(points) ** 2 <= CACHED_GAPS:
                self.gaps = np.array([sum(np.subtract.outer(c, c).ravel() ** 2 for c in own.T) for own in inputs])

    def at(self, log_values: Array) -> tuple[Array, Callable[[Array], Array]]:
        """G, and the function that takes a matrix E to Σ E∘∂G/∂log θ for each θ."""
        if self.fixed is not None:
            return self.fixed, lambda _: log_values
        if self.gaps is not None and isinstance(stationary := self.kernel, Stationary):
            inverse, gaps = np.exp(-2 * log_values), self.gaps
            r2 = np.dot(inverse, gaps)
            flat = stationary.profile(r2)
            return flat.reshape(self.shape), lambda E: inverse * np.dot(gaps, E.ravel() * stationary.slope(r2, flat))
        kernel = self.model.at(np.concatenate([[0.0], log_values])).kernel
        G = kernel(self.points, self.points)
        return G, lambda E: np.array([np.vdot(E, change) for change in kernel.derivatives(self.points, G)])


class Evidence:
    """For a dense or a low-rank form, the rows are first reduced to t = M·f(points) + T·α + noise."""

    def __init__(self, form: Form, model: Model) -> None:
        self.form, self.model = form, model
        if isinstance(form, dense.Dense):
            self.matrix, self.nugget = KernelMatrix(model, form.X), dense.NUGGET
        elif isinstance(form, lowrank.LowRank) and len(form.basis.knots):
            self.matrix, self.nugget = KernelMatrix(model, form.basis.knots), lowrank.NUGGET

    def given(self, weights: Array, y: Array) -> LogDensity:
        """The log evidence, up to a term that depends on the weights alone, and its gradient."""
        form, free = self.form, len(y) - self.model.trend.size
        if isinstance(form, dense.Dense):
            return lambda x: self._reduced(x, y, None, form.T, 1 / weights, 0.0, free)
        if not isinstance(form, lowrank.LowRank) or not len(form.basis.knots):
            return lambda x: self._through_form(x, weights, y, free)
        R = _triangle(form, weights, y)[form.trend.size :, form.trend.size :]
        M, t, rest = R[:-1, :-1] @ form.whitener, R[:-1, -1].copy(), R[-1, -1] ** 2
        return lambda x: self._reduced(x, t, M, None, 1.0, rest, free)

    def _reduced(
        self, x: Array, t: Array, M: Array | None, T: Array | None, noise: Array | float, rest: float, free: int
    ) -> tuple[float, Array]:
        G, pull_back = self.matrix.at(x[1:-1])
        factor, ratio, size = exp(x[-1]), 0.5 * exp(x[-1] - x[0]), len(t)
        K = G * ratio
        diagonal = K.reshape(-1)[:: len(K) + 1]
        nugget = self.nugget * (diagonal + 1e-3 * diagonal.sum() / len(K))
        diagonal += nugget
        C = K if M is None else M @ K @ M.T
        C.reshape(-1)[:: size + 1] += noise
        L = cholesky(C)
        value = 0.5 * free * x[-1] - np.log(L.diagonal()).sum()
        z = lapack.dtrtrs(L, t, lower=True)[0]
        if T is not None and T.size:
            T = lapack.dtrtrs(L, T, lower=True)[0]
            root = cholesky(T.T @ T)
            T = T @ inverted(root).T
            value -= np.log(root.diagonal()).sum()
            z -= T @ (z @ T)
        misfit, pushes = 0.5 * factor * (z @ z + rest), exp(0.5 * x[-1]) * z[:, None]
        pushes = lapack.dtrtrs(L, pushes if T is None else np.hstack([pushes, T]), lower=True, trans=1)[0]
        # ∂value = ½ Σ E∘∂C for E = pushes·pushesᵀ − C⁻¹. One triangle, with half of the diagonal, stands for ½E.
        E = lapack.dpotri(L, lower=True, overwrite_c=True)[0]
        E = blas.dsyrk(1.0, pushes, -1.0, E, lower=True, overwrite_c=True).T
        E.reshape(-1)[:: size + 1] *= 0.5
        if M is not None:
            E = M.T @ E @ M
        gradient = np.empty(len(x))
        gradient[0] = -ratio * np.vdot(E, G) - E.diagonal() @ nugget
        if len(x) > 2:
            gradient[1:-1] = ratio * pull_back(E)
        gradient[-1] = 0.5 * free - misfit - gradient[0]
        return value - misfit, gradient

    def _through_form(self, x: Array, weights: Array, y: Array, free: int) -> tuple[float, Array]:
        model, weights = self.model.at(x[:-1]), weights * exp(x[-1])
        conditioned = self.form.condition(model.kernel, model.lam, weights, y)
        gradient = conditioned.score()[0]
        misfit = 0.5 * weights @ (y - conditioned.mean) ** 2 + conditioned.penalty
        # Raising λ and the weights together only rescales y, which gives the weights' derivative from λ's.
        return conditioned.log_evidence, np.append(gradient, 0.5 * free - misfit - gradient[0])


def _triangle(form: lowrank.LowRank, weights: Array, y: Array) -> Array:
    """R of the weighted [trend, φ, y]. Unlike a Gram matrix, it keeps its digits where the rows are very precise."""
    rank, width, parts = len(form.basis.knots), form.width + 1, []
    for rows, design in form.blocks():
        block = np.zeros((max(len(design), width), width), order="F")
        own, roots = block[: len(design)], np.sqrt(weights[rows, None])
        own[:, : width - 1 - rank], own[:, width - 1 - rank : -1], own[:, -1] = (
            design[:, rank:],
            design[:, :rank],
            y[rows],
        )
        own *= roots
        parts.append(np.triu(lapack.dgeqrt(min(width, 16), block, overwrite_a=True)[0][:width]))
    return parts[0] if len(parts) == 1 else np.linalg.qr(np.vstack(parts), "r")


def curvature_root(density: LogDensity, at: Array) -> Array:
    """A square root of the covariance that the density's curvature suggests."""
    gradient = density(at)[1]
    curvature = np.array([gradient - density(at + step)[1] for step in PROBE * np.eye(len(at))]) / PROBE
    sizes, directions = np.linalg.eigh(0.5 * (curvature + curvature.T))
    return directions / np.sqrt(np.maximum(np.abs(sizes), WIDEST**-2))
