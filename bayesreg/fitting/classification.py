"""Fitting a classifier to labels of which some are wrong.

Every choice is made by the probability of the held-out labels under the label model. A wrong label costs about −ln ε
whatever the fit, so it has no say.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.climbing import climb, tune_kernel
from bayesreg.fitting.losses import Loss, Squared, as_scores, signs
from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.fitting.ridge import Centred, Expansion, Features, Spectrum, spaced
from bayesreg.kernels import Kernel
from bayesreg.labels import LabelNoise
from bayesreg.terms import Array

TUNING_ROWS = 800  # the kernel's scale is chosen on this many rows; more seldom change it by a rung
JUDGING_FEATURES = (
    500  # the squared loss judges by this many leading eigenvectors; its penalty all but removes the rest
)
TAUS = np.logspace(0, -7, 15)  # as shares of the kernel's largest eigenvalue
TAU_RATIO = 4.0
LEAST_GAIN = 0.5  # in log probability: less is no reason to move
TOLERANCE = 0.05  # of a weight


@dataclass(frozen=True)
class Classified:
    function: Expansion
    intercept: Array
    tau: float
    rows: Reweighted
    solved: bool


def classify(
    X: Array, labels: Array, kernel: Kernel, loss: type[Loss], noise: LabelNoise, tau: float | None
) -> Classified:
    """Fit the bound ``kernel`` to the labels, to which ``noise`` is bound."""
    few, weights = spaced(len(X), TUNING_ROWS), np.ones(len(X))
    sampled = noise.replace(labels=labels[few])

    def cost(candidate: Kernel) -> float:
        return _best_squared(_spectrum(Features.of(candidate, X[few]).values, signs(labels)[few]), sampled)[0]

    features = Features.of(tune_kernel(kernel, cost, LEAST_GAIN), X)
    spectrum = _spectrum(features.values, signs(labels))
    rotated = features.values @ spectrum.vectors
    leading = np.ascontiguousarray(rotated[:, -JUDGING_FEATURES:])
    held = loss(leading if loss is Squared and tau is None else rotated, labels)

    def judged(solver: Loss, at: float, noise: LabelNoise, weights: Array) -> Reweighted:
        return reweight(lambda w: Residuals(solver.held_out(w, at)), noise, weights, tolerance=TOLERANCE)

    if tau is None:
        # The squared loss has exact leave-one-out scores at little cost, so it takes out most wrong labels first.
        start = _best_squared(spectrum, noise)[1]
        rows = judged(Squared(leading, labels), start, noise, weights)
        noise, weights = rows.noise, rows.verdict.weight
        start = max(start * loss.curvature, held.least_tau)

        def surprise(rung: int) -> float:
            at = start * TAU_RATIO**-rung
            return _surprise(noise, held.held_out(weights, at)) if at >= held.least_tau else np.inf

        tau = start * TAU_RATIO ** -climb(surprise, LEAST_GAIN)
    rows = judged(held, tau, noise, weights)
    final = loss(rotated, labels)
    coef, intercept = final.solve(rows.weights, tau)
    return Classified(features.expansion(spectrum.vectors @ coef), intercept, tau, rows, final.converged)


def _spectrum(features: Array, targets: Array) -> Spectrum:
    return Spectrum.of(Centred.of(features, targets, np.ones(len(targets)), np.ones((len(targets), 1))))


def _surprise(noise: LabelNoise, scores: Array) -> float:
    return -float(noise.learn(scores).judge(scores).log_density.sum())


def _best_squared(spectrum: Spectrum, noise: LabelNoise) -> tuple[float, float]:
    """The surprise of the held-out labels under the unweighted squared loss, and the τ that gives it.

    τ is that of the least squared error, which labels flipped at random raise alike for every fit.
    """
    problem, taus = spectrum.problem, TAUS * max(spectrum.values[-1], 1e-12)
    gains = 1 / (spectrum.values[:, None] + taus)
    residuals = np.stack([spectrum.left_out(gains, output) for output in range(problem.y.shape[1])], axis=1)
    best = np.argmin(np.sum(residuals**2, axis=(0, 1)))
    return _surprise(noise, as_scores(problem.y + problem.y_trend - residuals[:, :, best])), float(taus[best])
