"""Predictions as averages over draws. Given one draw's parameters and βs the curve is Gaussian, and known exactly."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from bayesreg.fitting.model import Model
from bayesreg.fitting.progress import one_thread
from bayesreg.linalg.curve import Curve, chunks
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

CACHED_BYTES = 400_000_000  # of curves; the others are made again for each prediction


def draws_for(rows: int) -> int:
    """How many draws a prediction averages. With more rows, less of the curve's variance lies between the draws."""
    return int(np.clip(20_000 / rows, 100, 1000))


class Averages:
    """``x`` and ``f`` hold one draw a row. Heights are measured from the problem's offset."""

    def __init__(self, target: Target, x: Array, f: Array) -> None:
        self.target, self.x, self.f = target, x, f
        self.models = [target.parameters.model(row) for row in x]
        self._cache: list[Curve] = []
        self._bytes = 0

    def _curves(self) -> Iterator[Curve]:
        yield from self._cache[: (cached := len(self._cache))]
        for index in range(cached, len(self.x)):
            state = self.target.completed(self.x[index], self.f[index], np.random.default_rng(index))
            curve = self.target.conditioned(*state).curve()
            if self._bytes < CACHED_BYTES:
                on_grid = curve.grid.coupling.nbytes + 5 * curve.grid.values.nbytes if curve.grid else 0
                self._bytes += curve.basis.factor.nbytes + curve.root.nbytes + on_grid
                self._cache.append(curve)
            yield curve

    def _parts(self, X: Array, with_variance: bool = True) -> Iterator[tuple[slice, Array, Array]]:
        """Each draw's mean and variance, with shape (draws, rows), for some rows at a time."""
        for rows in chunks(len(X), len(self.x)):
            means, variances = np.zeros((2, len(self.x), rows.stop - rows.start))
            with one_thread():
                for index, curve in enumerate(self._curves()):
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
        fit = self.target.fit
        if not (level := fit.model.level):
            return ((model, scales) for model in self.models)
        ramps = level.ramps(X, fit.curve.mean(X))
        return ((m, scales * np.exp(ramps @ (m.level.rises - level.rises))) for m in self.models if m.level)

    def interval(self, X: Array, prob: float, scales: Array | None) -> Array:
        """The central interval of the curve or, given the fit's factors on the noise sd, of a good observation."""
        out = np.empty((len(X), 2))
        for rows, means, variances in self._parts(X):
            if scales is not None:
                variances += [(model.noise.good_sd * own) ** 2 for model, own in self._scales(X[rows], scales[rows])]
            sds = np.sqrt(np.maximum(variances, 1e-300))
            out[rows] = np.column_stack([_quantile(means, sds, 0.5 + side * prob / 2) for side in (-1, 1)])
        return out

    def proba(self, X: Array, y: Array, scales: Array) -> Array:
        """P(outlier | the new row and the training rows). A draw counts as much as it expects the row."""
        out, clipped = np.empty(len(X)), self.target.fit.problem.clipped
        for rows, means, variances in self._parts(X):
            for index, (model, own) in enumerate(self._scales(X[rows], scales[rows])):
                verdict = model.judge(clipped(y[rows] - means[index]), variances[index], own)
                means[index], variances[index] = verdict.proba, verdict.log_density
            out[rows] = np.sum(means * np.exp(variances - logsumexp(variances, axis=0)), axis=0)
        return np.minimum(out, 1.0)


def _quantile(means: Array, sds: Array, level: float) -> Array:
    """Of the even mixture of Gaussians in each column: Newton's method, kept inside a bracket."""
    each = means + ndtri(level) * sds
    low, high, at = each.min(axis=0), each.max(axis=0), each.mean(axis=0)
    active = np.arange(len(at))
    for _ in range(60):
        z = (at[active] - means[:, active]) / sds[:, active]
        excess = ndtr(z).mean(axis=0) - level
        slope = np.mean(np.exp(-0.5 * np.minimum(np.abs(z), 30.0) ** 2) / sds[:, active], axis=0) / np.sqrt(2 * np.pi)
        low[active], high[active] = np.where(excess < 0, [at[active], high[active]], [low[active], at[active]])
        step = at[active] - excess / slope
        inside = (step >= low[active]) & (step <= high[active])
        at[active] = np.where(inside, step, 0.5 * (low + high)[active])
        active = active[~inside | (np.abs(excess) > 1e-3 * min(level, 1 - level))]
        if not len(active):
            break
    return at
