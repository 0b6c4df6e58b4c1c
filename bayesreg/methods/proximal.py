"""Accelerated proximal gradient descent (FISTA)."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from bayesreg.terms import Array

CHECK_EVERY = 10  # a test for convergence costs about as much as a step


def accelerated[T](step: Callable[[T, T, float], tuple[T, bool]], start: T) -> Iterator[T]:
    """The start, and then each point in turn.

    ``step(point, last, push)`` takes a proximal gradient step from point + push·(point − last). It returns the new
    point, and whether to restart the momentum.
    """
    point, last, count = start, start, 0
    while True:
        yield point
        moved, restart = step(point, last, max(count - 1, 0) / (count + 2))
        point, last, count = moved, point, 1 if restart else count + 1


def iterates(step: Callable[[Array], Array], start: Array, *, restarts: bool = True) -> Iterator[Array]:
    """The same for arrays, given the plain step. The momentum restarts whenever it points uphill."""

    def pushed(point: Array, last: Array, push: float) -> tuple[Array, bool]:
        ahead = point - last
        ahead *= push
        ahead += point
        moved = step(ahead)
        return moved, restarts and bool(np.vdot(ahead - moved, moved - point) > 0)

    return accelerated(pushed, start)


def descend(
    step: Callable[[Array], Array], start: Array, done: Callable[[Array], bool], max_steps: int
) -> tuple[Array, bool]:
    """Repeat a proximal gradient ``step`` until ``done``. Returns the last point, and whether it was done."""
    for point in islice(iterates(step, start), 0, max_steps + 1, CHECK_EVERY):
        if done(point):
            return point, True
    return point, False


def largest_eigenvalue(apply: Callable[[Array], Array], start: Array, steps: int = 15) -> float:
    """A safe step's inverse: a little over the top eigenvalue of a symmetric, positive map, by power iteration."""
    vector, size = start / np.linalg.norm(start), 0.0
    for _ in range(steps):
        vector = apply(vector)
        size = float(np.linalg.norm(vector))
        if size == 0:
            break
        vector /= size
    return 1.1 * size
