"""Weighted trace-norm completion: minimise Σ w·(Z − x)² over the observed cells + τ‖Z‖_*.

This is soft-impute with three changes that leave its minimum where it is: momentum; a step that grows to suit the share
of cells observed; and, in place of a full SVD, one power step from the last singular vectors.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.proximal import accelerated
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


@dataclass(frozen=True)
class _Point:
    """Z = left · rightᵀ on the way down. ``basis`` is ``right`` with spare directions, and ``fitted`` Z's cells."""

    left: Array
    right: Array
    basis: Array
    fitted: Array
    cost: float = np.inf
    slope: float = np.inf
    """The size of the proximal gradient that led here."""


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
    safe = step = 1 / weights.max()

    def pushed(point: _Point, last: _Point, push: float) -> tuple[_Point, bool]:
        nonlocal step
        ahead = np.hstack([(1 + push) * point.left, -push * last.left]), np.hstack([point.right, last.right])
        fitted_ahead = point.fitted + push * (point.fitted - last.fitted)
        pull = cells.matrix(weights * (values - fitted_ahead))
        basis = _widened(point.basis, point.right.shape[1], min(max_rank + SPARE, *cells.shape), random)
        low, noisy = ahead[0] @ (ahead[1].T @ basis), pull @ basis
        while True:
            span = linalg.qr(low + step * noisy, mode="economic", check_finite=False)[0]
            image = ahead[1] @ (ahead[0].T @ span) + step * (pull.T @ span)
            basis, singular, turn = np.linalg.svd(image, full_matrices=False)
            singular = (singular - step * tau / 2)[singular > step * tau / 2][:max_rank]
            left, right = span @ turn[: len(singular)].T * singular, basis[:, : len(singular)]
            fitted = cells.product(left, right)
            moved = _squared_distance(left, right, *ahead)
            if step <= safe or step * (weights @ (fitted - fitted_ahead) ** 2) <= moved:
                break
            step = max(step / 2, safe)
        cost, slope = weights @ (fitted - values) ** 2 + tau * singular.sum(), np.sqrt(moved) / step
        step = min(1.1 * step, safe / cells.density)
        return _Point(left, right, basis, fitted, cost, slope), cost > point.cost

    left = start.left * start.singular
    first = _Point(left, start.right, start.right, cells.product(left, start.right))
    for count, point in enumerate(islice(accelerated(pushed, first), max_steps + 1)):
        # The first steps only find the leading directions, so standing still in them proves nothing.
        if converged := count > SPARE and bool(point.slope <= tolerance * tau / 2):
            break
    singular = np.linalg.norm(point.left, axis=0)
    return LowRank(point.left / singular, singular, point.right, converged)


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
