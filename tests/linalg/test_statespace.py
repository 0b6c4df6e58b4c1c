"""The state-space form against dense algebra, on a covariance that is written out from the walk's definition."""

import numpy as np
import pytest
from scipy.linalg import expm

from bayesreg.kernels import Additive, Blank, Joint, Levels, Season, Slope, Smooth, Walk
from bayesreg.linalg.curve import Trend
from bayesreg.linalg.statespace import StateSpace
from bayesreg.space import Space

LAM = 0.7
BLOCKS = [Slope(1), Smooth(1, 6), Levels(2), Blank(1), Season(0, 3.1, 2), Season(0, 3.1, 1, 2), Joint([0, 1, 2], 9)]
KERNELS = {
    "blocks": BLOCKS,
    "series": [Walk(0, step=0.5), *BLOCKS],
    "panel": [Slope(1), Walk(0, 2, step=0.5)],
    "intercepts": [Smooth(0, 5, np.inf), Walk(group=2)],
}


def table(size, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(0, 10, size).round(1), rng.normal(size=size), rng.integers(3, size=size)])
    X[3, 1] = np.nan
    return X


def walk_covariance(walk, X, origin):
    """From the stochastic differential equation, by Van Loan's method. Each group starts at its ``origin``."""
    groups = X[:, 2] if walk.group is not None else np.zeros(len(X))
    same, first = groups[:, None] == groups, 1.0 if walk.group is None else walk.variance[0]
    if walk.input is None:
        return same * first
    t = (X[:, 0] - origin[groups.astype(int)]) / walk.step
    F = np.array([[0, 1, 0], [0, -1 / walk.memory[0], 0], [0, 0, -1 / walk.scale[0]]])
    source = np.diag([walk.drift[0], walk.bend[0], 2 * walk.noise[0] / walk.scale[0]])
    start, h = np.diag([first, walk.bend[0] * walk.memory[0] / 2, walk.noise[0]]), np.array([1, 0, 1])
    out = np.zeros((len(X), len(X)))
    for i, j in zip(*np.nonzero(same & (t[:, None] <= t)), strict=True):
        blocks = expm(np.block([[-F, source], [np.zeros((3, 3)), F.T]]) * t[i])
        T = blocks[3:, 3:].T
        out[i, j] = out[j, i] = h @ expm(F * (t[j] - t[i])) @ (T @ start @ T.T + T @ blocks[:3, 3:]) @ h
    return out


@pytest.fixture(params=KERNELS)
def case(request):
    X, rng = table(40, 0), np.random.default_rng(1)
    space = Space.of(X, levels=(0, 0, 3))
    kernel = Additive(KERNELS[request.param]).bind(space)
    kernel = kernel.with_values([one.value * rng.uniform(1, 3, len(one.value)) for one in kernel.parameters()])
    form, weights, y = StateSpace(X, Trend.of(X, space, 0), kernel), rng.uniform(0.5, 30, 40), rng.normal(size=40)
    weights[5] = 1e-9
    return X, kernel, form, weights, y


def dense(kernel, X, new, weights, y):
    rows = np.vstack([X, new])
    K = sum(part(rows, rows) for part in kernel.blocks)
    if walk := kernel.walk:
        origin = np.array([X[(X[:, 2] == g) | (walk.group is None), 0].min() for g in range(3)])
        K = K + walk_covariance(walk, rows, origin)
    K, n = K / (2 * LAM), len(X)
    C = K[:n, :n] + np.diag(1 / weights)
    inverse = np.linalg.inv(C)
    total, left = inverse.sum(), 1 - K[:, :n] @ inverse.sum(axis=1)  # the constant has a flat prior
    P = inverse - np.outer(inverse.sum(axis=1), inverse.sum(axis=1)) / total
    evidence = -0.5 * (y @ P @ y + np.linalg.slogdet(2 * np.pi * C)[1] + np.log(total / (2 * np.pi)))
    mean = K[:, :n] @ P @ y + inverse.sum(axis=1) @ y / total
    return P, evidence, mean, K - K[:, :n] @ inverse @ K[:n] + np.outer(left, left) / total


def test_agrees_with_dense_algebra(case):
    X, kernel, form, weights, y = case
    new = np.vstack([table(8, 2) * [0.7, 0.3, 1] + [3, 0, 0], X[:2], [[11.0, 0.0, 1.0]]])
    P, evidence, mean, covariance = dense(kernel, X, new, weights, y)
    found = form.condition(kernel, LAM, weights, y)
    assert found.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert found.mean == pytest.approx(mean[:40], abs=1e-5)
    residual, variance = found.left_out()
    assert residual == pytest.approx(P @ y / np.diag(P), abs=1e-4)
    assert np.delete(variance, 5) == pytest.approx(np.delete(1 / np.diag(P) - 1 / weights, 5), rel=1e-4)
    curve = found.curve()
    remainder = np.diag(curve.remainder(new))
    assert curve.mean(new) == pytest.approx(mean[40:], abs=1e-5)
    assert sum(curve.parts(new).values()) == pytest.approx(mean[40:], abs=1e-5)
    assert curve.variance(new) == pytest.approx(np.diag(covariance[40:, 40:] + remainder), abs=1e-7)
    assert curve.covariance(new) == pytest.approx(covariance[40:, 40:] + remainder, abs=1e-7)


def test_score_is_the_gradient(case):
    _, kernel, form, weights, y = case
    ends = np.cumsum([1, *(len(one.value) for one in kernel.parameters())])
    here = np.log(np.concatenate([[LAM], *(one.value for one in kernel.parameters())]))

    def evidence(logs):
        lam, *values, _ = np.split(np.exp(logs), ends)
        return form.condition(kernel.with_values(values), lam[0], weights, y).log_evidence

    expected = [(evidence(here + step) - evidence(here - step)) / 2e-5 for step in 1e-5 * np.eye(len(here))]
    assert form.condition(kernel, LAM, weights, y).score()[0] == pytest.approx(expected, abs=5e-3, rel=2e-3)


def test_draws_have_the_posterior_moments(case):
    X, kernel, form, weights, y = case
    _, _, mean, covariance = dense(kernel, X, X[:0], weights, y)
    found, rng = form.condition(kernel, LAM, weights, y), np.random.default_rng(0)
    draws, sd = np.array([found.draw(rng) for _ in range(3000)]), np.sqrt(np.diag(covariance))
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.08
    assert np.abs((np.cov(draws.T) - covariance) / np.outer(sd, sd)).max() < 0.1
