from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from bayesreg.fitting.minimum import Descent
from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.noise import Mixture, Normal, SmoothAbsolute, StudentT


@pytest.fixture
def y(rng):
    return np.r_[rng.normal(2.0, 0.3, 180), rng.uniform(5, 12, 20)]


def about_the_mean(y):
    return lambda weights: Residuals(y - np.average(y, weights=weights))


@pytest.mark.parametrize(
    "noise", [Normal(5.0), Mixture(0.1, 5.0, 0.01), StudentT(3.0, 5.0), SmoothAbsolute(0.5, 0.3)], ids=repr
)
def test_every_pass_descends_and_the_end_is_the_minimum(noise, y):
    solve, energies = about_the_mean(y), []

    def watched(weights):
        energies.append(noise.potential(solve(weights).residual).sum())
        return solve(weights)

    end = reweight(watched, Descent(noise, 1.0), np.ones(len(y)), tolerance=1e-9)
    best = optimize.minimize_scalar(lambda centre: noise.potential(y - centre).sum(), (1.5, 2.5)).x
    assert end.converged
    assert_allclose(end.residuals.residual, y - best, atol=1e-6)
    assert np.all(np.diff(energies) < 1e-9)


def test_the_noise_is_learned_on_the_way(y):
    end = reweight(about_the_mean(y), Mixture().bind(1.0, 1.0), np.ones(len(y)), tolerance=1e-6)
    assert np.flatnonzero(end.verdict.proba > 0.5).tolist() == list(range(180, 200))
    assert end.noise.good_sd == pytest.approx(y[:180].std(), rel=0.05)
    assert end.noise.eps == pytest.approx(0.1, abs=0.02)


def test_a_students_t_reaches_scipys_maximum_likelihood(rng):
    y = stats.t(3, 1.0, 0.5).rvs(1500, random_state=rng)
    end = reweight(about_the_mean(y), StudentT().bind(1.0, 1.0), np.ones(len(y)), tolerance=1e-4)
    found = end.noise.df, (y - end.residuals.residual)[0], np.sqrt(0.5 / end.noise.beta)
    assert_allclose(found, stats.t.fit(y), rtol=0.02)


def test_running_out_of_passes_is_reported_with_a_consistent_state(y):
    end = reweight(about_the_mean(y), Mixture().bind(1.0, 3.0), np.ones(len(y)), tolerance=1e-9, max_passes=2)
    assert (end.converged, end.passes) == (False, 2)
    assert_allclose(end.residuals.residual, about_the_mean(y)(end.weights).residual)


def test_the_loop_waits_for_a_solver_that_is_still_moving(y):
    settled = iter([False] * 4 + [True])
    end = reweight(lambda _: Residuals(y, settled=next(settled)), Normal(0.5), np.ones(len(y)))
    assert (end.converged, end.passes) == (True, 5)


def test_rows_that_would_swap_verdicts_for_ever_come_to_rest():
    contrary = SimpleNamespace(judge=lambda residual, _: SimpleNamespace(weight=2 / (1 + residual**8)))
    contrary.learn = lambda *_: contrary
    end = reweight(Residuals, contrary, np.array([1.5, 0.2]), tolerance=1e-6)
    assert end.converged
    assert_allclose(end.weights, 1.0, atol=1e-4)
