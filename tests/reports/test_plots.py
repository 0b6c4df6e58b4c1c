from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from bayesreg.model.response import Response
from bayesreg.reports import Cycle, Negatives, Report, plots
from bayesreg.reports.marks import PROBABILITY


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax):
    return {artist.get_label(): artist for artist in (*ax.collections, *ax.lines)}


def test_the_curve_has_both_bands_and_every_row(findings, ax):
    report = Report(findings(40, {3: 1, 20: -9999}))
    assert report.plot(ax) is ax
    parts = drawn(ax)
    assert {"Where 90% of good rows fall", "Where the curve lies (90% sure)"} <= set(parts)
    x, y = parts["Fitted curve"].get_data()
    np.testing.assert_allclose(y, np.sin(x / 2), atol=1e-12)
    assert [len(parts[kind].get_offsets()) for kind in ("Row", "Suspect row", "Off the scale, below")] == [38, 1, 1]
    assert ax.get_ylim()[0] > -2


def test_probability_can_be_read_from_lightness_alone():
    luminance = PROBABILITY(np.linspace(0, 1, 21))[:, :3] ** 2.2 @ [0.2126, 0.7152, 0.0722]
    assert np.all(np.diff(luminance) < 0)


def test_negative_examples_are_drawn_even_beyond_the_data(findings, ax):
    negatives = Negatives(pd.DataFrame({"x": [5.0, 14.0]}), np.array([0.6, 4.0]), np.ones(2), np.array([True, False]))
    parts = drawn(plots.plot_curve(Report(findings(negatives=negatives)), ax))
    assert parts["Negative example, overruled"].get_xydata().tolist() == [[5, 0.6]]
    assert parts["Fitted curve"].get_xdata().max() == 14 and ax.get_ylim()[1] > 5


def test_an_effect_holds_the_other_inputs_at_their_medians(findings, ax):
    inputs = pd.DataFrame({name: np.random.default_rng(i).permutation(41) / 40 for i, name in enumerate("abc")})
    x, y = drawn(plots.plot_effect(Report(findings(inputs)), "b", ax))["Fitted curve"].get_data()
    np.testing.assert_allclose(y, np.sin(5 * x) + 2 * np.sin(2.5), atol=1e-12)


def test_the_surface_is_the_right_way_round(findings, ax):
    report = Report(findings(pd.DataFrame({"a": np.linspace(0, 1, 30), "b": ["u", "v", "w"] * 10})))
    surface = report.sketch.surface
    np.testing.assert_allclose(surface.mean, np.sin(5 * surface.across) + np.sin(2.5 * surface.up)[:, None])
    assert [label.get_text() for label in plots.plot_surface(report, ax).get_yticklabels()] == list("uvw")


def test_a_dose_and_a_category_give_a_curve_for_each_level_on_a_log_axis(findings, ax):
    inputs = pd.DataFrame({"dose": np.repeat([0, 1, 3, 10, 30, 100, 300.0], 6), "drug": ["_u", "v"] * 21})
    parts = drawn(Report(findings(inputs)).plot(ax))
    assert {"drug _u", "drug v"} <= set(parts) and ax.get_xlabel() == "dose (log scale)"
    assert 0 in ax.get_xticks() and ax.get_xlim()[0] < 0


def test_time_comes_first_however_many_inputs_there_are(findings, ax):
    inputs = pd.DataFrame({"heat": np.sin(np.arange(50) ** 2), "when": pd.date_range("2024", periods=50)})
    Report(findings(inputs)).plot(ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("when", "y")


def test_a_panels_close_up_shows_one_series(findings, ax):
    inputs = pd.DataFrame({"site": np.repeat(list("abcdefghijkl"), 10), "year": np.tile(np.arange(10.0), 12)})
    report = Report(findings(inputs, {25: 3}))
    (close_up,) = report.close_ups
    assert report.series_name(close_up.position) == "c"
    assert len(drawn(plots.plot_series(report, ax, close_up=close_up))["Row"].get_offsets()) == 9


@pytest.mark.parametrize("name", ["sqrt", "log", "logit"])
def test_y_is_drawn_on_the_responses_scale_with_a_place_for_impossible_values(findings, ax, name):
    found = findings(40, {20: -9999})
    y, fitted = 50 + 40 * found.y, 50 + 40 * found.fitted
    found = replace(found, y=y, fitted=fitted, lower=None, upper=None, predict=None, response=Response.named(name, y))
    parts = drawn(Report(found).plot(ax))
    assert len(parts["Off the scale, below"].get_offsets()) == 1 and len(parts["Row"].get_offsets()) == 39
    assert "scale" in ax.get_ylabel() and -5 < ax.get_ylim()[0] < 10 and len(ax.get_yticks()) >= 3


def test_an_asinh_axis_has_ticks_on_both_sides_of_zero(findings, ax):
    found = findings(40, {})
    y, fitted = np.sinh(8 * found.y), np.sinh(8 * found.fitted)
    Report(
        replace(found, y=y, fitted=fitted, lower=None, upper=None, predict=None, response=Response("asinh", 1.0))
    ).plot(ax)
    assert sorted(ax.get_yticks())[1] < 0 < sorted(ax.get_yticks())[-2]


def test_a_crowd_is_thinned_but_a_lone_row_is_not(findings, ax):
    report = Report(findings(200_000, {777: 1.5}))
    parts = drawn(report.plot(ax))
    assert len(parts["Row"].get_offsets()) < 50_000 and len(parts["Suspect row"].get_offsets()) == 1


def test_close_ups_show_a_long_series_events_and_rows_crushed_by_a_far_input(findings):
    ((low, high, *_),) = Report(findings(5001, {2500: 2, 2501: 2})).close_ups
    assert 4.8 < low < 5 < high < 5.2
    ((low, high, *_),) = Report(findings(pd.DataFrame({"x": [*range(30), 1e6]}))).close_ups
    assert -2 < low < 0 and 29 < high < 31


def test_the_number_of_outliers_sums_to_one(findings, ax):
    plots.plot_outlier_count(Report(findings(outlier_counts=np.array([[2, 3], [3, 3]]))), ax)
    assert [bar.get_height() for bar in ax.patches if bar.get_height()] == [0.25, 0.75]


def test_a_plot_that_does_not_apply_names_one_that_does(findings, ax):
    report = Report(findings())
    with pytest.raises(ValueError, match="two inputs; use plot_curve"):
        plots.plot_surface(report, ax)
    with pytest.raises(ValueError, match="the inputs are x"):
        plots.plot_effect(report, "z", ax)
    with pytest.raises(ValueError, match="posterior"):
        plots.plot_outlier_count(report, ax)


@pytest.mark.parametrize("plot", [plots.plot_curve, plots.plot_observed, plots.plot_residuals])
def test_a_censored_row_is_an_arrow_from_its_limit_and_no_dot(findings, ax, plot):
    parts = drawn(plot(Report(findings(20, {3: 1}, censored=np.r_[-1, -1, 0, 1, np.zeros(16)])), ax))
    kinds = {"Row": 17, "Suspect row": 1, "Below this limit": 2, "Above this limit": 1}
    assert {kind: len(parts[kind].get_offsets()) for kind in kinds} == kinds
    below, above = (parts[f"{side} this limit"].get_paths()[0].vertices[:, 1] for side in ("Below", "Above"))
    assert below.min() < below.max() == 0 == above.min() < above.max()


def test_an_effect_spans_its_input_whatever_is_blank_in_the_others(findings, ax):
    inputs = pd.DataFrame({"a": np.arange(20.0), "b": np.r_[np.arange(10.0), np.full(10, np.nan)], "c": 1.0})
    found = replace(findings(inputs), y=np.zeros(20), fitted=np.zeros(20), outlier_proba=np.zeros(20))
    assert drawn(plots.plot_effect(Report(found), "a", ax))["Fitted curve"].get_xdata().max() == 19


def test_many_levels_are_ranked_by_their_effect(findings, ax):
    report = Report(findings(pd.DataFrame({"town": [f"t{n:02}" for n in range(21)] * 2, "x": np.arange(42.0)})))
    bars = drawn(plots.plot_effect(report, "town", ax, key=False))["Fitted value"].get_segments()
    assert np.all(np.diff([bar[0, 1] for bar in bars]) >= 0) and ax.get_xlabel() == "town (10 of 21 named)"
    assert [ax.get_xticklabels()[end].get_text() for end in (0, -1)] == ["t19", "t06"]


def test_replicated_doses_get_a_curve_for_each_drug_over_its_own_doses(findings, ax):
    inputs = pd.DataFrame({"dose": np.repeat([1.0, 2, 3, 2, 5, 9], 3), "drug": np.repeat(["u", "v"], 9)})
    parts = drawn(Report(findings(inputs, time="dose")).plot(ax))
    assert [parts[f"drug {drug}"].get_xdata()[[0, -1]].tolist() for drug in "uv"] == [[1, 3], [2, 9]]


@pytest.mark.parametrize("ordered, view", [(False, "observed"), (True, "series")])
def test_a_survival_time_makes_no_series(findings, ordered, view):
    inputs = pd.DataFrame(np.random.default_rng(0).uniform(size=(50, 3)), columns=["time", "age", "weight"])
    assert Report(findings(inputs.sort_values("time") if ordered else inputs)).view == view


def test_a_series_line_stops_at_a_long_pause(findings, ax):
    inputs = pd.DataFrame({"hour": np.r_[0:10, 100:110.0], "heat": np.sin(np.arange(20))})
    at = drawn(plots.plot_series(Report(findings(inputs)), ax))["Fitted curve"].get_xdata()
    assert np.flatnonzero(np.isnan(at)).tolist() == [10]


def test_a_season_is_drawn_only_where_there_are_readings(findings, ax):
    week = pd.Series(pd.date_range("2024-01-08", "2024-01-15", periods=29))
    cycles = [Cycle("season (week)", "day", week, np.arange(29.0))]
    report = Report(findings(pd.DataFrame({"day": pd.bdate_range("2024-01-03", periods=30)}), seasons=lambda: cycles))
    np.testing.assert_allclose(plots.plot_season(report, 0, ax).lines[0].get_ydata()[1:], [4, 8, 12, 16])


def test_whole_numbers_get_whole_ticks(findings, ax):
    plots.plot_curve(Report(findings(pd.DataFrame({"law": [0, 1] * 10}))), ax)
    assert not np.any(ax.get_xticks() % 1)


def test_a_close_up_does_not_reach_across_a_long_pause(findings):
    times = pd.Timestamp("2024") + pd.to_timedelta(np.r_[0:600, 5000:5600], "h")
    ((low, high, *_),) = Report(findings(pd.DataFrame({"time": times}), {595: 2})).close_ups
    assert 24 * (high - low) == pytest.approx(64, rel=0.05)
