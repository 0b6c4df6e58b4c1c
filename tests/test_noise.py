import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from bayesreg import RobustRegressor
from bayesreg.noise import ContinuousNoise, LongTailedMixture, Mixture, Normal, SmoothAbsolute, StudentT
from bayesreg.terms import LogNormal

PAPER = Mixture(eps=0.1, beta1=10.0, beta2=0.003)
CONTINUOUS = [
    StudentT(0.5, 2.0),
    StudentT(4.0, 30.0),
    StudentT(100.0, 0.5),
    StudentT(1e4, 0.5),
    SmoothAbsolute(0.05, 1.0),
    SmoothAbsolute(1.0, 0.2),
    SmoothAbsolute(20.0, 3.0),
]
MODELS = [Normal(3.0), PAPER, LongTailedMixture(0.2, 10.0, 0.1, 0.3, 100.0), *CONTINUOUS]
X = np.array([0.0, 0.1, 0.5, 1.0, 2.0, 4.0])


def prior_of(noise):
    """P(β), from SciPy's distributions."""
    if isinstance(noise, StudentT):
        return stats.gamma(noise.df / 2, scale=2 * noise.beta / noise.df)
    return stats.geninvgauss(-1.0, noise.alpha, scale=0.5 / (noise.alpha * noise.scale**2))


def integrated(noise, x, variance=0.0, below=np.inf):
    """∫ P(β)·Normal(x; 0, 1/(2β) + variance) dβ up to ``below``, by the trapezoidal rule in log β."""
    prior = prior_of(noise)
    beta = np.geomspace(1e-30, min(below, prior.mean() + 600 * prior.std()), 40_001)[:, None]
    terms = beta * prior.pdf(beta) * stats.norm.pdf(x, scale=np.sqrt(0.5 / beta + variance))
    return np.trapezoid(terms, np.log(beta), axis=0)


def test_the_papers_potential_has_the_check_values():
    assert_allclose(PAPER.potential(np.array([0.0, 0.5, 1.0, 2.0])), [-0.0019, 2.4768, 6.2327, 6.2651], atol=5e-5)
    even = optimize.brentq(lambda x: PAPER.judge(np.array([x]), 0.0).proba[0] - 0.5, 0, 2)
    assert even == pytest.approx(0.791, abs=5e-4)


def test_the_potential_is_equation_8_without_its_overflow():
    printed = 10 * X**2 - np.log(1 + 0.1 / 0.9 * np.sqrt(0.003 / 10) * np.exp(X**2 * (10 - 0.003)))
    assert_allclose(PAPER.potential(X), printed, atol=1e-12)
    assert_allclose(PAPER.potential(np.array([1e9])), 0.003e18)


def test_the_mixtures_verdict_is_bayes_rule():
    good, bad = (p * stats.norm.pdf(X, scale=np.sqrt(0.5 / beta + 0.2)) for p, beta in ((0.9, 10), (0.1, 0.003)))
    verdict = PAPER.judge(X, 0.2)
    assert_allclose(verdict.proba, bad / (good + bad))
    assert_allclose(verdict.log_density, np.log(good + bad))


@pytest.mark.parametrize("noise", CONTINUOUS, ids=repr)
def test_the_potential_matches_quadrature_over_the_prior(noise):
    assert_allclose(noise.log_density(X), np.log(integrated(noise, X)), atol=1e-5)


@pytest.mark.parametrize("noise", CONTINUOUS, ids=repr)
@pytest.mark.parametrize("variance", [0.0, 0.3])
def test_the_verdict_matches_quadrature_over_the_prior(noise, variance):
    verdict, whole = noise.judge(X, variance), integrated(noise, X, variance)
    assert_allclose(verdict.log_density, np.log(whole), atol=2e-3)
    assert_allclose(verdict.proba, integrated(noise, X, variance, noise.typical_beta() / 9) / whole, atol=0.03)


@pytest.mark.parametrize("noise", MODELS, ids=repr)
def test_the_density_integrates_to_one(noise):
    t = np.linspace(-45, 45, 20_001)
    assert integrate.trapezoid(np.exp(noise.log_density(np.sinh(t))) * np.cosh(t), t) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("noise", MODELS, ids=repr)
def test_the_weight_is_the_potentials_slope_over_x(noise):
    x = X[1:]
    slope = (noise.potential(x + 1e-6) - noise.potential(x - 1e-6)) / 2e-6
    assert_allclose(noise.weight(x), slope / x, rtol=1e-5)
    assert_allclose(noise.judge(x, 0.0).weight, slope / x, rtol=5e-3)


@pytest.mark.parametrize("noise", [*MODELS[:3], StudentT(4.0, 3.0), SmoothAbsolute(1.0, 0.2)], ids=repr)
def test_a_larger_residual_is_more_suspect_and_pulls_less_however_large(noise):
    with np.errstate(all="raise", under="ignore"):
        verdict = noise.judge(np.geomspace(1e-3, 1e13, 200), 0.01)
    assert np.all(np.diff(verdict.proba) > -1e-12)
    assert np.all(verdict.weight > 0)
    assert np.all(np.diff(np.log(verdict.weight)) < 1e-9)


@pytest.mark.parametrize("noise", MODELS, ids=repr)
def test_pytensor_gives_the_same_density(noise):
    import pytensor
    import pytensor.tensor as pt

    symbols = {name: pt.scalar(name) for name in noise.priors()}
    density = noise.replace(**symbols).log_density(pt.as_tensor(X), pt)
    run = pytensor.function(list(symbols.values()), density, mode=pytensor.Mode("py", None))
    assert_allclose(run(*(getattr(noise, name) for name in symbols)), noise.log_density(X), atol=1e-9)


@pytest.mark.parametrize(
    "truth", [Normal(8.0), Mixture(0.2, 8.0, 0.02), StudentT(2.5, 8.0), SmoothAbsolute(1.0, 0.3)], ids=repr
)
def test_learning_recovers_the_parameters(truth, rng):
    probabilities, betas, _ = truth.components()
    residual = rng.normal(size=2000) * np.sqrt(0.5 / rng.choice(betas, 2000, p=probabilities) + 0.01)
    noise = type(truth)().bind(spread=2.0, sd=1.0)
    for _ in range(20):
        noise = noise.learn(residual, 0.01, noise.judge(residual, 0.01))
    assert noise.get_params() == pytest.approx(truth.get_params(), rel=0.4)
    assert noise.judge(residual, 0.01).log_density.sum() > truth.judge(residual, 0.01).log_density.sum() - 0.5


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (Normal(0.0), "beta must be a positive"),
        (Normal([1.0, 2.0]), "beta must be one number"),
        (Mixture(eps=1.0), "must be below 1"),
        (Mixture(eps=-0.1), "eps must be a positive"),
        (Mixture(eps=[0.1, 0.2]), "eps must be one number"),
        (Mixture(beta1=1.0, beta2=2.0), "cannot exceed beta1"),
        (LongTailedMixture(reach=0.5), "reach above 1"),
        (StudentT(df=np.nan), "df must be a positive"),
        (SmoothAbsolute(alpha="1"), "alpha must be a positive"),
    ],
    ids=repr,
)
def test_impossible_parameters_are_refused_by_name(noise, message):
    with pytest.raises(ValueError, match=message):
        noise.bind(1.0, 1.0)


class Cauchy(ContinuousNoise):
    def __init__(self, beta=None):
        self.beta = beta

    def potential(self, x, xp=np):
        return xp.log1p(2 * self.beta * x**2)

    def log_normaliser(self, xp=np):
        return xp.log(np.pi / xp.sqrt(2 * self.beta))

    def log_prior_of_beta(self, beta):
        return -0.5 * (np.log(beta) + beta / self.beta)

    def typical_beta(self):
        return self.beta

    def priors(self):
        return {"beta": LogNormal(12.5 / self.spread**2, 4.0)}


def test_a_users_own_noise_model_fits_like_the_one_that_it_copies(rng):
    x = np.linspace(0, 6, 50)[:, None]
    y = np.sin(x[:, 0]) + 0.1 * rng.normal(size=50) + 5 * (np.arange(50) == 20)
    own, built_in = (RobustRegressor(noise=noise).fit(x, y) for noise in (Cauchy(), StudentT(df=1.0)))
    assert_allclose(own.predict(x), built_in.predict(x), atol=1e-3)
    assert own.outlier_proba_.argmax() == 20
    assert "Cauchy" in own.summary()
    assert own.report().table.outlier[20]
