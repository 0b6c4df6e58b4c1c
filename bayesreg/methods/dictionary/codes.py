"""Codes for many samples at once: the lasso against one dictionary, and PADDLE's linear encoder."""

from functools import partial
from itertools import islice

import numpy as np
from sklearn.linear_model import lars_path_gram

from bayesreg.methods.proximal import iterates
from bayesreg.terms import Array

CHECK_EVERY = 20  # steps between two looks at which samples are done
PATIENCE = 25  # such looks, after which a sample is handed to the exact but slow path algorithm
ACCURACY = 1e-4  # of the optimality conditions, as a share of the penalty
NEGLIGIBLE = 1e-7  # a penalty under this share of a sample's size is lost in rounding
BLOCK = 2**15  # numbers worked on at a time, so that they stay in the processor's cache


def improve_codes(gram: Array, target: Array, penalty: float, codes: Array, steps: int) -> Array:
    """Accelerated proximal steps on ½·u·gram·u − target·u + penalty·‖u‖₁, for each row u of ``codes``."""
    step = 1 / max(np.linalg.eigvalsh(gram)[-1], 1e-12)
    keep, threshold = np.eye(len(gram)) - step * gram, step * penalty

    def shrunk(pull: Array, ahead: Array) -> Array:
        moved = ahead @ keep
        moved += pull
        moved -= moved.clip(-threshold, threshold)
        return moved

    result = np.empty_like(target)
    size = max(BLOCK // len(gram), 64)
    for start in range(0, len(target), size):
        part = slice(start, start + size)
        # A restart would be decided by all the rows together, and make a code depend on its neighbours.
        points = iterates(partial(shrunk, step * target[part]), codes[part], restarts=False)
        result[part] = next(islice(points, steps, None))
    return result


def solve_codes(gram: Array, target: Array, penalty: float) -> Array:
    """The same problem solved. Each row stops by itself, so its code does not depend on the other rows."""
    codes, open_rows = np.zeros_like(target), np.arange(len(target))
    for look in range(PATIENCE):
        wanted = target[open_rows]
        codes[open_rows] = found = improve_codes(gram, wanted, penalty, codes[open_rows], CHECK_EVERY + 2 * look)
        slope = wanted - found @ gram
        excess = np.where(found == 0, np.abs(slope) - penalty, np.abs(slope - penalty * np.sign(found)))
        open_rows = open_rows[excess.max(axis=1) > ACCURACY * penalty]
        if not len(open_rows):
            break
    for row in open_rows:
        # The path stops within a fixed distance of its end, so the problem is put in units of the penalty.
        unit = max(penalty, NEGLIGIBLE * np.abs(target[row]).max())
        path = lars_path_gram(
            target[row] / unit, gram, n_samples=1, alpha_min=1.0, method="lasso", max_iter=20 * len(gram)
        )
        codes[row] = unit * path[2][:, -1]
    return codes


def unexplained(X: Array, atoms: Array, codes: Array, count: int, weights: Array | None = None) -> Array:
    """The squared length that least squares leaves of each sample, with a column for 0 to ``count`` leading atoms.

    The lasso's own residual would not do: it is never shorter than the shrinkage, and never much longer. Given the
    ``weights`` with which these samples shaped the atoms, a sample may not use an atom that is mostly its own making.
    """
    # Atoms in use rank by their coefficients, and the others by how near they came to being used.
    strength = np.abs(codes + (X - codes @ atoms) @ atoms.T)
    if weights is not None:
        pull = weights[:, None] * codes**2
        strength[pull > 0.5 * pull.sum(axis=0)] = -1.0
    chosen = np.argsort(-strength, axis=1)[:, :count]
    allowed = np.take_along_axis(strength, chosen, axis=1) >= 0
    gram, target = atoms @ atoms.T, np.take_along_axis(X @ atoms.T, chosen, axis=1) * allowed
    gains = np.zeros((len(X), count + 1))
    size = 1 + 32 * BLOCK // max(count, 1) ** 2
    for start in range(0, len(X), size):
        part = slice(start, start + size)
        grams = gram[chosen[part, :, None], chosen[part, None, :]] * (allowed[part, :, None] & allowed[part, None, :])
        roots, along = np.linalg.cholesky(grams + 1e-10 * np.eye(count)), target[part]
        for k in range(count):  # forward substitution: the sample along what each atom adds to those before it
            along[:, k] = (along[:, k] - np.einsum("ij,ij->i", roots[:, k, :k], along[:, :k])) / roots[:, k, k]
        gains[part, 1:] = along**2
    return np.maximum(np.einsum("ij,ij->i", X, X)[:, None] - np.cumsum(gains, axis=1), 0.0)


def fit_encoder(X: Array, codes: Array, weights: Array) -> Array:
    """The C with rows in the unit ball that minimises Σ weight·‖u − Cx‖²."""
    weighted = weights[:, None] * X
    variance, axes = np.linalg.eigh(weighted.T @ X)
    seen = variance > 1e-12 * variance[-1]
    variance, axes = variance[seen], axes[:, seen]
    target = codes.T @ weighted @ axes
    # Each row is a ridge fit. Newton's method on 1/‖c‖ = 1 rises to its multiplier without overshooting.
    ridge = np.zeros((len(target), 1))
    for _ in range(50):
        rows = target / (variance + ridge)
        length = np.linalg.norm(rows, axis=1)
        long = length > 1 + 1e-10
        if not long.any():
            break
        slope = np.sum(rows[long] ** 2 / (variance + ridge[long]), axis=1)
        ridge[long, 0] += (length[long] - 1) * length[long] ** 2 / slope
    return rows @ axes.T
