"""Regression problems with a known curve and known bad rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    bad: np.ndarray
    X_test: np.ndarray
    target: np.ndarray  # at X_test: the true curve, or held-out readings where there is no formula


def neal(X):
    x = X[:, 0]
    return 0.3 + 0.4 * x + 0.5 * np.sin(2.7 * x) + 1.1 / (1 + x**2)


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def plant(rng, y, share, one_sided, low, high):
    """y with this share of its rows shifted by between low and high, and which rows those are."""
    bad = rng.permutation(len(y)) < round(share * len(y))
    signs = 1.0 if one_sided else rng.choice([-1.0, 1.0], len(y))
    return y + bad * signs * rng.uniform(low, high, len(y)), bad


def synthetic(name, rows, share, rng, one_sided=False):
    """Neal's function on [−2.5, 2.5] with noise sd 0.1, or Friedman's with 0.5; outliers are 10 to 30 noise sds."""
    f, sd, low, high, inputs = {"neal": (neal, 0.1, -2.5, 2.5, 1), "friedman": (friedman, 0.5, 0, 1, 5)}[name]
    X, X_test = rng.uniform(low, high, (rows, inputs)), rng.uniform(low, high, (1000, inputs))
    y, bad = plant(rng, f(X) + sd * rng.standard_normal(rows), share, one_sided, 10 * sd, 30 * sd)
    return Task(X, y, bad, X_test, f(X_test))


def wiggles(rows, count, rng):
    """A series with about ``count`` turns and no fixed period, noise sd 0.1 and 10% outliers."""
    frequencies, phases = rng.normal(0, np.pi * count, 30), rng.uniform(0, 2 * np.pi, 30)

    def f(X):
        return sum(np.cos(w * X[:, 0] + p) for w, p in zip(frequencies, phases, strict=True)) / np.sqrt(15)

    X, X_test = rng.uniform(size=(rows, 1)), rng.uniform(size=(1000, 1))
    y, bad = plant(rng, f(X) + 0.1 * rng.standard_normal(rows), 0.1, False, 1, 3)
    return Task(X, y, bad, X_test, f(X_test))


def rcgp(kind, rng):
    """The protocol of Altamirano, Briol and Knoblauch (2024): none, uniform, asymmetric or focused."""
    x = np.linspace(0, 20, 300)
    f = np.linalg.cholesky(np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + 1e-9 * np.eye(300)) @ rng.standard_normal(300)
    readings, test = f + 0.1 * rng.standard_normal(300), rng.permutation(300) < 30
    X, y, s = x[~test, None], readings[~test], readings.std()
    share = {"none": 0.0, "asymmetric": 0.2}.get(kind, 0.1)
    shifted, bad = plant(rng, y, share, kind == "asymmetric", 3 * s, 9 * s)
    if kind == "focused":
        middle = np.median(X)
        X[bad, 0] = middle + 0.05 * np.median(np.abs(X - middle)) * rng.uniform(-1, 1, bad.sum())
        shifted[bad] = np.interp(middle, x, f) - 3 * s + 0.1 * rng.standard_normal(bad.sum())
    return Task(X, shifted, bad, x[test, None], readings[test])


def held_out(table, rng):
    """A real table whose last column is y: a fifth is held out, and 10% of the rest move by 1 to 3 sds of y."""
    X, y, test = table[:, :-1], table[:, -1], rng.permutation(len(table)) < len(table) // 5
    shifted, bad = plant(rng, y[~test], 0.1, False, y.std(), 3 * y.std())
    return Task(X[~test], shifted, bad, X[test], y[test])


def from_the_model(rows, rng, eps=0.1, contrast=6.0):
    """A draw from the prior, with outliers that overlap the noise. Also gives the curve and fresh good readings."""
    X = rng.uniform(0, 10, (rows, 1))
    f = np.linalg.cholesky(np.exp(-0.5 * (X - X.T) ** 2) + 1e-9 * np.eye(rows)) @ rng.standard_normal(rows)
    bad = rng.uniform(size=rows) < eps
    y = f + 0.1 * np.where(bad, contrast, 1.0) * rng.standard_normal(rows)
    return Task(X, y, bad, X, f), f + 0.1 * rng.standard_normal(rows)


def leverage(rows, rng):
    """A plane in three inputs with noise sd 0.5. A tenth of the rows lie 6 sds out in x and keep their old y."""
    X, X_test, slopes = rng.standard_normal((rows, 3)), rng.standard_normal((1000, 3)), np.array([2.0, -1.0, 0.5])
    y, bad = X @ slopes + 0.5 * rng.standard_normal(rows), rng.permutation(rows) < rows // 10
    X[bad, 0] += 6
    return Task(X, y, bad, X_test, X_test @ slopes)


def clean(task):
    """The task without its bad rows."""
    return Task(task.X[~task.bad], task.y[~task.bad], task.bad[~task.bad], task.X_test, task.target)
