"""Each worked model runs, and shows what its text says."""

from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "models"


def outlier(run):
    early, good = run.stopped_early(run.X), np.arange(7) != 3
    assert early[3] < 0.5, "the spring has broken and left a hole"
    assert early[good] == pytest.approx(run.y[good], abs=0.1)
    assert run.minimum.predict(run.X) == pytest.approx(run.y, abs=0.01)
    assert run.minimum.network_.H < run.H
    assert run.default.outliers_.tolist() == (~good).tolist()
    assert run.default.predict(run.X) == pytest.approx(np.cos(run.X[:, 0]), abs=0.05)


def negative_example(run):
    for curve in (run.descended, run.minimum.predict):
        assert 1.0 < 1 - curve(run.points)[3] < 1.6
        assert curve(run.X) == pytest.approx(run.y, abs=0.25)
    assert run.minimum.network_.H < run.H


def line_with_error_bars(run):
    assert np.flatnonzero(run.model.outliers_).tolist() == [2, 5, 21]
    assert abs(run.model.coef_[0] - 2) < 0.1 < abs(run.least_squares.coef_[0] - 2)


def path_round_obstacles(run):
    first, second = (run.model.predict(np.linspace(*span)[:, None]) for span, _ in run.boxes)
    assert first.min() > 0.5
    assert second.max() < -0.5
    assert run.model.predict(run.X) == pytest.approx(run.y, abs=0.01)


def bad_rows_in_a_series(run):
    assert np.flatnonzero(run.model.outliers_).tolist() == sorted(run.bad)


def watching_a_sensor(run):
    assert np.flatnonzero(run.model.outliers_).tolist() == [run.spike, *run.frozen]
    assert any(run.drop in flagged for flagged, _ in run.diary.values())
    assert any(run.drop in update.revised for _, update in run.diary.values())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_model(path, capsys):
    globals()[path.stem](SimpleNamespace(**run_path(str(path), run_name="__main__")))
    assert capsys.readouterr().out
