"""A finished regression: what predictions, the posterior, reports and saved files all read."""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.sites import ignored
from bayesreg.fitting.verdicts import Departures
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve, chunks
from bayesreg.model.likelihood import Sites
from bayesreg.noise import NoiseModel
from bayesreg.terms import Array


@dataclass(frozen=True)
class Fit:
    """Its rows are the problem's, and heights are on the response's scale, measured from the problem's offset."""

    problem: Problem
    model: Model
    curve: Curve | AdditiveCurve
    fitted: Array
    scales: Array | float
    """The factor on each row's noise sd."""
    proba: Array
    variance_factor: float
    """On the curve's variance, for the uncertainty of the weights and of the learned values."""
    forces: Array
    """−dH/df at each negative example."""
    energy: float
    """H."""
    log_evidence: float
    form: str
    resolved: bool
    converged: bool
    rivals: tuple[Array, ...]
    """The rows that are flagged in each mode that the search found to be of comparable probability."""
    sites: Sites | None = None
    """Under `Faults`: each row's site, and the probability of each kind of row."""
    events: Events | None = None
    freedom: float = np.inf
    """The residual degrees of freedom, with which the noise level is known."""
    checked: Departures | None = None
    """The departures that a person has checked, if any was real: new rows of their like are cleared too."""

    def weights(self) -> Array:
        """The precision with which each row pulls on the curve, towards its entry of `targets`."""
        if self.sites:
            return self.sites.weight
        residual = self.problem.y - self.fitted
        weights = descent_weights(self.model.noise, residual, self.scales)
        aside = self.held
        weights[aside] = ignored(self.problem, residual[aside])
        return weights

    @property
    def held(self) -> Array:
        """The rows that the fit takes for bad whatever its curve: those in runs, and those known to be bad."""
        held = np.zeros(len(self.proba), dtype=bool) if self.problem.known is None else self.problem.known == 1
        return held | self.events.in_run if self.events else held

    @property
    def targets(self) -> Array:
        return self.sites.target if self.sites else self.problem.y


def descent_weights(noise: NoiseModel, residual: Array, scales: Array | float) -> Array:
    """V′(x)/x at the fitted residuals x. With them each solve lowers H, and a fixed point is stationary."""
    x = residual / scales
    return np.concatenate([noise.weight(x[rows]) for rows in chunks(len(x), 64)]) / scales**2
