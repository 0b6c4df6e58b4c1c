"""Noise models in which β takes one of a few values: the paper's equations 3, 6 and 8."""

from typing import Any, Self

import numpy as np

from bayesreg.noise.base import MIN_CONTRAST, NoiseModel, Verdict
from bayesreg.terms import Array, Beta, LogNormal, Prior, Tensor, require_positive

FIRST_CONTRAST = 20.0  # the outliers' sd over the good rows', as a first guess
TYPICAL_CONTRAST = 45.0  # the prior's median for that ratio


def _next_beta(beta: float, prior: Prior, residual: Array, variance: Array | float, shares: Array, by: Array) -> float:
    """One scoring step on log β for components with sds ``by``/√(2β), which hold these ``shares`` of the rows."""
    assert isinstance(prior, LogNormal)
    noise = 0.5 * by[:, None] ** 2 / beta
    inverse = 1.0 / (noise + variance)
    seen = shares * (noise * inverse)
    return prior.next_precision(beta, np.sum(seen * inverse * residual**2), seen.sum())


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
    beta2_ceiling: float | None = None
    """Set by a default fit that finds few outliers near the curve: a wider Gaussian puts as few there."""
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
        wide = LogNormal(self.beta1 / TYPICAL_CONTRAST**2, 3.5, upper=self.beta1 / MIN_CONTRAST**2)
        if self.beta2_ceiling:
            wide = LogNormal(self.beta2_ceiling, wide.sd, upper=self.beta2_ceiling)
        return {"eps": Beta(0.5, 7.0, upper=0.5), "beta1": good, "beta2": wide}

    def start(self, sd: float) -> dict[str, float]:
        beta1 = self.beta1 if self.beta1 is not None and "beta1" not in self.learned else 0.5 / sd**2
        return {"eps": 0.1, "beta1": beta1, "beta2": beta1 / FIRST_CONTRAST**2}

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
    return prior.mode(count, total)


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
