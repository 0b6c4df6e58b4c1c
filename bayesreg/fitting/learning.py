"""Expectation propagation for one model from one start, which learns the model's parameters on the way."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.model import Model
from bayesreg.fitting.newton import Newton
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.reweighting import reweight
from bayesreg.fitting.sites import RowNoise
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.model.likelihood import Sites
from bayesreg.noise import Verdict
from bayesreg.terms import Array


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

    problem: Problem
    model: Model
    weights: Array
    targets: Array
    """Each row's site: the Gaussian observation that stands for it."""
    residual: Array
    """From the curve fitted without the row: the cavity."""
    variance: Array
    scales: Array | float
    verdict: Verdict | Sites
    log_evidence: float
    """log p(y, learned values), with the curve, the rows' kinds and the kernel's parameters integrated out."""
    converged: bool
    form: Form
    conditioned: Conditioned
    doubts: Array
    """Steps of one posterior sd in the model's `log_values`, one a row, in independent directions."""
    hyperprior: float
    """The part of ``log_evidence`` that the learned values cost."""
    events: Events | None = None

    @property
    def flagged(self) -> Array:
        return self.verdict.proba > 0.5

    @property
    def used_freedom(self) -> float:
        """The degrees of freedom that the curve uses up."""
        return np.sum(self.variance / (self.variance + 1 / self.weights))

    @property
    def sds(self) -> Array:
        """Of a good row about its cavity."""
        return np.sqrt(self.variance + (self.model.noise.good_sd * self.scales) ** 2)


def most_probable(*attempts: Attempt) -> Attempt:
    return max(attempts, key=lambda attempt: attempt.log_evidence)


def learn(
    problem: Problem,
    model: Model,
    weights: Array,
    effort: Effort,
    *,
    targets: Array | None = None,
    excluded: Array | None = None,
    events: Events | None = None,
    form: Form | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Attempt:
    """Run the loop from these sites. ``excluded`` rows have no say in the curve, the noise or the evidence."""
    judge = RowNoise(problem, model, targets, excluded, events)
    newton = Newton(judge, effort.gain, form, tick)
    end = reweight(newton, judge, weights, tolerance=effort.tolerance, max_passes=effort.passes)
    model = replace(judge.model, kernel=newton.kernel, lam=newton.lam)
    residual, variance = end.residuals.residual, np.asarray(end.residuals.variance)
    # The Gaussian evidence, with each site's Gaussian density swapped for its row's own.
    total, missed = variance + 1 / end.weights, residual + newton.targets - problem.y
    swap = end.verdict.log_density.sum() + 0.5 * np.sum(np.log(2 * np.pi * total) + missed**2 / total)
    hyperprior = newton.log_prior() + model.noise_prior()
    evidence = float(newton.conditioned.log_evidence + swap + hyperprior + (events.log_probability if events else 0.0))
    assert newton.form is not None
    judge.steady(end.verdict)
    sites = (end.verdict.weight, judge.targets, residual, variance, judge.last_scales, end.verdict)
    state = (end.converged, newton.form, newton.conditioned, newton.doubts(), hyperprior, events)
    return Attempt(problem, model, *sites, evidence, *state)
