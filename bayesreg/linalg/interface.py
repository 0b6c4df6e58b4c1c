"""The one interface to the linear algebra: a Gaussian prior on f, conditioned on rows with given weights."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.linalg import LinAlgError, lapack

from bayesreg.kernels import Kernel
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve
from bayesreg.terms import Array


class Conditioned(Protocol):
    """f ~ GP(trend, G/(2λ)) with a flat prior on the trend, given y_i ~ Normal(f(x_i), 1/weight_i)."""

    @property
    def mean(self) -> Array:
        """E f(x_i)."""

    @property
    def log_evidence(self) -> float:
        """log p(y), with f integrated out."""

    @property
    def penalty(self) -> float:
        """λ‖Pf‖² at the mean."""

    def left_out(self) -> tuple[Array, Array]:
        """Each row's residual from the curve fitted without it, and that curve's variance there."""

    def score(self) -> tuple[Array, Array]:
        """The gradient of `log_evidence` in log λ and the logs of the kernel's parameters, and its information matrix.

        The latter is the mean of the observed and the expected information, which needs no second derivatives.
        """

    def covariance_at(self, X: Array) -> Array:
        """The covariance of f between some of the form's rows."""

    def draw(self, rng: np.random.Generator) -> Array:
        """One draw of f at the form's rows."""

    def curve(self) -> Curve | AdditiveCurve:
        """f at any input."""


class Form(Protocol):
    """A way of representing f at fixed rows."""

    name: str
    resolved: bool
    """False where a limit on the basis left it coarser than the kernel needs."""

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> Conditioned: ...

    def suits(self, kernel: Kernel, lam: float, noise_variance: float) -> bool:
        """Whether the form is still accurate, now that the parameters have moved."""


def cholesky(matrix: Array) -> Array:
    """The lower factor of a symmetric matrix, which is overwritten. SciPy's checks cost more than a small factor."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise LinAlgError("The covariance matrix is not positive definite.")
    return factor


def inverted(factor: Array) -> Array:
    """The inverse of a lower triangular matrix."""
    return lapack.dtrtri(factor, lower=True)[0] if factor.size else factor


def with_nugget(G: Array, nugget: float) -> Array:
    """A copy of G whose diagonal is larger by this share, which keeps a smooth kernel's matrix positive definite."""
    out = G.copy()
    diagonal = np.diagonal(G)
    out.flat[:: len(G) + 1] += nugget * (diagonal + diagonal.mean() * 1e-3 + 1e-200) if len(G) else 0.0
    return out


def covariance_derivatives(kernel: Kernel, A: Array, G: Array, nugget: float) -> Iterator[Array]:
    """2λ times the derivatives of the covariance G/(2λ), in the order of `Conditioned.score`."""
    yield -with_nugget(G, nugget)
    yield from kernel.derivatives(A, G)
