"""The variances that share out the error of a walk's one-step prediction: its drift, its bend, and both kinds of noise.

Where two can stand in for each other their logs lie on a narrow L, which NUTS alone crosses slowly.
"""

import math

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.posterior.scan import log_evidence
from bayesreg.terms import Array

STRIDE = 2.5  # the sd of a proposed change in the log ratio of two variances
SWAPS = 0.4  # of the moves, which instead make the two change places
RATES = (0.5, 3.0)  # sds of the log of the rate at which one is exchanged for the other


@compiled
def exchanged(
    logs: Array,
    prior: Array,
    tables: Array,
    variances: Array,
    steps: tuple[Array, Array, Array],
    tries: int,
    rng: np.random.Generator,
) -> Array:
    """Metropolis moves, each of which shares a weighted sum of two variances out anew.

    ``logs`` are the variances', and ``prior`` has the mean, the precision and the limits of each. The walk's table and
    the rows' noise variances are linear in them: ``tables`` and ``variances`` hold what a unit of each adds, and last
    the rest. ``steps`` are the chain's index and factors, and the values that the walk has to explain.
    """
    (index, factors, y), count, here = steps, len(logs), -math.inf
    for attempt in range(tries + 1):
        tried = logs.copy()
        if attempt:
            i = int(rng.random() * count)
            j = (i + 1 + int(rng.random() * (count - 1))) % count
            before = logs[i] - logs[j] + RATES[int(rng.random() < 0.5)] * rng.standard_normal()
            after = -before if rng.random() < SWAPS else before + STRIDE * rng.standard_normal()
            tried[j] += np.logaddexp(0.0, before) - np.logaddexp(0.0, after)
            tried[i] += after - before + tried[j] - logs[j]
            if not (prior[2, i] < tried[i] < prior[3, i] and prior[2, j] < tried[j] < prior[3, j]):
                continue
        table, noise = tables[count].copy(), variances[count].copy()
        for k in range(count):
            table += math.exp(tried[k]) * tables[k]
            noise += math.exp(tried[k]) * variances[k]
        there = log_evidence(table, index, factors, 1 / noise, y) - 0.5 * np.sum(prior[1] * (tried - prior[0]) ** 2)
        if not attempt or math.log(rng.random()) < there - here:
            logs, here = tried, there
    return logs
