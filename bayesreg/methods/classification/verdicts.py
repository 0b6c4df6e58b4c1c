"""Which labels are wrong, averaged over how many may be.

Labels that contradict their scores even deep within another class occur at some rate ε + δ. Of these exceptions, ε are
wrong labels, and δ are the tails of good ones: classes that overlap at their border also have a few true members deep
within each other. Only the sum can be seen, and it trades off against the sharpness of the border, so the verdict is an
average over the posterior of both rates. Where the classes separate, δ is near 0 and every exception is a wrong label.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesreg.labels import EPS_PRIOR, LabelNoise, LabelVerdict
from bayesreg.terms import Array

TAILS = 0.25  # δ's prior is exponential, and its mean is this multiple of the share of rows that the border misclasses
MEMBERS = 2.0  # that each true class is granted, or else a rare class could vanish, and all its labels be wrong
CHANCE = 0.5  # the share of a score's variance that is chance; the rest is smoothing, which the sharpness undoes
RATES = 12  # on the grid of ε + δ
SPLITS = 40  # of each rate into ε and δ
NEGLIGIBLE = 8.0  # in log probability below the peak


@dataclass(frozen=True)
class Border:
    """The most probable link from scores to true classes, for one rate of exceptions."""

    noise: LabelNoise
    log_density: float
    """Of the labels and of the link, up to a constant."""
    verdict: LabelVerdict
    """It takes every exception for a wrong label."""
    overlap: float
    """The share of rows whose true class is not their likeliest."""

    @classmethod
    def of(cls, start: LabelNoise, rate: float, scores: Array, variance: Array) -> Self:
        """The link is averaged over each score's ``variance``, so a border is no sharper than its place is certain."""
        noise = start.replace(eps=rate, learned=()).learn(scores, variance := CHANCE * variance)
        classes, verdict = noise.class_proba(scores, variance), noise.judge(scores, variance)
        members = MEMBERS * np.log(classes.mean(axis=0) + 1e-300).sum()
        log_density = verdict.log_density.sum() + noise.log_link_prior() + members
        return cls(noise, log_density, verdict, 1 - classes.max(axis=1).mean())


def judged(noise: LabelNoise, scores: Array, variance: Array) -> tuple[float, Array, Array]:
    """ε's posterior mean, unless it was given; each label's chance of being wrong; and its weight."""
    if not noise.learned:
        verdict = Border.of(noise, noise.rate, scores, variance).verdict
        return noise.rate, verdict.proba, verdict.weight
    low, high = 0.0, EPS_PRIOR.upper**0.5
    while True:  # The rates' square roots are spaced evenly, and then more closely if their peak is narrow.
        step, borders = (high - low) / RATES, []
        roots = low + step * (np.arange(RATES) + 0.5)
        for root in roots:
            borders.append(Border.of(noise, root**2, scores, variance))
            noise = borders[-1].noise
        prior, wrong = _split(roots**2, np.array([border.overlap for border in borders]))
        log_mass = np.log(roots * prior) + [border.log_density for border in borders]
        held = roots[log_mass > log_mass.max() - NEGLIGIBLE]
        if np.ptp(held) > step * RATES / 4 or step < 0.5 / len(scores) ** 0.5:  # a root's sd, were the faults known
            break
        low, high, noise = max(held[0] - step, low), min(held[-1] + step, high), borders[log_mass.argmax()].noise
    posterior, verdicts = special.softmax(log_mass), [border.verdict for border in borders]
    proba = (posterior * wrong) @ [verdict.proba for verdict in verdicts]
    return float((posterior * wrong) @ roots**2), proba, posterior @ [verdict.weight for verdict in verdicts]


def _split(rates: Array, overlaps: Array) -> tuple[Array, Array]:
    """The prior density of each rate ε + δ, and the mean of ε's share in it."""
    edges = np.linspace(0, 1, SPLITS + 1)
    shares = (edges[1:] + edges[:-1]) / 2
    eps = np.outer(rates, shares)
    masses = np.diff(np.exp(-np.outer(rates / (TAILS * overlaps + 1e-12), 1 - edges)))
    masses *= np.exp(EPS_PRIOR.log_density(eps)) / (eps * (1 - eps))
    return masses.sum(axis=1), masses @ shares / masses.sum(axis=1)
