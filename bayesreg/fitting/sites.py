"""The rows' side of expectation propagation: judge each by its cavity, and learn the noise from the verdicts."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.linalg.interface import Conditioned
from bayesreg.linalg.statespace import StateSpaceConditioned
from bayesreg.model import likelihood
from bayesreg.model.likelihood import Sites
from bayesreg.noise import Faults, Verdict
from bayesreg.noise.faults import SHARE_PRIORS
from bayesreg.terms import Array, median

NOISE_ROWS = 20_000  # rows from which the noise is learned: they fix its sd to half a percent
FAINTEST = 0.15  # the least local noise sd, as a share of the curve's sd there
IGNORED = 1e-8  # an excluded row's weight, as a share of 1/(its residual² + y's spread²)


def ignored(problem: Problem, residual: Array) -> Array:
    """A weight with which a row has no pull."""
    return IGNORED / (residual**2 + problem.spread**2)


def chances(problem: Problem, noise: Faults) -> Array:
    """Each row's prior probability of being a single fault."""
    return problem.with_known(
        noise.chances(np.zeros(len(problem.y), dtype=bool) if problem.far is None else problem.far)
    )


class RowNoise:
    """The noise model as `reweight` sees it. It keeps the model that it has learned so far, and the sites' targets."""

    def __init__(
        self,
        problem: Problem,
        model: Model,
        targets: Array | None = None,
        excluded: Array | None = None,
        events: Events | None = None,
    ) -> None:
        targets = problem.y if targets is None else targets
        self.problem, self.model, self.targets, self.events = problem, model, targets, events
        self.excluded = np.zeros(len(targets), dtype=bool) if excluded is None else excluded
        if events:
            self.excluded = self.excluded | events.in_run
        if problem.known is not None and not isinstance(model.noise, Faults):
            self.excluded = self.excluded | (problem.known == 1)
        self.covariates = model.level.covariates(problem.X) if model.level else problem.X
        self.blank = np.isnan(problem.X).any()
        self.last_scales: Array | float = 1.0
        self._own: Array | None = None
        self._used: tuple[Array, Array] | None = None

    @cached_property
    def teachers(self) -> tuple[Problem, Array | slice]:
        """The rows from which the noise is learned: as a problem, and as positions."""
        rows = self.problem.sample(NOISE_ROWS)
        if len(rows) == len(self.excluded) and not self.excluded.any() or self.excluded[rows].all():
            return self.problem, slice(None)
        return self.problem.take(rows := rows[~self.excluded[rows]]), rows

    def targets_for(self, weights: Array) -> Array:
        """The targets to go with these weights, which may have been damped: each site has moved as far from the last
        one that was used, in its natural parameters."""
        targets = self.targets
        if self._own is not None and self._used is not None:
            (before, earlier), own = self._used, self._own
            pace = np.divide(
                weights - before, own - before, out=np.ones(len(own)), where=np.abs(own - before) > 1e-9 * own
            )
            targets = earlier + np.clip(pace, 0.0, 1.0) * own / weights * (targets - earlier)
        self._used = (weights, targets)
        return targets

    def steady(self, verdict: Verdict | Sites) -> None:
        """Take the last verdict's sites of censored rows half way back to those that were used. Many such rows that
        hold the curve past a limit would all let go at once, each trusting the others."""
        if isinstance(verdict, Sites) and self.problem.readings and self._used is not None:
            rows = (self.problem.readings.width == np.inf) & ~self.excluded & (verdict.proba < 0.5)
            (before, earlier), own = (part[rows] for part in self._used), verdict.weight[rows]
            verdict.target[rows] = (before * earlier + own * verdict.target[rows]) / (before + own)
            verdict.weight[rows], self.targets = (before + own) / 2, verdict.target

    def see(self, conditioned: Conditioned) -> None:
        if self.blank and isinstance(conditioned, StateSpaceConditioned):
            self.model = replace(self.model, blanks=conditioned.curve().effect_variances(self.problem.space.sample))

    def scales(self, height: Array, rows: Array | slice = slice(None)) -> Array | float:
        sigma, level = self.problem.sigma, self.model.level
        scales = (1.0 if sigma is None else sigma[rows]) * (level(self.covariates[rows], height) if level else 1.0)
        return self.model.widened(scales, self.problem.X[rows]) if self.blank else scales

    def judge(self, residual: Array, variance: Array | float) -> Verdict | Sites:
        """The verdict, once the noise has taken a step towards these residuals."""
        if self.model.noise.learned or (self.model.level and self.model.level.learned):
            self.step(residual, variance + np.zeros(len(residual)))
        return self.verdict(residual, variance)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict | Sites) -> "RowNoise":
        return self

    def verdict(self, residual: Array, variance: Array | float) -> Verdict | Sites:
        problem, noise, height = self.problem, self.model.noise, self.problem.y - residual
        self.last_scales = scales = self.scales(height)
        verdict: Verdict | Sites
        if isinstance(noise, Faults) and problem.readings:
            prior = self._prior(problem, slice(None))
            verdict = likelihood.judge(problem.readings, noise, height, np.asarray(variance), scales, prior)
            verdict.weight[self.excluded] = 0.0
            # A row that is given more than its own weight is brought nearer, so as to pull no harder.
            self._own = np.maximum(verdict.weight, IGNORED / problem.spread**2)
            verdict.target[:] = self.targets = height + (verdict.target - height) * (verdict.weight / self._own)
            verdict.weight[:] = self._own
        else:
            verdict = self.model.judge(residual, variance, scales)
            if problem.known is not None:
                good = problem.known == 0
                verdict.proba[good] = 0.0
                verdict.weight[good] = np.broadcast_to((noise.good_sd * scales) ** -2.0, len(good))[good]
        if self.excluded.any():
            if not isinstance(verdict, Sites):
                verdict.weight[self.excluded] = ignored(problem, residual[self.excluded])
            verdict.proba[self.excluded], verdict.log_density[self.excluded] = 1.0, 0.0
        return verdict

    def step(self, residual: Array, variance: Array) -> None:
        (problem, rows), model, level = self.teachers, self.model, self.model.level
        residual, variance = residual[rows], variance[rows]
        height, scales = problem.y - residual, self.scales(self.problem.y[rows] - residual, rows)
        if not isinstance(model.noise, Faults) or not problem.readings:
            residual, variance = residual / scales, variance / scales**2
            noise = model.noise.learn(residual, variance, model.noise.judge(residual, variance))
            self.model = replace(model, noise=noise)
            return
        sites = likelihood.judge(problem.readings, model.noise, height, variance, scales, self._prior(problem, rows))
        widths, squares = problem.readings.width, sites.squares
        blur = (variance + np.where(widths < np.inf, widths, 0.0) ** 2 / 12) / scales**2
        far = np.zeros(len(blur), dtype=bool) if problem.far is None else problem.far
        noise = model.noise.stepped(sites.shares, squares, far, median(blur[:: 1 + len(blur) // 500]))
        if self.events and self.events.single is not None and "eps" in noise.learned:
            noise.eps = SHARE_PRIORS["eps"].mode(self.events.onsets, len(self.targets))
        if level and level.learned:
            # The level may not sink out of sight beneath the curve's own uncertainty, where no row could hold it up.
            sunk = np.maximum(0.5 * np.log(FAINTEST**2 * blur / noise.core_sd**2 + 1e-300), 0.0)
            information = 2 * squares[1] ** 2 / (1 + 2 * noise.tails) + (sunk > 0)
            level, rise = level.stepped(self.covariates[rows], height, squares[0] - squares[1] + sunk, information)
            if "beta1" in noise.learned:  # the overall size belongs to the noise model, which has had its step
                noise = noise.replace(beta1=noise.beta1 * np.exp(2 * rise), beta2=noise.beta2 * np.exp(2 * rise))
        self.model = replace(model, noise=noise, level=level)

    def _prior(self, problem: Problem, rows: Array | slice) -> Array:
        assert isinstance(self.model.noise, Faults)
        if self.events and self.events.single is not None:
            return ((self.events.single + self.events.run)[rows] > 0.5).astype(float)
        return chances(problem, self.model.noise)
