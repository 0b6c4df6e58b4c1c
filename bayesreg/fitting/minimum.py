"""The MAP curve: the minimum of H in the basin that the search chose (the paper's equations 7 to 9).

H[f] = Σ V(y_i − f(x_i)) − Σ V(y_α − f(t_α)) + λ‖Pf‖²
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.laplace import averaged, outlier_proba, residual_freedom, rivals_of, variance_factor
from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.model import Model
from bayesreg.fitting.newton import noise_variance
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.repulsion import settle
from bayesreg.fitting.result import Fit, descent_weights
from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.fitting.sites import RowNoise, ignored
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve
from bayesreg.linalg.forms import MAX_DENSE, choose_form, too_coarse
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.model.likelihood import Sites
from bayesreg.noise import NoiseModel
from bayesreg.terms import Array

EXACT_ROWS = 200
FELT = 1e-3  # force × margin, in log probability, below which a negative example has no effect
SLACK = 1e-7  # the weight of a row that only carries a negative example's force, as a share of 1/spread²


@dataclass(frozen=True)
class Pull:
    weight: Array


@dataclass(frozen=True)
class Descent:
    """The weights of `descent_weights`, but for the rows that a person has checked."""

    noise: NoiseModel
    scales: Array | float
    problem: Problem | None = None

    def judge(self, residual: Array, variance: Array | float) -> Pull:
        problem, noise, scales = self.problem, self.noise, self.scales
        weights = descent_weights(noise, residual, scales)
        if problem and problem.known is not None:
            weights = np.where(problem.known == 0, (noise.good_sd * scales) ** -2.0, weights)
            weights = np.where(problem.known == 1, ignored(problem, residual), weights)
        return Pull(weights)

    def learn(self, residual: Array, variance: Array | float, verdict: Pull) -> "Descent":
        return self


class Solver:
    """The curve that minimises H with V replaced by weighted squares. A negative example acts on it as a force."""

    conditioned: Conditioned

    def __init__(
        self, problem: Problem, model: Model, form: Form, near: Curve | AdditiveCurve, tick: Callable[[], object]
    ) -> None:
        self.problem, self.model, self.form, self.tick = problem, model, form, tick
        self.forces, self.targets = np.zeros(0), problem.y
        if problem.springs:
            self.heights = near.mean(problem.springs.X)
            self.slack = SLACK / np.maximum(problem.spread, problem.springs.margin) ** 2

    def _condition(self, weights: Array, y: Array) -> Array:
        self.conditioned = self.form.condition(self.model.kernel, self.model.lam, weights, y)
        return self.conditioned.mean

    def __call__(self, weights: Array) -> Residuals:
        self.tick()
        y, springs = self.targets, self.problem.springs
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
        y, springs = self.targets, self.problem.springs
        assert springs is not None
        stiffness = self.slack + np.maximum(springs.stiffness(self.heights), 0.0)
        weights, targets = np.r_[weights, stiffness], np.r_[y, self.heights + self.forces / stiffness]
        residual, variance = self.form.condition(self.model.kernel, self.model.lam, weights, targets).left_out()
        return residual[: len(y)] + (self.problem.y - y), variance[: len(y)]


def form_for(problem: Problem, model: Model, weights: Array) -> Form:
    """A form for the problem's rows, followed by its negative examples."""
    X = problem.X if problem.springs is None else np.vstack([problem.X, problem.springs.X])
    return choose_form(X, model.trend, model.kernel, model.lam, noise_variance(weights))


def finished(attempt: Attempt, seen: list[Attempt], tick: Callable[[], object]) -> Fit:
    """The fit at an attempt's learned values. ``seen`` are the attempts that it was compared with."""
    problem, model, form = attempt.problem, attempt.model, attempt.form
    sites, factor = attempt.verdict if isinstance(attempt.verdict, Sites) else None, variance_factor(attempt)
    conditioned, forces, converged = attempt.conditioned, np.zeros(0), attempt.converged
    if sites and not problem.springs:
        attempt, conditioned = _propagated(attempt)
    else:
        if problem.springs or form.name == "low-rank" and len(problem.y) <= MAX_DENSE:  # a basis for the final kernel
            form = form_for(problem, model, attempt.weights)
        solver = Solver(problem, model, form, conditioned.curve(), tick)
        attempt, settled = (_descended if sites is None else _repelled)(attempt, solver)
        conditioned, forces, converged = solver.conditioned, solver.forces, converged and settled
    sites = attempt.verdict if isinstance(attempt.verdict, Sites) else None
    fitted, at_springs = np.split(conditioned.mean, [len(problem.y)])
    energy = conditioned.penalty + (problem.springs.repulsion(at_springs).sum() if problem.springs else 0.0)
    if sites is None:
        energy += model.noise.potential((problem.y - fitted) / attempt.scales).sum()
        proba = outlier_proba(model, attempt.residual, factor * attempt.variance, attempt.scales)
    else:
        energy, proba = energy - sites.log_density.sum(), averaged(attempt, seen)
    hurdle = problem.recording.log_hurdle(problem.readings.y).sum() if problem.recording and problem.readings else 0.0
    return Fit(
        problem=problem,
        model=model,
        curve=conditioned.curve(),
        fitted=fitted,
        scales=attempt.scales,
        proba=problem.with_known(proba),
        variance_factor=factor,
        forces=forces,
        energy=float(energy),
        log_evidence=attempt.log_evidence + hurdle,
        form=form.name,
        resolved=not too_coarse(form, model.lam, noise_variance(attempt.weights)),
        converged=converged,
        rivals=tuple(np.flatnonzero(rival.flagged) for rival in rivals_of(attempt, seen)),
        sites=sites,
        events=attempt.events,
        freedom=residual_freedom(attempt),
    )


def _descended(attempt: Attempt, solver: Solver) -> tuple[Attempt, bool]:
    """Descend on H from the attempt's weights. Returns the attempt with its new cavities, and whether it arrived."""
    descent, springs = Descent(attempt.model.noise, attempt.scales, attempt.problem), attempt.problem.springs
    # A flagged row starts with its spring broken, or a flexible curve could creep back to it.
    weights = np.where(attempt.flagged, descent.judge(attempt.residual, 0.0).weight, attempt.weights)
    end = reweight(solver, descent, weights, tolerance=1e-2)
    if len(weights) <= MAX_DENSE:
        reweight(solver, descent, end.verdict.weight, tolerance=1e-7, max_passes=40)
    if springs and np.any(np.abs(solver.forces) * springs.margin > FELT):  # the search judged the rows without them
        residual, variance = solver.left_out(end.verdict.weight)
        attempt = replace(attempt, residual=residual, variance=variance)
    return attempt, end.converged


def _held(attempt: Attempt) -> RowNoise:
    """The rows' side of the loop, with nothing left to learn."""
    model = replace(attempt.model, noise=attempt.model.noise.replace(learned=()))
    model = replace(model, level=model.level and replace(model.level, learned=False))
    return RowNoise(attempt.problem, model, attempt.targets, None, attempt.events)


def _judged(attempt: Attempt, end: Reweighted) -> Attempt:
    cavities = end.residuals
    return replace(attempt, verdict=end.verdict, residual=cavities.residual, variance=np.asarray(cavities.variance))


def _propagated(attempt: Attempt) -> tuple[Attempt, Conditioned]:
    """The curve given the final sites. Among few rows they are first taken to a fixed point, which costs little."""
    rows, model, y = _held(attempt), attempt.model, attempt.problem.y

    def solve(weights: Array) -> Residuals:
        targets = rows.targets_for(weights)
        residual, variance = attempt.form.condition(model.kernel, model.lam, weights, targets).left_out()
        return Residuals(residual + (y - targets), variance)

    if len(y) <= EXACT_ROWS:
        end = reweight(solve, rows, attempt.weights, tolerance=1e-4, max_passes=12)
        rows.steady(end.verdict)
        attempt = replace(_judged(attempt, end), weights=end.verdict.weight, targets=rows.targets)
    return attempt, attempt.form.condition(model.kernel, model.lam, attempt.weights, attempt.targets)


def _repelled(attempt: Attempt, solver: Solver) -> tuple[Attempt, bool]:
    """Expectation propagation among the negative examples, with the learned values held."""
    rows = _held(attempt)

    def solve(weights: Array) -> Residuals:
        solver.targets = rows.targets
        solver(weights)
        return Residuals(*solver.left_out(weights))

    end = reweight(solve, rows, attempt.weights, tolerance=1e-2, max_passes=40)
    solve(end.verdict.weight)
    return _judged(attempt, end), end.converged
