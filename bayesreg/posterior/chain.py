"""One Markov chain. Each sweep is a series of exact moves, and each move integrates out what would slow it:

1. the noise parameters, by NUTS, given the curve, with every β summed out;
2. every β, given the curve;
3. λ, the kernel's parameters and the noise level, by NUTS, given the βs, with the curve integrated out;
4. the kinds of the rows that the curve can follow, with the curve integrated out;
5. the curve, given everything else.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayesreg.fitting.sites import ignored
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.noise import Mixture
from bayesreg.posterior import sides
from bayesreg.posterior.betas import draw_betas, opposites
from bayesreg.posterior.evidence import Evidence
from bayesreg.posterior.flips import Flips, Odds, Rescaling, Share
from bayesreg.posterior.nuts import Nuts
from bayesreg.posterior.target import Target
from bayesreg.terms import Array, Beta

SETTLING = 12  # steps in which the parameters adapt to a chain's first mode before any row may leave it
PRECISE = 1e9  # prior variance over noise variance at which the nugget is a hundredth of the noise
TETHERS = (0.08, 1.5)  # the range of sds, in margins, with which the curve is tied to its values at negative examples


class Chain:
    def __init__(self, target: Target, form: Form, tune: int, target_accept: float, rng: np.random.Generator) -> None:
        self.target, self.form, self.rng = target, form, rng
        self.parameters = parameters = target.parameters
        self.evidence = Evidence(form, target.fit.model)
        self._adopt(parameters.coordinates.free(target.start))
        scale, entries = parameters.common_scale(), np.arange(parameters.size)
        self.power = scale[1] if scale else 0.0
        self.curve_entries = np.r_[entries[parameters.curve], entries[[scale[0]]] if scale else entries[:0]]
        self.noise_entries = entries[parameters.curve.stop :]
        self.curve_coordinates = parameters.coordinates[self.curve_entries]
        self.noise_coordinates = parameters.coordinates[self.noise_entries]
        self.level_entries = np.r_[self.curve_entries[:1], self.curve_entries[-1:]]  # λ and the noise level
        self.level_coordinates = parameters.coordinates[self.level_entries]
        self.curve_nuts, self.noise_nuts = (
            Nuts(len(own), steps, target_accept, rng) if len(own) else None
            for own, steps in ((self.curve_entries, tune + SETTLING), (self.noise_entries, tune))
        )
        self.prior_size = float(np.median(self.model.kernel.diagonal(target.fit.problem.space.sample)))
        self.sweeps, self.share = 0, None
        for variable in parameters.noise_variables if isinstance(self.model.noise, Mixture) else ():
            if variable.own_name == "eps" and isinstance(variable.prior, Beta):
                self.share = Share(variable.entries.start, variable.prior, target.size)
        self.stats: dict[str, dict[str, Any]] = {}

    def _adopt(self, q: Array) -> None:
        self.q, self.x = q, self.parameters.coordinates.limited(q)
        self.model = self.parameters.model(self.x)

    def start(self, flagged: Array) -> None:
        """Begin in the mode that flags these rows."""
        target, fit = self.target, self.target.fit
        good = (fit.model.noise.good_sd * target.scales(self.x)) ** -2.0
        weights = np.where(flagged, ignored(fit.problem, target.y - fit.fitted), good)
        self.weights = fit.weights() if np.array_equal(flagged, target.modes[0]) else weights
        self.flips = self._flips(good)
        if self.curve_nuts:
            for _ in range(SETTLING):
                q, factor = self._propose(self.curve_nuts, *target.idle(self.weights))
                self._adopt(q)
                self.weights = self.weights * factor
        self.f = self._condition(*target.idle(self.weights)).draw(self.rng)

    def _flips(self, good: Array) -> Flips | None:
        target, problem = self.target, self.target.fit.problem
        if not self.model.noise.components()[2].any():
            return None
        variance = self._condition(*target.idle(target.fit.weights())).left_out()[1][: target.size]
        flips = Flips.of(problem.X / problem.space.spreads[problem.space.owners], variance * good, target.modes)
        return flips if len(flips.rows) else None

    def _condition(self, weights: Array, y: Array) -> Conditioned:
        return self.form.condition(self.model.kernel, self.model.lam, weights, y)

    def sweep(self) -> None:
        target, self.sweeps = self.target, self.sweeps + 1
        residual = target.y - self.f[: target.size]
        if self.noise_nuts:
            q, own = self.q.copy(), self.noise_entries
            density = partial(self.noise_coordinates.log_density, likelihood=lambda x: target.likelihood(x, residual))
            q[own], self.stats["noise"] = self.noise_nuts(density, q[own])
            self._adopt(q)
        scales = target.scales(self.x)
        betas = draw_betas(self.model.noise, residual / scales, self.rng)
        self.bad, self.per_beta = betas.bad, 2 / scales**2
        self.weights = betas.values * self.per_beta
        # What is recorded: one moment of the sweep at which all of these belong together.
        self.recorded = (self.x, self.f, self.model.noise, scales, betas)
        if target.springs is None:
            self._move_parameters(self.weights, target.y)
            self.f = self._move_kinds(self.weights, target.y)[1].draw(self.rng)
        else:
            self._among_springs()

    def _propose(self, nuts: Nuts, weights: Array, y: Array) -> tuple[Array, float]:
        """The next q, and the factor that it puts on the weights."""
        evidence, own, scaled = self.evidence.given(weights, y), self.curve_entries, bool(self.power)
        full = np.append(self.model.log_values(), 0.0)
        moving = slice(1 - self.parameters.first_of_kernel, len(full) - (not scaled))
        level = self.x[own[-1]]

        def likelihood(x: Array) -> tuple[float, Array]:
            full[moving] = x
            full[-1] = self.power * (x[-1] - level)
            value, gradient = evidence(full)
            gradient[-1] *= self.power
            return value, gradient[moving]

        q = self.q.copy()
        q[own], self.stats["curve"] = nuts(partial(self.curve_coordinates.log_density, likelihood=likelihood), q[own])
        return q, float(np.exp(self.power * (self.curve_coordinates.limited(q[own])[-1] - level)))

    def _move_parameters(self, weights: Array, y: Array) -> None:
        if self.curve_nuts:
            q, factor = self._propose(self.curve_nuts, weights, y)
            self._adopt(q)
            self.weights = self.weights * factor

    def _move_kinds(self, weights: Array, y: Array) -> tuple[Array, Conditioned]:
        """New weights, and the curve's law under them."""
        conditioned = self._condition(weights, y)
        if self.flips is None or self.sweeps % self.flips.period or self._too_precise():
            return weights, conditioned
        rows, share = self.flips.rows, self.share
        own, per_beta, bad, count = weights[rows], self.per_beta[rows], self.bad[rows], int(self.bad.sum())
        others, prior_odds = opposites(self.model.noise, own / per_beta, bad, self.rng)
        others, residual, steps = others * per_beta, y - conditioned.mean, 1 - 2 * bad
        odds = Odds(
            residual=residual[rows],
            covariance=conditioned.covariance_at(self.target.X[rows]),
            change=others - own,
            gain=0.5 * np.log(others / own) + (0.0 if share else prior_odds),
            steps=steps,
            count=count,
            of_count=share.of_count if share else np.zeros(len(y) + 1),
            rescaling=self._rescaling(0.5 * weights @ residual**2 + conditioned.penalty),
        )
        flipped, log_factor = self.flips.sweep(odds, self.rng)
        if not flipped.any():
            return weights, conditioned
        weights, q, coordinates = weights.copy(), self.q.copy(), self.parameters.coordinates
        weights[rows[flipped]] = others[flipped]
        if share:
            q[share.entry] = coordinates[[share.entry]].free(share.draw(count + steps @ flipped, self.rng))[0]
        if odds.rescaling:
            q[self.level_entries] = self.level_coordinates.free(
                odds.rescaling.x + log_factor * odds.rescaling.direction
            )
            weights *= np.exp(log_factor)
        self._adopt(q)
        return weights, self._condition(weights, y)

    def _too_precise(self) -> bool:
        """Whether the noise is so far below the curve's prior that the dense form's covariance has lost its digits."""
        prior = self.prior_size / (2 * self.model.lam)
        return self.form.name == "dense" and prior * self.per_beta.max() > PRECISE * self.model.noise.good_sd**2

    def _rescaling(self, misfit: float) -> Rescaling | None:
        if not self.power or not self.model.lam_prior or self.target.springs:
            return None
        free, direction = self.target.size - self.model.trend.size, np.array([1.0, 1 / self.power])
        return Rescaling(misfit, free, self.level_coordinates, self.x[self.level_entries], direction)

    def _among_springs(self) -> None:
        """Moves 3 and 4 propose a curve that is tied loosely to the present one; the springs' factor then judges it."""
        target, rng, springs = self.target, self.rng, self.target.springs
        assert springs is not None

        def tethered() -> tuple[Array, Array]:
            sds = springs.margin * np.exp(rng.uniform(*np.log(TETHERS)))
            sds = sds * np.exp(-0.5 * self.power * (self.x - target.start)[self.curve_entries[-1:]].sum())
            return np.r_[self.weights, sds**-2.0], np.r_[target.y, rng.normal(self.f[target.size :], sds)]

        def accepted(f: Array) -> bool:
            if np.log(rng.random()) >= sides.log_tilt(springs, f) - sides.log_tilt(springs, self.f):
                return False
            self.f = f
            return True

        if self.curve_nuts:
            (weights, y), before = tethered(), self.q
            q, factor = self._propose(self.curve_nuts, weights, y)
            self._adopt(q)
            if accepted(self._condition(weights * factor, y).draw(rng)):
                self.weights = self.weights * factor
            else:
                self._adopt(before)
        if self.flips:
            before, (weights, conditioned) = self.q, self._move_kinds(*tethered())
            if accepted(conditioned.draw(rng)):
                self.weights = weights[: target.size]
            else:
                self._adopt(before)
        weights, y = target.idle(self.weights)
        free = self._condition(weights, y)
        self.f = sides.slide(springs, self.f, free, rng)
        self.f = sides.cross(springs, self.f, free.mean, self._response(weights), rng)

    def _response(self, weights: Array) -> Callable[[Array], Array]:
        """f's covariance with a·f is how its mean answers the forces a."""
        return lambda forces: self._condition(weights, forces / weights).mean
