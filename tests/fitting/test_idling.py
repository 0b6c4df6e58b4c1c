"""Zeros that the inputs or a season foretell are readings. Others are a code."""

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustRegressor

ROWS = 400
HOURS = pd.date_range("2024-03-01", periods=ROWS, freq="h")


def working(rng):
    return rng.normal(100, 4, ROWS).round(1)


def schedule(kind, rng):
    """The inputs, and where the machine is on."""
    x, z = rng.random((2, ROWS))
    return {
        "category": (pd.DataFrame({"z": z, "state": np.where(x > 0.4, "on", "off")}), x > 0.4),
        "night": (pd.DataFrame({"time": HOURS}), HOURS.hour >= 7),
        "cycle": (pd.DataFrame({"step": np.arange(ROWS)}), np.arange(ROWS) % 20 > 6),
    }[kind]


@pytest.mark.parametrize(("kind", "idle"), [("category", 0), ("category", 2.5), ("night", 0), ("cycle", 0)])
def test_an_idle_machine_is_followed_and_its_dropouts_are_flagged(rng, kind, idle):
    X, on = schedule(kind, rng)
    y = np.where(on, working(rng), idle)
    dropouts = np.flatnonzero(on)[[30, 110, 190]]
    y[dropouts] = idle
    model = RobustRegressor().fit(X, y)
    assert np.flatnonzero(model.outliers_).tolist() == dropouts.tolist()
    assert np.median(model.predict(X)[~on]) == idle


def test_a_machine_that_starts_at_a_threshold_is_followed(rng):
    X = pd.DataFrame(rng.random((ROWS, 3)), columns=["wind", "a", "b"])
    on = X["wind"] > 0.3
    model = RobustRegressor().fit(X, working(rng) * on)
    assert model.outliers_.mean() < 0.05
    assert np.median(model.predict(X)[~on]) == 0


def test_spikes_are_found_in_a_load_that_is_mostly_off(rng):
    time = pd.date_range("2024-01-01", periods=2000, freq="15min")
    on = (time.hour >= 8) & (time.hour < 18) & (time.day_of_week < 5)
    y, spikes = rng.normal(100, 4, 2000) * on, np.arange(2000) % 89 == 50
    model = RobustRegressor().fit(X := pd.DataFrame({"time": time}), (y + 50 * spikes).round(1))
    assert model.outliers_[spikes].mean() > 0.9 and model.outliers_[~spikes].sum() <= 2
    assert np.mean(model.predict(X)[~on] == 0) > 0.99


@pytest.mark.parametrize("value", [0, -9999])
def test_a_sensor_that_dies_is_not_idle(rng, value):
    dead = np.arange(ROWS) >= 320
    model = RobustRegressor().fit(pd.DataFrame({"time": HOURS, "late": dead}), np.where(dead, value, working(rng)))
    assert np.array_equal(model.outliers_, dead)


def test_a_negative_code_stays_one_though_it_comes_each_night(rng):
    X, on = schedule("night", rng)
    assert np.array_equal(RobustRegressor().fit(X, np.where(on, working(rng), -9999)).outliers_, ~on)


@pytest.mark.parametrize("sd", [2, 12])
def test_a_pump_that_often_stops_is_neither_dead_nor_shifted(rng, sd):
    on = np.repeat(np.arange(8) % 2, rng.integers(15, 100, 8))
    y = on * (50 + sd * rng.normal(size=len(on)).clip(-3, 3)).round(1)
    assert not RobustRegressor().fit(np.arange(len(y))[:, None], y).outliers_.any()
