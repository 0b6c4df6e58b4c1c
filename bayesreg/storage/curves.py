"""A fitted curve as the Gaussian posterior of its coefficients, and back.

The sites alone would give a nearby curve, but not this one: a solver stops at a tolerance, its last digits depend on
the threads that it ran on, and `update` moves a long fit's coefficients without solving again.
"""

from dataclasses import replace

import numpy as np

from bayesreg.fitting.model import Model
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Additive
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import Chain, Smoothed
from bayesreg.linalg.curve import Basis, Curve
from bayesreg.linalg.grid import Grid, GridCurve
from bayesreg.storage.schema import Record, section
from bayesreg.terms import Array


def steps_of(chain: Chain) -> Record:
    """One entry a row, in the order of the fit's rows."""
    columns = {"group": chain.groups, "time": chain.times, "volatility": chain.factors, "jump": chain.jumps}
    unsorted = {name: None if column is None else chain.unsorted(column) for name, column in columns.items()}
    return section("fit.steps", **unsorted, usual=chain.usual)


def chain_of(steps: Record) -> Chain:
    chain = Chain.at(steps["group"], steps["time"])
    factors, jumps = (None if steps[name] is None else steps[name][chain.order] for name in ("volatility", "jump"))
    return chain.loosened(factors, jumps, steps["usual"])


def record_of(curve: Curve | AdditiveCurve) -> Record:
    if isinstance(curve, Curve):
        basis, grid = curve.basis, curve.grid and _grid_record(curve.grid)
        shape = {"kernel": basis.kernel, "knots": basis.knots, "factor": basis.factor}
        return section("curve.knots", **shape, mean=curve.weights, root=curve.root, grid=grid)
    walk = None
    if curve.smoothed and curve.rest is not None:
        chain = curve.smoothed.chain
        precision, target = chain.unsorted(curve.smoothed.weights), chain.unsorted(curve.rest)
        walk = section("curve.walk", steps=steps_of(chain), precision=precision, target=target)
    return section("curve.parts", mean=curve.weights, root=curve.root, walk=walk)


def curve_of(saved: Record, model: Model, X: Array) -> Curve | AdditiveCurve:
    if saved.name == "curve.knots":
        basis, grid = Basis(saved["kernel"], saved["knots"], saved["factor"]), saved["grid"]
        return Curve(basis, model.trend, model.lam, saved["mean"], saved["root"], grid and _grid(grid, model.lam))
    assert isinstance(model.kernel, Additive)
    curve = AdditiveCurve(model.kernel, model.trend, model.lam, saved["mean"], saved["root"])
    if (walk := saved["walk"]) is None:
        return curve
    assert model.kernel.walk
    chain = chain_of(walk["steps"])
    smoothed = Smoothed(chain, model.kernel.walk, model.lam, walk["precision"][chain.order])
    return curve.along(smoothed, X[chain.order], walk["target"][chain.order])


def _grid_record(curve: GridCurve) -> Record:
    grid = curve.grid
    return section(
        "curve.grid",
        kernel=curve.kernel,
        column=grid.column,
        start=grid.start,
        spacing=grid.spacing,
        size=grid.size,
        cuts=grid.cuts,
        mean=curve.values,
        covariance=curve.covariance,
        ends=curve.ends,
        coupling=curve.coupling,
        information=curve.information,
    )


def _grid(saved: Record, lam: float) -> GridCurve:
    grid = Grid(saved["column"], saved["start"], saved["spacing"], saved["size"], saved["cuts"])
    arrays = (saved[name] for name in ("mean", "covariance", "ends", "coupling", "information"))
    return GridCurve(grid, saved["kernel"], lam, *arrays)


def informed(fit: Fit) -> Fit:
    """Where a file does not say what the rows add to a grid's precision, it follows from their sites."""
    curve = fit.curve
    if not (isinstance(curve, Curve) and curve.grid and curve.grid.information is None):
        return fit
    information = np.zeros((4, curve.grid.grid.size))
    curve.grid.grid.stencil(fit.problem.X).add_gram(information, fit.weights())
    return replace(fit, curve=replace(curve, grid=replace(curve.grid, information=information)))
