import numpy as np
import pytest
from scipy import stats

from bayesreg.methods.joint_noise import VectorNoise
from bayesreg.methods.spreads import least_sd
from bayesreg.methods.tails import TailedMixture
from bayesreg.noise import Mixture, StudentT


@pytest.mark.parametrize("entries", [1, 3, 20])
def test_vectors_under_student_noise_have_the_multivariate_t_density(entries):
    peer = stats.multivariate_t(np.zeros(entries), df=4, seed=0)
    X = peer.rvs(50).reshape(50, entries)
    verdict = VectorNoise(StudentT(4.0, 0.5), entries).judge(np.sqrt(np.mean(X**2, axis=1)))
    np.testing.assert_allclose(verdict.log_density, peer.logpdf(X), atol=2e-3)


@pytest.mark.parametrize("truth", [Mixture(0.2, 2.0, 0.02), StudentT(3.0, 2.0)], ids=repr)
def test_vector_noise_learns_the_model_that_made_the_rows(truth):
    rng, (shares, betas, _) = np.random.default_rng(0), truth.components()
    residual = np.sqrt(rng.chisquare(6, 2000) / 6 * 0.5 / rng.choice(betas, 2000, p=shares))
    noise = VectorNoise(type(truth)().bind(1.0, 1.0), 6)
    for _ in range(8):
        noise = noise.learn(residual, 0.0, noise.judge(residual))
    assert noise.model.get_params() == pytest.approx(truth.get_params(), rel=0.2)


def test_the_tails_decay_is_learned():
    truth = TailedMixture(0.05, 2.0, 0.002, 0.3).replace(decay=0.35)
    rng, (shares, betas, _) = np.random.default_rng(0), truth.components()
    residual = np.sqrt(rng.chisquare(20, 3000) / 20 * 0.5 / rng.choice(betas, 3000, p=shares))
    noise = VectorNoise(TailedMixture().bind(1.0, 0.6), 20)
    for _ in range(40):
        noise = noise.learn(residual, 0.0, noise.judge(residual))
    assert (noise.model.decay, noise.model.eps, noise.model.beta1) == pytest.approx((0.35, 0.05, 2.0), rel=0.15)


def test_only_repeats_set_a_floor():
    values = np.random.default_rng(0).normal(size=500)
    assert least_sd(values) == least_sd(np.ones(9)) == 0
    assert least_sd(np.round(values, 1)) == pytest.approx(0.1 / np.sqrt(12))
    assert least_sd(np.maximum(values, 0)) > 0.01
