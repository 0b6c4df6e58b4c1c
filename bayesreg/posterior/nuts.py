"""PyMC's NUTS, on a log density that is given as a NumPy function and may change between steps."""

import threading
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Op
from scipy.linalg import LinAlgError

from bayesreg.posterior.evidence import LogDensity, curvature_root
from bayesreg.terms import Array

WINDOWS = (0.2, 0.55)  # shares of the tuning at which the metric is renewed; the rest settles the step size
MAX_DEPTH = 7  # under a fitted metric, a trajectory that has not turned in 128 steps is better cut short
SHORTER, RETREATS = 0.6, 3  # the factor on the step size after a divergence, and how often it may be applied
# The rewrites leave only the call of the NumPy function, so a compiler would have nothing to speed up.
INTERPRETED = Mode(linker="py", optimizer="fast_run")
_building = threading.Lock()  # PyTensor changes and restores its global settings while it builds a function


class Density(Op):
    """A NumPy function that returns a log density and its gradient, as a node of a PyTensor graph."""

    itypes, otypes = [pt.dvector], [pt.dscalar, pt.dvector]

    def __init__(self, function: LogDensity) -> None:
        self.function = function

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        value, gradient = self.function(inputs[0])
        output_storage[0][0], output_storage[1][0] = np.asarray(value, dtype=float), gradient

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1]]


class Nuts:
    """Moves a vector under a dense metric: first the density's curvature, then the covariance of its gradients.

    That covariance is the mean curvature *given* whatever the other moves change, which is what this step faces.
    """

    root: Array
    first: Array | None
    """The gradient at which the present step began."""

    def __init__(self, size: int, tune: int, target_accept: float, rng: np.random.Generator) -> None:
        self.size, self.tune, self.target_accept, self.count, self.retreats = size, tune, target_accept, 0, 0
        self.renewals = {int(share * tune) for share in WINDOWS}
        self.gradients: list[Array] = []
        self.origin = {"position": np.zeros(size)}
        self._build(rng.spawn(1)[0])

    def _build(self, rng: np.random.Generator) -> None:
        # A user's own models may be in single precision, which is too coarse for the evidence.
        with _building, pytensor.config.change_flags(floatX="float64"), pm.Model(model=None) as model:
            position = pm.Flat("position", shape=self.size)
            value, _ = Density(self._whitened)(position, return_list=True)  # type: ignore[misc]
            pm.Potential("density", value)
            self.step = pm.NUTS(
                [position],
                model=model,
                initial_point=self.origin,
                compile_kwargs={"mode": INTERPRETED},
                scaling=np.ones(self.size),
                step_scale=0.7,
                step_rand=lambda size, rng: size * SHORTER**self.retreats,
                target_accept=self.target_accept,
                max_treedepth=MAX_DEPTH,
                early_max_treedepth=MAX_DEPTH - 2,
                rng=rng,
            )

    def __getstate__(self) -> dict[str, Any]:
        """A PyMC model cannot be pickled, so the step is built anew and given its state."""
        return vars(self) | {"step": self.step.sampling_state, "density": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build(np.random.default_rng(0))
        self.step.sampling_state = state["step"]

    def retreat(self) -> bool:
        """Take shorter steps from now on, unless that has been tried too often."""
        if self.retreats == RETREATS:
            return False
        self.retreats += 1
        return True

    def _whitened(self, position: Array) -> tuple[float, Array]:
        try:
            value, gradient = self.density(self.start + self.root @ position)
        except (LinAlgError, OverflowError):
            return -np.inf, np.zeros(self.size)
        gradient = gradient @ self.root
        if self.first is None:
            self.first = gradient
        return value, gradient

    def __call__(self, density: LogDensity, start: Array) -> tuple[Array, dict[str, Any]]:
        """The next vector, and PyMC's statistics of the step."""
        self.density, self.start, self.first = density, start, None
        if self.count == 0:
            self.root = curvature_root(density, start)
        elif self.count in self.renewals:
            self._renew()
        if self.count == self.tune:
            self.step.stop_tuning()
        point, (stats,) = self.step.step(self.origin)
        if self.count < self.tune and self.first is not None:
            self.gradients.append(self.first)
        self.count += 1
        stats["step_size"] = self.step.step_size * SHORTER**self.retreats
        return start + self.root @ point["position"], stats

    def _renew(self) -> None:
        gradients, trust = np.array(self.gradients[len(self.gradients) // 4 :]), 3.0 + self.size
        precision = (gradients.T @ gradients + trust * np.eye(self.size)) / (len(gradients) + trust)
        self.root = self.root @ np.linalg.inv(np.linalg.cholesky(precision)).T
        self.gradients.clear()
        self.step.reset_tuning()
