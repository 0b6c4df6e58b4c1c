"""What the supervised estimators share: blank rows, and a regression's findings."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import RobustMixin, scattered
from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table, read_new, read_training
from bayesreg.noise import NoiseModel
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

MIN_ROWS = 3  # with fewer, no row can be judged by the others
UNSETTLED = "The rows' weights were still moving when the fit stopped, so probabilities near 0.5 may be unreliable."


def is_limited(fit: Fit) -> bool:
    """Whether a pilot regression found a floor, a ceiling or a customary value: its curve is then not y's mean."""
    recording = fit.problem.recording
    return recording is not None and bool(recording.customs or np.isfinite([recording.floor, recording.ceiling]).any())


class SupervisedMixin(RobustMixin):
    """For an estimator that keeps its training rows in ``table_`` and evaluates encoded rows in `_function`."""

    table_: Table
    warnings_: tuple[str, ...]

    def _function(self, X: Array) -> Array:
        raise NotImplementedError

    def _noise_sd(self, X: Array) -> Array:
        """For a regression, the sd of a good observation at encoded rows."""
        raise NotImplementedError

    def _evaluate(self, X: Any) -> Array:
        """The fitted function at new rows, as the user gave them."""
        check_is_fitted(self)
        return self._at(read_new(self, self.table_.encoder, X))

    def _at(self, X: Array) -> Array:
        known = self._known(X)
        if known.all():
            return self._function(X)
        # A training row stands in for the blank ones, so that there is always something to evaluate.
        values = self._function(np.where(known[:, None], X, self.table_.X[np.argmax(self.table_.used)]))
        values[~known] = np.nan
        return values

    def _known(self, X: Array) -> Array:
        return ~np.isnan(X).any(axis=1)

    def _read_training(self, X: Any, y: Any) -> Table:
        self._forget()
        return read_training(self, X, y)

    def _keep(self, table: Table) -> tuple[Array, Array]:
        """Take this table for the fit's, and return X and y at its usable rows."""
        if (count := table.used.sum()) < MIN_ROWS:
            raise ValueError(f"{type(self).__name__} needs {MIN_ROWS} rows with no blank; got n_samples={count}.")
        self.table_ = table
        return table.X[table.used], table.y[table.used]

    def _per_row(self, values: Array) -> Array:
        """Values for the used rows, with NaN at the others."""
        return scattered(values, self.table_.used)

    def _regression_findings(
        self, noise: NoiseModel, facts: Sequence[tuple[str, str]], y: Array, y_name: str
    ) -> Findings:
        frozen = copy.copy(self)

        def predict(rows: pd.DataFrame) -> tuple[Array, None, Array]:
            X = frozen.table_.encoder.encode(rows)
            curve = frozen._at(X).reshape(len(X), -1)[:, 0]
            return curve, None, curve[:, None] + np.outer(frozen._noise_sd(X), special.ndtri([0.05, 0.95]))

        fitted, _, interval = predict(self.table_.inputs)
        sd = self._noise_sd(self.table_.X)
        return Findings(
            inputs=self.table_.inputs,
            outlier_proba=self.outlier_proba_,
            y=y,
            y_name=y_name,
            fitted=fitted,
            lower=interval[:, 0],
            upper=interval[:, 1],
            size=(y - fitted) / sd,
            predict=predict,
            meaning=noise.meaning,
            facts=[*facts, ("Noise", f"{type(noise).__name__}; a good row's typical sd is {np.median(sd):.3g}")],
            warnings=self.warnings_,
            notes=["The range of a good observation allows for the noise, but not for the error of the fit itself."],
        )
