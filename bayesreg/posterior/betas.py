"""The rows' own precisions β, given their residuals; and the likelihood of the noise parameters with β summed out."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from bayesreg.linalg.curve import chunks
from bayesreg.noise import MIN_CONTRAST, ContinuousNoise, NoiseModel
from bayesreg.posterior.parameters import Parameters
from bayesreg.terms import Array

DIFFERENCE = (
    1e-6  # gradients only steer NUTS; its acceptance uses the exact density, so a finite difference is harmless
)
STEP = 0.3  # of the rule by which a continuous β is drawn: its error is about exp(−π²/(2·STEP)), or 1e-7
NODES = STEP * np.arange(-27, 25)[:, None]
LATTICE = np.arange(-60.0, 8.0)[:, None]  # log β about the typical one, out to sds of 1e13 typical ones


def pick(log_odds: Array, rng: np.random.Generator) -> Array:
    """One index for each column, with these unnormalised log probabilities."""
    return _pick(np.exp(np.maximum(log_odds - log_odds.max(axis=0), -600.0)), rng)


def _pick(shares: Array, rng: np.random.Generator) -> Array:
    totals = np.cumsum(shares, axis=0)
    return (totals < totals[-1] * rng.random(shares.shape[1])).sum(axis=0)


@dataclass(frozen=True)
class Betas:
    """One draw of every row's β, with what the residuals alone say."""

    values: Array
    bad: Array
    proba: Array
    """P(outlier | residual), which has less Monte Carlo error than ``bad``."""


def draw_betas(noise: NoiseModel, x: Array, rng: np.random.Generator) -> Betas:
    """β given residuals x, in units of each row's own scale."""
    draw = _continuous if isinstance(noise, ContinuousNoise) else _discrete
    parts = [draw(noise, x[rows], rng) for rows in chunks(len(x), 128)]  # type: ignore[arg-type]
    return Betas(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))


def _discrete(noise: NoiseModel, x: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    probabilities, betas, bad = noise.components()
    shares = np.log(probabilities * np.sqrt(betas))[:, None] - betas[:, None] * (x * x)
    shares -= shares.max(axis=0)
    np.exp(np.maximum(shares, -600.0, out=shares), out=shares)
    chosen = _pick(shares, rng)
    return betas[chosen], bad[chosen], np.minimum((bad @ shares) / shares.sum(axis=0), 1.0)


def _continuous(noise: ContinuousNoise, x: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A quadrature rule about E[β | x], shifted at random. Picking a node by its weight is then a draw of β itself."""
    t = NODES + STEP * rng.random(len(x))
    offsets = 0.02 * np.sinh(t)
    betas = 0.5 * noise.weight(x) * np.exp(offsets)
    log_odds = noise.log_prior_of_beta(betas) + 1.5 * offsets - betas * (x * x) + np.log(np.cosh(t))
    values = betas[pick(log_odds, rng), np.arange(len(x))]
    return values, values < noise.typical_beta() / MIN_CONTRAST**2, noise.judge(x, 0.0).proba


def opposites(noise: NoiseModel, betas: Array, bad: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each row, a β of the other kind, good or bad, drawn from the prior; and the prior log odds of that kind.

    A continuous β keeps to the lattice through its present value, on which the odds are a finite sum.
    """
    if isinstance(noise, ContinuousNoise):
        typical = noise.typical_beta()
        candidates = typical * np.exp(LATTICE + np.log(betas / typical) % 1.0)
        log_prior = noise.log_prior_of_beta(candidates) + np.log(candidates)
        prior = np.exp(np.maximum(log_prior - log_prior.max(axis=0), -600.0))
        other = (candidates < typical / MIN_CONTRAST**2) != bad
    else:
        prior, candidates, kinds = (column[:, None] for column in noise.components())
        other = kinds != bad
    shares = prior * other
    chosen = np.broadcast_to(candidates, other.shape)[_pick(shares, rng), np.arange(len(betas))]
    return chosen, np.log(shares.sum(axis=0) / (prior * ~other).sum(axis=0))


def draw_residuals(noise: NoiseModel, size: int, rng: np.random.Generator) -> Array:
    """New residuals from the noise model, outliers included."""
    probabilities, betas, _ = noise.components()
    totals = np.cumsum(probabilities)
    return rng.standard_normal(size) / np.sqrt(2 * betas[np.searchsorted(totals, totals[-1] * rng.random(size))])


def _logaddexp(a: Array, b: Array) -> Array:
    """Several times faster than NumPy's, which is not vectorised."""
    gap = np.abs(a - b)
    np.negative(np.minimum(gap, 40.0, out=gap), out=gap)
    np.log1p(np.exp(gap, out=gap), out=gap)
    gap += np.maximum(a, b)
    return gap


FAST = SimpleNamespace(log=np.log, log1p=np.log1p, sqrt=np.sqrt, logaddexp=_logaddexp)


class NoiseLikelihood:
    """Σ log p(residual), as a function of the noise model's entries followed by the level's."""

    def __init__(self, parameters: Parameters, bars: Array, ramps: Array) -> None:
        """``ramps`` takes the level's entries to each row's log level."""
        self.parameters, self.bars, self.ramps = parameters, bars, ramps
        self.size = size = len(parameters.noise_variables)
        self.steps = DIFFERENCE * np.eye(size, size + 1, 1)[:, :, None]
        self.ramp_totals = ramps.sum(axis=0)
        self.built_in = type(parameters.fitted.noise).__module__.startswith("bayesreg.")

    def scales(self, level: Array) -> Array:
        return self.bars * np.exp(self.ramps @ level) if len(level) else self.bars

    def __call__(self, x: Array, residual: Array) -> tuple[float, Array]:
        own, level = x[: self.size], x[self.size :]
        z, entries = residual / self.scales(level), own[:, None, None] + self.steps
        if self.built_in:  # their formulas take all the alternatives at once
            noise = self.parameters.noise_at(entries)
            costs = noise.potential(z, FAST).reshape(-1, len(z))
            totals = costs.sum(axis=1) + len(z) * np.ravel(noise.log_normaliser())
        else:
            models = [self.parameters.noise_at(entries[:, k, 0]) for k in range(self.size + 1)]
            costs = np.array([noise.potential(z) for noise in models])
            totals = costs.sum(axis=1) + len(z) * np.array([noise.log_normaliser() for noise in models])
        gradient = (totals[0] - totals[1:]) / DIFFERENCE
        if not len(level):
            return -totals[0], gradient
        stretched = self.parameters.noise_at(own).potential(z * (1 + DIFFERENCE), FAST if self.built_in else np)
        of_level = (stretched - costs[0]) @ self.ramps / DIFFERENCE - self.ramp_totals
        return -totals[0] - self.ramp_totals @ level, np.concatenate([gradient, of_level])
