from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from bayesreg.model.response import Response
from bayesreg.reports import Negatives, Report, plots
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
