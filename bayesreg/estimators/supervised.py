"""What the supervised estimators share: checks of their options, blank rows, and a regression's findings."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import RobustMixin, scattered
from bayesreg.inputs.table import Table, read_new, read_training
from bayesreg.kernels import Gaussian, Kernel
from bayesreg.noise import LongTailedMixture, NoiseModel
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

MIN_ROWS = 3  # with fewer, no row can be judged by the others
UNSETTLED = "The rows' weights were still moving when the fit stopped, so probabilities near 0.5 may be unreliable."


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


def noise_or_default(noise: Any) -> NoiseModel:
    if noise is not None and not isinstance(noise, NoiseModel):
        raise TypeError(f"noise must be a model from bayesreg.noise, such as Mixture() or Normal(); got {noise!r}.")
    return LongTailedMixture() if noise is None else noise


def kernel_or_default(kernel: Any) -> Kernel:
    if kernel is not None and not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one from bayesreg.kernels, such as Gaussian(); got {kernel!r}.")
    return Gaussian() if kernel is None else kernel


def require_one_of(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def require_number(name: str, value: Any, *, zero: bool = False, whole: bool = False, several: bool = False) -> None:
    """Refuse a given ``value`` that is not a positive number, or 0 or a list of them where those are allowed."""
    if value is None:
        return
    numbers = np.asarray(value)
    fits = numbers.dtype.kind in ("iu" if whole else "iuf") and numbers.size and numbers.ndim <= several
    if not fits or not np.all(np.isfinite(numbers) & (numbers >= 0 if zero else numbers > 0)):
        kind = f"a {'whole ' * whole}number {'from 0 up' if zero else 'above 0'}{', or a list of them' * several}"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")


def listed(names: Sequence[str] | Array, most: int = 30) -> str:
    """Names for a report's facts."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most) if len(names) else "none"
