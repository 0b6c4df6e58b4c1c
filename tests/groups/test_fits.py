import os

import numpy as np
import pandas as pd
import pytest

from bayesreg import RobustClassifier, RobustRegressor, fit_groups, load
from bayesreg.groups import GroupFits, running
from bayesreg.groups.job import split


def test_each_group_is_fitted_as_on_its_own(sensors, local):
    own = sensors[sensors["sensor"] == "c"]
    alone = RobustRegressor().fit(own[["t"]], own["y"])
    np.testing.assert_array_equal(local.outlier_proba_[sensors["sensor"] == "c"], alone.outlier_proba_)
    np.testing.assert_array_equal(local.predict(own), alone.predict(own[["t"]]))
    assert list(local.outliers_) == list(sensors["bad"])


def test_failed_groups_are_reported_and_keep_their_rows(sensors, local):
    assert list(local) == list("dbca")
    assert list(local.failures) == ["tiny", None]
    assert list(local.summary["flagged"]) == [0, 0, 1, 1, 1, 1]
    report = local.report().with_notes(["From the roof."])
    assert list(report.table.index) == list(sensors.index)
    assert list(report.table["outlier"]) == list(sensors["bad"])
    assert list(report.table["used"][:3]) == [False, False, True]
    assert all(text in report.to_html() for text in ("tiny", "belong to no group", "From the roof."))


def test_saved_fits_judge_new_rows_by_their_own_group(local, tmp_path):
    local.save(tmp_path / "fit.nc")
    saved = GroupFits(load(tmp_path / "fit.nc"), y="y", x="t", by="sensor")
    new = pd.DataFrame({"sensor": ["c", "new", "b"], "t": 10.0, "y": 3.0})
    report = saved.report(new)
    assert list(report.table["outlier"]) == [False, False, True]
    assert list(report.failures) == ["new"]
    np.testing.assert_array_equal(saved.predict(new), local.predict(new))


def test_several_keys_make_tuples():
    rows = split(pd.DataFrame({"a": ["x", "y", "x", None], "b": [1, 1, 1, 2]}), ["a", "b"])
    assert {label: list(at) for label, at in rows.items()} == {("x", 1): [0, 2], ("y", 1): [1], (None, 2): [3]}


@pytest.mark.parametrize("change, message", [({"x": "time"}, "no column 'time'"), ({"x": ["t", "y"]}, "twice")])
def test_wrong_columns_are_refused_before_any_fit(sensors, change, message):
    with pytest.raises(ValueError, match=message):
        fit_groups(sensors, **{"y": "y", "x": "t", "by": "sensor"} | change)


def test_a_group_that_kills_its_process_loses_no_other():
    def task(rows):
        return os._exit(1) if len(rows) == 2 else len(rows)

    outcomes = running.run_locally(task, {size: [0] * size for size in range(1, 5)}, n_jobs=2)
    assert {size: getattr(outcome, "reason", outcome) for size, outcome in outcomes.items()} == {
        1: 1,
        2: running.DIED.reason,
        3: 3,
        4: 4,
    }


def test_little_work_starts_no_processes():
    outcomes = running.run_locally(lambda rows: os.getpid(), dict.fromkeys(range(9), [0]), n_jobs=None)
    assert set(outcomes.values()) == {os.getpid()}


def test_classifiers_predict_by_group_and_names_may_come_in_any_collection():
    frame = pd.DataFrame({"x": np.r_[0:20, 40:60], "site": list("ab") * 20, "year": 1})
    frame["kind"] = np.where(frame["x"] < 30, "low", "high")
    fits = fit_groups(frame, y="kind", x="x", by=("site", "year"), estimator=RobustClassifier(), sample=None, n_jobs=1)
    again = GroupFits(fits, y="kind", x=frame.columns[:1], by=frame.columns[1:3])
    assert list(again.predict(frame)) == list(frame["kind"])
    with pytest.raises(TypeError, match="only on the rows that it fitted"):
        fits.report(frame)
    with pytest.raises(TypeError, match="can be updated"):
        fits.update(frame)


def test_faults_are_named_and_a_failed_groups_values_stand(sensors, local):
    table = local.report().table
    assert list(table["fault"] != "") == list(sensors["bad"])
    assert list(table["cleaned"][~sensors["bad"]]) == list(sensors["y"][~sensors["bad"]])


def test_limits_and_verdicts_are_columns(sensors):
    frame = sensors[2:].assign(side=-sensors["bad"].astype(int), checked=None)
    frame.loc[frame.index[0], "checked"] = True
    fits = fit_groups(frame, y="y", x="t", by="sensor", censored="side", known="checked", n_jobs=1)
    assert list(np.flatnonzero(fits.outliers_)) == [0]
    assert fits.report(sensors[2:].assign(y=lambda rows: rows["y"] + 0.01)).table["outlier"][sensors["bad"]].all()


def test_an_update_adds_rows_in_their_order_and_passes_over_those_that_are_held(sensors):
    with pytest.warns(match="could not be fitted"):
        fits = fit_groups(sensors[:106], y="y", x="t", by="sensor", n_jobs=1)
    earlier, own = fits["c"], sensors[sensors["sensor"] == "c"]
    revived, lone = own.assign(sensor="tiny").set_axis(own.index + 1), own[:1].assign(sensor="lone")
    late = sensors[98:].assign(y=lambda rows: rows["y"] + 5 * (rows.index == 1120))
    with pytest.warns(match="such as lone"):
        assert fits.update(pd.concat([late, lone, revived])) is fits
    assert list(fits.refused) == ["lone"] and list(fits.failures) == [None]
    assert list(fits.summary["rows"]) == [31, 1, 30, 30, 30, 30] and len(earlier.outliers_) == 26
    everything, table = pd.concat([sensors[:98], late, revived]), fits.report().table
    assert list(table.index) == list(everything.index) and list(table["group"][2:]) == list(everything["sensor"][2:])
    assert list(fits.outliers_) == list(table["outlier"]) == list(everything["bad"] | (everything.index == 1120))
    np.testing.assert_array_equal(
        fits["c"].outlier_proba_, earlier.update(late[2::4][["t"]], late[2::4]["y"]).outlier_proba_
    )
