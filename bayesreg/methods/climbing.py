"""Hill climbing on a ladder of values, for criteria that are costly, rough and have no gradient."""

from collections.abc import Callable
from functools import cache

MOST_RUNGS = 8  # either way from 0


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
