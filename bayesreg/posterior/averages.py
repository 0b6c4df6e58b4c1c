"""Predictions as averages over draws. Given one draw's parameters and βs the curve is Gaussian, and known exactly."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayesreg.fitting.model import Model
from bayesreg.fitting.progress import one_thread
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve, chunks
from bayesreg.linalg.quantiles import mixture_quantile
from bayesreg.model import likelihood
from bayesreg.model.likelihood import Sites
from bayesreg.model.readings import Readings
from bayesreg.noise import Faults, NoiseModel, Verdict
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

CACHED_BYTES = 400_000_000  # of curves; the others are made again for each prediction
WALK_BYTES = 300  # a row, of what a walk's curve keeps


def draws_for(rows: int) -> int:
    """How many draws a prediction averages. With more rows, less of the curve's variance lies between the draws."""
    return int(np.clip(20_000 / rows, 100, 1000))


class Averages:
    """Heights are on the response's scale, measured from the problem's offset."""

    def __init__(self, target: Target, tree: xr.DataTree, rows: Array) -> None:
        """``rows`` are the target's rows that those of the tree stand for."""
        self.target, self.rows, kept = target, rows, np.asarray(tree["rows"]["draw"])
        total = tree["rows"].sizes["chain"] * len(kept)
        chosen = np.unique(np.linspace(0, total - 1, draws_for(target.size)).round().astype(int))

        def drawn(group: xr.Dataset) -> dict[str, Array]:
            variables = group.sel(draw=kept).data_vars
            return {str(name): own.values[np.divmod(chosen, len(kept))] for name, own in variables.items()}

        values, self.columns = (drawn(tree[name].to_dataset()) for name in ("posterior", "rows"))
        self.x = [target.parameters.unnamed({name: own[k] for name, own in values.items()}) for k in range(len(chosen))]
        self.f = np.zeros((len(chosen), len(target.X)))
        self.f[:, rows] = self.columns.get("f_link", self.columns["f"])
        if target.springs:
            examples = drawn(tree["negative_examples"].to_dataset())
            self.f[:, target.size :] = examples.get("f_link", examples["f"])
        self.f -= target.fit.problem.offset
        self.models = [target.parameters.model(x) for x in self.x]
        self._cache: list[Curve | AdditiveCurve] = []
        self._bytes = 0

    def curves(self) -> Iterator[Curve | AdditiveCurve]:
        yield from self._cache[: (cached := len(self._cache))]
        for index in range(cached, len(self.x)):
            curve = self._curve(index)
            if self._bytes < CACHED_BYTES:
                self._bytes += _size(curve)
                self._cache.append(curve)
            yield curve

    def _curve(self, index: int) -> Curve | AdditiveCurve:
        target = self.target
        in_run = None
        if "in_run" in self.columns:
            in_run = np.zeros(target.size, dtype=bool)
            in_run[self.rows] = self.columns["in_run"][index] > 0
        model, weights, y = target.completed(self.x[index], self.f[index], np.random.default_rng(index), in_run)
        if not target.additive or not (chain := target.state_space.chain):
            return target.conditioned(model, weights, y).curve()
        factors, jumps = np.ones(target.size), np.zeros(target.size)
        for column, name in ((factors, "volatility"), (jumps, "jump")):
            column[self.rows] = self.columns[name][index] if name in self.columns else column[0]
        # As in the fit, a jump is given its own square as its variance, so that the rows set its size anew.
        chain = chain.loosened(
            np.where(chain.index < 0, 1.0, factors[chain.order]), jumps[chain.order] ** 2, chain.usual
        )
        return target.state_space.on(chain).condition(model.kernel, model.lam, weights, y).curve()

    def _parts(self, X: Array, with_variance: bool = True) -> Iterator[tuple[slice, Array, Array]]:
        """Each draw's mean and variance, with shape (draws, rows), for some rows at a time."""
        for rows in chunks(len(X), len(self.x)):
            means, variances = np.zeros((2, len(self.x), rows.stop - rows.start))
            with one_thread():
                for index, curve in enumerate(self.curves()):
                    means[index] = curve.mean(X[rows])
                    if with_variance:
                        variances[index] = curve.variance(X[rows])
            yield rows, means, variances

    def moments(self, X: Array, with_sd: bool) -> Array:
        out = np.empty((len(X), 1 + with_sd))
        for rows, means, variances in self._parts(X, with_sd):
            out[rows, 0] = means.mean(axis=0)
            if with_sd:
                out[rows, 1] = np.sqrt(means.var(axis=0) + variances.mean(axis=0))
        return out

    def _scales(self, X: Array, scales: Array) -> Iterator[tuple[Model, Array]]:
        """Each draw's model, and the factors on its noise sd, given those of the fit."""
        fit, fitted = self.target.fit, self.target.fit.model
        extra = np.zeros(len(X)) if fitted.blanks is None else np.isnan(X) @ fitted.blanks
        plain = np.sqrt(np.maximum(scales**2 - extra / fitted.noise.core_sd**2, 0.0))
        ramps = fitted.level.ramps(fitted.level.covariates(X), fit.curve.mean(X)) if fitted.level else None
        for model in self.models:
            change = ramps @ (model.level.rises - fitted.level.rises) if model.level and fitted.level else 0.0
            yield model, np.asarray(model.widened(plain * np.exp(change), X))

    def interval(self, X: Array, prob: float, scales: Array | None) -> Array:
        """The central interval of the curve or, given the fit's factors on the noise sd, of a good observation."""
        out = np.empty((len(X), 2))
        for rows, means, variances in self._parts(X):
            shares = np.ones(len(means))
            if scales is not None:
                kinds = [(_good_kinds(model.noise), own) for model, own in self._scales(X[rows], scales[rows])]
                shares = np.concatenate([share for (share, _), _ in kinds])
                noise = np.concatenate([np.outer(variance, own**2) for (_, variance), own in kinds])
                means, variances = (np.repeat(part, len(shares) // len(kinds), axis=0) for part in (means, variances))
                variances += noise
            sds, shares = np.sqrt(np.maximum(variances, 1e-300)), shares / shares.sum()
            out[rows] = np.column_stack(
                [mixture_quantile(means, sds, shares, 0.5 + side * prob / 2) for side in (-1, 1)]
            )
        return out

    def proba(self, X: Array, y: Array, scales: Array, censored: Array | None) -> Array:
        """P(outlier | the new row and the training rows), for y in the user's units. A draw counts as much as it
        expects the row."""
        out, problem = np.empty(len(X)), self.target.fit.problem
        for rows, means, variances in self._parts(X):
            z = np.nan_to_num(problem.response.forward(y[rows]) - problem.offset, nan=-np.inf)
            readings = None
            if problem.readings and problem.recording:
                sides = None if censored is None else censored[rows]
                readings = Readings.of(y[rows], sides, problem.recording, problem.response).measured_from(
                    problem.offset
                )
            for index, (model, own) in enumerate(self._scales(X[rows], scales[rows])):
                verdict: Sites | Verdict
                if readings and isinstance(model.noise, Faults):
                    prior = np.full(len(z), model.noise.eps)
                    verdict = likelihood.judge(readings, model.noise, means[index], variances[index], own, prior)
                else:
                    verdict = model.judge(problem.clipped(z - means[index]), variances[index], own)
                means[index], variances[index] = verdict.proba, verdict.log_density
            out[rows] = np.sum(means * np.exp(variances - logsumexp(variances, axis=0)), axis=0)
        return np.minimum(out, 1.0)


def _size(curve: Curve | AdditiveCurve) -> int:
    if isinstance(curve, AdditiveCurve):
        return curve.root.nbytes + (0 if curve.rest is None else WALK_BYTES * len(curve.rest))
    on_grid = curve.grid.coupling.nbytes + 5 * curve.grid.values.nbytes if curve.grid else 0
    return curve.basis.factor.nbytes + curve.root.nbytes + on_grid


def _good_kinds(noise: NoiseModel) -> tuple[Array, Array]:
    """The shares and the variances of the Gaussians that a good row is drawn from."""
    if not isinstance(noise, Faults):
        return np.ones(1), np.array([noise.good_sd**2])
    shares, betas, bad = noise.components()
    return shares[~bad] / shares[~bad].sum(), 0.5 / betas[~bad]
