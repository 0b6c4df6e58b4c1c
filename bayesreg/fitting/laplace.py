"""Averaging over what the fit only estimates: the learned values, by Laplace's method, and the rival modes."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.model import Model
from bayesreg.fitting.sites import RowNoise
from bayesreg.kernels import Additive
from bayesreg.linalg.forms import MAX_DENSE
from bayesreg.noise import NoiseModel, StudentT
from bayesreg.terms import Array, Beta

CERTAIN_ROWS = 500  # from here on the noise is known well enough to take at its best value
FEW_ROWS = 100
SCALE_NODES = np.linspace(-3.6, 3.6, 9)  # in sds. With few rows, a second basin may hide along the noise level
SD_NODES = np.linspace(-1.8, 5.4, 5)
OTHER_NODES = np.array([-3.0, -1.5, 0.0, 1.5])
RIVAL_WITHIN = 10.0  # of the best log evidence
PROBES = 8  # directions in which the parameters are moved one by one; beyond, they are moved all at once
CHAIN_ROWS = 10_000  # of a series, from which its parameters are too well known to add to the variance
MAX_PROBES = 400_000  # rows × parameters, for measuring how the curve moves with the kernel's parameters


def outlier_proba(model: Model, residual: Array, variance: Array, scales: Array | float) -> Array:
    """Each row's probability, averaged over the learned noise parameters on a grid.

    At their best values a row would be judged by an ε, a β₂ and a noise level that it has itself drawn its way.
    """
    best = model.noise
    if len(residual) > CERTAIN_ROWS or not best.learned:
        return model.judge(residual, variance, scales).proba
    residual, variance = residual / scales, variance / scales**2
    # The share of the rows that the curve uses up says nothing about the noise.
    telling = max(np.mean(1 / (1 + variance * best.judge(residual, variance).weight)), 0.3)

    def judged(changes: dict[str, float]) -> tuple[float, Array]:
        noise = best.replace(**{name: getattr(best, name) * np.exp(change) for name, change in changes.items()})
        if not _possible(noise, slack=1.5):
            return -np.inf, np.zeros(len(residual))
        verdict = noise.judge(residual, variance * (noise.good_sd / best.good_sd) ** 2)
        return telling * verdict.log_density.sum() + noise.log_prior(), verdict.proba

    scale_nodes = SCALE_NODES if len(residual) <= FEW_ROWS else np.array([-1.5, 0.0, 1.5])
    middle, axes = judged({})[0], []
    for name in best.learned[:3]:
        bend = np.array([middle - judged({name: step})[0] for step in (-0.2, 0.2)])
        sd = 0.2 / np.sqrt(max(np.sum(bend[np.isfinite(bend)]), 0.01))
        axes.append(sd * (scale_nodes if name == best.scale_parameter else OTHER_NODES))
    nodes = [judged(dict(zip(best.learned, changes, strict=False))) for changes in itertools.product(*axes)]
    log_densities, probas = zip(*nodes, strict=True)
    return np.minimum(softmax(log_densities) @ np.array(probas), 1.0)


def _possible(noise: NoiseModel, slack: float) -> bool:
    """Whether the learned values are within their priors' bounds; a best value may sit on one, hence the slack."""
    for name, prior in noise.priors().items():
        low, high = (
            (0.0, min(slack * prior.upper, 0.999))
            if isinstance(prior, Beta)
            else (prior.lower / slack, prior.upper * slack)
        )
        if name in noise.learned and not low <= getattr(noise, name) <= high:
            return False
    return True


def variance_factor(attempt: Attempt) -> float:
    """How much larger the curve's variance is than that of a Gaussian fit with the same weights and parameters.

    A row that may be an outlier tells less than its weight says, since a nearer curve would raise that weight. And the
    curve moves with λ and the kernel's parameters, which adds to its variance by the delta method.
    """
    model, weights, rows = attempt.model, attempt.weights, slice(None, None, 1 + len(attempt.weights) // 20_000)
    residual, variance = attempt.residual[rows], attempt.variance[rows]
    scales = np.broadcast_to(attempt.scales, weights.shape)[rows]

    def pull(shift: Array | float) -> Array:
        weight = model.judge(residual + shift, variance, scales).weight
        return scales**2 * (residual + shift) / (variance + 1 / weight)

    nudge = 0.3 * model.noise.good_sd * scales
    claimed = np.sum(scales**2 / (variance + 1 / weights[rows]))
    slopes = (pull(nudge) - pull(-nudge)) / (2 * nudge)
    information = max(np.sum(slopes), 1e-9 * claimed)
    factor = float(np.clip(claimed / information, 1.0, 1.5))
    freedom = attempt.used_freedom
    if isinstance(model.noise, StudentT):  # Huber's sandwich: a t that outliers have made heavy has too sharp a peak
        few_rows = 1 + freedom / len(weights) * np.var(slopes) * (len(slopes) / information) ** 2  # and his correction
        sandwich = claimed * np.sum((pull(0.0) / scales) ** 2) / information**2
        factor = float(np.clip(sandwich * min(few_rows, 1.15) ** 2, factor, 5.0))
    factor *= 1 + 2 / residual_freedom(attempt)  # Student's t
    costly = not attempt.form.resolved or (attempt.form.name == "dense" and len(weights) > MAX_DENSE // 2)
    costly |= attempt.form.name == "state space" and len(weights) > CHAIN_ROWS
    if costly or not 0 < len(attempt.doubts) * len(weights) <= MAX_PROBES:
        return factor

    def mean(step: Array) -> Array:
        moved = model.at(model.log_values() + step)
        return attempt.form.condition(moved.kernel, moved.lam, weights, attempt.targets).mean

    centre = mean(0 * model.log_values())
    steps, size = attempt.doubts, 0.5
    if len(steps) > PROBES or isinstance(model.kernel, Additive):  # with random signs, the squares add up the same
        steps, size = np.random.default_rng(0).choice([-1.0, 1.0], (1, len(steps))) @ steps, 0.2
    moves = sum(weights @ ((mean(size * step) - centre) / size) ** 2 for step in steps)
    return factor + float(min(moves / max(freedom, 1.0), 1.0))


def residual_freedom(attempt: Attempt) -> float:
    """The good rows that the curve leaves for learning the noise level; infinite if that is given."""
    noise = attempt.model.noise
    if noise.scale_parameter not in noise.learned:
        return np.inf
    return float(max(np.sum(~attempt.flagged) - attempt.used_freedom, 4.0))


def _compared(attempt: Attempt, seen: list[Attempt]) -> list[Attempt]:
    """One attempt for each mode that was compared on these rows, the best first. They may predate the last parts."""
    modes: list[Attempt] = []
    for one in sorted(
        (one for one in seen if len(one.weights) == len(attempt.weights)), key=lambda one: -one.log_evidence
    ):
        near = not modes or one.log_evidence > modes[0].log_evidence - RIVAL_WITHIN
        if near and all(np.abs(proba_of(one) - proba_of(mode)).max() > 0.5 for mode in modes):
            modes.append(one)
    return modes


def rivals_of(attempt: Attempt, seen: list[Attempt]) -> list[Attempt]:
    return [one for one in _compared(attempt, seen) if np.any(one.flagged != attempt.flagged)]


def proba_of(attempt: Attempt) -> Array:
    return attempt.events.combined(attempt.verdict.proba) if attempt.events else attempt.verdict.proba


def _over_noise_levels(attempt: Attempt) -> Array:
    """`proba_of`, averaged over the good rows' sd where they are too few to fix it."""
    freedom, noise, events = residual_freedom(attempt), attempt.model.noise, attempt.events
    if freedom > FEW_ROWS or events and events.single is not None:
        return proba_of(attempt)
    telling, logs, probas = freedom / max(np.sum(~attempt.flagged), freedom), [], []
    for factor in np.exp(2 * SD_NODES / np.sqrt(2 * freedom)):
        other = noise.replace(beta1=noise.beta1 / factor)  # type: ignore[attr-defined]
        rows = RowNoise(attempt.problem, replace(attempt.model, noise=other), events=events)
        verdict = rows.verdict(attempt.residual, attempt.variance * factor)
        logs.append(telling * verdict.log_density.sum())
        probas.append(verdict.proba)
    proba = softmax(logs) @ np.array(probas)
    return events.combined(proba) if events else np.minimum(proba, 1.0)


def averaged(attempt: Attempt, seen: list[Attempt]) -> Array:
    """Each row's probability, averaged over the modes by their evidence. The attempt stands for the best of them."""
    modes, own = _compared(attempt, seen), _over_noise_levels(attempt)
    if len(modes) < 2 or attempt.log_evidence > modes[0].log_evidence + RIVAL_WITHIN:
        return own
    shares = softmax([max(attempt.log_evidence, modes[0].log_evidence), *(one.log_evidence for one in modes[1:])])
    return np.minimum(shares @ np.array([own, *map(proba_of, modes[1:])]), 1.0)
