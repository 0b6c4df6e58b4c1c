"""What every noise model offers: its potential, its verdict on residuals, and a way to learn."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesreg.terms import Array, LogNormal, Prior, Tensor, Term, require_positive

MIN_CONTRAST = 3.0  # a learned outlier sd is at least this many good sds; nearer, the two kinds cannot be told apart
NUDGE = 1e-3  # in the log of a parameter: large enough that second differences keep their digits
TYPICAL_NOISE = 0.2  # the prior's median for the good rows' sd, as a share of y's spread


@dataclass(frozen=True)
class Verdict:
    """What a noise model makes of residuals, one entry a row."""

    proba: Array
    """The probability that the row is an outlier."""
    weight: Array
    """The precision 1/σ² with which a Gaussian row would pull on the curve as this row does."""
    log_density: Array
    shares: Array
    """The posterior over the model's components, with shape (components, rows)."""


def normalised(log_joint: Array) -> tuple[Array, Array]:
    """The log of each column's total, and each entry's share of it. The shares overwrite ``log_joint``."""
    peak, shares = log_joint.max(axis=0), log_joint
    shares -= peak
    np.exp(np.maximum(shares, -600.0, out=shares), out=shares)  # an underflowing exp is many times slower
    total = shares.sum(axis=0)
    shares /= total
    return peak + np.log(total), shares


class NoiseModel(Term):
    """A scale mixture of Gaussians."""

    spread: float = 1.0
    floor: float = 0.0
    scale_parameter: str = "beta"
    """The parameter that sets the good rows' noise level."""
    meaning: str = ""
    """What the per-row probability says under this model, as the end of "The probability that …"."""

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        """V(x), the cost of a residual x."""
        raise NotImplementedError

    def log_normaliser(self, xp: Any = np) -> Tensor:
        """log ∫ exp(−V(x)) dx."""
        raise NotImplementedError

    def components(self) -> tuple[Array, Array, Array]:
        """P(β) as a finite mixture: each component's probability, its β, and whether it counts as an outlier."""
        raise NotImplementedError

    def priors(self) -> dict[str, Prior]:
        """The prior of each parameter that can be learned. One may depend on parameters listed before it."""
        raise NotImplementedError

    def start(self, sd: float) -> dict[str, float]:
        """First guesses of the parameters, for good rows with about this sd."""
        return {self.scale_parameter: 0.5 / sd**2}

    def check(self) -> None:
        """Refuse impossible parameters."""
        require_positive(self, *self.start(1.0))

    def log_density(self, x: Tensor, xp: Any = np) -> Tensor:
        """The normalised log density of a residual x."""
        return -self.potential(x, xp) - self.log_normaliser(xp)

    def bind(self, spread: float, sd: float, floor: float = 0.0) -> Self:
        """A copy that is ready to learn: y has this ``spread``; the noise starts at ``sd`` and stays over ``floor``."""
        for name in self.start(1.0):
            if (value := getattr(self, name)) is not None and np.ndim(value):
                raise ValueError(f"{type(self).__name__}: {name} must be one number. Pass error bars as sigma to fit.")
        self.check()
        floor = max(floor, 1e-12 * spread)
        missing = {name: value for name, value in self.start(max(sd, floor)).items() if getattr(self, name) is None}
        return self.replace(**missing, learned=tuple(missing), spread=spread, floor=floor)

    def restarted(self, sd: float) -> Self:
        """A bound model with its learned parameters set back to first guesses."""
        guesses = self.start(max(sd, self.floor))
        return self.replace(**{name: guesses[name] for name in self.learned})

    def log_prior(self) -> float:
        """The log prior density of the learned values, up to a constant."""
        priors = self.priors()
        return float(sum(priors[name].log_density(getattr(self, name)) for name in self.learned))

    @property
    def good_sd(self) -> float:
        """The noise sd of a row that is not an outlier."""
        probabilities, betas, bad = self.components()
        shares = probabilities[~bad]
        return float(np.sqrt(shares @ (0.5 / betas[~bad]) / shares.sum()))

    @property
    def core_sd(self) -> float:
        """That of the narrowest good rows, where the good rows are of several kinds."""
        return self.good_sd

    def weight(self, x: Array) -> Array:
        """2·E[β | x] = V′(x)/x: the weight with which reweighted least squares descends on Σ V."""
        return self.judge(x, 0.0).weight

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        """Judge residuals from a curve that was fitted without their rows and has this ``variance`` there."""
        probabilities, betas, bad = self.components()
        noise = 0.5 / betas[:, None]
        inverse = 1.0 / (noise + variance)
        shares = inverse * (-0.5 * residual**2)
        shares += 0.5 * np.log(inverse * (probabilities[:, None] ** 2 / (2 * np.pi) + 1e-200))
        log_density, shares = normalised(shares)
        # The weight w solves 1/(variance + 1/w) = Σ share/(variance + noise), arranged so that nothing cancels.
        pull = shares * inverse
        weight = pull.sum(axis=0) / (noise[:, 0] @ pull)
        return Verdict(np.minimum(bad @ shares, 1.0), weight, log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        """Move the learned parameters towards their most probable values, given the rows' present ``verdict``."""
        if not self.learned:
            return self
        step = -(-len(residual) // 2000)  # 2,000 rows fix a noise level to 2%
        sample, variances = residual[::step], np.broadcast_to(variance, residual.shape)[::step]
        now = np.array([getattr(self, name) for name in self.learned])

        def moved(change: Array) -> Any:
            return self.replace(**dict(zip(self.learned, (now * np.exp(change)).tolist(), strict=True)))

        def cost(change: Array) -> float:
            other = moved(change)
            return -(other.judge(sample, variances).log_density.sum() + other.log_prior())

        priors = self.priors()
        limits = np.array([(getattr(priors[name], "lower", 0.0), priors[name].upper) for name in self.learned])
        return moved(_newton_step(cost, *np.log(np.clip(limits / now[:, None], 0.1, 10.0)).T))

    def _precision_prior(self) -> LogNormal:
        return LogNormal(0.5 / (TYPICAL_NOISE * self.spread) ** 2, 4.0, upper=0.5 / max(self.floor, 1e-150) ** 2)


def _newton_step(cost: Callable[[Array], float], lower: Array, upper: Array) -> Array:
    """A step from 0 that lowers the cost and stays within bounds, by finite differences.

    It costs seven evaluations for two parameters, and unlike a line search it does not magnify rounding errors.
    """
    nudges, here = NUDGE * np.eye(len(lower)), cost(np.zeros(len(lower)))
    up, down = (np.array([cost(sign * nudge) for nudge in nudges]) - here for sign in (1, -1))
    gradient, curvature = (up - down) / (2 * NUDGE), np.diag(up + down) / NUDGE**2
    for i, j in itertools.combinations(range(len(lower)), 2):
        curvature[i, j] = curvature[j, i] = (cost(nudges[i] + nudges[j]) - here - up[i] - up[j]) / NUDGE**2
    free = np.where(gradient > 0, lower < -1e-9, upper > 1e-9)
    sizes, directions = np.linalg.eigh(curvature[np.ix_(free, free)])
    slopes, step = gradient[free] @ directions, np.zeros(len(lower))
    step[free] = -directions @ (slopes / (np.abs(sizes) + 0.2 * np.abs(slopes) + 1e-9))
    for share in (1.0, 0.3, 0.1):
        if cost(tried := np.clip(share * step, lower, upper)) < here:
            return tried
    return np.clip(0.0, lower, upper)
