"""A PyMC model as a function of the sampler's vector."""

import numpy as np
import pytensor
from pymc.model.transform.conditioning import remove_value_transforms

from bayesreg.posterior.target import Target
from bayesreg.terms import Beta

LINEAR = ("grid", "weights", "levels", "steps", "trend")


class Written:
    """Called on the sampler's vector x and on the coefficients w in which f is linear."""

    def __init__(self, estimator, **options):
        self.model, self.target = estimator.to_pymc(**options), Target(estimator.fit_, options.get("priors"))
        self.model.rvs_to_initial_values.update(dict.fromkeys(self.model.free_RVs))
        plain = remove_value_transforms(self.model)
        self.shapes = {name: tuple(plain[name].shape.eval()) for name in LINEAR if name in plain}
        self.sizes = {name: int(np.prod(shape)) for name, shape in self.shapes.items()}
        (f,) = plain.replace_rvs_by_values([plain["f_link" if "f_link" in plain else "f"]])
        self.names = [value.name for value in plain.value_vars]
        self.function = pytensor.function(plain.value_vars, [plain.logp(), f], on_unused_input="ignore")
        self.order = np.argsort(estimator.positions_)

    def __call__(self, x, w):
        """logp, as a density of the sampler's entries; and f as the problem has it."""
        parts, jacobian = np.split(w, np.cumsum(list(self.sizes.values()))), 0.0
        point = {name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=False)}
        shares = {variable.name for variable in self.target.parameters.variables if isinstance(variable.prior, Beta)}
        for name, value in self.target.parameters.named(x).items():
            if name not in self.names:
                name, value = f"log_{name}", np.log(value)
            elif name != "rises":
                jacobian += np.sum(np.log(value * (1 - value) if name in shares else value))
            point[name] = value
        logp, f = self.function(*(point[name] for name in self.names))
        return logp + jacobian, f[self.order] - self.target.fit.problem.offset
