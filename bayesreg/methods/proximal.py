"""Accelerated proximal gradient descent (FISTA), which restarts its momentum whenever that points uphill."""

from collections.abc import Callable

import numpy as np

from bayesreg.terms import Array

CHECK_EVERY = 10  # a test for convergence costs about as much as a step


def descend(
    step: Callable[[Array], Array], start: Array, done: Callable[[Array], bool], max_steps: int
) -> tuple[Array, bool]:
    """Repeat a proximal gradient ``step`` until ``done``. Returns the last point, and whether it was done."""
    point, ahead, momentum = start, start, 1.0
    for count in range(max_steps):
        if count % CHECK_EVERY == 0 and done(point):
            return point, True
        moved = step(ahead)
        change = moved - point
        if np.vdot(ahead - moved, change) > 0:
            momentum = 1.0
        following = 0.5 + (0.25 + momentum**2) ** 0.5
        point, ahead, momentum = moved, moved + (momentum - 1) / following * change, following
    return point, done(point)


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
