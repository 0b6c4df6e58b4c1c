"""What the three unsupervised estimators have in common."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import DictionaryLearner, MatrixCompleter, RobustClustering, load

each = pytest.mark.parametrize("estimator", [MatrixCompleter(), DictionaryLearner(3), RobustClustering(2)], ids=repr)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 8)) + 0.05 * rng.normal(size=(80, 8))
    X[3, 2], X[7, 1] = 40.0, np.nan
    return pd.DataFrame(X, [f"r{n}" for n in range(80)], list("abcdefgh"))


def applied(model, X):
    return model.transform(X) if hasattr(model, "transform") else model.predict(X)


@pytest.mark.parametrize("estimator", [MatrixCompleter(), DictionaryLearner(), RobustClustering()], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator):
    assert all(result["status"] != "failed" for result in check_estimator(estimator))


@each
def test_a_saved_fit_gives_the_same_answers_and_report(estimator, frame, tmp_path):
    model = clone(estimator).fit(frame)
    model.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(applied(again, frame), applied(model, frame))
    np.testing.assert_array_equal(again.predict_outlier_proba(frame), model.predict_outlier_proba(frame))
    pd.testing.assert_frame_equal(again.report().table, model.report().table)
    assert again.report().suspects.index[0] in ("r3", ("r3", "c"))
    assert "r3" in again.report().to_html()


def test_a_sparse_fit_is_saved(frame, tmp_path):
    model = MatrixCompleter().fit(sparse.csr_array(frame))
    model.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").outliers_[3, 2]


@each
def test_frames_as_people_hold_them(estimator, frame):
    before, model = frame.copy(), clone(estimator).fit(frame)
    pd.testing.assert_frame_equal(frame, before)
    expected = applied(model, frame)
    np.testing.assert_array_equal(applied(model, frame.iloc[:, ::-1].assign(note="x")), expected)
    for same in (frame.astype("Float64"), frame.astype(object), np.ma.masked_invalid(frame.to_numpy())):
        np.testing.assert_allclose(applied(clone(estimator).fit(same), same), expected, atol=1e-6)


@each
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (1e308, "1e.308.*replace it with NaN"),
        (np.inf, "'c', row r0: 'inf' is infinite"),
        ("n/a", "'c', row r0: 'n/a'"),
        (pd.Timestamp(0), "'c' holds a date"),
    ],
)
def test_a_cell_that_is_no_number_is_named(estimator, frame, cells, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(frame.assign(c=cells))


@pytest.mark.parametrize("estimator", [DictionaryLearner(3), RobustClustering(2)], ids=repr)
def test_a_row_with_a_blank_is_kept_in_place_but_not_used(estimator, frame):
    model, without = clone(estimator).fit(frame), clone(estimator).fit(frame.dropna())
    np.testing.assert_allclose(np.delete(model.outlier_proba_, 7), without.outlier_proba_)
    assert np.isnan(model.predict_outlier_proba(frame[7:8])).all() and not model.report().table["used"]["r7"]
    assert not (applied(model, frame)[7] >= 0).any()


@each
def test_stopping_early_is_not_silent(estimator, frame):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = clone(estimator).set_params(max_iter=1).fit(frame)
    assert not model.converged_ and "raise max_iter" in model.report().findings.warnings[0]


@each
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 30), st.integers(1, 7), st.integers(0, 10**6), st.sampled_from(["normal", "tied", "wild"]))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "error::RuntimeWarning")
def test_any_small_table_gives_probabilities(estimator, rows, columns, seed, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X = {"normal": X, "tied": np.round(X / 2), "wild": X * 10.0 ** rng.integers(-6, 7, X.shape)}[kind]
    X[0, 0] = 1.0
    model = clone(estimator).fit(X)
    assert np.all((model.outlier_proba_ >= 0) & (model.outlier_proba_ <= 1))
    assert np.isfinite(applied(model, X)).all()
