"""Fitting a classifier to labels of which some are wrong.

The kernel is chosen by the evidence of the squared loss, to which labels flipped at random are only bounded noise.
τ is chosen by the probability of held-out labels under the label model, where a wrong label costs about −ln ε whatever
the fit. Where classes overlap, leaving out one side of the overlap sharpens the fit, which then confirms those flags.
So a learned ε must also predict the held-out labels better than one under which hardly any is wrong.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.kernels import Kernel
from bayesreg.labels import LabelNoise
from bayesreg.linalg.curve import chunks
from bayesreg.methods.classification.losses import Loss, Squared, signs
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
FIRST_PASSES = 3  # that judge the labels before τ is chosen: the clearly wrong ones are out by then
FEW_WRONG = 0.5  # the wrong labels to expect in a table that was labelled with care
AGAINST_EPS = 1.5  # in log probability: Akaike's 1, and more since a held-out label has swayed its neighbours' weights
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

    def rough() -> Loss:
        # Orthogonal columns lose few digits, so many rows are judged in single precision, which halves the time.
        return Squared(rotated(JUDGING_FEATURES, np.float32 if many else float), labels)

    held = rough() if squared and tau is None else loss(rotated(), labels)

    def judged(solver: Loss, at: float, noise: LabelNoise, weights: Array, passes: int = 100) -> Reweighted:
        return reweight(
            lambda w: Residuals(solver.held_out(w, at)), noise, weights, tolerance=TOLERANCE, max_passes=passes
        )

    def under(noise: LabelNoise, tau: float | None) -> tuple[float, Reweighted]:
        weights = np.ones(len(X))
        if tau is None:
            # The squared loss has exact leave-one-out scores at little cost, so it takes out most wrong labels first.
            start = likeliest_tau(spectrum)[1] * len(sample) / len(X)  # the prior on f fixes nτ
            rows = judged(held if squared else rough(), start, noise, weights, FIRST_PASSES)
            noise, weights = rows.noise, rows.verdict.weight
            start = max(start * loss.curvature, held.least_tau)

            def surprise(rung: int) -> float:
                at = start * TAU_RATIO**-rung
                return _surprise(noise, held.held_out(weights, at)) if at >= held.least_tau else np.inf

            tau = start * TAU_RATIO ** -climb(surprise, LEAST_GAIN)
        return tau, judged(held, tau, noise, weights)

    fits = [under(noise, tau)]
    if noise.learned and np.any(fits[0][1].verdict.proba > 0.5):
        fits.append(under(LabelNoise(FEW_WRONG / len(X)).bind(labels), tau))
    tau, rows = max(fits, key=lambda fit: fit[1].verdict.log_density.sum() - AGAINST_EPS * len(fit[1].noise.learned))
    if squared and many:
        # Pivoting saves time only for a kernel of low rank.
        knots = X[sample] if len(axes.centres) == JUDGING_CENTRES else basis_of(kernel, X).knots
        function, intercept = kernel_ridge(kernel, knots, X, signs(labels), rows.weights, len(X) * tau)
        return Classified(function, intercept, tau, rows, True)
    final = loss(rotated(), labels) if squared else held
    coef, intercept = final.solve(rows.weights, tau)
    return Classified(replace(axes, coef=axes.coef @ coef), intercept - centre @ coef, tau, rows, final.converged)


def _surprise(noise: LabelNoise, scores: Array) -> float:
    return -float(noise.learn(scores).judge(scores).log_density.sum())


def widened(space: Space) -> Space:
    """The space with a larger spread for each input with a long tail, which would else outweigh the others."""
    span = np.ptp(np.quantile(space.sample, [0.005, 0.995], axis=0), axis=0)
    unit = np.clip(span / SPAN, space.unit, MOST_WIDENING * space.unit)
    return replace(space, unit=unit, spreads=unit[np.searchsorted(space.owners, np.arange(len(space.names)))])
