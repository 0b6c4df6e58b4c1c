"""One form for all the draws: chosen for the finest curves that the posterior allows, and checked on the draws."""

import numpy as np

from bayesreg.fitting.learning import noise_variance
from bayesreg.fitting.model import Model
from bayesreg.linalg.dense import Dense
from bayesreg.linalg.forms import ALWAYS_DENSE, MAX_DENSE, fast_form
from bayesreg.linalg.interface import Form
from bayesreg.linalg.lowrank import LowRank, allowed_error, choose_basis
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

REACH = 4.0  # posterior sds of each parameter that the first form allows for
MAX_SHIFT = 1.5  # in a log: beyond that, Laplace's method says little
MARGIN = 30.0  # how much less a form may miss than the fit's, whose errors need not cancel between parameters
TOLERANCE = 0.1  # sd of the log density's error over the draws; it bounds the error of any mean in posterior sds
FEW_ROWS = 40  # up to here the dense form is as quick as any
FEW_KNOTS = 120  # up to here a basis beats the grid, as its evidence does not touch the rows
DENSE_CHECK = 600  # rows up to which the dense form is the reference
PROBES = 6


def form_for(target: Target, model: Model, variance: float) -> Form:
    """The cheapest form that is accurate for this model, at this noise variance."""
    X, kernel, trend = target.X, model.kernel, model.trend
    moving_period = any(parameter.name.startswith("period") for parameter in kernel.parameters())
    if moving_period or (len(X) <= FEW_ROWS and not kernel.finite):
        return Dense(X, trend)
    error = allowed_error(len(X), model.lam, variance)
    basis, resolved = choose_basis(kernel, X, error, len(X) if kernel.finite else min(len(X) // 2, FEW_KNOTS))
    if resolved:
        return LowRank(X, trend, basis, error)
    fast = len(X) > ALWAYS_DENSE and fast_form(X, trend, kernel, model.lam, variance, len(X) <= MAX_DENSE)
    return fast or Dense(X, trend)


def _finest(model: Model, low: Array, high: Array) -> Model:
    """The model with the smallest λ and scales, and the largest weights of summands, in this range of log values."""
    names = ["lam", *(parameter.name for parameter in model.kernel.parameters() for _ in parameter.value)]
    return model.at(np.where([name.startswith("weight") for name in names], high, low))


def first_form(target: Target) -> Form:
    """A form for the range that Laplace's method expects. Where that is costly, a leaner one serves if it passes."""
    model, (weights, y) = target.fit.model, target.idle(target.fit.weights())
    _, sd, lower, upper = model.log_priors()
    sizes, directions = np.linalg.eigh(target.conditioned(model, weights, y).score()[1])
    covariance = np.linalg.inv((directions * np.maximum(sizes, 0)) @ directions.T + np.diag(sd**-2))

    def shifted(by: Array) -> Array:
        return np.clip(model.log_values() + np.clip(by, -MAX_SHIFT, MAX_SHIFT), lower, upper)

    def allowing(share: float) -> Form:
        reach, variance = share * REACH * np.sqrt(np.diagonal(covariance)), noise_variance(weights[: target.size])
        return form_for(target, _finest(model, shifted(-reach), shifted(reach)), variance / MARGIN**share)

    ample = allowing(1.0)
    if len(y) <= ALWAYS_DENSE or not _costly(ample):
        return ample
    probes = np.random.default_rng(0).standard_normal((PROBES, len(sd))) @ np.linalg.cholesky(covariance).T
    states = [(model.at(shifted(probe)), weights[: target.size]) for probe in probes]
    exact = np.array([_reference(target, *state) for state in states])
    for form in map(allowing, (0.0, 0.5)):
        if form.resolved and np.std([_evidence(form, target, *state) for state in states] - exact) < TOLERANCE / 3:
            return form
    return ample


def _costly(form: Form) -> bool:
    return isinstance(form, Dense) or (isinstance(form, LowRank) and form.width > FEW_KNOTS)


def _evidence(form: Form, target: Target, model: Model, weights: Array) -> float:
    return form.condition(model.kernel, model.lam, *target.idle(weights)).log_evidence


def _reference(target: Target, model: Model, weights: Array) -> float:
    """The log evidence in the dense form or, for many rows, in a far finer one that is made for this very model."""
    if len(target.X) <= DENSE_CHECK:
        return _evidence(Dense(target.X, model.trend), target, model, weights)
    return _evidence(form_for(target, model, noise_variance(weights) / MARGIN**2), target, model, weights)


def wider_form(target: Target, x: Array, attempt: int) -> Form:
    """A form for the range of the draws ``x``, with more to spare at each attempt."""
    values = np.array([target.parameters.model(row).log_values() for row in x[:: 1 + len(x) // 400]])
    spare = attempt * np.minimum(values.std(axis=0), 0.5)
    model = _finest(target.fit.model, values.min(axis=0) - spare, values.max(axis=0) + spare)
    return form_for(target, model, noise_variance(target.fit.weights()) / MARGIN ** (1 + attempt))


def error_of(form: Form, target: Target, x: Array, f: Array, rng: np.random.Generator) -> float:
    """The sd of the form's error in the log density, over the draws (x, f) that strain it most and some others."""
    if form.name == "dense" or target.fit.model.kernel.finite:
        return 0.0
    own, errors = x[:, target.parameters.curve][:, :8], []
    for index in np.unique(
        np.r_[own.argmin(axis=0), own.argmax(axis=0), np.linspace(0, len(x) - 1, PROBES, dtype=int)]
    ):
        model, weights, _ = target.completed(x[index], f[index], rng)
        weights = weights[: target.size]
        errors.append(_evidence(form, target, model, weights) - _reference(target, model, weights))
    return float(np.std(errors))
