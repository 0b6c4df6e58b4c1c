"""The sampler against enumeration and quadrature. Tolerances are multiples of the Monte Carlo error."""

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.kernels import Gaussian, Linear
from bayesreg.noise import Mixture, Normal, SmoothAbsolute, StudentT
from bayesreg.terms import LogNormal
from benchmarks.posterior import ambiguous, fixed_model, patterns

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_mean(draws, exact, slack=0.0):
    draws = np.asarray(draws, dtype=float)
    error = float(az.mcse(draws))
    assert error < 0.1 * draws.std(), "too few effective draws to tell"
    assert abs(draws.mean() - exact) < 4 * error + slack


@pytest.mark.parametrize("kind", ["edge", "pair", "edge pair"])
def test_probabilities_match_enumeration(kind):
    X, y, exact = ambiguous(kind, np.random.default_rng(0))
    assert np.abs(exact - 0.5).min() < 0.3
    posterior = fixed_model().fit(X, y).sample(1200, 2, 0, tune=20, cores=1, thin=1)
    errors = posterior.report().table["outlier_proba_mcse"].to_numpy()
    assert np.all(np.abs(posterior.outlier_proba_ - exact) < 4 * errors + 0.005)
    assert errors.max() < 0.02


def test_learned_values_match_enumeration_over_the_prior():
    x, y = np.array([-3.0, -2, -1, 1, 2, 5]), np.array([-1.7, -0.8, 0.5, 0.3, 1.2, 1.2])
    priors = {"lam": LogNormal(1.0, 1.0), "beta1": LogNormal(10.0, 1.0)}
    model = RobustRegressor(Linear(), Mixture(), trend=None).fit(x[:, None], y)
    u, default = stats.qmc.Sobol(4, seed=0).random(4096).T, Mixture(beta1=1.0).priors()
    share = stats.beta(default["eps"].a, default["eps"].b)
    ratio = stats.lognorm(default["beta2"].sd, scale=default["beta2"].median)
    values = {
        name: p.median * np.exp(p.sd * special.ndtri(own)) for own, (name, p) in zip(u, priors.items(), strict=False)
    }
    values["eps"] = share.ppf(u[2] * share.cdf(default["eps"].upper))
    values["beta2"] = values["beta1"] * ratio.ppf(u[3] * ratio.cdf(default["beta2"].upper))
    G, logs = model.kernel_(x[:, None], x[:, None]), []
    for lam, beta1, eps, beta2 in zip(*values.values(), strict=True):
        bad, own = patterns(G / (2 * lam), y, eps, beta1, beta2)
        logs.append(own)
    joint = special.softmax(logs)
    tree = model.sample(1500, 1, 0, priors=priors, cores=1).idata
    for name, value in values.items():
        assert_mean(np.log(tree.posterior[name]), joint.sum(axis=1) @ np.log(value), 0.02)
    for row in (2, 5):
        assert_mean(tree["rows"]["outlier_proba"][..., row], joint.sum(axis=0) @ bad[:, row], 0.005)
    assert_mean(tree["outliers"]["n_outliers"], joint.sum(axis=0) @ bad.sum(axis=1), 0.01)


@pytest.mark.parametrize(
    ("noise", "name", "prior"),
    [(StudentT(df=2.0), "beta", LogNormal(5.0, 1.0)), (SmoothAbsolute(alpha=0.5), "scale", LogNormal(0.2, 0.5))],
)
def test_continuous_noise_matches_quadrature(noise, name, prior):
    X, y = np.array([[-1.0], [0.5], [1], [1.5], [6]]), np.array([-0.9, 0.6, 9.0, 1.4, 2.0])
    model = RobustRegressor(Linear(), noise, lam=0.25, trend=None).fit(X, y)
    slope, z = np.linspace(-3, 4, 1400)[:, None, None], np.linspace(-7, 7, 141)[:, None]
    value = prior.median * np.exp(prior.sd * z)
    rows = model.noise_.replace(**{name: value}).log_density(y - slope * X[:, 0])
    joint = special.softmax(rows.sum(axis=2) - 0.25 * slope[..., 0] ** 2 - 0.5 * z[:, 0] ** 2)
    posterior = model.sample(1200, 1, 0, tune=100, priors={name: prior}, cores=1)
    drawn, mean = posterior.idata["rows"]["f"][..., 2], joint.sum(axis=1) @ slope.ravel()
    assert_mean(drawn, mean)
    assert_mean((drawn - mean) ** 2, joint.sum(axis=1) @ (slope.ravel() - mean) ** 2)
    assert_mean(np.log(posterior.idata.posterior[name]), joint.sum(axis=0) @ np.log(value.ravel()))
    assert posterior.predict([[1.0]])[0] == pytest.approx(mean, abs=0.15 * float(drawn.std()))


def gap(lam, examples):
    """Rows beside a gap; and the curve's Gaussian law at the examples, and the log evidence, without them."""
    x, y = np.array([0.0, 0.1, 0.2, 0.8, 0.9, 1.0]), np.array([0.1, 0.0, 0.2, 0.1, -0.1, 0.0])
    both = np.r_[x, examples]
    K = np.exp(-0.5 * np.subtract.outer(both, both) ** 2 / 0.2**2) / (2 * lam)
    own = K[:6, :6] + np.eye(6) / 100
    gain = np.linalg.solve(own, K[:6, 6:]).T
    law = stats.multivariate_normal(gain @ y, K[6:, 6:] - gain @ K[:6, 6:])
    return x[:, None], y, law, stats.multivariate_normal(cov=own).logpdf(y)


def tilt(f, y, margin):
    return -np.logaddexp(-6.25, -6.25 * ((f - y) / margin) ** 2).sum(axis=-1)


@pytest.mark.parametrize(("at", "heights"), [([0.5], [0.1]), ([0.42, 0.62], [0.3, -0.1])])
def test_both_sides_of_negative_examples_are_visited_in_proportion(at, heights):
    X, y, law, _ = gap(0.5, at)
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 500)] * len(at)), axis=-1).reshape(-1, len(at))
    weights = special.softmax(law.logpdf(grid) + tilt(grid, heights, 0.4))
    model = RobustRegressor(Gaussian(0.2), Normal(50.0), lam=0.5, trend=None)
    model.fit(X, y, negative=NegativeExamples(at, heights, 0.4))
    posterior = model.sample(1200, 1, 0, tune=10, cores=1)
    drawn = posterior.idata["negative_examples"]["f"].values
    for sides in ([True, True], [False, False], [False, True])[: len(at) + 1]:
        exact = weights @ np.all((grid > heights) == sides[: len(at)], axis=1)
        assert exact > 0.03
        assert_mean(np.all((drawn > heights) == sides[: len(at)], axis=2), exact)
    mean, sd = posterior.predict(np.array(at)[:, None], return_std=True)
    assert mean == pytest.approx(weights @ grid, abs=0.12)
    assert sd == pytest.approx(np.sqrt(weights @ (grid - weights @ grid) ** 2), rel=0.1)


def test_negative_examples_inform_a_learned_lam():
    grid, log_lams, logs = np.linspace(-8, 8, 1601)[:, None], np.linspace(-4, 6, 101), []
    for log_lam in log_lams:
        X, y, law, evidence = gap(np.exp(log_lam), [0.5])
        logs.append(evidence - 0.5 * log_lam**2 + law.logpdf(grid) + 3 * tilt(grid, 0.2, 1.0))
    joint = special.softmax(logs)
    model = RobustRegressor(Gaussian(0.2), Normal(50.0), trend=None)
    model.fit(X, y, negative=NegativeExamples([0.5] * 3, 0.2, 1.0))
    tree = model.sample(1200, 1, 0, tune=100, priors={"lam": LogNormal(1.0, 1.0)}, cores=1).idata
    assert_mean(np.log(tree.posterior["lam"]), joint.sum(axis=1) @ log_lams)
    assert_mean(tree["negative_examples"]["f"][..., 0] > 0.2, joint.sum(axis=0) @ (grid[:, 0] > 0.2))
