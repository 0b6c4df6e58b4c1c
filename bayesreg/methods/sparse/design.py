"""One weighted least-squares problem: its penalised path, and the fit and evidence of any of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from bayesreg.methods.proximal import descend, largest_eigenvalue
from bayesreg.penalties import GroupNorm
from bayesreg.quiet import ignoring
from bayesreg.terms import Array

PATH_RATIO = 0.85  # each τ on the path is this share of the last, which admits a few variables at a time
PATH_STEPS = 70  # down to 1e-5 of the τ at which nothing is chosen
PATH_TOLERANCE, FINAL_TOLERANCE = 1e-4, 1e-10  # duality gaps, as a share of y's variance
MAX_STEPS = 20_000


@dataclass(frozen=True)
class RidgeFit:
    ridge: float
    coef: Array
    """For every column, chosen or not."""
    surprise: float
    """−log evidence, up to a constant."""


@dataclass(frozen=True)
class Design:
    """Rows scaled by the roots of their weights, so that the loss is ‖y − Xb‖². Columns are centred and scaled."""

    X: Array
    y: Array
    unit: Array
    """What each column was divided by."""
    freedom: int
    """The number of rows, less one for an intercept."""

    @cached_property
    def varies(self) -> Array:
        """The columns that are not constant."""
        return self.X.any(axis=0)

    def solve(self, norm: GroupNorm, tau: float, mu: float, start: Array, tolerance: float) -> tuple[Array, bool]:
        """The b that minimises ‖y − Xb‖² + μ‖b‖² + τ·R(b), and whether it converged."""
        coef, active = start.copy(), norm.norms(start) > 0
        converged = True
        for attempt in range(len(active) + 1):
            # Most groups stay at zero, so solve for those that might not, and then check the rest.
            pull = 2 * norm.norms(self.X.T @ (self.y - self.X @ coef)) / (tau * norm.weights)
            entering = np.flatnonzero(~active & (pull > 1 + 1e-9))
            if not entering.size and (attempt or not active.any()):
                break
            active[entering[np.argsort(-pull[entering])[: max(20, active.sum())]]] = True
            columns = active[norm.owners]
            part = GroupNorm(norm.owners[columns], norm.weights)
            solver = _coordinate_descent if len(norm.weights) == len(norm.owners) else _group_descent
            coef[columns], converged = solver(self.X[:, columns], self.y, part, tau, mu, coef[columns], tolerance)
        return coef, converged

    def path(self, norm: GroupNorm, mu: float) -> Iterator[tuple[float, Array]]:
        """Each τ with its solution, from the smallest τ that chooses nothing downwards."""
        top, coef = 2 * float(np.max(norm.norms(self.X.T @ self.y) / norm.weights)), np.zeros(len(self.unit))
        yield top or 1.0, coef
        for tau in top * PATH_RATIO ** np.arange(1, PATH_STEPS * (top > 0)):
            coef = self.solve(norm, tau, mu, coef, PATH_TOLERANCE)[0]
            yield float(tau), coef

    def least_squares(self, columns: Array) -> tuple[Array, Array, float]:
        """The coefficients of these columns alone, the inverse of their Gram matrix, and the loss."""
        X = self.X[:, columns]
        gram = X.T @ X
        inverse = np.linalg.inv(gram + np.diag(1e-10 * np.diag(gram)))
        coef = inverse @ (X.T @ self.y)
        return coef, inverse, float(np.sum((self.y - X @ coef) ** 2))

    def likeliest_ridge(self, columns: Array) -> RidgeFit:
        """The ridge fit of these columns alone, at the penalty that has the most evidence."""
        coef = np.zeros(len(self.unit))
        if not columns.any():
            return RidgeFit(0.0, coef, 0.5 * self.freedom * np.log(self.y @ self.y + 1e-300))
        vectors, roots, axes = np.linalg.svd(self.X[:, columns], full_matrices=False)
        scores, ridges = vectors.T @ self.y, roots[0] ** 2 * np.logspace(-14, 2, 65)
        outside = np.sum((self.y - vectors @ scores) ** 2) + 1e-300
        kept = ridges[:, None] / (roots**2 + ridges[:, None])
        surprises = 0.5 * (self.freedom * np.log(outside + kept @ scores**2) - np.log(kept).sum(axis=1))
        ridge = float(ridges[surprises.argmin()])
        coef[columns] = roots * scores / (roots**2 + ridge) @ axes
        return RidgeFit(ridge, coef, float(surprises.min()))

    def surprise(self, loss: float, size: int) -> float:
        """−log evidence of a least-squares fit of ``size`` columns, under Zellner's prior at its likeliest width."""
        total, spare = float(self.y @ self.y) + 1e-300, self.freedom - size
        if size and spare < 1:
            return np.inf
        loss = max(loss, 1e-14 * total)
        if not size or (total - loss) / size <= loss / spare:
            return 1e-6 * size
        explained, unexplained = (total - loss) / size, loss / spare
        return 0.5 * (
            size * np.log(explained) + spare * np.log(unexplained) - self.freedom * np.log(total / self.freedom)
        )


def _coordinate_descent(
    X: Array, y: Array, norm: GroupNorm, tau: float, mu: float, start: Array, tolerance: float
) -> tuple[Array, bool]:
    strength = tau / 2 + mu
    with ignoring(ConvergenceWarning):  # the caller reports it
        steps = enet_path(
            np.asfortranarray(X),
            y,
            l1_ratio=tau / 2 / strength,
            alphas=np.array([strength / len(y)]),
            precompute=False,
            coef_init=start,
            check_input=False,
            return_n_iter=True,
            tol=tolerance,
            max_iter=MAX_STEPS,
        )
    return steps[1][:, 0], steps[3][0] < MAX_STEPS


def _group_descent(
    X: Array, y: Array, norm: GroupNorm, tau: float, mu: float, start: Array, tolerance: float
) -> tuple[Array, bool]:
    gram, target, total = X.T @ X + mu * np.eye(len(start)), X.T @ y, float(y @ y)
    step = 1 / largest_eigenvalue(gram.__matmul__, np.cos(np.arange(len(start))))

    def done(coef: Array) -> bool:
        pull = target - gram @ coef
        loss, overlap = total - coef @ (target + pull), total - coef @ target
        share = 1 / max(1.0, 2 * np.max(norm.norms(pull) / norm.weights) / tau)  # makes the residual a dual point
        return loss + tau * norm(coef) - (2 * share * overlap - share**2 * loss) <= tolerance * total

    return descend(lambda b: norm.shrink(b + step * (target - gram @ b), step * tau / 2), start, done, MAX_STEPS)
