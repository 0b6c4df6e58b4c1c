"""The chain for an `Additive` kernel.

The walk's moves are made given the other parts, so that each costs a filter on one column. The other parts' moves
integrate the whole curve out, and most of them need only the rows' sums.
"""

import numpy as np

from bayesreg.kernels import Additive, Joint, Walk
from bayesreg.linalg.statespace import StateSpace, StateSpaceConditioned
from bayesreg.posterior.additive import Layout, filtered, walk_evidence
from bayesreg.posterior.chain import SETTLING, Chain
from bayesreg.posterior.flips import FEW_ROWS
from bayesreg.posterior.recorded import Recorded
from bayesreg.posterior.stabilising import Stabiliser
from bayesreg.posterior.walking import Walking
from bayesreg.terms import Array

TAIL_TRIES = 3
POWERS = {"noise": 1.0, "drift": 0.5, "bend": 0.25}  # of a walk's variance, with which the root of its information grows


class AdditiveChain(Chain):
    form: StateSpace
    rest: Array
    """The curve less its walk."""

    @property
    def kernel(self) -> Additive:
        assert isinstance(self.model.kernel, Additive)
        return self.model.kernel

    def _settle(self) -> None:
        fit, layout = self.target.fit, Layout(self.kernel)
        self.layout, self.walking = layout, self.form.chain and Walking(self.target, self.form.chain, self.rng)
        self.block_entries = layout.entries(
            lambda part, name: not isinstance(part, Walk) and (name == "variance" or not isinstance(part, Joint))
        )
        self.joint_entries = layout.entries(lambda part, _: isinstance(part, Joint) and "scale" in part.learned)
        self.walk_entries = layout.entries(lambda part, _: isinstance(part, Walk))
        if self.walking:
            self.walk_entries = np.r_[self.walk_entries, self.observations.scale_entries]
        self.block_step, self.joint_step = (
            self._step("curve", self.block_entries),
            self._step("joint", self.joint_entries),
        )
        fitted = self.form.condition(self.kernel, self.model.lam, fit.weights(), fit.targets)
        self.walk_step = self._step("walk", self.walk_entries, 0, self._stabiliser(fitted))
        if not self.walking:
            self.flips = self._flips(fitted.left_out()[1], FEW_ROWS)
        elif not self.observations.coupled:  # the walk's own scan sees to the rows that it alone can follow
            self.flips = self._flips(fitted.without_walk()[1], 0)
        self._draw(self._conditioned())
        for _ in range(SETTLING):
            self._draw(self._move_blocks())

    def _stabiliser(self, fitted: StateSpaceConditioned) -> Stabiliser | None:
        """For the variances that share out the error of a one-step prediction, each of which could be all of it."""
        walk, walking, good = self.kernel.walk, self.walking, ~self.target.modes[0][self.form.order]
        if not (walk and walking and walk.input is not None and good.any()):
            return None
        errors, found = 1 / fitted.precisions[good], []
        for entry, name in enumerate(walk.learned):
            if name in POWERS:
                whole = 2 * self.model.lam * np.median(errors / walking.factors[good])
                found.append((entry, np.log(whole), POWERS[name]))
        if len(self.walk_entries) > (entry := len(walk.learned)) and self.walk_entries[entry] < self.parameters.noise.stop:
            power = -(self.observations.common_power or 1.0)
            found.append((entry, self.x[self.walk_entries[entry]] + np.log(np.median(errors * fitted.weights[good])) / power, power))
        entries, wholes, powers = np.reshape(found, (-1, 3)).T
        entries = entries.astype(np.intp)
        precisions = self.parameters.coordinates.precision[self.walk_entries[entries]]
        return Stabiliser(entries, wholes - 0.5 * np.log(0.5 * good.sum() / precisions) / powers, powers)

    def _conditioned(self) -> StateSpaceConditioned:
        """The curve less its jumps."""
        form, targets = self.form, self.latents.targets
        if self.walking:
            form, targets = form.on(self.walking.chain), targets - self.walking.climb
        conditioned = form.condition(self.kernel, self.model.lam, self.latents.weights, targets)
        self.form = form  # it holds the features at the present scales
        return conditioned

    def _draw(self, conditioned: StateSpaceConditioned) -> None:
        change = conditioned.root @ self.rng.standard_normal(self.form.width)
        self.f = conditioned.draw_given(change, self.rng)
        if self.walking:
            self.f += self.walking.climb
            self.rest = self.form.unsorted(conditioned.design @ (conditioned.coefficients + change))

    def _move_curve(self) -> None:
        self._move_walk()
        if self.walking and (walk := self.kernel.walk):
            self._move_tails(walk, self.walking)
            self.latents = self.walking.move(self.x, walk, self.model.lam, self.latents, self.rest)
        conditioned, flips = self._move_blocks(), self.flips
        if flips and not self.sweeps % flips.period:
            mean = conditioned.mean + (self.walking.climb if self.walking else 0.0)
            if self._flip(mean[flips.rows], conditioned.covariance_of(flips.rows)) is not None:
                conditioned = self._conditioned()
        self._draw(conditioned)

    def _move_walk(self) -> None:
        """Its parameters, and the noise level with them: the two share out the roughness of the rows."""
        walk, walking = self.kernel.walk, self.walking
        if self.walk_step and walk and walking:
            y = (self.latents.targets - self.rest - walking.climb)[walking.chain.order]
            weigh = self.observations.reweighed(self.x, self.latents)
            self._adopt(self.walk_step(walk_evidence(walk, self.model.lam, walking.chain, y, weigh)))
            self.latents = self.latents.weighing(weigh(self.x[self.observations.scale_entries])[0])

    def _move_tails(self, walk: Walk, walking: Walking) -> None:
        """Given the curve, the tails cannot move far where the walk hides the noise, since the curve then fits them."""
        observations, coordinates, order = self.observations, self.parameters.coordinates, walking.chain.order
        if not isinstance(observations, Recorded) or observations.tails_entry is None:
            return
        moves, y = walking.chain.moves(walk, self.model.lam), (self.latents.targets - self.rest - walking.climb)[order]
        x, here = self.x, coordinates.log_prior(self.x)[0] + filtered(moves, self.latents.weights[order], y)
        for _ in range(TAIL_TRIES):
            other, latents = observations.retailed(x, self.latents, self.rng)
            if other is not x and np.all(other <= coordinates.upper) and np.all(other >= coordinates.lower):
                there = coordinates.log_prior(other)[0] + filtered(moves, latents.weights[order], y)
                if np.log(self.rng.random()) < there - here:
                    x, self.latents, here = other, latents, there
        if len(moved := np.flatnonzero(x != self.x)):
            q = self.q.copy()
            q[moved] = coordinates[moved].free(x[moved])
            self._adopt(q)

    def _move_blocks(self) -> StateSpaceConditioned:
        conditioned = self._conditioned()
        if self.joint_step:
            self._adopt(self.joint_step(self.layout.evidence(conditioned, self.x, self.joint_entries, True)))
            conditioned = self._conditioned()
        if self.block_step:
            self._adopt(self.block_step(self.layout.evidence(conditioned, self.x, self.block_entries, False)))
            conditioned = conditioned.with_variances(self.kernel)
        return conditioned

    def _along(self) -> dict[str, Array]:
        walking, found = self.walking, {}
        if walking and len(walking.prior):
            found["volatility"] = walking.plain.unsorted(walking.factors)
        if walking and walking.jump_prior is not None:
            found["jump"] = walking.plain.unsorted(walking.jumps)
        return found
