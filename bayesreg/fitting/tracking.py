"""Fitting along time: the switching filter finds the events, and expectation propagation learns the rest given them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.filtering import Filtered, events_of, run_filter
from bayesreg.fitting.learning import Attempt, Effort, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.sites import ignored
from bayesreg.kernels import Additive
from bayesreg.linalg import switching
from bayesreg.linalg.chain import Chain
from bayesreg.linalg.statespace import StateSpaceConditioned
from bayesreg.model.regimes import (
    LEVELS,
    NO_RUNS,
    REAL_JUMP,
    RIPPLE_SPREADS,
    RIPPLE_STEPS,
    STATES,
    Runs,
    Volatility,
    loudness_of,
)
from bayesreg.terms import Array

BETWEEN = Effort(0.1, 0.3, 3)  # between two passes of the filter
PRIOR_ROWS = 300  # the weight of the default rates, in rows
PRIOR_STRETCHES = 3  # that of the default regimes
SIZES = ("drift", "bend", "noise")
MOST_AGAIN = 0.4  # if faults followed faults more often, they could stand in for a restless spell
SETTLED = 2e-4  # nats a row by which a round must gain for another to follow


def _centred(model: Model, volatility: Volatility, events: Events) -> tuple[Model, Volatility, Events]:
    """The same model, written so that the median regime has the factor 1 and there are regimes on both sides of it."""
    assert isinstance(kernel := model.kernel, Additive) and (walk := kernel.walk) and (chain := events.chain)
    shift = int(np.searchsorted(np.cumsum(volatility.shares), 0.5) - np.searchsorted(LEVELS, 1.0))
    if not (shift and volatility.learned and set(SIZES) <= set(walk.learned)) or chain.factors is None:
        return model, volatility, events
    factor, places = (LEVELS[1] / LEVELS[0]) ** shift, np.clip(np.arange(len(LEVELS)) - shift, 0, len(LEVELS) - 1)
    shares = 0.9 * np.bincount(places, volatility.shares, len(LEVELS)) + 0.1 * Volatility().shares
    volatility = replace(volatility, shares=shares)
    chain = chain.loosened(np.where(chain.index < 0, 1.0, chain.factors / factor), chain.jumps, volatility.usual)
    return rescaled(model, factor), volatility, replace(events, chain=chain)


def rescaled(model: Model, factor: float) -> Model:
    """The model whose walk gains this many times the variance in a step."""
    assert isinstance(kernel := model.kernel, Additive) and (walk := kernel.walk)
    scaled = walk.replace(**{name: getattr(walk, name) * factor for name in SIZES if name in walk.learned})
    return replace(model, kernel=kernel.replace(parts=[scaled if part is walk else part for part in kernel.parts]))


def _updated(found: Filtered, runs: Runs, volatility: Volatility) -> tuple[Runs, Volatility]:
    """The rates' most probable values, given what the filter found."""
    counts, rows, usual = found.kinds.sum(axis=0), len(found.kinds), Volatility()

    # Shifts get no more than their usual share of the cliffs, or many short ones would make every lasting step one too.
    cliffs = counts[switching.OPENS] + counts[switching.JUMP]
    opened = min(counts[switching.OPENS] + 1, cliffs * Runs.shifts / (Runs.shifts + usual.jumps))

    def rate(now: float, count: float, prior: float) -> float:
        return now and (count + PRIOR_ROWS * prior) / (rows + PRIOR_ROWS)

    if runs.learned:
        again = (found.single[1:] @ found.single[:-1] + 5 * Runs.again) / (counts[switching.SINGLE] + 5)
        shifts = rate(runs.shifts, opened, Runs.shifts)
        stuck = rate(runs.stuck, counts[switching.STICKS] - found.deaths, Runs.stuck)
        runs = replace(runs, shifts=shifts, stuck=stuck, again=min(again, MOST_AGAIN), crowding=found.crowding)
    if not volatility.learned:
        return runs, volatility
    volatility = replace(volatility, jumps=rate(volatility.jumps, cliffs - opened * (not runs.states), usual.jumps))
    if volatility.varies:
        shares = found.regimes.sum(axis=0) + PRIOR_STRETCHES / usual.switching * usual.shares
        switches = min((found.switches + PRIOR_STRETCHES) / (rows + PRIOR_STRETCHES / usual.switching), 0.25)
        volatility = replace(volatility, shares=shares / shares.sum(), switching=switches)
    return runs, volatility


def _cost(volatility: Volatility, rows: int) -> float:
    """Schwarz's allowance for the regimes' shares and their rate, which were fitted."""
    stretches = rows * volatility.switching * volatility.shares
    return 0.5 * float(np.log1p(stretches / PRIOR_STRETCHES).sum()) + 2.0 * volatility.varies


def _within_reach(volatility: Volatility, attempt: Attempt) -> Volatility:
    """Without the regimes in which one step would cross the whole range of y."""
    assert isinstance(kernel := attempt.model.kernel, Additive) and (walk := kernel.walk)
    if not (volatility.varies and volatility.learned):
        return volatility
    step = walk.transitions(np.array([walk.step]))[0, [4, 7]].sum() / (2 * attempt.model.lam)
    problem = attempt.problem
    heights = problem.y[problem.readings.code == 0] if problem.readings else problem.y
    reach = max(REAL_JUMP * problem.spread, np.quantile(np.abs(heights[:: 1 + len(heights) // 5000]), 0.99))
    shares = volatility.shares * (np.maximum(LEVELS, 1) <= max(reach**2 / step, 9))
    return replace(volatility, shares=shares / shares.sum())


def _with_ripples(attempt: Attempt, chain: Chain) -> Attempt:
    """Ripples are small beside the spread of y, and beside the larger steps between good rows too."""
    model, problem, good = attempt.model, attempt.problem, ~attempt.flagged[chain.order]
    steps = np.abs(np.diff(problem.y[chain.order]))[good[1:] & good[:-1] & (chain.index[1:] >= 0)]
    larger = np.quantile(steps, 0.99) / problem.spread if len(steps) else 0.0
    assert problem.readings
    widths = problem.readings.width[:: 1 + len(good) // 2000]
    rounding = np.median(widths[widths < np.inf]) / problem.spread if np.any(widths < np.inf) else 0.0
    ripple = model.noise.spread * min(max(RIPPLE_SPREADS, rounding), max(RIPPLE_STEPS * larger, min(rounding, larger)))
    return replace(attempt, model=replace(model, noise=model.noise.replace(ripple=float(ripple))))


def with_regimes(model: Model, runs: Runs, volatility: Volatility) -> Model:
    assert isinstance(kernel := model.kernel, Additive)
    parts = [part.replace(volatility=volatility) if part is kernel.walk else part for part in kernel.parts]
    return replace(
        model,
        kernel=kernel.replace(parts=parts),
        noise=model.noise.replace(runs=runs, ripple=model.noise.ripple * volatility.varies),
    )


def look(
    attempt: Attempt, runs: Runs, volatility: Volatility, model: Model | None = None, bad: Array | None = None
) -> tuple[Filtered, float]:
    """One pass of the filter under an attempt's model, and the log evidence that it gives."""
    conditioned, model = attempt.conditioned, model or attempt.model
    assert isinstance(conditioned, StateSpaceConditioned) and conditioned.form.chain
    rest, unsure = conditioned.without_walk()
    variances = (model.noise.core_sd * attempt.scales) ** 2 + unsure * attempt.flagged
    problem = attempt.problem if bad is None else replace(attempt.problem, known=bad.astype(float))
    found = run_filter(problem, model, conditioned.form.chain, rest, variances, runs, volatility)
    hyperprior = attempt.hyperprior - _cost(volatility, len(rest))
    if runs.learned:
        hyperprior += found.shifts * (found.crowding - runs.crowding) + loudness_of(found.erratic)
        hyperprior += np.log(STATES) * bool(runs.states) + found.recurrence
    return found, float(found.logs.sum() + conditioned.occam + hyperprior)


def _rivals(found: Filtered, steps: Array, runs: Runs, volatility: Volatility) -> Iterator[tuple[Runs, Volatility]]:
    """Where runs are so many that their prior counts against them, the accounts that take them for the series' own: its
    shifts for states, its erratic spells for restless ones, and its dead runs for stops.

    ``steps`` are those between the readings.
    """
    if not runs.learned:
        return
    if volatility.learned and volatility.jumps and (runs.states or found.shifts * found.crowding < np.log(STATES)):
        cliffs = (found.kinds[:, switching.JUMP] + 2 * found.kinds[:, switching.OPENS])[1:] + 1e-12
        size = 0.0 if runs.states else float(np.quantile(np.abs(steps), 0.5, weights=cliffs, method="inverted_cdf"))
        jumps = cliffs.mean() if size else Volatility().jumps
        yield replace(runs, states=size, crowding=0.0), replace(volatility, jumps=jumps)
    if loudness_of(found.erratic) < np.log(STATES):
        yield replace(runs, erratic=0.0), volatility
    if found.recurrence < np.log(STATES):
        yield replace(runs, dead=0.0), volatility


def tracked(attempt: Attempt, runs: Runs, volatility: Volatility, rounds: int, tick: Callable[[], object]) -> Attempt:
    """Alternate the filter with a few passes of learning, until the evidence stops rising."""
    problem, before = attempt.problem, -np.inf
    assert isinstance(attempt.conditioned, StateSpaceConditioned) and (chain := attempt.conditioned.form.chain)
    walk = attempt.conditioned.kernel.walk
    assert walk
    for turn in range(rounds + 1):
        volatility = _within_reach(volatility, attempt)
        if volatility.varies and (volatility.learned or not attempt.model.noise.ripple):  # type: ignore[attr-defined]
            attempt = _with_ripples(attempt, chain)
        found, evidence = look(attempt, runs, volatility)
        for rival in _rivals(found, np.diff(problem.y[chain.order]), runs, volatility):
            if (other := look(attempt, *rival))[1] > evidence:
                (found, evidence), (runs, volatility) = other, rival
        last = turn == rounds or evidence < before + 0.5 + SETTLED * len(problem.y)
        bad = chain.unsorted(found.run + found.single > 0.5)
        given = look(attempt, NO_RUNS, volatility, bad=bad)[0] if volatility.varies else None
        events, model = replace(events_of(found, chain, volatility, given), along=walk.along), attempt.model
        events = events.only(~problem.readings.customary) if problem.readings else events
        cleared, before = attempt.flagged & ~bad, evidence
        weights = np.where(cleared, (model.noise.good_sd * attempt.scales) ** -2.0, attempt.weights)
        rippled = chain.unsorted((given or found).kinds[:, switching.RIPPLED] > 0.5)
        weights[bad | rippled] = ignored(problem, attempt.residual[bad | rippled])
        runs, volatility = _updated(found, runs, volatility)
        model, volatility, events = _centred(model, volatility, events)
        model, targets = with_regimes(model, runs, volatility), np.where(cleared | bad, problem.y, attempt.targets)
        effort = replace(BETWEEN, passes=1) if last else BETWEEN
        attempt = learn(problem, model, weights, effort, targets=targets, events=events, form=attempt.form, tick=tick)
        if last:
            break
    if not (volatility.varies or events.in_run.any() or events.jumped):
        return replace(attempt, converged=True)
    events = replace(events, log_probability=evidence - attempt.log_evidence)
    return replace(attempt, events=events, log_evidence=evidence, converged=True)
