import numpy as np
import pytest
from scipy import stats

from bayesreg.kernels import Gaussian, Matern, Polynomial
from bayesreg.methods.ridge import Centred, Features, Spectrum, kernel_ridge, spaced
from bayesreg.space import Space

rng = np.random.default_rng(0)
X, y, weights = rng.normal(size=(25, 2)), rng.normal(size=25), rng.uniform(0.1, 3, 25)


@pytest.mark.parametrize("kernel", [Gaussian(), Matern(0.5), Polynomial(3)])
def test_features_reproduce_the_kernel_and_extend_to_new_rows(kernel):
    bound = kernel.bind(Space.of(X))
    features = Features.of(bound, X)
    np.testing.assert_allclose(features.values @ features.values.T, bound(X, X), atol=1e-9)
    coef = np.cos(np.arange(features.values.shape[1]))[:, None]
    np.testing.assert_allclose(features.expansion(coef)(X), features.values @ coef, atol=1e-7)


def test_beyond_the_limit_a_subset_of_rows_spans_a_smooth_kernel():
    rows = np.linspace(0, 1, 300)[:, None]
    bound = Gaussian().bind(Space.of(rows))
    values = Features.of(bound, rows, 60).values
    np.testing.assert_allclose(values @ values.T, bound(rows, rows), atol=1e-8)


@pytest.mark.parametrize("kernel", [Gaussian(), Matern(0.5), Polynomial(3)])
def test_ridge_by_blocks_solves_the_bordered_system(kernel):
    rows = np.random.default_rng(1).normal(size=(300, 2))
    bound, target, precisions = kernel.bind(Space.of(rows)), np.sign(rows), np.resize(weights, 300)
    function, intercept = kernel_ridge(bound, rows, rows, target, precisions, 0.1)
    system = np.block([[bound(rows, rows) + np.diag(0.1 / precisions), np.ones((300, 1))], [np.ones(300), 0]])
    exact = np.linalg.solve(system, np.vstack([target, [0, 0]]))
    np.testing.assert_allclose(function(X) + intercept, bound(X, rows) @ exact[:-1] + exact[-1], atol=1e-4)


@pytest.mark.parametrize("period", [2, 3, 5, 10])
def test_a_sample_takes_every_phase_of_rows_that_repeat(period):
    assert np.bincount(spaced(6000, 600) % period, minlength=period).min() > 0.8 * 600 / period


def test_leave_one_out_agrees_with_refitting_without_each_row():
    design, problem = np.column_stack([X, np.ones(25)]), Centred.of(X, y, weights, np.ones((25, 1)))
    found = problem.ridge(0.7)[1]
    for row in range(25):
        w = weights * (np.arange(25) != row)
        covariance = np.linalg.inv(design.T * w @ design + np.diag([0.7, 0.7, 0]))
        assert found.residual[row, 0] == pytest.approx(y[row] - design[row] @ covariance @ design.T @ (w * y))
        assert found.variance[row] == pytest.approx(design[row] @ covariance @ design[row])
    spectrum = Spectrum.of(problem)
    np.testing.assert_allclose(spectrum.left_out(1 / (spectrum.values[:, None] + 0.7 / 25)), found.residual)


def test_the_surprise_is_the_gaussian_evidence_at_the_best_noise_level():
    taus = np.array([1e-3, 0.1, 10])
    expected = []
    for tau in taus:
        covariance = X @ X.T / (25 * tau) + np.diag(1 / weights)
        variance = y @ np.linalg.solve(covariance, y) / 25
        expected.append(-stats.multivariate_normal(cov=variance * covariance).logpdf(y))
    found = Spectrum.of(Centred.of(X, y, weights, np.empty((25, 0)))).surprise(taus)
    np.testing.assert_allclose(np.diff(found), np.diff(expected))
