"""A run of faults in a table: a clump of rows, far out in the inputs, that share one shift."""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.pilot import measurements
from bayesreg.fitting.problem import Problem
from bayesreg.model.recording import wild_mass
from bayesreg.model.regimes import CLIFF, CLUMP, levy
from bayesreg.terms import Array

LEAST_ROWS, MOST_SHARE = 3, 0.25
APART = 1.25  # how many times farther from the other rows' centre the nearest of a clump lies than the farthest of them


def detached(problem: Problem) -> Array | None:
    """The rows that empty space sets apart in one direction, unless they are replicates, which vouch for each other."""
    if problem.far is None or problem.far.sum() < LEAST_ROWS:
        return None
    U = measurements(problem.X, problem.space)
    U = (U - U[~problem.far].mean(axis=0)) / (U[~problem.far].std(axis=0) + 1e-9)
    reach = U @ np.median(U[problem.far], axis=0)
    ordered = np.sort(reach)[::-1][: int(MOST_SHARE * len(U)) + 1]
    if len(ordered) <= LEAST_ROWS:
        return None
    count = LEAST_ROWS + int(np.argmax(-np.diff(ordered)[LEAST_ROWS - 1 :]))
    rows, gap = reach >= ordered[count - 1], ordered[count - 1] - ordered[count]
    compact = gap > (APART - 1) * ordered[count] and np.subtract(*np.quantile(reach[rows], [0.75, 0.25])) < 2 * gap
    farthest = U[rows, np.argmax(np.abs(np.median(U[rows], axis=0)))]  # replicates need agree only in this input
    return rows if compact and len(np.unique(farthest)) > 0.5 * count else None


def with_clump(found: Attempt, rows: Array) -> Attempt | None:
    """An attempt without these ``rows``, with those that it finds far off as one event; None if they are few."""
    readings, noise = found.problem.readings, found.model.noise
    assert readings
    rows = rows & (np.abs(found.residual) > 3 * found.sds) & (readings.width > 0) & (readings.width < np.inf)
    rows &= found.problem.with_known(np.ones(len(rows))) == 1
    if rows.sum() < LEAST_ROWS:
        return None
    shift, sds = np.median(found.residual[rows]), np.broadcast_to(noise.good_sd * found.scales, len(rows))[rows]
    # The curve's own uncertainty out there is common to the clump, so the shift takes it in.
    scatter = (
        np.log(readings.width[rows] / (np.sqrt(2 * np.pi) * sds)) - 0.5 * ((found.residual[rows] - shift) / sds) ** 2
    )
    # The clump is a shift from the curve or, as when its inputs are what is wrong, an ordinary value of y.
    height = np.median(found.problem.y[rows]) / found.problem.spread
    density = levy(float(shift), CLIFF * float(np.median(sds))) + wild_mass(1.0, height, found.problem.spread)
    size = np.log(0.5 * density * np.sqrt(2 * np.pi / np.sum(sds**-2.0)) + 1e-300)
    none = np.zeros(len(rows))
    events = Events(rows + none, none, none, log_probability=float(np.log(CLUMP) + size + scatter.sum()))
    return replace(found, events=events)
