"""RobustClassifier on 20,000 rows of 10 inputs, with 10% of the labels flipped."""

import resource
import sys

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

from bayesreg import RobustClassifier
from benchmarks.measuring import arguments, generators, show
from benchmarks.tables import cpu_timed

ROWS = 20_000


def main():
    found = []
    for rng in generators(arguments(__doc__, 1)):
        X, y = make_classification(ROWS + 5000, 10, n_informative=7, flip_y=0, random_state=rng.integers(2**31))
        bad = rng.random(ROWS) < 0.1
        model, seconds = cpu_timed(RobustClassifier(), X[:ROWS], y[:ROWS] ^ bad)
        found.append([100 * model.score(X[ROWS:], y[ROWS:]), roc_auc_score(bad, model.outlier_proba_), seconds])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    show(__doc__, ["Accuracy, %", "AUC", "Seconds", "Peak memory, GiB"], [[*np.mean(found, axis=0), peak]])


if __name__ == "__main__":
    main()
