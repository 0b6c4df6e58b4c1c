import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.fitting.repulsion import settle
from bayesreg.kernels import Gaussian, Linear, Matern, Spline
from bayesreg.negative import Springs
from bayesreg.noise import Mixture, Normal


def gapped(rows=40, seed=0):
    """A wave with no data for 4 < x < 8."""
    rng = np.random.default_rng(seed)
    x = np.r_[np.linspace(0, 4, rows // 2), np.linspace(8, 12, rows // 2)]
    return x[:, None], np.sin(2 * x) + 0.1 * rng.normal(size=rows)


def test_the_spring_is_the_papers_potential_as_beta2_vanishes():
    odds = 0.1 / 0.9 * np.sqrt(0.003 / 10)
    beta2, strength = 1e-12, -np.log(odds)
    eps = 1 / (1 + np.sqrt(beta2 / 10) / odds)  # the same odds, with β₂ → 0
    f = np.linspace(-3, 3, 25)
    springs = Springs(np.zeros((1, 1)), np.zeros(1), np.sqrt(strength / 10), strength)
    assert_allclose(springs.repulsion(f), -Mixture(eps, 10.0, beta2).potential(f), atol=1e-9)
    assert_allclose(springs.force(f), (springs.repulsion(f - 1e-6) - springs.repulsion(f + 1e-6)) / 2e-6, atol=1e-7)
    assert_allclose(springs.stiffness(f), (springs.force(f - 1e-6) - springs.force(f + 1e-6)) / 2e-6, atol=1e-6)
    assert springs.repulsion(np.array([1e100])) == pytest.approx(-strength)


@settings(max_examples=60)
@given(seed=st.integers(0, 100_000))
def test_two_springs_settle_at_the_lowest_point_of_a_grid(seed):
    rng = np.random.default_rng(seed)
    springs = Springs(np.zeros((2, 1)), rng.normal(size=2), rng.uniform(0.3, 1.5, 2), rng.uniform(2, 12, 2))
    sd, rho = rng.uniform(0.2, 2, 2), rng.uniform(-0.99, 0.99)
    covariance = np.outer(sd, sd) * [[1, rho], [rho, 1]]
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 201)] * 2), axis=-1) @ np.linalg.cholesky(covariance).T

    def energy(f):
        return np.sum(0.5 * f * (f @ np.linalg.inv(covariance)) + springs.repulsion(f), axis=-1)

    assert energy(covariance @ settle(springs, np.zeros(2), covariance, np.zeros(0))) < energy(grid).min() + 1e-6


@pytest.mark.parametrize("rows", [40, 1000])
@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize("kernel", [[Linear(), Gaussian()], Matern(1.5), Spline()], ids=repr)
def test_coincident_examples_in_a_gap_leave_the_curve_about_a_margin_away(copies, kernel, rows):
    X, y = gapped(rows)
    y = y + np.cos(2.6 * X[:, 0])
    free = RobustRegressor(kernel).fit(X, y)
    height, sd = (value[0] for value in free.predict([[6.0]], return_std=True))
    negative = NegativeExamples([6.0] * copies, height, margin=0.5 * sd)
    model = RobustRegressor(kernel).fit(X, y, negative=negative)
    assert 1.0 < abs(model.predict([[6.0]])[0] - height) / (0.5 * sd) < 1.7
    assert np.abs(model.predict(X) - free.predict(X)).mean() < 0.02
    assert not model.report().findings.negatives.overruled.any()


@pytest.mark.parametrize("side", [-1, 1])
def test_the_curve_takes_the_nearer_side(side):
    X, y = gapped()
    model = RobustRegressor(Gaussian(0.7))
    height = model.fit(X, y).predict([[6.0]])[0]
    model.fit(X, y, negative=NegativeExamples([6.0], height - 0.05 * side, margin=0.5))
    assert side * (model.predict([[6.0]])[0] - height) > 0.4


@pytest.mark.parametrize("noise", [None, Normal()], ids=repr)
def test_good_data_overrule_an_example_and_the_report_says_so(noise):
    X, y = gapped(100)
    negative = NegativeExamples([2.0, 6.0], [np.sin(4), 0.0], margin=[1.0, 0.3])
    model = RobustRegressor(Gaussian(0.7), noise).fit(X, y, negative=negative)
    assert model.predict([[2.0]])[0] == pytest.approx(np.sin(4), abs=0.1)
    assert model.report().findings.negatives.overruled.tolist() == [True, False]
    assert "1 overruled" in model.summary()
    assert np.array_equal(model.outliers_, RobustRegressor(Gaussian(0.7), noise).fit(X, y).outliers_)


def test_the_curve_never_abandons_good_rows_without_flagging_them():
    X, y = gapped(30)
    model = RobustRegressor(Gaussian(0.7)).fit(X, y, negative=NegativeExamples(X[-1:], y[-1], 1.0, strength=1000.0))
    abandoned = np.abs(y - model.predict(X)) > 7 * model.noise_.good_sd
    assert abandoned[-1]
    assert model.outliers_[abandoned].all()


@pytest.mark.parametrize("kernel", [Gaussian(0.7), Matern(1.5, 1.0)], ids=repr)
def test_the_curve_passes_a_whole_region_on_one_side(kernel):
    X, y = gapped()
    model = RobustRegressor(kernel, lam=0.3).fit(X, y, negative=NegativeExamples.region((5.3, 6.7), (-0.7, 0.5)))
    inside = model.predict(np.linspace(5.3, 6.7, 100)[:, None])
    assert np.all(inside > 0.45) or np.all(inside < -0.65)


def test_an_example_far_from_the_curve_changes_nothing():
    X, y = gapped()
    grid = np.linspace(0, 12, 50)[:, None]
    for kernel in (Gaussian(), Linear()):
        free = RobustRegressor(kernel).fit(X, y)
        model = RobustRegressor(kernel).fit(X, y, negative=NegativeExamples([6.0, 30.0], [1e9, -50.0], margin=0.5))
        assert_allclose(model.predict(grid, return_std=True), free.predict(grid, return_std=True), atol=1e-4)


def test_a_line_swings_round_an_example_beyond_the_data(rng):
    X, y = np.linspace(0, 1, 12)[:, None], rng.normal(size=12)
    height = RobustRegressor(Linear(), lam=1e-3).fit(X, y).predict([[20.0]])[0]
    model = RobustRegressor(Linear(), lam=1e-3).fit(X, y, negative=NegativeExamples([20.0], height + 1, margin=5.0))
    assert -8.0 < model.predict([[20.0]])[0] - height - 1 < -5.0


def test_examples_follow_the_units_of_x_and_y():
    X, y = gapped()
    plain = RobustRegressor(Matern()).fit(X, y, negative=NegativeExamples([6.0], 0.0, 0.5))
    moved = RobustRegressor(Matern()).fit(7 * X + 3, 1e5 * y - 9, negative=NegativeExamples([45.0], -9.0, 5e4))
    assert_allclose(moved.predict([[45.0]]), 1e5 * plain.predict([[6.0]]) - 9, rtol=1e-4)


def test_examples_take_dates_categories_and_columns_in_any_order():
    X, y = gapped()
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 0], unit="D")
    frame = pd.DataFrame({"day": day, "site": ["a", "b"] * 20})
    region = NegativeExamples.region({"site": "a", "day": ("2024-01-06 18:00", "2024-01-07 06:00")}, (-0.5, 0.5))
    model = RobustRegressor(Gaussian([0.7, 5.0])).fit(frame, y, negative=region)
    assert abs(model.predict(pd.DataFrame({"day": [pd.Timestamp("2024-01-07")], "site": "a"}))[0]) > 0.5


def test_examples_take_several_inputs(rng):
    X = rng.normal(size=(20, 2))
    model = RobustRegressor(Gaussian(1.0)).fit(X, X[:, 0], negative=NegativeExamples([[9.0, 9.0]], 0.0, 0.3))
    assert abs(model.predict([[9.0, 9.0]])[0]) > 0.3


def test_regions_are_grids_and_sets_join():
    box = NegativeExamples.region([(0, 1), (5, 5)], (2, 4), points=3)
    joined = box + NegativeExamples([[7, 8]], 1.0, margin=0.2, strength=3.0)
    assert joined.X.to_numpy().tolist() == [[0, 5], [0.5, 5], [1, 5], [7, 8]]
    assert (joined.y.tolist(), joined.margin.tolist()) == ([3, 3, 3, 1], [1, 1, 1, 0.2])


def test_examples_keep_their_own_copy():
    places = pd.DataFrame({"x": [1.0, 2.0]})
    negative = NegativeExamples(places, 0.0)
    places.loc[0, "x"] = 9.0
    assert negative.X.x.tolist() == [1.0, 2.0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NegativeExamples([], []), "from 1 to"),
        (lambda: NegativeExamples([1, 2], [1, 2, 3]), "X has 2 rows, but y has 3"),
        (lambda: NegativeExamples([1], np.nan), "y must be finite"),
        (lambda: NegativeExamples([1], "high"), "y must be finite"),
        (lambda: NegativeExamples([1], 1, margin=0), "margin must be finite and positive"),
        (lambda: NegativeExamples([1], 1, strength=-1), "strength must be finite and positive"),
        (lambda: NegativeExamples([np.nan], 1), "blank input"),
        (lambda: NegativeExamples([[1, 2]], 1), "but the data have"),
        (lambda: NegativeExamples.region((2, 1), (0, 1)), r"\(low, high\)"),
        (lambda: NegativeExamples.region((1, 2), (1, 0)), r"\(low, high\)"),
        (lambda: NegativeExamples.region((1, 2), (0, np.inf)), "finite"),
        (lambda: NegativeExamples.region((1, 2), (0, 1), points=1), "points"),
        (lambda: NegativeExamples.region([(0, 1)] * 9, (0, 1)), "40,353,607 examples"),
        (lambda: NegativeExamples([1], 1) + NegativeExamples([[1, 2]], 1), "same input columns"),
    ],
)
def test_impossible_examples_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        RobustRegressor().fit(*gapped(), negative=make())
