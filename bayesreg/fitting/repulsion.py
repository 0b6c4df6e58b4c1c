"""Where the curve comes to rest among negative examples, and on which side of each."""

import numpy as np
from scipy import optimize

from bayesreg.negative import Springs
from bayesreg.terms import Array

TOGETHER = 0.6  # the correlation above which two examples change sides together
MAX_FLIPS = 40
PRESSED = 1.5  # margins within which a spring still pushes
SCATTERED_STARTS = 24  # for tangles that no single flip undoes
SCATTERED_UP_TO = 200  # examples; with more, such starts are slow and hardly ever win


def settle(springs: Springs, mean: Array, covariance: Array, forces: Array) -> Array:
    """The springs' forces at the lowest minimum of ½(f − mean)ᵀ·covariance⁻¹·(f − mean) + Σ repulsion(f).

    Given earlier ``forces``, the curve keeps their sides. With none, each cluster of examples is tried on both sides.
    """
    sizes, directions = np.linalg.eigh(covariance)
    kept = sizes > 1e-12 * sizes[-1]
    if not kept.any():
        return springs.force(mean)
    root = directions[:, kept] * np.sqrt(sizes[kept])

    def energy(u: Array) -> tuple[float, Array]:
        f = mean + root @ u
        return 0.5 * u @ u + springs.repulsion(f).sum(), u - springs.force(f) @ root

    def descend(u: Array) -> tuple[float, Array]:
        result = optimize.minimize(energy, u, jac=True, method="L-BFGS-B", options={"ftol": 1e-15, "gtol": 1e-9})
        return result.fun, mean + root @ result.x

    def towards(f: Array, moved: Array, side: float) -> Array:
        """The cheapest curve that puts the ``moved`` examples just past their margins, and the pressed ones as in f."""
        held = moved | (np.abs(f - springs.y) < PRESSED * springs.margin)
        target = np.where(moved, springs.y + 1.2 * side * springs.margin, f)
        loadings = root[held] / (0.1 * springs.margin[held, None])
        gaps = (target - mean)[held] / (0.1 * springs.margin[held])
        return np.linalg.solve(loadings.T @ loadings + np.eye(kept.sum()), gaps @ loadings)

    if len(forces):
        return springs.force(descend(forces @ root)[1])
    near = np.abs(mean - springs.y) < PRESSED * springs.margin
    starts = [np.zeros(kept.sum()), towards(mean, near, 1.0), towards(mean, near, -1.0)]
    if 2 < len(mean) <= SCATTERED_UP_TO and near.any():
        starts += list(1.5 * np.random.default_rng(0).normal(size=(SCATTERED_STARTS, len(mean))) @ directions[:, kept])
    lowest, f = min((descend(start) for start in starts), key=lambda result: result[0])
    sd = np.sqrt(np.maximum(np.diagonal(covariance), 1e-300))
    tried = np.zeros(len(mean), dtype=bool)
    for _ in range(MAX_FLIPS):
        pressed = np.abs(f - springs.y) < PRESSED * springs.margin
        if not np.any(pressed & ~tried):
            break
        one = np.argmax(pressed & ~tried)
        alike = np.abs(springs.y - springs.y[one]) < springs.margin[one]
        cluster = alike & (covariance[one] / (sd * sd[one]) > TOGETHER)
        tried |= cluster
        tried[one] = True
        for value, other in [descend(towards(f, cluster, side)) for side in (1.0, -1.0)]:
            if value < lowest - 1e-9:
                lowest, f, tried = value, other, tried & (np.abs(other - f) < springs.margin) | cluster
    return springs.force(f)
