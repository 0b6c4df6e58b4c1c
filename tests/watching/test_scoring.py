"""New rows are judged together, and with the end of the history."""

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustRegressor
from bayesreg.estimators.scoring import scores_of
from bayesreg.inputs.table import read_scored


def flagged(model, X, y):
    return np.flatnonzero(model.predict_outlier_proba(X, y) > 0.5).tolist()


def warnings_of(model, X, y):
    return " ".join(model.report(X, y).findings.warnings)


def test_spikes_runs_and_frozen_values_are_found(case):
    y = case.y.copy()
    y[40] += 2.5
    y[5:13] -= 5
    y[21:31] = y[20]
    assert flagged(case.model, case.X, y) == [*range(5, 13), *range(21, 31), 40]
    order = np.random.default_rng(0).permutation(len(y))
    proba = case.model.predict_outlier_proba(case.X, y)
    assert case.model.predict_outlier_proba(case.X.iloc[order], y[order]) == pytest.approx(proba[order], abs=0.01)


def test_ordinary_rows_raise_nothing(case):
    report = case.model.report(case.X, case.y)
    assert not report.table[["outlier", "outside_range"]].any(axis=None)
    assert not report.findings.warnings


def test_a_spike_within_the_forecasts_range_is_found(walk):
    X, y = walk.X + pd.Timedelta(days=100), walk.y.copy()
    y[20] += 2.5
    assert walk.model.predict_outlier_proba(X[20:21], y[20:21]) < 0.5
    assert flagged(walk.model, X, y) == [20]


def test_a_value_that_froze_in_the_history_is_still_frozen(case):
    y = np.r_[np.full(10, case.model.table_.y[-1]), case.y[10:]]
    assert flagged(case.model, case.X, y) == list(range(10))


def test_training_rows_keep_their_verdicts(case):
    table = case.model.table_
    np.testing.assert_array_equal(case.model.predict_outlier_proba(table.inputs, table.y), case.model.outlier_proba_)
    X, y = pd.concat([table.inputs[290:], case.X]), np.r_[table.y[290:], case.y]
    assert 10 in flagged(case.model, X, y)


def test_other_values_for_times_in_the_history_are_judged_against_it(case):
    table = case.model.table_
    assert flagged(case.model, table.inputs[150:200], table.y[150:200] + 5) == list(range(50))
    assert flagged(case.model, table.inputs[100:101], table.y[100:101] - 4) == []


def test_drift_is_stated(case):
    assert "drifted" in warnings_of(case.model, case.X, case.y + np.random.default_rng(0).normal(0, 0.8, len(case.y)))
    assert "drifted" in warnings_of(case.model, case.X, case.y + 0.15 * np.arange(len(case.y)) ** 1.2)


def test_scores_hold_the_sites_and_events_of_the_new_rows(walk):
    y = walk.y.copy()
    y[0], y[5:13], y[30] = np.nan, y[5:13] - 5, y[30] + 30
    scores = scores_of(walk.model, read_scored(walk.model, walk.model.table_.encoder, walk.X, y))
    assert np.isnan(scores.proba[0])
    assert np.flatnonzero(scores.fit.events.in_run[scores.positions]).tolist() == list(range(5, 13))
    assert scores.fit.sites.proba[scores.positions[30]] > 0.99


def test_each_series_of_a_panel_is_judged_along_its_own_rows():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=170)
    X = pd.DataFrame({"day": np.tile(days, 4), "site": np.repeat(list("abcd"), len(days))})
    y = (np.cumsum(rng.normal(0, 0.3, (4, len(days))), axis=1) + rng.normal(0, 0.1, (4, len(days)))).ravel()
    y[[165, 505, 670]] += 4
    old = (X["day"] < days[150]) & (X["site"] != "d")
    model = RobustRegressor().fit(X[old], y[old])
    assert X.index[~old][flagged(model, X[~old], y[~old])].tolist() == [165, 505, 670]
    assert "new level d" in model.update(X[~old], y[~old]).update_.relearned
    assert model.row_labels_[model.outliers_].tolist() == [165, 505, 670]


def test_a_tables_rows_are_judged_one_by_one():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(120, 2))
    y = X @ [2.0, -1.0] + rng.normal(0, 0.05, 120) + (np.arange(120) % 25 == 5)
    model = RobustRegressor().fit(X[:100], y[:100])
    alone = [model.predict_outlier_proba(X[[row]], y[[row]])[0] for row in range(100, 120)]
    assert model.predict_outlier_proba(X[100:], y[100:]) == pytest.approx(alone)
    assert model.outside_range([[0.5, 2.0]]).all()
    model.update(X[90:], y[90:])
    assert np.flatnonzero(model.outliers_).tolist() == [5, 30, 55, 80, 105]
    assert (model.update_.added, model.update_.repeated, model.update_.relearned) == (20, 10, "")


def test_a_lone_row_far_ahead_is_not_judged_by_a_curve_that_cannot_reach_it(case):
    later = case.X[:1] + pd.Timedelta(hours=2 * len(case.model.outliers_))
    assert flagged(case.model, later, case.y[:1] + 1.5) == []
    assert case.model.update(later, case.y[:1] + 1.5).predict(later) == pytest.approx(case.y[0] + 1.5, abs=0.7)


def test_a_report_names_and_mends_faults_by_the_curve_through_the_new_rows(walk):
    X, clean, forecast = walk.X + pd.Timedelta(days=30), walk.y + 6, walk.model.predict(walk.X)
    y = clean.copy()
    y[5:13], y[21:31], y[40] = y[5:13] - 5, y[20], y[40] + 2.5
    table = walk.model.report(X, y).table
    assert table["fault"].iloc[[8, 25, 40]].tolist() == ["shift", "stuck", "spike"]
    assert table["cleaned"].iloc[40] == pytest.approx(clean[40], abs=0.7)
    np.testing.assert_array_equal(walk.model.predict(walk.X), forecast)
