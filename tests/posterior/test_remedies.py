"""Chains that go on until the checks pass, and that shorten their steps where they diverge."""

import numpy as np
import pytest
import xarray as xr

from bayesreg import RobustRegressor
from bayesreg.kernels import Additive, Walk
from bayesreg.posterior import nuts, sampling

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.1, 40)) + rng.normal(0, 0.1, 40) + 3 * (np.arange(40) == 20)
    return RobustRegressor(Additive([Walk(0)])).fit(np.arange(40.0)[:, None], y)


@pytest.fixture(autouse=True)
def short_runs_are_remedied(monkeypatch):
    monkeypatch.setattr(sampling, "TRIAL", 0)
    monkeypatch.setattr(sampling, "MAX_THIN", 4)


def test_a_chain_that_goes_on_is_one_that_was_thinned_from_the_start(model, monkeypatch):
    monkeypatch.setattr(sampling.Settings, "stretch", lambda *_: 3)
    monkeypatch.setattr(sampling.diagnostics, "LEAST_ESS", 20)
    monkeypatch.setattr(sampling.diagnostics, "MAX_RHAT", 0.5)
    continued, thinned, first = (model.sample(16, 1, 0, tune=20, target_accept=0.9, thin=own) for own in (None, 4, 1))
    assert "4 sweeps apart" in repr(continued) and not continued.converged_
    for group, name in (("posterior", "noise_sd"), ("outliers", "n_outliers"), ("rows", "f"), ("log_likelihood", "y")):
        xr.testing.assert_allclose(continued.idata[group][name], thinned.idata[group][name])
    ours, late, early = (one.idata["rows"]["outlier_proba"].values[0] for one in (continued, thinned, first))
    assert ours[-1] == pytest.approx(late[-1], abs=1e-6) and ours[0] == pytest.approx(early[:4].mean(axis=0), abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"target_accept": 0.8}])
def test_a_divergence_is_never_thinned_away_but_shorter_steps_begin_again(model, options, monkeypatch):
    step, sizes = nuts.Nuts.__call__, []

    def diverging_once(self, *given):
        x, stats = step(self, *given)
        if self.size == 6 and self.count > self.tune:
            sizes.append(stats["step_size"])
            stats["diverging"] = len(sizes) == 3
        return x, stats

    monkeypatch.setattr(nuts.Nuts, "__call__", diverging_once)
    monkeypatch.setattr(sampling.diagnostics, "LEAST_ESS", 1)
    monkeypatch.setattr(sampling.diagnostics, "MAX_RHAT", 0.5)
    stats = model.sample(8, 1, 0, tune=20, **options).idata["sample_stats"]
    assert len(sizes) == (32 if options else 35) and stats["walk_diverging"].sum() == bool(options)
    assert stats["walk_step_size"].values == pytest.approx(sizes[0] * (1 if options else nuts.SHORTER))
