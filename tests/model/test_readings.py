"""How readings were recorded, and the intervals that they stand for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesreg import RobustRegressor
from bayesreg.model.jitter import digits_of
from bayesreg.model.readings import Readings
from bayesreg.model.recording import Recording, resolution_of
from bayesreg.model.response import NAMES, Response


@pytest.mark.parametrize(
    ("y", "step"),
    [([2.0] * 40 + [2.5] * 6 + [1.5] * 3 + [9.1], 0.5), ([3.7] * 28 + [10.0, 50.0], 0), (np.sqrt(np.arange(30)), 0)],
)
def test_resolution(y, step):
    assert resolution_of(np.array(y)) == step


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([-9999.0, 0.0, 999.9]), st.integers(2, 120), st.integers(1, 2))
def test_a_code_is_neither_a_step_nor_a_floor(seed, code, count, digits):
    rng = np.random.default_rng(seed)
    y = rng.normal(20, 0.5, 400).round(digits)
    y[rng.choice(400, count, replace=False)] = code
    found = Recording.of(y)
    assert code in found.codes
    assert found.step == pytest.approx(10.0**-digits)
    assert (found.floor, found.ceiling) == (-np.inf, np.inf)


def test_a_pile_at_either_end_is_a_limit_and_one_inside_is_a_heap(rng):
    y = rng.normal(80, 20, 1000).clip(50, 100).round(1)
    y[rng.choice(1000, 100, replace=False)], y[:3] = 75.0, [950.0, 870.0, 5.5]
    found = Recording.of(y)
    assert (found.floor, found.ceiling) == (50, 100)
    assert found.widths(np.array([75.0]))[0] > 20 * found.widths(np.array([75.1]))[0]
    assert found.sides(np.array([50.0, 75.0, 100.0]), None).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0.01, 0.06])
def test_readings_far_past_a_limit_are_faults_and_do_not_hide_it(rng, sign, share):
    x = rng.normal(size=500)
    y, bad = np.maximum(x + rng.normal(0, 2, 500), 0).round(2), np.arange(500) < 500 * share
    y[bad], y[-1] = -rng.uniform(3, 7, bad.sum()), -1.0
    found = Recording.of(sign * y)
    assert (found.floor if sign > 0 else found.ceiling) == 0
    flagged = RobustRegressor().fit(x[:, None], sign * y).outliers_
    assert flagged[bad].all() and flagged[-1] and flagged[~bad].mean() < 0.01
    known = np.where(np.arange(500) == 0, 0.0, np.nan)
    assert not RobustRegressor().fit(x[:, None], sign * y, known=known).outliers_[0]


def test_readings_that_often_leak_past_a_limit_are_good(rng):
    x = rng.normal(size=600)
    value = (x + rng.normal(size=600)).round(2)
    y = np.where(np.arange(600) % 25, np.maximum(value, 0), value)
    assert Recording.of(y).leaks == (pytest.approx(1 / 25, rel=0.4), 1)
    assert not RobustRegressor().fit(x[:, None], y).outliers_.any()


@given(st.integers(0, 10**6), st.integers(-2, 3))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_only_a_jittered_lattice_has_digits(seed, digits):
    rng = np.random.default_rng(seed)
    rounded = rng.poisson(5, 200) / 10.0**digits
    assert digits_of(rounded + rng.normal(0, 1e-3, 200) / 10.0**digits) == digits
    assert digits_of(rounded) is None and digits_of(rng.lognormal(0, 6, 200)) is None


def test_a_value_that_is_held_once_is_no_heap(rng):
    y = rng.normal(size=600).round(2)
    y[200:300] = y[199]
    assert y[199] not in Recording.of(y).heaps


@pytest.mark.parametrize("name", NAMES)
def test_a_scale_inverts_and_has_its_slope(name):
    y = np.linspace(1, 99, 50)
    response = Response.named(name, np.r_[0.0, y])
    assert_allclose(response.inverse(response.forward(y)), y)
    slopes = (response.forward(y + 1e-6) - response.forward(y - 1e-6)) / 2e-6
    assert_allclose(np.exp(response.log_slope(y)), slopes, rtol=1e-5)
    assert (
        response.low <= response.inverse(np.array([-1e6]))[0] <= response.inverse(np.array([1e6]))[0] <= response.high
    )


@pytest.mark.parametrize("name", ["sqrt", "log", "count"])
def test_the_intervals_of_counts_tile_the_line(name, rng):
    counts = rng.poisson(3, 300).astype(float)
    readings = Readings.of(np.arange(8.0), None, Recording.of(counts), Response.named(name, counts))
    assert readings.low[0] == -np.inf
    assert_allclose(readings.high[:-1], readings.low[1:])


def test_a_few_negative_values_are_impossible_on_a_log_scale_and_do_not_rule_it_out(rng):
    y = np.r_[rng.lognormal(size=99), -3.0]
    (log,) = (one for one in Response.candidates(y) if one.name == "log")
    assert np.flatnonzero(Readings.of(y, None, Recording.of(y), log).width == 0).tolist() == [99]
