"""The default model's densities: the sampler's against the fit's, PyMC's and finite differences."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

from bayesreg import RobustRegressor
from bayesreg.fitting.sites import chances
from bayesreg.kernels import Additive, Blank, Holidays, Joint, Lag, Levels, Modulation, Season, Slope, Smooth, Walk
from bayesreg.model import likelihood
from bayesreg.model.regimes import Runs, Volatility
from bayesreg.noise import Faults, Mixture, StudentT
from bayesreg.posterior.additive import Layout, covariance_of, walk_evidence
from bayesreg.posterior.nuts import INTERPRETED
from bayesreg.posterior.regimes import Regimes
from bayesreg.posterior.stabiliser import Fading, Stabiliser
from bayesreg.posterior.target import Target
from tests.posterior.written import Written

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def table(rng, noise=None):
    """Rounded prices with a blank, a slip, a code, a sign, detection limits and two rows that were checked."""
    X = pd.DataFrame({"a/b": rng.uniform(0, 3, 70), "c": rng.normal(0, 1, 70), "g": rng.choice(list("uvw"), 70)})
    y = np.exp(2 + np.sin(X["a/b"]) + 0.2 * X["c"] + 0.03 * np.exp(X["a/b"] / 2) * rng.standard_normal(70)).round(0)
    y[[3, 9, 10, 20]], X.loc[5, "c"] = [10 * y[3], -9999, -9999, -y[20]], np.nan
    options = {"known": [True, False, *[None] * 68]}
    if noise is None:
        options["censored"] = np.isin(np.arange(70), [30, 31]) * 1 - (np.arange(70) == 32)
    parts = [Smooth("a/b"), Slope("c"), Blank("c"), Joint(["a/b", "c"], 12), Walk(group="g")]
    noise, y = (Faults(level=True), y) if noise is None else (noise, y.abs())
    return RobustRegressor(Additive(parts), noise, response="log").fit(X, y, **options)


def series(rng):
    """Unevenly spaced, with a season, a storm, a jump, spikes and a stuck sensor."""
    t = np.cumsum(rng.choice([1, 1, 1, 2], 120))
    steps = rng.normal(0, 0.05, 120) * np.where(np.arange(120) // 15 == 2, 20, 1) + 9 * (np.arange(120) == 100)
    y = (
        np.cumsum(steps)
        + np.sin(2 * np.pi * t / 12)
        + rng.normal(0, 0.03, 120)
        + 3 * np.isin(np.arange(120), [10, 11, 60])
    )
    y[70:78] = y[70]
    kernel = Additive([Walk(0, volatility=Volatility(learned=False)), Season(0, 12.0, 2)])
    return RobustRegressor(kernel, Faults(level=False, runs=Runs(learned=False))).fit(t[:, None], y)


def panel(rng):
    X = pd.DataFrame(
        {"t": rng.integers(0, 8, 40), "site": rng.choice(list("abc"), 40), "g": rng.choice(list("uv"), 40)}
    )
    y = 0.2 * X["t"] * (X["site"] == "a") + (X["g"] == "u") + rng.normal(0, 0.1, 40)
    return RobustRegressor(Additive([Walk("t", "site"), Levels("g")]), StudentT()).fit(
        X, y, known=[False, *[None] * 39]
    )


def load(rng):
    """Days with a holiday, a lagged input that also changes the week's shape, and an erratic spell."""
    X = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=60), "x": rng.normal(size=60)})
    y = X["x"].ewm(halflife=2).mean() + rng.normal(0, 0.05, 60) + rng.normal(0, 4, 60) * (np.arange(60) // 10 == 4)
    parts = [Walk("t"), Lag("x", "t", 3.0, size=4), Modulation("x", "t", 7.0, 1), Holidays("t", ["Easter-2"])]
    return RobustRegressor(Additive(parts), Faults(level=False)).fit(X, y)


def hours(rng):
    """Long tails, and a customary 0."""
    X = pd.DataFrame({"x": rng.random(120), "g": rng.choice(list("uvw"), 120)})
    y = (8 + X["x"] + 1.5 * rng.standard_t(5, 120)).round(2) * (rng.random(120) < 0.4)
    return RobustRegressor(Additive([Slope("x"), Walk(group="g")]), Faults(level=False, long_tails=True)).fit(X, y)


MODELS = {"table": table, "series": series, "panel": panel, "load": load, "hours": hours}
MODELS["mixture"] = lambda rng: table(rng, Mixture())


@cache
def fitted(name):
    return MODELS[name](np.random.default_rng(0))


def near(target, rng):
    return target.parameters.coordinates.inside(target.start + 0.1 * rng.standard_normal(len(target.start)))


def assert_gradient(density, at, step=1e-4):
    slopes = [(density(at + h)[0] - density(at - h)[0]) / (2 * step) for h in step * np.eye(len(at))]
    assert density(at)[1] == pytest.approx(slopes, rel=5e-3, abs=5e-3)


def test_the_examples_have_what_they_are_meant_to_test():
    fit = fitted("series").fit_
    assert Target(fit).observations.coupled and fit.events.in_run.any() and fit.events.jumped
    fit = fitted("table").fit_
    assert fit.model.level and fit.model.blanks is not None and fit.problem.recording.codes
    assert list(fitted("hours").fit_.problem.recording.customs) == [0]


def test_the_pymc_model_survives_pytensors_rewrites(rng):
    """They make a broadcast of a product with one column, such as the trend's or a lone slope's."""
    x = rng.random((20, 1))
    written = RobustRegressor(Additive([Slope(0)]), Mixture()).fit(x, x[:, 0] + rng.normal(0, 0.1, 20)).to_pymc()
    plain, rewritten = (written.compile_logp(mode=mode)(written.initial_point()) for mode in (None, INTERPRETED))
    assert rewritten == pytest.approx(plain)


def test_the_samplers_likelihood_is_the_fits():
    fit = fitted("table").fit_
    target, model = Target(fit), fit.model
    scales = model.scales(fit.problem.X, fit.fitted, None)
    sites = likelihood.judge(
        fit.problem.readings, model.noise, fit.fitted, 0 * scales, scales, chances(fit.problem, model.noise)
    )
    x, possible = target.parameters.vector(model), fit.problem.readings.width > 0
    ours = target.observations.pointwise(x, fit.fitted) + np.log(fit.problem.readings.step)
    assert ours[possible] == pytest.approx(sites.log_density[possible], abs=0.03)
    assert target.observations.draw(x, fit.fitted, np.random.default_rng(0))[1] == pytest.approx(sites.proba, abs=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_the_samplers_density_is_pymcs(name):
    written, rng, gaps = Written(fitted(name)), np.random.default_rng(0), []
    target, size = written.target, sum(written.sizes.values())
    design = np.array([written(target.start, w)[1] for w in np.vstack([np.zeros(size), np.eye(size)])])
    weights = target.fit.weights()
    lens = (design[1:] - design[0]) * weights
    best = np.linalg.solve(lens @ (design[1:] - design[0]).T + np.eye(size), lens @ (target.fit.targets - design[0]))
    for _ in range(3):
        x, w = near(target, rng), np.r_[best[:-1] + 0.01 * rng.standard_normal(size - 1), best[-1]]
        x[target.parameters.curve] = target.start[target.parameters.curve] + 0.01 * rng.standard_normal()
        logp, f = written(x := target.parameters.coordinates.inside(x), w)
        gaps.append(logp - target.observations.density(x, f)[0] - target.parameters.coordinates.log_prior(x)[0])
        gaps[-1] += 0.5 * w[:-1] @ w[:-1]
    assert np.ptp(gaps) < 2e-3
    first = target.parameters.curve.stop
    assert_gradient(lambda own: target.observations.density(np.r_[x[:first], own], f), x[first:])
    # The curve has the prior under which the sampler integrates it out.
    form, model = target.state_space, target.parameters.model(target.start)
    regimes = Regimes(target, form.chain, rng)
    assert design[0] == pytest.approx(regimes.climb)
    ours = form.on(regimes.chain).condition(model.kernel, model.lam, weights, target.fit.targets - regimes.climb)
    precision = lens @ (design[1:] - design[0]).T + np.diag(np.arange(size) < size - 1)
    theirs = np.linalg.solve(precision, lens @ (target.fit.targets - design[0])) @ (design[1:] - design[0])
    assert ours.mean == pytest.approx(theirs, abs=1e-5)
    rows = np.array([3, 4, 30, 11])
    loadings = (design[1:] - design[0])[:, rows]
    assert covariance_of(ours, rows) == pytest.approx(
        loadings.T @ np.linalg.solve(precision, loadings), rel=1e-4, abs=1e-8
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_collapsed_densities_and_their_gradients(name):
    target, rng = Target(fitted(name).fit_), np.random.default_rng(0)
    x, observations, layout = near(target, rng), target.observations, Layout(target.fit.model.kernel)
    model, latents = target.parameters.model(x), observations.draw(x, target.fit.fitted, rng)[0]
    chain = Regimes(target, target.state_space.chain, rng).chain
    form = target.state_space.on(chain)
    here = form.condition(model.kernel, model.lam, latents.weights, latents.targets)
    for reshaping in (False, True):
        entries = layout.entries(
            lambda part, _, joint=reshaping: isinstance(part, Joint) == joint and part is not layout.kernel.walk
        )
        if len(entries):
            density, moved = layout.evidence(here, x, entries, reshaping), x.copy()
            moved[entries] += 0.3
            there = form.condition(layout.at(moved), model.lam, latents.weights, latents.targets)
            gain = density(moved[entries])[0] - density(x[entries])[0]
            assert gain == pytest.approx(there.log_evidence - here.log_evidence, abs=1e-6)
            assert_gradient(density, x[entries])
    entries = np.r_[layout.entries(lambda part, _: isinstance(part, Walk)), observations.scale_entries]
    weigh, y = observations.reweighed(x, latents), (latents.targets - here.without_walk()[0])[chain.order]
    assert 1 / weigh(x[observations.scale_entries])[0] == pytest.approx(latents.weights, rel=1e-9)
    assert_gradient(walk_evidence(model.kernel.walk, model.lam, chain, y, weigh), x[entries])


def test_a_single_fault_that_leaves_a_run_does_not_pull_on_the_curve():
    target, rng = Target(fitted("series").fit_), np.random.default_rng(0)
    rows, bad = np.arange(120), np.arange(120) % 2 > 0
    latents = target.free.told(target.start, rows, bad, np.zeros(120, dtype=bool), rng)
    assert np.array_equal(latents.bad, bad) and latents.weights[bad].max() < 1e-6 * latents.weights[~bad].min()


def test_the_stabiliser_keeps_the_density():
    stabiliser = Stabiliser(np.array([0, 2]), np.array([-1.0, 2.0]), np.array([0.5, -1.0]))
    q = np.array([3.0, 0.2, -4.0])
    assert stabiliser.inverse(stabiliser.forward(q))[0] == pytest.approx(q)
    density = stabiliser.pulled_back(lambda q: (-0.5 * q @ q, -q))
    assert_gradient(density, stabiliser.forward(q))
    assert density(stabiliser.forward(q))[0] == pytest.approx(-0.5 * q @ q - np.log((1 + np.exp(2)) * (1 + np.exp(6))))


def test_the_stabiliser_of_a_walk_only_shears_the_plain_one():
    plain, q = (np.array([0, 2]), np.array([-1.0, 2.0]), np.array([0.25, -1.0])), np.array([3.0, 0.2, -1.0])
    fading = Fading(*plain, bend=0, memory=1, log_rows=1.5)
    u, density = fading.forward(q), fading.pulled_back(lambda q: (-0.5 * q @ q, -q))
    assert fading.inverse(u)[0] == pytest.approx(q) and u[0] < Stabiliser(*plain).forward(q)[0]
    assert_gradient(density, u)
    jacobian = [(fading.inverse(u + step)[0] - q) / 1e-6 for step in 1e-6 * np.eye(3)]
    assert density(u)[0] == pytest.approx(-0.5 * q @ q + np.log(np.linalg.det(jacobian)), abs=1e-4)


@pytest.mark.parametrize("name", ["table", "series", "panel"])
def test_pymc_can_draw_from_the_model(name):
    model = fitted(name).to_pymc(priors={"trend": lambda name: pm.Normal(name, 0, 0.1)})
    if name == "panel":  # its rows share times, so that some of the walk's steps have no variance
        assert np.isfinite(model.compile_dlogp()(model.initial_point())).all()
    assert pm.draw(model["y"], 3, random_seed=0).shape == (3, len(fitted(name).outlier_proba_))
