"""Intervals inside gaps and ahead of the last reading."""

import numpy as np
import pandas as pd

from bayesreg import RobustRegressor


def test_gaps_in_a_restless_series_are_filled_from_both_sides_with_honest_intervals():
    rng, steps = np.random.default_rng(0), np.arange(3000)
    y = np.cumsum(rng.normal(0, np.repeat(rng.choice([0.1, 0.3, 1.0], 300), 10))) + rng.normal(0, 0.05, 3000)
    X, gap = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3000, freq="h")}), steps % 100 // 40 == 1
    model = RobustRegressor(season=[]).fit(X[~gap], y[~gap])
    lower, upper = model.predict_interval(X[gap]).T
    assert 0.82 < np.mean((lower < y[gap]) & (y[gap] < upper)) < 0.97
    widths = (upper - lower).reshape(-1, 40).mean(axis=0)
    assert max(widths[0], widths[-1]) < 0.6 * widths[20]


def test_a_forecast_widens(walk):
    widths = np.ptp(walk.model.predict_interval(walk.X[::12]), axis=1)
    assert np.all(np.diff(widths) > 0)
