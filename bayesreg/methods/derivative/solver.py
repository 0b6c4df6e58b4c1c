"""Minimise (1/n) Σ w(y − f(x))² + τ·(2 Σ_a ‖∂_a f‖_n + ν‖f‖²), after Rosasco, Villa, Mosci, Santoro and Verri (2013).

The solution is f = b₀ + Σ α_i G(x_i, ·) + Σ B_ia ∂_a G(x_i, ·). Given B, α solves a ridge problem, and B is the dual
variable of the penalty: −ν·√n·B lies in a ball for each input, strictly inside it if f ignores that input. So B is
found by projected gradient steps. Each costs O(n²d), and the (nd)² matrix of second derivatives is never formed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.kernels import Gaussian, Kernel, Matern, Polynomial
from bayesreg.methods.proximal import descend, largest_eigenvalue
from bayesreg.penalties import GroupNorm
from bayesreg.space import Space
from bayesreg.terms import Array

PATH_RATIO = 0.88  # inputs enter in quick succession: often all of them while τ halves
PATH_STEPS = 30
CLOSE = 0.01  # a τ, in sds of y, at which the fit is so close that its derivatives' norms rank the inputs
SMALL_NU = 0.03  # ν‖f‖² as a share of the derivative penalty, for a typical f: more blurs the choice, less is slow
PATH_TOLERANCE, FINAL_TOLERANCE = 1e-3, 1e-7  # duality gaps, as a share of the objective
PATH_MAX_STEPS, FINAL_MAX_STEPS = 150, 50_000  # the path only ranks the inputs, which settles long before the gap does
ON_THE_BALL = 1 - 1e-9


class Gradients:
    """A kernel and its first two derivatives at some rows. Derivatives are per spread of each input."""

    def __init__(self, kernel: Kernel, X: Array, space: Space) -> None:
        self.gram, self.radial = kernel(X, X), not isinstance(kernel, Polynomial)
        if kernel.inputs is not None:
            raise ValueError("DerivativeSelector chooses the inputs itself, so its kernel must not name any.")
        if isinstance(kernel, Polynomial):
            self.points, self.chain = kernel.standardised(X), np.ones(X.shape[1])
            base, power = kernel.offset + self.points @ self.points.T, kernel.degree
            self.first, self.second = power * base ** (power - 1), power * (power - 1) * base ** max(power - 2, 0)
        elif isinstance(kernel, Gaussian) or (isinstance(kernel, Matern) and kernel.nu == 2.5):
            scales, r2 = kernel.scale[kernel.owners], kernel.squared_distances(X, X)
            self.points, self.chain = (X - space.centre) / scales, space.unit / scales
            self.first = kernel.slope(r2, self.gram)
            self.second = self.gram if isinstance(kernel, Gaussian) else 5 * self.first / (1 + np.sqrt(5 * r2))
        else:
            raise ValueError(
                "DerivativeSelector needs a kernel's second derivatives, and has them for Gaussian, Matern(2.5), "
                f"Polynomial and Linear; got {type(kernel).__name__}."
            )

    def projections(self, B: Array) -> Array:
        """P such that ∂G(x_i, x_j)/∂x_i·B_i = first_ij·P_ij."""
        B = B * self.chain
        P = B @ self.points.T
        if self.radial:
            P -= np.einsum("ia,ia->i", B, self.points)[:, None]
        return P

    def values(self, P: Array) -> Array:
        """Σ B_ia ∂_a G(x_i, ·) at the rows, given B's projections."""
        return np.einsum("ij,ij->j", self.first, P)

    def gradient(self, alpha: Array, B: Array, P: Array) -> Array:
        """∇f at the rows."""
        M = self.second * P
        M += alpha[:, None] * self.first
        gradient = self.first @ (B * self.chain) + M.T @ self.points
        if self.radial:
            gradient -= M.sum(axis=0)[:, None] * self.points
        return gradient * self.chain

    def strength(self) -> float:
        """The mean square of a derivative, for a function drawn from the kernel's prior."""
        first, second = np.diag(self.first)[:, None], np.diag(self.second)[:, None]
        return float(np.median(np.mean((first + (not self.radial) * second * self.points**2) * self.chain**2, axis=1)))


@dataclass(frozen=True)
class Solution:
    tau: float
    dual: Array
    """−ν·√n·B."""
    tension: Array
    """For each input, the norm of its dual: 1 if it is chosen, and less the further it is from that."""
    norms: Array
    """‖∂_a f‖_n for each input."""
    fitted: Array
    converged: bool

    @property
    def support(self) -> Array:
        return self.tension >= ON_THE_BALL


class DerivativeProblem:
    """The problem for some rows, with weights that are scaled to average 1. ν is chosen if it is None."""

    def __init__(self, gradients: Gradients, owners: Array, y: Array, weights: Array, nu: float | None) -> None:
        self.gradients, self.weights = gradients, weights / weights.mean()
        self.norm = GroupNorm(owners, np.ones(owners.max() + 1))
        self.mean = np.average(y, weights=weights)
        self.y = y - self.mean
        roots = np.sqrt(self.weights)
        values, vectors = np.linalg.eigh(gradients.gram * roots * roots[:, None])
        self.values, self.vectors = np.maximum(values, 0), vectors * roots[:, None]
        self.sd = float(np.sqrt(np.mean(self.weights * self.y**2))) or 1.0
        self.nu = nu or SMALL_NU * (gradients.strength() or 1.0) / self.sd
        # A narrow kernel can pass through every row with no slope there, unless ν makes that dear.
        for _ in range(6 if nu is None and gradients.radial else 0):
            if self.close.support.any() or not self.close.tension.any():
                break
            self.nu *= 4
            del self.close

    @cached_property
    def close(self) -> Solution:
        return self.solve(CLOSE * self.sd, final=False)

    def solve(self, tau: float, start: Array | None = None, *, final: bool = True) -> Solution:
        gradients, rows, norm = self.gradients, len(self.y), self.norm
        inverse = (self.vectors / (self.values + rows * tau * self.nu)) @ self.vectors.T
        pull = inverse.sum(axis=1)
        inverse -= np.outer(pull, pull / pull.sum())  # the intercept is free

        def respond(dual: Array, y: Array | float) -> tuple[Array, Array, Array]:
            """For this dual: α, the values of f's derivative terms, and ∇f/√n, whose columns' norms are ‖∂_a f‖_n."""
            B = dual / (-self.nu * rows**0.5)
            P = gradients.projections(B)
            values = gradients.values(P)
            alpha = inverse @ (y - values)
            return alpha, values, gradients.gradient(alpha, B, P) / rows**0.5

        def done(dual: Array) -> bool:
            alpha, values, slopes = respond(dual, self.y)
            gap = 2 * (norm(slopes) - np.vdot(dual, slopes))
            # The objective over τ. The loss and ν‖f‖² add up to ν·α·y − dual·slopes.
            return gap <= tolerance * (self.nu * alpha @ self.y - np.vdot(dual, slopes) + 2 * norm(slopes))

        tolerance, most = (FINAL_TOLERANCE, FINAL_MAX_STEPS) if final else (PATH_TOLERANCE, PATH_MAX_STEPS)
        shape = gradients.points.shape
        probe = np.cos(np.arange(shape[0] * shape[1])).reshape(shape) + 0.5
        step = 1 / max(largest_eigenvalue(lambda dual: -respond(dual, 0.0)[2], probe), 1e-100)
        start = np.zeros(shape) if start is None else start
        dual, converged = descend(lambda V: norm.project(V + step * respond(V, self.y)[2]), start, done, most)
        alpha, values, slopes = respond(dual, self.y)
        fitted = values + gradients.gram @ alpha
        fitted += self.mean + np.average(self.y - fitted, weights=self.weights)
        return Solution(tau, dual, norm.norms(dual), norm.norms(slopes), fitted, converged)

    def entry(self) -> Solution:
        """A rough solution near the τ at which the first input enters."""
        found = self.solve(30 * self.sd, final=False)
        for _ in range(4):
            if found.tension.max() > PATH_RATIO:
                break
            found = self.onward(found, max(found.tension.max(), 1e-2))  # inside the balls the dual grows about as 1/τ
        return found

    def onward(self, found: Solution, ratio: float) -> Solution:
        """A rough solution at this multiple of another's τ."""
        return self.solve(found.tau * ratio, self.norm.project(found.dual / ratio), final=False)

    def path(self) -> Iterator[Solution]:
        """Rough solutions, from there down to a close fit. The steps lengthen while no input enters."""
        yield (found := self.entry())
        ratio = PATH_RATIO
        for _ in range(PATH_STEPS):
            if found.tau < CLOSE * self.sd:
                return
            last, found = found, self.onward(found, ratio)
            ratio = PATH_RATIO if found.support.sum() > last.support.sum() else max(ratio * PATH_RATIO, 0.6)
            yield found

    def ranking(self) -> Array:
        """The inputs, from the one that a close fit leans on most."""
        return np.lexsort([-self.close.tension, -self.close.norms * self.close.support])
