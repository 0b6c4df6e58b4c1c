"""The variances that share out the error of a walk's one-step prediction: its drift, its bend, and both kinds of noise.

Where two can stand in for each other their logs lie on a narrow L, which NUTS alone crosses slowly.
"""

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.posterior.lanes import LANES, chosen, log_evidences
from bayesreg.terms import Array

STRIDES = (0.3, 2.0)  # the range of the spacing of the log ratios of two variances that are tried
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
    """Moves that each share a weighted sum of two variances out anew. Their log ratio is chosen among a stretch of a
    lattice through its present value, and that stretch's mirror image, in which the two change places.

    ``logs`` are the variances', and ``prior`` has the mean, the precision and the limits of each. The walk's table and
    the rows' noise variances are linear in them: along their last axes, ``tables`` and ``variances`` hold what a unit of
    each adds, and last the rest. ``steps`` are as in `log_evidences`.
    """
    count, half, logs = len(logs), LANES // 2, logs.copy()
    tried, sizes, priors = np.empty((LANES, count)), np.ones((count + 1, LANES)), np.empty(LANES)
    for _ in range(tries):
        i = int(rng.random() * count)
        j = (i + 1 + int(rng.random() * (count - 1))) % count
        before = logs[i] - logs[j] + RATES[int(rng.random() < 0.5)] * rng.standard_normal()
        stride, place = rng.uniform(STRIDES[0], STRIDES[1]), int(rng.random() * half)
        for k in range(LANES):
            after, priors[k] = (before + stride * ((place + k) % half - place)) * (1 if k < half else -1), 0.0
            change = np.logaddexp(0.0, before) - np.logaddexp(0.0, after)
            for own in range(count):
                log = logs[own] + (change + (after - before) if own == i else change if own == j else 0.0) * (k > 0)
                inside = k == 0 or log == logs[own] or prior[2, own] < log < prior[3, own]
                tried[k, own], sizes[own, k] = log, np.exp(log if inside else logs[own])
                priors[k] -= 0.5 * prior[1, own] * (log - prior[0, own]) ** 2 if inside else np.inf
        table = (tables.reshape(-1, count + 1) @ sizes).reshape(len(tables), -1, LANES)
        logs[:] = tried[chosen(priors + log_evidences(table, variances @ sizes, steps), rng)]
    return logs
