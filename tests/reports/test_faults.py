"""Each fault's name and cleaned value, in the table and on the page."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from bayesreg import RobustRegressor
from bayesreg.estimators import digits
from bayesreg.estimators.misfit import MISFIT
from bayesreg.kernels import Gaussian, Linear
from bayesreg.noise import Mixture, StudentT
from bayesreg.reports import CombinedReport, Report

FAULTS = ["decimal", "decimal", "sign", "code", "code", "spike", ""]
MODELS = [
    {},
    {"response": "log"},
    {"kernel": Linear()},
    {"kernel": Linear(), "noise": Mixture()},
    {"noise": StudentT()},
]


def table(seed, rows=150):
    """Inputs, the true y, and y with the `FAULTS` in its first rows. The last of those is blank."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 5, rows), "b": rng.normal(size=rows)})
    truth = (120 + 3 * X["a"] + 2 * X["b"] + rng.normal(size=rows)).round(1).to_numpy()
    y = truth.copy()
    y[:7] = [y[0] * 10, y[1] / 100, -y[2], 9999, 0, y[5] + 25, np.nan]
    return X, truth, y


def section(report, name):
    return " ".join(BeautifulSoup(report.to_html(), "html.parser").select_one(f"#{name}").text.split())


@pytest.mark.parametrize("arguments", MODELS, ids=str)
def test_faults_are_named_and_cleaned_in_fitted_and_new_rows(arguments):
    X, _, y = table(0)
    model, given = RobustRegressor(**arguments).fit(X, y), y.copy()
    for (_, truth, observed), report in ((table(0), model.report()), (table(1), model.report(*table(1)[::2]))):
        found = report.table
        assert list(found["fault"][:7]) == FAULTS and list(found["fault"] != "") == list(found["outlier"])
        assert list(found["cleaned"][:3]) == list(truth[:3])
        assert list(found["cleaned"][3:7]) == list(found["fitted"][3:7])
        good = ~found["outlier"] & ~np.isnan(observed)
        assert list(found["cleaned"][good]) == list(observed[good])
    np.testing.assert_array_equal(y, given)


@pytest.mark.parametrize("arguments", [{}, {"kernel": Gaussian(scale=40.0), "noise": Mixture()}], ids=str)
def test_runs_are_named(arguments):
    t = np.arange(400.0)
    y = 20 + 3 * np.sin(t / 30) + np.random.default_rng(0).normal(0, 0.1, 400)
    y[50:60] += 6
    y[180:200] = y[179]
    y[300:306] *= 10
    faults = RobustRegressor(**arguments).fit(t[:, None], y).report().table["fault"]
    assert [set(faults[rows]) for rows in (slice(50, 60), slice(190, 200), slice(300, 306))] == [
        {"shift"},
        {"stuck"},
        {"decimal"},
    ]


def test_digits_tell_a_slip_from_a_spike():
    good = np.random.default_rng(0).uniform(10, 20, 200).round(1)
    exact, stray, finer = digits.slip_odds(np.array([125.0, 127.3, 1.25]), np.array([0.1, 0.1, 10.0]), good)
    assert exact > 3 and stray < 0.01 and finer > 10


def test_the_page_groups_alike_faults_and_folds_the_symbols_away():
    X, truth, y = table(0)
    y[0], y[20] = 1250.0, 10 * truth[20]
    X.loc[0] = [1.0, 1.0]
    report = RobustRegressor().fit(X, y).report()
    told = section(report, "faults")
    assert "2 rows are 10 times too large" in told and "with a slipped point" in told and "100 times too small" in told
    assert "flipped sign" in section(report, "suspects")
    model = BeautifulSoup(report.to_html(), "html.parser").select_one("#model")
    assert "beta1" in model.details.extract().text and "beta1" not in model.text


def test_known_verdicts_stand():
    X, _, y = table(0)
    known = pd.Series([None] * len(y), dtype=object)
    known[[5, 30]] = [False, True]
    report = RobustRegressor().fit(X, y, known=known).report()
    assert list(report.table["fault"][[5, 30]]) == ["", "spike"] and report.table["cleaned"][5] == y[5]
    assert "You marked 1 row as bad and 1 as good" in section(report, "answer")


def test_a_model_that_may_not_fit_promises_no_count_of_false_flags():
    model = RobustRegressor().fit(*table(0)[::2])
    model.warnings_ = (f"{MISFIT}: every Sunday is flagged.",)
    assert "every Sunday" in model.summary().splitlines()[0] and "false flags" not in repr(model.report())
    for report in (model.report(), CombinedReport({"a": model.report()})):
        assert "every Sunday" in section(report, "answer") and "Expected number" not in section(report, "answer")


def test_a_long_series_puts_its_events_first(findings):
    found = findings(pd.DataFrame({"t": pd.date_range("2024", periods=3000, freq="h")}), {9: 2, 700: 3, 701: 3})
    page = BeautifulSoup(Report(replace(found, fault=np.full(3000, "spike"))).to_html(), "html.parser")
    order = [part["id"] for part in page.select("section")]
    assert order.index("events") < order.index("suspects") and page.select("#events img")
    assert "2 events. The largest runs from 2024-01-30 04:00" in page.select_one("#answer").text


def test_the_ranges_of_a_wandering_series_hold_nine_rows_in_ten_and_no_close_call():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 1, 1500) * np.exp(np.sin(np.arange(1500) / 40))) + rng.normal(0, 0.01, 1500)
    y[25::50] += rng.uniform(2, 8, 30)
    table = RobustRegressor().fit(np.arange(1500)[:, None], y).report().table
    inside, proba = table["observed"].between(table["lower"], table["upper"]), table["outlier_proba"]
    assert inside[proba < 0.1].mean() == pytest.approx(0.9, abs=0.04)
    assert proba.between(0.2, 0.8).any() and not inside[proba > 0.2].any()
