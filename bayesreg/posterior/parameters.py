"""Every learned value of a fit as one vector, with its prior.

An entry is log λ, the log of a kernel's parameter, the log of a noise parameter over its prior's median, the logit of a
share, or one of the standard normals behind the rises of an uneven noise level.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesreg.compiled import compiled
from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.noise import NoiseModel
from bayesreg.terms import Array, Beta, LogNormal, Prior, Tensor

INSIDE = 1e-3  # how far within its limits a value that the fit left on one of them starts


class Coordinates:
    """Entries x with limits, as functions of free numbers q. Far from its limits, x is q."""

    def __init__(self, table: Array) -> None:
        """Each column of ``table``: a normal prior's mean and precision, a Beta's a and b, and the limits."""
        self.table = np.ascontiguousarray(table)
        self.mean, self.precision, _, _, self.lower, self.upper = self.table

    def __getitem__(self, entries: Array | list[int]) -> "Coordinates":
        return Coordinates(self.table[:, entries])

    def free(self, x: Array) -> Array:
        return x + np.log(-np.expm1(self.lower - x)) - np.log(-np.expm1(x - self.upper))

    def inside(self, x: Array) -> Array:
        return np.clip(x, self.lower + INSIDE, self.upper - INSIDE)

    def limited(self, q: Array) -> Array:
        return _limited(q, self.lower, self.upper)[0]

    def log_prior(self, x: Array) -> tuple[float, Array]:
        """Up to a constant, and its gradient."""
        return _log_prior(x, self.table)

    def log_density(self, q: Array, likelihood: Any) -> tuple[float, Array]:
        """The log posterior of q and its gradient, given the function that returns those of the likelihood in x."""
        x, log_volume, slopes, pulls = _limited(q, self.lower, self.upper)
        (value, gradient), (prior, pull) = likelihood(x), self.log_prior(x)
        return value + prior + log_volume, (gradient + pull) * slopes + pulls


@compiled
def _limited(q: Array, lower: Array, upper: Array) -> tuple[Array, float, Array, Array]:
    """x; the log of the Jacobian, up to a constant; dx/dq; and that log's gradient."""
    above, below = np.logaddexp(0.0, q - upper), np.logaddexp(0.0, lower - q)
    under, over = np.exp(-above), np.exp(-below)
    return q - above + below, -(above + below).sum(), under + over - 1, under - over


@compiled
def _log_prior(x: Array, table: Array) -> tuple[float, Array]:
    value, gradient = 0.0, np.empty(len(x))
    for entry, own in enumerate(x):
        mean, precision, a, b = table[:4, entry]
        value += a * own - (a + b) * np.logaddexp(0.0, own) - 0.5 * precision * (own - mean) ** 2
        gradient[entry] = a - (a + b) / (1 + np.exp(-own)) - precision * (own - mean)
    return value, gradient


@dataclass(frozen=True)
class Variable:
    """A learned parameter under its public name."""

    name: str
    own_name: str
    """What its kernel or noise model calls it."""
    entries: slice
    prior: Prior
    inputs: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, str]:
        """What ``priors`` may call it: "smooth(x) scale", or "scale" for that of every part."""
        return self.name, self.name.rsplit(" ", 1)[-1]

    def entry_of(self, priors: Mapping[str, Any]) -> Any:
        return next((priors[name] for name in self.names if name in priors), None)


def public_name(name: str) -> str:
    """Without what netCDF or PyMC reads as a path."""
    return re.sub(r"[/\x00-\x1f]|::", "_", name)


def rise_root(level: NoiseLevel) -> Array:
    """The lower factor of the prior covariance of the level's rises."""
    common, own = level.variances[level.covariate].T
    return np.linalg.cholesky(np.equal.outer(level.covariate, level.covariate) * common + np.diag(own))


class Parameters:
    """The learned values of a model. ``priors`` replaces the priors of some, by name."""

    def __init__(self, model: Model, priors: Mapping[str, Prior] | None = None) -> None:
        self.fitted, self.given = model, dict(priors or {})
        self.variables: list[Variable] = []
        self.size = 0
        if model.lam_prior:
            self._add("lam", model.lam_prior, 1)
        self.first_of_kernel = self.size
        for parameter in model.kernel.parameters():
            self._add(parameter.name, parameter.prior, len(parameter.value), parameter.inputs)
        self.curve = slice(0, self.size)
        self.noise_variables = [
            self._add(name, prior, 1) for name, prior in model.noise.priors().items() if name in model.noise.learned
        ]
        self.noise = slice(self.curve.stop, self.size)
        self.root = rise_root(model.level) if model.level and model.level.learned else np.empty((0, 0))
        self.size += len(self.root)
        self.level = slice(self.noise.stop, self.size)
        if unknown := set(self.given) - {name for variable in self.variables for name in variable.names}:
            names = ", ".join(variable.name for variable in self.variables) or "nothing"
            raise ValueError(f"priors names {', '.join(sorted(map(str, unknown)))}, but the fit learned {names}.")
        self.dependent = {variable.name for variable in self.noise_variables if self._follows_others(variable)}
        columns = [self._columns(variable) for variable in self.variables]
        normal = np.array([0.0, 1.0, 0.0, 0.0, -np.inf, np.inf])[:, None]
        self.coordinates = Coordinates(np.hstack([*columns, np.repeat(normal, len(self.root), axis=1)]))

    def _add(self, own_name: str, prior: Prior, size: int, inputs: tuple[str, ...] = ()) -> Variable:
        taken, name = [variable.name for variable in self.variables], public_name(own_name)
        if name in taken:
            *part, own = name.rsplit(" ", 1)
            name = f"{part[0]} #{len(taken) + 1} {own}" if part else f"noise_{name}"
        variable = Variable(name, own_name, slice(self.size, self.size + size), prior, inputs)
        if (given := variable.entry_of(self.given)) is not None:
            _check_prior(name, given, type(prior), size)
            variable = replace(variable, prior=given)
        self.variables.append(variable)
        self.size += size
        return variable

    def _follows_others(self, variable: Variable) -> bool:
        """Whether its prior depends on the noise model's other values, as that of ``beta2`` does on ``beta1``."""
        noise = self.fitted.noise
        moved = noise.replace(**{name: 0.7 * getattr(noise, name) for name in noise.learned}).priors()[
            variable.own_name
        ]
        if variable.name in self.given or moved == variable.prior:
            return False
        if not np.allclose(self._columns(replace(variable, prior=moved)), self._columns(variable)):
            raise ValueError(
                f"{type(noise).__name__}: the prior of {variable.own_name} may depend on other parameters only through "
                "a factor on its median and its limits."
            )
        return True

    def _columns(self, variable: Variable) -> Array:
        prior, zeros = variable.prior, np.zeros(variable.entries.stop - variable.entries.start)
        if isinstance(prior, Beta):
            return np.array([[0.0], [0.0], [prior.a], [prior.b], [-np.inf], [logit(prior.upper)]])
        unit = prior.median if variable.entries.start >= self.curve.stop else 1.0
        with np.errstate(divide="ignore"):
            mean, lower, upper = (np.log(value / unit) + zeros for value in (prior.median, prior.lower, prior.upper))
        return np.array([mean, prior.sd**-2 + zeros, zeros, zeros, lower, upper])

    def noise_prior(self, variable: Variable, noise: NoiseModel) -> Any:
        return noise.priors()[variable.own_name] if variable.name in self.dependent else variable.prior

    def noise_at(self, entries: Tensor) -> NoiseModel:
        """The noise model at its own entries, each of which may be an array of alternatives."""
        noise = self.fitted.noise.replace()
        for variable, x in zip(self.noise_variables, entries, strict=True):
            prior = self.noise_prior(variable, noise)
            setattr(noise, variable.own_name, expit(x) if isinstance(prior, Beta) else prior.median * np.exp(x))
        return noise

    def model(self, x: Array) -> Model:
        fitted = self.fitted
        values = [
            np.exp(x[variable.entries]) for variable in self.variables if variable.entries.stop <= self.curve.stop
        ]
        lam = float(values.pop(0)[0]) if fitted.lam_prior else fitted.lam
        level = (
            replace(fitted.level, rises=self.root @ x[self.level]) if fitted.level and self.root.size else fitted.level
        )
        kernel = fitted.kernel.with_values(values)
        return replace(fitted, kernel=kernel, lam=lam, noise=self.noise_at(x[self.noise]), level=level)

    def vector(self, model: Model) -> Array:
        """The inverse of `model`."""
        parts = [model.log_values()[1 - self.first_of_kernel :]]
        for variable in self.noise_variables:
            parts.append(self._entry(variable, model.noise, getattr(model.noise, variable.own_name)))
        rises = np.linalg.solve(self.root, model.level.rises) if model.level and self.root.size else np.empty(0)
        return np.concatenate([*parts, rises])

    def unnamed(self, values: Mapping[str, Array]) -> Array:
        """The inverse of `named`, for one draw."""
        x, noise = np.empty(self.size), self.fitted.noise.replace()
        for variable in self.variables:
            value = values[variable.name]
            if variable.entries.start < self.curve.stop:
                x[variable.entries] = np.log(value)
            else:
                x[variable.entries] = self._entry(variable, noise, value)
                setattr(noise, variable.own_name, value)
        if self.root.size:
            x[self.level] = np.linalg.solve(self.root, values["rises"])
        return x

    def _entry(self, variable: Variable, noise: NoiseModel, value: Tensor) -> Array:
        prior = self.noise_prior(variable, noise)
        return np.array([logit(value) if isinstance(prior, Beta) else np.log(value / prior.median)])

    def named(self, x: Array) -> dict[str, Array]:
        """Each variable in the user's units, from vectors along the last axis of ``x``."""
        noise, values = self.noise_at(np.moveaxis(x[..., self.noise], -1, 0)), {}
        for variable in self.variables:
            if variable.entries.start >= self.curve.stop:
                values[variable.name] = getattr(noise, variable.own_name)
            else:
                values[variable.name] = np.exp(x[..., variable.entries if variable.inputs else variable.entries.start])
        return values | ({"rises": x[..., self.level] @ self.root.T} if len(self.root) else {})

    def common_scale(self) -> tuple[int, float] | None:
        """The entry, if any, that does nothing but multiply every row's β; and the power with which it does."""
        for position, variable in enumerate(self.noise_variables):
            if variable.own_name == self.fitted.noise.scale_parameter:
                entries = self.vector(self.fitted)[self.noise]
                before = self.noise_at(entries).components()
                after = self.noise_at(entries + (np.arange(len(entries)) == position)).components()
                powers = np.log(after[1] / before[1])
                if np.allclose(powers, powers[0], atol=1e-9) and np.allclose(before[0], after[0], atol=1e-12):
                    return variable.entries.start, float(powers[0])
        return None


def _check_prior(name: str, prior: Any, kind: type, size: int) -> None:
    if not isinstance(prior, kind):
        raise TypeError(f"The prior of {name} must be a bayesreg.terms.{kind.__name__}; got {prior!r}.")
    if isinstance(prior, LogNormal):
        sound: Any = np.size(prior.median) in (1, size) and np.all(
            np.isfinite(prior.median) & (np.array(prior.median) > 0)
        )
        sound = sound and 0 < prior.sd < np.inf and np.all((prior.lower >= 0) & (prior.lower < prior.upper))
    else:
        sound = isinstance(prior, Beta) and min(prior.a, prior.b) > 0 and 0 < prior.upper <= 1
    if not sound:
        raise ValueError(f"The prior of {name} is impossible, or has the wrong number of values: {prior!r}.")
