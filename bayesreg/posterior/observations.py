"""What the sampler asks of a noise model: the rows' likelihood, and latent values that make it Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.result import Fit
from bayesreg.fitting.sites import ignored
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.stabiliser import Stabiliser
from bayesreg.terms import Array

SCALE_STEPS = (0.3, 1.0, 3.0)  # sds of a proposed change in the log of the noise variance
DIFFERENCE = 1e-6  # gradients only steer NUTS, whose acceptance uses the exact density, so a finite difference will do


@dataclass(frozen=True)
class Latents:
    """One draw of what each row is. Given it, a row is a Gaussian observation of its target, with its weight."""

    weights: Array
    targets: Array
    bad: Array
    kinds: Array
    """Which of the noise model's components each row is from, where the weights alone do not say."""

    def take(self, rows: Array) -> "Latents":
        return Latents(self.weights[rows], self.targets[rows], self.bad[rows], self.kinds[rows])

    def changed(self, rows: Array, others: "Latents") -> "Latents":
        """With ``others`` in the places of these rows."""
        new = Latents(self.weights.copy(), self.targets.copy(), self.bad.copy(), self.kinds.copy())
        for name, column in vars(new).items():
            column[rows] = getattr(others, name)
        return new

    def weighing(self, weights: Array) -> "Latents":
        return replace(self, weights=weights)


type Proposal = Callable[[Array, Latents, np.random.Generator], tuple[Array, Latents]]
"""A symmetric proposal of other noise parameters, with the latent values that go with them."""

type Reweighing = Callable[[Array], tuple[Array, Callable[[Array], Array]]]
"""From values of `Observations.scale_entries` to the rows' variances, and to the function that takes a gradient in
those variances back to one in the entries."""


class Observations:
    """The base of the two kinds of noise model. ``x`` is the whole vector of `Parameters`, and ``f`` the curve."""

    scale_entries: Array
    """The entries that `reweighed` may be asked to change."""
    common_power: float = 0.0
    """If not 0, the first of them multiplies every weight but the held rows' by its exponential to this power."""
    coupled = False
    """Whether a row's chance of being bad depends on the row before it."""

    def __init__(self, fit: Fit, parameters: Parameters, held: Array) -> None:
        """``held`` rows are bad whatever the curve, and have no say."""
        problem, level = fit.problem, fit.model.level
        self.fit, self.parameters, self.held, self.y = fit, parameters, held, problem.y
        self.idle = ignored(problem, np.zeros(1))[0]
        self.judged = ~held if problem.known is None else ~held & np.isnan(problem.known)
        self.flippable = self.judged & fit.model.noise.components()[2].any()
        self.bars = np.ones(len(held)) if problem.sigma is None else problem.sigma
        self.measured = ~problem.readings.customary if problem.readings else np.ones(len(held), dtype=bool)
        self.ramps = np.empty((len(held), 0))
        if level:
            ramps = level.ramps(level.covariates(problem.X), fit.fitted)
            if level.learned:
                self.ramps = ramps @ parameters.root
            else:
                self.bars = self.bars * np.exp(ramps @ level.rises)

    def scales(self, x: Array) -> Array:
        """The factor on each row's noise sd."""
        return self.bars * np.exp(self.ramps @ x[self.parameters.level]) if self.ramps.size else self.bars

    def with_runs(self, in_run: Array) -> "Observations":
        """The same rows, of which these are in runs of faults."""
        return self

    def density(self, x: Array, f: Array) -> tuple[float, Array]:
        """log p(rows | f) with the latent values summed out, and its gradient in the noise's and level's entries."""
        raise NotImplementedError

    def draw(self, x: Array, f: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        """The latent values given the curve; and P(bad | curve), which has less Monte Carlo error than they have."""
        raise NotImplementedError

    def reweighed(self, x: Array, latents: Latents) -> Reweighing:
        """For rows that keep their kinds."""
        raise NotImplementedError

    def opposites(self, x: Array, latents: Latents, rows: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        """For some ``flippable`` rows, a proposal that makes the good bad and the bad good; and the log of its
        Metropolis–Hastings ratio, but for the Gaussian densities of the targets."""
        raise NotImplementedError

    def stabiliser(self) -> Stabiliser | None:
        """For the noise's entries."""
        return None

    def tail_proposals(self) -> list[Proposal]:
        """For the shape of the good rows' noise."""
        return []

    def rescaled(self, x: Array, latents: Latents, rng: np.random.Generator) -> tuple[Array, Latents]:
        """A `Proposal` of the first of `scale_entries`."""
        other = x.copy()
        other[self.scale_entries[:1]] += rng.choice(SCALE_STEPS) * rng.standard_normal()
        return other, latents.weighing(1 / self.reweighed(x, latents)(other[self.scale_entries])[0])

    def couplings(self, x: Array) -> Array:
        """Two columns: what it adds to the log prior of a row's being good, or bad, if the row before it is bad."""
        return np.zeros((len(self.y), 2))

    def pointwise(self, x: Array, f: Array) -> Array:
        """Each row's log density, in y's own units."""
        raise NotImplementedError

    def replicate(self, x: Array, f: Array, rng: np.random.Generator) -> Array:
        """New readings in y's own units, bad ones included."""
        raise NotImplementedError

    def start(self, x: Array, flagged: Array) -> Latents:
        """Weights and targets in the mode that flags these rows. Only the first moves of a chain read them."""
        fit = self.fit
        same = flagged == (fit.proba > 0.5)
        good = (fit.model.noise.good_sd * self.scales(x)) ** -2.0
        weights = np.where(flagged, ignored(fit.problem, self.y - fit.fitted), good)
        if same.all():
            weights = fit.weights()
        targets = np.where(same, fit.targets, self.y) * ~self.held
        return Latents(np.where(self.held, self.idle, weights), targets, flagged, flagged)
