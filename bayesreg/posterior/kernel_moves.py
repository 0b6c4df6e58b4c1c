"""The chain for one kernel and its λ, in the dense, low-rank or banded form, and among negative examples."""

from collections.abc import Callable

import numpy as np

from bayesreg.linalg.interface import Conditioned
from bayesreg.posterior import sides
from bayesreg.posterior.chain import SETTLING, Chain
from bayesreg.posterior.evidence import Evidence
from bayesreg.posterior.flips import FEW_ROWS, LOOSE, Rescaling
from bayesreg.posterior.observations import Proposal
from bayesreg.terms import Array

PRECISE = 1e9  # prior variance over noise variance at which the nugget is a hundredth of the noise
TETHERS = (0.08, 1.5)  # the range of sds, in margins, with which the curve is tied to its values at negative examples


class KernelChain(Chain):
    def _settle(self) -> None:
        target, fit, parameters = self.target, self.target.fit, self.parameters
        self.evidence, self.power = Evidence(self.form, fit.model), self.observations.common_power
        scale = self.observations.scale_entries[: bool(self.power)]
        self.curve_entries = np.r_[np.arange(parameters.curve.stop), scale]
        self.curve_step = self.nuts("curve", self.curve_entries)
        self.level_entries = np.r_[self.curve_entries[:1], self.curve_entries[-1:]]  # λ and the noise level
        self.level_coordinates = parameters.coordinates[self.level_entries]
        self.prior_size = float(np.median(self.model.kernel.diagonal(fit.problem.space.sample)))
        self.held = int(target.held.sum())
        variance = self._condition(*target.idle(fit.weights(), fit.targets)).left_out()[1]
        self.flips = self._flips(variance[: target.size], FEW_ROWS)
        self.proposals: list[Proposal] = []
        if not self.power and np.median(variance[: target.size] * fit.weights()) > LOOSE:
            self.proposals = [self.observations.rescaled] * bool(len(self.observations.scale_entries))
            self.proposals += self.observations.tail_proposals()
        for _ in range(SETTLING):
            self._move_parameters(*self._sites())
        self.f = self._condition(*self._sites()).draw(self.rng)

    def _sites(self) -> tuple[Array, Array]:
        return self.target.idle(self.latents.weights, self.latents.targets)

    def _move_curve(self) -> None:
        if self.target.springs is None:
            self._move_parameters(*self._sites())
            if self.proposals:
                self.move_noise(
                    lambda weights: self._condition(weights, self.latents.targets).log_evidence, self.proposals
                )
            self.f = self._move_kinds(*self._sites()).draw(self.rng)
        else:
            self._among_springs()

    def _move_parameters(self, weights: Array, y: Array) -> float:
        """Returns the factor that the move has put on the weights."""
        if not self.curve_step:
            return 1.0
        evidence, own, scaled = self.evidence.given(weights, y), self.curve_entries, bool(self.power)
        full = np.append(self.model.log_values(), 0.0)
        moving = slice(1 - self.parameters.first_of_kernel, len(full) - (not scaled))
        level = self.x[own[-1]]

        def likelihood(x: Array) -> tuple[float, Array]:
            full[moving] = x
            full[-1] = self.power * (x[-1] - level)
            value, gradient = evidence(full)
            gradient[-1] = self.power * (gradient[-1] - 0.5 * self.held)  # a held row says nothing of the noise level
            return value - 0.5 * self.held * full[-1], gradient[moving]

        self.adopt(self.curve_step(likelihood))
        factor = float(np.exp(self.power * (self.x[own[-1]] - level)))
        self.latents = self.latents.weighing(self.latents.weights * factor)
        return factor

    def _move_kinds(self, weights: Array, y: Array) -> Conditioned:
        """Returns the curve's law under the new latent values."""
        conditioned, flips, size = self._condition(weights, y), self.flips, self.target.size
        if flips is None or self.sweeps % flips.period or self._too_precise():
            return conditioned
        rescaling = self._rescaling(0.5 * weights @ (y - conditioned.mean) ** 2 + conditioned.penalty)
        covariance = conditioned.covariance_at(self.target.X[flips.rows])
        if (log_factor := self._flip(conditioned.mean[flips.rows], covariance, rescaling)) is None:
            return conditioned
        if rescaling:
            x = self.x.copy()
            x[self.level_entries] += log_factor * rescaling.direction
            self.adopt_limited(x)
            self.latents = self.latents.weighing(self.latents.weights * np.exp(log_factor))
        return self._condition(np.r_[self.latents.weights, weights[size:]], np.r_[self.latents.targets, y[size:]])

    def _too_precise(self) -> bool:
        """Whether the noise is so far below the curve's prior that the dense form's covariance has lost its digits."""
        if self.form.name != "dense":
            return False
        least = self.model.noise.good_sd * self.observations.scales(self.x).min()
        return bool(self.prior_size / self.model.lam > PRECISE * least**2)

    def _rescaling(self, misfit: float) -> Rescaling | None:
        if not self.power or not self.model.lam_prior or self.target.springs:
            return None
        free, direction = self.target.size - self.held - self.model.trend.size, np.array([1.0, 1 / self.power])
        return Rescaling(misfit, free, self.level_coordinates, self.x[self.level_entries], direction)

    def _among_springs(self) -> None:
        """Moves 3 and 4 propose a curve that is tied loosely to the present one; the springs' factor then judges it."""
        target, rng, springs = self.target, self.rng, self.target.springs
        assert springs is not None

        def tried(propose: Callable[[Array, Array], Conditioned]) -> None:
            sds = springs.margin * np.exp(rng.uniform(*np.log(TETHERS)))
            sds = sds * np.exp(-0.5 * self.power * (self.x - target.start)[self.curve_entries[-1:]].sum())
            q, latents, tethers = self.q, self.latents, rng.normal(self.f[target.size :], sds)
            f = propose(np.r_[latents.weights, sds**-2.0], np.r_[latents.targets, tethers]).draw(rng)
            if np.log(rng.random()) < sides.log_tilt(springs, f) - sides.log_tilt(springs, self.f):
                self.f = f
            else:
                self.latents = latents
                self.adopt(q)

        if self.curve_step:
            tried(lambda weights, y: self._condition(weights * self._move_parameters(weights, y), y))
        if self.flips:
            tried(self._move_kinds)
        weights, y = self._sites()
        free = self._condition(weights, y)
        self.f = sides.slide(springs, self.f, free, rng)
        self.f = sides.cross(springs, self.f, free.mean, self._response(weights), rng)

    def _response(self, weights: Array) -> Callable[[Array], Array]:
        """f's covariance with a·f is how its mean answers the forces a."""
        return lambda forces: self._condition(weights, forces / weights).mean
