"""Effects, components, covariances and coefficients, against least squares and the dense formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from bayesreg import RobustRegressor
from bayesreg.kernels import Additive, Gaussian, Linear, Matern, Periodic, Slope, Walk
from bayesreg.linalg import contrasts
from bayesreg.noise import Normal

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.uniform(0, 6, 300), "b": RNG.normal(size=300), "c": RNG.choice(list("uvw"), 300)})
SIGNAL = np.sin(X["a"]) + 0.5 * X["b"] + (X["c"] == "u")
NOISE = RNG.normal(0, 0.1, 300)


@pytest.fixture(scope="module")
def logged():
    return RobustRegressor(response="log").fit(X, np.exp(SIGNAL + NOISE))


def test_coefficients_are_those_of_least_squares():
    inputs, y = X[["a", "b"]], 1 + 2 * X["a"] - X["b"] + NOISE
    model, exact = (
        RobustRegressor(kernel=Linear(), noise=Normal()).fit(inputs, y),
        sm.OLS(y, sm.add_constant(inputs)).fit(),
    )
    found = model.coefficients()
    assert list(found.index) == ["intercept", "a", "b"]
    np.testing.assert_allclose(found["value"], [model.intercept_, *model.coef_])
    np.testing.assert_allclose(found["se"], exact.bse, rtol=0.03)
    np.testing.assert_allclose(found[["lower", "upper"]], exact.conf_int(0.1), atol=1e-3)
    slope = model.effect("b", 0.3).iloc[0]
    np.testing.assert_allclose(
        slope[["slope", "slope_lower", "slope_upper"]], found.loc["b", ["value", "lower", "upper"]]
    )


def test_an_effect_is_the_mean_prediction_in_ys_units(logged):
    found = logged.effect("a", [1.0, 4.0])
    means = np.array([[logged.predict(X.assign(a=a + step)).mean() for step in (0, -1e-3, 1e-3)] for a in (1.0, 4.0)])
    np.testing.assert_allclose(found["value"], means[:, 0], rtol=1e-3)
    np.testing.assert_allclose(found["slope"], (means[:, 2] - means[:, 1]) / 2e-3, rtol=1e-2)
    assert (found["lower"] < found["value"]).all() and (found["slope"] < found["slope_upper"]).all()
    levels = logged.effect("c")
    assert list(levels["at"]) == list("uvw") and levels["slope"].isna().all()
    np.testing.assert_allclose(levels["value"], [logged.predict(X.assign(c=c)).mean() for c in "uvw"], rtol=1e-3)


def test_an_input_that_the_fit_dropped_still_has_an_interval():
    model = RobustRegressor(kernel=Additive([Slope("a")])).fit(X[["a", "b"]], X["a"] + NOISE)
    found = model.effect("b", 0).iloc[0]
    assert found["slope_upper"] - found["slope_lower"] == pytest.approx(3.29 * 0.1 / np.sqrt(300), rel=0.25)
    assert model.coefficients().loc["b", "se"] > 0


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: model.effect("z"), "the inputs are a, b, c"),
        (lambda model: model.effect("a", prob=90), "between 0 and 1"),
        (lambda model: model.effect("a", [np.nan]), "no blank"),
        (lambda model: model.coefficients(), "Only a linear fit"),
        (lambda model: model.components(X, scale="log"), "'y' or 'response'"),
        (lambda model: model.predict(X, return_std=True, return_cov=True), "not both"),
    ],
)
def test_mistakes_are_explained(logged, call, message):
    with pytest.raises(ValueError, match=message):
        call(logged)


def test_components_add_up_on_either_scale(logged):
    np.testing.assert_allclose(logged.components(X).sum(axis=1), logged.predict(X))
    parts = logged.components(X, scale="response")
    np.testing.assert_allclose(np.exp(parts.sum(axis=1)), logged.predict(X))
    np.testing.assert_allclose(parts["b"], 0.5 * (X["b"] - X["b"].mean()), atol=0.06)


@pytest.mark.parametrize("kernel", [None, Gaussian() + Periodic(1.0)])
def test_a_series_has_a_trend_and_a_season(kernel):
    days, when = np.arange(480) / 24, pd.DataFrame({"when": pd.date_range("2024", periods=480, freq="h", tz="CET")})
    season = np.sin(2 * np.pi * days)
    model = RobustRegressor(kernel=kernel).fit(when, 0.02 * (days - 8) ** 2 + season + RNG.normal(0, 0.1, 480))
    parts = model.components(when)
    np.testing.assert_allclose(parts["season (day)"], season, atol=0.1)
    np.testing.assert_allclose(parts["trend"], 0.02 * (days - 8) ** 2, atol=0.15)
    assert model.effect("when")["at"].dt.tz is not None and len(model.report().sketch.cycles) == 1


def dense_covariance(model, new):
    fit, kernel = model.fit_, model.kernel_
    both = np.vstack([fit.problem.X, new])
    prior, size = kernel(both, both) / (2 * model.lam_) + 1e4, len(fit.problem.X)
    rows = prior[:size, :size] + np.diag(1 / fit.weights())
    return prior[size:, size:] - prior[size:, :size] @ np.linalg.solve(rows, prior[:size, size:])


@pytest.mark.parametrize(
    "kernel, rows, form",
    [
        (Gaussian(1.0), 60, "dense"),
        (Matern(1.5, 1.0), 600, "banded"),
        (Additive([Walk(0, drift=0.01, bend=1e-3, memory=5.0, noise=1e-12, scale=2.0)]), 80, "state space"),
    ],
)
def test_the_covariance_is_that_of_the_dense_formula(kernel, rows, form):
    x = np.linspace(0, 10, rows)[:, None]
    model = RobustRegressor(kernel=kernel, noise=Normal(beta=50.0), lam=0.5).fit(x, np.sin(x[:, 0]))
    new, weights = np.array([[1.0], [1.03], [1.2], [6.0], [10.3], [10.6]]), RNG.normal(size=(1, 6))
    exact = dense_covariance(model, new)
    sd, found = model.predict(new, return_std=True)[1], model.predict(new, return_cov=True)[1]
    assert model.fit_.form == form
    np.testing.assert_allclose(np.diag(found), sd**2)
    np.testing.assert_allclose(found / model.fit_.variance_factor, exact, rtol=0.03, atol=3e-5)
    np.testing.assert_allclose(
        contrasts.variances(model.fit_.curve, new[None], weights), (weights @ exact @ weights.T)[0], rtol=0.03
    )


def test_an_effect_along_time_leaves_correlated_noise_out():
    t, noise = np.arange(500.0), RNG.normal(0, 0.2, 500)
    for row in range(1, 500):
        noise[row] += 0.7 * noise[row - 1]
    model = RobustRegressor().fit(t[:, None], 2 * np.sin(t / 80) + noise)
    found, truth = model.effect(0, t), 2 * np.sin(t / 80)
    assert np.std(found["value"] - truth) < 0.7 * np.std(model.predict(t[:, None]) - truth)
    assert np.mean((found["lower"] < truth) & (truth < found["upper"])) > 0.7


@pytest.mark.parametrize("grouped", [False, True])
def test_the_network_of_a_walk_is_its_curve(grouped):
    inputs = pd.DataFrame({"t": np.arange(200.0), "g": RNG.choice(list("pq"), 200)})[["t", "g"][: 1 + grouped]]
    y = np.cumsum(RNG.normal(size=200)) + 40 * (inputs["t"] > 120)
    model = RobustRegressor(kernel=Additive([Walk("t", "g" if grouped else None)])).fit(inputs, y)
    np.testing.assert_allclose(model.network_(model.table_.X), model.predict(inputs), atol=0.02)


def test_whole_numbers_with_an_offset_each_keep_their_slope():
    year = np.repeat(np.arange(1990, 2020), 5)
    y = 0.5 * year + np.repeat(RNG.normal(0, 0.3, 30), 5) + RNG.normal(0, 0.1, 150)
    kernel = Additive([Slope("year"), Walk(group="year")])
    found = RobustRegressor(kernel=kernel).fit(pd.DataFrame({"year": year}), y).effect("year")
    assert list(found["at"]) == list(range(1990, 2020))
    np.testing.assert_allclose(found[["slope_lower", "slope_upper"]], 0.5, atol=0.04)
