import csv
import os
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustRegressor, load
from bayesreg.cli import main
from bayesreg.cli.terminal import verdict
from bayesreg.reports import Findings, Report

RESULTS = ["fitted", "lower", "upper", "residual", "outlier_proba", "outlier"]
BAD = [7, 22]


def readings():
    step = np.arange(40)
    y = 1200 + 2 * step + np.random.default_rng(1).normal(0, 0.5, 40) + 30 * np.isin(step, BAD)
    frame = pd.DataFrame({"id": [f"S{n:03}" for n in step], "date": pd.date_range("2024-01-01", periods=40)})
    return frame.assign(y=np.where(step == 30, np.nan, y.round(2)))


def run(*arguments):
    try:
        return main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    readings().to_csv(folder / "in.csv", index=False)
    assert run("report", folder / "in.csv", "--y", "y", "--out", folder / "out") == 0
    return folder


def test_report_writes_the_librarys_answer(clean):
    rows, frame = pd.read_csv(clean / "out/rows.csv"), readings()
    model = RobustRegressor().fit(frame[["date"]], frame["y"])
    assert list(rows.columns[:9]) == ["id", "date", "y", *RESULTS]
    assert list(np.flatnonzero(rows["outlier"])) == BAD
    assert rows["fitted"].notna().all() and not rows["used"][30]
    np.testing.assert_allclose(rows["outlier_proba"], model.outlier_proba_)
    np.testing.assert_array_equal(load(clean / "out/fit.nc").outlier_proba_, model.outlier_proba_)
    assert "S022" in (clean / "out/report.html").read_text()


def test_a_messy_file_gives_the_same_answer_and_keeps_its_cells(clean, tmp_path, capsys):
    frame = readings().assign(fitted="=1+1", Bemerkung="größer")
    text = frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y", na_rep="n/a")
    (tmp_path / "in.csv").write_bytes(f"Messwerte\n\n{text}Total;;9;;\n".encode("cp1252"))
    assert run("report", tmp_path / "in.csv", "--y", " Y", "--encoding", "cp1252", "--out", tmp_path) == 0
    assert "--x was not given: date." in capsys.readouterr().out
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row[:5] for row in csv.reader(file)]
    assert cells == [line.replace("=", "'=").split(";") for line in [*text.splitlines(), "Total;;9;;"]]
    rows, expected = pd.read_csv(tmp_path / "rows.csv"), pd.read_csv(clean / "out/rows.csv")
    np.testing.assert_array_equal(rows[["fitted_2", "outlier_proba"]][:-1], expected[["fitted", "outlier_proba"]])
    assert rows["outlier"].dtype == bool


def test_score_judges_new_rows_and_marks_those_out_of_range(clean, tmp_path):
    (tmp_path / "new.csv").write_text("Y,Date\n1230,16 Jan 2024\n1260,16 Jan 2024\n1400,10 Dec 2023\n,17 Jan 2024\n")
    assert run("score", clean / "out/fit.nc", tmp_path / "new.csv", "--out", tmp_path / "out") == 0
    rows = pd.read_csv(tmp_path / "out/rows.csv")
    assert list(rows["outlier"][:2]) == [False, True]
    assert list(rows["outside_range"]) == [False, False, True, False]
    assert rows["fitted"][3] == pytest.approx(1232, abs=1)


def test_groups_with_error_bars_are_fitted_saved_and_scored(tmp_path, capsys):
    frame = pd.concat([readings().assign(site="01"), readings().assign(site="02", y=lambda f: -f["y"])])
    frame = pd.concat([frame.sort_index(kind="stable"), readings()[:1].assign(site="lone")]).assign(u=0.5)
    frame.to_csv(tmp_path / "in.csv", index=False)
    options = ["--y", "y", "--x", "date", "--by", "site", "--sigma", "u", "--label", "id", "--fdr", "0.05"]
    assert run("report", tmp_path / "in.csv", *options, "--out", tmp_path / "a") == 3
    assert "Failed: lone" in capsys.readouterr().out
    assert list(pd.read_csv(tmp_path / "a/rows.csv")["outlier"]) == list(frame.index.isin(BAD))
    (tmp_path / "new.csv").write_text("site,date,y,u\n01,2024-01-16,1230,0.5\n02,2024-01-16,1230,0.5\n")
    assert run("score", tmp_path / "a/fit.nc", tmp_path / "new.csv", "--out", tmp_path / "b") == 0
    assert list(pd.read_csv(tmp_path / "b/rows.csv")["outlier"]) == [False, True]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("report gone.csv --y y --out new", "no such file"),
        ("report in.csv --y y --x dat --out new", "Did you mean 'date'"),
        ("report in.csv --y id --out new", "row 2: 'S000' is not a number"),
        ("report in.csv --y y --x y --out new", "both --y and --x"),
        ("report in.csv --y y --by id --out new", "None of the 40 groups"),
        ("report in.csv --y y --fdr 5 --out new", "between 0 and 1"),
        ("report in.csv --y y --out in.csv", "must be a folder"),
        ("report out/rows.csv --y y --out out", "would replace the input"),
        ("score out/fit.nc in.csv --out out", "holds the results of a fit"),
        ("score out/fit.nc in.csv --by id --out new", "--by does not apply"),
        ("score in.csv in.csv --out new", "not a saved bayesreg fit"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(clean, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(clean)
    assert run(*arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not (clean / "new").exists()


def test_an_error_while_writing_leaves_earlier_results_whole(clean, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    before = {path: path.read_bytes() for path in (clean / "out").iterdir()}
    readings()[:20].to_csv(clean / "fewer.csv", index=False)
    monkeypatch.setattr(Report, "to_html", full)
    assert run("report", clean / "fewer.csv", "--y", "y", "--out", clean / "out") == 2
    assert {path: path.read_bytes() for path in (clean / "out").iterdir()} == before


@pytest.mark.parametrize("arguments", ["--help", "report --help", "report", "report gone.csv --y y --out out"])
def test_help_and_usage_errors_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bayesreg", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == (0 if "--help" in arguments else 2)
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("grouping, calls", [([], 1), (["--by", "half", "--jobs", "1"], 2)])
def test_posterior_reports_on_what_sample_returns(tmp_path, monkeypatch, grouping, calls):
    seeds = []

    def sample(model, random_state):
        seeds.append(random_state)
        model.outlier_proba_ = np.full_like(model.outlier_proba_, 0.25)
        return model

    monkeypatch.setattr(RobustRegressor, "sample", sample)
    readings().assign(half=[0, 1] * 20).to_csv(tmp_path / "in.csv", index=False)
    options = ["--y", "y", "--x", "date", "--posterior", "--seed", "7", *grouping]
    assert run("report", tmp_path / "in.csv", *options, "--out", tmp_path) == 0
    assert seeds == [7] * calls
    assert set(pd.read_csv(tmp_path / "rows.csv")["outlier_proba"]) == {0.25}


def test_a_reader_that_stops_early_is_no_error(clean, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    monkeypatch.chdir(clean)
    with os.fdopen(writing, "w") as pipe, redirect_stdout(pipe):
        assert main(["report", "in.csv", "--y", "y", "--out", "piped"]) == 0


def test_a_label_named_like_a_result_is_still_printed(tmp_path, capsys):
    x = np.arange(30)
    frame = pd.DataFrame({"x": x, "y": x + np.sin(x**2) + 50 * (x == 7), "observed": [f"visit{n}" for n in x]})
    frame.to_csv(path := tmp_path / "visits.csv", index=False)
    main(["report", str(path), "--y", "y", "--x", "x", "--label", "observed", "--out", str(tmp_path / "out")])
    assert "visit7" in capsys.readouterr().out


def test_a_fault_in_the_arithmetic_is_not_blamed_on_the_data(clean, monkeypatch, capsys):
    monkeypatch.setattr(RobustRegressor, "fit", lambda *_, **__: np.ones(2) * np.ones(3))
    assert run("report", clean / "in.csv", "--y", "y", "--out", clean / "new") == 1
    assert "a fault in bayesreg" in capsys.readouterr().err


def test_the_terminal_gives_values_as_recorded_and_says_what_may_be_real():
    bad, fitted = np.arange(6) > 3, np.full(6, np.pi)
    values = {"y": np.where(bad, 1234567.5, 3), "fitted": fitted, "lower": fitted - 1, "upper": fitted + 1}
    told = {"fault": np.full(6, "shift"), "censored": 1 * bad, "outlier_proba": 1.0 * bad}
    lines = verdict(Report(Findings(inputs=pd.DataFrame({"x": range(6)}), **values, **told)))
    assert "2 suspect rows lie side by side in 1 event, possibly real." in lines
    assert "> 1,234,567.5" in (listing := "".join(lines)) and " 3.1 " in listing
