"""What the user fixed, and the model that it gives on a problem."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Additive, Kernel
from bayesreg.model.response import Response
from bayesreg.noise import Faults, NoiseModel


@dataclass(frozen=True)
class Specification:
    """None leaves a term to be chosen."""

    kernels: tuple[Kernel, ...]
    """To choose among. With none, an additive one is built from the data."""
    noise: NoiseModel
    lam: float | None
    degree: int
    responses: tuple[Response, ...] = (Response(),)
    """The scales to choose among."""
    seasons: tuple[float, ...] | None = None

    @property
    def faults(self) -> Faults | None:
        return self.noise if isinstance(self.noise, Faults) else None

    @property
    def additive(self) -> bool:
        return not self.kernels or isinstance(self.kernels[0], Additive)

    def model(self, problem: Problem, kernel: Kernel) -> Model:
        """The model with this kernel, at its first guesses."""
        noise, bar = self.noise, 1.0 if problem.sigma is None else float(np.median(problem.sigma))
        if problem.sigma is not None and getattr(noise, name := noise.scale_parameter) is None:
            noise = noise.replace(
                **{name: noise.start(1.0)[name]}
            )  # error bars are known, so their scale is not learned
        noise = noise.bind(problem.spread / bar, 0.3 * problem.spread / bar, problem.floor / bar)
        model = Model.start(problem, kernel, noise, self.lam, self.degree)
        given = self.faults and self.faults.level
        return replace(model, level=given) if isinstance(given, NoiseLevel) else model
