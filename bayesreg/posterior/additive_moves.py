"""The chain for an `Additive` kernel.

The walk's moves are made given the other parts, so that each costs a filter on one column. The other parts' moves
integrate the whole curve out, and most of them need only the rows' sums.
"""

from bayesreg.kernels import Additive, Joint, Walk
from bayesreg.linalg.statespace import StateSpace, StateSpaceConditioned
from bayesreg.posterior.additive import Layout, covariance_of
from bayesreg.posterior.chain import SETTLING, Chain
from bayesreg.posterior.flips import FEW_ROWS
from bayesreg.posterior.walk_moves import WalkMoves
from bayesreg.terms import Array

COSTLY_SUMS = 3e7  # rows × features² from which the other parts cost more than all the moves on a walk
REST = 3  # sweeps in which they are then moved once
BLOCK_TURN, NOISE_TURN = 2, 3  # beside a walk; see `Chain.has_turn`


class AdditiveChain(Chain):
    form: StateSpace
    walk: WalkMoves | None = None

    def _settle(self) -> None:
        fit, kernel = self.target.fit, self.model.kernel
        assert isinstance(kernel, Additive)
        self.layout = layout = Layout(kernel)
        self.block_entries = layout.entries(
            lambda part, name: not isinstance(part, Walk) and (name == "variance" or not isinstance(part, Joint))
        )
        self.joint_entries = layout.entries(lambda part, _: isinstance(part, Joint) and "scale" in part.learned)
        if len(self.joint_entries) and len(self.form.slices) > 1:
            raise ValueError(
                f"{self.target.size:,} rows are too many to sample the scales of a Joint. Give its scale, as in "
                "chosen_, or use the fit's own probabilities and intervals."
            )
        self.block_step = self.nuts("curve", self.block_entries, in_turns=bool(kernel.walk))
        self.joint_step = self.nuts("joint", self.joint_entries, in_turns=bool(kernel.walk))
        fitted = self.form.condition(kernel, self.model.lam, fit.weights(), fit.targets)
        if not kernel.walk:
            self.flips = self._flips(fitted.left_out()[1], FEW_ROWS)
        else:
            self.noise_turn = NOISE_TURN
            self.walk = WalkMoves(self, fitted, layout.entries(lambda part, _: isinstance(part, Walk)))
            if not self.observations.coupled:  # the walk's own scan sees to the rows that it alone can follow
                self.flips = self._flips(fitted.without_walk()[1], 0)
        for _ in range(SETTLING):
            self._draw(self._move_blocks())

    def _conditioned(self) -> StateSpaceConditioned:
        """The curve less its jumps."""
        targets = self.latents.targets
        if self.walk:
            self.form, targets = self.form.on(self.walk.regimes.chain), targets - self.walk.regimes.climb
        return self.form.condition(self.model.kernel, self.model.lam, self.latents.weights, targets)

    def _draw(self, conditioned: StateSpaceConditioned) -> None:
        change = conditioned.root @ self.rng.standard_normal(self.form.width)
        self.f = conditioned.draw_given(change, self.rng)
        if self.walk:
            self.f += self.walk.regimes.climb
            self.rest = self.form.unsorted(conditioned.design @ (conditioned.coefficients + change))

    def _move_curve(self) -> None:
        if self.walk:
            self.walk.move(self.rest)
            if not self._blocks_have_turn():
                self.f = self.rest + self.walk.draw(self.rest)
                return
        conditioned, flips = self._move_blocks(), self.flips
        if flips and not self.sweeps % flips.period:
            mean = conditioned.mean + (self.walk.regimes.climb if self.walk else 0.0)
            if self._flip(mean[flips.rows], covariance_of(conditioned, flips.rows)) is not None:
                conditioned = self._conditioned()
        self._draw(conditioned)

    def _blocks_have_turn(self) -> bool:
        if self.form.width**2 * self.target.size > COSTLY_SUMS and self.sweeps > self.tune:
            return not self.sweeps % REST
        return self.has_turn(BLOCK_TURN)

    def _move_blocks(self) -> StateSpaceConditioned:
        conditioned = self._conditioned()
        if self.joint_step:
            self.adopt(self.joint_step(self.layout.evidence(conditioned, self.x, self.joint_entries, True)))
            conditioned = self._conditioned()
        if self.block_step:
            evidence = self.layout.evidence(conditioned, self.x, self.block_entries, False)
            # This step reads no rows, so it makes up for the turns that the sums have missed.
            for _ in range(BLOCK_TURN if self.walk and self.many_rows and self.sweeps > self.tune else 1):
                self.adopt(self.block_step(evidence))
            conditioned = conditioned.with_variances(self.layout.at(self.x))
        return conditioned

    def _along(self) -> dict[str, Array]:
        return self.walk.regimes.drawn() if self.walk else {}
