"""The report's tables: rows, flags, their order, and events."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesreg.reports import CombinedReport, Findings, Report
from bayesreg.reports.flags import DOUBTFUL, flag

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def test_the_table_keeps_every_row_under_its_label(findings):
    inputs = pd.DataFrame({"x": [3.0, 1, 2, 0]}, pd.MultiIndex.from_arrays([list("aabb"), [1, 1, 2, 1]]))
    table = Report(findings(inputs, {1: -2}, blank=[2], extra={"outlier_proba_ess": [5, 6, 7, 8]})).table
    pd.testing.assert_index_equal(table.index, inputs.index)
    assert table["outlier"].tolist() == [False, True, False, False]
    assert table["used"].tolist() == [True, True, False, True]
    assert table["residual"].iloc[1] == pytest.approx(-2) and np.isfinite(table["fitted"]).all()
    assert table["outlier_proba_ess"].tolist() == [5, 6, 7, 8]


def test_suspects_come_by_probability_and_certainties_by_size(findings):
    proba = [0, 1, 1 - 1e-12, 0.7, 1, 0.9, 0.5]
    suspects = Report(findings(7, {1: 2, 2: -50, 3: 900, 4: 5, 5: 1}, proba=proba)).suspects
    assert suspects.index.tolist() == [2, 4, 1, 5, 3]
    assert suspects["direction"].tolist() == ["below", *["above"] * 4]


def test_expected_errors(findings):
    report = Report(findings(5, proba=[1, 0.8, 0.3, np.nan, 0.1]))
    assert (report.expected_false_flags, report.expected_missed) == pytest.approx((0.2, 0.4))
    assert report.with_fdr(0.01).flagged.sum() == 1 and report.with_fdr(0.35).flagged.sum() == 3


@quick
@given(st.lists(st.floats(0, 1), max_size=8, unique=True), st.floats(0.01, 0.6))
def test_fdr_flags_as_many_rows_as_any_set_could(proba, fdr):
    proba = np.array(proba)
    sets = itertools.chain(*(itertools.combinations(proba[proba >= DOUBTFUL], n) for n in range(9)))
    most = max(len(one) for one in sets if len(one) - sum(one) <= fdr * len(one) - 1e-12 or not one)
    flagged = flag(proba, fdr)
    assert flagged.sum() >= most and np.sum(1 - proba[flagged]) <= fdr * flagged.sum() + 1e-12


def test_fdr_treats_equal_rows_alike():
    assert flag(np.array([1, 0.8, 0.8, np.nan]), 0.11).tolist() == [True, False, False, False]


@pytest.mark.parametrize("fdr", [0, 1, 5, np.nan, "5%"])
def test_an_impossible_fdr(findings, fdr):
    with pytest.raises(ValueError, match="between 0 and 1"):
        Report(findings(), fdr)


def test_findings_of_the_wrong_length():
    with pytest.raises(ValueError, match="outlier_proba has shape"):
        Findings(inputs=pd.DataFrame({"x": [1, 2]}), outlier_proba=np.zeros(3))


def test_events_follow_time_whatever_the_row_order(findings):
    times = pd.date_range("2020", periods=50, freq="h", tz="Europe/Paris")
    shuffled = np.random.default_rng(0).permutation(50)
    place = np.argsort(shuffled)
    bad = {place[10]: 1, place[11]: 3, place[13]: 2, place[30]: -1}
    events = Report(findings(pd.DataFrame({"t": times[shuffled]}), bad, blank=[place[12]])).events
    assert events[["start", "end", "rows", "direction", "possibly_real"]].to_numpy().tolist() == [
        [times[10], times[13], 3, "above", True],
        [times[30], times[30], 1, "below", False],
    ]
    assert events["size"].tolist() == pytest.approx([3, -1])


def test_a_step_is_one_event_but_chance_neighbours_are_two(findings):
    step = {10: -1, 11: -1, 12: -1, 15: 1, 16: 1, 17: 1}
    events = Report(findings(60, step | {40: 1, 42: 1})).events
    assert events["rows"].tolist() == [6, 1, 1] and events["direction"][0] == "both"


def test_an_event_spans_neither_a_long_pause_nor_two_series(findings):
    times = pd.date_range("2020", periods=20, freq="min")
    paused = pd.DataFrame({"t": times.append(times + pd.Timedelta(days=1))})
    assert Report(findings(paused, {19: 1, 20: 1})).events["rows"].tolist() == [1, 1]
    panel = pd.DataFrame({"t": times.repeat(2), "sensor": ["a", "b"] * 20})
    assert Report(findings(panel, {4: 1, 6: 1, 8: 1, 38: 1, 1: 1})).events["rows"].tolist() == [3, 1, 1]


def test_with_several_inputs_events_follow_the_rows(findings):
    inputs = pd.DataFrame(np.random.default_rng(0).random((6, 3)), list("uvwxyz"))
    assert Report(findings(inputs, {1: 1, 2: 1})).events[["start", "end"]].to_numpy().tolist() == [["v", "w"]]


@quick
@given(st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=1, max_size=40))
def test_each_flagged_row_is_in_exactly_one_event(proba):
    report = Report(Findings(inputs=pd.DataFrame({"x": range(len(proba))}), outlier_proba=np.array(proba)))
    inside = np.zeros(len(proba), int)
    for event in report.events.itertuples():
        inside[event.start : event.end + 1] += 1
        assert report.flagged[event.start : event.end + 1].sum() == event.rows
    assert np.all(inside[report.flagged] == 1)


def test_a_pickled_report_makes_the_same_page_without_its_model(findings):
    report = Report(findings(30, {4: 1}))
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()


def test_notes_go_on_a_copy(findings):
    report = Report(findings(notes=["First."]))
    assert report.with_notes(["Second."]).findings.notes == ("First.", "Second.")
    assert report.findings.notes == ["First."]


def test_groups_are_ranked_together(findings):
    reports = {("a", 1): Report(findings(20, {3: 1})), ("b", 2): Report(findings(30, {5: 4, 6: 0.8}))}
    combined = CombinedReport(reports, {("c", 3): "too few rows"})
    assert list(combined.suspects["group"].items()) == [(5, ("b", 2)), (3, ("a", 1)), (6, ("b", 2))]
    assert combined.groups["flagged"].to_dict() == {("b", 2): 2, ("a", 1): 1}
    assert len(combined.table) == 50 and combined.events["rows"].tolist() == [1, 2]


def test_tables_need_no_matplotlib():
    code = (
        "import sys, pandas as pd; from bayesreg.reports import Findings, Report;"
        "report = Report(Findings(inputs=pd.DataFrame({'x': [1, 2]}), outlier_proba=[0.0, 1.0]));"
        "report.table, report.suspects, report.events; assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
