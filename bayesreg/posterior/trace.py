"""What a chain records."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayesreg.noise import NoiseModel
from bayesreg.posterior.derived import Plane
from bayesreg.posterior.observations import Observations
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

STEPS = ("curve", "noise", "walk", "joint")  # of NUTS
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "tree_size",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class Draw:
    """One moment of a sweep, at which all of these belong together."""

    x: Array
    noise: NoiseModel
    f: Array
    observations: Observations
    bad: Array
    proba: Array
    along: dict[str, Array]
    """A walk's regimes and jumps, and the runs of faults, one entry a row."""


@dataclass(frozen=True)
class Tally:
    """What is needed to sum a draw up in the user's terms."""

    copies: Array
    """The number of the user's rows that each of the target's stands for."""
    plane: Plane | None


@dataclass(frozen=True)
class Trace:
    """One chain's, by draw; or, with a first axis more, all chains'."""

    x: Array
    count: Array
    """The number of outliers."""
    derived: dict[str, Array]
    statistics: Array
    """`STATISTICS`, for each of `STEPS`."""
    f: Array
    """This and the next three are kept for the last draw of each stretch of draws."""
    along: dict[str, Array]
    log_likelihood: Array
    replicate: Array
    proba: Array
    """P(outlier | draw), averaged over each stretch."""
    proba_squares: Array
    """Its mean square over all the stretches' draws."""

    @classmethod
    def stacked(cls, traces: Sequence["Trace"]) -> "Trace":
        def stack(parts: list[Any]) -> Any:
            if isinstance(parts[0], dict):
                return {name: stack([part[name] for part in parts]) for name in parts[0]}
            return np.array(parts)

        return cls(*(stack([getattr(trace, field.name) for trace in traces]) for field in fields(cls)))


class Recorder:
    """Fills a chain's trace, one draw after another."""

    def __init__(self, target: Target, tally: Tally, draws: int, stretch: int, rng: np.random.Generator) -> None:
        self.target, self.tally, self.draws, self.stretch, self.rng = target, tally, draws, stretch, rng
        self.any_bad = bool(target.fit.model.noise.components()[2].any())
        self.clear()

    def clear(self) -> None:
        draws, kept, size = self.draws, self.draws // self.stretch, self.target.size
        self.draw = self.summed = 0  # the next draw, and those that the present stretch has seen
        self.trace = Trace(
            x=np.empty((draws, self.target.parameters.size)),
            count=np.empty(draws, dtype=np.int64),
            derived={},
            statistics=np.zeros((draws, len(STEPS), len(STATISTICS))),
            f=np.empty((kept, len(self.target.X))),
            along={},
            log_likelihood=np.empty((kept, size), dtype=np.float32),
            replicate=np.empty((kept, size)),
            proba=np.zeros((kept, size), dtype=np.float32),
            proba_squares=np.zeros(size),
        )

    def halve(self) -> None:
        """Keep every second draw of a full trace, which leaves room for as many more."""
        trace, half, slots = self.trace, self.draws // 2, len(self.trace.f) // 2
        diverged = np.maximum.reduceat(trace.statistics[..., 0], 2 * np.arange(half))  # thinning must hide none
        if self.stretch > 1:
            trace.proba[1::2] = 0.5 * (trace.proba[1::2] + trace.proba[: 2 * slots : 2])
        by_draw = (trace.x, trace.count, trace.statistics, *trace.derived.values())
        for column in (*by_draw, trace.f, trace.log_likelihood, trace.replicate, trace.proba, *trace.along.values()):
            column[: len(column) // 2] = column[1::2]
        trace.statistics[:half, :, 0], trace.statistics[half:], trace.proba[slots:] = diverged, 0.0, 0.0
        trace.proba_squares[:] *= half / (len(trace.f) * self.stretch)
        self.draw, self.summed = half, 0

    def note(self, stats: dict[str, dict[str, Any]]) -> None:
        """The statistics of one of the draw's sweeps. A divergence in any of them counts."""
        for step, own in stats.items():
            line = self.trace.statistics[self.draw, STEPS.index(step)]
            line[:] = [own["diverging"] or line[0], *(own[name] for name in list(STATISTICS.values())[1:])]

    def record(self, state: Draw) -> None:
        draw, self.draw = self.draw, self.draw + 1
        target, trace, copies, kept = self.target, self.trace, self.tally.copies, len(self.trace.f)
        f, proba = state.f[: target.size], state.proba
        trace.x[draw], trace.count[draw] = state.x, copies @ state.bad
        derived: dict[str, Any] = {"noise_sd": state.noise.good_sd} if state.noise.learned else {}
        if self.any_bad:
            derived["outlier_share"] = copies @ proba / copies.sum()
        if self.tally.plane:
            coefficients = self.tally.plane(f)
            derived |= {"intercept": coefficients[0], "coef": coefficients[1:]}
        _keep(trace.derived, derived, draw, len(trace.x), float)
        if (slot := draw // self.stretch) < kept:
            self.summed += 1
            trace.proba[slot] += (proba - trace.proba[slot]) / self.summed
            trace.proba_squares[:] += proba**2 / (kept * self.stretch)
            if (draw + 1) % self.stretch == 0:
                trace.f[slot], self.summed = state.f, 0
                trace.log_likelihood[slot] = state.observations.pointwise(state.x, f)
                trace.replicate[slot] = state.observations.replicate(state.x, f, self.rng)
                _keep(trace.along, state.along, slot, kept, np.float32)


def _keep(columns: dict[str, Array], values: dict[str, Any], line: int, lines: int, dtype: type) -> None:
    for name, value in values.items():
        if name not in columns:
            columns[name] = np.empty((lines, *np.shape(value)), dtype)
        columns[name][line] = value
