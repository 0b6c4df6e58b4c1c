"""Noise models: a prior P(β) on each row's precision β = 1/(2σ²), and the potential V that it leaves.

Integrating β out gives a residual x the density exp(−V(x)) / Z. A new noise model subclasses `NoiseModel` and supplies
`potential`, `log_normaliser`, `components` and `priors`; one with a continuous P(β) subclasses `ContinuousNoise`.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from bayesreg.terms import Array, Beta, LogNormal, Prior, Tensor, Term, require_positive

__all__ = ["ContinuousNoise", "LongTailedMixture", "Mixture", "NoiseModel", "Normal", "SmoothAbsolute", "StudentT"]

MIN_CONTRAST = 3.0  # a learned outlier sd is at least this many good sds; nearer, the two kinds cannot be told apart
TYPICAL_CONTRAST = 15.0  # the prior's median for that ratio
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
        return float(np.sqrt(np.average(0.5 / betas[~bad], weights=probabilities[~bad])))

    def weight(self, x: Array) -> Array:
        """2·E[β | x] = V′(x)/x: the weight with which reweighted least squares descends on Σ V."""
        return self.judge(x, 0.0).weight

    def judge(self, residual: Array, variance: Array | float) -> Verdict:
        """Judge residuals from a curve that was fitted without their rows and has this ``variance`` there."""
        probabilities, betas, bad = self.components()
        noise = 0.5 / betas[:, None]
        inverse = 1.0 / (noise + variance)
        shares = inverse * (-0.5 * residual**2)
        shares += 0.5 * np.log(inverse * (probabilities[:, None] ** 2 / (2 * np.pi) + 1e-300))
        peak = shares.max(axis=0)
        shares -= peak
        np.exp(np.maximum(shares, -600.0, out=shares), out=shares)  # an underflowing exp is many times slower
        total = shares.sum(axis=0)
        shares /= total
        # The weight w solves 1/(variance + 1/w) = Σ share/(variance + noise), arranged so that nothing cancels.
        pull = shares * inverse
        weight = pull.sum(axis=0) / (noise[:, 0] @ pull)
        return Verdict(np.minimum(bad @ shares, 1.0), weight, peak + np.log(total), shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        """Move the learned parameters towards their most probable values, given the rows' present ``verdict``."""
        if not self.learned:
            return self
        step = -(-len(residual) // 2000)  # 2,000 rows fix a noise level to 2%
        sample, variances = residual[::step], np.broadcast_to(variance, residual.shape)[::step]
        now = np.array([getattr(self, name) for name in self.learned])

        def moved(change: Array) -> Self:
            return self.replace(**dict(zip(self.learned, (now * np.exp(change)).tolist(), strict=True)))

        def cost(change: Array) -> float:
            other = moved(change)
            return -(other.judge(sample, variances).log_density.sum() + other.log_prior()) / len(sample)

        priors = self.priors()
        limits = np.array([(getattr(priors[name], "lower", 0.0), priors[name].upper) for name in self.learned])
        bounds = np.log(np.clip(limits / now[:, None], 0.1, 10.0))
        return moved(optimize.minimize(cost, np.zeros(len(now)), bounds=bounds, options={"maxiter": 4}).x)

    def _precision_prior(self) -> LogNormal:
        return LogNormal(0.5 / (TYPICAL_NOISE * self.spread) ** 2, 4.0, upper=0.5 / max(self.floor, 1e-150) ** 2)


def _next_beta(beta: float, prior: Prior, residual: Array, variance: Array | float, shares: Array, by: Array) -> float:
    """One scoring step on log β for components with sds ``by``/√(2β), which hold these ``shares`` of the rows."""
    assert isinstance(prior, LogNormal)
    noise = 0.5 * by[:, None] ** 2 / beta
    inverse = 1.0 / (noise + variance)
    seen = shares * (noise * inverse)
    observed, expected = np.sum(seen * inverse * residual**2), seen.sum()
    # The prior acts as a few more rows, whose squares lie above or below their expectation.
    pull, stiffness = 2 * np.log(beta / prior.median) / prior.sd**2, 2 / prior.sd**2
    ratio = (observed + max(pull, 0.0) + stiffness) / (expected + max(-pull, 0.0) + stiffness)
    return float(np.clip(beta / ratio, prior.lower, prior.upper))


class Normal(NoiseModel):
    """Every row has the same β, so V(x) = βx²: plain regularisation, with no outliers."""

    meaning = "the row is an outlier, which this noise model rules out: it is 0 for every row"

    def __init__(self, beta: float | None = None) -> None:
        self.beta: Tensor = beta

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return self.beta * x**2

    def log_normaliser(self, xp: Any = np) -> Tensor:
        return 0.5 * xp.log(np.pi / self.beta)

    def components(self) -> tuple[Array, Array, Array]:
        return np.ones(1), np.array([self.beta], dtype=float), np.array([False])

    def priors(self) -> dict[str, Prior]:
        return {"beta": self._precision_prior()}

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        if not self.learned:
            return self
        beta = _next_beta(self.beta, self._precision_prior(), residual, variance, verdict.shares, np.ones(1))
        return self.replace(beta=beta)


class Mixture(NoiseModel):
    """Equation 6: a row has precision ``beta1`` or, with probability ``eps``, the far smaller ``beta2``."""

    scale_parameter = "beta1"
    meaning = "the row comes from the wide, outlier part of the noise"

    def __init__(self, eps: float | None = None, beta1: float | None = None, beta2: float | None = None) -> None:
        self.eps: Tensor = eps
        self.beta1: Tensor = beta1
        self.beta2: Tensor = beta2

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        """Equation 8, V(x) = β₁x² − ln(1 + ε/(1 − ε)·√(β₂/β₁)·exp((β₁ − β₂)x²)), in a form that cannot overflow."""
        total = -self.beta1 * x**2
        for share, width in zip(*self._outlier_parts(), strict=True):
            beta = self.beta2 / width**2
            odds = share * self.eps / (1 - self.eps) * xp.sqrt(beta / self.beta1)
            total = xp.logaddexp(total, xp.log(odds) - beta * x**2)
        return -total

    def log_normaliser(self, xp: Any = np) -> Tensor:
        return 0.5 * xp.log(np.pi / self.beta1) - xp.log1p(-self.eps)

    def _outlier_parts(self) -> tuple[list[Tensor], Array]:
        """The outliers' components: their shares, and their sds as multiples of the sd that ``beta2`` sets."""
        return [1.0], np.ones(1)

    def components(self) -> tuple[Array, Array, Array]:
        shares, widths = self._outlier_parts()
        probabilities = np.array([1 - self.eps, *(self.eps * share for share in shares)])
        return probabilities, np.array([self.beta1, *(self.beta2 / widths**2)]), np.arange(len(probabilities)) > 0

    def priors(self) -> dict[str, Prior]:
        good = self._precision_prior()
        if "beta2" not in self.learned and self.beta2 is not None:
            good = LogNormal(good.median, good.sd, self.beta2, good.upper)
        wide = LogNormal(self.beta1 / TYPICAL_CONTRAST**2, 3.0, upper=self.beta1 / MIN_CONTRAST**2)
        return {"eps": Beta(1.0, 9.0, upper=0.5), "beta1": good, "beta2": wide}

    def start(self, sd: float) -> dict[str, float]:
        beta1 = self.beta1 if self.beta1 is not None and "beta1" not in self.learned else 0.5 / sd**2
        return {"eps": 0.1, "beta1": beta1, "beta2": beta1 / TYPICAL_CONTRAST**2}

    def check(self) -> None:
        require_positive(self, "eps", "beta1", "beta2")
        if self.eps is not None and self.eps >= 1:
            raise ValueError(f"Mixture: eps is the share of outliers, so it must be below 1; got {self.eps!r}.")
        if self.beta1 is not None and self.beta2 is not None and self.beta2 > self.beta1:
            raise ValueError(
                f"Mixture: beta2 is the outliers' precision, so it cannot exceed beta1; got {self.beta2!r} > "
                f"{self.beta1!r}."
            )

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        other, shares = self.replace(), verdict.shares
        if "eps" in self.learned:
            other.eps = _next_share(self.priors()["eps"], verdict.proba.sum(), len(residual))
        if "beta1" in self.learned:
            other.beta1 = _next_beta(self.beta1, self.priors()["beta1"], residual, variance, shares[:1], np.ones(1))
        if "beta2" in self.learned:
            widths = self._outlier_parts()[1]
            other.beta2 = _next_beta(self.beta2, other.priors()["beta2"], residual, variance, shares[1:], widths)
        return other


def _next_share(prior: Prior, count: float, total: float) -> float:
    assert isinstance(prior, Beta)
    return float(min((count + prior.a) / (total + prior.a + prior.b), prior.upper))


class LongTailedMixture(Mixture):
    """A `Mixture` in which a share ``tail`` of the outliers is wider still, by factors up to ``reach``.

    Codes such as −9999 then do not set the size that is expected of an ordinary outlier.
    """

    RUNGS = 4  # Gaussians that cover the tail, evenly spaced in log sd

    def __init__(
        self,
        eps: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        tail: float | None = None,
        reach: float = 1e6,
    ) -> None:
        super().__init__(eps, beta1, beta2)
        self.tail: Tensor = tail
        self.reach = reach

    def _outlier_parts(self) -> tuple[list[Tensor], Array]:
        widths = self.reach ** (np.arange(self.RUNGS + 1) / self.RUNGS)
        return [1 - self.tail, *[self.tail / self.RUNGS] * self.RUNGS], widths

    def priors(self) -> dict[str, Prior]:
        return {**super().priors(), "tail": Beta(1.0, 2.0)}

    def start(self, sd: float) -> dict[str, float]:
        return {**super().start(sd), "tail": 0.3}

    def check(self) -> None:
        super().check()
        require_positive(self, "tail", "reach")
        if self.reach <= 1 or (self.tail is not None and self.tail >= 1):
            raise ValueError("LongTailedMixture: tail must be below 1, and reach above 1.")

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        other = super().learn(residual, variance, verdict)
        if "tail" in self.learned:
            other.tail = _next_share(self.priors()["tail"], verdict.shares[2:].sum(), verdict.proba.sum())
        return other


class ContinuousNoise(NoiseModel):
    """A noise model with a continuous P(β). A row counts as an outlier if its sd exceeds three typical sds."""

    meaning = "the row's own noise sd is more than three times the typical row's"

    def log_prior_of_beta(self, beta: Array) -> Array:
        """log P(β), up to a constant."""
        raise NotImplementedError

    def typical_beta(self) -> float:
        """A β near the middle of P(β)."""
        raise NotImplementedError

    def components(self) -> tuple[Array, Array, Array]:
        # The midpoint rule in t, with log β = 1.5·sinh(t): fine near the middle, and out to sds of 1e13 typical ones.
        step = 0.1
        threshold = np.arcsinh(-2 * np.log(MIN_CONTRAST) / 1.5)
        t = threshold + step * (np.arange(-32, 32) + 0.5)
        betas = self.typical_beta() * np.exp(1.5 * np.sinh(t))
        return special.softmax(self.log_prior_of_beta(betas) + np.log(betas * np.cosh(t))), betas, t < threshold


class StudentT(ContinuousNoise):
    """β has a Gamma prior with mean ``beta``, so V(x) = (ν + 1)/2 · ln(1 + 2βx²/ν) with ν = ``df``."""

    def __init__(self, df: float | None = None, beta: float | None = None) -> None:
        self.df: Tensor = df
        self.beta: Tensor = beta

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return 0.5 * (self.df + 1) * xp.log1p(2 * self.beta * x**2 / self.df)

    def log_normaliser(self, xp: Any = np) -> Tensor:
        gammaln = getattr(xp, "gammaln", special.gammaln)
        return 0.5 * xp.log(0.5 * np.pi * self.df / self.beta) + gammaln(self.df / 2) - gammaln((self.df + 1) / 2)

    def weight(self, x: Array) -> Array:
        return 2 * self.beta * (self.df + 1) / (self.df + 2 * self.beta * x**2)

    def log_prior_of_beta(self, beta: Array) -> Array:
        return (self.df / 2 - 1) * np.log(beta / self.beta) - self.df / 2 * beta / self.beta

    def typical_beta(self) -> float:
        return self.beta

    def priors(self) -> dict[str, Prior]:
        return {"df": LogNormal(4.0, 1.0, 0.5, 100.0), "beta": self._precision_prior()}

    def start(self, sd: float) -> dict[str, float]:
        return {"df": 4.0, "beta": 0.5 / sd**2}


class SmoothAbsolute(ContinuousNoise):
    """V(x) = √(α² + (x/scale)²), from P(β) ∝ β⁻² exp(−1/(4β) − α²β) with β in units of 1/scale².

    ``SmoothAbsolute(alpha, scale=1)`` is the paper's √(α² + x²).
    """

    scale_parameter = "scale"

    def __init__(self, alpha: float | None = None, scale: float | None = None) -> None:
        self.alpha: Tensor = alpha
        self.scale: Tensor = scale

    def potential(self, x: Tensor, xp: Any = np) -> Tensor:
        return xp.sqrt(self.alpha**2 + (x / self.scale) ** 2)

    def log_normaliser(self, xp: Any = np) -> Tensor:
        kve = getattr(xp, "kve", special.kve)
        return xp.log(2 * self.scale * self.alpha * kve(1, self.alpha)) - self.alpha

    def weight(self, x: Array) -> Array:
        return 1 / (self.scale**2 * self.potential(x))

    def log_prior_of_beta(self, beta: Array) -> Array:
        beta = beta * self.scale**2
        return -2 * np.log(beta) - 0.25 / beta - self.alpha**2 * beta

    def typical_beta(self) -> float:
        return 0.5 / (self.scale**2 * (1 + np.hypot(1, self.alpha)))

    def priors(self) -> dict[str, Prior]:
        scale = LogNormal(TYPICAL_NOISE * self.spread, 2.0, lower=self.floor)
        return {"alpha": LogNormal(1.0, 1.0, 0.05, 20.0), "scale": scale}

    def start(self, sd: float) -> dict[str, float]:
        return {"alpha": 1.0, "scale": sd / 1.6}
