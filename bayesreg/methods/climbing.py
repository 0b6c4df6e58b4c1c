"""Hill climbing on a ladder of values, for criteria that are costly, rough and have no gradient."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesreg.kernels import Kernel

MOST_RUNGS = 8  # either way from 0
PROBES = (0, -2, -4)  # a kernel that is too wide to see a fine pattern sits on a plateau, so narrow ones are tried too


def climb(cost: Callable[[int], float], least_gain: float = 0.0, starts: tuple[int, ...] = (0,)) -> int:
    """The rung at which ``cost`` stops falling by more than ``least_gain``, going from the best of ``starts``."""
    cost = cache(cost)
    best = start = min(starts, key=cost)
    for direction in (1, -1):
        while abs(best + direction) <= MOST_RUNGS and cost(best + direction) < cost(best) - least_gain:
            best += direction
        if best != start:
            break
    return best


def tune_kernel(kernel: Kernel, cost: Callable[[Kernel], float], least_gain: float, ratio: float = 2.0) -> Kernel:
    """Multiply each learned parameter in turn, over all its inputs alike, by the best power of ``ratio``."""
    for position in range(len(kernel.parameters())):
        values = [other.value for other in kernel.parameters()]

        def moved(rung: int, kernel: Kernel = kernel, values: list = values, at: int = position) -> Kernel:
            prior = kernel.parameters()[at].prior
            value = np.clip(values[at] * ratio**rung, prior.lower, prior.upper)
            return kernel.with_values([*values[:at], value, *values[at + 1 :]])

        kernel = moved(climb(lambda rung: cost(moved(rung)), least_gain, PROBES))
    return kernel
