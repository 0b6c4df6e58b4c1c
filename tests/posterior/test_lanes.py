"""The moves that choose among alternatives, each on its own against an exact answer."""

import numpy as np
import pytest
from scipy import special, stats

from bayesreg.kernels import Walk
from bayesreg.model.regimes import levy
from bayesreg.posterior import scan, spectrum
from bayesreg.posterior.lanes import LANES, chosen, log_evidences
from tests.posterior.test_exact_faults import walk_covariance


@pytest.mark.parametrize("unit", [1.0, 1e-12])
def test_each_lane_has_the_density_of_dense_algebra(unit):
    rng, index = np.random.default_rng(0), np.r_[-1, np.zeros(11, dtype=np.intp)]
    factors, y = np.r_[1.0, rng.uniform(0.5, 3, 11)], unit * rng.standard_normal(12)
    values = rng.uniform(0.5, 3, (11, 5, 1)) * np.array([unit**2, unit**2, 1, unit**2, 1])[:, None]
    walks, variances = [Walk(0, None, 1.0, None, *own) for own in values], unit**2 * rng.uniform(0.1, 1, (12, 11))
    tables = np.stack([walk.transitions(np.ones(1)) for walk in walks], axis=-1)
    tables[-1, 4] = 0.0  # the level's start is in units of its own
    for walk, own, found in zip(walks, variances.T, log_evidences(tables, variances, (index, factors, y)), strict=True):
        walk = walk.replace(group=1, variance=np.zeros(1))
        covariance = walk_covariance(walk, factors[None, 1:])[0] + np.diag(own)
        assert found == pytest.approx(stats.multivariate_normal.logpdf(y, cov=covariance) + 6 * np.log(2 * np.pi))


def test_the_choice_among_alternatives_keeps_their_probabilities():
    rng, logs, counts, now = np.random.default_rng(0), np.array([0.0, 1.5, -np.inf, -1.0, np.nan]), np.zeros(5), 0
    for _ in range(10_000):
        now = (now + chosen(np.roll(logs, -now), rng)) % 5
        counts[now] += 1e-4
    assert counts == pytest.approx(special.softmax(np.nan_to_num(logs, nan=-np.inf)), abs=0.015)


@pytest.mark.parametrize("free", [[0, 1, 2, 3, 4, 5], [0, 3, 4, 5]])
def test_values_with_a_like_spectrum_keep_the_prior(free):
    rng, free, prior = np.random.default_rng(0), np.array(free), np.zeros((4, 6))
    means, sds, lower = (
        np.array([-2, -4, -1, 0, 2, 1]),
        np.array([2, 2.5, 2, 1, 1, 0.8]),
        np.array([-4, -20, -20, -9, 0, 0]),
    )
    prior[:, free] = np.array([means, sds**-2.0, lower, means + 3.0])[:, free]
    exact = stats.truncnorm((lower - means) / sds, 3 / sds, means, sds)
    starts, units, bands = exact.rvs((3000, 6), rng), np.array([1, 1, 1, 1, 0.1]), spectrum.bands_of(30, 30)
    tried = np.array([spectrum.alike(logs, free, prior, units, bands, rng) for logs in starts])
    moved = np.isin(np.arange(6), free)
    assert np.array_equal(tried[:, 0], starts) and np.all((tried[:, -1] != starts).mean(axis=0).round() == moved)
    # Exchangeable lanes have the same law, so each one's change from the first has the mean 0.
    quantiles = exact.cdf(tried)[..., moved]
    for values in (quantiles, (quantiles - 0.5) ** 2, quantiles * quantiles[..., ::-1]):
        changes = values[:, 1:LANES].mean(axis=1) - values[:, 0]
        assert np.all(np.abs(changes.mean(axis=0)) < 3.5 * stats.sem(changes))


def test_trades_between_two_jumps_match_quadrature():
    rng, prior, sizes = np.random.default_rng(0), np.array([0.01, 0.3, 2.0]), np.linspace(-15, 15, 6000)
    odds = [np.array([levy(size, 0.3) for size in own]) / (1 + (own / 2) ** 2) for own in (sizes, 0.4 - sizes)]
    exact, first, drawn = odds[0] * odds[1] * stats.norm.pdf(sizes, 1.5, 1.0), 3.0, []
    for _ in range(10_000):
        drawn.append(first := first + scan.traded(first, 0.4 - first, 1.5 - first, 1.0, prior, rng))
    for edge in (0.0, 0.4, 1.0):
        assert np.mean(np.array(drawn) > edge) == pytest.approx(np.average(sizes > edge, weights=exact), abs=0.02)
