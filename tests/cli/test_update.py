"""``score --update``, and the exit code for flagged rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bayesreg import fit_groups, load
from bayesreg.cli import commands, main
from bayesreg.cli.arguments import parse


def readings(seed=0):
    rng = np.random.default_rng(seed)
    level = 50 + np.cumsum(rng.normal(0, 0.3, 900)) + rng.normal(0, 0.2, 900) + 4 * (np.arange(900) == 210)
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=900, freq="h"), "level": level.round(3)})


def scoring(folder, rows, *options, name="new"):
    rows.to_csv(folder / f"{name}.csv", index=False)
    return [*map(str, ["score", folder / "fit/fit.nc", folder / f"{name}.csv", "--out", folder / name]), *options]


def fit(folder, rows, *options):
    rows.to_csv(folder / "old.csv", index=False)
    assert main(["report", str(folder / "old.csv"), "--y", "level", "--out", str(folder / "fit"), *options]) == 0
    return folder / "fit/fit.nc"


def test_the_daily_job(tmp_path, capsys):
    saved = fit(tmp_path, readings()[:200])
    before = saved.read_bytes()
    assert main(scoring(tmp_path, readings()[200:224], "--fail-if-flagged")) == 4
    assert saved.read_bytes() == before
    for said in ("24 rows added", "24 already held"):
        assert main(scoring(tmp_path, readings()[200:224], "--update")) == 0
        assert said in capsys.readouterr().out
        rows = pd.read_csv(tmp_path / "new/rows.csv")
        assert np.flatnonzero(rows["outlier"]).tolist() == [10] and not rows["outside_range"].any()
        assert len(load(saved).outliers_) == 224
    assert main(scoring(tmp_path, readings()[224:240], "--update", "--fail-if-flagged")) == 0


def test_drift_and_revised_verdicts_are_printed(tmp_path, capsys):
    fit(tmp_path, readings()[:211])
    stays = readings()[211:].assign(level=lambda rows: rows["level"] + 4)
    main(scoring(tmp_path, stays.assign(level=stays["level"] + np.random.default_rng(0).normal(0, 1.5, len(stays)))))
    assert "drifted" in capsys.readouterr().out
    main(scoring(tmp_path, stays, "--update"))
    assert "No longer flagged: time = 2024-01-09 18:00." in capsys.readouterr().out


def test_runs_at_once_lose_nothing(tmp_path):
    saved = fit(tmp_path, readings()[:200])
    runs = [parse(scoring(tmp_path, readings()[at : at + 10], "--update", name=f"at{at}")) for at in (200, 210, 220)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(commands.score, runs))
    assert sorted(load(saved).table_.inputs["time"]) == list(readings()["time"][:230])


def test_a_failed_write_leaves_the_fit_as_it_was(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    saved = fit(tmp_path, readings()[:200])
    before = saved.read_bytes()
    monkeypatch.setattr(commands, "write_csv", full)
    assert main(scoring(tmp_path, readings()[200:], "--update")) == 2
    assert saved.read_bytes() == before


@pytest.mark.parametrize("rows, code", [(60, 0), (2, 3)])
def test_a_new_sensor_appears(tmp_path, capsys, rows, code):
    a, b, c = (readings(seed).assign(sensor=name) for seed, name in enumerate("abc"))
    saved = fit(tmp_path, pd.concat([a[:200], b[:200]]), "--by", "sensor")
    assert main(scoring(tmp_path, pd.concat([a[200:230], c[200 : 200 + rows]]), "--update")) == code
    assert ("send them again" if code else "c is new") in capsys.readouterr().out
    sizes = {label: len(one.outliers_) for label, one in load(saved).items()}
    assert sizes == {"a": 230, "b": 200} | ({} if code else {"c": rows})
    assert np.flatnonzero(pd.read_csv(tmp_path / "new/rows.csv")["outlier"]).tolist() == [10, 40][: 2 - bool(code)]


def test_groups_that_python_numbered_keep_their_labels(tmp_path):
    (tmp_path / "fit").mkdir()
    rows = readings()[:80].assign(unit=[7, 8] * 40)
    fit_groups(rows[:76], y="level", x="time", by="unit", n_jobs=1).save(tmp_path / "fit/fit.nc")
    assert main(scoring(tmp_path, rows[76:].astype({"unit": float}), "--update", "--by", "unit")) == 0
    assert {label: len(one.outliers_) for label, one in load(tmp_path / "fit/fit.nc").items()} == {7: 40, 8: 40}
