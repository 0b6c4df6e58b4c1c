"""The rows' likelihood in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesreg.noise import Faults, Mixture, NoiseModel, Normal, StudentT
from bayesreg.noise.faults import SPIKE
from bayesreg.posterior import kinds
from bayesreg.posterior.betas import checked_sd, draw_residuals
from bayesreg.posterior.recorded import NEVER, Recorded, draw_readings
from bayesreg.posterior.runs import clump_odds, clump_of
from bayesreg.posterior.target import Target
from bayesreg.terms import Array, Tensor


def observe(target: Target, rows: Array, noise: NoiseModel, f: Tensor, scales: Tensor, betas: bool) -> None:
    """Add ``y`` for these rows of the target, given the curve on the response's scale and the noise sd's factors."""
    if isinstance(target.observations, Recorded):
        if betas:
            raise ValueError("Under Faults a row's kind is more than its β; leave betas=False.")
        _recorded(target, rows, noise, f, scales)
    elif not betas:
        _scattered(target, rows, noise, f, scales)
    elif not target.observations.judged.all():
        raise ValueError("Some rows are known to be good or bad, or are in a run, and have no β; leave betas=False.")
    else:
        y = target.y[rows] + target.fit.problem.offset
        pm.Normal("y", f, scales / pt.sqrt(2 * _betas(noise)), observed=y, dims="row")


def _with(noise: NoiseModel, values: tuple[Tensor, ...], drawn: bool = False) -> Any:
    """PyMC pads each of the values to the shape of y."""
    values = tuple(float(np.ravel(value)[0]) if drawn else pt.flatten(value)[0] for value in values)
    return noise.replace(**dict(zip(noise.learned, values, strict=True)))


def _scattered(target: Target, rows: Array, noise: NoiseModel, f: Tensor, scales: Tensor) -> None:
    """y, on the response's scale, with its β summed out. That leaves the density exp(−V)/Z."""
    held, judged, fitted = target.held[rows], target.observations.judged[rows], target.fit.model.noise

    def logp(value: Tensor, f: Tensor, scales: Tensor, *values: Tensor) -> Tensor:
        own = _with(noise, values)
        found = own.log_density((value - f) / scales, pt) - pt.log(scales)
        if judged.all():
            return found
        sd = scales * checked_sd(fitted, own)
        return pt.where(judged, found, pt.where(held, 0.0, pm.logp(pm.Normal.dist(f, sd), value)))

    def random(f: Array, scales: Array, *values: Array, rng: np.random.Generator, size: Any = None) -> Array:
        shape = np.shape(f) if size is None else tuple(size)
        return f + scales * draw_residuals(_with(noise, values, True), int(np.prod(shape)), rng).reshape(shape)

    values, y = (getattr(noise, name) for name in noise.learned), target.y[rows] + target.fit.problem.offset
    pm.CustomDist("y", f, scales, *values, logp=logp, random=random, observed=y, dims="row")


def _recorded(target: Target, rows: Array, noise: NoiseModel, f: Tensor, scales: Tensor) -> None:
    """y in its own units, with its kind summed out. The density is that of the table's own readings: each is an
    interval that was worked out beforehand."""
    fit, observations = target.fit, target.free
    problem, clump = fit.problem.take(rows), clump_of(fit)
    assert isinstance(observations, Recorded) and problem.readings
    extra, far, fixed, held = (getattr(observations, name)[rows] for name in ("extra", "far", "fixed", "held"))
    tables, log_steps = [table.T[rows] for table in observations.ways.tables], observations.log_units[rows]
    in_run = pt.zeros(len(rows), dtype=bool)
    if target.has_runs and clump is None:
        in_run = pm.Data("in_run", (fit.held & observations.judged)[rows], dims="row").astype(bool)

    def parts(f: Tensor, scales: Tensor, own: Faults) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's chance of being bad, and its log probability if it is good and if it is bad."""
        ways = _log_masses(tables, own, f - problem.offset, 0.5 / own.beta1 * scales**2 + extra)
        good, bad = (pt.logsumexp(some, axis=1) for some in (ways[:, :SPIKE], ways[:, SPIKE:]))
        return own.chances(far, pt), good, bad

    def mixed(chance: Tensor, good: Tensor, bad: Tensor) -> Tensor:
        either = pt.logaddexp(pt.log1p(-chance) + good, pt.log(chance) + bad)
        return pt.where(np.isnan(fixed), either, pt.where(fixed == 0, good, bad))

    def logp(value: Tensor, f: Tensor, scales: Tensor, in_run: Tensor, *values: Tensor) -> Tensor:
        return pt.where(in_run | held, 0.0 * value, mixed(*parts(f, scales, _with(noise, values))) - log_steps)

    def random(f: Array, scales: Array, _: Array, *values: Array, rng: np.random.Generator, size: Any = None) -> Array:
        own, shape = _with(noise, values, True), np.shape(f) if size is None else tuple(size)
        f, variances = (
            np.broadcast_to(a, shape).reshape(-1, len(rows)) for a in (f, 0.5 / own.beta1 * scales**2 + extra)
        )
        lines = zip(f - problem.offset, variances, strict=True)
        return np.reshape([draw_readings(problem, own, *line, own.chances(far), rng) for line in lines], shape)

    values = tuple(getattr(noise, name) for name in noise.learned)
    pm.CustomDist("y", f, scales, in_run, *values, logp=logp, random=random, observed=problem.readings.y, dims="row")
    own = parts(f, scales, _with(noise, values))
    if clump is not None:
        pm.Potential("clump", pt.softplus(clump_odds(fit) - mixed(*own)[clump[rows]].sum()))
    if observations.coupled:
        order, places = np.argsort(rows)[observations.order], observations.places[observations.order]
        chance, good, bad = (part[order] for part in own)
        together = _forward(chance, good, bad, in_run[order], observations.again, places)
        pm.Potential("faults_in_a_row", together - pt.where(in_run, 0.0, mixed(*own))[order].sum())


def _log_masses(tables: list[Array], noise: Faults, f: Tensor, variances: Tensor) -> Tensor:
    """The log probability of each row's `Ways`, given that it is good or that it is bad."""
    kind, factor, low, high, width, flicker = tables
    kind, curved, bounded = kind.astype(np.intp), width > 0, np.isfinite(width)
    ratios = pt.stack([pt.as_tensor(ratio, dtype="float64") for ratio in noise.variance_ratios()])[kind]
    variance = pt.where(curved, variances[:, None] * ratios + flicker, 1.0)
    span, sd = np.where(curved & bounded, width, 1.0), pt.sqrt(variance)
    below, above = (np.where(np.isfinite(end), end, 0.0) - f[:, None] for end in (low, high))
    narrow, blurred = bounded & (span**2 < kinds.NARROW * variance), variance + span**2 / 12
    density = np.log(span) - 0.5 * (pt.log(2 * np.pi * blurred) + 0.25 * (below + above) ** 2 / blurred)
    # Both ends are taken to the lower tail, where the logs keep their digits.
    exact = curved & ~narrow
    below, above = (
        pt.where(exact & np.isfinite(low), below / sd, -1.0),
        pt.where(exact & np.isfinite(high), above / sd, 1.0),
    )
    mirrored = np.isinf(high) | (np.isfinite(low) & (below + above > 0))
    near, far = (pm.logcdf(pm.Normal.dist(), pt.where(mirrored, -a, b)) for a, b in ((below, above), (above, below)))
    mass = near + pt.where(bounded, pt.log1mexp(pt.where(bounded, far - near, -1.0)), 0.0)
    shares = pt.log(noise.shares(pt))[kind] + np.log(np.where(factor > 0, factor, 1.0))
    return pt.where(factor > 0, shares + pt.where(curved, pt.where(narrow, density, mass), 0.0), NEVER)


def _forward(chance: Tensor, good: Tensor, bad: Tensor, in_run: Tensor, again: float, places: Array) -> Tensor:
    """The log likelihood where a fault makes another likelier: a product of 2 × 2 matrices, taken in pairs."""
    known = places[:, :1] >= 4
    chances = pt.where((places >= 2) & ~known, pt.maximum(chance, again)[:, None], chance[:, None])
    to_good = pt.where(known, np.where(places == 4, 0.0, NEVER), pt.log1p(-chances)) + good[:, None]
    to_bad = pt.where(known, np.where(places == 5, 0.0, NEVER), pt.log(chances)) + bad[:, None]
    to_good, to_bad = pt.where(in_run[:, None], 0.0, to_good), pt.where(in_run[:, None], NEVER, to_bad)
    size = 1 << (len(places) - 1).bit_length()
    padding = np.tile([[0.0, NEVER], [NEVER, 0.0]], (size - len(places), 1, 1))
    steps = pt.concatenate([pt.stack([to_good, to_bad], axis=2), padding])
    for _ in range(size.bit_length() - 1):
        steps = pt.logsumexp(steps[::2, :, :, None] + steps[1::2, None, :, :], axis=2)
    return pt.logsumexp(steps[0, 0])


def _betas(noise: NoiseModel) -> Tensor:
    """Each row's own β, under its prior."""
    if isinstance(noise, Mixture):
        shares, widths = noise._outlier_parts()
        probabilities = pt.stack([1 - noise.eps, *(noise.eps * share for share in shares)])
        kind = pm.Categorical("kind", probabilities, dims="row")
        betas = pt.stack([noise.beta1, *(noise.beta2 / width**2 for width in widths)])
        return pm.Deterministic("row_beta", betas[kind], dims="row")
    if isinstance(noise, StudentT):
        return pm.Gamma("row_beta", noise.df / 2, noise.df / (2 * noise.beta), dims="row")
    if isinstance(noise, Normal):
        return noise.beta
    raise ValueError(f"PyMC has no distribution for the β of {type(noise).__name__}; leave betas=False.")
