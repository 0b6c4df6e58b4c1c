"""One form for all the draws: chosen for the finest curves that the posterior allows, and checked on the draws."""

import itertools

import numpy as np

from bayesreg.fitting.model import Model
from bayesreg.fitting.newton import noise_variance
from bayesreg.linalg.banded import SMOOTH_ORDER, Banded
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
MANY_KNOTS = 500  # the same for a smooth kernel, whose grid needs a long memory
DENSE_CHECK = 600  # rows up to which the dense form is the reference
PROBES = 6
SMOOTH_MEMORY = 14.0  # scales over which the grid's prior must hold a smooth kernel's covariance, before any care
MAX_ORDER = 240


def form_for(target: Target, model: Model, variance: float, care: float) -> Form:
    """The cheapest form for this model and noise variance. With no ``care`` it is about as fine as the fit's."""
    variance /= MARGIN**care
    X, kernel, trend = target.X, model.kernel, model.trend
    if kernel.learns_period or (len(X) <= FEW_ROWS and not kernel.finite):
        return Dense(X, trend)
    error = allowed_error(len(X), model.lam, variance)

    def low_rank(limit: int) -> Form | None:
        basis, resolved = choose_basis(kernel, X, error, len(X) if kernel.finite else min(len(X) // 2, limit))
        return LowRank(X, trend, basis, error) if resolved else None

    form = low_rank(FEW_KNOTS)
    if form is None and len(X) > ALWAYS_DENSE:
        form = fast_form(X, trend, kernel, model.lam, variance, len(X) <= MAX_DENSE)
    if not isinstance(form, Banded):
        return form or Dense(X, trend)
    if form.order < SMOOTH_ORDER:
        return form.with_order(round((1.5 + 0.75 * care) * form.order))
    # A memory that is as short as the fit's gives the right curve, but not the right evidence for a smooth kernel.
    lags = max(SMOOTH_MEMORY * (1 + care / 3) * form.scale / form.grid.spacing, form.order)
    return low_rank(MANY_KNOTS) or form.with_order(min(round(lags), MAX_ORDER))


def _finest(model: Model, low: Array, high: Array) -> Model:
    """The model with the smallest λ and scales, and the largest weights of summands, in this range of log values."""
    names = ["lam", *(parameter.name for parameter in model.kernel.parameters() for _ in parameter.value)]
    return model.at(np.where([name.startswith("weight") for name in names], high, low))


def first_form(target: Target) -> Form:
    """The leanest of a few forms that is accurate at probes from Laplace's approximation to the posterior."""
    if target.additive:
        return target.state_space
    model, (weights, y) = target.fit.model, target.idle(target.fit.weights(), target.fit.targets)
    _, sd, lower, upper = model.log_priors()
    sizes, directions = np.linalg.eigh(target.conditioned(model, weights, y).score()[1])
    covariance = np.linalg.inv((directions * np.maximum(sizes, 0)) @ directions.T + np.diag(sd**-2))

    def shifted(by: Array) -> Array:
        return np.clip(model.log_values() + np.clip(by, -MAX_SHIFT, MAX_SHIFT), lower, upper)

    def allowing(share: float) -> Form:
        reach, variance = (
            min(share, 1.0) * REACH * np.sqrt(np.diagonal(covariance)),
            noise_variance(weights[: target.size]),
        )
        return form_for(target, _finest(model, shifted(-reach), shifted(reach)), variance, share)

    ample = allowing(1.0)
    if model.kernel.finite or (isinstance(ample, Dense) and len(y) <= ALWAYS_DENSE):
        return ample
    probes = np.random.default_rng(0).standard_normal((PROBES, len(sd))) @ np.linalg.cholesky(covariance).T
    states = [(model.at(shifted(probe)), weights, y) for probe in probes]
    exact = np.array([_reference(target, *state) for state in states])
    cheap = isinstance(ample, LowRank) and ample.width <= FEW_KNOTS
    finer = map(allowing, () if len(y) <= DENSE_CHECK else (1.5, 2.0))
    for form in itertools.chain(map(allowing, () if cheap else (0.0, 0.5)), [ample], finer):
        if form.resolved and np.std([_evidence(form, *state) for state in states] - exact) < TOLERANCE / 3:
            return form
    return Dense(target.X, model.trend) if len(y) <= DENSE_CHECK else form if form.resolved else ample


def _evidence(form: Form, model: Model, weights: Array, y: Array) -> float:
    return form.condition(model.kernel, model.lam, weights, y).log_evidence


def _reference(target: Target, model: Model, weights: Array, y: Array) -> float:
    """The log evidence in the dense form or, for many rows, in a far finer one that is made for this very model."""
    if len(target.X) <= DENSE_CHECK:
        return _evidence(Dense(target.X, model.trend), model, weights, y)
    return _evidence(form_for(target, model, noise_variance(weights[: target.size]), 2.5), model, weights, y)


def wider_form(target: Target, x: Array, attempt: int) -> Form:
    """A form for the range of the draws ``x``, with more to spare at each attempt."""
    if len(target.X) <= (ALWAYS_DENSE if attempt == 1 else DENSE_CHECK):
        return Dense(target.X, target.fit.model.trend)
    values = np.array([target.parameters.model(row).log_values() for row in x[:: 1 + len(x) // 400]])
    spare = attempt * np.minimum(values.std(axis=0), 0.5)
    model = _finest(target.fit.model, values.min(axis=0) - spare, values.max(axis=0) + spare)
    return form_for(target, model, noise_variance(target.fit.weights()), 1 + attempt / 2)


def error_of(form: Form, target: Target, x: Array, f: Array, rng: np.random.Generator) -> float:
    """The sd of the form's error in the log density, over the draws (x, f) that strain it most and some others."""
    if form.name == "dense" or target.additive or target.fit.model.kernel.finite:
        return 0.0
    own, errors = x[:, target.parameters.curve][:, :8], []
    for index in np.unique(
        np.r_[own.argmin(axis=0), own.argmax(axis=0), np.linspace(0, len(x) - 1, PROBES, dtype=int)]
    ):
        model, weights, y = target.completed(x[index], f[index], rng)
        state = model, *target.idle(weights[: target.size], y[: target.size])
        errors.append(_evidence(form, *state) - _reference(target, *state))
    return float(np.std(errors))
