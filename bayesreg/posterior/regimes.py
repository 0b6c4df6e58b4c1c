"""A walk's regimes and jumps in one chain, and the scans that move them together with the rows' kinds."""

from typing import Any

import numpy as np

from bayesreg.fitting.filtering import cliff_of
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Walk
from bayesreg.linalg import kalman
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import NO_STATES, Chain
from bayesreg.model.regimes import LEVELS, REAL_JUMP, Volatility
from bayesreg.noise import Faults
from bayesreg.posterior import scan
from bayesreg.posterior.additive import Passes
from bayesreg.posterior.observations import Latents, Observations
from bayesreg.posterior.runs import Story
from bayesreg.posterior.target import Target, volatility_of
from bayesreg.terms import Array, Tensor

OFFERED_ROWS = 400  # that are offered their other kind in a scan, beside those that the fit has any doubt of
DOUBT = 0.02


def jump_prior(fit: Fit, volatility: Volatility) -> Array:
    """The jumps' rate, their scale, and the size beyond which they are rarer."""
    noise = fit.model.noise
    assert isinstance(noise, Faults)
    cliff = cliff_of(noise, np.atleast_1d(noise.core_sd * fit.scales) ** 2)
    return np.array([volatility.jumps, cliff, REAL_JUMP * fit.problem.spread])


def fitted_regimes(fit: Fit, chain: Chain, volatility: Volatility | None) -> tuple[Array, Array]:
    """In the chain's order, the regime that is nearest to the fit's factor, and the size of any jump."""
    size, curve = len(chain.order), fit.curve
    factors = np.ones(size) if chain.factors is None or not (volatility and volatility.varies) else chain.factors
    regimes = np.searchsorted(np.sqrt(LEVELS[1:] * LEVELS[:-1]), factors)
    if volatility:
        regimes = np.clip(regimes, *np.flatnonzero(volatility.shares)[[0, -1]])
    if chain.jumps is None or not volatility or not volatility.jumps:
        return regimes, np.zeros(size)
    assert isinstance(curve, AdditiveCurve) and curve.smoothed and curve.rest is not None
    return regimes, chain.jumps * curve.smoothed.states(curve.rest[:, None])[1][:, 0, 0]


def climbed(chain: Chain, steps: Tensor, xp: Any = np) -> Tensor:
    """The running sum of these steps within each group, in the chain's order."""
    total = xp.cumsum(steps)
    return total - (total - steps)[np.maximum.accumulate(np.where(chain.index < 0, np.arange(len(chain.index)), 0))]


class Regimes:
    """Its arrays are in the order of the walk's chain."""

    def __init__(self, target: Target, chain: Chain, rng: np.random.Generator) -> None:
        self.target, self.plain, self.rng = target, chain, rng
        self.volatility = volatility = volatility_of(target.fit)
        regimes, self.jumps = fitted_regimes(target.fit, chain, volatility)
        self.marks = np.where((chain.index < 0) | (regimes != np.roll(regimes, 1)), regimes, -1)
        self.factors, self.prior = LEVELS[regimes], np.empty(0)
        if volatility and volatility.varies:
            self.prior = np.append(volatility.switching * volatility.shares, 1 - volatility.switching)
        self.jump_prior = jump_prior(target.fit, volatility) if volatility and volatility.jumps else None
        doubtful = np.any(target.modes, axis=0) | (target.fit.proba > DOUBT)
        self.offers = (np.maximum(doubtful, OFFERED_ROWS / target.size) * target.observations.flippable)[chain.order]
        self._settle()

    def _settle(self) -> None:
        plain = self.plain
        usual = self.volatility.usual if self.volatility else 1.0
        self.chain_factors = np.where(plain.index < 0, 1.0, self.factors)  # a group's start has no regime
        self.chain = plain.loosened(self.chain_factors, np.zeros(len(self.jumps)), usual)
        self.climb = plain.unsorted(climbed(plain, self.jumps)) if self.jumps.any() else np.zeros(len(self.jumps))

    def path(self) -> Array:
        """Each row's regime."""
        return np.searchsorted(LEVELS, self.factors)

    def log_prior(self, path: Array) -> float:
        """Of a path of regimes, with the marks summed out."""
        if path.min() < 0 or path.max() >= len(LEVELS):
            return -np.inf
        return float(np.log(self.prior[path] + self.prior[-1] * self._stays(path)).sum())

    def _stays(self, path: Array) -> Array:
        return (path == np.roll(path, 1)) & (self.plain.index >= 0)

    def follow(self, path: Array) -> None:
        """Take this path, and draw its marks."""
        fresh = self.rng.random(len(path)) * (self.prior[path] + self.prior[-1] * self._stays(path)) < self.prior[path]
        self.marks, self.factors = np.where(fresh, path, -1), LEVELS[path]
        self._settle()

    def drawn(self) -> dict[str, Array]:
        """What varies, under its public name and in the order of the rows."""
        found = {"volatility": self.factors} if len(self.prior) else {}
        found |= {} if self.jump_prior is None else {"jump": self.jumps}
        return {name: self.plain.unsorted(values) for name, values in found.items()}

    def retold(self, rows: Array, story: Story) -> None:
        """Take the regimes and the jumps at these rows from the filter's story."""
        self.jumps = np.where(rows, story.jumps, self.jumps)
        if len(self.prior):
            self.follow(np.where(rows, story.regimes, self.path()))
        self._settle()

    def _trade(self, passes: Passes, y: Array) -> None:
        """Between two successive jumps. ``y`` is what the walk has to explain beside the present ones."""
        places, steps = np.flatnonzero(self.jumps), np.zeros(len(y))
        first, second = places[self.rng.integers(len(places) - 1) :][:2]
        steps[first], steps[second] = 1.0, -1.0
        errors = kalman.innovations(
            passes.moves, passes.gain, np.column_stack([y, climbed(self.plain, steps)]), NO_STATES
        )
        pull, curvature = passes.gain[:, 3] * errors[:, 1] @ errors
        assert self.jump_prior is not None
        self.jumps += steps * scan.traded(
            self.jumps[first], self.jumps[second], pull, curvature, self.jump_prior, self.rng
        )

    def move(
        self, observations: Observations, x: Array, walk: Walk, lam: float, latents: Latents, rest: Array
    ) -> Latents:
        """``rest`` is the curve less its walk."""
        order, rng = self.plain.order, self.rng
        if self.jump_prior is not None:
            y = (latents.targets - rest - self.climb)[order]
            passes = Passes(self.chain.moves(walk, lam), latents.weights[order], y)
            before, self.jumps = self.jumps, self.jumps.copy()
            scan.scan_jumps(self.plain.index, passes.gain, passes.tables, self.jumps, self.jump_prior, rng)
            if np.count_nonzero(self.jumps) > 1:
                self._trade(passes, y - climbed(self.plain, self.jumps - before))
            self._settle()
        offered, base = (
            np.flatnonzero(rng.random(len(order)) < self.offers * observations.judged[order]),
            rest + self.climb,
        )
        if not len(offered) and not len(self.prior):
            return latents
        rows, own = np.zeros((len(order), 8)), order[offered]
        rows[:, scan.WEIGHT], rows[:, scan.TARGET] = latents.weights[order], (latents.targets - base)[order]
        rows[:, scan.GAIN], rows[:, scan.BAD] = -np.inf, latents.bad[order]
        others = latents.take(own)
        if len(offered):
            others, rows[offered, scan.GAIN] = observations.opposites(x, latents, own, rng)
            rows[offered, scan.OTHER_WEIGHT], rows[offered, scan.OTHER_TARGET] = (
                others.weights,
                others.targets - base[own],
            )
        if observations.coupled:
            rows[:, scan.IF_GOOD :] = observations.couplings(x)[order]
        passes = Passes(self.chain.moves(walk, lam), rows[:, scan.WEIGHT].copy(), rows[:, scan.TARGET].copy())
        steps = self.plain.table(walk, lam), self.plain.index
        scan.scan(steps, passes.tables, rows, self.factors, self.marks, self.prior, rng)
        if len(self.prior):
            self._settle()
        flipped = np.flatnonzero(rows[offered, scan.BAD] != latents.bad[own])
        return latents.changed(own[flipped], others.take(flipped))
