"""The fit against independent solutions of the same variational problem."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.integrate import trapezoid
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as reference
from sklearn.linear_model import LinearRegression, Ridge

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.kernels import Gaussian, Linear, Matern, Periodic, Polynomial, Spline
from bayesreg.noise import Mixture, Normal, SmoothAbsolute, StudentT

ROBUST = [Mixture(0.1, 50.0, 0.1), StudentT(3.0, 50.0), SmoothAbsolute(1.0, 0.1)]


def wave(rng, rows=30, inputs=1, bad=0):
    X = rng.uniform(10, 16, (rows, inputs))
    y = 3 + np.sin(X).sum(axis=1) + 0.1 * rng.normal(size=rows)
    y[:bad] += rng.choice([-1, 1], bad) * rng.uniform(1.5, 3, bad)
    return X, y


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs"),
    [
        (Gaussian(0.8), reference.RBF(0.8), 1),
        (Gaussian([0.8, 2.0]), reference.RBF([0.8, 2.0]), 2),
        (Matern(0.5, 2.0), reference.Matern(2.0, nu=0.5), 2),
        (Matern(2.5, 2.0), reference.Matern(2.0, nu=2.5), 1),
        (Periodic(6.0, 1.2), reference.ExpSineSquared(1.2, 6.0), 1),
        (Polynomial(2, unit=10.0), (0.01 * reference.DotProduct(10.0)) ** 2, 2),
    ],
    ids=repr,
)
def test_equal_betas_give_scikit_learns_gaussian_process(ours, theirs, inputs, rng):
    (X, y), new = wave(rng, inputs=inputs, bad=2), rng.uniform(8, 18, (20, inputs))
    model = RobustRegressor(ours, Mixture(0.1, 20.0, 20.0), lam=0.2, trend=None).fit(X, y)
    process = GaussianProcessRegressor(theirs * (0.5 / 0.2), alpha=0.5 / 20.0, optimizer=None).fit(X, y)
    mean, sd = process.predict(new, return_std=True)
    assert_allclose(model.predict(new, return_std=True), (mean, sd), atol=1e-5)
    assert_allclose(model.predict_interval(new, 0.8, "curve").T, stats.norm.interval(0.8, mean, sd), atol=1e-5)
    assert_allclose(model.predict_interval(new).T, stats.norm.interval(0.9, mean, np.sqrt(sd**2 + 0.025)), atol=1e-5)
    assert_allclose(model.outlier_proba_, 0.1)


def test_error_bars_are_a_gaussian_process_with_a_variance_a_row(rng):
    (X, y), sigma = wave(rng), rng.uniform(0.05, 0.5, 30)
    model = RobustRegressor(Gaussian(0.8), Normal(), lam=0.5, trend=None).fit(X, y, sigma=sigma)
    process = GaussianProcessRegressor(reference.RBF(0.8), alpha=sigma**2, optimizer=None).fit(X, y)
    assert_allclose(model.predict(X + 0.1, return_std=True), process.predict(X + 0.1, return_std=True), atol=1e-6)


def test_learned_values_come_close_to_the_highest_marginal_likelihood(rng):
    gaps = []
    for _ in range(5):
        X, y = wave(rng, 80)
        model = RobustRegressor(Gaussian(), Normal(), trend=None).fit(X, y - 3)
        process = GaussianProcessRegressor(1.0 * reference.RBF() + reference.WhiteKernel(0.1)).fit(X, y - 3)
        ours = np.log([0.5 / model.lam_, model.kernel_.scale[0], 0.5 / model.noise_.beta])
        gaps.append(process.log_marginal_likelihood_value_ - process.log_marginal_likelihood(ours))
    assert np.median(gaps) < 0.05
    assert max(gaps) < 1.0  # the search may stop on a level shoulder below the peak


def test_a_linear_kernel_is_ridge_regression_and_a_linear_trend_is_free(rng):
    X, y = wave(rng, inputs=3)
    for trend, peer in (
        ("constant", Ridge(4.0)),
        (None, Ridge(4.0, fit_intercept=False)),
        ("linear", LinearRegression()),
    ):
        model, peer = RobustRegressor(Linear(), Normal(2.0), lam=8.0, trend=trend).fit(X, y), peer.fit(X, y)
        assert_allclose([*model.coef_, model.intercept_], [*peer.coef_, peer.intercept_], atol=1e-7)


@pytest.mark.parametrize("negative", [None, NegativeExamples([12.0, 17.0, 17.2], [2.5, 1.0, 1.0], [0.2, 1.0, 0.5])])
@pytest.mark.parametrize("noise", ROBUST, ids=repr)
def test_the_fit_is_a_minimum_of_h(noise, negative, rng):
    X, y = wave(rng, bad=3)
    model = RobustRegressor(Matern(1.5, 2.0), noise, lam=0.3).fit(X, y, negative=negative)
    centres = X if negative is None else np.vstack([X, negative.X])
    G, network = reference.Matern(2.0, nu=1.5)(centres), model.network_

    def energy(coefficients):
        c, f = coefficients[1:], coefficients[0] + G @ coefficients[1:]
        H = noise.potential(y - f[:30]).sum() + 0.3 * c @ G @ c
        if negative is not None:
            H += np.log(np.exp(-6.25) + np.exp(-6.25 * ((negative.y - f[30:]) / negative.margin) ** 2)).sum()
        return H

    found = np.r_[network.alpha, network.c]
    assert_allclose(network.alpha + G @ network.c, model.predict(centres), atol=1e-5)
    assert pytest.approx(energy(found), abs=1e-5) == network.H
    assert max(abs(energy(found + step) - energy(found - step)) for step in 1e-6 * np.eye(len(found))) / 2e-6 < 2e-3
    assert optimize.minimize(energy, found).fun > network.H - 1e-6


@pytest.mark.parametrize("rows", [40, 600, 4000])
@pytest.mark.parametrize(
    "kernel", [None, Linear(), Spline(), Matern(1.5), Gaussian() + Polynomial(), Gaussian() + Spline()], ids=repr
)
def test_the_network_is_the_curve(kernel, rows, rng):
    X, y = wave(rng, rows, bad=3)
    model, new = RobustRegressor(kernel).fit(X, y), np.linspace(10, 16, 50)[:, None]
    assert_allclose(model.network_(new), model.predict(new), atol=1e-4 if rows < 100 else 0.02)
    assert_allclose(model.network_.centres[:40], X[:40])


def enumerated(X, y, scale, lam, noise):
    """Each row's exact outlier probability, by a sum over every set of outliers."""
    sets = np.array(list(itertools.product([False, True], repeat=len(y))))
    C = reference.RBF(scale)(X) / (2 * lam) + np.eye(len(y)) * 0.5 / np.where(sets, noise.beta2, noise.beta1)[:, None]
    log_likelihood = -0.5 * (np.linalg.slogdet(C)[1] + np.linalg.inv(C) @ y @ y)
    return special.softmax(log_likelihood + sets.sum(axis=1) * special.logit(noise.eps)) @ sets


def test_probabilities_are_close_to_exact_enumeration(rng):
    noise, errors, wrong = Mixture(0.1, 50.0, 0.1), [], 0
    for _ in range(30):
        X, y = wave(rng, 12, bad=rng.integers(3))
        model = RobustRegressor(Gaussian(1.5), noise, lam=0.5, trend=None).fit(X, y - 3)
        exact = enumerated(X, y - 3, 1.5, 0.5, noise)
        errors.append(np.abs(model.outlier_proba_ - exact))
        wrong += np.sum((model.outliers_ != (exact > 0.5)) & (np.abs(exact - 0.5) > 0.3))
    assert np.mean(errors) < 0.002
    assert np.max(errors) < 0.05
    assert wrong == 0


def test_a_new_rows_probability_counts_the_curves_uncertainty(rng):
    X, y = wave(rng)
    model = RobustRegressor(Gaussian(1.0), Mixture(0.1, 50.0, 0.1), lam=0.5).fit(X, y)
    new = np.array([[13.0], [30.0]])
    mean, sd = model.predict(new, return_std=True)
    good, bad = (p * stats.norm.pdf(1.0, scale=np.sqrt(sd**2 + 0.5 / beta)) for p, beta in ((0.9, 50), (0.1, 0.1)))
    assert_allclose(model.predict_outlier_proba(new, mean + 1), bad / (good + bad))
    assert (bad > good).tolist() == [True, False]


@pytest.mark.parametrize(("rows", "tolerance"), [(30, 1e-6), (500, 2e-3)])
@pytest.mark.parametrize("lam", [0.1, 50.0])
def test_a_spline_is_scipys_smoothing_spline(lam, rows, tolerance, rng):
    X, y = wave(rng, rows)
    X, y, sigma = np.sort(X, axis=0), y[np.argsort(X[:, 0])], rng.uniform(0.05, 0.2, rows)
    model, new = RobustRegressor(Spline(), Normal(), lam=lam).fit(X, y, sigma), np.linspace(X[0], X[-1], 99)
    spline = make_smoothing_spline(X[:, 0], y, 0.5 / sigma**2, lam)
    assert_allclose(model.predict(new), spline(new[:, 0]), atol=tolerance)
    x = np.linspace(X[0, 0], X[-1, 0], 50_001)
    H = np.sum(0.5 * ((y - spline(X[:, 0])) / sigma) ** 2) + lam * trapezoid(spline(x, 2) ** 2, x)
    assert pytest.approx(H, rel=10 * tolerance) == model.network_.H


def test_a_splines_learned_lam_is_in_the_users_units(rng):
    X, y = wave(rng)
    X, y = np.sort(100 * X, axis=0), y[np.argsort(X[:, 0])]
    model = RobustRegressor(Spline(), Normal()).fit(X, y)
    spline = make_smoothing_spline(X[:, 0], y, lam=model.lam_ / model.noise_.beta)
    assert_allclose(model.predict(X), spline(X[:, 0]), atol=1e-6)


@pytest.mark.parametrize(
    ("order", "inputs", "name", "factor"),
    [(1, 1, "linear", 2), (3, 1, "quintic", 240), (2, 2, "thin_plate_spline", 8 * np.pi), (2, 3, "linear", 8 * np.pi)],
)
def test_a_spline_is_scipys_radial_basis_smoother(order, inputs, name, factor, rng):
    (X, y), new = wave(rng, 40, inputs), rng.uniform(9, 17, (20, inputs))
    model = RobustRegressor(Spline(order), Normal(5.0), lam=0.3).fit(X, y)
    smoother = RBFInterpolator(X, y, kernel=name, degree=order - 1, smoothing=factor * 0.3 / 5.0)
    assert_allclose(model.predict(new), smoother(new), atol=1e-6)


@pytest.mark.parametrize("kernel", [None, Spline(), Linear(), Gaussian() + Polynomial()], ids=repr)
def test_giving_back_what_was_learned_gives_the_same_fit(kernel, rng):
    X, y = wave(rng, 50, 2, bad=3)
    model = RobustRegressor(kernel).fit(X * [1, 100], y)
    again = clone(RobustRegressor(model.kernel_, model.noise_, model.lam_)).fit(X * [1, 100], y)
    assert_allclose(again.predict(X * [1, 100]), model.predict(X * [1, 100]), atol=1e-4)
