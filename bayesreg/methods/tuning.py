"""Choosing a kernel's scales by the evidence of an unweighted squared loss."""

import numpy as np

from bayesreg.kernels import Kernel
from bayesreg.methods.climbing import climb
from bayesreg.methods.ridge import Centred, Features, Spectrum, spaced
from bayesreg.terms import Array

TUNING_ROWS = 800  # the kernel's scale is chosen on this many rows; more seldom change it by a rung
TAUS = np.logspace(1, -7, 33)  # as shares of the kernel's largest eigenvalue
LEAST_GAIN = 0.5  # in log probability: less is no reason to move
PROBES = (0, -2, -4)  # a kernel that is too wide to see a fine pattern sits on a plateau, so narrow ones are tried too


def tuned(kernel: Kernel, X: Array, targets: Array) -> Kernel:
    """Multiply each learned parameter in turn, over all its inputs alike, by the best power of two."""
    few = spaced(len(X), TUNING_ROWS)

    def cost(candidate: Kernel) -> float:
        return likeliest_tau(plain_spectrum(Features.of(candidate, X[few]).values, targets[few]))[0]

    for position in range(len(kernel.parameters())):
        values = [other.value for other in kernel.parameters()]

        def moved(rung: int, kernel: Kernel = kernel, values: list = values, at: int = position) -> Kernel:
            prior = kernel.parameters()[at].prior
            value = np.clip(values[at] * 2.0**rung, prior.lower, prior.upper)
            return kernel.with_values([*values[:at], value, *values[at + 1 :]])

        kernel = moved(climb(lambda rung: cost(moved(rung)), LEAST_GAIN, PROBES))
    return kernel


def plain_spectrum(features: Array, targets: Array) -> Spectrum:
    """With an intercept, and every row weighted alike."""
    return Spectrum.of(Centred.of(features, targets, np.ones(len(targets)), np.ones((len(targets), 1))))


def likeliest_tau(spectrum: Spectrum) -> tuple[float, float]:
    """−log evidence of the squared loss, and the τ that gives it."""
    taus = TAUS * max(spectrum.values[-1], 1e-12)
    surprises = np.sum([spectrum.surprise(taus, output) for output in range(spectrum.problem.y.shape[1])], axis=0)
    return float(surprises.min()), float(taus[surprises.argmin()])
