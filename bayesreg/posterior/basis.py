"""One form for all the draws: chosen for the finest curves that the posterior allows, and checked on the draws."""

from dataclasses import replace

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
DENSE_CHECK = 600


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
    """A form for the range that Laplace's method expects."""
    model, (weights, y) = target.fit.model, target.idle(target.fit.weights())
    _, sd, lower, upper = model.log_priors()
    sizes, directions = np.linalg.eigh(target.conditioned(model, weights, y).score()[1])
    curvature = (directions * np.maximum(sizes, 0)) @ directions.T + np.diag(sd**-2)
    shift = np.minimum(REACH * np.sqrt(np.diagonal(np.linalg.inv(curvature))), MAX_SHIFT)
    low, high = (np.clip(model.log_values() + side * shift, lower, upper) for side in (-1, 1))
    return form_for(target, _finest(model, low, high), noise_variance(weights[: target.size]) / MARGIN)


def wider_form(target: Target, x: Array, attempt: int) -> Form:
    """A form for the range of the draws ``x``, with more to spare at each attempt."""
    values = np.array([target.parameters.model(row).log_values() for row in x[:: 1 + len(x) // 400]])
    spare = attempt * np.minimum(values.std(axis=0), 0.5)
    model = _finest(target.fit.model, values.min(axis=0) - spare, values.max(axis=0) + spare)
    return form_for(target, model, noise_variance(target.fit.weights()) / MARGIN ** (1 + attempt))


def error_of(form: Form, target: Target, x: Array, f: Array, rng: np.random.Generator) -> float:
    """How much the form's error in the log density varies between the draws (x, f) that strain it most and some others.

    The reference is the dense form or, for many rows, a far finer one that is made for each draw.
    """
    if form.name == "dense" or target.fit.model.kernel.finite:
        return 0.0
    own = x[:, target.parameters.curve][:, :8]
    chosen = np.unique(np.r_[own.argmin(axis=0), own.argmax(axis=0), np.linspace(0, len(x) - 1, 6).astype(int)])
    errors = []
    for index in chosen:
        model, weights, _ = target.completed(x[index], f[index], rng)
        variance, (weights, y) = noise_variance(weights[: target.size]), target.idle(weights[: target.size])
        finer = replace(model, lam=model.lam / MARGIN**2)
        reference = Dense(target.X, model.trend) if len(y) <= DENSE_CHECK else form_for(target, finer, variance)
        ours, exact = (each.condition(model.kernel, model.lam, weights, y).log_evidence for each in (form, reference))
        errors.append(ours - exact)
    return float(np.std(errors))
