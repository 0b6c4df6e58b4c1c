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


def cross(springs: Springs, f: Array, mean: Array, response: Callable[[int], Array], rng: np.random.Generator) -> Array:
    """A Metropolis move that mirrors the curve in one example. ``response(row)`` is f's covariance with that row."""
    example = int(rng.integers(len(springs.y)))
    row = len(f) - len(springs.y) + example
    column = response(row)
    if not column[row] > 0:
        return f
    moved = f + column * (2 * (springs.y[example] - f[row]) / column[row])
    gaussian = 0.5 * ((f[row] - mean[row]) ** 2 - (moved[row] - mean[row]) ** 2) / column[row]
    return moved if np.log(rng.random()) < gaussian + log_tilt(springs, moved) - log_tilt(springs, f) else f
