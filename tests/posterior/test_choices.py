"""The posterior samples what the default fit chose."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesreg import RobustRegressor, load
from bayesreg.kernels import Gaussian
from bayesreg.noise import Mixture, StudentT
from bayesreg.terms import LogNormal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def stuck(rng):
    x = np.linspace(0, 10, 80)
    y = np.sin(0.6 * x) + rng.normal(0, 0.1, 80)
    y[40:52] = y[40]
    return x[:, None], y


def log_scale(rng):
    x = np.geomspace(1, 1e4, 50)
    return x[:, None], np.log(x) + rng.normal(0, 0.1, 50) + 3 * (np.arange(50) == 20)


def time_and_covariate(rng):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90), "load": rng.standard_normal(90)})
    y = np.tanh(X["load"]) + np.cumsum(rng.normal(0, 0.2, 90)) + rng.normal(0, 0.1, 90) + 5 * (np.arange(90) == 30)
    return X, y


def prices(rng):
    X = pd.DataFrame({"m/s": rng.uniform(0, 3, 90), "kind": rng.choice(list("abc"), 90)})
    y = np.exp(1 + X["m/s"] + (X["kind"] == "a") + rng.normal(0, 0.1, 90)).round(1)
    X.loc[3, "m/s"], y[[7, 8]] = np.nan, [-9999, 100 * y[8]]
    return X, y


@pytest.mark.parametrize("data", [stuck, log_scale, time_and_covariate, prices])
def test_posterior_agrees_with_the_fit_and_both_can_be_saved(data, tmp_path):
    X, y = data(np.random.default_rng(0))
    model = RobustRegressor().fit(X, y)
    posterior = model.sample(draws=60, tune=60, chains=2, random_state=0, cores=1)
    assert posterior.outliers_.tolist() == model.outliers_.tolist()
    mean, sd = model.predict(X, return_std=True)
    assert np.mean(np.abs(posterior.predict(X) - mean) / sd) < 1
    assert len(model.to_pymc().coords["row"]) == posterior.idata["rows"].sizes["row"] == len(y)
    if data is stuck:
        assert posterior.idata["rows"]["in_run"][..., 41:52].mean() > 0.99
    assert np.isfinite(posterior.idata.log_likelihood["y"]).all()
    assert posterior.components(X).shape == model.components(X).shape
    widths = [np.diff(one.predict_interval(X)) for one in (posterior, model)]
    assert np.median(widths[0] / widths[1]) == pytest.approx(1, abs=0.4)  # a walk can take in the noise
    posterior.idata.to_netcdf(tmp_path / "draws.nc")
    assert set(xr.load_datatree(tmp_path / "draws.nc").posterior) == set(posterior.idata.posterior)
    for fitted in (model, posterior):
        fitted.save(tmp_path / "fit.nc")
        assert load(tmp_path / "fit.nc").report().table.equals(fitted.report().table)


@pytest.mark.parametrize("options", [{}, {"noise": StudentT()}, {"kernel": Gaussian(), "noise": Mixture()}])
def test_rows_that_a_person_has_checked_keep_their_verdicts(options):
    X, y = log_scale(np.random.default_rng(0))
    known = np.where(np.arange(50) == 20, 0.0, np.where(np.arange(50) == 5, 1.0, np.nan))
    posterior = RobustRegressor(**options).fit(np.log(X), y, known=known).sample(30, 1, 0, tune=30)
    assert posterior.outlier_proba_[[5, 20]].tolist() == [1, 0] and posterior.outlier_count_.index.min() >= 1


def test_a_bare_name_sets_the_prior_of_every_part():
    model = RobustRegressor().fit(*prices(np.random.default_rng(0)))
    first, *others = (own.name.replace("/", "_") for own in model.kernel_.parameters() if own.name.endswith("variance"))
    priors = {"variance": LogNormal(2.0, 0.01), first: LogNormal(3.0, 0.01)}
    drawn = model.sample(20, 1, 0, tune=30, priors=priors).idata.posterior
    assert [float(drawn[name].median()) for name in (first, *others)] == pytest.approx(
        [3, *[2] * len(others)], rel=0.05
    )


def test_a_zero_with_rounding_error_is_not_taken_for_a_slip():
    x = np.linspace(0, 4 * np.pi, 81)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 81) * (np.arange(81) % 20 > 0)
    assert 0 < np.abs(y[20::20]).max() < 1e-15
    assert RobustRegressor().fit(x[:, None], y).sample(30, 1, 0, tune=30).outlier_proba_[20::20].max() < 0.1
