"""6 variables among 1,000 at 200 rows, beside LassoCV and skglm's Huber lasso (``uv sync --group bench``)."""

import warnings

import numpy as np
from skglm import GeneralizedLinearEstimator
from skglm.datafits import Huber
from skglm.penalties import L1
from skglm.solvers import AndersonCD
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

from bayesreg import SparseRegressor
from benchmarks.measuring import arguments, generators, show, timed
from benchmarks.problems import plant

NOISE = 0.5


class HuberLasso:
    """skglm's, told the noise sd, with its penalty chosen among 20 by the absolute error over 5 folds."""

    def fit(self, X, y):
        def path(X, y, alphas):
            model = GeneralizedLinearEstimator(Huber(1.345 * NOISE), L1(1.0), AndersonCD(warm_start=True, tol=1e-3))
            for alpha in alphas:
                model.penalty.alpha = alpha
                yield model.fit(X, y)

        pull = np.clip(y - np.median(y), -1.345 * NOISE, 1.345 * NOISE)
        alphas = np.abs(X.T @ pull).max() / len(y) * np.geomspace(1, 0.1, 20)
        errors = [
            [np.abs(model.predict(X[test]) - y[test]).mean() for model in path(X[train], y[train], alphas)]
            for train, test in KFold(5).split(X)
        ]
        self.coef_ = next(path(X, y, [alphas[np.argmin(np.sum(errors, axis=0))]])).coef_
        return self


def trial(make, correlation, share, rng):
    X, coef = rng.standard_normal((200, 1000)), np.zeros(1000)
    for column in range(1, 1000):
        X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    coef[rng.choice(1000, 6, replace=False)] = rng.uniform(0.5, 2, 6) * rng.choice([-1, 1], 6)
    y = X @ coef + NOISE * rng.standard_normal(200)
    model, seconds = timed(make(), X, plant(rng, y, share, False, 3 * y.std(), 9 * y.std())[0])
    kept, relevant = model.coef_ != 0, coef != 0
    return np.sum(kept & ~relevant), np.sum(~kept & relevant), np.linalg.norm(model.coef_ - coef), seconds


def rows(options):
    for case, correlation, share in (("10% outliers", 0, 0.1), ("10%, correlation 0.7", 0.7, 0.1), ("Clean", 0, 0)):
        for make in (SparseRegressor, LassoCV, HuberLasso):
            with warnings.catch_warnings(action="default" if make is SparseRegressor else "ignore"):
                trials = np.array([trial(make, correlation, share, rng) for rng in generators(options)])
            yield case, make.__name__, *trials[:, :3].mean(axis=0), np.median(trials[:, 3])  # skglm compiles once


if __name__ == "__main__":
    header = ["Rows", "Model", "Wrongly kept", "Wrongly dropped", "‖b − truth‖", "Seconds"]
    show("Means over the repeats, and the median time", header, rows(arguments(__doc__, repeats=10)))
