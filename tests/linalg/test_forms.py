"""The dense form against textbook formulas, and each fast form against the dense one."""

import numpy as np
import pytest
from scipy import linalg, stats

from bayesreg.kernels import Gaussian, Linear, Matern, Periodic, Polynomial, Spline, Step
from bayesreg.linalg.curve import Trend
from bayesreg.linalg.dense import Dense
from bayesreg.linalg.forms import fast_form
from bayesreg.linalg.markov import band_of_inverse
from bayesreg.space import Space

LAM = 0.7


def problem(kernel, values, inputs=1, rows=400, degree=0, even=False):
    rng = np.random.default_rng(3)
    X = np.linspace(0, 10, rows)[:, None] if even else rng.uniform(0, 10, (rows, inputs))
    y = np.sin(X[:, 0]) + 0.1 * X[:, -1] + 0.1 * rng.standard_normal(rows)
    weights = np.where(rng.uniform(size=rows) < 0.1, 0.01, 100.0)
    space = Space.of(X)
    kernel = kernel.bind(space).with_values([np.array(value, dtype=float) for value in values])
    return X, Trend.of(X, space, max(degree, kernel.null_degree)), kernel, weights, y


CASES = {
    "gaussian": ("banded", Gaussian(), [[1.2]], {}),
    "wiggly": ("banded", Gaussian(), [[0.15]], {"degree": -1}),
    "long": ("banded", Gaussian(), [[30.0]], {"degree": 1}),
    "matern52": ("banded", Matern(2.5), [[2.0]], {}),
    "matern32": ("banded", Matern(1.5), [[2.0]], {}),
    "matern12": ("banded", Matern(0.5), [[20.0]], {"even": True}),
    "seasonal": ("banded", Matern(1.5) + Periodic(period=2.0), [[3.0], [1.1], [0.3]], {}),
    "stepped": ("banded", Step(4.0) + Gaussian(), [[1.5], [2.0]], {}),
    "plane": ("low-rank", Linear(), [], {"inputs": 3}),
    "cubic": ("low-rank", Polynomial(3), [], {"inputs": 2}),
    "surface": ("low-rank", Gaussian(), [[2.0, 9.0]], {"inputs": 2}),
    "product": ("low-rank", Gaussian() * Periodic(), [[8.0], [6.0], [1.5]], {}),
    "spline": ("low-rank", Spline(), [], {}),
}


@pytest.fixture(params=CASES, scope="module")
def pair(request):
    name, kernel, values, options = CASES[request.param]
    X, trend, kernel, weights, y = problem(kernel, values, **options)
    fast = fast_form(X, trend, kernel, LAM, 0.01, picky=False)
    assert fast.name == name
    return Dense(X, trend), fast, kernel, weights, y


def test_fast_forms_agree_with_the_dense_one(pair):
    exact, fast = (form.condition(pair[2], LAM, *pair[3:]) for form in pair[:2])
    (residual, variance), (fast_residual, fast_variance) = exact.left_out(), fast.left_out()
    assert np.abs((fast_residual - residual) / np.sqrt(variance)).max() < 0.4
    assert np.median(np.abs(fast_variance / variance - 1)) < 0.05
    assert fast.log_evidence == pytest.approx(exact.log_evidence, abs=1.0)
    assert fast.score()[0] == pytest.approx(exact.score()[0], rel=0.1, abs=0.7)
    assert np.diag(fast.score()[1]) == pytest.approx(np.diag(exact.score()[1]), rel=0.25, abs=0.7)


def test_fast_curves_agree_inside_at_the_edge_and_far_outside(pair):
    exact, fast = (form.condition(pair[2], LAM, *pair[3:]) for form in pair[:2])
    X = pair[0].X
    new = np.linspace(-20, 30, 501)[:, None] * np.ones(X.shape[1])
    sd = np.sqrt(exact.curve().variance(new))
    assert np.abs((fast.curve().mean(new) - exact.curve().mean(new)) / sd).max() < 0.5
    assert np.sqrt(fast.curve().variance(new)) == pytest.approx(sd, rel=0.3)
    for conditioned in (exact, fast):
        curve = conditioned.curve()
        assert curve.mean(X) == pytest.approx(conditioned.mean, abs=1e-6)
        assert curve.mean(new[200:203]) == pytest.approx(curve.mean(new)[200:203], abs=1e-8)


@pytest.mark.parametrize("which", [0, 1])
def test_gradients_match_finite_differences(pair, which):
    kernel, (weights, y) = pair[2], pair[3:]
    sizes = np.cumsum([len(parameter.value) for parameter in kernel.parameters()], dtype=int)
    start = np.log(np.concatenate([[LAM], *(parameter.value for parameter in kernel.parameters())]))

    def at(logs):
        moved = kernel.with_values(np.split(np.exp(logs[1:]), sizes)[:-1])
        return pair[which].condition(moved, np.exp(logs[0]), weights, y)

    steps = 1e-3 * np.eye(len(start))
    differences = [(at(start + step).log_evidence - at(start - step).log_evidence) / 2e-3 for step in steps]
    assert at(start).score()[0] == pytest.approx(differences, rel=2e-3, abs=0.02)


def test_dense_evidence_and_left_out_rows_match_brute_force():
    X, trend, kernel, weights, y = problem(Matern(1.5), [[2.0]], rows=15, degree=-1)
    weights[3] = 1e-30
    conditioned = Dense(X, trend).condition(kernel, LAM, weights, y)
    K = kernel(X, X) / (2 * LAM)
    C = K + np.diag(1 / weights)
    for row, (residual, variance) in enumerate(zip(*conditioned.left_out(), strict=True)):
        rest = np.arange(15) != row
        gain = np.linalg.solve(C[np.ix_(rest, rest)], K[rest, row])
        assert (residual, variance) == pytest.approx((y[row] - gain @ y[rest], K[row, row] - gain @ K[rest, row]))
    expected = stats.multivariate_normal(cov=K + np.eye(15) / 50).logpdf(y)
    assert Dense(X, trend).condition(kernel, LAM, np.full(15, 50.0), y).log_evidence == pytest.approx(expected)


def test_a_row_far_out_in_x_does_not_coarsen_the_grid():
    X, trend, kernel, weights, y = problem(Gaussian(), [[0.3]])
    X[0] = 1e9
    fast = fast_form(X, trend, kernel, LAM, 0.01, picky=False)
    exact = Dense(X, trend).condition(kernel, LAM, weights, y)
    assert fast.name == "banded"
    assert fast.condition(kernel, LAM, weights, y).mean == pytest.approx(exact.mean, abs=0.01)


@pytest.mark.parametrize(("size", "order"), [(4, 3), (9, 3), (50, 6), (61, 20)])
def test_band_of_inverse(size, order):
    band = np.random.default_rng(size).uniform(-1, 1, (order + 1, size))
    band[0] += 2 * order + 2
    matrix = sum(np.diag(band[lag, : size - lag], -lag) for lag in range(order + 1))
    inverse = np.linalg.inv(matrix + np.tril(matrix, -1).T)
    factor = linalg.cholesky_banded(band, lower=True)
    factor[np.add.outer(np.arange(order + 1), np.arange(size)) >= size] = 0
    for lag, found in enumerate(band_of_inverse(factor)):
        assert found[: size - lag] == pytest.approx(np.diagonal(inverse, lag))
