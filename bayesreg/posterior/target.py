"""The posterior that a fit defines: its rows, its parameters, and the forms that can hold its curve."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayesreg.fitting.model import Model
from bayesreg.fitting.newton import noise_variance
from bayesreg.fitting.result import Fit
from bayesreg.fitting.tails import has_long_tails
from bayesreg.kernels import Additive
from bayesreg.linalg.forms import choose_form
from bayesreg.linalg.interface import Conditioned, Form
from bayesreg.linalg.statespace import StateSpace
from bayesreg.model.regimes import Volatility
from bayesreg.noise import ContinuousNoise, Faults
from bayesreg.posterior.betas import Scattered
from bayesreg.posterior.observations import Observations
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.recorded import Recorded
from bayesreg.posterior.runs import RunDraw, clump_of, given_curve, has_runs, runs_of, walk_runs
from bayesreg.terms import Array, Prior

SLACK = 1e-10  # the weight of a negative example's row when it only holds a place, as a share of 1/spread²
PINNED = 1e-3  # the sd, in margins, with which a prediction holds the curve at a negative example to its drawn value
MAX_MODES = 8


class Target:
    """Rows are the problem's, followed by one for each negative example."""

    def __init__(self, fit: Fit, priors: Mapping[str, Prior] | None = None, held: Array | None = None) -> None:
        problem, self.fit = fit.problem, fit
        self.parameters = Parameters(fit.model, priors)
        self.y, self.springs, self.size = problem.y, problem.springs, len(problem.y)
        self.X = problem.X if problem.springs is None else np.vstack([problem.X, problem.springs.X])
        self.held = fit.held if held is None else held
        self.start = self.parameters.coordinates.inside(self.parameters.vector(fit.model))
        self.has_runs, self.walk_runs = has_runs(fit), walk_runs(fit)
        self.additive = isinstance(fit.model.kernel, Additive)
        self.observations: Observations
        if isinstance(fit.model.noise, Faults):
            self.observations = Recorded(fit, self.parameters, self.held)
        else:
            _require_consistent(fit.model)
            self.observations = Scattered(fit, self.parameters, self.held)

    def idle(self, weights: Array, targets: Array) -> tuple[Array, Array]:
        """Weights and targets for all rows, with which the negative examples have no say."""
        if self.springs is None:
            return weights, targets
        slack = SLACK / max(self.fit.problem.spread, self.springs.margin.max()) ** 2
        return np.r_[weights, np.full(len(self.springs.y), slack)], np.r_[targets, self.springs.y]

    def completed(
        self, x: Array, f: Array, rng: np.random.Generator, in_run: Array | None = None
    ) -> tuple[Model, Array, Array]:
        """For a draw: its model, and weights and targets given which its curve is Gaussian."""
        observations = self.observations if in_run is None else self.observations.with_runs(in_run)
        model, (latents, _) = self.parameters.model(x), observations.draw(x, f[: self.size], rng)
        if self.springs is None:
            return model, latents.weights, latents.targets
        sds = PINNED * self.springs.margin
        return model, np.r_[latents.weights, sds**-2.0], np.r_[latents.targets, rng.normal(f[self.size :], sds)]

    @cached_property
    def state_space(self) -> StateSpace:
        """The one form of an additive kernel, with the fit's regimes and jumps."""
        model, events = self.fit.model, self.fit.events
        assert isinstance(model.kernel, Additive)
        return StateSpace(self.X, model.trend, model.kernel, events.chain if events else None)

    def conditioned(self, model: Model, weights: Array, y: Array) -> Conditioned:
        """The curve in the form that suits this very model, so that it is right beyond the rows too."""
        form: Form
        if self.additive:
            form = self.state_space
        else:
            form = choose_form(self.X, model.trend, model.kernel, model.lam, noise_variance(weights[: self.size]))
        return form.condition(model.kernel, model.lam, weights, y)

    @cached_property
    def free(self) -> Observations:
        """With no row in a run."""
        return self.observations.with_runs(np.zeros(self.size, dtype=bool))

    @cached_property
    def flippable(self) -> Array:
        """The rows that may change between good and bad with the curve integrated out."""
        clump, observations = clump_of(self.fit), self.observations
        return observations.flippable if clump is None else observations.flippable | clump & self.free.judged

    @cached_property
    def run_draw(self) -> RunDraw | None:
        return given_curve(self.fit, self.free) if isinstance(self.free, Recorded) else None

    @cached_property
    def modes(self) -> list[Array]:
        """The rows that each basin flags: the fit's own first, and then always the one least like those before."""
        found, rivals = [self.fit.proba > 0.5], [np.isin(np.arange(self.size), rows) for rows in self.fit.rivals]
        while rivals and len(found) < MAX_MODES:
            distances = [min(np.sum(rival != mode) for mode in found) for rival in rivals]
            if not max(distances):
                break
            found.append(rivals.pop(int(np.argmax(distances))))
        return found


def held_values(fit: Fit) -> list[str]:
    """What the fit learned and the draws do not vary, in words."""
    model, volatility = fit.model, volatility_of(fit)
    found = {
        "the choice of model, with its scale of y and any periods that were found": True,
        "whether the good rows' tails are long": has_long_tails(model.noise),
        "the shares of the customary values": fit.problem.recording and fit.problem.recording.customs,
        "the rates at which runs of faults begin": runs_of(fit),
        "the regimes' shares and their rate of switching": volatility and volatility.varies,
        "the rate and the scale of jumps": volatility and volatility.jumps,
        "the curve's height that the uneven noise level reads, and the variances of its prior": model.level,
        "the variance that a blank input adds": model.blanks is not None,
        "the blur that a spike must stand out from": isinstance(model.noise, Faults) and "beta2" in model.noise.learned,
    }
    return [words for words, applies in found.items() if applies]


def volatility_of(fit: Fit) -> Volatility | None:
    """The prior of a walk's regimes and jumps, if the fit has one."""
    kernel = fit.model.kernel
    volatility = kernel.walk.volatility if isinstance(kernel, Additive) and kernel.walk else None
    if isinstance(volatility, Volatility) and isinstance(fit.model.noise, Faults):
        return volatility if volatility.varies or volatility.jumps else None
    return None


def _require_consistent(model: Model) -> None:
    """The moves use P(β) and V in turn, so a noise model in which they disagree has no one posterior."""
    noise = model.noise
    x = noise.good_sd * np.array([0.0, 0.5, 1.0, 2.0, 4.0])
    gap = np.abs(noise.judge(x, 0.0).log_density - noise.log_density(x)).max()
    if not gap < (1e-2 if isinstance(noise, ContinuousNoise) else 1e-5):
        raise ValueError(
            f"{type(noise).__name__}: its prior on β does not give the density exp(−potential − log_normaliser); their "
            f"logs differ by {gap:.2g}."
        )
