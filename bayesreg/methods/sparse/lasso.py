"""Linear selection in two stages: an ℓ1, ℓ1ℓ2 or group penalty picks the columns, and ridge refits them."""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.reweighting import Residuals
from bayesreg.methods.choosing import multiplicity
from bayesreg.methods.ridge import Centred
from bayesreg.methods.sparse.design import FINAL_TOLERANCE, PATH_TOLERANCE, Design
from bayesreg.penalties import GroupNorm
from bayesreg.terms import Array

PATIENCE = 25  # the path ends once it holds this many more groups than twice the best choice so far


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
        path = self.steps(design)
        best = min(path, key=lambda step: step[0])
        if self.prune:
            # The penalty's shrinkage lets false variables in before the weakest true one, so look past the best τ too.
            later = [step for step in path if step[1] < best[1] and np.isfinite(step[0])]
            pruned = [(*self._pruned(design, support), tau) for _, tau, support in [best, *later[::-2]]]
            _, support, tau = min(pruned, key=lambda step: round(step[0], 6))
            return self._choice(design, tau, support)
        return self._choice(design, *best[1:])

    def steps(self, design: Design) -> list[tuple[float, float, Array]]:
        """Each support along the path, after its −log posterior probability and its τ, until well past the best."""
        path: list[tuple[float, float, Array]] = []
        for tau, coef in design.path(self.norm, self.mu):
            support = self.norm.norms(coef) > 0
            if path and np.array_equal(support, path[-1][2]):
                continue
            path.append((self._criterion(design, support), tau, support))
            best = min(path, key=lambda step: step[0])
            if support.all() or support.sum() > 2 * best[2].sum() + PATIENCE or np.isinf(path[-1][0]):
                break
        return path

    def columns(self, design: Design, support: Array) -> Array:
        """Those of these groups that are not constant."""
        return support[self.norm.owners] & design.varies

    def _criterion(self, design: Design, support: Array, loss: float | None = None) -> float:
        columns = self.columns(design, support) if loss is None else support[self.norm.owners]
        loss = design.least_squares(columns)[2] if loss is None else loss
        return design.surprise(loss, int(columns.sum())) + multiplicity(int(support.sum()), len(support))

    def _pruned(self, design: Design, support: Array) -> tuple[float, Array]:
        """Drop the least useful group again and again, and keep the best support on the way."""
        columns = np.flatnonzero(self.columns(design, support))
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
        return LinearChoice(self, support, self.columns(design, support), tau)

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
        ridge = design.likeliest_ridge(design.varies).ridge if self.problem.ridge is None else self.problem.ridge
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
