"""Learning one model's parameters from one start, with each row judged by the curve that is fitted without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.linalg.forms import choose_form
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.noise import Verdict
from bayesreg.terms import Array

NOISE_ROWS = 20_000  # rows from which the noise is learned: they fix its sd to half a percent
MAX_STEP = 1.2  # in the log of a parameter, in one pass
FAINTEST = 0.15  # the least local noise sd, as a share of the curve's sd there
IGNORED = 1e-8  # an excluded row's weight, as a share of 1/(its residual² + y's spread²)


@dataclass(frozen=True)
class Effort:
    """When to stop: the weights have moved by under ``tolerance``, and a Newton step promises under ``gain`` nats."""

    tolerance: float
    gain: float
    passes: int


GLANCE = Effort(0.5, 1.0, 6)
SEARCH = Effort(0.1, 0.1, 30)
POLISH = Effort(0.01, 0.005, 150)


@dataclass(frozen=True)
class Attempt:
    """Where one run of the loop ended."""

    model: Model
    weights: Array
    residual: Array
    """From the curve fitted without the row."""
    variance: Array
    scales: Array | float
    verdict: Verdict
    log_evidence: float
    """log p(y, learned values), with the curve, the rows' βs and the kernel's parameters integrated out."""
    converged: bool
    form: Form
    conditioned: Conditioned
    doubts: Array
    """Steps of one posterior sd in the model's `log_values`, one a row, in independent directions."""

    @property
    def flagged(self) -> Array:
        return self.verdict.proba > 0.5


@dataclass(frozen=True)
class RowNoise:
    """The noise model as the loop sees it: with error bars and the uneven level, and some rows perhaps left out."""

    problem: Problem
    model: Model
    excluded: Array | None = None

    def scales(self, residual: Array) -> Array | float:
        height = self.problem.y - residual if self.model.level else residual
        return self.model.scales(self.problem.X, height, self.problem.sigma)

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        verdict = self.model.judge(residual, variance, self.scales(residual))
        if self.excluded is not None:
            verdict.weight[self.excluded] = ignored(self.problem, residual[self.excluded])
            verdict.proba[self.excluded], verdict.log_density[self.excluded] = 1.0, 0.0
        return verdict

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict | None = None) -> "RowNoise":
        problem, model = self.problem, self.model
        rows = problem.sample(NOISE_ROWS)
        rows = rows if self.excluded is None else rows[~self.excluded[rows]]
        X, height = problem.X[rows], problem.y[rows] - residual[rows]
        scales = model.scales(X, height, None if problem.sigma is None else problem.sigma[rows])
        residual, variance = residual[rows] / scales, np.broadcast_to(variance, residual.shape)[rows] / scales**2
        verdict = model.noise.judge(residual, variance)
        noise, level = model.noise.learn(residual, variance, verdict), model.level
        if level:
            good, total = 1 - verdict.proba, variance + noise.good_sd**2
            share = noise.good_sd**2 / total
            # Rounding leaves a floor under the residuals, however many of them happen to be near zero.
            squares = residual**2 + (0.7 * problem.floor / scales) ** 2
            # Nor may the level sink out of sight beneath the curve's own uncertainty, where no row could hold it up.
            least = np.maximum(0.7 * problem.floor / scales, FAINTEST * np.sqrt(variance))
            sunk = np.maximum(np.log(least / noise.good_sd), 0.0)
            score, information = good * share * (squares / total - 1) + sunk, 2 * good * share**2 + (sunk > 0)
            level = level.stepped(X, height, score, information)
        return replace(self, model=replace(model, noise=noise, level=level))


def ignored(problem: Problem, residual: Array) -> Array:
    """A weight with which a row has no pull."""
    return IGNORED / (residual**2 + problem.spread**2)


def noise_variance(weights: Array) -> float:
    """That of the better rows, which a form must be accurate enough for."""
    sample = weights[:: 1 + len(weights) // 2000]
    return float(1 / np.partition(sample, rank := int(0.8 * len(sample)))[rank])


class Newton:
    """The weighted solve, which also takes one Newton step on λ and the kernel's parameters each time it is called."""

    def __init__(self, problem: Problem, model: Model, gain: float, form: Form | None, tick: Callable[[], object]):
        self.problem, self.model, self.gain, self.form, self.tick = problem, model, gain, form, tick
        self.mean, self.sd, self.lower, self.upper = model.log_priors()
        self.step, self.pace = np.zeros(len(self.sd)), np.ones(len(self.sd))
        self.curvature = np.diag(self.sd**-2)

    def __call__(self, weights: Array) -> Residuals:
        self.tick()
        if self.step.any():
            self.model = self.model.at(self.model.log_values() + self.step)
        kernel, lam, variance = self.model.kernel, self.model.lam, noise_variance(weights)
        self.conditioned: Conditioned
        vars(self).pop("conditioned", None)  # it is as large as the next one
        if self.form is None or not self.form.suits(kernel, lam, variance):
            self.form = None
            self.form = choose_form(self.problem.X, self.model.trend, kernel, lam, variance)
        self.conditioned = self.form.condition(kernel, lam, weights, self.problem.y)
        frozen = self.gain == np.inf or not self.form.resolved  # a basis that is too coarse would bias the parameters
        self.promise = 0.0 if frozen else self._plan()
        self.step *= not frozen
        return Residuals(*self.conditioned.left_out(), settled=self.promise < self.gain)

    def _plan(self) -> float:
        """Choose the next step, and return the gain in log evidence that it promises."""
        now = self.model.log_values()
        gradient, information = self.conditioned.score()
        gradient = gradient - (now - self.mean) / self.sd**2
        sizes, directions = np.linalg.eigh(information)
        self.curvature = (directions * np.maximum(sizes, 0)) @ directions.T + np.diag(self.sd**-2)
        free = ~(((now <= self.lower + 1e-9) & (gradient <= 0)) | ((now >= self.upper - 1e-9) & (gradient >= 0)))
        step, curvature = np.zeros(len(now)), self.curvature[np.ix_(free, free)]
        for damping in (0.0, *(np.abs(gradient).max() * 4.0 ** np.arange(-4, 3))):  # Levenberg's trust region
            step[free] = np.linalg.solve(curvature + damping * np.eye(free.sum()), gradient[free])
            if np.abs(step).max() <= MAX_STEP:
                break
        # The weights move between steps, so there is no line to search; a parameter that turns back slows down.
        turned = step * self.step < -0.5 * self.step**2
        self.pace = np.where(turned, 0.5 * self.pace, np.minimum(1.3 * self.pace, 1.0))
        self.step = np.clip(now + self.pace * step, self.lower, self.upper) - now
        return float(0.5 * abs(gradient @ self.step))

    def doubts(self) -> Array:
        free = self.lower < self.upper
        steps = np.zeros((free.sum(), len(free)))
        steps[:, free] = np.linalg.inv(np.linalg.cholesky(self.curvature[np.ix_(free, free)]))
        return steps if self.gain < np.inf else steps[:0]

    def log_prior(self) -> float:
        """The prior of λ and the kernel's parameters, integrated over them by Laplace's method."""
        free = self.lower < self.upper
        distance = ((self.model.log_values() - self.mean) / self.sd)[free]
        narrowing = np.linalg.slogdet((self.curvature * np.outer(self.sd, self.sd))[np.ix_(free, free)])[1]
        return float(-0.5 * (distance @ distance + narrowing))


def learn(
    problem: Problem,
    model: Model,
    weights: Array,
    effort: Effort,
    *,
    excluded: Array | None = None,
    form: Form | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Attempt:
    """Run the loop from these weights. ``excluded`` rows have no say in the curve, the noise or the evidence."""
    newton = Newton(problem, model, effort.gain, form, tick)
    judge = RowNoise(problem, model, excluded)
    end = reweight(newton, judge, weights, tolerance=effort.tolerance, max_passes=effort.passes)
    model = replace(newton.model, noise=end.noise.model.noise, level=end.noise.model.level)
    residual, variance = end.residuals.residual, np.asarray(end.residuals.variance)
    # Expectation propagation's evidence: the Gaussian one, with each row's Gaussian density swapped for its own.
    total = variance + 1 / end.weights
    swap = end.verdict.log_density.sum() + 0.5 * np.sum(np.log(2 * np.pi * total) + residual**2 / total)
    evidence = float(newton.conditioned.log_evidence + swap + newton.log_prior() + model.noise_prior())
    assert newton.form is not None
    scales, state = end.noise.scales(residual), (end.converged, newton.form, newton.conditioned, newton.doubts())
    return Attempt(model, end.verdict.weight, residual, variance, scales, end.verdict, evidence, *state)
