"""The terms of H for one problem, with values for all their parameters."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Additive, Kernel
from bayesreg.linalg.curve import Trend, chunks
from bayesreg.noise import NoiseModel, Verdict
from bayesreg.terms import Array, LogNormal

LAM_PRIOR_SD = 3.5  # in log λ: the curve's prior sd is within a factor of 30 of y's spread, 19 times in 20


@dataclass(frozen=True)
class Model:
    """Row i's residual, divided by `scales`, follows ``noise``. The kernel and the noise model are bound."""

    kernel: Kernel
    lam: float
    lam_prior: LogNormal | None
    """None if λ is held fixed."""
    trend: Trend
    noise: NoiseModel
    level: NoiseLevel | None = None
    blanks: Array | None = None
    """For each input, the variance that its effect adds to a row in which it is blank."""

    @classmethod
    def start(cls, problem: Problem, kernel: Kernel, noise: NoiseModel, lam: float | None, degree: int) -> "Model":
        """The model at first guesses, from a bound noise model and an unbound kernel."""
        kernel = kernel.bind(problem.space)
        X = problem.X if degree < 1 else np.where(np.isnan(problem.X), problem.space.centre, problem.X)
        trend = Trend.of(X, problem.space, max(degree, kernel.null_degree))
        if trend.size >= len(problem.y):
            raise ValueError(f"The trend has {trend.size} free terms, so it needs more than {len(problem.y)} rows.")
        if isinstance(kernel, Additive):  # each part has a variance of its own, so λ only sets their unit
            return cls(kernel.having_seen(problem.X), float(lam or 0.5 / problem.spread**2), None, trend, noise)
        typical = 0.5 * (float(np.median(kernel.diagonal(problem.space.sample))) or 1.0) / problem.spread**2
        prior = LogNormal(typical, LAM_PRIOR_SD, 1e-12 * typical, 1e18 * typical) if lam is None else None
        return cls(kernel, typical if lam is None else float(lam), prior, trend, noise)

    def scales(self, X: Array, height: Array, sigma: Array | None) -> Array | float:
        """The factor on each row's noise sd: its error bar times the level where the curve has this height."""
        scales = (1.0 if sigma is None else sigma) * (
            self.level(self.level.covariates(X), height) if self.level else 1.0
        )
        return self.widened(scales, X)

    def widened(self, scales: Array | float, X: Array) -> Array | float:
        """The factors, with what blank inputs add."""
        if self.blanks is None or not (blank := np.isnan(X)).any():
            return scales
        return np.sqrt(scales**2 + blank @ self.blanks / self.noise.core_sd**2)

    def judge(self, residual: Array, variance: Array | float, scales: Array | float) -> Verdict:
        """The noise model's verdict on residuals in y's units. Its ``shares`` cover the last chunk only."""
        residual, variance, parts = residual / scales, variance / scales**2, []
        for rows in chunks(len(residual), 4 * len(self.noise.components()[0])):
            part = self.noise.judge(residual[rows], variance[rows] if np.ndim(variance) else variance)  # type: ignore[index]
            parts.append((part.proba, part.weight, part.log_density))
        proba, weight, log_density = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Verdict(proba, weight / scales**2, log_density - np.log(scales), part.shares)

    def noise_prior(self) -> float:
        """The log prior of what was learned about the noise."""
        return self.noise.log_prior() + (self.level.log_prior if self.level else 0.0)

    def log_values(self) -> Array:
        """log λ, then the logs of the kernel's learned parameters."""
        return np.log(np.concatenate([[self.lam], *(parameter.value for parameter in self.kernel.parameters())]))

    def at(self, log_values: Array) -> "Model":
        """The model with other `log_values`."""
        flat, values, end = np.exp(log_values), [], 1
        for size in self.kernel.sizes():
            values.append(flat[end : (end := end + size)])
        return replace(self, kernel=self.kernel.with_values(values), lam=float(flat[0]) if self.lam_prior else self.lam)

    def log_priors(self) -> Array:
        """The normal priors of `log_values`, as four rows: mean, sd, lower bound, upper bound."""
        priors = [(self.lam_prior or LogNormal(self.lam, 1.0, self.lam, self.lam), 1)]
        priors += [(parameter.prior, len(parameter.value)) for parameter in self.kernel.parameters()]
        table, end = np.empty((4, sum(size for _, size in priors))), 0
        for prior, size in priors:
            own = table[:, end : (end := end + size)]
            own[0], own[1], own[2], own[3] = prior.median, prior.sd, prior.lower, prior.upper
        with np.errstate(divide="ignore"):
            table[[0, 2, 3]] = np.log(table[[0, 2, 3]])
        return table
