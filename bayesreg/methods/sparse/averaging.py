"""The line that predicts: the supports' ridge fits averaged by their evidence, and projected onto a few variables.

Among few rows no one support is sure, and the likeliest drops weak variables that the average only shrinks.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.methods.choosing import subset_surprise
from bayesreg.methods.sparse.lasso import LinearChoice
from bayesreg.terms import Array


def averaged(choice: LinearChoice, weights: Array) -> tuple[Array, Array, float]:
    """The choice's support with any weak groups added; and the coefficients and intercept, in the user's units."""
    problem = choice.problem
    design = problem.design(weights)
    supports = np.unique([choice.support, *(support for _, _, support in problem.steps(design))], axis=0)
    fits = [design.likeliest_ridge(problem.columns(design, support)) for support in supports]
    costs = [fit.surprise + subset_surprise(one.sum(), len(one)) for fit, one in zip(fits, supports, strict=True)]
    mean = replace(design, y=design.X @ (special.softmax(-np.array(costs)) @ [fit.coef for fit in fits]))
    # A variable is worth keeping if it takes one noise variance off the summed squared distance from the average.
    price = max(design.y @ (design.y - mean.y), 1e-12 * design.y @ design.y) / design.freedom

    def cost(support: Array) -> float:
        columns = problem.columns(design, support)
        return mean.least_squares(columns)[2] + price * columns.sum()

    support, groups = choice.support, np.arange(len(choice.support))
    while mean.least_squares(problem.columns(design, support))[2] > price:
        grown = (support | (groups == group) for group in np.flatnonzero(supports.any(axis=0) & ~support))
        if (best := min([support, *grown], key=cost)) is support:
            break
        support = best
    columns, coef = problem.columns(design, support), np.zeros(len(design.unit))
    coef[columns] = mean.least_squares(columns)[0] / design.unit[columns]
    return support, coef, float(problem.centred(weights, columns).trend(coef[columns, None]).sum())
