"""Types of column that come from Arrow, Parquet and polars, and time zones of every make."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dateutil import tz

from bayesreg import RobustRegressor, fit_groups, load
from bayesreg.cli import main
from bayesreg.inputs.files import read_file

STEP = np.arange(40)
X = STEP / 4
SITE = np.where(STEP % 2, "north", "south")
Y = np.round(16 * (X + 3 * (STEP % 2) + np.random.default_rng(0).normal(0, 0.2, 40) + 9 * (STEP == 7))) / 16
PLAIN = pd.DataFrame({"x": X, "site": SITE, "y": Y})


def decimals(values):
    return pa.array([Decimal(value) for value in values])


TABLES = {
    "dictionary": {"x": pa.array(X).dictionary_encode(), "site": pa.array(SITE).dictionary_encode(), "y": Y},
    "decimal": {"x": decimals(X), "site": SITE, "y": decimals(Y)},
    "half": {"x": X.astype(np.float16), "site": SITE, "y": Y.astype(np.float16)},
    "view": {"x": X, "site": pa.array(list(SITE), pa.string_view()), "y": Y},
}


@pytest.fixture(scope="module")
def expected():
    return RobustRegressor().fit(PLAIN[["x", "site"]], PLAIN["y"]).outlier_proba_


@pytest.mark.parametrize("types", [None, pd.ArrowDtype])
@pytest.mark.parametrize("name", TABLES)
def test_arrows_types_give_the_fit_of_plain_ones(expected, tmp_path, name, types):
    frame = pa.table(TABLES[name]).to_pandas(types_mapper=types)
    if isinstance(frame["x"].dtype, pd.CategoricalDtype):  # pandas' own categories of numbers are meant as levels
        frame["x"] = X
    model = RobustRegressor().fit(frame[["x", "site"]], frame["y"])
    np.testing.assert_allclose(model.outlier_proba_, expected)
    np.testing.assert_allclose(model.predict(frame), model.predict(PLAIN))
    model.save(tmp_path / "fit.nc")
    assert list(load(tmp_path / "fit.nc").report().suspects.index) == [7]
    assert list(fit_groups(frame, y="y", x="x", by="site", n_jobs=1)) == ["south", "north"]


@pytest.mark.parametrize("name", TABLES)
def test_so_do_they_in_a_parquet_file(expected, tmp_path, name):
    pq.write_table(pa.table(TABLES[name]), tmp_path / "in.parquet")
    assert main(["report", str(tmp_path / "in.parquet"), "--y", "y", "--out", str(tmp_path)]) == 0
    rows = pd.read_csv(tmp_path / "rows.csv")
    pd.testing.assert_frame_equal(rows[list(PLAIN)], PLAIN)
    np.testing.assert_allclose(rows["outlier_proba"], expected)


def test_an_array_of_half_floats_is_fitted_and_reported():
    model = RobustRegressor().fit(X.astype(np.float16)[:, None], Y.astype(np.float16))
    np.testing.assert_array_equal(model.outlier_proba_, RobustRegressor().fit(X[:, None], Y).outlier_proba_)
    assert model.report().to_html()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda frame: pl.from_pandas(frame).lazy()])
def test_groups_take_other_libraries_frames(convert):
    fits, plain = (fit_groups(frame, y="y", x="x", by="site", n_jobs=1) for frame in (convert(PLAIN), PLAIN))
    np.testing.assert_array_equal(fits.outlier_proba_, plain.outlier_proba_)
    np.testing.assert_array_equal(fits.predict(convert(PLAIN)), plain.predict(PLAIN))
    pd.testing.assert_frame_equal(fits.report(convert(PLAIN)).table, plain.report(PLAIN).table)


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=3, freq="M", name="month"),
        pd.period_range("2020-01", periods=3, freq="Q"),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris", name="day"),
        pd.RangeIndex(2000, 2003, name="year"),
        pd.Index([5, 3, 8], name="y"),
        pd.MultiIndex.from_arrays([list("aab"), pd.period_range("2020", periods=3, freq="Y")], names=["site", None]),
        pd.MultiIndex.from_arrays([pd.RangeIndex(3), [4, 4, 5]]),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.name}",
)
def test_an_index_in_a_parquet_file_becomes_columns(tmp_path, index):
    frame = pd.DataFrame({"y": [1.5, 2.5, 3.5]}, index)
    frame.to_parquet(tmp_path / "in.parquet")
    sheet, flat = read_file(tmp_path / "in.parquet"), frame.reset_index(allow_duplicates=True)
    assert sheet.header == tuple(flat)
    assert sheet.rows.to_numpy().tolist() == flat.astype(object).to_numpy().tolist()


def test_an_index_that_only_counts_rows_is_left_out(tmp_path):
    PLAIN.iloc[[3, 1, 9]].to_parquet(tmp_path / "in.parquet")
    assert read_file(tmp_path / "in.parquet").header == tuple(PLAIN)


def test_periods_are_dates_in_a_process_that_has_seen_none(tmp_path):
    pd.DataFrame({"y": [1.0, 2.0]}, pd.period_range("2020", periods=2, freq="M", name="m")).to_parquet(tmp_path / "p")
    code = "from bayesreg.inputs.files import read_file; import sys; print(read_file(sys.argv[1]).kind('m'))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "p"], text=True).strip() == "date"


def test_repeated_parquet_names_are_told_apart_by_position(tmp_path):
    pq.write_table(pa.table([[1, 2], ["a", "b"], [0.5, 1.5]], names=["x", "y", "y"]), tmp_path / "in.parquet")
    sheet = read_file(tmp_path / "in.parquet")
    assert list(sheet.values(sheet.find("y (column 3)"))) == [0.5, 1.5]
    with pytest.raises(ValueError, match="could be any of the columns"):
        sheet.find("y")


def test_parquet_text_may_hold_words_and_limits_and_lists_are_named(tmp_path):
    y = pa.array(["1.5", "<0.1", "ERR"]).dictionary_encode()
    pq.write_table(pa.table({"y": y, "tags": [[1], [2], None]}), tmp_path / "in.parquet")
    sheet = read_file(tmp_path / "in.parquet")
    np.testing.assert_array_equal(sheet.censored("y"), [[1.5, 0.1, np.nan], [0, -1, 0]])
    with pytest.raises(ValueError, match="'tags' holds lists"):
        sheet.values("tags")


@pytest.mark.parametrize(
    "zone",
    [
        datetime.timezone(datetime.timedelta(hours=2), "CEST"),
        datetime.timezone(datetime.timedelta(hours=-3.5), "Newfoundland Standard Time"),
        datetime.timezone(datetime.timedelta(hours=8), "EST"),
        tz.tzoffset("IST", 19800),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [None, object])
def test_a_step_is_dated_in_a_named_fixed_offset(zone, dtype, tmp_path):
    times = pd.date_range("2024-06-01", periods=120, freq="h", tz=zone)
    y = 20.0 * (np.arange(120) >= 60) + np.random.default_rng(0).normal(0, 0.3, 120)
    model = RobustRegressor().fit(pd.DataFrame({"t": pd.Series(times, dtype=dtype)}), y)
    assert "2024-06-03 11:30" in str(model.summary())
    model.save(tmp_path / "fit.nc")
    assert "2024-06-03 11:30" in load(tmp_path / "fit.nc").report().to_html()
