"""Whether the draws can be trusted, by ArviZ's measures and in plain words."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayesreg.terms import Array

MAX_RHAT = 1.01
LEAST_ESS = 100  # a chain, as Vehtari et al. (2021) advise
MAX_PROBA_ERROR = 0.025  # Monte Carlo sd of a row's probability
MAX_PROBA_GAP = 0.1  # between the chains' probabilities for one row, where R-hat says that it is not chance
WATCHED_ROWS = 20
REPORTED_ROWS = 1000
STILL = 1e-6  # the range below which a row's probability counts as constant, so that R-hat and ESS mean nothing


@dataclass(frozen=True)
class Checks:
    sentences: tuple[str, ...]
    doubts: tuple[str, ...]
    unsettled: bool
    """Whether any of the doubts is one that more draws may remove."""
    ess: float
    """The smallest."""


def _rhat(draws: Array) -> Array:
    """``draws`` has the chains and the draws last. One chain is judged by its two halves."""
    if draws.shape[-2] == 1:
        draws = draws[..., 0, : draws.shape[-1] // 2 * 2].reshape(*draws.shape[:-2], 2, -1)
    return array_stats.rhat(draws)


def row_diagnostics(proba: Array, squares: Array, limit: int) -> tuple[Array, Array, Array]:
    """The Monte Carlo error, ESS and R-hat of each row's probability, from its means over stretches of draws.

    ArviZ gets the ``limit`` rows whose chains differ most. The others have no ESS or R-hat, and the error that
    independent stretches would give.
    """
    chains, stretches, size = proba.shape
    error = proba.std(axis=(0, 1)).astype(float) / np.sqrt(chains * stretches)
    ess, rhat = np.full(size, np.nan), np.full(size, np.nan)
    rows = np.argsort(-(np.ptp(proba.mean(axis=1), axis=0) + error), kind="stable")[:limit]
    draws = np.moveaxis(proba[..., rows], -1, 0).astype(float)
    varying = np.ptp(draws, axis=(1, 2)) > STILL
    if varying.any():
        rows, draws = rows[varying], draws[varying]
        with np.errstate(all="ignore"):
            error[rows], rhat[rows] = array_stats.mcse(draws, method="mean"), _rhat(draws)
        variance = np.maximum(squares[rows] - draws.mean(axis=(1, 2)) ** 2, draws.var(axis=(1, 2)))
        ess[rows] = variance / error[rows] ** 2
    return error, ess, rhat


def mixing(draws: Array) -> tuple[float, float]:
    """The largest R-hat and the smallest bulk ESS among draws with the axes chain, draw and entry."""
    draws = np.moveaxis(draws, -1, 0).astype(float)
    draws = draws[np.ptp(draws, axis=(1, 2)) > 0]
    if not len(draws):
        return 1.0, np.inf
    with np.errstate(all="ignore"):
        return float(np.fmax.reduce(_rhat(draws), initial=1.0)), float(array_stats.ess(draws, method="bulk").min())


def _of_parameters(tree: xr.DataTree) -> dict[str, tuple[float, float]]:
    variables = dict(tree["posterior"].data_vars) | dict(tree["outliers"].data_vars)
    if "negative_examples" in tree:
        variables["the curve at a negative example"] = tree["negative_examples"].data_vars["f"][..., :WATCHED_ROWS]
    found = {str(name): mixing(np.atleast_3d(variable.values)) for name, variable in variables.items()}
    return {name: figures for name, figures in found.items() if figures[1] < np.inf}


def check(tree: xr.DataTree, squares: Array) -> Checks:
    sentences, doubts = [], []
    chains, ess = tree["posterior"].sizes["chain"], np.inf
    if found := _of_parameters(tree):
        mixed, slow = max(found, key=lambda name: found[name][0]), min(found, key=lambda name: found[name][1])
        rhat, ess = found[mixed][0], found[slow][1]
        sentences.append(f"The largest R-hat is {rhat:.3f} ({mixed}) and the smallest bulk ESS {ess:,.0f} ({slow}).")
        if rhat > MAX_RHAT:
            doubts.append(
                f"The chains disagree on {mixed}: R-hat is {rhat:.3f}, above {MAX_RHAT}. Take more draws; if that does "
                "not help, the data allow several explanations, whose shares these draws do not give."
            )
        elif ess < LEAST_ESS * chains:
            doubts.append(f"The draws of {slow} are worth only {ess:,.0f} independent ones. Take more draws.")
    divergences = int(tree["sample_stats"]["diverging"].sum())
    sentences.append(f"Divergent transitions: {divergences:,}.")
    if divergences:
        doubts.append(
            f"NUTS diverged in {divergences:,} draws, so part of the posterior may be missed. Raise target_accept."
        )
    proba = tree["rows"].data_vars["outlier_proba"]
    error, _, rhats = row_diagnostics(proba.values, squares, WATCHED_ROWS)
    gaps = np.ptp(proba.values.mean(axis=1), axis=0)
    sentences.append(f"The outlier probabilities have a Monte Carlo error of at most {error.max():.3f}.")
    if (unsure := (error > MAX_PROBA_ERROR) | ((rhats > MAX_RHAT) & (gaps > MAX_PROBA_GAP))).any():
        worst = int(np.argmax(gaps * unsure + error))
        doubts.append(
            f"Some outlier probabilities are not settled: for row {proba.indexes['row'][worst]} the Monte Carlo "
            f"error is {error[worst]:.2f}, and the chains differ by {gaps[worst]:.2f}. Take more draws."
        )
    return Checks(tuple(sentences), tuple(doubts), len(doubts) > bool(divergences), ess)
