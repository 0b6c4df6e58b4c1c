"""What a user can tell the command line, and what it prints."""

import numpy as np
import pandas as pd
import pytest

from bayesreg import load
from bayesreg.cli import main
from bayesreg.estimators import regressor
from bayesreg.estimators.misfit import MISFIT
from bayesreg.kernels import Linear


def readings():
    day = np.arange(70)
    y = (50 + 0.2 * day + 3 * (day % 7 > 4) + np.random.default_rng(0).normal(0, 0.3, 70)).round(1)
    y[[10, 40]] = [10 * y[10], y[40] + 12]
    return pd.DataFrame({"id": [f"S{n}" for n in day], "date": pd.date_range("2024-01-01", periods=70), "y": y})


def report(folder, frame, options=""):
    frame.to_csv(folder / "in.csv", index=False)
    code = main(["report", str(folder / "in.csv"), "--y", "y", "--out", str(folder / "out"), *options.split()])
    return (pd.read_csv(folder / "out/rows.csv"), load(folder / "out/fit.nc")) if code == 0 else code


def test_the_worst_rows_are_printed_with_their_label_date_and_fault(tmp_path, capsys):
    rows, fit = report(tmp_path, readings(), "--response log --season week")
    assert fit.chosen_["response"] == "log" and "season (week)" in fit.components(readings()[["date"]])
    assert list(rows["fault"][[10, 40]]) == ["decimal", "spike"] and rows["cleaned"][10] == rows["y"][10] / 10
    printed = capsys.readouterr().out
    assert any(line.split()[:2] == ["S10", "2024-01-11"] and "decimal" in line for line in printed.splitlines())
    assert "with a slipped point" in printed


def test_a_shape_with_and_without_a_season(tmp_path):
    assert isinstance(report(tmp_path, readings(), "--shape linear --season none")[1].kernel_, Linear)
    rows, _ = report(tmp_path, readings(), "--shape linear --season 7d")
    assert list(np.flatnonzero(rows["outlier"])) == [10, 40]


@pytest.mark.parametrize("grouping", ["", "--by site --jobs 1"])
def test_verdicts_and_limits_reach_the_fit(tmp_path, grouping):
    frame = readings().assign(site=list("ab") * 35, checked="").astype({"y": object})
    frame.loc[[40, 20], "checked"], frame.loc[30, "y"] = ["Good", "TRUE"], "<500"
    rows, _ = report(tmp_path, frame, f"--x date --known checked {grouping}")
    assert list(rows["outlier"][[10, 20, 30, 40]]) == [True, True, False, False]
    assert main(["score", str(tmp_path / "out/fit.nc"), str(tmp_path / "in.csv"), "--out", str(tmp_path / "new")]) == 0
    assert not pd.read_csv(tmp_path / "new/rows.csv")["outlier"][30]


@pytest.mark.parametrize(
    "options, message",
    [("--known id", "row 2: 'S0' is no verdict"), ("--season fortnight", "A season is"), ("--known y", "both --y and")],
)
def test_mistakes_are_refused(tmp_path, capsys, options, message):
    assert report(tmp_path, readings(), options) == 2 and message in capsys.readouterr().err


def test_many_levels_and_blank_inputs_are_taken(tmp_path):
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(250), 4)
    frame = pd.DataFrame({"shop": [f"shop {n}" for n in shop], "size": rng.normal(size=1000)})
    frame["y"] = rng.normal(size=250)[shop] + frame["size"] + rng.normal(0, 0.1, 1000)
    frame.loc[::4, "size"] = np.nan
    rows, fit = report(tmp_path, frame)
    assert list(fit.feature_names_in_) == ["shop", "size"] and rows["used"].all()


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_may_not_fit_promises_no_count(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(regressor, "misfits", lambda *_: [f"{MISFIT}: every Sunday is flagged."])
    report(tmp_path, readings())
    assert "every Sunday" in (printed := capsys.readouterr().out) and "false flags" not in printed
