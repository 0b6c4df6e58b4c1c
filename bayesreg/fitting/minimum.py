"""The MAP curve: the minimum of H in the basin that the search chose (the paper's equations 7 to 9).

H[f] = Σ V(y_i − f(x_i)) − Σ V(y_α − f(t_α)) + λ‖Pf‖²
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayesreg.fitting.doubt import outlier_proba, variance_factor
from bayesreg.fitting.learning import Attempt, ignored, noise_variance
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.repulsion import settle
from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.linalg.curve import Curve, chunks
from bayesreg.linalg.forms import MAX_DENSE, choose_form, too_coarse
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.noise import NoiseModel
from bayesreg.terms import Array

FELT = 1e-3  # force × margin, in log probability, below which a negative example has no effect
SLACK = 1e-7  # the weight of a row that only carries a negative example's force, as a share of 1/spread²


@dataclass(frozen=True)
class Fit:
    """A finished regression. Its rows are the problem's, and heights are measured from the problem's offset."""

    problem: Problem
    model: Model
    curve: Curve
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
    """The rows that are flagged in each basin of H that the search found to be of comparable probability."""
    stuck: Array = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """The rows of a stuck sensor, which had no part in the fit."""

    def weights(self) -> Array:
        """The precision with which each row pulls on the curve: V′(residual)/residual."""
        residual = self.problem.y - self.fitted
        weights = Descent(self.model.noise, self.scales).judge(residual, 0.0).weight
        weights[self.stuck] = ignored(self.problem, residual[self.stuck])
        return weights


@dataclass(frozen=True)
class Pull:
    weight: Array


@dataclass(frozen=True)
class Descent:
    """Weights V′(x)/x on the fitted residuals x. With them each solve lowers H, and a fixed point is stationary."""

    noise: NoiseModel
    scales: Array | float

    def judge(self, residual: Array, variance: Array | float) -> Pull:
        x = residual / self.scales
        return Pull(np.concatenate([self.noise.weight(x[rows]) for rows in chunks(len(x), 64)]) / self.scales**2)

    def learn(self, residual: Array, variance: Array | float, verdict: Pull) -> "Descent":
        return self


class Solver:
    """The curve that minimises H with V replaced by weighted squares. A negative example acts on it as a force."""

    conditioned: Conditioned

    def __init__(self, problem: Problem, model: Model, form: Form, near: Curve, tick: Callable[[], object]) -> None:
        self.problem, self.model, self.form, self.tick = problem, model, form, tick
        self.forces = np.zeros(0)
        if problem.springs:
            self.heights = near.mean(problem.springs.X)
            self.slack = SLACK / np.maximum(problem.spread, problem.springs.margin) ** 2

    def _condition(self, weights: Array, y: Array) -> Array:
        self.conditioned = self.form.condition(self.model.kernel, self.model.lam, weights, y)
        return self.conditioned.mean

    def __call__(self, weights: Array) -> Residuals:
        self.tick()
        y, springs = self.problem.y, self.problem.springs
        if springs is None:
            return Residuals(y - self._condition(weights, y))
        weights = np.r_[weights, self.slack]
        free = self._condition(weights, np.r_[y, self.heights])[len(y) :]
        self.forces = settle(springs, free, self.conditioned.covariance_at(springs.X), self.forces)
        mean = self._condition(weights, np.r_[y, self.heights + self.forces / self.slack])
        self.heights = mean[len(y) :]
        return Residuals(y - mean[: len(y)])

    def left_out(self, weights: Array) -> tuple[Array, Array]:
        """Each row's residual from the curve without it, and the variance there, with the springs as they now rest."""
        y, springs = self.problem.y, self.problem.springs
        assert springs is not None
        stiffness = self.slack + np.maximum(springs.stiffness(self.heights), 0.0)
        weights, targets = np.r_[weights, stiffness], np.r_[y, self.heights + self.forces / stiffness]
        residual, variance = self.form.condition(self.model.kernel, self.model.lam, weights, targets).left_out()
        return residual[: len(y)], variance[: len(y)]


def form_for(problem: Problem, model: Model, weights: Array) -> Form:
    """A form for the problem's rows, followed by its negative examples."""
    X = problem.X if problem.springs is None else np.vstack([problem.X, problem.springs.X])
    return choose_form(X, model.trend, model.kernel, model.lam, noise_variance(weights))


def minimise(problem: Problem, attempt: Attempt, rivals: list[Array], tick: Callable[[], object]) -> Fit:
    """Descend on H from the attempt's weights, with the learned parameters held."""
    model, form = attempt.model, attempt.form
    if problem.springs or form.name == "low-rank" and len(problem.y) <= MAX_DENSE:  # a basis for the final kernel
        form = form_for(problem, model, attempt.weights)
    solver = Solver(problem, model, form, attempt.conditioned.curve(), tick)
    descent = Descent(model.noise, attempt.scales)
    # A flagged row starts with its spring broken, or a flexible curve could creep back to it.
    weights = np.where(attempt.flagged, descent.judge(attempt.residual, 0.0).weight, attempt.weights)
    end = reweight(solver, descent, weights, tolerance=1e-2)
    if len(problem.y) <= MAX_DENSE:
        reweight(solver, descent, end.verdict.weight, tolerance=1e-7, max_passes=40)
    fitted, at_springs = np.split(solver.conditioned.mean, [len(problem.y)])
    energy = model.noise.potential((problem.y - fitted) / attempt.scales).sum() + solver.conditioned.penalty
    residual, variance = attempt.residual, attempt.variance
    if springs := problem.springs:
        energy += springs.repulsion(at_springs).sum()
        if np.any(np.abs(solver.forces) * springs.margin > FELT):  # the search judged the rows without the springs
            residual, variance = solver.left_out(end.verdict.weight)
    factor = variance_factor(problem, attempt)
    return Fit(
        problem=problem,
        model=model,
        curve=solver.conditioned.curve(),
        fitted=fitted,
        scales=attempt.scales,
        proba=outlier_proba(model, residual, factor * variance, attempt.scales),
        variance_factor=factor,
        forces=solver.forces,
        energy=float(energy),
        log_evidence=attempt.log_evidence,
        form=solver.form.name,
        resolved=not too_coarse(solver.form, model.lam, noise_variance(attempt.weights)),
        converged=attempt.converged and end.converged,
        rivals=tuple(np.flatnonzero(flags) for flags in rivals),
    )
