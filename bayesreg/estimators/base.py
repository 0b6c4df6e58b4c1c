"""What every estimator offers once it is fitted: flags, a report and a file."""

import warnings
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from bayesreg.quiet import is_ignored
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

if TYPE_CHECKING:
    from bayesreg.reports import Report

FLAG_ABOVE = 0.5


class RobustMixin:
    """For an estimator whose ``fit`` sets ``outlier_proba_``, calls `_conclude`, and which supplies `_findings`."""

    outlier_proba_: Array

    @property
    def outliers_(self) -> Array:
        """True where ``outlier_proba_`` is above 0.5."""
        return self.outlier_proba_ > FLAG_ABOVE

    def report(self) -> "Report":
        """What the fit made of each training row: a table, plots and a page."""
        from bayesreg.reports import Report

        check_is_fitted(self)
        return Report(self._findings())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a file that `bayesreg.load` reads."""
        from bayesreg.storage import save

        check_is_fitted(self)
        save(self, path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def _findings(self) -> Findings:
        """The record that the report shows. Its ``warnings`` should include ``warnings_``."""
        raise NotImplementedError

    def _forget(self) -> None:
        """Called before a fit records its inputs' names: if it then fails, they must not pass for the last fit's."""
        self.__dict__.pop("converged_", None)

    def _conclude(self, *doubts: str) -> None:
        """Set ``converged_`` and ``warnings_``, and warn of each part of the fit that did not converge.

        Each doubt is a sentence, or empty if that part converged.
        """
        self.warnings_ = tuple(doubt for doubt in doubts if doubt)
        self.converged_ = not self.warnings_
        if is_ignored(ConvergenceWarning):  # a filter alone can be swept away by another thread's catch_warnings
            return
        for doubt in self.warnings_:
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)


class RegressionMixin(RegressorMixin):
    """A regressor that, as it fits tables with blanks, also scores them."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have no blank."""
        predicted, y = self.predict(X), pd.DataFrame(np.asarray(y)).astype("Float64").to_numpy(float, na_value=np.nan)
        check_consistent_length(predicted, y, sample_weight)
        whole = ~np.isnan(np.column_stack([predicted, y])).any(axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[whole]
        return float(r2_score(y[whole], predicted[whole], sample_weight=weights))


def scattered(values: Array, used: Array, blank: float = np.nan) -> Array:
    """``values`` at the ``used`` places of a first axis, and ``blank`` at the others."""
    full = np.full((len(used), *values.shape[1:]), blank, dtype=np.result_type(values, blank))
    full[used] = values
    return full
