"""Linear selection in two stages: an ℓ1, ℓ1ℓ2 or group penalty picks the columns, and ridge refits them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from bayesreg.fitting.reweighting import Residuals
from bayesreg.methods.choosing import multiplicity
from bayesreg.methods.proximal import descend, largest_eigenvalue
from bayesreg.methods.ridge import Centred
from bayesreg.penalties import GroupNorm
from bayesreg.quiet import ignoring
from bayesreg.terms import Array

PATH_RATIO = 0.85  # each τ on the path is this share of the last, which admits a few variables at a time
PATH_STEPS = 70  # down to 1e-5 of the τ at which nothing is chosen
PATIENCE = 25  # the path ends once it holds this many more groups than twice the best choice so far
PATH_TOLERANCE, FINAL_TOLERANCE = 1e-4, 1e-10  # duality gaps, as a share of y's variance
MAX_STEPS = 20_000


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


@dataclass(frozen=True)
class LinearProblem:
    """(1/n) Σ w(y − b₀ − x·b)² + μ‖b‖² + τ·R(b), with weights that average 1. τ is chosen if it is None."""

    X: Array
    y: Array
    norm: GroupNorm
    tau: float | None
    mu: float
    ridge: float | None
    """The penalty of the refit, (1/n) Σ w(y − b₀ − x·b)² + ridge·‖b‖²; chosen if None."""
    prune: bool
    intercept: bool
    standardise: bool

    def centred(self, weights: Array, columns: Array | slice, unit: Array | None = None) -> Centred:
        X = self.X[:, columns] if unit is None else self.X[:, columns] / unit
        return Centred.of(X, self.y, weights, np.ones((len(self.y), int(self.intercept))))

    def design(self, weights: Array, columns: Array | slice = slice(None)) -> Design:
        shares = weights / weights.sum()
        problem, roots = self.centred(shares, columns), np.sqrt(shares)
        X = problem.features() * roots[:, None]
        sizes = np.linalg.norm(X, axis=0)
        varies = sizes > 1e-13 * np.abs(problem.feature_trend).sum(axis=0)  # else only rounding error is left
        unit = np.where(varies & self.standardise, sizes, 1.0)
        both = np.column_stack([X * (varies / unit), problem.y[:, 0] * roots])
        both = _condensed(both) if len(both) > 4 * both.shape[1] else both
        return Design(both[:, :-1], both[:, -1].copy(), unit, len(X) - self.intercept)

    def choose(self, weights: Array, last: "LinearChoice | None" = None) -> "LinearChoice":
        """Stage one: the support at the given τ, or the one on the path whose refit has the most evidence."""
        design = self.design(weights)
        if self.tau is not None:
            coef = design.solve(self.norm, self.tau, self.mu, np.zeros(len(design.unit)), PATH_TOLERANCE)[0]
            return self._choice(design, self.tau, self.norm.norms(coef) > 0)
        path: list[tuple[float, float, Array]] = []
        for tau, coef in design.path(self.norm, self.mu):
            support = self.norm.norms(coef) > 0
            if path and np.array_equal(support, path[-1][2]):
                continue
            path.append((self._criterion(design, support), tau, support))
            best = min(path, key=lambda step: step[0])
            if support.all() or support.sum() > 2 * best[2].sum() + PATIENCE or np.isinf(path[-1][0]):
                break
        if self.prune:
            # The penalty's shrinkage lets false variables in before the weakest true one, so look past the best τ too.
            later = [step for step in path if step[1] < best[1] and np.isfinite(step[0])]
            pruned = [(*self._pruned(design, support), tau) for _, tau, support in [best, *later[::-2]]]
            _, support, tau = min(pruned, key=lambda step: round(step[0], 6))
            return self._choice(design, tau, support)
        return self._choice(design, *best[1:])

    def _criterion(self, design: Design, support: Array, loss: float | None = None) -> float:
        columns = support[self.norm.owners] & design.varies if loss is None else support[self.norm.owners]
        loss = design.least_squares(columns)[2] if loss is None else loss
        return design.surprise(loss, int(columns.sum())) + multiplicity(int(support.sum()), len(support))

    def _pruned(self, design: Design, support: Array) -> tuple[float, Array]:
        """Drop the least useful group again and again, and keep the best support on the way."""
        columns = np.flatnonzero(support[self.norm.owners] & design.varies)
        coef, inverse, loss = design.least_squares(columns)
        support, best = support.copy(), (self._criterion(design, support, loss), support)
        while columns.size:
            owners = self.norm.owners[columns]
            if support.sum() == len(columns):
                out = np.array([np.argmin(coef**2 / np.diag(inverse))])
            else:
                groups = [np.flatnonzero(owners == group) for group in np.flatnonzero(support)]
                out = min(groups, key=lambda g: coef[g] @ np.linalg.solve(inverse[np.ix_(g, g)], coef[g]) / len(g))
            kept, block = owners != owners[out[0]], np.linalg.inv(inverse[np.ix_(out, out)])
            link = inverse[:, out][kept]
            loss += coef[out] @ block @ coef[out]
            coef, inverse = coef[kept] - link @ block @ coef[out], inverse[kept][:, kept] - link @ block @ link.T
            columns, support[owners[out[0]]] = columns[kept], False
            if (criterion := self._criterion(design, support, loss)) <= best[0]:
                best = (criterion, support.copy())
        return best

    def _choice(self, design: Design, tau: float, support: Array) -> "LinearChoice":
        columns = support[self.norm.owners] & design.varies
        return LinearChoice(self, support, columns, tau)

    def lists(self, weights: Array, tau: float, mus: Array) -> tuple[Array, bool]:
        """Stage one's coefficients, in the columns' own units, with a row for each μ; and whether all converged."""
        design, solutions = self.design(weights), [(np.zeros(self.X.shape[1]), True)]
        for mu in mus:
            solutions.append(design.solve(self.norm, tau, mu, solutions[-1][0], FINAL_TOLERANCE))
        return np.array([coef for coef, _ in solutions[1:]]) / design.unit, all(done for _, done in solutions)


def _condensed(columns: Array) -> Array:
    """A square matrix whose columns have the same inner products, which are all that a least-squares problem reads."""
    gram = columns.T @ columns
    sizes = np.sqrt(np.diag(gram))
    divisors = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(gram / divisors / divisors[:, None])
    return (vectors * np.sqrt(np.maximum(values, 0))).T * sizes


def _likeliest_ridge(design: Design) -> float:
    if not design.X.any():
        return 0.0
    vectors, roots, _ = np.linalg.svd(design.X, full_matrices=False)
    scores, ridges = vectors.T @ design.y, roots[0] ** 2 * np.logspace(-14, 2, 65)
    outside = np.sum((design.y - vectors @ scores) ** 2) + 1e-300
    kept = ridges[:, None] / (roots**2 + ridges[:, None])
    return float(ridges[np.argmin(design.freedom * np.log(outside + kept @ scores**2) - np.log(kept).sum(axis=1))])


@dataclass(frozen=True)
class LinearChoice:
    """The groups that stage one chose, and stage two: their ridge fit."""

    problem: LinearProblem
    support: Array
    columns: Array
    tau: float

    @property
    def cost(self) -> float:
        price = 0.5 * np.log(len(self.problem.y)) * self.columns.sum()  # Schwarz's, for each coefficient
        return price + multiplicity(int(self.support.sum()), len(self.support))

    def refit(self, weights: Array) -> "Refit":
        design = self.problem.design(weights, self.columns)
        problem = self.problem.centred(weights, self.columns, design.unit)
        ridge = _likeliest_ridge(design) if self.problem.ridge is None else self.problem.ridge
        scaled, found = problem.ridge(ridge * weights.sum())
        coef = np.zeros(len(self.columns))
        coef[self.columns] = scaled[:, 0] / design.unit
        intercept = float(problem.trend(scaled).sum())
        return Refit(coef, intercept, ridge, Residuals(found.residual[:, 0], found.variance))

    def residuals(self, weights: Array) -> Residuals:
        return self.refit(weights).residuals


@dataclass(frozen=True)
class Refit:
    coef: Array
    """For every column, chosen or not."""
    intercept: float
    ridge: float
    residuals: Residuals
