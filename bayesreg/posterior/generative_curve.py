"""An `Additive` curve in PyMC: a standard normal weight for each feature, and three for each step of a walk."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayesreg.kernels import Additive, Joint, Part, Walk
from bayesreg.kernels.joint import NUGGET, similarity
from bayesreg.linalg.chain import Chain
from bayesreg.model.regimes import LEVELS
from bayesreg.posterior.parameters import public_name
from bayesreg.posterior.regimes import climbed, fitted_regimes
from bayesreg.posterior.target import Target, volatility_of
from bayesreg.terms import Array, Tensor


def additive_curve(target: Target, kernel: Additive) -> Tensor:
    """``kernel`` holds the model's variables."""
    model, unit, curve = pm.modelcontext(None), 0.5 / target.fit.model.lam, pt.zeros(target.size)
    if kernel.width:
        labels = [f"{public_name(part.label)} {k}" for part in kernel.blocks for k in range(part.width)]
        model.add_coord("feature", labels if len(set(labels)) == len(labels) else range(len(labels)))
        weights = pm.Normal("weights", 0.0, 1.0, dims="feature", shape=kernel.width)
        for part, columns in kernel.columns_of_blocks():
            sds = pt.sqrt(unit * part.variance) * pt.exp(0.5 * part.profile(pt))
            curve += _effect(part, target.X, weights[columns] * sds)
    if kernel.walk and (chain := target.state_space.chain):
        curve += _walk(target, kernel.walk, chain, unit)[np.argsort(chain.order)]
    return curve


def _effect(part: Part, X: Array, weights: Tensor) -> Tensor:
    if not isinstance(part, Joint):
        return pt.dot(part.features(X), weights)
    plain = part.replace(scale=np.ones(len(part.columns)))
    points, knots = (
        pt.as_tensor(plain.coordinates(own)) / pt.as_tensor(part.scale)[part.axes] for own in (X, part.knots)
    )
    root = pt.linalg.cholesky(similarity(knots, knots, pt) + NUGGET * np.eye(part.width))
    return pt.dot(similarity(points, knots, pt), pt.linalg.solve_triangular(root.T, weights, lower=False))


def _walk(target: Target, walk: Walk, chain: Chain, unit: float) -> Tensor:
    """In the chain's order. Its ``volatility`` and its ``jumps`` are data, which start as the fit found them."""
    first, model = chain.index < 0, pm.modelcontext(None)
    if walk.input is None:
        model.add_coord("group", range(first.sum()))
        return (pm.Normal("levels", 0.0, 1.0, dims="group") * pt.sqrt(unit * walk.variance))[np.cumsum(first) - 1]
    model.add_coords({"step": range(len(first)), "state": ["level", "slope", "noise"]})
    volatility, factors, climb = volatility_of(target.fit), np.ones(len(first)), 0.0
    regimes, jumps = fitted_regimes(target.fit, chain, volatility)
    if volatility and volatility.varies:
        factors = pm.Data("volatility", np.where(first, 1.0, LEVELS[regimes]), dims="step")
    if volatility and volatility.jumps:
        climb = climbed(chain, pm.Data("jumps", jumps, dims="step"), pt)
    table = walk.transitions(chain.gaps, pt)
    # A variance of 0, between rows at one time, would leave its root without a gradient.
    moving = np.append(chain.gaps > 0, True)
    level, cross, slope, noise = (pt.where(moving, table[:, entry], float(entry != 5)) for entry in range(4, 8))
    roots = [pt.sqrt(level - cross**2 / slope), cross / pt.sqrt(slope), pt.sqrt(slope), pt.sqrt(noise)]
    roots = [(root * moving)[chain.index] * pt.sqrt(unit * factors) for root in roots]
    steps, moves = pm.Normal("steps", 0.0, 1.0, dims=("step", "state")), table[chain.index]
    slopes = _recursion(moves[:, 2], roots[2] * steps[:, 1])
    gained = moves[:, 1] * pt.concatenate([pt.zeros(1), slopes[:-1]]) + roots[0] * steps[:, 0] + roots[1] * steps[:, 1]
    return climbed(chain, gained, pt) + _recursion(moves[:, 3], roots[3] * steps[:, 2]) + climb


def _recursion(kept: Tensor, added: Tensor) -> Tensor:
    """x_t = kept_t·x_(t−1) + added_t."""
    return pytensor.scan(lambda a, b, x: a * x + b, [kept, added], pt.zeros((), added.dtype), return_updates=False)
