"""Series of each kind that the default fit treats differently, with a fit of all but their last two days."""

import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustRegressor

NEW = 48


@dataclass
class Case:
    model: RobustRegressor
    X: pd.DataFrame
    y: np.ndarray
    """The new rows, which have no faults."""


@cache
def _case(kind):
    size, rng = 2600 if kind.startswith("long") else 500, np.random.default_rng(3)
    hours = np.arange(size + NEW)
    level = np.cumsum(rng.normal(0, 0.1, len(hours))) if kind.endswith("walk") else 3 * np.sin(6 * hours / size)
    y = level + 2 * np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.2, len(hours))
    y[[100, 300]] += 4
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(hours), freq="h")})
    model = RobustRegressor(progress=False, season="day").fit(X[:size], y[:size])
    return Case(model, X[size:], y[size:])


@pytest.fixture(params=["walk", "smooth", "long walk", "long smooth"])
def case(request):
    return copy.deepcopy(_case(request.param))


@pytest.fixture
def walk():
    return copy.deepcopy(_case("walk"))
