"""One pass of the switching filter over a problem: what it is given, and the events that it finds."""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.sites import chances
from bayesreg.kernels import Additive
from bayesreg.linalg import switching
from bayesreg.linalg.chain import Chain
from bayesreg.linalg.lattice import Lattice, backward
from bayesreg.model.regimes import (
    CLIFF,
    LEAST_SHIFT,
    LEVELS,
    Runs,
    Volatility,
    crowding_of,
    recurrence_of,
)
from bayesreg.noise import Faults
from bayesreg.noise.faults import CODE, RIPPLE, SPIKE
from bayesreg.terms import Array

CLUMPED = 0.35  # usual gaps within which a row follows the last, in a clump
STATE_TAIL = 2.0  # the power at which the chance of a still longer state falls


@dataclass(frozen=True)
class Filtered:
    """A pass of the switching filter, in the chain's order."""

    logs: Array
    kinds: Array
    regimes: Array
    jumps: Array
    switches: float
    ratios: Array
    lattice: Lattice
    limited: Array
    """The rows that lie at a limit."""

    @property
    def deaths(self) -> float:
        """The expected number of runs that stick at a limit."""
        return float(self.kinds[self.limited, switching.STICKS].sum())

    @property
    def recurrence(self) -> float:
        stops = float(self.kinds[self.limited, switching.JUMP].sum())
        return recurrence_of(self.deaths, stops, self.stuck * self.limited)

    @property
    def shifted(self) -> Array:
        return self.kinds[:, switching.OPENS] + self.kinds[:, switching.SHIFTED]

    @property
    def shifts(self) -> float:
        return float(self.kinds[:, switching.OPENS].sum())

    @property
    def crowding(self) -> float:
        return crowding_of(self.shifts, self.shifted)

    @property
    def erratic(self) -> Array:
        return self.kinds[:, switching.SCATTERED]

    @property
    def run(self) -> Array:
        return self.kinds[:, switching.OPENS :].sum(axis=1)

    @property
    def stuck(self) -> Array:
        return self.kinds[:, switching.STICKS] + self.kinds[:, switching.STUCK]

    @property
    def single(self) -> Array:
        return self.kinds[:, switching.SINGLE]


def repeats_of(y: Array, first: Array, coded: Array) -> tuple[Array, Array]:
    """How many times in a row each reading has repeated its predecessor; and the chance that a good row would, judged
    by the table's other holds of that value, and of that length."""
    starts = np.flatnonzero(np.r_[True, y[1:] != y[:-1]] | first)
    lengths = np.diff(starts, append=len(y))
    values = np.unique(y[starts], return_inverse=True)[1]
    ties, rows = (np.bincount(values, own)[values] - own for own in (lengths - 1.0, 1.0 * lengths))
    overall = np.mean(lengths > 1)
    by_value = np.repeat(np.maximum((ties + 10 * overall) / (rows + 10), overall), lengths)
    repeats = np.arange(len(y)) - np.repeat(starts, lengths)
    # A value that is often held is a state, such as ice at 0 °C, and the lengths of states have a heavy tail.
    by_value = 1 - (1 - by_value) / (1 + repeats * (1 - by_value) * by_value**4 / STATE_TAIL)
    lasting = np.cumsum(np.bincount(lengths[~coded[starts]], minlength=lengths.max() + 2)[::-1])[::-1]
    others = np.maximum(lasting - 1, 0)
    by_length = (others[repeats + 1] + 3 * by_value) / (others[repeats] + 3)
    return repeats, np.where(coded, overall, np.maximum(by_value, by_length))


def cliff_of(noise: Faults, variances: Array) -> float:
    """The scale of a jump or a shift, where the narrowest good rows have these variances."""
    typical = np.median(variances[:: 1 + len(variances) // 500])
    return float(CLIFF * np.sqrt(typical * (1 + noise.blur / noise.core_sd**2)))


def run_filter(
    problem: Problem, model: Model, chain: Chain, rest: Array, variances: Array, runs: Runs, volatility: Volatility
) -> Filtered:
    """``rest`` is the curve less its walk, and ``variances`` are the narrowest good rows' about that."""
    noise, kernel = model.noise, model.kernel
    assert isinstance(noise, Faults) and isinstance(kernel, Additive) and kernel.walk and problem.readings
    noise = noise.replace(ripple=noise.ripple * volatility.varies)
    readings, order, shares = problem.readings, chain.order, noise.shares()
    bad = shares[SPIKE : CODE + 1] / shares[SPIKE : CODE + 1].sum()  # the filter does not tell slips from other faults
    wider = np.outer(noise.variance_ratios()[RIPPLE : SPIKE + 1], variances)
    columns = [readings.low - rest, readings.high - rest, readings.width, readings.flicker, variances, *wider]
    columns += [bad[1] * readings.wild + bad[2] * readings.code, chances(problem, noise)]
    repeats, hold = repeats_of(readings.y[order], chain.index < 0, readings.code[order] > 0)
    # A sensor that dies drops to its limit, so the first row of a hold there may be stuck too.
    limited = ((readings.width == np.inf) & ~readings.customary)[order]
    repeats += limited & (repeats + np.r_[repeats[1:], 0] > 0)
    resting = np.roll(limited & (repeats > 0), 1)  # the row before was in such a hold
    rows = np.column_stack([*(column[order] for column in columns), hold, rest[order], chain.steps < CLUMPED, resting])
    cliff = cliff_of(noise, variances)
    rates = [runs.shifts * np.exp(runs.crowding), runs.stuck, runs.again, runs.erratic, runs.dead, runs.states]
    rates += [volatility.jumps, volatility.switching, volatility.usual]
    least_shift = LEAST_SHIFT * problem.spread * volatility.varies
    # A shift lingers once it is this large. On a steep but steady trend that is far less than the spread of y.
    plain_shift = problem.spread if volatility.varies else min(problem.spread, 3 * cliff)
    logs, ratios, nodes, edges, ends, tracks = switching.forward(
        chain.table(kernel.walk, model.lam),
        chain.index,
        rows,
        repeats,
        tuple(map(float, [*rates, cliff, least_shift, plain_shift, problem.spread])),
        np.r_[shares[:SPIKE], bad[0], noise.variance_ratios()[:RIPPLE]],
        volatility.shares,
    )
    logs[-1] += np.log(switching.closed(tracks, len(rest)))
    lattice = Lattice(chain.index, nodes, edges, ends, tracks, float(volatility.switching), volatility.shares)
    return Filtered(logs, *backward(lattice), ratios, lattice, limited)


def events_of(found: Filtered, chain: Chain, volatility: Volatility, given: Filtered | None = None) -> Events:
    """``given`` is a second pass, told which rows are bad: its steps suit the rows that the smoother will trust."""
    steps = given or found
    # As for a row's weight: the one factor with which the step gives way as the mixture of regimes does.
    pulls = (steps.regimes + 1e-9 * volatility.shares) / (np.minimum(steps.ratios, 1e12)[:, None] + LEVELS)
    factors = np.where(found.run > 0.5, volatility.usual, pulls @ LEVELS / pulls.sum(axis=1))
    factors = volatility.across(factors, chain.steps)
    jumps = np.where(steps.kinds[:, switching.JUMP] > 0.2, steps.jumps, 0.0)
    loose = chain.loosened(np.where(chain.index < 0, 1.0, factors), jumps, volatility.usual)
    single = chain.unsorted(found.single) if volatility.varies else None
    return Events(
        chain.unsorted(found.shifted), chain.unsorted(found.stuck), chain.unsorted(found.erratic), single, loose
    )
