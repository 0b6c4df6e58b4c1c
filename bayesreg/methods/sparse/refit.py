"""The chosen line, through the rows that a pilot regression on the chosen variables finds good.

Given the evidence, the pilot bends or takes y on another scale, so that a row is not flagged for the line's own lack of
fit. Precisions are the best weights only if the truth is a line. Otherwise they fit the quiet rows and abandon the
rest, so the good rows are then weighted alike, which gives the best line for all of them.

If y piles up on a floor or a ceiling, the line may instead fit the values behind that limit, as a Tobit model does.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from bayesreg.estimators.regressor import RobustRegressor, is_plane
from bayesreg.kernels import Linear
from bayesreg.methods.sparse.lasso import LinearChoice
from bayesreg.methods.spectral.limits import expected
from bayesreg.methods.spectral.path import Judged
from bayesreg.methods.supervised import is_limited
from bayesreg.quiet import ignoring
from bayesreg.terms import Array

AGAINST_CURVE = 5.0  # prior log odds, since a line was asked for


@dataclass(frozen=True)
class Refined:
    choice: LinearChoice
    pilot: RobustRegressor
    weights: Array
    chosen_under: Array
    """The weights under which the variables were chosen."""
    latent: bool | None = None
    """Whether the line is of the values behind a limit on y, or of the readings. None if y has no limit."""


def refine(choice: LinearChoice) -> Refined:
    """Judge the rows again, and choose the variables again under the new weights."""
    pilot, first = _judged(choice)
    again = choice.problem.choose(first)
    pilot, weights = (pilot, first) if np.array_equal(again.support, choice.support) else _judged(again)
    refined = Refined(again, pilot, weights, first)
    return _at_a_limit(refined) if is_limited(pilot.fit_) else refined


def _at_a_limit(refined: Refined) -> Refined:
    """The line behind the limit, if that predicts each good reading from the others better than their own line does."""
    choice, pilot, direct = refined.choice, refined.pilot, replace(refined, latent=False)
    # On another scale of y the slopes would change their units, and under a varying level the mean extrapolates badly.
    if pilot.fit_.problem.response.name != "identity" or pilot.fit_.model.level is not None:
        return direct
    judged = Judged.of(pilot.fit_, pilot.positions_)
    behind = replace(choice, problem=replace(choice.problem, y=judged.y))
    latent = replace(refined, choice=behind, weights=judged.weights, latent=True)

    def error(line: Refined) -> float:
        left_out = line.choice.problem.y - line.choice.residuals(line.weights).residual
        means = expected(pilot, left_out, pilot_inputs(choice.problem.X, choice.columns), direct=not line.latent)
        return float(refined.weights @ (choice.problem.y - means) ** 2)

    return min(direct, latent, key=error)


def pilot_inputs(features: Array, chosen: Array) -> Array:
    return features[:, chosen] if chosen.any() else np.zeros((len(features), 1))


def _judged(choice: LinearChoice) -> tuple[RobustRegressor, Array]:
    """The pilot, and each row's weight in the line."""
    X, y = pilot_inputs(choice.problem.X, choice.columns), choice.problem.y
    with ignoring(ConvergenceWarning):  # the estimator passes them on
        line, curve = (RobustRegressor(kernel, progress=False).fit(X, y) for kernel in (Linear(), None))
    odds = AGAINST_CURVE + _for_wrong_inputs(line, X, y)
    pilot = curve if curve.fit_.log_evidence > line.fit_.log_evidence + odds else line
    fit, good = pilot.fit_, np.where(pilot.outliers_, 0.0, 1 - pilot.outlier_proba_)
    straight = is_plane(pilot.kernel_) and fit.problem.response.name == "identity" and not is_limited(fit)
    return pilot, good * fit.weights()[pilot.positions_] if straight else good


def _for_wrong_inputs(line: RobustRegressor, X: Array, y: Array) -> float:
    """What the line's log evidence gains if the k most extreme values of one input may be wrong, and their y good.

    The pilot knows only faults of y, so a curve that merely levels off out there would explain such rows better. The
    prior is even between no such fault and some, even among the inputs, and falls as 1/k.
    """
    fit, places = line.fit_, line.positions_
    assert fit.sites and fit.problem.readings
    # The evidence is of readings, each a step wide. It counts pasted copies once, and runs of faults apart.
    ratios = _without_an_input(X, y, ~line.outliers_)
    ratios += (np.log(fit.problem.readings.step) - fit.sites.log_density)[places, None]
    ratios *= (~fit.held / np.bincount(places))[places, None]
    extreme = np.argsort(-np.abs(X - np.median(X, axis=0)), axis=0)[: max(len(X) // 2, 1)]
    gains = np.cumsum(np.take_along_axis(ratios, extreme, axis=0), axis=0)
    # The other rows then hold fewer faults, so each good one pays less for not being among them.
    rest = len(X) - np.arange(1, len(gains) + 1)[:, None]
    faults = np.maximum(line.outlier_proba_.sum() - np.cumsum(line.outlier_proba_[extreme], axis=0), 0)
    eps = line.outlier_proba_.mean().clip(1e-12, 1 - 1e-12)
    gains += special.rel_entr(faults, rest * eps) + special.rel_entr(np.maximum(rest - faults, 0), rest * (1 - eps))
    prior = np.broadcast_to(1 / np.arange(1, len(gains) + 1)[:, None], gains.shape)
    return float(np.logaddexp(0.0, special.logsumexp(gains, b=prior / prior.sum())) - np.log(2))


def _without_an_input(X: Array, y: Array, good: Array) -> Array:
    """The log density of each y under the good rows' least-squares line, with each input in turn unknown."""
    X, y = X - X[good].mean(axis=0), y - y[good].mean()
    X = X / np.maximum(np.linalg.norm(X[good], axis=0), 1e-30)
    inverse = np.linalg.inv(X[good].T @ X[good] + 1e-10 * np.eye(X.shape[1]))
    coef = inverse @ X[good].T @ y[good]
    residual, step = y - X @ coef, coef / np.diag(inverse)
    sds = np.sqrt((residual[good] @ residual[good] + coef * step) / good.sum())
    return stats.norm.logpdf(residual[:, None] + X @ inverse * step, scale=np.maximum(sds, 1e-30))
