"""Data sets drawn from the default model's own prior, for simulation-based calibration of its terms.

A fit reads its priors' scales, its rounding and its bases from the data. Calibration needs them fixed, so they are
taken from one template, and only the readings are replaced.
"""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesreg import RobustRegressor
from bayesreg.fitting.events import Events
from bayesreg.fitting.filtering import cliff_of
from bayesreg.fitting.tracking import with_regimes
from bayesreg.kernels import Additive, Holidays, Joint, Lag, Levels, Modulation, Season, Slope, Smooth, Walk
from bayesreg.linalg import kalman
from bayesreg.linalg.chain import NO_MATRICES
from bayesreg.model.readings import Readings
from bayesreg.model.regimes import (
    BRIEF,
    CLIFF,
    ERRATIC,
    LASTING,
    LEAST_SHIFT,
    LEAST_SPELL,
    LEVELS,
    LINGERING,
    WITHIN_SHIFT,
    Runs,
    Volatility,
)
from bayesreg.noise import Faults
from bayesreg.posterior.recorded import draw_readings
from bayesreg.posterior.regimes import jump_prior
from bayesreg.posterior.target import Target, volatility_of
from bayesreg.terms import LogNormal

ROWS, NONE = 40, 1e-9
PRIORS = {"variance": LogNormal(0.5, 1.0), "beta1": LogNormal(20.0, 0.7)}
VOLATILITY = Volatility(
    np.bincount(np.searchsorted(LEVELS, 1.0) + np.arange(-1, 3), [0.2, 0.5, 0.2, 0.1], len(LEVELS)), 0.1, 0.02
)


def _template(kernel, noise, X, y, step, response=None):
    model = RobustRegressor(kernel, noise, 0.5, None, progress=False, response=response).fit(X, y)
    recording = replace(model.fit_.problem.recording, step=step, finest=step, heaps={}, codes={})
    recording = replace(recording, floor=-np.inf, ceiling=np.inf)
    model.fit_ = replace(model.fit_, problem=replace(model.fit_.problem, recording=recording), rivals=())
    return model


def parts(rng):
    """Every kind of single fault, far rows, and the parts of a table."""
    X = pd.DataFrame({"a": np.sort(rng.standard_t(2, ROWS)), "b": rng.random(ROWS), "g": rng.choice(list("uvw"), ROWS)})
    kernel = Additive([Slope("a"), Smooth("b", 8), Levels("g"), Joint(["a", "b"], 8)])
    noise = Faults(codes=NONE, level=False, runs=False)
    return _template(kernel, noise, X, X["b"] + rng.standard_normal(ROWS), 1e-4), PRIORS, np.inf


def intervals(rng):
    """Coarse rounding on a log scale, a detection limit, and a noise level that varies."""
    x = np.linspace(0, 1, ROWS)
    y = np.exp(np.sin(4 * x) + np.exp(2 * x - 2.5) * rng.standard_normal(ROWS))
    noise = Faults(slips=NONE, codes=NONE, leverage=1.0, level=True, runs=False)
    model = _template(Additive([Smooth(0, 8)]), noise, x[:, None], y, 0.1, "log")
    level = replace(model.fit_.model.level, variances=np.full((len(model.fit_.model.level.variances), 2), 0.05))
    model.fit_ = replace(model.fit_, model=replace(model.fit_.model, level=level))
    return model, PRIORS | {"variance": LogNormal(0.1, 0.7)}, 2.0


def hurdle(rng):
    """Long tails, and a customary 0."""
    x = np.linspace(0, 1, ROWS)
    noise = Faults(slips=NONE, codes=NONE, leverage=1.0, level=False, runs=False, long_tails=True)
    model = _template(Additive([Smooth(0, 8)]), noise, x[:, None], x + rng.standard_normal(ROWS), 1e-4)
    problem = model.fit_.problem
    recording = replace(problem.recording, customs={0.0: 0.3})
    model.fit_ = replace(model.fit_, problem=replace(problem, recording=recording))
    return model, PRIORS, np.inf


def walk(rng, runs=Runs(0.0, 0.0, 0.3, 0.0), X=None, parts=None):  # noqa: B008
    """A walk with regimes and jumps, a season, ripples, and faults that follow each other."""
    noise = Faults(slips=NONE, codes=NONE, leverage=1.0, level=False, runs=False)
    y = np.cumsum(rng.normal(0, 0.3, ROWS)) + rng.normal(0, 0.2, ROWS)
    X = np.arange(ROWS)[:, None] if X is None else X
    model = _template(Additive([Walk(0), *(parts or [Season(0, 8.0, 2)])]), noise, X, y, 1e-4)
    fit, none = model.fit_, np.zeros(ROWS)
    events = Events(none, none, none, none, fit.curve.smoothed.chain.loosened(none + 1, none, 1.0))
    rippled = replace(fit.model, noise=fit.model.noise.replace(ripple=1.5))
    model.fit_ = replace(fit, model=with_regimes(rippled, runs, VOLATILITY), events=replace(events, along=(0, None)))
    sizes = {"drift": LogNormal(0.01, 1.5), "bend": LogNormal(0.001, 1.5), "noise": LogNormal(0.02, 1.5)}
    return model, PRIORS | sizes | {"memory": LogNormal(4.0, 0.5)}, np.inf


def runs(rng):
    """The same, with shifts and a stuck sensor."""
    return walk(rng, Runs(0.03, 0.01, 0.3, 0.0))


def erratic(rng):
    """The same, with erratic spells instead."""
    return walk(rng, Runs(0.0, 0.0, 0.3, 0.02))


def calendar(rng):
    """A walk beside a lag, a modulation and holidays."""
    X = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=ROWS), "x": rng.standard_normal(ROWS)})
    parts = [Lag("x", "t", 3.0, size=4), Modulation("x", "t", 7.0, 1), Holidays("t", ["Easter-2", "day 3"])]
    return walk(rng, X=X, parts=parts)


TERMS = {case.__name__: case for case in (parts, intervals, hurdle, walk, runs, erratic, calendar)}


def _from_prior(coordinates, rng):
    x = []
    for mean, precision, a, b, lower, upper in coordinates.table.T:
        law, link = (stats.norm(mean, precision**-0.5), np.positive) if precision else (stats.beta(a, b), special.expit)
        value = law.ppf(rng.uniform(law.cdf(link(lower)), law.cdf(link(upper))))
        x.append(value if precision else special.logit(value))
    return np.array(x)


def _walked(fit, model, chain, rng):
    """A walk from the prior, and the truth about its events."""
    volatility, regimes, jumps = volatility_of(fit), [], np.zeros(ROWS)
    rate, cliff, reach = jump_prior(fit, volatility)
    for t in range(ROWS):
        fresh = not t or rng.random() < volatility.switching
        regimes.append(rng.choice(LEVELS, p=volatility.shares) if fresh else regimes[-1])
        while t and not jumps[t] and rng.random() < rate:
            size = rng.choice([-2, 2]) * cliff / rng.standard_normal() ** 2
            jumps[t] = size * (rng.random() < 1 / (1 + (size / reach) ** 2))
    moves = chain.loosened(np.r_[1.0, regimes[1:]], np.zeros(ROWS), 1.0).moves(model.kernel.walk, model.lam)
    f = kalman.simulated(moves, rng.standard_normal((ROWS, 3))) @ [1.0, 0.0, 1.0] + np.cumsum(jumps)
    return f, {"volatility": np.array(regimes), "jump": jumps}


def _length(rng, least):
    return min(int(least / rng.random() ** (1 / LASTING)), ROWS)


def _shifts(fit, model, chain, factors, bad, rng):
    """Each row's shift. Where the prior damps a shift, as for its length, it is dropped with that probability."""
    shifts, t, spread = np.zeros(ROWS), 1, fit.problem.spread
    moves = chain.loosened(np.r_[1.0, factors[:-1]], np.zeros(ROWS), 1.0).moves(model.kernel.walk, model.lam)
    gains = kalman.gains(moves, np.full(ROWS, 2 * model.noise.beta1), NO_MATRICES)
    least = max(cliff_of(model.noise, np.array([model.noise.core_sd**2])), LEAST_SHIFT * spread)
    cliffs = np.maximum(least, CLIFF * np.sqrt(gains[:, 0] + gains[:, 2]))  # larger where the curve is less predictable
    while t < ROWS:
        if rng.random() < model.noise.runs.shifts:
            size, rows = rng.choice([-2, 2]) * cliffs[t] / rng.standard_normal() ** 2, min(_length(rng, 2), ROWS - t)
            kept = (1 - 1 / (BRIEF + LINGERING * (size / spread) ** 2)) ** (rows - 1)
            kept *= WITHIN_SHIFT ** bad[t + 1 : t + rows].sum()
            if rng.random() < kept / (1 + (t + rows == ROWS) * (rows / BRIEF) ** 2):
                shifts[t : (t := t + rows)] = size
        t += 1
    return shifts


def _stuck(y, rate, rng):
    """Change the readings in place, and return the rows that repeat."""
    stuck = np.zeros(ROWS, dtype=bool)
    for t in range(1, ROWS):
        if not stuck[t - 1] and rng.random() < rate:
            own = slice(t, t + _length(rng, 1))
            stuck[own], y[own] = True, y[t - 1]
    return stuck


def _scattered(fit, model, f, y, rng):
    """Change the readings in place, and return the rows of the erratic spells."""
    least = max(
        ERRATIC * cliff_of(model.noise, np.array([model.noise.core_sd**2])), 2 * LEAST_SHIFT * fit.problem.spread
    )
    erratic, t = np.zeros(ROWS, dtype=bool), 0
    while t < ROWS:
        if rng.random() < model.noise.runs.erratic:
            rows, gaps = min(_length(rng, LEAST_SPELL), LEAST_SPELL - 1 + rng.geometric(1 / BRIEF), ROWS - t), []
            for row in range(rows):
                gaps.append(rng.standard_t(row + 1) * max(np.linalg.norm(gaps) / np.sqrt(max(row, 1)), least))
            if rng.random() < 1 / (1 + (t + rows == ROWS) * (rows / BRIEF) ** 2):
                own = slice(t, t := t + rows)
                erratic[own], y[own] = True, (f[own] + gaps).round(4)
        t += 1
    return erratic


def simulated(template, priors, limit, rng):
    """The template with new readings; the true parameters; and the truth about the rows."""
    fit = template.fit_
    rows = Readings.of(np.ones(ROWS), None, fit.problem.recording, fit.problem.response)
    problem, target = replace(fit.problem, readings=rows), Target(fit, priors)
    x = _from_prior(target.parameters.coordinates, rng)
    model, truth, observations = target.parameters.model(x), {}, target.observations
    sds = np.sqrt(model.kernel.variances() / (2 * model.lam))
    f = np.hstack([part.features(problem.X) for part in model.kernel.blocks]) @ (sds * rng.standard_normal(len(sds)))
    if model.kernel.walk:
        walked, truth = _walked(fit, model, target.state_space.chain, rng)
        f += walked
    chances, bad = model.noise.chances(problem.far), np.zeros(ROWS, dtype=bool)
    for t in range(ROWS):
        bad[t] = rng.random() < max(chances[t], observations.again * (t > 0 and bad[t - 1]))
    shifts = _shifts(fit, model, target.state_space.chain, truth["volatility"], bad, rng) if target.walk_runs else 0.0
    y = draw_readings(problem, model.noise, f + shifts, observations.variances(x, model.noise), 1.0 * bad, rng)
    if target.walk_runs:
        truth["in_run"] = (shifts != 0) | _stuck(y, target.walk_runs.stuck, rng)
        truth["in_run"] |= target.walk_runs.erratic > 0 and _scattered(fit, model, f, y, rng)
        bad |= truth["in_run"]
    censored = 1 * (y > limit + 1e-9)
    y = np.where(censored, limit + problem.recording.step / 2, np.where(np.abs(y) < 1e-9, 0.0, y))
    rows = Readings.of(y, censored, problem.recording, problem.response)
    centres = np.nan_to_num(rows.centres, nan=-1e3)
    far = np.abs(centres - np.median(centres)) > 10
    sites = SimpleNamespace(weight=np.where(far, 1e-8, 5.0), target=np.where(far, 0.0, centres))
    fitted = fit.fitted if model.level else f  # the level reads the template's heights; slips are sought near the truth
    other = copy.copy(template)
    other.fit_ = replace(
        fit, problem=replace(problem, y=centres, readings=rows), proba=1.0 * far, sites=sites, fitted=fitted
    )
    return other, target.parameters.named(x), truth | {"f": f, "n_outliers": np.sum(bad & ~rows.customary)}
