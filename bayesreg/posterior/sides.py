"""Moves of the curve among negative examples, whose factor exp(−repulsion) is not Gaussian."""

from collections.abc import Callable

import numpy as np

from bayesreg.linalg.interface import Conditioned
from bayesreg.negative import Springs
from bayesreg.terms import Array

SLICES = 4


def log_tilt(springs: Springs, f: Array) -> float:
    """The log of the springs' factor. The examples are the last rows of f."""
    return -float(springs.repulsion(f[-len(springs.y) :]).sum())


def slide(springs: Springs, f: Array, free: Conditioned, rng: np.random.Generator) -> Array:
    """Elliptical slice sampling (Murray, Adams and MacKay 2010) about ``free``, the curve's law without the springs."""
    for _ in range(SLICES):
        now, other = f - free.mean, free.draw(rng) - free.mean
        floor = log_tilt(springs, f) + np.log(rng.random())
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while high - low > 1e-12:
            moved = free.mean + now * np.cos(angle) + other * np.sin(angle)
            if log_tilt(springs, moved) > floor:
                f = moved
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
    return f


def cross(
    springs: Springs, f: Array, mean: Array, response: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """A Metropolis move that mirrors the curve in one example, or in all that have its height.

    ``response(a)`` is f's covariance with a·f.
    """
    count, example = len(springs.y), rng.integers(len(springs.y))
    chosen = np.arange(count) == example if rng.random() < 0.5 else springs.y == springs.y[example]
    a = np.r_[np.zeros(len(f) - count), chosen / chosen.sum()]
    column = response(a)
    if not (variance := a @ column) > 0:
        return f
    moved = f + column * (2 * (springs.y[example] - a @ f) / variance)
    gaussian = 0.5 * ((a @ (f - mean)) ** 2 - (a @ (moved - mean)) ** 2) / variance
    return moved if np.log(rng.random()) < gaussian + log_tilt(springs, moved) - log_tilt(springs, f) else f
