"""What the unsupervised estimators share: reading a table of numbers, and its blank rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg.estimators.base import RobustMixin
from bayesreg.inputs.encoding import Encoder, as_frame, kind_of
from bayesreg.inputs.table import read_new
from bayesreg.terms import Array

LARGEST = 1e100  # squares of values, divided by small variances, must not overflow


class UnsupervisedMixin(RobustMixin):
    """For an estimator whose X holds only numbers and blanks."""

    warnings_: tuple[str, ...]

    def _read_training(self, X: Any) -> pd.DataFrame:
        """Start a fit, and return a copy of X as floats under the user's labels."""
        frame = as_frame(X)
        self._forget()
        validate_data(self, X if hasattr(X, "columns") else frame.to_numpy(), skip_check_array=True)
        plain = _plain(X)
        for name, column in () if plain else frame.items():
            if (kind := kind_of(column)) in ("date", "duration"):
                raise ValueError(f"Column {name!r} holds a {kind}, but only numbers can be used; make it the index.")
        values = np.array(X, dtype=float) if plain else _numbers(frame.columns).encode(frame)
        return pd.DataFrame(refuse_vast(values), frame.index, frame.columns, copy=False)

    def _read_new(self, X: Any) -> Array:
        """New rows as floats. A frame's columns are found by name."""
        check_is_fitted(self)
        if _plain(X):
            return refuse_vast(validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=False))
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])  # type: ignore[attr-defined]
        return refuse_vast(read_new(self, _numbers(names), X))


def _plain(X: Any) -> bool:
    """Whether X is an array that needs no cell-by-cell reading."""
    return type(X) is np.ndarray and X.dtype.kind in "fiub" and not np.isinf(X).any()


def _numbers(names: Any) -> Encoder:
    return Encoder(tuple(names), ("number",) * len(names), ((),) * len(names), ("",) * len(names))


def refuse_vast(values: Array) -> Array:
    if (vast := np.abs(values) > LARGEST).any():
        raise ValueError(
            f"X holds {values[vast][0]:g}, and values may be at most {LARGEST:g} in size. If that is a code for a "
            "missing value, replace it with NaN."
        )
    return values


def whole_rows(X: Array, least: int = 0) -> Array:
    """True for each row with no blank, of which there must be at ``least`` so many."""
    whole = ~np.isnan(X).any(axis=1)
    if whole.sum() < least:
        advice = "" if whole.all() else " MatrixCompleter can fill the blanks first."
        raise ValueError(f"At least {least} rows with no blank (NaN) are needed; got n_samples={whole.sum()}.{advice}")
    return whole
