"""The site update against quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesreg.model import likelihood
from bayesreg.model.readings import FLICKER, Readings
from bayesreg.model.recording import Recording
from bayesreg.model.response import Response
from bayesreg.noise import Faults
from bayesreg.noise.faults import KINDS, SPIKE, TAIL_SDS, WILD

NOISE = Faults(0.1, 2.0, 0.02, 0.2, 0.5, 1e-12, 1e-12, 1.0)


@pytest.mark.parametrize(
    ("low", "high"),
    [(-0.1, 0.2), (0.5, 3.0), (-4.0, -1.0), (-np.inf, -2.0), (-1.0, np.inf), (9.0, np.inf), (-9.0, 9.0)],
)
def test_an_interval_has_the_truncated_normals_moments(low, high):
    factor, exponent, pull, bend = likelihood.interval(low, high, high - low, 1.0)
    mean, variance = stats.truncnorm(low, high).stats()
    assert factor * np.exp(exponent) == pytest.approx(stats.norm.sf(low) - stats.norm.sf(high), rel=2e-3)
    assert (pull, bend) == pytest.approx((mean, 1 - variance), abs=5e-3)


@pytest.mark.parametrize(("side", "tail_sds"), [(-1, TAIL_SDS), (0, TAIL_SDS), (1, TAIL_SDS), (0, (1, 3, 9))])
def test_a_site_pulls_as_the_reading_does(side, tail_sds):
    noise = NOISE.replace(long_tails=tail_sds != TAIL_SDS)
    y, mean, variance = np.array([10.0, 11.0, 12.0, 14.0, 20.0]), np.full(5, 10.2), np.full(5, 0.3)
    recording, sides = Recording(10.0, 3.0, 1.0, 1.0), np.full(5, side)
    readings = Readings.of(y, sides, recording, Response())
    sites = likelihood.judge(readings, noise, mean, variance, 1.0, np.full(5, NOISE.eps))

    f, shares = np.linspace(4, 17, 4001)[:, None], noise.shares()
    sds = np.hypot([*(0.5 * np.array(tail_sds)), 5.0], FLICKER * (side == 0))
    masses = [stats.norm.sf(readings.low, f, sd) - stats.norm.sf(readings.high, f, sd) for sd in sds]
    good = (1 - NOISE.eps) * np.tensordot(shares[:3], masses[:3], 1)
    bad = NOISE.eps * (shares[SPIKE] * masses[3] + shares[WILD] * readings.wild)
    cavity = stats.norm.pdf(f, 10.2, np.sqrt(0.3)) * (f[1] - f[0])
    total = np.sum(cavity * (good + bad), axis=0)
    assert_allclose(sites.log_density, np.log(total), atol=0.02)
    assert_allclose(sites.proba, np.sum(cavity * bad, axis=0) / total, atol=0.005)
    moved = (mean / variance + sites.weight * sites.target) / (1 / variance + sites.weight)
    assert_allclose(moved, np.sum(f * cavity * (good + bad), axis=0) / total, atol=0.005)


@pytest.mark.parametrize("name", ["identity", "sqrt", "log"])
def test_the_probabilities_of_all_readings_add_up_to_one(name):
    y, response = np.arange(0.0, 40_000), replace(Response.named(name, np.arange(9.0)), low=0.0)
    readings = Readings.of(y, None, Recording(50.0, 1.0, 1.0, 1.0), response)
    mean, scale = (
        np.full(len(y), response.forward(np.array([50.0]))[0]),
        np.exp(response.log_slope(np.array([50.0])))[0],
    )
    sites = likelihood.judge(readings, NOISE, mean, 0 * mean, 8 * scale, np.full(len(y), 0.1))
    assert np.exp(sites.log_density).sum() == pytest.approx(1.0, abs=0.01)


@pytest.mark.parametrize(
    ("y", "kind", "factor"), [(1250.0, "decimal", 0.1), (1.25, "decimal", 100), (-125.0, "sign", -1)]
)
def test_a_slip_is_told_from_a_wild_value(y, kind, factor):
    readings = Readings.of(np.array([y]), None, Recording(125.0, 10.0, 0.01, 0.01), Response())
    sites = likelihood.judge(readings, NOISE.replace(slips=0.3), np.array([125.2]), np.zeros(1), 1.0, np.full(1, 0.1))
    assert KINDS[sites.shares[:, 0].argmax()] == kind
    assert sites.factor[0] == pytest.approx(factor)


@pytest.mark.parametrize("height", [0.3, 0.49, 0.51, 0.7])
def test_a_curve_on_the_edge_of_a_floor_is_not_credited_for_both_sides(height):
    y, recording = np.arange(0.0, 30), Recording(1.0, 1.0, 1.0, 1.0, floor=0.0)
    readings, mean = Readings.of(y, None, recording, Response()), np.full(30, height)
    sites = likelihood.judge(readings, NOISE, mean, 0 * mean, 1e-3, np.zeros(30))
    assert np.exp(sites.log_density).sum() == pytest.approx(1.0, abs=1e-3)
