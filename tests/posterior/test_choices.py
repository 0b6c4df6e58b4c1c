"""The posterior samples what the default fit chose."""

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def stuck(rng):
    x = np.linspace(0, 10, 80)
    y = np.sin(0.6 * x) + rng.normal(0, 0.1, 80)
    y[40:52] = y[40]
    return x[:, None], y, "stuck sensor"


def log_scale(rng):
    x = np.geomspace(1, 1e4, 50)
    return x[:, None], np.log(x) + rng.normal(0, 0.1, 50) + 3 * (np.arange(50) == 20), "log scale"


def time_and_covariate(rng):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90), "load": rng.standard_normal(90)})
    y = np.tanh(X["load"]) + np.cumsum(rng.normal(0, 0.2, 90)) + rng.normal(0, 0.1, 90) + 5 * (np.arange(90) == 30)
    return X, y, "; plus smooth"


@pytest.mark.parametrize("data", [stuck, log_scale, time_and_covariate])
def test_posterior_agrees_with_the_fit_and_both_can_be_saved(data, tmp_path):
    X, y, words = data(np.random.default_rng(0))
    model = RobustRegressor().fit(X, y)
    assert words in model.summary()
    posterior = model.sample(draws=60, tune=60, chains=2, random_state=0, cores=1)
    assert posterior.outliers_.tolist() == model.outliers_.tolist()
    mean, sd = model.predict(X, return_std=True)
    assert np.all(np.abs(posterior.predict(X) - mean) < sd)
    assert len(model.to_pymc().coords["row"]) == len(y) - len(model.fit_.stuck)
    for fitted in (model, posterior):
        fitted.save(tmp_path / "fit.nc")
        assert load(tmp_path / "fit.nc").report().table.equals(fitted.report().table)
