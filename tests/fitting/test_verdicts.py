import numpy as np
import pandas as pd
import pytest

import bayesreg
from bayesreg import RobustRegressor
from bayesreg.kernels import Gaussian
from bayesreg.noise import Mixture

PEAKS, DIP, TALL = np.array([60, 170, 260, 390]), 120, 320


def peaks(width):
    """Four like peaks, a dip of their size, and a peak five times as tall."""
    rng = np.random.default_rng(width)
    y = np.sin(np.arange(450) / 30) + rng.normal(0, 0.05, 450)
    for start, height in zip([*PEAKS, DIP, TALL], [2.0, 2.2, 1.9, 2.1, -2.0, 10.0], strict=True):
        y[start : start + width] += height
    return pd.DataFrame({"x": np.arange(450.0)}), y


def verdicts(good=(), bad=()):
    known = np.full(450, None)
    known[list(good)], known[list(bad)] = False, True
    return known


@pytest.mark.parametrize(("width", "arguments"), [(1, ()), (3, ()), (1, (Gaussian(), Mixture()))])
def test_confirming_one_peak_clears_its_like_and_nothing_else(width, arguments):
    X, y = peaks(width)
    assert RobustRegressor(*arguments).fit(X, y).outliers_[[*PEAKS, DIP, TALL]].all()
    model = RobustRegressor(*arguments).fit(X, y, known=verdicts(range(PEAKS[0], PEAKS[0] + width)))
    assert not model.outliers_[PEAKS].any()
    assert model.outlier_proba_[PEAKS[0]] == 0 < model.outlier_proba_[PEAKS[1:]].min()
    assert model.outliers_[[DIP, TALL]].all()


def test_a_like_peak_that_is_known_to_be_bad_keeps_the_others_flagged():
    X, y = peaks(1)
    model = RobustRegressor().fit(X, y, known=verdicts([PEAKS[0]], [PEAKS[3]]))
    assert model.outliers_[PEAKS].tolist() == [False, True, True, True]


def test_a_saved_fit_remembers_the_rows_that_were_cleared(tmp_path):
    X, y = peaks(1)
    RobustRegressor().fit(X, y, known=verdicts([PEAKS[0]])).save(tmp_path / "fit.nc")
    loaded = bayesreg.load(tmp_path / "fit.nc")
    assert np.flatnonzero(loaded.fit_.problem.known == 0).tolist() == (PEAKS[:, None] + [-1, 0, 1]).ravel().tolist()


@pytest.mark.parametrize("told_later", [False, True])
def test_the_like_of_a_real_peak_is_cleared_among_new_readings_too(told_later, tmp_path):
    (X, y), known = peaks(1), verdicts([PEAKS[1]])
    start, middle = PEAKS[1] - 3, PEAKS[1] + 3
    if told_later:
        model = RobustRegressor().fit(X[:start], y[:start])
        model.update(X[start:middle], y[start:middle], known=known[start:middle])
    else:
        model = RobustRegressor().fit(X[:middle], y[:middle], known=known[:middle])
    model.save(tmp_path / "fit.nc")
    flagged = middle + np.flatnonzero(
        bayesreg.load(tmp_path / "fit.nc").predict_outlier_proba(X[middle:], y[middle:]) > 0.5
    )
    assert flagged.tolist() == sorted(row for row in (DIP, TALL) if row >= middle) != []


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_between_two_real_peaks_of_a_walk_are_no_shift(seed):
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.normal(0, 0.4, 160)) + rng.normal(0, 0.1, 160) + 9 * np.isin(np.arange(160), [20, 60])
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=160)})
    assert not RobustRegressor().fit(X, y, known=verdicts([20])[:160]).outliers_.any()


@pytest.mark.parametrize("arguments", [(), (Gaussian(), Mixture())])
def test_new_rows_of_a_table_are_cleared_on_whatever_scale_the_fit_ends(arguments):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = 100 + 10 * X[:, 0] + rng.normal(0, 3, 200) + 60 * (np.arange(200) < 12)
    model = RobustRegressor(*arguments).fit(X, y, known=verdicts(range(3))[:200])
    assert (model.predict_outlier_proba([[0.1, 0.0], [0.2, 0.0]], [161.0, 900.0]) > 0.5).tolist() == [False, True]


def clumped():
    rng = np.random.default_rng(2)
    x = np.r_[rng.uniform(0, 10, 80), rng.normal(25, 0.5, 8)]
    return x[:, None], np.where(x < 20, 2 * x, 8.0) + rng.normal(0, 1, 88)


def test_a_clump_that_is_known_to_be_good_is_followed():
    X, y = clumped()
    assert RobustRegressor().fit(X, y).fit_.events.in_run.sum() == 8
    model = RobustRegressor().fit(X, y, known=verdicts(range(80, 88))[:88])
    assert model.predict([[25.0]]) == pytest.approx(8, abs=1)


def test_a_clump_does_not_make_a_table_a_series():
    X, y = clumped()
    model = RobustRegressor().fit(X, y).update(X[3:4], y[3:4] + 0.5)
    assert len(model.outliers_) == 89 and model.outliers_[80:88].all() and model.outside_range([[100.0]]).all()
