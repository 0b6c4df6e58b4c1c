"""The densities that the sampler moves on, against finite differences, the dense form and the PyMC model."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import optimize

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.kernels import Gaussian, Linear, Matern, Periodic, Spline, Step
from bayesreg.linalg.dense import Dense
from bayesreg.noise import LongTailedMixture, Mixture, Normal, SmoothAbsolute, StudentT
from bayesreg.posterior import basis
from bayesreg.posterior.evidence import Evidence
from bayesreg.posterior.target import Target
from bayesreg.terms import LogNormal
from tests.posterior.written import Written

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def fitted(rows, kernel=None, noise=None, inputs=1, uneven=False, **options):
    rng = np.random.default_rng(rows)
    X = rng.uniform(0, 6, (rows, inputs))
    y = 5 + np.sin(X.sum(axis=1)) + 0.1 * rng.standard_normal(rows) * (np.exp(X[:, 0] / 2 - 2) if uneven else 1)
    y[::11] += 2
    return RobustRegressor(kernel, noise).fit(X, y, **options)


CURVES = {
    "dense": lambda: fitted(30, Matern(1.5), Mixture(), inputs=2),
    "low-rank": lambda: fitted(150, Gaussian() + Linear(), Mixture()),
    "banded": lambda: fitted(400, Matern(1.5) + Linear(), Mixture()),
}


@pytest.mark.parametrize("name", CURVES)
def test_evidence_and_its_gradient(name):
    fit = CURVES[name]().fit_
    form, weights, y = basis.first_form(Target(fit)), fit.weights(), fit.problem.y
    assert form.name == name
    density, dense = Evidence(form, fit.model).given(weights, y), Dense(fit.problem.X, fit.model.trend)
    start = np.append(fit.model.log_values(), 0.0)
    points, exact = start + 0.1 * np.random.default_rng(0).standard_normal((3, len(start))), []
    for x in points:
        model = fit.model.at(x[:-1])
        exact.append(dense.condition(model.kernel, model.lam, weights * np.exp(x[-1]), y).log_evidence)
    assert np.diff([density(x)[0] for x in points]) == pytest.approx(np.diff(exact), abs=0.03)
    slopes = [(density(points[0] + h)[0] - density(points[0] - h)[0]) / 2e-3 for h in 1e-3 * np.eye(len(start))]
    assert density(points[0])[1] == pytest.approx(slopes, rel=5e-3, abs=5e-3)


@pytest.mark.parametrize("name", CURVES)
def test_draws_have_the_conditional_mean_and_covariance(name):
    fit, rng = CURVES[name]().fit_, np.random.default_rng(0)
    form = basis.first_form(Target(fit))
    conditioned = form.condition(fit.model.kernel, fit.model.lam, fit.weights(), fit.problem.y)
    rows = [0, 1, 17, -1]
    draws = np.array([conditioned.draw(rng)[rows] for _ in range(2000)]) - conditioned.mean[rows]
    white = np.linalg.solve(np.linalg.cholesky(conditioned.covariance_at(fit.problem.X[rows])), draws.T)
    assert white @ white.T / 2000 == pytest.approx(np.eye(4), abs=0.13)


def test_a_smooth_series_with_many_wiggles_has_the_dense_forms_evidence(monkeypatch):
    monkeypatch.setattr(basis, "MANY_KNOTS", 10)
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 300, 700))
    fit = RobustRegressor(Gaussian(), Normal()).fit(x[:, None], np.sin(x) + rng.normal(0, 0.1, 700)).fit_
    forms, errors = (basis.first_form(Target(fit)), Dense(fit.problem.X, fit.model.trend)), []
    assert forms[0].name == "banded"
    for shift in ([0, 0], [0.3, 0.04], [-0.3, 0.04], [0, -0.04]):
        model = fit.model.at(fit.model.log_values() + shift)
        ours, exact = (form.condition(model.kernel, model.lam, fit.weights(), fit.problem.y) for form in forms)
        errors.append(ours.log_evidence - exact.log_evidence)
    assert np.std(errors) < basis.TOLERANCE


def test_a_coarse_basis_is_found_out_and_replaced(monkeypatch):
    model = fitted(150, Gaussian(), Mixture())
    fit = model.fit_
    smooth = fit.model.kernel.replace(scale=8 * fit.model.kernel.scale)
    monkeypatch.setattr(
        basis, "first_form", lambda target: basis.form_for(target, fit.model.at(np.log([1e3, *smooth.scale])), 10.0, 0)
    )
    monkeypatch.setattr(basis, "ALWAYS_DENSE", 0)
    found = model.sample(30, 1, 0, tune=30)
    assert found.idata["rows"]["f"].mean("draw")[0].values == pytest.approx(model.predict(model.table_.X), abs=0.05)
    assert not any("too coarse" in warning for warning in found.warnings_)
    monkeypatch.setattr(basis, "wider_form", lambda target, *_: basis.first_form(target))
    assert any("too coarse" in warning for warning in model.sample(8, 1, 0, tune=8).warnings_)


MODELS = {
    "mixture": lambda: fitted(20, Gaussian(), Mixture(), inputs=2),
    "uneven": lambda: fitted(120, Gaussian(), uneven=True),
    "student": lambda: fitted(20, Matern(2.5) * Periodic(6.0) + Step(3.0), StudentT(), sigma=np.linspace(1, 2, 20)),
    "absolute": lambda: fitted(20, Gaussian(), SmoothAbsolute()),
    "long tail": lambda: fitted(20, Spline(), LongTailedMixture()),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_samplers_density_is_pymcs(name):
    estimator, rng = MODELS[name](), np.random.default_rng(0)
    assert (estimator.fit_.model.level is not None) == (name == "uneven")
    written = Written(estimator, priors={"lam": LogNormal(2.0, 1.0)})
    target, gaps = written.target, []
    for _ in range(3):
        x = target.parameters.coordinates.inside(target.start + 0.1 * rng.standard_normal(len(target.start)))
        w = 0.01 * rng.standard_normal(sum(written.sizes.values()))
        w[written.sizes["weights"] :] = 0.0
        logp, f = written(x, w)
        noise = x[target.parameters.curve.stop :]
        value, gradient = target.observations.density(x, f)
        ours = value + target.parameters.coordinates.log_prior(x)[0] - 0.5 * np.sum(w[: written.sizes["weights"]] ** 2)
        gaps.append(logp - ours)
    assert np.ptp(gaps) < 1e-6
    slopes = optimize.approx_fprime(noise, lambda own: target.observations.density(np.r_[x[: -len(own)], own], f)[0])
    assert gradient == pytest.approx(slopes, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize(("rows", "kernel"), [(12, Matern()), (90, Gaussian())])
def test_the_collapsed_density_is_pymcs_with_the_curve_integrated_out(rows, kernel):
    written, gaps = Written(fitted(rows, kernel, Normal())), []
    target, size = written.target, sum(written.sizes.values())
    density = Evidence(basis.first_form(target), target.fit.model).given(np.ones(rows), target.y)
    for x in target.start + 0.2 * np.random.default_rng(0).standard_normal((2, 3)):
        design = np.array([written(x, w)[1] for w in np.eye(size)]).T
        precision = 2 * target.parameters.model(x).noise.beta
        curvature = precision * design.T @ design + np.diag(np.arange(size) < size - 1)
        peak = written(x, np.linalg.solve(curvature, precision * target.y @ design))[0]
        ours = density(np.append(x[:2], np.log(precision)))[0] + target.parameters.coordinates.log_prior(x)[0]
        gaps.append(peak - 0.5 * np.linalg.slogdet(curvature)[1] - ours)
    assert np.ptp(gaps) < 1e-4


def test_the_fits_energy_is_minus_logp():
    X, y = np.linspace(0, 1, 7)[:, None], np.array([0.1, 0.5, 0.8, 4.0, 0.7, 0.4, 0.0])
    estimator = RobustRegressor(Matern(1.5, 0.6), Mixture(0.1, 10.0, 0.003), lam=1.0, trend=None)
    fit = estimator.fit(X, y, negative=NegativeExamples([0.25], 0.7, 0.3)).fit_
    written, none = Written(estimator), np.empty(0)
    points = np.vstack([X, fit.problem.springs.X])
    weights = np.linalg.solve(np.linalg.cholesky(fit.model.kernel(points, points) / 2), fit.curve.mean(points))
    constants = 7 * fit.model.noise.log_normaliser() + 4 * np.log(2 * np.pi)
    assert -written(none, weights)[0] - constants == pytest.approx(fit.energy, abs=1e-5)
    assert optimize.approx_fprime(weights, lambda w: written(none, w)[0]) == pytest.approx(0, abs=1e-2)


def test_a_long_series_has_the_banded_forms_prior():
    estimator = fitted(400, Matern(0.5), Normal())
    written, fit = Written(estimator), estimator.fit_
    target = written.target
    conditioned = basis.first_form(target).condition(fit.model.kernel, fit.model.lam, fit.weights(), target.y)
    w = np.r_[conditioned.values, conditioned.coefficients]
    (logp, f), zero = written(target.start, w), written(target.start, 0 * w)[0]
    assert f == pytest.approx(conditioned.mean)
    misfits = fit.model.noise.beta * (target.y**2 - (target.y - f) ** 2).sum()
    assert logp - zero == pytest.approx(misfits - conditioned.penalty, abs=1e-3)


@pytest.mark.parametrize(("noise", "betas"), [(Mixture(), False), (Mixture(), True), (StudentT(), True)])
def test_the_model_can_be_drawn_from(noise, betas):
    estimator = fitted(20, Gaussian(), noise)
    model = estimator.to_pymc(betas=betas, priors={"trend": lambda name: pm.Normal(name, 0, 0.1)})
    assert np.isfinite(model.compile_logp()(model.initial_point()))
    y, f = pm.draw([model["y"], model["f"]], 30, random_seed=0)
    assert y.shape == (30, 20) and np.median(f) == pytest.approx(np.median(estimator.table_.y), abs=0.5)
    assert ("row_beta" in model.named_vars) == betas


def test_priors_are_checked():
    estimator = fitted(20, Gaussian(1.0), Mixture())
    for call in (estimator.to_pymc, estimator.sample):
        with pytest.raises(ValueError, match="names scale, but the fit learned lam, eps, beta1, beta2"):
            call(priors={"scale": LogNormal(1.0, 1.0)})
        with pytest.raises(TypeError, match="eps must be a bayesreg.terms.Beta"):
            call(priors={"eps": LogNormal(1.0, 1.0)})
        with pytest.raises(ValueError, match="lam is impossible"):
            call(priors={"lam": LogNormal(-1.0, 1.0)})
