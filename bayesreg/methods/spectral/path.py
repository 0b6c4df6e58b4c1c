"""A filter's whole path for one output or several, under weights that a pilot fit has already set."""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.result import Fit
from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import Trend
from bayesreg.methods.ridge import Centred, Expansion, Features, Spectrum
from bayesreg.methods.spectral.filters import Filter, filter_path
from bayesreg.terms import Array


@dataclass(frozen=True)
class Path:
    """Some outputs' fits at each τ, which share a kernel. Arrays end in the axes (τ, output)."""

    function: Expansion
    trend: Trend
    trend_coef: Array
    taus: Array
    iterations: Array
    errors: Array
    """The weighted root mean square of the leave-one-out residuals."""
    best: Array
    """For each output, the position of the chosen τ."""
    direct: bool = False
    """Whether y has a floor or a ceiling, and these are fits of the readings and not of a curve behind that limit."""

    def __call__(self, X: Array, whole: bool = False) -> Array:
        """Each output at its chosen τ, or at every τ."""
        chosen = (...,) if whole else (slice(None), self.best, np.arange(len(self.best)))
        coef, trend_coef = self.function.coef[chosen], self.trend_coef[chosen]
        flat = Expansion(self.function.kernel, self.function.centres, coef.reshape(len(coef), -1))
        return flat(X).reshape(len(X), *coef.shape[1:]) + np.tensordot(self.trend(X), trend_coef, 1)


@dataclass(frozen=True)
class Settings:
    """What the user asked of the filter; the step and τ are chosen if they are None."""

    name: str
    taus: Array | None
    step: float | None
    iterations: int | None
    nu: float

    def at(self, top: float) -> tuple[Filter, Array]:
        """The filter and its values of τ, for a spectrum that ends at ``top``."""
        limit = {"landweber": 2.0, "nu": 1.0}.get(self.name, np.inf) / top
        if self.step is not None and self.step > limit * (1 + 1e-12):
            raise ValueError(
                f"The {self.name} filter diverges on these rows with a step above {limit:.4g}. Lower step."
            )
        g = Filter(self.name, self.step or 1 / top, self.iterations, self.nu)
        return g, g.grid(top) if self.taus is None else self.taus


@dataclass(frozen=True)
class Judged:
    """What a pilot fit made of one output, in the order of the user's rows."""

    y: Array
    curve: Array
    weights: Array
    kernel: Kernel

    @classmethod
    def of(cls, fit: Fit, positions: Array) -> "Judged":
        # A slipped reading keeps its weight, at its restored value, so the weights go with the targets and not with y.
        y, weights = fit.targets, fit.weights()
        if fit.problem.readings:
            # A row far beyond a floor has no weight, though it would hold back any curve but the pilot's. So it gets a
            # measured row's weight, at the value from which it pulls on the pilot's curve as before.
            measured = (1 - fit.proba) / (fit.model.noise.good_sd * fit.scales) ** 2
            raised = np.isinf(fit.problem.readings.width) & (measured > weights)
            y = np.where(raised, fit.fitted + (y - fit.fitted) * weights / np.where(raised, measured, 1.0), y)
            weights = np.where(raised, measured, weights)
        y, curve = (values[positions] + fit.problem.offset for values in (y, fit.fitted))
        return cls(y, curve, weights[positions], fit.model.kernel)


def fit_path(
    X: Array,
    Y: Array,
    kernel: Kernel,
    trend: Trend,
    weights: Array,
    settings: Settings,
    coupling: Array | None = None,
    units: Array | None = None,
) -> tuple[Path, Array]:
    """Filter the kernel G(x, x′)·coupling, for outputs that are measured in these ``units``.

    Coupled outputs share one τ; without a coupling each has its own. With the path come the leave-one-out
    residuals at the chosen τ.
    """
    weights, units = weights / weights.mean(), np.ones(Y.shape[1]) if units is None else units
    strengths, rotation = np.linalg.eigh(np.eye(Y.shape[1]) if coupling is None else coupling)
    strengths, back = np.maximum(strengths, 0), rotation.T * units
    features = Features.of(kernel, X)
    problem = Centred.of(features.values, Y / units @ rotation, weights, trend(X))
    spectrum = Spectrum.of(problem)
    g, taus = settings.at(max(spectrum.values[-1] * strengths[-1], 1e-12))
    coef, residuals = filter_path(spectrum, g, taus, strengths)

    with np.errstate(invalid="ignore"):  # where a fit passes through a row whatever its value, the error is infinite
        residuals = residuals @ rotation.T
        squares = np.nan_to_num(np.tensordot(weights, residuals**2, 1) / len(Y), nan=np.inf)
    best = np.argmin(squares if coupling is None else np.outer(squares.sum(axis=1), np.ones(len(units))), axis=0)
    trend_coef = (problem.y_trend[:, None] - np.tensordot(problem.feature_trend, coef, 1)) @ back
    flat = features.expansion((coef @ back).reshape(len(coef), -1))
    function = Expansion(kernel, flat.centres, flat.coef.reshape(coef.shape))
    path = Path(function, trend, trend_coef, taus, np.array([g.count(tau) for tau in taus]), squares**0.5 * units, best)
    return path, residuals[:, best, np.arange(len(best))] * units


def fit_coupled(
    X: Array, outputs: list[Judged], trend: Trend, settings: Settings, coupling: Array | None
) -> tuple[Path, Array]:
    """The path of outputs that share a kernel, and their coupling: if None, that of their pilots' curves.

    Coupled outputs must share their weights too. So a row has the weight of its most trusted cell, and a cell that is
    trusted less moves towards its pilot's curve, until it pulls as it would under its own weight.
    """
    Y, curves, weights = (
        np.column_stack([getattr(one, name) for one in outputs]) for name in ("y", "curve", "weights")
    )
    typical = np.median(weights, axis=0)
    shared = np.max(weights / typical, axis=1)
    Y = curves + (Y - curves) * (weights / typical / shared[:, None])
    # Each input needs the shortest scale that any output has along it, which this mean stays near.
    values = zip(*([parameter.value for parameter in one.kernel.parameters()] for one in outputs), strict=True)
    kernel = outputs[0].kernel.with_values([np.mean(np.power(value, -2.0), axis=0) ** -0.5 for value in values])
    units = None
    if coupling is None:
        units = typical**-0.5  # in noise sds, so that mixing the outputs leaves the noise as it is
        signal = Centred.of(curves, curves / units, shared, trend(X)).y
        coupling = signal.T * shared @ signal + 1e-12 * np.eye(len(units))
        coupling /= np.mean(np.diag(coupling))
    return fit_path(X, Y, kernel, trend, shared, settings, coupling, units)[0], coupling
