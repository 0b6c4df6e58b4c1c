"""Files that release 0.1.0 saved give the answers that they gave then, and can be saved again."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesreg.cli import main
from bayesreg.storage import load, register, registry, save

release = runpy.run_path(str(Path(__file__).with_name("release_0_1_0.py")))
FOLDER, answers, listed, recorded = (release[name] for name in ("FOLDER", "answers", "listed", "recorded"))
FILES = sorted(FOLDER.glob("*.nc"))
ROUNDING = {"rtol": 1e-6, "atol": 1e-8}  # another BLAS may round otherwise
AVERAGED = {"rtol": 1e-4, "atol": 1e-5}  # a posterior's curves are solved again, but from the same draws


@pytest.fixture(autouse=True)
def own_kernel(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register(release["OwnKernel"])


def figures(summary):
    """The numbers in each line of a summary, by the line's name. Its wording and order are free to change."""
    pairs = [re.split(r"  +", line, maxsplit=1) for line in summary if line]
    return {name: np.array(re.findall(r"\d+\.?\d*(?:e[-+]\d+)?", text.replace(",", "")), float) for name, text in pairs}


def same_figures(found, expected):
    found = figures(found)
    return all(
        name in found and np.isclose(numbers[:, None], found[name], rtol=0.01).any(axis=1).all()
        for name, numbers in figures(expected).items()
    )


def differences(loaded, expected):
    """The answers that have changed. A later release may add others, such as a column of the report."""
    found = answers(loaded)
    tolerance = AVERAGED if any("draws of" in key for key in expected) else ROUNDING

    def same(key):
        if key.endswith("summary") and key in found:
            return same_figures(listed(found[key]), expected[key])
        if key not in found or np.shape(found[key]) != np.shape(expected[key]):
            return False
        if np.asarray(expected[key]).dtype.kind == "f":
            return np.allclose(found[key], expected[key], equal_nan=True, **tolerance)
        return listed(found[key]) == expected[key]

    return [key for key in expected if not same(key)]


def test_no_file_is_lost():
    assert len(FILES) == 13


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_gives_its_old_answers_and_so_does_a_new_copy(path, tmp_path):
    loaded, expected = load(path), recorded(path)
    assert differences(loaded, expected) == []
    save(loaded, tmp_path / "again.nc")
    assert differences(load(tmp_path / "again.nc"), expected) == []


@pytest.mark.parametrize("name", ["command", "command-groups"])
def test_the_command_line_scores_by_the_columns_that_it_saved(name, tmp_path):
    path, new = FOLDER / f"{name}.nc", release["rows"](release["NEW_ROWS"], 1)
    new.to_csv(tmp_path / "new.csv", index_label="id")
    assert main(["score", str(path), str(tmp_path / "new.csv"), "--out", str(tmp_path / "out")]) == 0
    scored, expected = pd.read_csv(tmp_path / "out" / "rows.csv"), recorded(path)
    for column in ("fitted", "lower", "upper", "outlier_proba"):
        np.testing.assert_allclose(scored[column], expected[f"new report: {column}"], **ROUNDING)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["steps", "log input", "uneven noise", "stuck rows", "negative examples"])
def test_an_old_fit_is_drawn_and_sampled(name):
    fit = load(FOLDER / "regressions.nc")[name]
    assert "<img" in fit.report().to_html()
    assert fit.sample(20, 1, 0, tune=20).outliers_[10]


def test_an_old_fit_on_a_grid_has_the_effects_of_one_that_is_solved_again():
    fit = load(FOLDER / "regressions.nc")["long and rough"]
    terms = {"kernel": fit.kernel_, "noise": fit.noise_, "lam": fit.lam_}
    again = type(fit)(**terms).fit(fit.table_.inputs, fit.table_.y)
    pd.testing.assert_frame_equal(fit.effect("x", [1.0, 4.0]), again.effect("x", [1.0, 4.0]), rtol=0.02, atol=0.002)


def test_an_old_fit_keeps_its_stuck_rows_and_can_be_updated(tmp_path):
    fit, new = load(FOLDER / "regressions.nc")["stuck rows"], release["rows"](release["NEW_ROWS"], 1)
    assert (fit.report().table["fault"].iloc[31:42] == "stuck").all()
    fit.update(new[["x"]], new["y"]).save(tmp_path / "updated.nc")
    assert len(load(tmp_path / "updated.nc").outliers_) == 90 + len(new)
