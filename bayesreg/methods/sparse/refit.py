"""The chosen line, through the rows that a pilot regression on the chosen variables finds good.

Given the evidence, the pilot bends or takes y on another scale, so that a row is not flagged for the line's own lack of
fit. Precisions are the best weights only if the truth is a line. Otherwise they fit the quiet rows and abandon the
rest, so the good rows are then weighted alike, which gives the best line for all of them.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesreg.estimators.regressor import RobustRegressor, is_plane
from bayesreg.kernels import Linear
from bayesreg.methods.sparse.lasso import LinearChoice
from bayesreg.methods.supervised import is_limited
from bayesreg.quiet import ignoring
from bayesreg.terms import Array

AGAINST_CURVE = 5.0  # prior log odds, since a line was asked for
AGAINST_REACH = 1.0  # more for each far row that only the curve trusts: it can bend to a few rows with wrong inputs
FEW_REACHED = 5  # beyond this many, they are no likelier to be wrong than to be a bend


@dataclass(frozen=True)
class Refined:
    choice: LinearChoice
    pilot: RobustRegressor
    weights: Array
    chosen_under: Array
    """The weights under which the variables were chosen."""


def refine(choice: LinearChoice) -> Refined:
    """Judge the rows again, and choose the variables again under the new weights."""
    pilot, first = _judged(choice)
    again = choice.problem.choose(first)
    pilot, weights = (pilot, first) if np.array_equal(again.support, choice.support) else _judged(again)
    return Refined(again, pilot, weights, first)


def pilot_inputs(features: Array, chosen: Array) -> Array:
    return features[:, chosen] if chosen.any() else np.zeros((len(features), 1))


def _judged(choice: LinearChoice) -> tuple[RobustRegressor, Array]:
    """The pilot, and each row's weight in the line."""
    X, y = pilot_inputs(choice.problem.X, choice.columns), choice.problem.y
    with ignoring(ConvergenceWarning):  # the estimator passes them on
        line, curve = (RobustRegressor(kernel, progress=False).fit(X, y) for kernel in (Linear(), None))
    assert line.fit_.problem.far is not None
    reached = line.fit_.problem.far[line.positions_] & line.outliers_ & ~curve.outliers_
    odds = AGAINST_CURVE + AGAINST_REACH * min(int(reached.sum()), FEW_REACHED)
    pilot = curve if curve.fit_.log_evidence > line.fit_.log_evidence + odds else line
    fit, good = pilot.fit_, np.where(pilot.outliers_, 0.0, 1 - pilot.outlier_proba_)
    straight = is_plane(pilot.kernel_) and fit.problem.response.name == "identity" and not is_limited(fit)
    return pilot, good * fit.weights()[pilot.positions_] if straight else good
