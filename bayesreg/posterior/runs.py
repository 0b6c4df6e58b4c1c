"""Draws of the runs of faults: which rows are in one along time, and whether a clump in a table is shifted.

A row in a run has no say in the other moves.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesreg.fitting import tracking
from bayesreg.fitting.given import steady_walk
from bayesreg.fitting.result import Fit
from bayesreg.fitting.structure import kernel_of
from bayesreg.kernels import Additive, Holidays, Season
from bayesreg.kernels.additive import timed_walk
from bayesreg.linalg import switching
from bayesreg.linalg.chain import Chain
from bayesreg.linalg.lattice import Lattice, traced
from bayesreg.model.regimes import CLUMP, Runs, Volatility
from bayesreg.noise import Faults
from bayesreg.posterior.recorded import Recorded
from bayesreg.terms import Array

SHORT, DOUBT = 300, 0.05  # the rows, and the chance that the fit is wrong about a run, which call for frequent draws
NEGLIGIBLE = 0.01  # a row's chance of being in a run, below which a curve with no walk is sampled without runs

type RunDraw = Callable[[Array, Array, np.random.Generator], Array]
"""From the parameters and the curve to the rows that are in a run."""


@dataclass(frozen=True)
class Story:
    """One of the switching filter's explanations, in the chain's order."""

    kinds: Array
    regimes: Array
    jumps: Array

    @classmethod
    def drawn(cls, lattice: Lattice, rng: np.random.Generator) -> "Story":
        return cls(*traced(lattice, rng))

    @property
    def in_run(self) -> Array:
        return self.kinds >= switching.OPENS


def runs_of(fit: Fit) -> Runs | None:
    """The prior of the runs along time, if the fit allows any."""
    runs = fit.model.noise.runs if isinstance(fit.model.noise, Faults) else None
    return runs if isinstance(runs, Runs) and (runs.shifts or runs.stuck or runs.erratic) else None


def clump_of(fit: Fit) -> Array | None:
    """The rows of a table that may share a shift."""
    events = fit.events if isinstance(fit.model.noise, Faults) else None
    return events.in_run if events and events.along is None and events.in_run.any() else None


def clump_odds(fit: Fit) -> float:
    """The log probability of a clump's readings as one event, over the prior of their not being one."""
    assert fit.events
    return fit.events.log_probability - float(np.log1p(-CLUMP))


def walk_runs(fit: Fit) -> Runs | None:
    """The prior of the runs that the fit's own walk sees to."""
    return runs_of(fit) if timed_walk(fit.model.kernel) and fit.events and fit.events.chain else None


def period_of(fit: Fit) -> int:
    """The sweeps in which a walk's runs are drawn once. In a long series a pass of the filter costs a whole sweep."""
    chances = fit.events.run if fit.events else np.zeros(0)
    return 4 if len(chances) <= SHORT or np.any((chances > DOUBT) & (chances < 1 - DOUBT)) else 25


def has_runs(fit: Fit) -> bool:
    """Whether the draws have runs of faults."""
    if not (events := fit.events) or not isinstance(fit.model.noise, Faults):
        return False
    if timed_walk(fit.model.kernel):
        return walk_runs(fit) is not None
    return bool(events.run.max() >= NEGLIGIBLE)


def given_curve(fit: Fit, free: Recorded) -> RunDraw | None:
    """For a curve with no walk along time. ``free`` are the observations with no row in a run."""
    if timed_walk(fit.model.kernel) or not has_runs(fit):
        return None
    if (clump := clump_of(fit)) is not None:
        rows, odds = np.flatnonzero(clump), clump_odds(fit)
        return lambda x, f, rng: clump & (rng.random() < expit(odds - free.log_masses(x, f, rows).sum()))
    lattice, chain = _stand_in(fit)
    return lambda x, f, rng: chain.unsorted(Story.drawn(lattice, rng).in_run)


def _stand_in(fit: Fit) -> tuple[Lattice, Chain]:
    """As in the fit, the runs about a smooth curve are those that a steady walk in its place sees."""
    kernel, noise, along = fit.model.kernel, fit.model.noise, fit.events and fit.events.along
    assert isinstance(noise, Faults) and along
    blocks = kernel.blocks if isinstance(kernel, Additive) else []
    others = [part for part in blocks if isinstance(part, Season | Holidays) or not set(part.columns) <= set(along)]
    found = steady_walk(fit.problem, noise, along, others, lambda: None)
    walk, runs, chain = kernel_of(found).walk, found.model.noise.runs, found.form.chain  # type: ignore[attr-defined]
    assert walk and isinstance(walk.volatility, Volatility)
    return tracking.look(found, runs, walk.volatility)[0].lattice, chain
