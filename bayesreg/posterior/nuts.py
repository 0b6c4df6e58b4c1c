"""PyMC's NUTS, on a log density that is given as a NumPy function and may change between steps. Nothing is compiled."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag
from scipy.linalg import LinAlgError

from bayesreg.posterior.evidence import LogDensity, curvature_root
from bayesreg.terms import Array

WINDOWS = (0.2, 0.55)  # shares of the tuning at which the metric is renewed; the rest settles the step size
MAX_DEPTH = 7  # under a fitted metric, a trajectory that has not turned in 128 steps is better cut short


class Nuts:
    """Moves a vector under a dense metric: first the density's curvature, then the covariance of its gradients.

    That covariance is the mean curvature *given* whatever the other moves change, which is what this step faces.
    """

    root: Array
    first: Array | None
    """The gradient at which the present step began."""
    # What PyMC asks of a compiled density.
    dtype, _raveled_inputs = "float64", True

    def __init__(self, size: int, tune: int, target_accept: float, rng: np.random.Generator) -> None:
        self.size, self.tune, self.count = size, tune, 0
        self.renewals = {int(share * tune) for share in WINDOWS}
        self.gradients: list[Array] = []
        self._extra_vars_shared: dict[str, Any] = {}
        point, (own, momenta) = {"position": np.zeros(size)}, rng.spawn(2)
        self.origin: RaveledVars = DictToArrayBijection.map(point)
        with pm.Model(model=None) as model:
            self.step = pm.NUTS(
                [pm.Flat("position", shape=size)],
                model=model,
                logp_dlogp_func=self,
                initial_point=point,
                potential=QuadPotentialDiag(np.ones(size), dtype=self.dtype, rng=momenta),
                step_scale=0.7,
                target_accept=target_accept,
                max_treedepth=MAX_DEPTH,
                early_max_treedepth=MAX_DEPTH - 2,
                rng=own,
            )

    def _pytensor_function(self, position: Array) -> tuple[float, Array]:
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
        self.step.tune = self.count < self.tune
        position, (stats,) = self.step.astep(self.origin)
        if self.step.tune and self.first is not None:
            self.gradients.append(self.first)
        self.count += 1
        return start + self.root @ position.data, stats

    def _renew(self) -> None:
        gradients, trust = np.array(self.gradients[len(self.gradients) // 4 :]), 3.0 + self.size
        precision = (gradients.T @ gradients + trust * np.eye(self.size)) / (len(gradients) + trust)
        self.root = self.root @ np.linalg.inv(np.linalg.cholesky(precision)).T
        self.gradients.clear()
        self.step.step_adapt.reset()
