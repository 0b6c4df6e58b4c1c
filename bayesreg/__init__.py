"""Regression for measurements with bad rows: the curve, its uncertainty, and each row's outlier probability."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

__version__ = version("bayesreg")

# Each public name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "RobustRegressor": "estimators.regressor",
    "NegativeExamples": "negative",
    "fit_groups": "groups",
    "load": "storage",
    "SpectralRegressor": "methods.spectral.estimator",
    "RobustClassifier": "methods.classification.estimator",
    "SparseRegressor": "methods.sparse.estimator",
    "DerivativeSelector": "methods.derivative.estimator",
    "MatrixCompleter": "methods.completion.estimator",
    "DictionaryLearner": "methods.dictionary.estimator",
    "RobustClustering": "methods.clustering.estimator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    return getattr(import_module(f"bayesreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
