"""Penalties R(f) that select: each is a sum of norms, so it sets whole groups of values to exactly zero."""

from dataclasses import dataclass

import numpy as np

from bayesreg.terms import Array

__all__ = ["GroupNorm", "derivative_penalty", "total_variation"]


@dataclass(frozen=True)
class GroupNorm:
    """R(b) = Σ_g weight_g·‖b_g‖, over groups of a vector's entries or of a matrix's columns."""

    owners: Array
    """For each entry or column, the number of its group."""
    weights: Array
    """One for each group."""

    def __call__(self, values: Array) -> float:
        return float(self.weights @ self.norms(values))

    def norms(self, values: Array) -> Array:
        """‖b_g‖ for each group."""
        squares = values**2 if values.ndim == 1 else np.einsum("ij,ij->j", values, values)
        return np.sqrt(np.bincount(self.owners, squares, len(self.weights)))

    def project(self, values: Array, radius: float = 1.0) -> Array:
        """The nearest point at which no group's norm exceeds ``radius`` times its weight: the dual ball."""
        limits = radius * self.weights
        return values * (limits / np.maximum(self.norms(values), limits))[self.owners]

    def shrink(self, values: Array, amount: float) -> Array:
        """The proximal map: the b that minimises ½‖b − values‖² + amount·R(b)."""
        return values - self.project(values, amount)


def derivative_penalty(gradients: Array) -> float:
    """Σ_a ‖∂_a f‖_n, from f's gradient at each row: a root mean square for each input, summed over the inputs."""
    return float(np.sqrt(np.mean(np.square(gradients), axis=0)).sum())


def total_variation(gradients: Array) -> float:
    """The mean of ‖∇f‖ over the rows. It favours flat regions, where `derivative_penalty` favours unused inputs."""
    return float(np.linalg.norm(gradients, axis=1).mean())
