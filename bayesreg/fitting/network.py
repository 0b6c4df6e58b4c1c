"""A fit as the paper's regularisation network."""

from dataclasses import dataclass

import numpy as np

from bayesreg.fitting.minimum import Solver, form_for
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Additive, Blank, Kernel, Levels, Linear, Slope, Spline, monomials
from bayesreg.linalg.curve import chunks
from bayesreg.terms import Array


@dataclass(frozen=True)
class Network:
    """Equation 9: f(x) = Σ c_i·G(x; centre_i) + Σ α_j·φ_j(x). Call it on encoded inputs.

    The centres are the rows used, in input order, and then the negative examples. The φ_j are the monomials of
    x − ``origin`` up to ``degree``, the constant first. For a low-rank or banded fit it equals the curve only roughly.
    """

    centres: Array
    c: Array
    alpha: Array
    H: float
    kernel: Kernel
    origin: Array
    degree: int

    def green(self, X: Array) -> Array:
        """G(x; centre) for each row and centre."""
        return (self.kernel.green if isinstance(self.kernel, Spline) else self.kernel)(self.centres, X).T

    def __call__(self, X: Array) -> Array:
        X = np.asarray(X, dtype=float).reshape(-1, self.centres.shape[1])
        hidden = np.concatenate([self.green(X[rows]) @ self.c for rows in chunks(len(X), len(self.c))])
        return hidden + monomials(X - self.origin, self.degree) @ self.alpha


def network_of(fit: Fit, positions: Array) -> Network:
    """At a stationary point of H each c_i is the force on the curve at its centre, over 2λ."""
    problem, model, weights = fit.problem, fit.model, fit.weights()
    # One more solve balances the forces exactly: G/(2λ) would magnify whatever the last pass left over.
    form = form_for(problem, model, weights)
    solver = Solver(problem, model, fit.events.loosen(form) if fit.events else form, fit.curve, lambda: None)
    solver.forces, solver.targets = fit.forces, fit.targets
    pulls = weights * solver(weights).residual / np.bincount(positions)  # pasted copies share one pull
    centres = np.vstack([problem.X[positions], *([problem.springs.X] if problem.springs else [])])
    c = np.r_[pulls[positions], solver.forces] / (2 * model.lam)
    origin, sample = problem.space.centre, problem.space.sample[:: 1 + len(problem.space.sample) // 500]
    hidden = Network(centres, c, np.zeros(0), fit.energy, model.kernel, origin, -1)
    rest = fit.curve.mean(sample) + problem.offset - hidden(sample)
    terms = monomials(sample - origin, model.trend.degree)
    sizes = np.abs(terms).max(axis=0, initial=1e-300)
    alpha = np.linalg.lstsq(terms / sizes, rest)[0] / sizes
    return Network(centres, c, alpha, fit.energy, model.kernel, origin, model.trend.degree)


def is_plane(kernel: Kernel) -> bool:
    """Whether all the kernel's functions are linear in the inputs."""
    if isinstance(kernel, Additive):
        return all(
            isinstance(part, Levels | Blank) or isinstance(part, Slope) and not part.log for part in kernel.parts
        )
    return all(isinstance(part, Linear) for _, part in kernel.summands())


def plane_of(fit: Fit) -> tuple[Array, float]:
    """A linear fit's slope in each encoded column, and its intercept."""
    space = fit.problem.space
    levels = space.levels or (0,) * len(space.owners)
    base, rows, steps = np.where(levels, -1.0, space.centre), [], []  # no level of a category has the code −1
    for column, count in enumerate(levels):
        step = space.spreads[space.owners[column]]
        for value in range(count) if count else [base[column] + step]:
            rows.append(np.where(np.arange(len(base)) == column, value, base))
            steps.append((1.0, 0.0) if count else (step, base[column]))
    heights, (sizes, origins) = fit.curve.mean(np.vstack([base, *rows])), np.array(steps).T
    slopes = (heights[1:] - heights[0]) / sizes
    return slopes, float(heights[0] + fit.problem.offset - slopes @ origins)
