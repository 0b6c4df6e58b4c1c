"""Weighted trace-norm completion: minimise Σ w·(Z − x)² over the observed cells + τ‖Z‖_*.

This is soft-impute with three changes that leave its minimum where it is: momentum; a step that grows to suit the share
of cells observed; and, in place of a full SVD, one power step from the last singular vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from bayesreg.methods.completion.cells import Cells
from bayesreg.terms import Array

SPARE = 5  # directions followed beyond the rank, from which new components enter


@dataclass(frozen=True)
class LowRank:
    """Z = left · diag(singular) · rightᵀ."""

    left: Array
    singular: Array
    right: Array
    converged: bool = True

    @classmethod
    def of(cls, left: Array, right: Array) -> "LowRank":
        """The SVD of ``left @ right.T``."""
        (basis, a), (cobasis, b) = np.linalg.qr(left), np.linalg.qr(right)
        u, singular, vt = np.linalg.svd(a @ b.T, full_matrices=False)
        return cls(basis @ u, singular, cobasis @ vt.T)


def noise_edge(cells: Cells, pull: Array, random: np.random.RandomState) -> float:
    """The least τ that lets no component in, once random signs have made noise of the weighted residuals."""
    noise = cells.matrix(pull * random.choice([-1.0, 1.0], len(pull)))
    return 2 * float(randomized_svd(noise, 1, n_oversamples=3, n_iter=7, random_state=random)[1][0])


def solve_trace_norm(
    cells: Cells,
    values: Array,
    weights: Array,
    tau: float,
    start: LowRank,
    random: np.random.RandomState,
    max_rank: int,
    tolerance: float,
    max_steps: int,
) -> LowRank:
    """Descend from ``start`` until the proximal gradient is under ``tolerance``·τ/2."""
    safe = 1 / weights.max()
    step, momentum, cost = safe, 1.0, np.inf
    left, right = start.left * start.singular, start.right
    fitted = cells.product(left, right)
    last = (left, right, fitted)
    basis = right
    for count in range(max_steps):
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        push = (momentum - 1) / following
        ahead = np.hstack([(1 + push) * left, -push * last[0]]), np.hstack([right, last[1]])
        fitted_ahead = fitted + push * (fitted - last[2])
        pull = cells.matrix(weights * (values - fitted_ahead))
        basis = _widened(basis, right.shape[1], min(max_rank + SPARE, *cells.shape), random)
        last = (left, right, fitted)
        low, noisy = ahead[0] @ (ahead[1].T @ basis), pull @ basis
        while True:
            span = linalg.qr(low + step * noisy, mode="economic", check_finite=False)[0]
            image = ahead[1] @ (ahead[0].T @ span) + step * (pull.T @ span)
            basis, singular, turn = np.linalg.svd(image, full_matrices=False)
            singular = (singular - step * tau / 2)[singular > step * tau / 2][:max_rank]
            units, right = span @ turn[: len(singular)].T, basis[:, : len(singular)]
            left = units * singular
            fitted = cells.product(left, right)
            moved = _squared_distance(left, right, *ahead)
            if step <= safe or step * (weights @ (fitted - fitted_ahead) ** 2) <= moved:
                break
            step = max(step / 2, safe)
        # The first steps only find the leading directions, so standing still in them proves nothing.
        if count >= SPARE and np.sqrt(moved) <= tolerance * step * tau / 2:
            return LowRank(units, singular, right)
        before, cost = cost, weights @ (fitted - values) ** 2 + tau * singular.sum()
        momentum = following if cost <= before else 1.0
        step = min(1.1 * step, safe / cells.density)
    return LowRank(units, singular, right, converged=False)


def _widened(basis: Array, rank: int, limit: int, random: np.random.RandomState) -> Array:
    """``basis`` cut or padded to leave spare directions; twice as wide if it had none."""
    width = min(limit, rank + (SPARE if rank < basis.shape[1] else max(SPARE, rank)))
    return np.hstack([basis[:, :width], random.standard_normal((len(basis), max(width - basis.shape[1], 0)))])


def _squared_distance(left: Array, right: Array, other_left: Array, other_right: Array) -> float:
    """‖left·rightᵀ − other_left·other_rightᵀ‖², for an orthonormal ``right``, split so that little cancels."""
    along = other_right.T @ right
    across = other_right - right @ along.T
    outside = np.sum((other_left.T @ other_left) * (across.T @ across))
    return float(np.sum((left - other_left @ along) ** 2) + max(outside, 0.0))
