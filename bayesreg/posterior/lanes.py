"""A walk's evidence under many alternatives at once, and the choice among them.

Each step of a Kalman filter waits for the one before. Filters that run side by side, in the lanes of the processor's
vector instructions, fill that time: sixteen take less than twice as long as one.
"""

import math

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.posterior.scan import observed, predicted
from bayesreg.terms import Array

LANES = 16


@compiled
def log_evidences(tables: Array, variances: Array, steps: tuple[Array, Array, Array]) -> Array:
    """`scan.log_evidence` for up to `LANES` alternatives, along the last axis of the ``tables`` and of the rows' noise
    ``variances``. ``steps`` are the chain's index and factors, and the values that the walk has to explain."""
    (index, factors, y), count, common = steps, variances.shape[1], 0.0
    s = np.zeros((11, LANES))  # a belief, a sum and a product. In one array of a known shape, they cannot overlap
    s[10] = 1.0
    for t in range(len(y)):
        line, factor, target, extreme = index[t] if index[t] >= 0 else len(tables) - 1, factors[t], y[t], False
        for k in range(count):
            move = (tables[line, 0, k], tables[line, 1, k], tables[line, 2, k], tables[line, 3, k])
            added = (tables[line, 4, k], tables[line, 5, k], tables[line, 6, k], tables[line, 7, k])
            belief = s[0, k], s[1, k], s[2, k], (s[3, k], s[4, k], s[5, k], s[6, k], s[7, k], s[8, k])
            belief, precision, square = observed(predicted(belief, move + added, factor), 1 / variances[t, k], target)
            s[0, k], s[1, k], s[2, k], (s[3, k], s[4, k], s[5, k], s[6, k], s[7, k], s[8, k]) = belief
            s[9, k] += 1 - square  # the sums stay small, so that their differences keep their digits
            s[10, k] *= precision
            extreme |= (s[10, k] > 1e50) | (s[10, k] < 1e-50)
        if extreme:
            first = math.log(s[10, 0])
            for k in range(count):
                s[9, k], s[10, k] = s[9, k] + (math.log(s[10, k]) - first), 1.0
            common += first
    return 0.5 * (s[9, :count] + np.log(s[10, :count])) + 0.5 * (common - len(y))


@compiled
def chosen(logs: Array, rng: np.random.Generator) -> int:
    """One of some exchangeable alternatives with these log densities, of which the first is the present one.

    This is Liu's (1996) Metropolised Gibbs step, which leaves the present one more often than a direct draw would.
    """
    logs = np.where(np.isfinite(logs), logs, -np.inf)
    weights = np.exp(logs - logs.max())
    totals = np.cumsum(weights[1:])
    if not totals[-1] > 0:
        return 0
    other = 1 + min(np.searchsorted(totals, rng.random() * totals[-1], side="right"), len(totals) - 1)
    return other if rng.random() * (totals[-1] - weights[other] + weights[0]) < totals[-1] else 0
