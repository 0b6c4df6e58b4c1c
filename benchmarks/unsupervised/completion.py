"""MatrixCompleter beside soft-impute, IterativeImputer and robust PCA."""

import time
import warnings

import numpy as np
from sklearn.impute import IterativeImputer

from bayesreg import MatrixCompleter
from bayesreg.noise import Normal
from benchmarks.measuring import arguments, generators, rmse, show, timed


def spoiled(rng, clean, seen, share, unit=1.0):
    """``clean`` with gaps, and with this share of its cells moved by 3 to 8 units; and which cells those are."""
    bad = rng.random(clean.shape) < share
    X = clean + bad * rng.choice([-1, 1], clean.shape) * rng.uniform(3, 8, clean.shape) * unit
    return np.where(rng.random(clean.shape) < seen, X, np.nan), bad


def planted(rng, share=0.08):
    truth = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 120))
    return truth, *spoiled(rng, truth + 0.1 * rng.normal(size=truth.shape), 0.4, share)


def shrunk(matrix, amount):
    u, singular, vt = np.linalg.svd(matrix, full_matrices=False)
    singular = np.maximum(singular - amount, 0)
    return u * singular @ vt, singular.sum()


def soft_impute(X, tau, reach=None):
    """Mazumder, Hastie and Tibshirani's iteration, until its objective stalls or is down to ``reach``."""
    gaps, Z, last = np.isnan(X), np.zeros(X.shape), np.inf
    while True:
        Z, norm = shrunk(np.where(gaps, Z, X), tau / 2)
        cost = np.nansum((Z - X) ** 2) + tau * norm
        if last - cost < (1e-12 if reach else 1e-5) * cost or cost <= (reach or 0):
            return Z
        last = cost


def robust_pca(X, factor):
    """Principal component pursuit on the observed cells, by the inexact augmented Lagrangian method."""
    seen, X = ~np.isnan(X), np.nan_to_num(X)
    weight, pace = seen * factor / np.sqrt(seen.mean() * max(X.shape)), 1.25 / np.linalg.norm(X, 2)
    errors, dual = np.zeros(X.shape), np.zeros(X.shape)
    while True:
        Z = shrunk(X - errors + dual / pace, 1 / pace)[0]
        left = X - Z + dual / pace
        errors = left - left.clip(-weight / pace, weight / pace)
        dual += pace * (X - Z - errors)
        pace *= 1.1
        if np.linalg.norm(X - Z - errors) < 1e-5 * np.linalg.norm(X):
            return Z


def compare(truth, X, unit, imputer=True):
    """Each method's error in the gaps and its seconds. Those with a penalty are given the best of three."""
    gaps, centre, edge = np.isnan(X), np.nanmedian(X, axis=0), np.sum(np.sqrt(X.shape))
    scaled = (X - centre) / unit

    def scored(fill, *settings):
        start = time.perf_counter()
        error = min(rmse(((fill(setting) - truth) / unit)[gaps], 0) for setting in settings)
        return error, (time.perf_counter() - start) / len(settings)

    return [
        scored(lambda model: model.fit_transform(X), MatrixCompleter()),
        scored(lambda size: soft_impute(scaled, size * edge) * unit + centre, 0.3, 0.8, 1.6),
        scored(lambda model: model.fit_transform(X), IterativeImputer()) if imputer else (np.nan, np.nan),
        scored(lambda factor: robust_pca(scaled, factor) * unit + centre, 0.7, 1.0, 1.5),
    ]


def main():
    options, names = arguments(__doc__, 3), ["MatrixCompleter", "Soft-impute", "IterativeImputer", "Robust PCA"]
    warnings.filterwarnings("ignore", module="sklearn")
    tasks = [planted(rng) for rng in generators(options)]
    found = np.nanmean([compare(truth, X, 1.0, not n) for n, (truth, X, _) in enumerate(tasks)], axis=0)
    title = "300 × 120, rank 4, 40% observed, noise sd 0.1, 8% gross errors"
    show(title, ["Method", "RMSE in the gaps", "Seconds"], [[n, *row] for n, row in zip(names, found, strict=True)])
    wrong = [np.mean((MatrixCompleter().fit(X).outliers_ != bad)[~np.isnan(X)]) for _, X, bad in tasks]
    print(f"\nCells misjudged: {np.mean(wrong):.3%} on average, {np.max(wrong):.3%} at most")

    rng = generators(options)[0]
    rows, X = [], planted(rng, 0.0)[1]
    for tau in (1.0, 4.0, 20.0):
        model, ours = timed(MatrixCompleter(tau, noise=Normal()), X, None)
        Z = model.scores_ @ model.components_ + model.offset_
        cost = np.nansum((Z - X) ** 2) + tau * np.linalg.norm(Z, "nuc")
        start = time.perf_counter()
        soft_impute(X, tau, cost * (1 + 1e-6))
        theirs = time.perf_counter() - start
        rows.append([tau, model.rank_, ours, theirs, theirs / ours])
    show("Normal(): seconds to the same objective", ["τ", "Rank", names[0], names[1], "Ratio"], rows)


if __name__ == "__main__":
    main()
