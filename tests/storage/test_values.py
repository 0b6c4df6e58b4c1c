"""Whatever a fit may hold comes back as it was."""

import datetime as dt
import decimal
import pickle
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from bayesreg.storage import load, save

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
AUTUMN = pd.date_range("2021-10-31 01:30", periods=3, freq="h", tz=PARIS)  # 02:30 comes twice
COLUMNS = {
    "float": [1.5, np.nan, -np.inf],
    "float32": np.array([1, 2, 3], "f4"),
    "int": [2**62 + 1, 0, -1],
    "bool": [True, False, True],
    "text": ["é/温", None, ""],
    "string": pd.array(["a", None, "NA"], "string"),
    "object text": pd.Series(["a", "b", "c"], dtype=object),
    "mixed": pd.Series([1, "1", None], dtype=object),
    "Int64": pd.array([2**62 + 1, None, 3], "Int64"),
    "Float64": pd.array([0.1, None, 3], "Float64"),
    "boolean": pd.array([True, None, False], "boolean"),
    "ordered": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
    "bins": pd.cut([1, 5, 9], 2),
    "dates": pd.to_datetime(["1500-01-01", None, "2020-02-29"]).as_unit("s"),
    "nanoseconds": pd.to_datetime([1, 2, 2**60 + 1]),
    "zoned": AUTUMN,
    "offset": pd.to_datetime(["2020-01-01T00:00+05:30"] * 3),
    "utc": pd.date_range("2020", periods=3, tz="UTC"),
    "days": [dt.date(2020, 1, day) for day in (1, 2, 3)],
    "times": [dt.time(hour) for hour in (1, 2, 3)],
    "spans": pd.to_timedelta([1, None, 3], "ms"),
    "periods": pd.PeriodIndex(["2020Q1", None, "2021Q3"], freq="Q"),
    "months": pd.period_range("2020-01", periods=3, freq="M"),
    "arrow": pd.array([1, None, 3], pd.ArrowDtype(pa.int32())),
    "arrow dates": pd.array(AUTUMN, pd.ArrowDtype(pa.timestamp("us", "Europe/Paris"))),
}


@pytest.fixture
def again(tmp_path):
    def through_a_file(value):
        save(value, tmp_path / "fit.nc")
        return load(tmp_path / "fit.nc")

    return through_a_file


def test_every_kind_of_column(again):
    frame = pd.DataFrame(COLUMNS | {"sparse": pd.arrays.SparseArray([0, 1, 0])}).set_axis(["a", "a", "b"])
    pd.testing.assert_frame_equal(again(frame), frame, check_exact=True)
    pd.testing.assert_frame_equal(again(frame.iloc[:0]), frame.iloc[:0])
    pd.testing.assert_frame_equal(again(frame[[]]), frame[[]])
    pd.testing.assert_series_equal(again(frame["zoned"]), frame["zoned"])


def test_every_kind_of_row_label(again):
    indexes = [pd.Index(column, name=name) for name, column in COLUMNS.items()]
    indexes += [pd.RangeIndex(2, 9, 3), pd.MultiIndex.from_arrays([AUTUMN, ["a", None, "a"]], names=["when", None])]
    indexes += [pd.Index([(1, 2), "a"], tupleize_cols=False), pd.date_range("2020", periods=3, freq="ME")]
    for loaded, index in zip(again(indexes), indexes, strict=True):
        pd.testing.assert_index_equal(loaded, index, exact=True)
        assert getattr(loaded, "freq", None) == getattr(index, "freq", None)


def test_dates_with_unusual_steps_and_zones(again):
    for dates in (
        pd.bdate_range("2020-01-01", periods=5, freq="C", holidays=["2020-01-03"]),
        pd.date_range("2020", periods=3, freq=pd.DateOffset(months=1, days=2)),
        AUTUMN.tz_convert(tz.gettz("Europe/Paris")),
    ):
        assert [date.isoformat() for date in again(dates)] == [date.isoformat() for date in dates]


def test_scalars_and_containers_keep_their_types(again):
    values = [
        *(
            None,
            True,
            10**30,
            0.1,
            -0.0,
            np.inf,
            np.nan,
            "a\0\ud800",
            b"\xff",
            np.float64(0.1),
            np.int8(3),
            np.str_("a"),
        ),
        *(np.str_(""), np.True_, np.datetime64("2020-01"), decimal.Decimal("0.10"), uuid.UUID(int=5), pd.NA, pd.NaT),
        *(
            AUTUMN[1],
            AUTUMN[2],
            pd.Timedelta(5),
            pd.Period("2020-03"),
            dt.datetime(2021, 10, 31, 2, 30, 0, 5, PARIS, fold=1),
        ),
        *(
            (1, [2, (3,)]),
            {(1, "a"): {2}, None: frozenset([1]), 1.5: slice(1, None), "r": range(3)},
            [],
            {},
            np.float64,
        ),
    ]
    assert repr(again(values)) == repr(values)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        arrays.arrays(
            arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
        )
    )
)
def test_arrays_come_back_bit_for_bit(tmp_path_factory, originals):
    path = tmp_path_factory.mktemp("arrays") / "fit.nc"
    originals = originals + [array.T for array in originals] + [array[::-2] for array in originals if array.ndim]
    save(originals, path)
    for loaded, array in zip(load(path), originals, strict=True):
        assert (loaded.dtype, loaded.shape, loaded.tobytes()) == (array.dtype, array.shape, array.tobytes())
        assert loaded.flags.aligned and loaded.flags.writeable


def test_memory_order_and_sharing_are_kept(again):
    matrix = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    first, second = again([matrix, matrix])
    assert first is second and first.flags.f_contiguous


def test_sparse_matrices(again):
    matrices = [kind(np.eye(3, 4, 1)) for kind in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array)]
    for loaded, matrix in zip(again(matrices), matrices, strict=True):
        assert type(loaded) is type(matrix) and (loaded != matrix).nnz == 0


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_random_generator_goes_on_where_it_was(again, make):
    generator = make(1)
    generator.normal()
    assert again(generator).normal(size=3).tolist() == pickle.loads(pickle.dumps(generator)).normal(size=3).tolist()
