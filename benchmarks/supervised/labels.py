"""Classification with 15% of the training labels flipped, beside SVC and cleanlab (``uv sync --group bench``)."""

import numpy as np
from cleanlab.classification import CleanLearning
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from bayesreg import RobustClassifier
from benchmarks.measuring import arguments, generators, show, timed


def cleanlab():
    machine = CalibratedClassifierCV(SVC(), ensemble=False)
    return CleanLearning(machine, seed=0, find_label_issues_kwargs={"n_jobs": 1})


MODELS = {
    **{
        f"RobustClassifier, {loss}": lambda loss=loss: RobustClassifier(loss)
        for loss in ("squared", "hinge", "logistic")
    },
    "SVC": SVC,
    "cleanlab around SVC": cleanlab,
}


def suspicion(model, X, labels):
    if isinstance(model, RobustClassifier):
        return model.outlier_proba_
    if isinstance(model, CleanLearning):
        return -model.get_label_issues()["label_quality"]
    scores = cross_val_predict(SVC(), X, labels, method="decision_function")
    return -(scores * (2 * labels - 1) if scores.ndim == 1 else scores[np.arange(len(labels)), labels])


def trial(make, X, y, rng):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=rng.integers(2**31))
    if not isinstance(make(), RobustClassifier):  # the peers do not scale their inputs
        X, X_test = map(MinMaxScaler().fit(X).transform, (X, X_test))
    bad, classes = rng.permutation(len(y)) < 0.15 * len(y), y.max() + 1
    labels = np.where(bad, (y + rng.integers(1, classes, len(y))) % classes, y)
    model, seconds = timed(make(), X, labels)
    clean, flipped = (100 * np.mean(fit.predict(X_test) == y_test) for fit in (make().fit(X, y), model))
    return clean, flipped, roc_auc_score(bad, suspicion(model, X, labels)), seconds


def rows(options):
    for data, load, share in (("Breast cancer", load_breast_cancer, 1), ("Digits", load_digits, 10)):
        for name, make in MODELS.items():
            trials = [trial(make, *load(return_X_y=True), rng) for rng in generators(options)[::share]]
            clean, flipped, auc, seconds = np.mean(trials, axis=0)
            yield data, name, f"{clean:.1f}", f"{flipped:.1f}", f"{auc:.3f}", f"{seconds:.2f}"


if __name__ == "__main__":
    header = ["Data", "Model", "Clean, %", "Flipped, %", "AUC", "Seconds"]
    show("Test accuracy, and the AUC for the flipped labels", header, rows(arguments(__doc__, repeats=20)))
