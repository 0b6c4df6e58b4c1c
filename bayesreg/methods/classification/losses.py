"""Solvers of (1/n) Σ w·loss(y, f(x)) + τ‖f‖² for classes, where f = Φb + b₀ has a score for each class.

Each takes weights between 0 and 1. With two classes there is one function f, and the scores are −f and f.
"""

from functools import cached_property

import numpy as np
from scipy import optimize, special
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from bayesreg.methods.ridge import Centred
from bayesreg.quiet import ignoring
from bayesreg.terms import Array

FOLDS = 5
MAX_ITERATIONS = 2000  # of L-BFGS; libsvm's are far cheaper, and it gets this many for each row


def signs(labels: Array) -> Array:
    """+1 for a row's class and −1 for the others; with two classes, the second class's column alone."""
    coded = 2.0 * (labels[:, None] == np.arange(labels.max() + 1)) - 1
    return coded[:, 1:] if coded.shape[1] == 2 else coded


def as_scores(values: Array) -> Array:
    """A column for each class, given the functions' values. Two classes get ∓f/2, which differ by f."""
    return np.hstack([-values, values]) / 2 if values.shape[1] == 1 else values


class Loss:
    """A loss on some rows, which are given as features whose columns are about centred and orthogonal."""

    curvature: float
    """Its τ as a multiple of the squared loss's, for about the same smoothness: where a search starts."""
    hardest: float = np.inf
    """The largest C = 1/(2nτ) that is tried, for features of variance 1: beyond, solvers crawl and little changes."""

    def __init__(self, features: Array, labels: Array) -> None:
        self.features, self.labels, self.signs = features, labels, signs(labels)
        self.converged = True
        # Dealing each class out in turn keeps the folds alike, and the fit repeatable.
        self.folds = np.argsort(np.argsort(labels, kind="stable")) % FOLDS

    @cached_property
    def least_tau(self) -> float:
        """Where a search stops."""
        return float(np.vdot(self.features, self.features)) / (2 * len(self.features) ** 2 * self.hardest)

    def solve(self, weights: Array, tau: float, fold: int | None = None) -> tuple[Array, Array]:
        """b and b₀. Naming the ``fold`` whose weights are zero allows a rougher answer."""
        raise NotImplementedError

    def held_out(self, weights: Array, tau: float) -> Array:
        """Each row's scores from a fit made without it."""
        values = np.zeros(self.signs.shape)
        for fold in np.unique(self.folds):
            out = self.folds == fold
            coef, intercept = self.solve(weights * ~out, tau, fold)
            values[out] = self.features[out] @ coef + intercept
        return as_scores(values)


class Squared(Loss):
    """(y − f)² for y = ±1, each class against the rest."""

    curvature = 1.0

    def _problem(self, weights: Array) -> Centred:
        return Centred.of(self.features, self.signs, weights, np.ones((len(weights), 1)))

    def solve(self, weights: Array, tau: float, fold: int | None = None) -> tuple[Array, Array]:
        problem = self._problem(weights)
        coef = problem.ridge(len(weights) * tau)[0]
        return coef, problem.trend(coef)[0]

    def held_out(self, weights: Array, tau: float) -> Array:
        return as_scores(self.signs - self._problem(weights).ridge(len(weights) * tau)[1].residual)

    def variance(self, tau: float) -> Array:
        """Of the difference between two classes' held-out scores at each row, where all rows are weighted alike."""
        found = self._problem(np.ones(len(self.signs))).ridge(len(self.signs) * tau)[1]
        noise = np.mean(found.residual.T**2 / (1 + found.variance))
        return np.asarray(found.variance) * noise * min(self.signs.shape[1], 2)


class Hinge(Loss):
    """(1 − yf)₊, each class against the rest: libsvm with C = 1/(2nτ)."""

    curvature, hardest = 0.5, 300.0

    @cached_property
    def gram(self) -> Array:
        return self.features @ self.features.T

    def solve(self, weights: Array, tau: float, fold: int | None = None) -> tuple[Array, Array]:
        rows = np.flatnonzero(weights > 0)
        gram = self.gram if len(rows) == len(weights) else self.gram[rows][:, rows].copy()
        dual, intercept = np.zeros(self.signs.shape), self.signs[rows[0]].copy()
        tolerance, limit = 1e-5 if fold is None else 1e-2, MAX_ITERATIONS * len(rows)
        machine = SVC(kernel="precomputed", C=0.5 / (len(weights) * tau), tol=tolerance, max_iter=limit)
        for column, y in enumerate(self.signs[rows].T):
            if np.ptp(y):
                with (
                    config_context(assume_finite=True, skip_parameter_validation=True),
                    ignoring(ConvergenceWarning),
                ):  # the caller reports it
                    machine.fit(gram, y, sample_weight=weights[rows])
                dual[rows[machine.support_], column], intercept[column] = machine.dual_coef_[0], machine.intercept_[0]
                self.converged &= fold is not None or machine.fit_status_ == 0
        return self.features.T @ dual, intercept


class Logistic(Loss):
    """ln(1 + exp(−yf)) for two classes, and the multinomial loss for more."""

    curvature, hardest = 0.03, 3000.0

    def __init__(self, features: Array, labels: Array) -> None:
        super().__init__(features, labels)
        self.sizes = np.append(np.einsum("ij,ij->j", features, features) / len(features), 1.0)
        self.last: dict[int | None, Array] = {}

    def solve(self, weights: Array, tau: float, fold: int | None = None) -> tuple[Array, Array]:
        # The columns are orthogonal, so scaling each by its curvature spares L-BFGS most of the steps that it takes
        # inside scikit-learn, whose penalty allows no such scaling.
        penalty = np.append(np.full(self.features.shape[1], tau), 0.0)[:, None]
        scale = 1 / np.sqrt(0.02 * self.sizes[:, None] + 2 * penalty)
        shares, truth, own = weights / len(weights), self.signs > 0, (np.arange(len(weights)), self.labels)

        def cost(point: Array) -> tuple[float, Array]:
            coef = point.reshape(len(scale), -1) * scale
            log_proba = special.log_softmax(as_scores(self.features @ coef[:-1] + coef[-1]), axis=1)
            slope = (np.exp(log_proba[:, -truth.shape[1] :]) - truth) * shares[:, None]
            gradient = np.vstack([(slope.T @ self.features).T, slope.sum(axis=0)]) + 2 * penalty * coef
            return np.sum(penalty * coef**2) - shares @ log_proba[own], (gradient * scale).ravel()

        start = self.last.get(fold, np.zeros((len(scale), truth.shape[1]))) / scale
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-14, "gtol": 1e-8 if fold is None else 3e-4}
        found = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        self.converged &= fold is not None or found.nit < MAX_ITERATIONS
        coef = self.last[fold] = found.x.reshape(start.shape) * scale
        return coef[:-1], coef[-1]


LOSSES: dict[str, type[Loss]] = {"hinge": Hinge, "squared": Squared, "logistic": Logistic}
