import numpy as np
import pytest
from scipy import optimize, special

from bayesreg.labels import BIAS_SD, EPS_PRIOR, SHARPNESS_PRIOR, LabelNoise


def noisy_labels(rows, eps=0.2, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(rows, 3))
    truth = np.argmax(5 * scores + [1, 0, -1] + rng.gumbel(size=scores.shape), axis=1)
    return scores, np.where(rng.random(rows) < eps, (truth + rng.integers(1, 3, rows)) % 3, truth)


def test_the_verdict_is_bayes_rule_over_the_true_classes():
    scores, labels = noisy_labels(30)
    noise = LabelNoise(0.3).bind(labels)
    joint = special.softmax(noise.sharpness * scores, axis=1) * np.where(np.eye(3), 0.7, 0.15)[labels]
    verdict = noise.judge(scores)
    np.testing.assert_allclose(verdict.proba, 1 - joint[np.arange(30), labels] / joint.sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(verdict.log_density, np.log(joint.sum(axis=1)))
    np.testing.assert_array_equal(noise.true_class(scores), joint.argmax(axis=1))


def test_learning_finds_the_same_peak_as_a_search_without_gradients():
    scores, labels = noisy_labels(200)
    noise = LabelNoise().bind(labels)

    def cost(point):
        other = noise.replace(eps=special.expit(point[0]), sharpness=np.exp(point[1]), bias=point[2:])
        priors = EPS_PRIOR.log_density(other.eps) + SHARPNESS_PRIOR.log_density(other.sharpness)
        return 0.5 * np.sum((other.bias / BIAS_SD) ** 2) - priors - other.judge(scores).log_density.sum()

    best, learned = optimize.minimize(cost, [-2, 1, 0, 0, 0]).x, noise.learn(scores)
    assert (learned.eps, learned.sharpness) == pytest.approx((special.expit(best[0]), np.exp(best[1])), rel=0.01)


def test_the_rate_is_recovered_and_a_given_one_is_kept():
    scores, labels = noisy_labels(5000)
    assert LabelNoise().bind(labels).learn(scores).eps == pytest.approx(0.2, abs=0.02)
    assert LabelNoise(0.05).bind(labels).learn(scores).eps == 0.05


@pytest.mark.parametrize("eps", [-0.1, 0.5, "few"])
def test_an_impossible_rate_is_refused(eps):
    with pytest.raises(ValueError, match="share of wrong labels"):
        LabelNoise(eps).bind(np.array([0, 1]))
