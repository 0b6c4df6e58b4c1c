import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

from bayesreg import DerivativeSelector
from bayesreg.kernels import Gaussian, Linear, Periodic, Polynomial
from bayesreg.noise import Normal
from bayesreg.space import Space


def test_with_a_linear_kernel_it_is_the_lasso():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 8)) * np.arange(1, 9)
    y = 5 + X[:, :3] @ [1, -0.5, 0.1] + 0.3 * rng.normal(size=50)
    model = DerivativeSelector(Linear(), tau=0.08, nu=1e-4, noise=Normal()).fit(X, y)
    lasso = Lasso(0.08, tol=1e-10).fit(X / Space.of(X).unit, y)
    np.testing.assert_allclose(model.path_norms_[0], np.abs(lasso.coef_), atol=1e-4)
    np.testing.assert_array_equal(model.get_support(), lasso.coef_ != 0)


def test_it_finds_an_interaction_and_the_bad_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (100, 7)), columns=list("abcdefg"))
    truth, bad = X.b * X.e + np.cos(1.5 * X.f), np.arange(100) % 10 == 0
    model = DerivativeSelector().fit(X, truth + 0.1 * rng.normal(size=100) + bad * rng.uniform(5, 15, 100))
    assert model.get_feature_names_out().tolist() == ["b", "e", "f"]
    np.testing.assert_array_equal(model.transform(X), X[["b", "e", "f"]])
    np.testing.assert_array_equal(model.outliers_, bad)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.15
    slopes = np.column_stack([0 * X.a, X.e, 0 * X.c, 0 * X.d, X.b, 1.5 * np.sin(1.5 * X.f), 0 * X.g])
    expected = np.sqrt(np.mean(slopes**2, axis=0)) * Space.of(X.to_numpy()).unit
    np.testing.assert_allclose(model.derivative_norms_, expected, rtol=0.1)
    assert np.all(np.diff(model.taus_) < 0) and model.path_norms_[-1].all() and not model.path_norms_[0].all()


def test_it_finds_four_additive_inputs_among_forty():
    rng = np.random.default_rng(1)
    X = rng.uniform(-2, 2, (100, 40))
    y = np.sum(X[:, :4] ** 2, axis=1) + 0.6 * rng.normal(size=100)
    assert DerivativeSelector(Polynomial(2)).fit(X, y).get_support(indices=True).tolist() == [0, 1, 2, 3]


def test_a_category_is_one_input_and_rows_beyond_max_rows_are_judged():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), 150), "t": rng.normal(size=150), "u": rng.normal(size=150)})
    y = np.where(X.site == "b", X.t, -X.t) + 0.1 * rng.normal(size=150) + 9 * (X.index % 15 == 0)
    model = DerivativeSelector(Gaussian([2.0, 2.0, 2.0]), max_rows=60).fit(X, y)
    assert model.get_support().tolist() == [True, True, False]
    assert np.flatnonzero(model.outliers_).tolist() == list(range(0, 150, 15))


def test_noise_alone_chooses_nothing_and_predicts_the_level():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    model = DerivativeSelector().fit(X, 7 + rng.normal(size=60))
    assert not model.get_support().any()
    np.testing.assert_allclose(model.predict(X), 7, atol=0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": Periodic()}, "second derivatives"),
        ({"kernel": Gaussian(inputs=[0])}, "must not name any"),
        ({"max_rows": 10**6}, "max_rows"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        DerivativeSelector(**options).fit(np.eye(12), np.arange(12.0))
