"""Noise in class labels: the counterpart of the noise mixture, in which a label is wrong with probability ε."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from bayesreg.terms import Array, Beta, LogNormal, Term

__all__ = ["LabelNoise"]

EPS_PRIOR = Beta(1.0, 9.0, upper=0.5)  # as for a measurement: about a tenth, and never most
SHARPNESS_PRIOR = LogNormal(3.0, 1.5, 1e-3, 1e3)  # keeps probabilities finite where the classes separate
BIAS_SD = 2.0  # of a class's log odds, where a handful of rows cannot fix them
LEAST_WEIGHT = 1e-6  # keeps every class in the solvers' sight


@dataclass(frozen=True)
class LabelVerdict:
    """What the label model makes of class scores, one entry a row."""

    proba: Array
    """The probability that the label is wrong."""
    weight: Array
    log_density: Array


class LabelNoise(Term):
    """With probability ``eps``, learned if left out, a label is replaced by one of the other classes at random.

    Given a row's scores f, one for each class, its true class has the probabilities softmax(sharpness·f + bias).
    """

    meaning = "the row's label is wrong"
    sharpness: float
    bias: Array
    labels: Array

    def __init__(self, eps: float | None = None) -> None:
        self.eps = eps

    def bind(self, labels: Array) -> Self:
        """A copy that is ready to judge these labels, which number the classes from 0."""
        classes = int(labels.max()) + 1
        if self.eps is not None and not (isinstance(self.eps, int | float) and 0 <= self.eps < 1 - 1 / classes):
            raise ValueError(
                f"LabelNoise: eps is the share of wrong labels, so with {classes} classes it must be at least 0 and "
                f"below {1 - 1 / classes:.3g}; got {self.eps!r}."
            )
        eps, learned = (0.1, ("eps",)) if self.eps is None else (float(self.eps), ())
        return self.replace(
            eps=eps, learned=learned, labels=labels, sharpness=SHARPNESS_PRIOR.median, bias=np.zeros(classes)
        )

    @property
    def rate(self) -> float:
        """A bound model's ε."""
        assert self.eps is not None
        return self.eps

    def _logits(self, scores: Array, variance: Array | float) -> tuple[Array, Array]:
        """Also the factor by which a score's ``variance`` flattens them, as it would a probit's."""
        shrink = 1 / np.sqrt(1 + self.sharpness**2 * np.pi / 8 * np.reshape(variance, (-1, 1)))
        return shrink * (self.sharpness * scores + self.bias), shrink

    def class_proba(self, scores: Array, variance: Array | float = 0.0) -> Array:
        """The probability of each true class."""
        return special.softmax(self._logits(scores, variance)[0], axis=1)

    def log_link_prior(self) -> float:
        """That of the sharpness and the bias, up to a constant."""
        return SHARPNESS_PRIOR.log_density(self.sharpness) - 0.5 * np.sum((self.bias / BIAS_SD) ** 2)

    def true_class(self, scores: Array) -> Array:
        """Each row's most probable class, given its label too."""
        kept = self.labels[:, None] == np.arange(len(self.bias))
        return np.argmax(
            self.class_proba(scores) * np.where(kept, 1 - self.rate, self.rate / (len(self.bias) - 1)) + 1e-300 * kept,
            axis=1,
        )

    def _routes(self, own: Array) -> tuple[Array, Array]:
        """The chances of a label arising rightly and wrongly, where its class has the probability ``own``."""
        return (1 - self.rate) * own + 1e-300, self.rate * (1 - own) / (len(self.bias) - 1)

    def judge(self, residual: Array, variance: Array | float = 0.0) -> LabelVerdict:
        """Judge each label by ``residual``: the scores that a fit made without its row gives it."""
        right, wrong = self._routes(self.class_proba(residual, variance)[np.arange(len(residual)), self.labels])
        proba = wrong / (right + wrong)
        # The odds are squared: where classes separate, a lightly penalised f follows a label of any appreciable weight.
        weight = (1 - proba) ** 2 / ((1 - proba) ** 2 + proba**2)
        return LabelVerdict(proba, np.maximum(weight, LEAST_WEIGHT), np.log(right + wrong))

    def learn(self, residual: Array, variance: Array | float = 0.0, verdict: LabelVerdict | None = None) -> Self:
        """The most probable ε, sharpness and bias. With ε = 0 there is no bias, so the scores alone pick the class."""
        rows, free = np.arange(len(residual)), "eps" in self.learned
        prior = SHARPNESS_PRIOR

        def moved(point: Array) -> Any:
            eps = float(special.expit(point[0])) if free else self.eps
            return self.replace(eps=eps, sharpness=float(np.exp(point[1])), bias=point[2:].copy())

        def cost(point: Array) -> tuple[float, Array]:
            other = moved(point)
            logits, shrink = other._logits(residual, variance)
            proba, eps = special.softmax(logits, axis=1), other.rate
            own = proba[rows, self.labels]
            right, wrong = other._routes(own)
            total = right + wrong
            by_logit = -proba
            by_logit[rows, self.labels] += 1
            by_logit *= ((1 - eps - eps / (len(self.bias) - 1)) * own / total)[:, None]
            value = np.log(total).sum() + other.log_link_prior()
            by_eps = 0.0
            if free:
                value += EPS_PRIOR.log_density(eps)
                by_eps = np.sum(wrong / total) + EPS_PRIOR.a - eps * (len(rows) + EPS_PRIOR.a + EPS_PRIOR.b)
            by_sharpness = np.vdot(by_logit, shrink * other.sharpness * residual - logits * (1 - shrink**2))
            by_sharpness -= np.log(other.sharpness / prior.median) / prior.sd**2
            by_bias = (shrink * by_logit).sum(axis=0) - other.bias / BIAS_SD**2
            return -value / len(rows), -np.array([by_eps, by_sharpness, *by_bias]) / len(rows)

        start = np.array([special.logit(self.rate) if free else 0.0, np.log(self.sharpness), *self.bias])
        bounds = [(-20.0, special.logit(EPS_PRIOR.upper)), np.log([prior.lower, prior.upper])]
        bounds += [(None, None) if self.rate > 0 else (0.0, 0.0)] * len(self.bias)
        return moved(optimize.minimize(cost, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-8).x)
