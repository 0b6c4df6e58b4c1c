"""The generative model in PyMC, built from the same kernels and potentials as the fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesreg.fitting.result import Fit
from bayesreg.inputs.encoding import Encoder
from bayesreg.kernels import Additive, Kernel
from bayesreg.linalg import dense, grid, lowrank
from bayesreg.linalg.additive_curve import design_of
from bayesreg.linalg.banded import Banded, split
from bayesreg.linalg.interface import Form
from bayesreg.noise import NoiseModel
from bayesreg.posterior.basis import first_form
from bayesreg.posterior.generative_curve import additive_curve
from bayesreg.posterior.generative_rows import observe
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.target import Target
from bayesreg.posterior.tree import dimensions, flat_labels
from bayesreg.terms import Array, Beta, Prior, Tensor

TREND_SD = 1000.0  # in spreads of y: flat to a part in a million where the data lie, and yet possible to draw from


def generative_model(
    fit: Fit, encoder: Encoder, rows: Array, labels: pd.Index, priors: Mapping[str, Any], betas: bool
) -> pm.Model:
    """``rows`` are the problem's rows in the user's order. A prior may be a function that makes the named variable."""
    makers = {name: prior for name, prior in priors.items() if callable(prior)}
    target = Target(fit, {name: prior for name, prior in priors.items() if name not in makers})
    parameters, problem = target.parameters, fit.problem
    known = [variable.name for variable in parameters.variables] + ["trend"] * bool(fit.model.trend.size)
    if unknown := set(makers) - {*known, *(variable.names[1] for variable in parameters.variables)}:
        raise ValueError(f"priors names {', '.join(sorted(unknown))}, but the model has {', '.join(known)}.")
    dims, coords = dimensions(parameters, fit, encoder)
    with pm.Model(coords={"row": flat_labels(labels), **coords}, model=None) as model:
        lam, kernel, noise = _hyperparameters(parameters, target.start, dims, makers)
        curve = _curve(target, kernel, lam) + _trend(target, makers.get("trend"))
        f = pm.Deterministic(
            "f" if problem.response.name == "identity" else "f_link", curve[rows] + problem.offset, dims="row"
        )
        scales = target.observations.bars
        if (level := fit.model.level) and level.learned:
            start = {"initval": level.rises, "dims": "ramp"}
            rises = pm.MvNormal("rises", mu=np.zeros(len(level.rises)), chol=parameters.root, **start)
            scales = scales * pt.exp(pt.dot(level.ramps(level.covariates(problem.X), fit.fitted), rises))
        observe(target, rows, noise, f, scales[rows], betas)
        if springs := problem.springs:
            model.add_coord("example", range(len(springs.y)))
            at_examples = pm.Deterministic("f_negative", curve[target.size :] + problem.offset, dims="example")
            pm.Potential("negative_examples", -springs.repulsion(at_examples - problem.offset, pt).sum())
    return model


def _hyperparameters(
    parameters: Parameters, start: Array, dims: dict[str, str], makers: dict[str, Any]
) -> tuple[Tensor, Kernel, NoiseModel]:
    fitted, initial = parameters.fitted, parameters.named(start)
    lam, values, noise = fitted.lam, [], fitted.noise.replace()
    for variable in parameters.variables:
        name, of_noise = variable.name, variable.entries.start >= parameters.curve.stop
        if maker := variable.entry_of(makers):
            value = maker(name)
        else:
            prior = parameters.noise_prior(variable, noise) if of_noise else variable.prior
            value = _variable(name, prior, dims.get(name), None if name in parameters.dependent else initial[name])
        if of_noise:
            setattr(noise, variable.own_name, value)
        elif variable.entries.start < parameters.first_of_kernel:
            lam = value
        else:
            values.append(pt.broadcast_to(value, (variable.entries.stop - variable.entries.start,)))
    return lam, fitted.kernel.with_values(values), noise


def _variable(name: str, prior: Prior, dim: str | None, initial: Array | None) -> Tensor:
    options: dict[str, Any] = {"dims": dim, "initval": initial}
    if isinstance(prior, Beta):
        if prior.upper == 1:
            return pm.Beta(name, prior.a, prior.b, **options)
        return pm.Truncated(name, pm.Beta.dist(prior.a, prior.b), lower=0.0, upper=prior.upper, **options)
    lower = None if isinstance(prior.lower, float | int) and prior.lower == 0 else prior.lower
    upper = None if isinstance(prior.upper, float) and np.isinf(prior.upper) else prior.upper
    if lower is None and upper is None:
        return pm.LogNormal(name, pt.log(prior.median), prior.sd, **options)
    # The sampler moves the log, where the limits are tens of units apart; between the values they are many decades.
    low, high = (None if limit is None else pt.log(limit) for limit in (lower, upper))
    options["initval"] = None if initial is None else np.log(initial)
    if initial is not None:  # limits that are numbers, and so far out that no trajectory meets them, need no transform
        far = [limit is None or np.all(np.abs(np.log(limit / initial)) > 4 * prior.sd) for limit in (lower, upper)]
        options |= {"default_transform": None} if all(far) else {}
    log = pm.TruncatedNormal(f"log_{name}", pt.log(prior.median), prior.sd, lower=low, upper=high, **options)
    return pm.Deterministic(name, pt.exp(log), dims=dim)


def _root(kernel: Kernel, points: Array, nugget: float) -> Tensor:
    G = pt.as_tensor(kernel(points, points, pt))
    diagonal = pt.diagonal(G)
    return pt.linalg.cholesky(G + pt.diag(nugget * (diagonal + 1e-3 * diagonal.mean() + 1e-200)))


def _curve(target: Target, kernel: Kernel, lam: Tensor) -> Tensor:
    """The penalised part of f. Its weights are whitened, so that λ‖Pf‖² is half of their sum of squares."""
    return additive_curve(target, kernel) if isinstance(kernel, Additive) else _in_form(first_form(target), kernel, lam)


def _in_form(form: Form, kernel: Kernel, lam: Tensor) -> Tensor:
    if isinstance(form, Banded):
        own, rest = split(kernel, form.index)
        return _on_grid(form, own, lam) + _in_form(form.border, rest, lam)
    assert isinstance(form, dense.Dense | lowrank.LowRank)
    points = form.X if isinstance(form, dense.Dense) else form.basis.knots
    if not len(points):
        return pt.zeros(len(form.X))
    pm.modelcontext(None).add_coord("centre", range(len(points)))
    weights = pm.Normal("weights", 0.0, 1.0, dims="centre", shape=len(points)) / pt.sqrt(2 * lam)
    if isinstance(form, dense.Dense):
        return _root(kernel, points, dense.NUGGET) @ weights
    return pt.dot(form.basis(form.X) @ form.whitener, _root(kernel, points, lowrank.NUGGET) @ weights)


def _on_grid(form: Banded, kernel: Kernel, lam: Tensor) -> Tensor:
    """A long series' finest part: an autoregression on the grid that has the kernel's covariance, read at the rows."""
    root, order = _root(kernel, form.window, grid.NUGGET) / pt.sqrt(2 * lam), form.order
    rho = pt.linalg.solve_triangular(root[:order, :order].T, root[order, :order], lower=False)[::-1]
    first = pm.MvNormal.dist(np.zeros(order), chol=root[:order, :order])
    values = pm.AR("grid", rho, root[order, order], init_dist=first, ar_order=order, shape=form.grid.size)
    stencil = form.grid.stencil(form.border.X)
    return (values[stencil.knots.start + stencil.first + grid.STENCIL[:, None]] * stencil.weights).sum(axis=0)


def _trend(target: Target, maker: Any) -> Tensor:
    trend, spread = target.fit.model.trend, target.fit.problem.spread
    if not trend.size:
        return 0.0
    pm.modelcontext(None).add_coord("term", range(trend.size))
    # PyTensor turns a product with one column into a broadcast, which fails unless it knows the length to be 1.
    alpha = maker("trend") if maker else pm.Normal("trend", 0.0, TREND_SD * spread, dims="term", shape=trend.size)
    return pt.dot(design_of(Additive(), trend, target.X), pt.broadcast_to(alpha, (trend.size,)))
