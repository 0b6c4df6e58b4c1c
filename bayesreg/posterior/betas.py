"""The paper's noise models, in which y is the value and each row has a precision β of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from bayesreg.fitting.result import Fit
from bayesreg.linalg.curve import chunks
from bayesreg.noise import MIN_CONTRAST, ContinuousNoise, NoiseModel
from bayesreg.posterior.observations import DIFFERENCE, Latents, Observations, Reweighing
from bayesreg.posterior.parameters import Parameters
from bayesreg.terms import Array, Tensor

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


def checked_sd(fitted: NoiseModel, noise: NoiseModel) -> Tensor:
    """Of a row that is known to be good: the fit's good rows', moved with the parameter that sets the noise level."""
    name = fitted.scale_parameter
    power = np.log2(fitted.replace(**{name: 2 * getattr(fitted, name)}).good_sd / fitted.good_sd)
    return fitted.good_sd * (getattr(noise, name) / getattr(fitted, name)) ** power


class Scattered(Observations):
    """A row that is known to be good is Gaussian, with the good rows' sd."""

    def __init__(self, fit: Fit, parameters: Parameters, held: Array) -> None:
        super().__init__(fit, parameters, held)
        problem, scales = fit.problem, self.scales(parameters.vector(fit.model))
        self.bars = self.bars * (fit.model.widened(scales, problem.X) / scales)
        self.sure = np.flatnonzero(~held & ~self.judged)
        self.rows = slice(None) if self.judged.all() else np.flatnonzero(self.judged)
        size = len(parameters.noise_variables)
        self.steps = DIFFERENCE * np.eye(size, size + 1, 1)[:, :, None]
        self.built_in = type(fit.model.noise).__module__.startswith("bayesreg.")
        scale = parameters.common_scale()
        self.scale_entries, self.common_power = np.array(scale[:1] if scale else [], int), scale[1] if scale else 0.0
        self.log_slopes = problem.response.log_slope(problem.response.inverse(problem.y + problem.offset))

    def density(self, x: Array, f: Array) -> tuple[float, Array]:
        own, scales, at = x[self.parameters.noise], self.scales(x), self.parameters.noise_at
        z, entries = (self.y - f) / scales, own[:, None, None] + self.steps
        if self.built_in and not len(self.sure):  # their formulas take all the alternatives at once
            noise, size = at(entries), len(judged := z[self.rows])
            totals = noise.potential(judged, FAST).reshape(-1, size).sum(axis=1) + size * np.ravel(
                noise.log_normaliser()
            )
        else:
            totals = -np.array([self._log_densities(at(one[:, 0]), z) @ ~self.held for one in entries.swapaxes(0, 1)])
        gradient = (totals[0] - totals[1:]) / DIFFERENCE
        if not self.ramps.size:
            return -totals[0], gradient
        here, stretched = (self._log_densities(at(own), z * factor) for factor in (1.0, 1 + DIFFERENCE))
        of_level = (((here - stretched) / DIFFERENCE - 1) * ~self.held) @ self.ramps
        return -totals[0] - np.log(scales) @ ~self.held, np.concatenate([gradient, of_level])

    def _log_densities(self, noise: NoiseModel, z: Array) -> Array:
        found = noise.log_density(z)
        if len(self.sure):
            sd = checked_sd(self.fit.model.noise, noise)
            found[self.sure] = -0.5 * ((z[self.sure] / sd) ** 2 + np.log(2 * np.pi * sd**2))
        return found

    def _noise(self, x: Array) -> NoiseModel:
        return self.parameters.noise_at(x[self.parameters.noise])

    def draw(self, x: Array, f: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        noise, scales, rows = self._noise(x), self.scales(x), self.rows
        betas = draw_betas(noise, ((self.y - f) / scales)[rows], rng)
        weights, bad, proba = np.full(len(f), self.idle), self.held.copy(), self.held.astype(float)
        weights[rows], bad[rows], proba[rows] = 2 * betas.values / scales[rows] ** 2, betas.bad, betas.proba
        if len(self.sure):
            weights[self.sure] = (checked_sd(self.fit.model.noise, noise) * scales[self.sure]) ** -2.0
        return Latents(weights, np.where(self.held, 0.0, self.y), bad, bad), proba

    def reweighed(self, x: Array, latents: Latents) -> Reweighing:
        powers, now = -self.common_power * ~self.held, x[self.scale_entries]

        def at(entries: Array) -> tuple[Array, Callable[[Array], Array]]:
            variances = np.exp(powers * np.sum(entries - now)) / latents.weights
            return variances, lambda gradient: np.full(len(now), gradient @ (powers * variances))

        return at

    def opposites(self, x: Array, latents: Latents, rows: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        per_beta, bad = 2 / self.scales(x)[rows] ** 2, latents.bad[rows]
        betas, prior_odds = opposites(self._noise(x), latents.weights[rows] / per_beta, bad, rng)
        return Latents(betas * per_beta, self.y[rows], ~bad, ~bad), prior_odds

    def pointwise(self, x: Array, f: Array) -> Array:
        scales = self.scales(x)
        return self._log_densities(self._noise(x), (self.y - f) / scales) - np.log(scales) + self.log_slopes

    def replicate(self, x: Array, f: Array, rng: np.random.Generator) -> Array:
        problem = self.fit.problem
        return problem.in_units(f + problem.offset + draw_residuals(self._noise(x), len(f), rng) * self.scales(x))
