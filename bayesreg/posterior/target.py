"""The posterior that a fit defines: its rows, its parameters, and the forms that can hold its curve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.model import Model
from bayesreg.fitting.newton import noise_variance
from bayesreg.fitting.result import Fit
from bayesreg.linalg.forms import choose_form
from bayesreg.linalg.interface import Conditioned
from bayesreg.noise import ContinuousNoise
from bayesreg.posterior.betas import NoiseLikelihood, draw_betas
from bayesreg.posterior.parameters import Parameters
from bayesreg.terms import Array, Prior

SLACK = 1e-10  # the weight of a negative example's row when it only holds a place, as a share of 1/spread²
PINNED = 1e-3  # the sd, in margins, with which a prediction holds the curve at a negative example to its drawn value
MAX_MODES = 8


class Target:
    """Rows are the problem's, followed by one for each negative example."""

    def __init__(self, fit: Fit, priors: Mapping[str, Prior] | None = None) -> None:
        problem, self.fit = fit.problem, fit
        self.parameters = Parameters(fit.model, priors)
        self.y, self.springs, self.size = problem.y, problem.springs, len(problem.y)
        self.X = problem.X if problem.springs is None else np.vstack([problem.X, problem.springs.X])
        level = fit.model.level
        ramps = level.ramps(problem.X, fit.fitted) @ self.parameters.root if level else np.empty((self.size, 0))
        bars = np.ones(self.size) if problem.sigma is None else problem.sigma
        self.likelihood = NoiseLikelihood(self.parameters, bars, ramps)
        self.start = self.parameters.coordinates.inside(self.parameters.vector(fit.model))
        _require_consistent(fit.model)

    def scales(self, x: Array) -> Array:
        """The factor on each row's noise sd."""
        return self.likelihood.scales(x[self.parameters.level])

    def idle(self, weights: Array) -> tuple[Array, Array]:
        """Weights and values for all rows, with which the negative examples have no say."""
        if self.springs is None:
            return weights, self.y
        slack = SLACK / max(self.fit.problem.spread, self.springs.margin.max()) ** 2
        return np.r_[weights, np.full(len(self.springs.y), slack)], np.r_[self.y, self.springs.y]

    def completed(self, x: Array, f: Array, rng: np.random.Generator) -> tuple[Model, Array, Array]:
        """For a draw: its model, and weights and values given which its curve is Gaussian."""
        model, scales = self.parameters.model(x), self.scales(x)
        weights = 2 * draw_betas(model.noise, (self.y - f[: self.size]) / scales, rng).values / scales**2
        if self.springs is None:
            return model, weights, self.y
        sds = PINNED * self.springs.margin
        return model, np.r_[weights, sds**-2.0], np.r_[self.y, rng.normal(f[self.size :], sds)]

    def conditioned(self, model: Model, weights: Array, y: Array) -> Conditioned:
        """The curve in the form that suits this very model, so that it is right beyond the rows too."""
        form = choose_form(self.X, model.trend, model.kernel, model.lam, noise_variance(weights[: self.size]))
        return form.condition(model.kernel, model.lam, weights, y)

    @cached_property
    def modes(self) -> list[Array]:
        """The rows that each basin flags: the fit's own first, and then always the one least like those before."""
        found, rivals = [self.fit.proba > 0.5], [np.isin(np.arange(self.size), rows) for rows in self.fit.rivals]
        while rivals and len(found) < MAX_MODES:
            distances = [min(np.sum(rival != mode) for mode in found) for rival in rivals]
            if not max(distances):
                break
            found.append(rivals.pop(int(np.argmax(distances))))
        return found


def without(fit: Fit, aside: Array) -> Fit:
    """The fit, less some of its rows."""
    if not aside.any():
        return fit
    kept = np.flatnonzero(~aside)
    return replace(
        fit,
        problem=fit.problem.take(kept),
        fitted=fit.fitted[kept],
        scales=np.broadcast_to(fit.scales, aside.shape)[kept],
        proba=fit.proba[kept],
        stuck=np.flatnonzero(np.isin(kept, fit.stuck)),
        rivals=tuple(np.flatnonzero(np.isin(kept, rows)) for rows in fit.rivals),
    )


def _require_consistent(model: Model) -> None:
    """The moves use P(β) and V in turn, so a noise model in which they disagree has no one posterior."""
    noise = model.noise
    x = noise.good_sd * np.array([0.0, 0.5, 1.0, 2.0, 4.0])
    gap = np.abs(noise.judge(x, 0.0).log_density - noise.log_density(x)).max()
    if not gap < (1e-2 if isinstance(noise, ContinuousNoise) else 1e-5):
        raise ValueError(
            f"{type(noise).__name__}: its prior on β does not give the density exp(−potential − log_normaliser); their "
            f"logs differ by {gap:.2g}."
        )
