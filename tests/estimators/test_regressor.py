import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.fitting import learning, minimum
from bayesreg.kernels import Gaussian, Linear, Matern, Periodic, Polynomial, Spline
from bayesreg.noise import Mixture, Normal, SmoothAbsolute, StudentT

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")

BAD = [3, 17, 31, 44]


def spoiled(seed=0, inputs=1, curve=np.sin, rows=60):
    """Inputs, y with the `BAD` rows far off, and the truth."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 6, (rows, inputs))
    truth = curve(X[:, 0]) + 0.3 * X[:, 1:].sum(axis=1)
    y = truth + 0.1 * rng.normal(size=rows)
    y[BAD] += [2.0, -3.0, 4.0, 2.5]
    return X, y, truth


def flagged(model):
    return np.flatnonzero(model.outliers_).tolist()


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return RobustRegressor().fit(*spoiled()[:2])


@pytest.mark.parametrize(
    ("kernel", "curve"),
    [
        *[
            (kernel, np.sin)
            for kernel in (None, Gaussian(), Matern(0.5), Matern(1.5), Matern(2.5), Spline(), Spline(3))
        ],
        (Linear(), lambda x: 2 - x),
        (Polynomial(3), lambda x: 0.1 * (x - 3) ** 3),
        (Periodic(2.0), lambda x: np.sin(np.pi * x)),
        (Linear() + Periodic(2.0), lambda x: x + np.sin(np.pi * x)),
        (Gaussian() * Periodic(2.0), lambda x: np.exp(-x / 5) * np.sin(np.pi * x)),
    ],
    ids=lambda value: "" if callable(value) and not hasattr(value, "bind") else repr(value),
)
def test_every_kernel_finds_the_curve_and_the_bad_rows(kernel, curve):
    X, y, truth = spoiled(curve=curve)
    model = RobustRegressor(kernel).fit(X, y)
    assert flagged(model) == BAD
    assert rmse(model.predict(X), truth) < 0.08


@pytest.mark.parametrize("noise", [Mixture(), StudentT(), SmoothAbsolute()], ids=repr)
def test_every_robust_noise_model_resists_the_bad_rows(noise):
    X, y, truth = spoiled()
    model, plain = (RobustRegressor(Gaussian(), kind).fit(X, y) for kind in (noise, Normal()))
    assert sorted(np.argsort(model.outlier_proba_)[-4:]) == BAD
    assert rmse(model.predict(X), truth) < 0.4 * rmse(plain.predict(X), truth)
    assert not plain.outlier_proba_.any()


def test_a_period_is_learned():
    X, y, _ = spoiled(curve=lambda x: np.exp(np.sin(2 * np.pi * x / 1.3)))
    model = RobustRegressor(Periodic()).fit(X, y)
    assert model.kernel_.period[0] == pytest.approx(1.3, rel=0.01)
    assert flagged(model) == BAD


def test_each_input_learns_its_own_scale(rng):
    X, y, _ = spoiled(seed=1)
    scale = RobustRegressor(Gaussian()).fit(np.c_[X, rng.uniform(0, 6, 60)], y).kernel_.scale
    assert scale[1] > 5 * scale[0]


@pytest.mark.parametrize("given", [{"eps": 0.2}, {"beta1": 4e-5}, {"beta2": 1e-7}, {"beta1": 4e-5, "beta2": 1e-7}])
def test_given_values_are_held_in_the_users_units(given):
    X, y, _ = spoiled()
    model = RobustRegressor(Gaussian(150.0), Mixture(**given), lam=5e-7).fit(100 * X, 1000 * y)
    assert (model.kernel_.scale, model.lam_) == (150.0, 5e-7)
    assert {name: getattr(model.noise_, name) for name in given} == given
    assert model.noise_.good_sd == pytest.approx(100, rel=0.25)
    assert model.summary().count("(fixed)") == 2 + len(given)
    assert model.noise.get_params() == Mixture(**given).get_params()
    assert flagged(model) == BAD


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": Spline()}, {"kernel": Matern() + Polynomial(), "trend": "linear"}, {"noise": StudentT()}],
    ids=repr,
)
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000))
def test_units_and_row_order_change_nothing(options, seed):
    rng = np.random.default_rng(seed)
    X, y, _ = spoiled(seed, inputs=1 + seed % 2)
    a, b, order = 10 ** rng.uniform(-6, 6, X.shape[1]), 10 ** rng.uniform(-9, 9), rng.permutation(len(y))
    plain = RobustRegressor(**options).fit(X, y)
    origin = 1000 * ("noise" in options)  # a slipped point or a flipped sign gives y's zero a meaning
    moved = RobustRegressor(**options).fit(a * (X[order] + 1000), b * (y[order] - origin))
    mean, sd = moved.predict(a * (X + 1000.1), return_std=True)
    assert_allclose((mean / b + origin, sd / b), plain.predict(X + 0.1, return_std=True), atol=1e-4)
    assert_allclose(moved.outlier_proba_, plain.outlier_proba_[order], atol=1e-4)


def test_the_same_data_give_the_same_answer_and_are_left_alone(fitted):
    X, y, _ = spoiled()
    X.flags.writeable = y.flags.writeable = False
    again = RobustRegressor().fit(X, y)
    assert_array_equal(again.outlier_proba_, fitted.outlier_proba_)
    assert_array_equal(again.predict(X), fitted.predict(X))


def test_intervals_cover_new_good_rows(fitted, rng):
    X = rng.uniform(0, 6, (2000, 1))
    y, (lower, upper) = np.sin(X[:, 0]) + 0.1 * rng.normal(size=2000), fitted.predict_interval(X).T
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.06)
    assert np.mean(fitted.predict_outlier_proba(X, y) > 0.5) < 0.01
    assert fitted.predict_outlier_proba(X, y + 2).min() > 0.99


def test_a_frame_keeps_its_labels_and_its_blank_rows():
    X, y, _ = spoiled(inputs=2)
    frame = pd.DataFrame(X, [f"run {row}" for row in range(60)], ["dose", "age"]).assign(y=y)
    frame.iloc[5, 0] = frame.iloc[6, 2] = np.nan
    model = RobustRegressor(Gaussian()).fit(frame[["dose", "age"]], frame.y)
    complete = RobustRegressor(Gaussian()).fit(frame.dropna()[["dose", "age"]], frame.dropna().y)
    assert model.row_labels_[model.outliers_].tolist() == [f"run {row}" for row in BAD]
    assert np.flatnonzero(np.isnan(model.outlier_proba_)).tolist() == [5, 6]
    assert_allclose(np.delete(model.outlier_proba_, [5, 6]), complete.outlier_proba_)
    assert np.flatnonzero(np.isnan(model.predict(frame[["y", "age", "dose"]]))).tolist() == [5]
    assert np.flatnonzero(np.isnan(model.predict_outlier_proba(frame, frame.y))).tolist() == [5, 6]
    assert np.isnan(model.predict_interval(frame.iloc[[5]])).all()
    assert model.report().table.index.equals(frame.index)
    assert "2 with a blank" in model.summary()


def test_dates_are_days():
    X, y, _ = spoiled()
    when = pd.Series(pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(X[:, 0], unit="D"), name="when")
    model, plain = RobustRegressor(Gaussian()).fit(when, y), RobustRegressor(Gaussian()).fit(X, y)
    assert_allclose(model.predict(when.dt.tz_convert("Asia/Tokyo")), plain.predict(X), atol=1e-4)
    assert "days in when" in model.summary()


@pytest.mark.parametrize("kernel", [None, Spline(inputs=["x"]) + Gaussian(inputs=["site"]), Spline()], ids=repr)
def test_a_category_shifts_the_curve(kernel):
    X, y, truth = spoiled()
    frame, shift = pd.DataFrame({"x": X[:, 0], "site": ["a", "b", "c"] * 20}), np.tile([0.0, 5.0, -2.0], 20)
    model = RobustRegressor(kernel).fit(frame, y + shift)
    assert flagged(model) == BAD
    assert rmse(model.predict(frame), truth + shift) < 0.1
    assert model.outside_range(pd.DataFrame({"x": [3.0, 3.0, 7.0], "site": list("aza")})).tolist() == [0, 1, 1]


def test_a_line_has_coefficients():
    X, y, _ = spoiled(inputs=2, curve=lambda x: 2 - x)
    for model in (RobustRegressor(Linear()).fit(X, y), RobustRegressor().fit(X, y)):
        assert_allclose([*model.coef_, model.intercept_], [-1.0, 0.3, 2.0], atol=0.06)
        assert_allclose(X @ model.coef_ + model.intercept_, model.predict(X))
        assert f"− {-model.coef_[0]:.4g}·x0" in model.summary()
    assert not hasattr(RobustRegressor(Gaussian()).fit(X, y), "coef_")


def test_error_bars_decide_which_of_two_equal_misses_is_an_outlier(rng):
    X, sigma = np.linspace(0, 1, 40)[:, None], np.tile([0.1, 1.0], 20)
    y = X[:, 0] + sigma * rng.normal(size=40)
    y[[20, 21]] = 2.0, 2.01
    model = RobustRegressor(Linear()).fit(X, y, sigma=sigma)
    assert flagged(model) == [20]
    assert (model.predict_outlier_proba(X[20:22], y[20:22], sigma[20:22]) > 0.5).tolist() == [True, False]
    assert_allclose(np.diff(model.predict_interval(X[20:22], sigma=[0.1, 1.0]))[:, 0], [0.329, 3.29], rtol=0.08)


@pytest.mark.parametrize("kernel", [None, Linear(), Spline(), Periodic()], ids=repr)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 1, 2, 3], [1, 3, 2, 4]),
        (range(20), [7.0] * 20),
        (range(20), [0.0] * 20),
        (range(20), range(20)),
        ([2.0] * 9, [1, 2, 3, 2, 1, 2, 3, 2, 90]),
        (range(20), [1e300, *np.sin(np.arange(19) / 3)]),
    ],
    ids=["four rows", "constant", "zero", "exact line", "one x", "huge value"],
)
def test_degenerate_data_give_finite_answers(x, y, kernel):
    X = np.array(x)[:, None]
    model = RobustRegressor(kernel).fit(X, list(y))
    assert np.isfinite([model.outlier_proba_, *model.predict_interval(X).T]).all()
    assert np.median(model.predict(X)) == pytest.approx(np.median(y), abs=0.5)
    assert "Converged" in model.summary()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([RobustRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_a_clone_and_a_pickle_agree(fitted):
    X, y, _ = spoiled()
    pipeline = make_pipeline(StandardScaler(), RobustRegressor()).fit(X, y)
    for other in (pipeline, clone(fitted).fit(X, y), pickle.loads(pickle.dumps(fitted))):
        assert_allclose(other.predict(X), fitted.predict(X), atol=1e-6)


def test_a_grid_search_reaches_into_the_kernel_and_the_noise():
    X, y, _ = spoiled()
    grid = {"kernel__scale": [0.02, 1.5], "noise__eps": [0.1]}
    search = GridSearchCV(RobustRegressor(Gaussian(), Mixture()), grid, cv=2, scoring="neg_median_absolute_error")
    best = search.fit(X, y).best_estimator_
    assert (best.kernel_.scale, best.noise_.eps) == (1.5, 0.1)


def test_a_fit_loads_neither_pymc_nor_matplotlib():
    script = """
import sys, bayesreg
model = bayesreg.RobustRegressor().fit([[x] for x in range(9)], [0, 1, 2, 3, 40, 5, 6, 7, 8.1])
model.predict_interval([[1]]), model.summary(), model.report().table
print(*{"pymc", "pytensor", "arviz", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


X5, Y5 = np.arange(10.0).reshape(5, 2) ** 2, np.arange(5.0)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (X5, Y5[:4]), "X has 5 rows and y 4"),
        ({}, (X5, [0, 1, np.inf, 3, 4]), "(?i)inf"),
        ({}, (X5 - [np.inf, 0], Y5), "(?i)inf"),
        ({}, (X5, Y5 * 1e200), "Rescale it"),
        ({}, (X5[:2], Y5[:2]), "Too few rows"),
        ({}, (pd.DataFrame(X5, columns=["a", "b"]), Y5 * np.nan), "blank"),
        ({}, (X5, Y5, [1, 1, 0, 1, 1]), "not positive"),
        ({}, (X5, Y5, [1, 1]), "sigma 2"),
        ({}, (X5, Y5, None, [1, 2]), "negative must be"),
        ({}, (X5, Y5, None, NegativeExamples([[1, 2, 3]], 0)), "negative examples have the inputs"),
        ({"lam": 0}, (X5, Y5), "lam must be"),
        ({"trend": "cubic"}, (X5, Y5), "trend must be"),
        ({"kernel": "rbf"}, (X5, Y5), "kernel must be"),
        ({"kernel": Gaussian}, (X5, Y5), "kernel must be"),
        ({"kernel": Gaussian(-1)}, (X5, Y5), "scale must be"),
        ({"noise": Mixture(eps=2)}, (X5, Y5), "eps"),
        ({"trend": "linear"}, (X5[:3], Y5[:3]), "free terms"),
    ],
)
def test_a_refused_fit_names_the_cause_and_leaves_the_earlier_one(options, arguments, message, fitted):
    for model in (pickle.loads(pickle.dumps(fitted)), RobustRegressor()):
        before = dict(vars(model.set_params(**options)))
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(*arguments)
        assert vars(model).keys() == before.keys()
        assert all(getattr(model, name) is value for name, value in before.items())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict([[1, 2]]), "2 features"),
        (lambda model: model.predict_interval([[1]], prob=90), "prob must"),
        (lambda model: model.predict_interval([[1]], kind="mean"), "kind must"),
        (lambda model: model.predict_interval([[1]], sigma=1.0), "without error bars"),
        (lambda model: model.predict_interval([[1]], kind="curve", sigma=1.0), "sigma"),
        (lambda model: model.predict_outlier_proba([[1]], [1, 2]), "different lengths"),
        (lambda model: model.report([[1]]), "both X and y"),
        (lambda model: model.report(sigma=1.0), "both X and y"),
    ],
)
def test_a_wrong_question_is_refused_by_name(call, message, fitted):
    with pytest.raises(ValueError, match=message):
        call(fitted)


@pytest.mark.parametrize("name", ["summary", "report", "sample", "kernel_", "coef_", "network_", "row_labels_"])
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(RobustRegressor(), name)()


@pytest.mark.parametrize("stage", [learning, minimum])
def test_non_convergence_is_never_silent(stage, monkeypatch):
    def hurried(loop, *arguments, **options):
        return loop(*arguments, **{**options, "tolerance": 0.0, "max_passes": 2})

    monkeypatch.setattr(stage, "reweight", partial(hurried, stage.reweight))
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        model = RobustRegressor(Gaussian(), Mixture()).fit(*spoiled()[:2])
    assert caught[0].filename == __file__
    assert not model.converged_
    assert "did not converge" in model.summary()
    assert "did not converge" in model.report().findings.warnings[0]
