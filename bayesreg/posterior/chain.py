"""One Markov chain. Each sweep is a series of moves, and each move integrates out what would slow it:

1. the noise parameters, by NUTS, given the curve, with the rows' latent values summed out;
2. the latent values, given the curve, and the runs of faults unless a walk sees to them;
3. the kernel's parameters and the noise level, by NUTS, given the latent values, with the curve integrated out;
4. the kinds of the rows that the curve can follow, with the curve integrated out;
5. the curve, given everything else.

How moves 3 to 5 are made depends on the kernel: see `bayesreg.posterior.kernel_moves` and `additive_moves`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.noise import Mixture
from bayesreg.posterior.evidence import LogDensity
from bayesreg.posterior.flips import Flips, Odds, Rescaling, Share
from bayesreg.posterior.nuts import Nuts
from bayesreg.posterior.observations import Latents, Proposal
from bayesreg.posterior.runs import clump_of
from bayesreg.posterior.stabiliser import Stabiliser
from bayesreg.posterior.target import Target
from bayesreg.posterior.trace import Draw
from bayesreg.terms import Array, Beta

MANY_ROWS = 2000
TUNING_TURN = 2  # see `Chain.has_turn`
SETTLING = 12  # steps in which the parameters adapt to a chain's first mode before any row may leave it


class Chain:
    latents: Latents
    f: Array
    flips: Flips | None = None
    noise_turn = 2

    def __init__(self, target: Target, form: Form, tune: int, target_accept: float, rng: np.random.Generator) -> None:
        self.target, self.form, self.rng, self.tune, self.target_accept = target, form, rng, tune, target_accept
        self.many_rows = target.size >= MANY_ROWS
        self.parameters = parameters = target.parameters
        self.observations = target.observations
        self.adopt(parameters.coordinates.free(target.start))
        self.stats: dict[str, dict[str, Any]] = {}
        self.steps: dict[str, Nuts] = {}
        self.noise_entries = np.arange(parameters.curve.stop, parameters.size)
        self.noise_step = self.nuts("noise", self.noise_entries, 0, self.observations.stabiliser(), in_turns=True)
        self.sweeps, self.share = 0, None
        for variable in parameters.noise_variables if isinstance(self.model.noise, Mixture) else ():
            if variable.own_name == "eps" and isinstance(variable.prior, Beta):
                self.share = Share(variable.entries.start, variable.prior, int(self.observations.judged.sum()))

    def nuts(
        self,
        name: str,
        entries: Array,
        settling: int = SETTLING,
        stabiliser: Stabiliser | None = None,
        careful: bool = False,
        in_turns: bool = False,
    ) -> Callable[[LogDensity], Array] | None:
        """NUTS on these entries, as a function from their likelihood to the next q; None if there are none."""
        if not len(entries):
            return None
        rate = (self.target_accept + 3) / 4 if careful else self.target_accept
        tune = self.tune // TUNING_TURN if in_turns and self.many_rows else self.tune
        nuts = self.steps[name] = Nuts(len(entries), tune + settling, rate, self.rng)
        coordinates = self.parameters.coordinates[entries]

        def step(likelihood: LogDensity) -> Array:
            q, density = self.q.copy(), partial(coordinates.log_density, likelihood=likelihood)
            if stabiliser:
                u, stats = nuts(stabiliser.pulled_back(density), stabiliser.forward(q[entries]))
                q[entries] = stabiliser.inverse(u)[0]
            else:
                q[entries], stats = nuts(density, q[entries])
            stats["diverging"] |= self.stats.get(name, stats)["diverging"]  # a sweep may take the step twice
            self.stats[name] = stats
            return q

        return step

    def retreat(self) -> bool:
        """Shorten the steps of NUTS that diverged in the last sweep. Returns whether there were any that could be."""
        return sum(self.steps[name].retreat() for name, own in self.stats.items() if own["diverging"]) > 0

    def adopt(self, q: Array) -> None:
        self.q, self.x = q, self.parameters.coordinates.limited(q)
        self.model = self.parameters.model(self.x)

    def adopt_limited(self, x: Array) -> None:
        """The entries that have not moved keep their q, which their x may have too few digits to give back."""
        if len(moved := np.flatnonzero(x != self.x)):
            q = self.q.copy()
            q[moved] = self.parameters.coordinates[moved].free(x[moved])
            self.adopt(q)

    def _condition(self, weights: Array, y: Array) -> Conditioned:
        return self.form.condition(self.model.kernel, self.model.lam, weights, y)

    def start(self, flagged: Array) -> None:
        """Begin in the mode that flags these rows."""
        if (clump := clump_of(self.target.fit)) is not None:
            self.observations = self.observations.with_runs(clump & flagged[clump].all())
        self.latents = self.observations.start(self.x, flagged)
        self._settle()

    def _settle(self) -> None:
        """Adapt the parameters to the first latent values, and draw the first curve."""
        raise NotImplementedError

    def _move_curve(self) -> None:
        raise NotImplementedError

    def has_turn(self, period: int, adapts: bool = True) -> bool:
        """Among many rows, a move that is dear for what it adds is made once in a ``period`` of sweeps; but while one
        ``adapts``, it is made once in `TUNING_TURN`."""
        return not self.many_rows or not self.sweeps % (TUNING_TURN if adapts and self.sweeps <= self.tune else period)

    def _along(self) -> dict[str, Array]:
        return {}

    def sweep(self) -> Draw:
        self.sweeps += 1
        for own in self.stats.values():
            own["diverging"] = False
        f, x = self.f[: self.target.size], self.x.copy()

        def likelihood(own: Array) -> tuple[float, Array]:
            x[self.noise_entries] = own
            return self.observations.density(x, f)

        if self.noise_step and self.has_turn(self.noise_turn):
            self.adopt(self.noise_step(likelihood))
        if self.target.run_draw:
            self.observations = self.observations.with_runs(self.target.run_draw(self.x, f, self.rng))
        self.latents, proba = self.observations.draw(self.x, f, self.rng)
        along, measured = self._along(), self.observations.measured
        if self.target.has_runs:
            along["in_run"] = self.observations.held & self.target.free.judged & measured
        draw = Draw(
            self.x, self.model.noise, self.f, self.observations, self.latents.bad & measured, proba * measured, along
        )
        self._move_curve()
        return draw

    def move_noise(self, evidence: Callable[[Array], float], proposals: Iterable[Proposal]) -> None:
        """Metropolis moves on the noise, given the log evidence as a function of the rows' weights.

        Where the curve can follow the rows it fits whatever noise it is given, so that move 1 is slow.
        """
        coordinates, x = self.parameters.coordinates, self.x
        here = coordinates.log_prior(x)[0] + evidence(self.latents.weights)
        for propose in proposals:
            other, latents = propose(x, self.latents, self.rng)
            if other is not x and np.all((coordinates.lower < other) & (other < coordinates.upper) | (other == x)):
                there = coordinates.log_prior(other)[0] + evidence(latents.weights)
                if np.log(self.rng.random()) < there - here:
                    x, self.latents, here = other, latents, there
        self.adopt_limited(x)

    def _flips(self, variance: Array, few: int) -> Flips | None:
        """For rows at which the curve that is fitted without them has this variance."""
        target, problem = self.target, self.target.fit.problem
        looseness = variance / (self.model.noise.good_sd * self.observations.scales(self.x)) ** 2
        points = np.nan_to_num(problem.X - problem.space.centre) / problem.space.spreads[problem.space.owners]
        flips = Flips.of(points, looseness, target.modes, target.flippable, few)
        return flips if len(flips.rows) else None

    def _flip(self, mean: Array, covariance: Array, rescaling: Rescaling | None = None) -> float | None:
        """Move 4, given the curve's mean and covariance at the rows of ``flips``.

        Returns None if no row has changed its kind; else the log of the factor that ``rescaling`` asks for.
        """
        assert self.flips
        rows, share, now = self.flips.rows, self.share, self.latents.take(self.flips.rows)
        others, prior_odds = self.observations.opposites(self.x, self.latents, rows, self.rng)
        residual, change, push, gain = Odds.between(now, others, mean)
        steps, count = 1 - 2 * now.bad, int(self.latents.bad[self.observations.judged].sum())
        of_count = share.of_count if share else np.zeros(self.target.size + 1)
        gain += 0.0 if share else prior_odds
        odds = Odds(covariance, residual, change, push, gain, steps, count, of_count, rescaling)
        flipped, log_factor = self.flips.sweep(odds, self.rng)
        if not flipped.any():
            return None
        self.latents = self.latents.changed(rows[flipped], others.take(flipped))
        if share:
            x = self.x.copy()
            x[share.entry] = share.draw(count + steps @ flipped, self.rng)[0]
            self.adopt_limited(x)
        return log_factor
