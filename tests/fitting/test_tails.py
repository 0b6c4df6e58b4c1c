"""Many rows far from the curve are its good rows' long tails, unless a gap or the evidence parts them from it."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from bayesreg import RobustRegressor
from bayesreg.noise import Faults

ROWS = 600


def test_long_tails_are_not_flagged_and_gross_faults_beside_them_are(rng):
    X = rng.random((ROWS, 2))
    y = 5 * X[:, 0] + 0.1 * rng.normal(size=ROWS) * np.exp(rng.uniform(-1.2, 1.8, ROWS))
    y[[5, 50]] += [15, -15]
    model = RobustRegressor().fit(X, y)
    assert model.noise_.long_tails and "long tails" in model.summary()
    assert model.outliers_[[5, 50]].all() and model.outliers_.sum() <= 4
    with pytest.warns(ConvergenceWarning, match="no gap parts them"):
        assert RobustRegressor(noise=Faults(long_tails=False)).fit(X, y).outliers_.mean() > 0.1
    again = RobustRegressor(**model.chosen_).fit(X, y)
    assert again.outlier_proba_ == pytest.approx(model.outlier_proba_, abs=0.05)


def test_the_papers_faults_are_not_taken_for_tails(rng):
    X, bad = rng.random((ROWS, 2)), rng.random(ROWS) < 0.12
    errors = rng.normal(size=ROWS) * np.where(bad, 8, 1)
    model = RobustRegressor().fit(X, 5 * X[:, 0] + 0.1 * errors)
    assert not model.noise_.long_tails and model.outliers_[np.abs(errors) > 5].all()


def test_one_long_tail_is_given_its_scale(rng):
    """As with the weeks worked in a year. The quartiles are even about the median, and only the tail is skewed."""
    X = rng.random((ROWS, 2))
    y = 48 + X[:, 0] + rng.normal(0, 1, ROWS) - rng.exponential(7, ROWS) * (rng.random(ROWS) < 0.2)
    assert RobustRegressor().fit(X, y).outliers_.mean() < 0.02


def test_long_tails_limit_the_share_of_the_tails():
    with pytest.raises(ValueError, match="tails is a share"):
        Faults(tails=0.7, long_tails=True).check()
