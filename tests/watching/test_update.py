"""`update` takes rows in once each, revises recent verdicts, and relearns when it must."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from bayesreg import RobustRegressor, load
from bayesreg.kernels import Additive, Levels, Linear, Slope
from bayesreg.noise import Mixture


def test_the_model_covers_the_old_rows_and_then_the_new(case, tmp_path):
    model, size, y = case.model, len(case.model.outliers_), case.y.copy()
    y[30] += 3
    width = np.ptp(model.predict_interval(case.X[-1:], kind="curve"))
    assert model.update(case.X[:24], y[:24]) is model
    model.save(tmp_path / "fit.nc")
    model = load(tmp_path / "fit.nc").update(case.X[24:], y[24:])
    assert np.flatnonzero(model.outliers_).tolist() == [100, 300, size + 30]
    assert model.row_labels_.equals(pd.RangeIndex(size + len(y)))
    assert np.ptp(model.predict_interval(case.X[-1:], kind="curve")) < width
    assert np.std(model.predict(case.X) - case.y) < 0.25
    assert not model.update_.relearned and "24 rows added" in model.summary()
    assert model.report().table["outlier"].sum() == 3


def test_rows_are_never_counted_twice(case):
    y = np.where(np.arange(len(case.y)) == 3, np.nan, case.y)
    once = copy.deepcopy(case.model).update(case.X, y)
    model = case.model.update(case.X[20:], y[20:]).update(pd.concat([case.X[:30], case.X[:2]]), np.r_[y[:30], y[:2]])
    assert (model.update_.added, model.update_.repeated) == (20, 12)
    assert model.update(case.X, y).update_.added == 0
    assert len(model.outliers_) == len(once.outliers_)
    assert model.predict_interval(case.X) == pytest.approx(once.predict_interval(case.X), abs=0.03)


@pytest.mark.parametrize("lasts", [True, False])
def test_tomorrow_tells_a_spike_from_a_shift(case, lasts):
    y, newest = case.y.copy(), len(case.model.outliers_) + 4
    y[4 : None if lasts else 5] += 4
    assert case.model.update(case.X[:5], y[:5]).outliers_[newest]
    assert case.model.update(case.X[5:], y[5:]).outliers_[newest:].sum() == (not lasts)
    assert (newest in case.model.update_.revised) == lasts
    assert case.model.predict(case.X[-1:]) == pytest.approx(y[-1], abs=0.7)


def test_a_level_that_comes_back_was_a_run_of_faults(case):
    y, size = case.y.copy(), len(case.model.outliers_)
    y[4:30] += 6
    case.model.update(case.X[:24], y[:24]).update(case.X[24:], y[24:])
    assert np.flatnonzero(case.model.outliers_[size:]).tolist() == list(range(4, 30))


def test_a_correction_replaces_its_row(case):
    model, table = case.model, case.model.table_
    model.update(table.inputs[100:101], table.y[100:101] - 4)
    model.update(table.inputs[200:201], table.y[200:201], known=[True]).update(table.inputs[200:201], table.y[200:201])
    assert np.flatnonzero(model.outliers_).tolist() == [200, 300]
    assert len(model.outliers_) == len(model.fit_.proba) == len(table.y)


def test_limits_and_known_rows_are_heeded(walk):
    y, rows = walk.y.copy(), np.arange(len(walk.y))
    y[[5, 15]] += 4
    walk.model.update(walk.X, y, censored=-1 * (rows == 5), known=np.where(rows == 25, 1, np.nan))
    assert np.flatnonzero(walk.model.outliers_[-len(y) :]).tolist() == [15, 25]


def test_it_relearns_after_drift_and_says_so(walk):
    model = walk.model.update(walk.X, walk.y + np.random.default_rng(0).normal(0, 1.0, len(walk.y)))
    assert "relearned, because the data had drifted" in model.summary()
    assert not hasattr(model.fit(walk.X, walk.y), "update_")


def test_a_refused_update_changes_nothing(walk):
    before = walk.model.summary()
    with pytest.raises(ValueError, match="without error bars"):
        walk.model.update(walk.X, walk.y, sigma=0.2)
    assert walk.model.summary() == before


@pytest.mark.parametrize("arguments", [{}, {"kernel": Linear(), "noise": Mixture()}], ids=["default", "paper"])
def test_with_error_bars_and_growth(arguments):
    x = np.arange(60.0)[:, None]
    y = x[:, 0] + np.random.default_rng(0).normal(0, 0.1, 60) + 3 * (x[:, 0] == 42)
    model = RobustRegressor(**arguments).fit(x[:40], y[:40], sigma=0.1)
    with pytest.raises(ValueError, match="need sigma"):
        model.update(x[40:], y[40:])
    assert np.flatnonzero(model.update(x[35:45], y[35:45], sigma=0.1).outliers_).tolist() == [42]
    assert model.update(x[45:], y[45:], sigma=0.1).update_.relearned
    np.testing.assert_array_equal(model.outlier_proba_, RobustRegressor(**arguments).fit(x, y, 0.1).outlier_proba_)


def test_true_replicates_are_kept_and_a_resent_block_is_not():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (240, 2)).astype(float)
    y = np.round(X.sum(axis=1) + rng.normal(0, 1, 240))
    model = RobustRegressor().fit(X[:200], y[:200]).update(X[200:220], y[200:220])
    assert model.update_.added == 20
    assert model.update(X[210:], y[210:]).update_.added == 20


def test_a_constant_history_does_not_turn_into_a_fault():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=283)})
    model = RobustRegressor().fit(X[:280], np.ones(280)).update(X[280:], [1.0, 2.0, 1.0])
    assert np.flatnonzero(model.outliers_).tolist() == [281]


def test_a_panel_without_a_walk_keeps_its_groups_after_a_run():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=120)
    X = pd.DataFrame({"t": np.repeat(days, 3), "g": np.tile(list("abc"), 120)})
    y = np.tile([0.0, 5.0, 9.0], 120) + 0.01 * np.repeat(np.arange(120), 3) + rng.normal(0, 0.1, 360)
    y[304:322:3] += 4
    y[333::3] = y[330]
    model = RobustRegressor(Additive([Levels("g"), Slope("t")])).fit(X[:300], y[:300]).update(X[300:330], y[300:330])
    assert model.outliers_[304:322:3].all() and not model.update_.relearned
    assert model.predict_outlier_proba(X[330:], y[330:])[3::3].min() > 0.5


def test_a_posteriors_report_on_new_readings_has_one_curve():
    rng, X = np.random.default_rng(0), pd.DataFrame({"t": pd.date_range("2024-01-01", periods=260, freq="h")})
    y = np.cumsum(rng.normal(0, 0.4, 260)) + rng.normal(0, 0.1, 260) + 8 * (np.arange(260) == 240)
    model = RobustRegressor().fit(X[:200], y[:200])
    with pytest.warns(ConvergenceWarning):
        posterior = model.sample(8, 1, 0, tune=5)
    drawn, fitted = (one.report(X[200:], y[200:]).table for one in (posterior, model))
    pd.testing.assert_frame_equal(drawn[["cleaned", "lower"]], fitted[["cleaned", "lower"]])
