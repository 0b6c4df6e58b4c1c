"""What a fit and a posterior both offer: predictions, intervals, the verdict on new rows, and a report."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesreg.estimators.base import RobustMixin
from bayesreg.estimators.effects import Effects, require_probability
from bayesreg.estimators.facts import glossed, summarised
from bayesreg.estimators.reporting import explained
from bayesreg.estimators.scoring import scores_of, times_of
from bayesreg.fitting.intervals import half_widths, left_out
from bayesreg.fitting.result import Fit
from bayesreg.fitting.verdicts import Departures
from bayesreg.inputs.table import Table, read_new, read_scored, read_sigma
from bayesreg.model import likelihood
from bayesreg.model.readings import Readings
from bayesreg.noise import Faults
from bayesreg.reports.findings import Findings, Negatives
from bayesreg.reports.flags import DOUBTFUL
from bayesreg.terms import Array
from bayesreg.watching.scoring import Scores

if TYPE_CHECKING:
    from bayesreg.reports import Report

REPORT_PROB = 0.9


class Predictive(Effects, RobustMixin):
    """The user-facing methods, on top of three that take encoded rows.

    `_moments`, `_interval` and `_proba` are the fit's, and the first two are on the response's scale; a posterior
    replaces them with averages over draws.
    """

    table_: Table
    fit_: Fit
    positions_: Array
    negative_inputs_: pd.DataFrame | None
    warnings_: tuple[str, ...]

    def _moments(self, X: Array, with_sd: bool) -> Array:
        """The curve and, if asked, its sd, as columns."""
        mean = self.fit_.curve.mean(X) + self.fit_.problem.offset
        return (
            np.column_stack([mean, np.sqrt(self.fit_.variance_factor * self.fit_.curve.variance(X))])
            if with_sd
            else mean[:, None]
        )

    def _interval(self, X: Array, prob: float, scales: Array | None) -> Array:
        """The interval of the curve or, given the factors on the noise sd, of a good observation."""
        mean, sd = self._moments(X, True).T
        half = ndtri(0.5 + prob / 2) * sd if scales is None else half_widths(self.fit_, mean, sd, scales, prob)
        return mean[:, None] + half[:, None] * np.array([-1.0, 1.0])

    def _proba(self, X: Array, y: Array, scales: Array, censored: Array | None) -> Array:
        """The outlier probability of rows that the fit has not seen, each on its own. y is in the user's units."""
        (mean, sd), problem, model = self._moments(X, True).T, self.fit_.problem, self.fit_.model
        if isinstance(model.noise, Faults) and problem.recording:
            readings = Readings.of(y, censored, problem.recording, problem.response)
            prior = np.full(len(y), model.noise.eps)
            return likelihood.judge(readings, model.noise, mean.copy(), sd**2, scales, prior).proba
        residual = np.nan_to_num(problem.response.forward(y) - mean, nan=-np.inf)
        return model.judge(problem.clipped(residual), sd**2, scales).proba

    def _in_units(self, heights: Array) -> Array:
        """From the response's scale to y's units and its possible range."""
        return self.fit_.problem.in_units(heights)

    def _on_rows(self, function: Any, X: Array, *per_row: Array | None) -> Array:
        """``function`` of the rows that the model can place, with NaN in the places of the others."""
        return _on(self.table_.encoder.placeable(X), function, X, *per_row)

    def _facts(self) -> Sequence[tuple[str, str]]:
        """What was chosen and learned, in words."""
        raise NotImplementedError

    def _scales(self, X: Array, sigma: Array | None) -> Array:
        """The factor on the noise sd at these rows. Where error bars are due but missing, the typical one serves."""
        problem, model = self.fit_.problem, self.fit_.model
        if problem.sigma is None and sigma is not None:
            raise ValueError("sigma was given, but the model was fitted without error bars.")
        if problem.sigma is not None:
            typical = np.full(len(X), np.median(problem.sigma))
            if sigma is not None and problem.response.name != "identity":  # by the delta method
                sigma = sigma * np.exp(problem.response.log_slope(self._in_units(self._moments(X, False)[:, 0])))
            sigma = typical if sigma is None else np.where(np.isnan(sigma), typical, sigma)
        return model.scales(X, self.fit_.curve.mean(X) if model.level else X[:, 0], sigma) * np.ones(len(X))

    def _encoded(self, X: Any) -> Array:
        self._require_fit()
        return read_new(self, self.table_.encoder, X)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The good rows' median at X and, if asked, its sd or its covariance between the rows.

        Rows that have a customary value do not count in that median.
        """
        if return_cov:
            if return_std:
                raise ValueError("Ask for return_std or return_cov, not both: the sds are the roots of the diagonal.")
            mean, sd = self.predict(X, return_std=True)
            return mean, self._covariance(self._encoded(X), sd)
        columns = self._on_rows(lambda rows: self._moments(rows, return_std), self._encoded(X))
        if not return_std:
            return self._in_units(columns[:, 0])
        (mean, sd), response = columns.T, self.fit_.problem.response
        if response.name != "identity":
            sd = (response.inverse(mean + sd) - response.inverse(mean - sd)) / 2
        return self._in_units(mean), sd

    def predict_interval(self, X: Any, prob: float = 0.9, kind: str = "observation", sigma: Any = None) -> Array:
        """The central interval, with shape (rows, 2), of the ``"curve"`` or of a new, good ``"observation"``."""
        if kind not in ("observation", "curve"):
            raise ValueError(f"kind must be 'observation' or 'curve'; got {kind!r}.")
        require_probability(prob)
        encoded = self._encoded(X)
        if kind == "curve":
            if sigma is not None:
                raise ValueError("sigma is an observation's error bar, so kind='curve' does not take it.")
            return self._in_units(self._on_rows(lambda rows: self._interval(rows, prob, None), encoded))
        labels = sigma.index if isinstance(sigma, pd.Series) and len(sigma) == len(encoded) else range(len(encoded))
        return self._expected_range(encoded, prob, read_sigma(sigma, pd.Index(labels)))

    def _expected_range(self, X: Array, prob: float, sigma: Array | None) -> Array:
        ends = self._on_rows(lambda rows, bars: self._interval(rows, prob, self._scales(rows, bars)), X, sigma)
        return self._with_customs(self._in_units(ends), prob)

    def _with_customs(self, ends: Array, prob: float) -> Array:
        """Ranges of good readings, stretched to hold the customary values that are too common to lie in a tail."""
        for value, share in recording.customs.items() if (recording := self.fit_.problem.recording) else ():
            if share > (1 - prob) / 2:
                ends = np.column_stack([np.minimum(ends[:, 0], value), np.maximum(ends[:, 1], value)])
        return ends

    def predict_outlier_proba(self, X: Any, y: Any, sigma: Any = None, censored: Any = None) -> Array:
        """For each new row, the probability that it is an outlier; NaN where it cannot be judged.

        The rows of a series are judged together, and with their neighbours in the history. Those of a table are judged
        one by one. The model does not change.
        """
        self._require_fit()
        return scores_of(self, read_scored(self, self.table_.encoder, X, y, sigma, censored)).proba

    def _scored(self, table: Table) -> Array:
        def judged(rows: Array, y: Array, bars: Array | None, censored: Array | None) -> Array:
            return self._proba(rows, np.nan_to_num(y), self._scales(rows, bars), censored)

        proba = np.where(
            np.isnan(table.y), np.nan, self._on_rows(judged, table.X, table.y, table.sigma, table.censored)
        )
        if not (checked := self.fit_.checked):
            return proba
        problem, fitted = self.fit_.problem, self._on_rows(self.fit_.curve.mean, table.X)
        return Departures.of(problem, table.y, fitted, None, proba).given(checked, problem.response)

    def outside_range(self, X: Any) -> Array:
        """True for a row with an input beyond those that the fit used, or with a category that it never saw.

        A later time in a series is not outside the range.
        """
        return self._outside(self._encoded(X))

    def _outside(self, X: Array) -> Array:
        seen, encoder = self.fit_.problem.X, self.table_.encoder
        highest = np.fmax.reduce(seen)
        highest[times_of(self)] = np.inf
        outside = np.any((np.fmin.reduce(seen) > X) | (highest < X), axis=1)
        for position in np.flatnonzero((np.array(encoder.kinds) == "category") & (not encoder.compact)):
            outside |= X[:, encoder.owners == position].sum(axis=1) == 0
        return outside

    def report(
        self, X: Any = None, y: Any = None, sigma: Any = None, censored: Any = None, *, fdr: float | None = None
    ) -> "Report":
        """The report on the training rows or, given X and y, on new ones.

        With ``fdr`` it flags as many rows as keep the expected share of false flags below that rate.
        """
        from bayesreg.reports import Report

        self._require_fit()
        if X is None and y is None and sigma is None:
            return Report(self._findings(), fdr=fdr)
        if X is None or y is None:
            raise ValueError("A report on new rows needs both X and y.")
        table = read_scored(self, self.table_.encoder, X, y, sigma, censored)
        scores = scores_of(self, table, with_notes=True)
        extra, shown = {"outside_range": self._outside(table.X)}, self._through(scores.fit)
        findings = shown._findings_of(table, scores.proba, extra, scores)
        return Report(replace(findings, warnings=(*findings.warnings, *scores.notes)), fdr=fdr)

    def summary(self) -> "Summary":
        """What was chosen and learned, how many rows are flagged, and whether the fit converged."""
        self._require_fit()
        return Summary(summarised(self._facts(), self.warnings_))

    def _require_fit(self) -> None:
        if not hasattr(self, "fit_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _findings(self) -> Findings:
        return self._findings_of(self.table_, self.outlier_proba_, {})

    def _through(self, fit: Fit | None) -> "Predictive":
        """This model with the curve of a fit that has more rows."""
        other = copy.copy(self)
        if fit and other is not self:  # a posterior's curves are its draws
            other.fit_ = replace(self.fit_, curve=fit.curve)
        return other

    def _findings_of(
        self, table: Table, proba: Array, extra: dict[str, Array], scores: Scores | None = None
    ) -> Findings:
        holder, positions = self.fit_, self.positions_ if table is self.table_ else None
        if scores and scores.fit:
            holder, positions = scores.fit, scores.positions
            fitted = self._on_rows(holder.curve.mean, table.X) + holder.problem.offset
        else:
            fitted = self._on_rows(lambda rows: self._moments(rows, False), table.X)[:, 0]
        cavities = None if positions is None else left_out(holder, holder.proba >= DOUBTFUL)
        expected, used = fitted.copy(), ~np.isnan(proba) & (cavities is not None)
        ends = _on(
            self.table_.encoder.placeable(table.X) & ~used,
            lambda rows, bars: self._interval(rows, REPORT_PROB, self._scales(rows, bars)),
            table.X,
            table.sigma,
        )
        if cavities and positions is not None:
            mean, sd, scales = (
                np.broadcast_to(own, len(holder.proba))[positions[used]] for own in (*cavities, holder.scales)
            )
            half = half_widths(holder, mean, sd, scales, REPORT_PROB)
            expected[used], ends[used] = mean, np.column_stack([mean - half, mean + half])
        problem, (lower, upper) = self.fit_.problem, self._with_customs(self._in_units(ends), REPORT_PROB).T
        # A value that the scale cannot hold is as far out as any.
        far = 1e3 * problem.spread * np.sign(table.y - self._in_units(fitted))
        missed = problem.response.forward(table.y) - expected
        if problem.recording:
            missed[problem.recording.custom_shares(table.y) > 0] = 0.0
        with np.errstate(over="ignore"):
            size = np.where(np.isfinite(missed), missed, far) / (
                np.ptp(ends, axis=1) / (2 * ndtri(0.5 + REPORT_PROB / 2))
            )
        found = Findings(
            inputs=table.inputs,
            outlier_proba=proba,
            y=table.y,
            y_name=table.y_name,
            fitted=self._in_units(fitted),
            lower=lower,
            upper=upper,
            prob=REPORT_PROB,
            sigma=table.sigma,
            size=size,
            extra=extra,
            predict=copy.copy(self)._bands,
            meaning=self.fit_.model.noise.meaning,
            facts=glossed(self._facts()),
            warnings=self.warnings_,
            negatives=self._negatives(),
        )
        return explained(found, self, table, self._scales, holder, positions)

    def _bands(self, frame: pd.DataFrame) -> tuple[Array, Array, Array]:
        X = self.table_.encoder.encode(frame)
        curve = self._in_units(self._interval(X, REPORT_PROB, None))
        return self._in_units(self._moments(X, False)[:, 0]), curve, self._expected_range(X, REPORT_PROB, None)

    def _negatives(self) -> Negatives | None:
        problem = self.fit_.problem
        if problem.springs is None or self.negative_inputs_ is None:
            return None
        springs = problem.springs
        overruled = springs.overruled(self.fit_.curve.mean(springs.X))
        low, high = (problem.response.inverse(springs.y + problem.offset + side * springs.margin) for side in (-1, 1))
        return Negatives(self.negative_inputs_, (low + high) / 2, (high - low) / 2, overruled)


class Summary(str):
    """Text that a notebook or a prompt shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def _on(complete: Array, function: Any, X: Array, *per_row: Array | None) -> Array:
    if complete.all():
        return function(X, *per_row)
    rows = np.flatnonzero(complete) if complete.any() else np.zeros(1, dtype=int)  # one row, for the result's shape
    values = function(
        X[rows] if complete.any() else np.nan_to_num(X[rows]),
        *(None if column is None else column[rows] for column in per_row),
    )
    out = np.full((len(X), *values.shape[1:]), np.nan)
    out[complete] = values[: complete.sum()]
    return out
