"""The three unsupervised estimators beside their scikit-learn peers, on real tables, untouched and spoiled."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from sklearn.impute import IterativeImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from bayesreg import DictionaryLearner, MatrixCompleter, RobustClustering
from benchmarks.measuring import rmse
from benchmarks.supervised.lists import CLASSES
from benchmarks.tables import cpu_timed, run_tasks, slipped, table
from benchmarks.unsupervised.lists import MATRICES, SIGNALS


def with_junk(X, rng):
    """X with 5% of its rows drawn afresh, each entry with three times its column's sd; and which rows those are."""
    bad = rng.random(len(X)) < 0.05
    return np.where(bad[:, None], rng.normal(X.mean(axis=0), 3 * X.std(axis=0), X.shape), X), bad


def completion(entry, rng):
    """RMSE in column sds, in the 15% of the cells that are hidden, with 3% of the others offered a slip."""
    truth = table(entry, rng, 600, target=False)[0]
    (spoiled, bad), hidden, found = slipped(truth, rng, 0.03), rng.random(truth.shape) < 0.15, {}
    for state, values in (("untouched", truth), ("spoiled", spoiled)):
        X = np.where(hidden, np.nan, values)
        ours, seconds = cpu_timed(MatrixCompleter(), X)
        theirs, peer_seconds = cpu_timed(IterativeImputer(), X / truth.std(axis=0))
        fills = ours.transform(X) / truth.std(axis=0), theirs.transform(X / truth.std(axis=0))
        for who, fill in zip(("Ours", "Peer"), fills, strict=True):
            found[f"{who}, {state}"] = rmse(fill[hidden], (truth / truth.std(axis=0))[hidden])
    found["Flagged, %"] = 100 * MatrixCompleter().fit(truth).outliers_.mean()
    found["Found, %"] = 100 * ours.outliers_[bad & ~hidden].mean()
    return found | {"Seconds": seconds, "Peer's seconds": peer_seconds}


def dictionary(entry, rng):
    """the share of held-out samples' length that three atoms leave, with 5% junk among the others."""
    X = table(entry, rng, 1500, target=False)[0]
    X = X / X.std() if entry.startswith("image") else scale(X)
    count, train, found = min(X.shape[1], 20), np.arange(len(X)) % 3 > 0, {}
    spoiled, bad = with_junk(X[train], rng)
    for state, values in (("untouched", X[train]), ("spoiled", spoiled)):
        ours, seconds = cpu_timed(DictionaryLearner(count), values)
        theirs, peer_seconds = cpu_timed(MiniBatchDictionaryLearning(count, max_iter=20, random_state=0), values)
        for who, fit in (("Ours", ours), ("Peer", theirs)):
            codes = sparse_encode(X[~train], fit.components_, algorithm="omp", n_nonzero_coefs=3)
            found[f"{who}, {state}"] = rmse(codes @ fit.components_, X[~train]) / rmse(X[~train], 0)
        if state == "untouched":
            flagged = 100 * ours.outliers_.mean()
    faults = {"Flagged, %": flagged, "Found, %": 100 * ours.outliers_[bad].mean()}
    return found | faults | {"Seconds": seconds, "Peer's seconds": peer_seconds}


def clustering(entry, rng):
    """adjusted Rand index of the good points against their classes, with 5% strays."""
    X, y = table(entry, rng, 900)
    (spoiled, bad), y, found = with_junk(X, rng), pd.factorize(y)[0], {}
    for state, values, good in (("untouched", X, np.ones(len(X), dtype=bool)), ("spoiled", spoiled, ~bad)):
        ours, seconds = cpu_timed(RobustClustering(y.max() + 1), values)
        theirs, peer_seconds = cpu_timed(KMeans(y.max() + 1, n_init=10, random_state=0), scale(values))
        for who, fit in (("Ours", ours), ("Peer", theirs)):
            found[f"{who}, {state}"] = adjusted_rand_score(y[good], fit.labels_[good])
        if state == "untouched":
            flagged = 100 * ours.outliers_.mean()
    faults = {"Flagged, %": flagged, "Found, %": 100 * ours.outliers_[bad].mean()}
    return found | faults | {"Seconds": seconds, "Peer's seconds": peer_seconds}


if __name__ == "__main__":
    tasks = (completion, MATRICES), (dictionary, SIGNALS), (clustering, CLASSES)
    run_tasks(__doc__, {task.__name__: (task, lists) for task, lists in tasks})
