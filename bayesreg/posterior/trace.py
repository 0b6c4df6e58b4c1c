"""What a chain records."""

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
    def stacked(cls, traces: list["Trace"]) -> "Trace":
        def stack(parts: list[Any]) -> Any:
            if isinstance(parts[0], dict):
                return {name: stack([part[name] for part in parts]) for name in parts[0]}
            return np.array(parts)

        return cls(*(stack([getattr(trace, field.name) for trace in traces]) for field in fields(cls)))


class Recorder:
    def __init__(self, target: Target, tally: Tally, draws: int, stretch: int, rng: np.random.Generator) -> None:
        self.target, self.tally, self.stretch, self.rng = target, tally, stretch, rng
        kept, size = draws // stretch, target.size
        self.any_bad = bool(target.fit.model.noise.components()[2].any())
        self.trace = Trace(
            x=np.empty((draws, target.parameters.size)),
            count=np.empty(draws, dtype=np.int64),
            derived={},
            statistics=np.zeros((draws, len(STEPS), len(STATISTICS))),
            f=np.empty((kept, len(target.X))),
            along={},
            log_likelihood=np.empty((kept, size), dtype=np.float32),
            replicate=np.empty((kept, size)),
            proba=np.zeros((kept, size), dtype=np.float32),
            proba_squares=np.zeros(size),
        )

    def note(self, draw: int, stats: dict[str, dict[str, Any]]) -> None:
        """The statistics of one of the draw's sweeps. A divergence in any of them counts."""
        for step, own in stats.items():
            line = self.trace.statistics[draw, STEPS.index(step)]
            line[:] = [own["diverging"] or line[0], *(own[name] for name in list(STATISTICS.values())[1:])]

    def record(self, draw: int, state: Draw) -> None:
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
            trace.proba[slot] += proba / self.stretch
            trace.proba_squares[:] += proba**2 / (kept * self.stretch)
            if (draw + 1) % self.stretch == 0:
                trace.f[slot] = state.f
                trace.log_likelihood[slot] = state.observations.pointwise(state.x, f)
                trace.replicate[slot] = state.observations.replicate(state.x, f, self.rng)
                _keep(trace.along, state.along, slot, kept, np.float32)


def _keep(columns: dict[str, Array], values: dict[str, Any], line: int, lines: int, dtype: type) -> None:
    for name, value in values.items():
        if name not in columns:
            columns[name] = np.empty((lines, *np.shape(value)), dtype)
        columns[name][line] = value
