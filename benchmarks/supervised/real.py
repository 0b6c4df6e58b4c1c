"""The four supervised estimators beside their scikit-learn peers, on real tables, untouched and spoiled."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bayesreg import DerivativeSelector, RobustClassifier, SparseRegressor, SpectralRegressor
from benchmarks.supervised.lists import CLASSES, REGRESSION
from benchmarks.tables import cpu_timed, run_tasks, slipped, table


def kernel_ridge(*selection):
    grid = {"alpha": np.logspace(-3, 1, 5), "gamma": np.logspace(-3, 0, 4)}
    steps = make_pipeline(StandardScaler(), *selection, GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3))
    return TransformedTargetRegressor(steps, transformer=StandardScaler())


def compared(model, peer, X, y, spoiled, bad, score):
    """Both are trained on two thirds of the rows, with y and then with ``spoiled``, and scored on the rest."""
    train, found = np.arange(len(y)) % 3 > 0, {}
    for state, target in (("untouched", y), ("spoiled", spoiled)):
        ours, seconds = cpu_timed(clone(model), X[train], target[train])
        theirs, peer_seconds = cpu_timed(clone(peer), X[train], target[train])
        for who, fit in (("Ours", ours), ("Peer", theirs)):
            found[f"{who}, {state}"] = score(y[~train], fit.predict(X[~train]))
        if state == "untouched":
            flagged = 100 * ours.outliers_.mean()
    faults = {"Flagged, %": flagged, "Found, %": 100 * ours.outliers_[bad[train]].mean()}
    return found | faults | {"Seconds": seconds, "Peer's seconds": peer_seconds}


def regression(model, peer, rows=600):
    def task(entry, rng):
        """held-out R², with 10% of y offered a slip."""
        X, y = table(entry, rng, rows)
        return compared(model, peer, X, y.astype(float), *slipped(y.astype(float), rng, 0.1), r2_score)

    return task, REGRESSION


def labels(entry, rng):
    """held-out accuracy in %, with 15% of the labels changed."""
    X, y = table(entry, rng, 900)
    y, bad = pd.factorize(y)[0], rng.random(len(y)) < 0.15
    spoiled = np.where(bad, (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)
    peer = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [0.3, 1, 3, 10, 100]}, cv=3))
    return compared(RobustClassifier(), peer, X, y, spoiled, bad, lambda a, b: 100 * np.mean(a == b))


if __name__ == "__main__":
    forest = RandomForestRegressor(50, random_state=0)
    tasks = {
        "spectral": regression(SpectralRegressor(), kernel_ridge()),
        "sparse": regression(SparseRegressor(), make_pipeline(StandardScaler(), LassoCV())),
        "derivative": regression(DerivativeSelector(), kernel_ridge(SelectFromModel(forest, threshold="median")), 300),
        "labels": (labels, CLASSES),
    }
    run_tasks(__doc__, tasks)
