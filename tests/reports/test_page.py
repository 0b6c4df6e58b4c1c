"""The page: what it says, what it survives, and how a browser shows it."""

import base64
import datetime as dt
import os
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib import image, rc_context

from bayesreg.reports import CombinedReport, Findings, Negatives, Report
from bayesreg.reports.figures import pictures
from bayesreg.reports.listings import row_listing
from bayesreg.reports.page import answer
from bayesreg.reports.wording import measured, percent

pytestmark = pytest.mark.filterwarnings("error")


def parsed(report):
    return BeautifulSoup(report.to_html(), "html.parser")


def cells(page, section):
    return [[cell.text for cell in line.select("td")] for line in page.select(f"#{section} tbody tr")]


def text(page, section):
    return " ".join(page.select_one(f"#{section}").text.split())


def test_it_opens_with_the_answer_and_lists_the_rest(findings):
    inputs = pd.DataFrame({"x": np.arange(40.0)}, pd.Index([f"S{i}" for i in range(40)], name="sample"))
    negatives = Negatives(pd.DataFrame({"x": [5.0, 9.0]}), np.array([0.6, 4.0]), np.ones(2), np.array([True, False]))
    found = findings(
        inputs,
        {0: 3, 1: 2, 30: -0.35},
        blank=[9],
        negatives=negatives,
        facts=[("Shape", "smooth")],
        warnings=["It did not converge."],
        outlier_counts=np.array([2, 3, 3, 4] * 10),
        diagnostics=["The chains agree."],
        extra={"outlier_proba_mcse": np.full(40, 0.012), "outside_range": np.arange(40) == 0},
    )
    page = parsed(Report(found))
    assert page.h1.text == "3 of 39 rows are suspect"
    for phrase in ("S0, S1 and S30", "99% sure of 2", "suspect): about 0.3", "between 2 and 4", "did not converge"):
        assert phrase in text(page, "answer")
    first = ["S0", "0", "3.00", "−0.16 to 0.16", "+3.00", "▲ too high", ">99.9%", "±1.2%", "yes"]
    assert cells(page, "suspects")[0] == first
    assert cells(page, "events") == [["0", "1", "2", "+3.00", "▲ too high", "possibly real"]]
    assert cells(page, "negatives") == [["0", "5", "0.6", "1"]]
    assert cells(page, "unused") == [["S9", "9", "y", "0.91"]]
    assert "smooth" in text(page, "model") and "The chains agree." in text(page, "sampling")


def test_users_text_stays_text(findings):
    odd = "<b>$\\frac{$ & 温\x01"
    inputs = pd.DataFrame({odd: [odd, "_b"] * 10, "</title>": np.arange(20.0)}, [odd] * 20)
    report = Report(findings(inputs, {2: 1}, y_name=odd, facts=[(odd, odd)], notes=[odd], warnings=[odd]))
    for page in (parsed(report), parsed(CombinedReport({odd: report}, {"</td>": odd}, by=odd))):
        assert not page.select("td b, th b, dd b, li b, b b, script") and odd[:-1] in cells(page, "suspects")[0][0]
        assert not page.select("[href], link") and all(img["src"].startswith("data:") for img in page.select("img"))
        svg = ElementTree.fromstring(base64.b64decode(page.img["src"].partition(",")[2]))
        assert odd[:-1] in [words.strip() for words in svg.itertext()]


RNG = np.random.default_rng(0)
AWKWARD = {
    "dates as text": {"t": [f"2020-01-{day:02}" for day in range(1, 25)]},
    "periods and durations": {"p": pd.period_range("2020", periods=24, freq="M"), "d": pd.to_timedelta(range(24), "h")},
    "old dates": {"t": [dt.date(1500 + 10 * i, 1, 1) for i in range(24)]},
    "placeholder dates": {"t": [dt.date(1, 1, 1), *[dt.date(2020, 1, 1)] * 22, dt.date(9999, 12, 31)]},
    "one category": {"c": pd.Categorical(["b", None, "a"] * 8, ["b", "unused", "a"])},
    "constants": {"a": np.ones(24), "t": pd.to_datetime(["2020"] * 24)},
    "nullable": {"i": pd.array([None, *range(23)], "Int64"), "b": [True, False] * 12, "x": 1e9 + RNG.random(24)},
}


@pytest.mark.parametrize("columns", AWKWARD.values(), ids=AWKWARD)
def test_any_kind_of_input(findings, columns):
    page = parsed(Report(findings(pd.DataFrame(columns), {5: 2})))
    assert cells(page, "suspects")[0][0] == "5" and page.select("#picture img")


def test_models_that_know_less(findings):
    inputs, proba = pd.DataFrame(RNG.random((4, 2))), np.array([0, 0.9, 0, 0])
    labels = Findings(inputs=inputs, outlier_proba=proba, y=np.array(list("abab")), fitted=np.array(list("aaab")))
    assert cells(parsed(Report(labels)), "suspects")[0][-3:] == ["b", "a", "90%"]
    assert cells(parsed(Report(Findings(inputs=inputs[[]], outlier_proba=proba))), "suspects") == [["1", "90%"]]
    bare = parsed(Report(findings(20, {0: 2}, lower=None, upper=None, predict=None, size=None)))
    assert "Expected range" not in bare.text and cells(bare, "suspects")[0][-2] == "▲ too high"


def test_nothing_to_report(findings):
    assert parsed(Report(findings())).h1.text == "None of the 60 rows is suspect"
    assert parsed(Report(findings(3, blank=[0, 1, 2]))).h1.text == "No row could be judged"
    assert cells(parsed(CombinedReport({}, {"a": "too few rows"})), "failures") == [["a", "too few rows"]]


def test_a_million_rows_stay_under_five_megabytes(findings):
    rows = 1_000_000
    bad = dict(zip(RNG.choice(rows, 100_000).tolist(), RNG.normal(0, 3, 100_000), strict=True))
    report = Report(findings(pd.DataFrame({"t": pd.date_range("2020", periods=rows, freq="min")}), bad))
    html = report.to_html()
    assert len(html.encode()) < 5e6 and f"lists 500 of {report.flagged.sum():,}" in html


def test_thousands_of_groups_make_one_page(findings):
    quiet = Report(findings(10, notes=["Shared."]))
    reports = dict.fromkeys(range(2000), quiet) | {"bad": Report(findings(10, {4: 2}, warnings=["Unsettled."]))}
    page = parsed(CombinedReport(reports, {"short": "too few rows"}))
    assert page.h1.text == "1 of 20,010 rows is suspect" and "bad: Unsettled." in text(page, "answer")
    assert cells(page, "suspects")[0][:2] == ["bad", "4"] and cells(page, "groups")[0][:4] == ["bad", "10", "0", "1"]
    assert text(page, "notes").count("Shared.") == 1


def test_the_users_matplotlib_settings_change_nothing(findings):
    report = Report(findings())
    with rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        styled = report.to_html()
    assert styled == report.to_html() == BeautifulSoup(report._repr_html_(), "html.parser").iframe["srcdoc"]


def test_it_is_saved_only_as_html(findings, tmp_path):
    with pytest.raises(ValueError, match="must end in .html"):
        Report(findings()).save(tmp_path / "data.csv")


def test_numbers_show_the_digits_that_matter():
    shown = [measured(*pair) for pair in [(1e9 + 0.25, 0.1), (-1e-5, 1), (12345.6, 500), (1.23456e-12, 1e-14)]]
    assert shown == ["1,000,000,000.25", "0.0", "12,346", "1.235e−12"]
    assert [percent(proba) for proba in (1.0, 0.996, 0.5, 0.0)] == [">99.9%", "99.6%", "50%", "<1%"]


def test_chromium_shows_the_page_offline(findings, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("No Chromium on PATH, so the page was not tested in a browser.")
    page = Report(findings(60, {5: 1, 30: -1})).save(tmp_path / "report.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += "--disable-component-update --disable-sync --window-size=1100,1000 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    places = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}", page.as_uri()]
    run = subprocess.run([browser, *flags.split(), *places], capture_output=True, text=True, timeout=120, check=True)
    assert "2 of 60 rows are suspect" in run.stdout
    pixels = image.imread(tmp_path / "page.png")[..., :3] * 255
    for colour, least in (([0xDC, 0xEB, 0xF7], 5000), ([0x8D, 0xBB, 0xE3], 2000), ([0x7A, 0, 0x19], 30)):
        assert np.sum(np.abs(pixels - colour).max(axis=-1) < 3) > least  # both bands and the suspects were painted


@pytest.mark.parametrize("name, words", [(None, "row 25"), ("row", "row 25"), ("id", "id 25")])
def test_a_numbered_row_is_named_with_its_series_and_time(findings, name, words):
    inputs = pd.DataFrame({"site": np.repeat(list("abcd"), 10), "year": np.tile(np.arange(1990, 2000), 4)})
    assert f"It is {words} (c, 1995)." in answer(Report(findings(inputs.rename_axis(name), {25: 3})))


def test_a_close_call_inside_its_range_is_not_called_too_high(findings):
    listing = row_listing(Report(findings(9, {2: 0.05, 5: 0.3}, proba=np.full(9, 0.2))), np.array([2, 5]), 9)
    assert listing.columns[-2].cells == ["within the range", "▲ too high"]


def test_a_level_that_passes_through_the_rows_gets_no_picture_of_residuals(findings):
    found = findings(pd.DataFrame({"day": pd.date_range("2024", periods=30), "heat": np.arange(30) % 7}))
    assert len(list(pictures(Report(replace(found, y=found.fitted + 0.001))))) == 1


def test_a_row_that_the_curve_followed_is_off_by_its_distance_from_the_expected_range(findings):
    found = findings(60, {20: 3.0})
    followed = replace(found, fitted=np.where(np.arange(60) == 20, found.y + 0.01, found.fitted))
    cells = {column.title: column.cells[0] for column in row_listing(Report(followed), np.array([20]), 1).columns}
    assert float(cells["Off by"]) == pytest.approx(3.0, abs=0.05) and "high" in cells["Direction"]
