"""The priors along time: runs of faults, and a curve whose λ varies and whose springs can break."""

import math
from dataclasses import dataclass, field

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.terms import Array

LEVELS = 9.0 ** np.arange(-2, 9)  # of the variance that the curve gains in a step: its sd goes up in threes
LASTING = 0.5  # a run lasts at least n rows with probability n^−LASTING, so it may have any length
BRIEF, LINGERING = 20.0, 200.0  # rows: a shift of d spreads of y also fades at the rate 1/(BRIEF + LINGERING·d²)
WITHIN_SHIFT = 0.5  # the factor on a shift for each single fault in it, or many spikes would pass for the good rows
CLUMP = 0.2  # the chance that a clump of rows far out in the inputs shares a shift
CLIFF = 6.0  # the scale of a jump's or a shift's Lévy distribution, in sds of a one-step prediction
LEAST_SHIFT = 0.3  # spreads of y: the least scale of a shift in a restless series, whose own small cliffs come and go
RIPPLE_SPREADS, RIPPLE_STEPS = 0.03, 0.25  # a ripple's sd is the lesser of these shares of y's spread and larger steps
ERRATIC, LEAST_SPELL = 3.0, 8  # an erratic sensor's least sd, in cliffs, and the fewest rows for which it lasts
STATES = 0.05  # the chance that a series has states
BEYOND_STATES = 2.5  # the multiple of their cliffs at which a shift has half its usual rate
RECURRENCE, MOST_RECURRENCE, LOUD = 6.0, 30.0, 0.25  # see the functions below
REAL_JUMP = 3.0  # spreads of y beyond which a real jump is less likely than a fault's


@compiled
def levy(step: float, cliff: float) -> float:
    """The density of a jump or a shift: Lévy's distribution with this scale, on either side."""
    return 0.5 * math.sqrt(cliff / (math.pi * abs(step))) / abs(step) * math.exp(-cliff / abs(step))


@dataclass(frozen=True)
class Runs:
    """The chance, in each row, that a run of faults begins.

    In a *shift* the readings leave the curve by a cliff. They come back by the opposite cliff or, if they were far off,
    to wherever the curve has got to meanwhile. A *stuck* sensor repeats its last reading. An *erratic* one scatters
    its readings far about the curve, independently. And a single fault is followed by another with the probability
    ``again``.
    """

    shifts: float = 2e-3
    stuck: float = 3e-4
    again: float = 0.1
    erratic: float = 1e-4
    dead: float = 3e-4
    """That of sticking at a floor or a ceiling. It is never learned, or such runs could stand in for a schedule."""
    states: float = 0.0
    """The usual size of the cliffs by which the series goes to and fro, as when a pump goes on and off; 0 if
    it has none. Only a much larger cliff is then likely to be a shift."""
    crowding: float = 0.0
    """The log of a factor on ``shifts``: each one's part of `crowding_of`, as a filter needs a rate for each row."""
    learned: bool = True


def crowding_of(shifts: float, shifted: Array) -> float:
    """The log prior of each of so many shifts, where they fill these rows: a sensor seldom fails and recovers again and
    again for much of its time."""
    return min(RECURRENCE * max(shifts - 1, 0.0), MOST_RECURRENCE) * math.log1p(1e-9 - shifted.mean())


def recurrence_of(deaths: float, stops: float, dead: Array) -> float:
    """The log prior of so many dead runs, which fill these rows, beside so many real jumps to a limit: a machine that
    often stops is off."""
    return deaths * (crowding_of(deaths, dead) - RECURRENCE * math.log(max(deaths + stops, 1.0)))


def loudness_of(erratic: Array) -> float:
    """The log prior of so many erratic rows: noise that fills much of a series is its own."""
    return float(-erratic.sum() * (erratic.mean() / LOUD) ** 2)


NO_RUNS = Runs(0.0, 0.0, 0.0, 0.0, 0.0, learned=False)


@dataclass(frozen=True)
class Volatility:
    """Stochastic volatility: the curve's variance per step is multiplied by one of `LEVELS`.

    In each step the factor is drawn afresh from ``shares`` with the probability ``switching``. With the probability
    ``jumps`` the level breaks, and jumps for good.
    """

    shares: Array = field(
        default_factory=lambda: np.array([0.04, 0.15, 0.6, 0.15, 0.036, 0.012, 0.005, 0.003, 0.002, 0.001, 0.001])
    )
    switching: float = 0.04
    jumps: float = 1e-3
    learned: bool = True

    @classmethod
    def steady(cls, jumps: float) -> "Volatility":
        """One λ."""
        return cls((LEVELS == 1).astype(float), 0.0, jumps)

    @property
    def varies(self) -> bool:
        return self.switching > 0

    @property
    def usual(self) -> float:
        """The factor for a forecast: the one that is exceeded a quarter of the time. The mean is that of the storms."""
        if not self.varies:
            return 1.0
        return float(np.exp(np.interp(0.75, np.cumsum(self.shares) - self.shares / 2, np.log(LEVELS))))

    def across(self, factors: Array, steps: Array) -> Array:
        """The factors for gaps of so many ``steps``, given those that the readings at their ends suggest.

        A regime lasts through only part of a long gap, so ends that happen to be close do not make all of it calm.
        """
        if not self.varies:
            return factors
        steps = np.maximum(steps, 1.0)
        lasting = (1 - (1 - self.switching) ** steps) / (self.switching * steps)
        return factors + (1 - lasting) * np.maximum(self.usual - factors, 0.0)
