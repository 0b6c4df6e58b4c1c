"""Fitting a classifier to labels of which some are wrong.

The kernel is chosen by the evidence of the squared loss, to which labels flipped at random are only bounded noise.
τ is chosen by the probability of held-out labels under the label model, where a wrong label costs about −ln ε whatever
the fit. The labels are judged once, by the squared loss with all of them weighted alike. Judging them again without the
doubted ones would sharpen the border wherever classes overlap, and the fit would then confirm its own flags.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.kernels import Kernel
from bayesreg.labels import LabelNoise
from bayesreg.linalg.curve import chunks
from bayesreg.methods.classification.losses import Loss, Squared, signs
from bayesreg.methods.classification.verdicts import judged
from bayesreg.methods.climbing import climb
from bayesreg.methods.ridge import MAX_CENTRES, Expansion, Features, basis_of, kernel_ridge, spaced
from bayesreg.methods.tuning import LEAST_GAIN, likeliest_tau, plain_spectrum, tuned
from bayesreg.space import Space
from bayesreg.terms import Array

JUDGING_CENTRES = 1000  # the squared loss judges the labels by a function of this many rows,
JUDGING_FEATURES = 500  # and by this many of their leading eigenvectors: its penalty all but removes the rest
TAU_RATIO = 4.0
SPAN = 4.0  # spreads that the middle 99% of an input may cover
MOST_WIDENING = 3.0  # so that codes such as −9999 cannot flatten an input


@dataclass(frozen=True)
class Classified:
    function: Expansion
    intercept: Array
    tau: float
    noise: LabelNoise
    """Calibrated on ``scores``."""
    scores: Array
    """Each row's, from the weighted fit made without it."""
    proba: Array
    solved: bool


def classify(
    X: Array, labels: Array, kernel: Kernel, loss: type[Loss], noise: LabelNoise, tau: float | None
) -> Classified:
    """Fit the bound ``kernel`` to the labels, to which ``noise`` is bound."""
    kernel, squared = tuned(kernel, X, signs(labels)), loss is Squared
    sample = spaced(len(X), MAX_CENTRES)
    features = Features.of(kernel, X[sample], JUDGING_CENTRES if squared else MAX_CENTRES)
    spectrum = plain_spectrum(features.values, signs(labels)[sample])
    axes, centre = features.expansion(spectrum.vectors), spectrum.problem.feature_trend[0] @ spectrum.vectors
    many = len(X) > JUDGING_CENTRES

    def rotated(leading: int = 0, precision: type = float) -> Array:
        """All the rows' centred features along the ``leading`` eigenvectors, or along all of them."""
        part = replace(axes, coef=axes.coef[:, -leading:].copy())
        values: Array = np.empty((len(X), part.coef.shape[1]), precision)
        for rows in chunks(len(X), len(axes.centres)):
            values[rows] = part(X[rows]) - centre[-leading:]
        return values

    # Orthogonal columns lose few digits, so many rows are judged in single precision, which halves the time.
    rough = Squared(rotated(JUDGING_FEATURES, np.float32 if many else float), labels)
    start = likeliest_tau(spectrum)[1] * len(sample) / len(X)  # the prior on f fixes nτ
    eps, proba, weights = 0.0, np.zeros(len(X)), np.ones(len(X))
    if noise.rate > 0:
        plain, scores = _likeliest(rough, weights, noise, start)
        eps, proba, weights = judged(noise, scores, rough.variance(plain))
    held, fixed = rough if squared else loss(rotated(), labels), noise.replace(eps=eps, learned=())
    if tau is None:
        tau, scores = _likeliest(held, weights, fixed, max(start * loss.curvature, held.least_tau))
    else:
        scores = held.held_out(weights, tau)
    noise = fixed.learn(scores).replace(learned=noise.learned)
    if squared and many:
        # Pivoting saves time only for a kernel of low rank.
        knots = X[sample] if len(axes.centres) == JUDGING_CENTRES else basis_of(kernel, X).knots
        function, intercept = kernel_ridge(kernel, knots, X, signs(labels), weights, len(X) * tau)
        return Classified(function, intercept, tau, noise, scores, proba, True)
    final = loss(rotated(), labels) if squared else held
    coef, intercept = final.solve(weights, tau)
    function = replace(axes, coef=axes.coef @ coef)
    return Classified(function, intercept - centre @ coef, tau, noise, scores, proba, final.converged)


def _likeliest(loss: Loss, weights: Array, noise: LabelNoise, start: float) -> tuple[float, Array]:
    """The τ near ``start`` under which the held-out labels are most probable, and the scores that they get."""
    scores = {}

    def surprise(rung: int) -> float:
        if (tau := start * TAU_RATIO**-rung) < loss.least_tau:
            return np.inf
        found = scores[rung] = loss.held_out(weights, tau)
        return -float(noise.learn(found).judge(found).log_density.sum())

    best = climb(surprise, LEAST_GAIN)
    return start * TAU_RATIO**-best, scores[best]


def widened(space: Space) -> Space:
    """The space with a larger spread for each input with a long tail, which would else outweigh the others."""
    span = np.ptp(np.quantile(space.sample, [0.005, 0.995], axis=0), axis=0)
    unit = np.clip(span / SPAN, space.unit, MOST_WIDENING * space.unit)
    return replace(space, unit=unit, spreads=unit[np.searchsorted(space.owners, np.arange(len(space.names)))])
