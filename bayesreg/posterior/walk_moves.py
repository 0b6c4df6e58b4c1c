"""A chain's moves on a `Walk`, given the other parts of the curve and with the walk itself integrated out."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bayesreg.fitting.filtering import run_filter
from bayesreg.kernels import Additive, Walk
from bayesreg.linalg.statespace import StateSpace, StateSpaceConditioned
from bayesreg.linalg.switching import RIPPLED, SINGLE
from bayesreg.model.regimes import LEVELS, Runs
from bayesreg.noise import Faults
from bayesreg.posterior import spectrum
from bayesreg.posterior.additive import in_lanes, tables_of, walk_evidence
from bayesreg.posterior.chain import Chain
from bayesreg.posterior.evidence import LogDensity
from bayesreg.posterior.lanes import LANES, chosen, log_evidences
from bayesreg.posterior.observations import Reweighing
from bayesreg.posterior.recorded import Recorded
from bayesreg.posterior.regimes import Regimes
from bayesreg.posterior.runs import Story, period_of
from bayesreg.posterior.scan import log_evidence
from bayesreg.posterior.stabiliser import Fading, Stabiliser
from bayesreg.terms import Array

POWERS = {
    "noise": 1.0,
    "drift": 0.5,
    "bend": 0.25,
}  # of a walk's variance, with which the root of its information grows
FADING = ("memory", "scale")
FAINT = 4.0  # how far below the one that leads the other log variances begin a climb
CLIMB, FAR_ABOVE = 40, 10.0  # the gradients that it may take, and the nats that it must gain
TAIL_TRIES = 2
NUTS_TURN, SCAN_TURN, TAIL_TURN, RUN_TURN = 12, 3, 4, 16  # see `Chain.has_turn`
LEVEL_TURN = 2  # NUTS's instead, where the noise has a level that is learned: the leaps do not move that
LEAPS = 2  # a sweep


class WalkMoves:
    def __init__(self, chain: Chain, fitted: StateSpaceConditioned, entries: Array) -> None:
        """``entries`` are those of the walk's parameters."""
        assert fitted.form.chain
        self.chain, self.regimes = chain, Regimes(chain.target, fitted.form.chain, chain.rng)
        self.order, self.entries = fitted.form.chain.order, np.r_[entries, chain.observations.scale_entries]
        no_trend = replace(fitted.form.trend, degree=-1, rotation=np.eye(0))
        self.alone = StateSpace(fitted.form.X, no_trend, Additive([self.walk]), fitted.form.chain)
        self.names = [name for name in self.walk.learned if name in POWERS]
        self.bands = spectrum.bands_of(len(self.order), len(self.order) / np.sum(fitted.form.chain.index < 0))
        self.run_period = max(period_of(chain.target.fit), RUN_TURN * chain.many_rows)
        self.step = chain.nuts("walk", self.entries, 0, self._stabiliser(fitted), careful=True, in_turns=True)

    @property
    def walk(self) -> Walk:
        assert isinstance(kernel := self.chain.model.kernel, Additive) and kernel.walk
        return kernel.walk

    def _stabiliser(self, fitted: StateSpaceConditioned) -> Stabiliser | None:
        """Also notes the variances' entries; the values at which each would be the whole of a prediction's error; and
        the powers of their exponentials that the variances are."""
        chain, good, count = self.chain, ~self.chain.target.modes[0][self.order], len(self.walk.learned)
        self.sizes = self.entries[:0]
        if self.walk.input is None or not good.any():
            return None
        errors = 1 / fitted.precisions[good]
        whole = np.log(2 * chain.model.lam * np.median(errors / self.regimes.factors[good]))
        found = [(self.walk.learned.index(name), whole, 1.0, POWERS[name]) for name in self.names]
        if len(self.entries) > count and self.entries[count] < chain.parameters.noise.stop:
            sign = -(chain.observations.common_power or 1.0)
            whole = chain.x[self.entries[count]] + np.log(np.median(errors * fitted.weights[good])) / sign
            found.append((count, whole, sign, sign))
        places, self.wholes, self.signs, powers = np.reshape(found, (-1, 4)).T
        self.sizes = self.entries[places.astype(np.intp)]
        information = 0.5 * good.sum() / chain.parameters.coordinates.precision[self.sizes]
        plain = places.astype(np.intp), self.wholes - 0.5 * np.log(information) / powers, powers
        gain = np.clip(np.median((fitted.gain[:, 0] * fitted.precisions)[good]), 1e-4, 1.0)  # of the level
        window = 3.5 / gain - 3  # about the rows that the curve averages
        if not {"bend", "memory"} <= set(learned := self.walk.learned):
            return Stabiliser(*plain)
        return Fading(*plain, learned.index("bend"), learned.index("memory"), np.log(window))

    def move(self, rest: Array) -> None:
        """``rest`` is the curve less its walk."""
        chain, lam = self.chain, self.chain.model.lam
        if chain.target.walk_runs and not chain.sweeps % self.run_period:
            self._move_runs(chain.target.walk_runs, rest)
        y = (chain.latents.targets - rest - self.regimes.climb)[self.order]
        if self.step:  # the noise level moves with the walk's parameters, as they share out the rows' roughness
            weigh, scales = chain.observations.reweighed(chain.x, chain.latents), chain.observations.scale_entries
            evidence = walk_evidence(self.walk, lam, self.regimes.chain, y, weigh)
            if chain.sweeps == 1 and len(self.sizes) > 1:
                self._restart(evidence)
            if chain.has_turn(LEVEL_TURN if chain.observations.ramps.size else NUTS_TURN):
                chain.adopt(self.step(evidence))
            if self.walk.input is not None:
                self._leap(y, weigh)
            chain.latents = chain.latents.weighing(1 / weigh(chain.x[scales])[0])
        if len(self.regimes.prior) and len(self.sizes) >= len(self.names) == len(POWERS):
            self._relabel(y)
        restless = len(self.regimes.prior) > 0  # the regimes are then the slowest to mix, and the tails with them
        if restless or chain.has_turn(TAIL_TURN, adapts=False):
            self._move_tails(y)
        if restless or chain.has_turn(SCAN_TURN, adapts=False):
            chain.latents = self.regimes.move(chain.observations, chain.x, self.walk, lam, chain.latents, rest)

    def _move_runs(self, runs: Runs, rest: Array) -> None:
        """Draw the runs from the switching filter, which sums over the walk, its regimes and jumps, and single faults.

        Where they have changed, those three are taken from the same draw, so that they explain the cliffs.
        """
        chain, along, before = self.chain, self.regimes.plain, self.chain.observations
        assert isinstance(before, Recorded) and isinstance(noise := chain.model.noise, Faults)
        variances, problem = before.variances(chain.x, noise), chain.target.fit.problem
        found = run_filter(problem, chain.model, along, rest, variances, runs, self.walk.volatility)
        story = Story.drawn(found.lattice, chain.rng)
        chain.observations = after = before.with_runs(along.unsorted(story.in_run))
        if (changed := (after.held != before.held)[self.order]).any():
            changed[1:] |= changed[:-1] & (along.index[1:] >= 0)
            self.regimes.retold(changed, story)
            rows, kinds = self.order[changed], story.kinds[changed]
            told = after.told(chain.x, rows, kinds == SINGLE, kinds == RIPPLED, chain.rng)
            chain.latents = chain.latents.changed(rows, told)

    def _restart(self, evidence: LogDensity) -> None:
        """Climb from where each variance is the whole roughness, and begin at the top if it is far above the fit.

        In a long series a chain would take longer than its tuning to get there.
        """
        chain, coordinates = self.chain, self.chain.parameters.coordinates[self.entries]

        def cost(q: Array) -> tuple[float, Array]:
            value, gradient = coordinates.log_density(q, evidence)
            return (-value, -gradient) if np.isfinite(value + gradient.sum()) else (np.inf, np.zeros(len(q)))

        q, least = chain.q.copy(), cost(chain.q[self.entries])[0] - FAR_ABOVE - len(self.entries)
        fading = [self.entries[place] for place, name in enumerate(self.walk.learned) if name in FADING]
        for logs in FAINT * (np.eye(len(self.sizes)) - 1):
            x = chain.x.copy()
            x[self.sizes], x[fading] = self.wholes + logs / self.signs, 1.0
            start = coordinates.free(coordinates.inside(x[self.entries]))
            found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxfun": CLIMB})
            if found.fun < least:
                q[self.entries], least = found.x, found.fun
        chain.adopt(q)

    def draw(self, rest: Array) -> Array:
        """The walk, with its jumps."""
        chain, climb = self.chain, self.regimes.climb
        form, y = self.alone.on(self.regimes.chain), chain.latents.targets - rest - climb
        return form.condition(Additive([self.walk]), chain.model.lam, chain.latents.weights, y).draw(chain.rng) + climb

    def _white(self, weigh: Reweighing) -> tuple[Array, Array | None]:
        """Two lines: what a unit of the noise's variance adds to each row's, and the rest. And the rows' variances at
        one fixed value of it; None if it cannot move here."""
        scales = self.chain.x[self.chain.observations.scale_entries]
        if len(self.sizes) > len(self.names):
            levels = self.wholes[-1] + np.log([1.0, 2.0, 3.0]) / self.signs[-1]
            one, two, three = (weigh(np.r_[level, scales[1:]])[0][self.order] for level in levels)
            if np.max(np.abs(one + three - 2 * two) / two) < 1e-9:  # unless a spike is in a row with a blank input
                unit = np.exp(-self.signs[-1] * self.wholes[-1])
                return np.array([(two - one) * unit, np.maximum(2 * one - two, 0.0)]), one
        return np.outer([0.0, 1.0], weigh(scales)[0][self.order]), None

    def _leap(self, y: Array, weigh: Reweighing) -> None:
        """Choose among values that give the rows a like spectrum. The tie must not depend on the values that move."""
        chain, along, walk, (noise, typical) = self.chain, self.regimes.chain, self.walk, self._white(weigh)
        moving = {name: own for name, own in zip(walk.learned, self.entries, strict=False) if name in spectrum.NAMES}
        moving |= {} if typical is None else {"white": self.sizes[-1]}
        if not moving:
            return
        free, entries = np.array([spectrum.NAMES.index(name) for name in moving]), list(moving.values())
        signs = np.array([self.signs[-1] if name == "white" else 1.0 for name in moving])
        logs, prior = np.log([np.ravel(getattr(walk, name, 1.0))[0] for name in spectrum.NAMES]), np.zeros((4, 6))
        logs[free], own = signs * chain.x[entries], chain.parameters.coordinates[entries]
        prior[:2, free] = signs * own.mean, own.precision / signs**2
        prior[2:, free] = np.sort([signs * own.lower, signs * own.upper], axis=0)
        weights, start = 1 / (noise[1] if typical is None else typical), logs[free]
        usual = 0.5 / chain.model.lam * np.exp(np.log(self.regimes.factors).mean())
        units = np.r_[[usual] * 3, noise @ (weights / weights.sum()) ** 2 * len(y)]
        steps = along.index, self.regimes.chain_factors, y
        for _ in range(LEAPS):
            tried = spectrum.alike(logs, free, prior, units, self.bands, chain.rng)
            values = dict(zip(spectrum.NAMES, np.exp(tried.T), strict=True))
            tables = in_lanes(tables_of(walk, chain.model.lam, along, values, LANES))
            variances = noise.T @ [values["white"], np.ones(LANES)]
            logs = tried[chosen(log_evidences(tables, variances, steps), chain.rng)]
        x = chain.x.copy()
        x[entries] = np.where(logs[free] == start, x[entries], logs[free] / signs)
        chain.adopt_limited(x)

    def _relabel(self, y: Array) -> None:
        """Propose that every step takes the next regime, while the variances make up for it. The curve hardly differs,
        but no other move can cross from one such description to another."""
        chain, regimes, along, by = self.chain, self.regimes, self.regimes.chain, self.chain.rng.choice([-1, 1])
        x, coordinates, path = chain.x.copy(), chain.parameters.coordinates, regimes.path()
        x[own := self.sizes[: len(POWERS)]] -= by * np.log(LEVELS[1] / LEVELS[0])
        odds = regimes.log_prior(path + by) - regimes.log_prior(path)
        if not np.isfinite(odds) or np.any((x[own] <= coordinates.lower[own]) | (x[own] >= coordinates.upper[own])):
            return
        values = dict(zip(self.names, np.exp([x[own], chain.x[own]]).T, strict=True))
        tables, weights = tables_of(self.walk, chain.model.lam, along, values, 2), chain.latents.weights[self.order]
        for sign, table, one, steps in zip((1, -1), tables, (x, chain.x), (path + by, path), strict=True):
            factors = np.where(along.index < 0, 1.0, LEVELS[steps])
            odds += sign * (coordinates.log_prior(one)[0] + log_evidence(table, along.index, factors, weights, y))
        if np.log(chain.rng.random()) < odds:
            regimes.follow(path + by)
            chain.adopt_limited(x)

    def _move_tails(self, y: Array) -> None:
        chain, factors = self.chain, self.regimes.chain_factors
        if proposals := chain.observations.tail_proposals():
            table, index = self.regimes.chain.table(self.walk, chain.model.lam), self.regimes.chain.index
            chain.move_noise(
                lambda weights: log_evidence(table, index, factors, weights[self.order], y), proposals * TAIL_TRIES
            )
