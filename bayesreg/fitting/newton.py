"""Newton's method on the evidence, for λ and the kernel's parameters."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from bayesreg.fitting.reweighting import Residuals
from bayesreg.fitting.sites import RowNoise
from bayesreg.linalg.forms import choose_form
from bayesreg.linalg.interface import Conditioned, Form, cholesky, inverted
from bayesreg.terms import Array, solved

MAX_STEP = 1.2  # in the log of a parameter, in one pass


def noise_variance(weights: Array) -> float:
    """That of the better rows, which a form must be accurate enough for."""
    sample = weights[:: 1 + len(weights) // 2000]
    return float(1 / np.partition(sample, rank := int(0.8 * len(sample)))[rank])


class Newton:
    """The weighted solve, which also takes one Newton step on λ and the kernel's parameters each time it is called."""

    def __init__(self, rows: RowNoise, gain: float, form: Form | None, tick: Callable[[], object]):
        self.rows, self.gain, self.form, self.tick = rows, gain, form, tick
        self.kernel, self.lam, self.now = rows.model.kernel, rows.model.lam, rows.model.log_values()
        self.mean, self.sd, self.lower, self.upper = rows.model.log_priors()
        self.step, self.pace = np.zeros(len(self.sd)), np.ones(len(self.sd))
        self.learned = np.flatnonzero(self.lower < self.upper)
        self.curvature = self.stiffness = np.diag(self.sd[self.learned] ** -2)
        self.promise = np.inf

    def __call__(self, weights: Array) -> Residuals:
        self.tick()
        problem, model, events = self.rows.problem, self.rows.model, self.rows.events
        if self.step.any():
            self.now = self.now + self.step
            moved = model.at(self.now)
            self.kernel, self.lam = moved.kernel, moved.lam
        variance = noise_variance(weights)
        self.conditioned: Conditioned
        vars(self).pop("conditioned", None)  # it is as large as the next one
        if self.form is None or not self.form.suits(self.kernel, self.lam, variance):
            self.form = None
            self.form = choose_form(problem.X, model.trend, self.kernel, self.lam, variance)
        if events:
            self.form = events.loosen(self.form)
        self.targets = self.rows.targets_for(weights)
        self.conditioned = self.form.condition(self.kernel, self.lam, weights, self.targets)
        self.rows.see(self.conditioned)
        residual, variances = self.conditioned.left_out()
        # A basis that is too coarse would bias the parameters.
        frozen = self.gain == np.inf or not self.form.resolved or not len(self.learned)
        self.promise = 0.0 if frozen else self._plan()
        self.step *= not frozen
        return Residuals(residual + (problem.y - self.targets), variances, settled=self.promise < self.gain)

    def _plan(self) -> float:
        """Choose the next step, and return the gain in log evidence that it promises."""
        now = self.now
        gradient, information = self.conditioned.score()
        gradient = gradient - (now - self.mean) / self.sd**2
        sizes, directions, _ = lapack.dsyev(information[self.learned][:, self.learned])
        self.curvature = (directions * np.maximum(sizes, 0)) @ directions.T + self.stiffness
        held = ((now <= self.lower + 1e-9) & (gradient <= 0)) | ((now >= self.upper - 1e-9) & (gradient >= 0))
        free = ~held[self.learned]
        curvature, pull = self.curvature[free][:, free], gradient[self.learned[free]]
        for _ in range(8):  # Levenberg's trust region, with each parameter damped as much as it overshoots
            covariance = solved(curvature, np.eye(len(pull)))
            excess = np.abs(own := covariance @ pull) / MAX_STEP
            if not (excess > 1.25).any():
                break
            curvature.flat[:: len(pull) + 1] += np.maximum(excess - 1, 0) / covariance.diagonal()
        step = np.zeros(len(now))
        step[self.learned[free]] = own.clip(-1.25 * MAX_STEP, 1.25 * MAX_STEP)
        # The weights move between steps, so there is no line to search; a parameter that turns back slows down.
        turned = step * self.step < -0.5 * self.step**2
        self.pace = np.where(turned, 0.5 * self.pace, np.minimum(1.3 * self.pace, 1.0))
        self.step = (now + self.pace * step).clip(self.lower, self.upper) - now
        return float(0.5 * abs(gradient @ self.step))

    def doubts(self) -> Array:
        steps = np.zeros((len(self.learned), len(self.now)))
        steps[:, self.learned] = inverted(cholesky(self.curvature.copy()))
        return steps if self.gain < np.inf else steps[:0]

    def log_prior(self) -> float:
        """The prior of λ and the kernel's parameters, integrated over them by Laplace's method."""
        distance = ((self.now - self.mean) / self.sd)[self.learned]
        narrowing = np.log(cholesky(self.curvature.copy()).diagonal() * self.sd[self.learned]).sum()
        return float(-0.5 * distance @ distance - narrowing)
