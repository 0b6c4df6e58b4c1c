"""The sampler under the default noise model, against quadrature and enumeration."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from bayesreg import RobustRegressor
from bayesreg.fitting import filtering, tracking
from bayesreg.fitting.events import Events
from bayesreg.kernels import Additive, Linear, Slope, Walk
from bayesreg.linalg.lattice import traced
from bayesreg.model.readings import FLICKER
from bayesreg.model.recording import Recording
from bayesreg.model.regimes import BRIEF, CLUMP, ERRATIC, LASTING, LEAST_SPELL, LEVELS, Runs, Volatility, levy
from bayesreg.noise import Faults
from bayesreg.noise.faults import CODE, DECIMAL, POWER_SHARES, SIGN, SPIKE, TAIL_SDS, WILD
from bayesreg.posterior.regimes import jump_prior
from bayesreg.terms import Beta, LogNormal
from tests.posterior.test_exact import assert_mean

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NOISE = {"eps": 0.15, "beta1": 2.0, "beta2": 0.02, "tails": 0.2, "wild": 0.3, "slips": 0.4, "codes": 0.1}
NOISE |= {"leverage": 3.0, "level": False, "runs": False}


def good_and_bad(readings, noise, f):
    """The probability of each reading if it is good and if it is bad, on y's own scale, with every slip."""
    shares, variance = noise.shares(), 0.5 / noise.beta1

    def mass(low, high, variance):
        sd = np.sqrt(variance + np.where(high - low < np.inf, FLICKER * (high - low), 0.0) ** 2)
        return stats.norm.cdf(high, f, sd) - stats.norm.cdf(low, f, sd)

    ends = readings.low, readings.high
    sizes = [*(variance * np.square(TAIL_SDS)), variance + noise.ripple**2]
    good = sum(share * mass(*ends, size) for share, size in zip(shares, sizes, strict=False))
    bad = shares[SPIKE] * mass(*ends, 0.5 / noise.beta2) + shares[WILD] * readings.wild + shares[CODE] * readings.code
    slips = [
        (10.0 ** (side * k), shares[DECIMAL] * share) for k, share in enumerate(POWER_SHARES, 1) for side in (1, -1)
    ]
    for factor, share in [(-1.0, shares[SIGN]), *slips]:
        middle, half = readings.y * factor - readings.offset, readings.step * abs(factor) / 2
        own = share * mass(middle - half, middle + half, variance * noise.variance_ratios()[DECIMAL])
        bad = bad + own * (np.isfinite(readings.width) & (readings.y != 0))
    return good, bad


@pytest.mark.parametrize("kernel", [Linear(), Additive([Slope(variance=4.0)])], ids=["one kernel", "additive"])
def test_rounded_censored_and_checked_rows_match_quadrature(kernel):
    x = np.array([1.0, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 14])
    y, censored = np.array([1.0, 2, 2, 5, 3, 30, 4, 4, -5, 8, 9]), np.isin(np.arange(11), [6]) * 1
    known = [None] * 9 + [False, None]
    model = RobustRegressor(kernel, Faults(**NOISE | {"beta1": None, "eps": None}), 0.125, "constant")
    fit = model.fit(x[:, None], y, censored=censored, known=known).fit_
    model.fit_ = replace(fit, model=replace(fit.model, noise=fit.model.noise.replace(ripple=3.0)))
    problem, priors = model.fit_.problem, {"beta1": LogNormal(2.0, 0.7), "eps": Beta(2.0, 10.0)}
    assert problem.recording.finest == 1 and problem.far[-1]
    part = model.kernel_.parts[0] if isinstance(kernel, Additive) else model.kernel_
    column = part(x[:, None], x[-1:, None])[:, 0] / np.sqrt(0.25 * part(x[-1:, None], x[-1:, None])[0, 0])
    middle = np.linalg.lstsq(np.c_[column, np.ones(11)], x - problem.offset)[0]
    slope, level = np.meshgrid(middle[0] * np.linspace(-0.4, 2.4, 90), middle[1] + np.linspace(-6, 6, 90))
    f = slope.reshape(-1, 1) * column + level.reshape(-1, 1)
    log_betas, shares, logs, probas = np.log(2.0) + np.linspace(-3, 3, 17), np.linspace(0.01, 0.7, 24), [], []
    for log_beta in log_betas:
        good, bad = good_and_bad(problem.readings, model.noise_.replace(beta1=np.exp(log_beta)), f)
        for eps in shares:
            chance = model.noise_.replace(eps=eps).chances(problem.far) * (np.arange(11) != 9)
            total = (1 - chance) * good + chance * bad + 1e-300
            prior = stats.norm.logpdf(log_beta, np.log(2.0), 0.7) + stats.beta.logpdf(eps, 2, 10)
            logs.append(np.log(total).sum(axis=1) - 0.5 * slope.ravel() ** 2 + prior)
            probas.append((chance * bad / total).astype(np.float32))
    joint = special.softmax(logs)
    exact = np.einsum("ij,ijk->k", joint, np.array(probas))
    assert np.sum((exact > 0.15) & (exact < 0.85)) >= 2
    tree = model.sample(1500, 1, 0, tune=100, priors=priors).idata
    for row in (3, 10):
        assert_mean(tree["rows"]["outlier_proba"][..., row], exact[row], 0.005)
    assert tree["rows"]["outlier_proba"].mean("draw")[0].values == pytest.approx(exact, abs=0.05)
    assert_mean(tree["rows"]["f"][..., 10], joint.sum(axis=0) @ f[:, 10] + problem.offset, 0.02)
    assert_mean(np.log(tree.posterior["beta1"]), joint.sum(axis=1) @ np.repeat(log_betas, 24), 0.01)
    assert_mean(tree.posterior["eps"], joint.sum(axis=1) @ np.tile(shares, 17), 0.002)
    assert_mean(tree.posterior["coef"][..., 0], joint.sum(axis=0) @ (f[:, 2] - f[:, 0]), 0.005)


def walk_fit(y, volatility, runs, faults=None, **walk):
    """A fit whose values are all given. So few rows are not taken for a series, so its events are filled in here."""
    given = {"drift": 0.05, "bend": 0.01, "memory": 3.0, "noise": 0.02, "scale": 2.0} | walk
    faults = Faults(**NOISE | {"beta1": 10.0, "beta2": 0.1, "slips": 1e-9, "tails": 1e-9} | (faults or {}))
    model = RobustRegressor(Additive([Walk(0, **given)]), faults, 0.5, None).fit(np.arange(len(y))[:, None], y)
    fit, none = model.fit_, np.zeros(len(y))
    events = Events(
        none, none, none, none if volatility.varies else None, fit.curve.smoothed.chain.loosened(none + 1, none, 1.0)
    )
    model.fit_ = replace(fit, model=tracking.with_regimes(fit.model, runs, volatility), events=events)
    return model


def walk_covariance(walk, factors):
    """Of the curve at evenly spaced rows, by dense algebra, for each line of factors on the steps' variances."""
    step, start = walk.transitions(np.ones(1))
    T, size = np.array([[1, step[1], 0], [0, step[2], 0], [0, 0, step[3]]]), factors.shape[1] + 1
    reads = [np.array([1.0, 0, 1]) @ np.linalg.matrix_power(T, lag) for lag in range(size)]
    terms = []
    for t, move in enumerate([start, *[step] * (size - 1)]):
        loadings = np.vstack([np.zeros((t, 3)), *reads[: size - t]])
        terms.append(loadings @ np.array([[move[4], move[5], 0], [move[5], move[6], 0], [0, 0, move[7]]]) @ loadings.T)
    return terms[0] + np.tensordot(factors, terms[1:], 1)


def log_rows(fit, covariances, kinds, y=None):
    """The log probability of the rows if each is good (0), a spike (1), wild (2) or left out (3)."""
    noise, readings, kinds = fit.model.noise, fit.problem.readings, np.array(kinds)
    seen, shares = kinds < 2, noise.shares()
    blur = readings.width**2 * (1 / 12 + FLICKER**2)
    variances = np.where(kinds == 1, 0.5 / noise.beta2, 0.5 / noise.beta1) + blur
    total, y = (
        covariances[:, seen][:, :, seen] + np.diag(variances[seen]),
        (fit.problem.y if y is None else y)[..., seen],
    )
    squares = np.sum(np.linalg.solve(total, y[..., None])[..., 0] * y, axis=-1)
    factors = np.choose(kinds, [readings.width, shares[SPIKE] * readings.width, shares[WILD] * readings.wild, 1.0])
    return np.log(factors).sum() - 0.5 * (np.linalg.slogdet(2 * np.pi * total)[1] + squares)


def log_pattern(bad, eps, again):
    chances = np.where(np.r_[False, bad[:-1]], max(again, eps), eps)
    return np.log(np.where(bad, chances, 1 - chances)).sum()


def filtered(fit, runs, volatility):
    variances, chain = np.full(len(fit.proba), 0.5 / fit.model.noise.beta1), fit.curve.smoothed.chain
    return filtering.run_filter(fit.problem, fit.model, chain, 0 * variances, variances, runs, volatility)


def test_regimes_and_faults_in_a_row_match_enumeration():
    used = np.searchsorted(LEVELS, 1.0) + np.array([-1, 0, 2])
    shares = np.bincount(used, [0.3, 0.5, 0.2], len(LEVELS))
    volatility, runs = Volatility(shares, 0.3, 0.0), Runs(0.0, 0.0, 0.4, 0.0)
    model = walk_fit(np.array([0.11, 0.02, 1.63, 1.44, 0.25, 0.36]), volatility, runs, {"codes": 1e-9})
    fit, paths = model.fit_, np.array(list(itertools.product(used, repeat=5)))
    steps = 0.7 * (paths[:, 1:] == paths[:, :-1]) + 0.3 * shares[paths[:, 1:]]
    prior, covariances = (
        np.log(shares[paths[:, 0]] * steps.prod(axis=1)),
        walk_covariance(fit.model.kernel.walk, LEVELS[paths]),
    )
    kinds = np.array(list(itertools.product(range(3), repeat=6)))
    joint = special.softmax(
        [log_rows(fit, covariances, own) + prior + log_pattern(own > 0, 0.15, 0.4) for own in kinds]
    )
    exact, storms = joint.sum(axis=1) @ (kinds > 0), joint.sum(axis=0) @ (paths == used[-1])
    assert 0.2 < exact[2] < 0.8 and 0.2 < storms[1] < 0.8
    rows = model.sample(3000, 1, 0, tune=20).idata["rows"]
    for row in range(1, 6):
        assert_mean(rows["outlier_proba"][..., row], exact[row], 0.003)
        assert_mean(rows["volatility"][..., row] > 10, storms[row - 1], 0.003)
    found = filtered(fit, runs, volatility)
    assert found.single == pytest.approx(exact, abs=0.3)  # the filter merges a track's regimes into one Gaussian


def test_jumps_match_quadrature():
    volatility = Volatility.steady(0.02)
    model = walk_fit(
        np.array([0.11, 0.02, -0.13, 1.34, 1.65, 1.56]), volatility, Runs(0.0, 0.0, 0.0, 0.0), {"eps": 0.02}
    )
    fit, sizes = model.fit_, np.linspace(-12, 12, 240)
    rate, cliff, reach = jump_prior(fit, volatility)
    odds = (
        rate
        / (1 - rate)
        * np.array([levy(size, cliff) for size in sizes])
        / (1 + (sizes / reach) ** 2)
        * np.diff(sizes)[0]
    )
    # Two jumps at once have a chance of about one in a hundred, and are left out.
    climbs = np.vstack([np.zeros(6), *(np.outer(sizes, np.arange(6) >= t) for t in range(1, 6))])
    prior, covariance = np.log(np.r_[1.0, np.tile(odds, 5)]), walk_covariance(fit.model.kernel.walk, np.ones((1, 5)))
    kinds = np.array(list(itertools.product(range(3), repeat=6)))
    logs = [
        log_rows(fit, covariance, own, fit.problem.y - climbs) + prior + log_pattern(own > 0, 0.02, 0.0)
        for own in kinds
    ]
    joint = special.softmax(logs).sum(axis=0)
    exact = joint[1:].reshape(5, -1)[2]
    assert 0.2 < exact.sum() < 0.8
    jumps = model.sample(3000, 1, 0, tune=20).idata["rows"]["jump"][..., 3]
    assert_mean(jumps != 0, exact.sum(), 0.01)
    assert_mean(jumps, exact @ sizes, 0.02)
    found = filtered(fit, Runs(0.0, 0.0, 0.0, 0.0), volatility).kinds[3, tracking.switching.JUMP]
    assert found == pytest.approx(exact.sum(), abs=0.1)


def test_stuck_runs_match_enumeration(monkeypatch):
    repeats_of = filtering.repeats_of
    monkeypatch.setattr(filtering, "repeats_of", lambda *given: (repeats_of(*given)[0], np.zeros(7)))
    y, runs, volatility = (
        np.array([0.1, 0.3, 0.5, 0.5, 0.5, 0.9, 0.8]),
        Runs(0.0, 0.02, 0.0, 0.0),
        Volatility.steady(0.0),
    )
    monkeypatch.setattr(Recording, "widths", lambda self, y: np.full(len(y), 0.1))
    model, logs, stuck = walk_fit(y, volatility, runs, {"eps": 0.02}), [], []
    fit = model.fit_
    covariance = walk_covariance(fit.model.kernel.walk, np.ones((1, 6)))
    for kinds in itertools.product(range(3), repeat=7):
        kinds = np.array(kinds)
        logs.append(log_rows(fit, covariance, kinds)[0] + log_pattern(kinds > 0, 0.02, 0.0))
        stuck.append(False)
        if not kinds[3:5].any():
            run = np.log(runs.stuck * (2**-LASTING - 3**-LASTING)) + log_pattern(
                np.delete(kinds, [3, 4]) > 0, 0.02, 0.0
            )
            logs.append(log_rows(fit, covariance, np.where(np.isin(np.arange(7), [3, 4]), 3, kinds))[0] + run)
            stuck.append(True)
    exact = special.softmax(logs) @ stuck
    assert 0.1 < exact < 0.9 and filtered(fit, runs, volatility).stuck[3:5] == pytest.approx(exact, abs=0.03)
    assert_mean(model.sample(1000, 1, 0, tune=20).idata["rows"]["in_run"][..., 3], exact, 0.03)


def test_an_erratic_spell_matches_enumeration():
    y = np.array([0.1, -0.1, 0.0, 0.1, 6.1, -7.3, 4.4, -2.2, 8.0, -5.1, 3.3, -6.6, 0.6, 0.1, -0.2, 0.0, 0.1])
    rows, runs, volatility = np.arange(len(y)), Runs(0.0, 0.0, 0.0, 0.01), Volatility.steady(0.0)
    model = walk_fit(y, volatility, runs, {"eps": 1e-3}, drift=1e-6, bend=1e-9, noise=1e-6)
    fit, logs, spells = model.fit_, [], []
    whole, least = (
        walk_covariance(fit.model.kernel.walk, np.ones((1, len(y) - 1))),
        ERRATIC * jump_prior(fit, volatility)[1],
    )
    for stop in range(4 + LEAST_SPELL, len(y)):
        inside, own, length = (rows >= 4) & (rows < stop), fit.problem.y[4:stop], stop - 4
        sds = np.maximum(np.sqrt(np.r_[0.0, np.cumsum(own**2)[:-1]] / np.maximum(np.arange(length), 1)), least)
        lasting = [(n / (n + 1)) ** LASTING * (1 - 1 / BRIEF) for n in range(LEAST_SPELL, length + 1)]
        logs.append(log_rows(fit, whole, 3 * inside)[0] + np.log([*lasting[:-1], 1 - lasting[-1]]).sum())
        logs[-1] += np.sum(
            stats.t.logpdf(own, 1 + np.arange(length), scale=sds) + np.log(fit.problem.readings.width[inside])
        )
        spells.append(inside)
    exact = special.softmax(logs) @ np.array(spells)
    assert 0.1 < exact[12] < 0.9 and filtered(fit, runs, volatility).erratic == pytest.approx(exact, abs=0.05)
    drawn = model.sample(600, 1, 0, tune=20).idata["rows"]["in_run"]
    assert drawn.mean("draw")[0].values == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize("height", [1.1, 3.0])
def test_shifts_match_enumeration(height):
    rows, runs, volatility = np.arange(7), Runs(0.01, 0.0, 0.0, 0.0), Volatility.steady(0.0)
    y = np.array([0.11, 0.02, 0.13, 0.04, 0.25, 0.16, 0.07]) + height * np.isin(rows, [2, 3, 4])
    model, sizes = walk_fit(y, volatility, runs, {"eps": 0.02}), np.linspace(-8, 8, 80)
    fit = model.fit_
    walk, cliff = fit.model.kernel.walk, jump_prior(fit, volatility)[1]
    odds = np.log(runs.shifts / (1 - runs.shifts) * np.array([levy(size, cliff) for size in sizes]) * np.diff(sizes)[0])
    whole, logs, shifted = walk_covariance(walk, np.ones((1, 6))), [], []
    patterns = [np.array(kinds) for kinds in itertools.product(range(3), repeat=7) if np.count_nonzero(kinds) <= 3]
    for kinds in patterns:
        logs.append(log_rows(fit, whole, kinds)[0] + log_pattern(kinds > 0, 0.02, 0.0))
        shifted.append(rows < 0)
    for start, stop in ((a, b) for a in range(1, 7) for b in range(a + 2, 7)):
        inside, length = (start <= rows) & (rows < stop), stop - start
        lasting = np.log(0.5 * ((2 / length) ** LASTING - (2 / (length + 1)) ** LASTING))
        forked = np.outer(inside, rows >= stop) | np.outer(rows >= stop, inside)
        for covariance in (whole, np.where(forked, walk_covariance(walk, 1.0 * (rows[None, 1:] <= start)), whole)):
            for kinds in (kinds for kinds in patterns if np.count_nonzero(kinds) <= 1):
                each = log_rows(fit, covariance, kinds, fit.problem.y - np.outer(sizes, inside))
                logs.append(special.logsumexp(each + odds) + lasting + log_pattern(kinds > 0, 0.02, 0.0))
                shifted.append(inside)
    exact = special.softmax(logs) @ np.array(shifted)
    assert filtered(fit, runs, volatility).shifted == pytest.approx(exact, abs=0.1)
    drawn = model.sample(1000, 1, 0, tune=20).idata["rows"]["in_run"]
    assert drawn.mean("draw")[0].values == pytest.approx(exact, abs=0.15)


def test_draws_from_the_lattice_have_its_probabilities():
    y = np.array([0.11, 0.02, 1.63, 1.54, 1.54, 0.25, 0.36, 2.4, 2.3])
    runs, volatility, rng = Runs(0.02, 0.02, 0.2, 0.0), Volatility(jumps=0.02), np.random.default_rng(0)
    found = filtered(walk_fit(y, volatility, runs).fit_, runs, volatility)
    kinds, regimes, _ = np.moveaxis([traced(found.lattice, rng) for _ in range(4000)], 1, 0)
    assert np.mean(kinds[..., None] == np.arange(found.kinds.shape[1]), axis=0) == pytest.approx(found.kinds, abs=0.03)
    outside = (kinds <= tracking.switching.JUMP)[..., None]
    assert np.mean(outside & (regimes[..., None] == np.arange(len(LEVELS))), axis=0) == pytest.approx(
        found.regimes, abs=0.03
    )


def test_a_clump_matches_quadrature_in_the_sampler_and_in_pymc():
    x, clump = np.array([-1.0, 0.0, 1.0, 2.0, 6.0, 6.1, 6.2]), np.arange(7) >= 4
    y = np.array([-0.43, 0.21, 0.74, 0.82, 5.13, 5.46, 5.04])
    noise = Faults(**NOISE | {"slips": 1e-9, "leverage": 1.0})
    model = RobustRegressor(Additive([Slope(0, variance=4.0)]), noise, 0.5, None).fit(x[:, None], y)
    fit, w = model.fit_, np.linspace(-6, 6, 1201)
    curves = np.outer(2 * w, fit.model.kernel.parts[0].features(fit.problem.X))
    good, bad = good_and_bad(fit.problem.readings, fit.model.noise, curves)
    rows = 0.85 * good + 0.15 * bad
    others, apart = stats.norm.pdf(w) * rows[:, ~clump].prod(axis=1), (1 - CLUMP) * rows[:, clump].prod(axis=1)
    together = 2 * np.average(apart, weights=others)
    model.fit_ = replace(fit, events=Events(1.0 * clump, np.zeros(7), np.zeros(7), log_probability=np.log(together)))
    assert_mean(model.sample(4000, 1, 0, tune=20).idata["rows"]["in_run"][..., 5], 2 / 3, 0.01)
    logp = model.to_pymc().compile_logp(mode="FAST_COMPILE")
    gaps = [logp({"weights": w[[at]]}) - np.log(others * (apart + together))[at] for at in (600, 650, 700, 750)]
    assert np.ptp(gaps) < 0.01


def test_a_walks_learned_values_match_importance_sampling():
    priors = {"drift": LogNormal(0.05, 2.0), "noise": LogNormal(0.05, 2.0), "scale": LogNormal(2.0, 0.7)}
    priors |= {"beta1": LogNormal(10.0, 2.0), "tails": Beta(2.0, 8.0, 0.6)}
    y = np.array([0.11, 0.52, -0.33, 1.04, 0.75])
    faults = {"eps": 1e-9, "beta1": None, "tails": None}
    model = walk_fit(y, Volatility.steady(0.0), Runs(0.0, 0.0, 0.0, 0.0), faults, drift=None, noise=None, scale=None)
    tailed = model.fit_.model.noise.replace(tails=0.1, learned=("beta1", "tails"))
    model.fit_ = replace(model.fit_, model=replace(model.fit_.model, noise=tailed))
    fit, u = model.fit_, stats.qmc.Sobol(5, seed=0).random(2048).T
    values = {
        name: p.median * np.exp(p.sd * special.ndtri(own))
        for own, (name, p) in zip(u[:4], priors.items(), strict=False)
    }
    values["tails"] = stats.beta.ppf(u[4] * stats.beta.cdf(0.6, 2, 8), 2, 8)
    kinds, blur, masses = np.array(list(itertools.product(range(3), repeat=5))), fit.problem.readings.width**2, []
    for drift, noise, scale, beta1, tails in zip(*values.values(), strict=True):
        walk = fit.model.kernel.walk.replace(drift=np.array([drift]), noise=np.array([noise]), scale=np.array([scale]))
        variances = 0.5 / beta1 * np.square(TAIL_SDS)[kinds] + blur * (1 / 12 + FLICKER**2)
        total = walk_covariance(walk, np.ones((1, 4))) + variances[:, :, None] * np.eye(5)
        densities = np.exp(-0.5 * np.linalg.solve(total, y) @ y) / np.sqrt(np.linalg.det(total))
        masses.append(densities @ fit.model.noise.replace(tails=tails).shares()[kinds].prod(axis=1))
    drawn = model.sample(1200, 1, 0, tune=100, priors=priors).idata.posterior
    for name, value in values.items():
        own = np.log(drawn[name if name in drawn else f"walk(x0) {name}"])
        assert_mean(own, mean := np.average(np.log(value), weights=masses), 0.02)
        assert_mean((own - mean) ** 2, np.average((np.log(value) - mean) ** 2, weights=masses), 0.03)


def test_regimes_and_the_variances_that_they_multiply_match_importance_sampling():
    used = np.searchsorted(LEVELS, 1.0) + np.arange(-1, 2)
    shares, names = np.bincount(used, [0.2, 0.5, 0.3], len(LEVELS)), ("drift", "bend", "noise")
    volatility, priors = Volatility(shares, 0.05, 0.0), dict.fromkeys(names, LogNormal(0.02, 2.0))
    y, given = np.array([0.11, 0.12, 0.93, 1.84]), dict.fromkeys(names)
    model = walk_fit(y, volatility, Runs(0.0, 0.0, 0.0, 0.0), {"eps": 1e-9}, **given)
    fit, paths = model.fit_, np.array(list(itertools.product(used, repeat=3)))
    steps = 0.95 * (paths[:, 1:] == paths[:, :-1]) + 0.05 * shares[paths[:, 1:]]
    values, logs = 0.02 * np.exp(2 * special.ndtri(stats.qmc.Sobol(3, seed=0).random(1024))), []
    for own in values:
        walk = fit.model.kernel.walk.replace(**dict(zip(names, own[:, None], strict=True)))
        logs.append(log_rows(fit, walk_covariance(walk, LEVELS[paths]), np.zeros(4, dtype=int)))
    joint = special.softmax(logs + np.log(shares[paths[:, 0]] * steps.prod(axis=1)))
    tree = model.sample(1200, 1, 0, tune=60, priors=priors).idata
    assert_mean(np.log(tree["rows"]["volatility"][..., 2]), joint.sum(axis=0) @ np.log(LEVELS[paths[:, 1]]), 0.01)
    assert_mean(np.log(tree.posterior["walk(x0) bend"]), joint.sum(axis=1) @ np.log(values[:, 1]), 0.02)
