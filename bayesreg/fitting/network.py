"""A fit as the paper's regularisation network."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.minimum import Solver, form_for
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Additive, Blank, Kernel, Levels, Linear, Slope, Spline, monomials
from bayesreg.linalg.curve import chunks
from bayesreg.model.response import Response
from bayesreg.space import Space
from bayesreg.terms import Array

THROUGH = 1e8  # times a good row's weight, with which a curve passes through a row


@dataclass(frozen=True)
class Network:
    """Equation 9: f(x) = Σ c_i·G(x; centre_i) + Σ α_j·φ_j(x). Call it on encoded inputs.

    The centres are the rows used, in input order, and then the negative examples. The φ_j are the monomials of
    x − ``origin`` up to ``degree``, the constant first. For a low-rank or banded fit it equals the curve only roughly.
    Its values are on the response's scale.
    """

    centres: Array
    c: Array
    alpha: Array
    H: float
    kernel: Kernel
    origin: Array
    degree: int
    response: Response = Response()
    """The sum is on this scale, and a call returns it in y's units."""

    def green(self, X: Array) -> Array:
        """G(x; centre) for each row and centre."""
        return (self.kernel.green if isinstance(self.kernel, Spline) else self.kernel)(self.centres, X).T

    def __call__(self, X: Array) -> Array:
        X = np.asarray(X, dtype=float).reshape(-1, self.centres.shape[1])
        hidden = np.concatenate([self.green(X[rows]) @ self.c for rows in chunks(len(X), len(self.c))])
        return self.response.inverse(hidden + monomials(X - self.origin, self.degree) @ self.alpha)


def network_of(fit: Fit, positions: Array) -> Network:
    """At a stationary point of H each c_i is the force on the curve at its centre, over 2λ."""
    problem, model, weights = fit.problem, fit.model, fit.weights()
    targets, chain = fit.targets, fit.events and fit.events.chain
    if isinstance(kernel := model.kernel, Additive) and (walk := kernel.walk):
        parts = [walk.started(problem.X) if part is walk else part for part in kernel.parts]
        model = replace(model, kernel=kernel.replace(parts=parts))
        if chain and chain.factors is not None:  # G has no volatility or jumps, so c is what takes it through the fit
            targets, weights = fit.fitted, np.full(len(weights), THROUGH * np.median(weights))
    # One more solve balances the forces exactly: G/(2λ) would magnify whatever the last pass left over.
    form = form_for(problem, model, weights)
    solver = Solver(problem, model, form, fit.curve, lambda: None)
    solver.forces, solver.targets = fit.forces, targets
    pulls = weights * solver(weights).residual / np.bincount(positions)  # pasted copies share one pull
    centres = np.vstack([problem.X[positions], *([problem.springs.X] if problem.springs else [])])
    c = np.r_[pulls[positions], solver.forces] / (2 * model.lam)
    origin, sample = problem.space.centre, problem.space.sample[:: 1 + len(problem.space.sample) // 500]
    hidden = Network(centres, c, np.zeros(0), fit.energy, model.kernel, origin, -1)
    rest = fit.curve.mean(sample) + problem.offset - hidden(sample)
    terms = monomials(sample - origin, model.trend.degree)
    sizes = np.abs(terms).max(axis=0, initial=1e-300)
    alpha = np.linalg.lstsq(terms / sizes, rest)[0] / sizes
    return Network(centres, c, alpha, fit.energy, model.kernel, origin, model.trend.degree, problem.response)


def is_plane(kernel: Kernel) -> bool:
    """Whether all the kernel's functions are linear in the inputs."""
    if isinstance(kernel, Additive):
        return all(
            isinstance(part, Levels | Blank) or isinstance(part, Slope) and not part.log for part in kernel.parts
        )
    return all(isinstance(part, Linear) for _, part in kernel.summands())


def plane_contrasts(space: Space) -> tuple[Array, Array]:
    """Pairs of rows and their weights, whose sums of a linear curve are its intercept and then each of its slopes."""
    levels = space.levels or (0,) * len(space.owners)
    base = np.where(levels, -1.0, space.centre)  # no level of a category has the code −1
    pairs, weights = [(np.where(levels, -1.0, 0.0), base)], [(1.0, 0.0)]
    for column, count in enumerate(levels):
        step = 1.0 if count else space.spreads[space.owners[column]]
        for value in range(count) if count else [base[column] + step]:
            pairs.append((np.where(np.arange(len(base)) == column, value, base), base))
            weights.append((1 / step, -1 / step))
    return np.array(pairs), np.array(weights)


def plane_of(fit: Fit) -> tuple[Array, float]:
    """A linear fit's slope in each encoded column, and its intercept."""
    X, weights = plane_contrasts(fit.problem.space)
    sums = np.sum(weights * fit.curve.mean(X.reshape(weights.size, -1)).reshape(weights.shape), axis=1)
    return sums[1:], float(sums[0] + fit.problem.offset)
