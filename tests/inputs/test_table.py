import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from bayesreg.inputs.encoding import MAX_LEVELS, Encoder
from bayesreg.inputs.table import read_new, read_scored, read_training


class LeastSquares(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sigma=None):
        table = self.table_ = read_training(self, X, y, sigma)
        self.coef_ = np.linalg.lstsq(table.X[table.used], table.y[table.used])[0]
        return self

    def predict(self, X):
        check_is_fitted(self)
        return read_new(self, self.table_.encoder, X) @ self.coef_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def test_an_estimator_built_on_the_readers_passes_scikit_learns_checks():
    check_estimator(LeastSquares(), on_skip=None)


@pytest.mark.parametrize(
    "values, kind, expected",
    [
        (pd.array([1, None, 3], dtype="Int64"), "number", [1, np.nan, 3]),
        (["1.5", None, "2"], "number", [1.5, np.nan, 2]),
        ([True, None, False], "boolean", [1, np.nan, 0]),
        (pd.to_datetime(["1970-01-02 12:00", None]), "date", [1.5, np.nan]),
        (pd.to_datetime(["1970-01-02 13:00"]).tz_localize("Europe/Paris"), "date", [1.5]),
        ([datetime.date(1970, 1, 3), None], "date", [2, np.nan]),
        (["1970-01-03", None], "date", [2, np.nan]),
        (pd.period_range("1970-01", periods=2, freq="M"), "date", [0, 31]),
        (pd.to_timedelta(["36h", None]), "duration", [1.5, np.nan]),
        ([datetime.time(6), None], "duration", [0.25, np.nan]),
    ],
)
def test_each_kind_becomes_floats(values, kind, expected):
    frame = pd.DataFrame({"a": values})
    encoder = Encoder.of(frame)
    assert encoder.kinds == (kind,)
    np.testing.assert_array_equal(encoder.encode(frame)[:, 0], expected)


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", datetime.timezone(datetime.timedelta(hours=2))])
def test_dates_decode_to_themselves(zone):
    dates = pd.date_range("2024-03-09 01:02:03.004", periods=50, freq="7h", tz=zone)
    encoder = Encoder.of(dates)
    assert list(encoder.decode(0, encoder.encode(dates)[:, 0])) == list(dates)


def test_categories_have_sorted_levels_and_an_unseen_one_is_all_zeros():
    encoder = Encoder.of(pd.DataFrame({"c": ["b", "a", None], "k": pd.Categorical([2, 1, 2]), "x": [1, 2, 3]}))
    assert encoder.column_names == ("c=a", "c=b", "k=1", "k=2", "x")
    assert list(encoder.owners) == [0, 0, 1, 1, 2]
    encoded = encoder.encode(pd.DataFrame({"c": ["z", None], "k": [2.0, np.nan], "x": [1, 2]}))
    np.testing.assert_array_equal(encoded, [[0, 0, 0, 1, 1], [np.nan] * 4 + [2]])


X = pd.DataFrame({"a": [1.0, 2, 3], "b": [4.0, 5, 7]}, index=list("pqr"))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((X, [1, 2]), "X has 3 rows and y 2"),
        ((X.replace(5, np.inf), [1, 2, 3]), "'b', row q: 'inf' is infinite"),
        ((X, [1, "two", 3]), "'y', row q: 'two' is not a number"),
        ((X, pd.date_range("2020", periods=3)), "must hold a number"),
        ((X, [1, 2, 3], [1, 0, 1]), "row q: '0' is not positive"),
        ((X, pd.Series([1, 2, 3], index=list("rqp"))), "row labels of y differ"),
        ((X, np.ones((3, 2))), "1d array"),
        ((X.assign(a=np.nan), [1, 2, 3]), "'a' is blank"),
        ((sparse.eye(3), [1, 2, 3]), "sparse"),
        ((np.arange(3), [1, 2, 3]), "Reshape your data"),
        ((pd.Series([*map(str, range(20)), "oops"], name="t"), range(21)), "'t', row 20: 'oops' is not a number"),
        ((pd.Series([f"id{i}" for i in range(MAX_LEVELS + 1)]), range(MAX_LEVELS + 1)), "a category may have"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LeastSquares().fit(*arguments)


def test_a_table_keeps_labels_and_blanks_and_shares_no_memory():
    x, y = np.array([[1.0], [2], [np.nan], [4]]), pd.Series([1, np.nan, 3, 4], index=list("abcd"), name="mass")
    table = LeastSquares().fit(x, y, sigma=0.5).table_
    x[0], y.iloc[0] = 9, 9
    assert (table.X[0, 0], table.inputs.iloc[0, 0], table.y[0], table.y_name) == (1, 1, 1, "mass")
    assert list(table.inputs.index[table.used]) == ["a", "d"]
    assert list(table.sigma) == [0.5] * 4


def test_an_index_is_one_input():
    series = pd.Series([1.0, 2, 3], index=pd.date_range("2020", periods=3))
    model = LeastSquares().fit(series.index, series)
    assert model.table_.encoder.kinds == ("date",)
    assert model.predict(series.index).shape == (3,)


def test_new_columns_are_found_by_name():
    model = LeastSquares().fit(X, [1, 2, 4])
    np.testing.assert_array_equal(model.predict(X[["b", "a"]].assign(other="x")), model.predict(X))
    assert list(read_scored(model, model.table_.encoder, X[["b", "a"]], [1, None, 2]).used) == [True, False, True]
    with pytest.raises(ValueError, match="missing"):
        model.predict(X[["a"]])


def test_an_input_that_counts_the_rows_does_not_excuse_a_reordered_y():
    frame = pd.DataFrame({"x": np.arange(4), "y": [3.0, 1.0, 2.0, 0.0]})
    with pytest.raises(ValueError, match="row labels of y differ"):
        LeastSquares().fit(frame[["x"]], frame["y"].sort_values())
    assert list(LeastSquares().fit(pd.Index([5, 6, 7, 8]), frame["y"]).table_.inputs.index) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "form", [pd.Series, lambda dates: pd.Series(dates.astype(str)), lambda d: pd.Series(d, dtype=object)]
)
def test_dates_with_and_without_a_zone_are_not_mixed(form):
    naive = pd.date_range("2020-01-01 10:00", periods=3, freq="h")
    zoned = naive.tz_localize("Asia/Tokyo")
    for fitted, new in ((zoned, naive), (naive, zoned)):
        with pytest.raises(ValueError, match="time zone"):
            Encoder.of(form(fitted)).encode(form(new))
    encoder = Encoder.of(form(zoned))
    np.testing.assert_array_equal(encoder.encode(form(zoned.tz_convert("Europe/Rome"))), encoder.encode(zoned))
