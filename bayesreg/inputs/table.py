"""An estimator's arguments, checked and kept as the user gave them, beside their encoded form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils.validation import column_or_1d, validate_data

from bayesreg.inputs.encoding import Encoder, as_array, as_floats, as_frame, refuse_cells
from bayesreg.terms import Array


@dataclass(frozen=True)
class Table:
    """Rows in the user's order, blank ones included. It shares no memory with the user's arrays."""

    inputs: pd.DataFrame
    """The inputs with the user's dtypes, under the encoder's names. The index holds the row labels."""
    X: Array
    y: Array
    y_name: str
    sigma: Array | None
    used: Array
    """True for a row with no blank in y or sigma, and none in X or, if the encoder is compact, not only blanks."""
    encoder: Encoder
    censored: Array | None = None
    """−1 where y is an upper limit on the value, 1 where it is a lower one, and 0 where it was measured."""
    known: Array | None = None
    """1 for a row that a person has found bad, 0 for one found good, and NaN for the others."""

    def optional(self, rows: Array) -> tuple[Array | None, ...]:
        """``sigma``, ``censored`` and ``known`` at these rows."""
        return tuple(None if own is None else own[rows] for own in (self.sigma, self.censored, self.known))


def read_training(
    estimator: Any, X: Any, y: Any, sigma: Any = None, censored: Any = None, known: Any = None, *, compact: bool = False
) -> Table:
    """Check the arguments of ``fit``, and set the estimator's ``n_features_in_`` and ``feature_names_in_``."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    labelled, X = _has_labels(X), _with_columns(X)
    frame = as_frame(X)
    validate_data(estimator, X if isinstance(X, pd.DataFrame) else frame.to_numpy(), skip_check_array=True)
    table = _table(Encoder.of(frame, compact), frame, labelled, y, sigma, censored, known)
    if not table.used.any():
        blank = [name for name, column in frame.items() if column.isna().all()]
        blank += [table.y_name] if np.isnan(table.y).all() else []
        cause = f"{blank[0]!r} is blank (NaN) in every row" if blank else "every row has a blank (NaN)"
        raise ValueError(f"No row can be used: {cause}.")
    return table


def read_new(estimator: Any, encoder: Encoder, X: Any) -> Array:
    """Check and encode the rows to predict. A frame's columns are found by name, and others are left out."""
    return encoder.encode(_matched(estimator, X))


def read_scored(
    estimator: Any, encoder: Encoder, X: Any, y: Any, sigma: Any = None, censored: Any = None, known: Any = None
) -> Table:
    """Check and encode new rows together with their observed values."""
    return _table(encoder, _matched(estimator, X), _has_labels(X), y, sigma, censored, known)


def read_sigma(sigma: Any, rows: pd.Index) -> Array | None:
    """Error bars for these rows: one positive number for all, or one (or a blank) for each."""
    if sigma is None:
        return None
    column = _column(np.full(len(rows), sigma) if np.isscalar(sigma) else sigma, "sigma", rows)
    values = np.array(as_floats(column))
    refuse_cells(column, values <= 0, "is not positive, as an error bar (sigma) must be")
    return values


def _has_labels(X: Any) -> bool:
    """An Index, like an array, has values but no row labels of its own."""
    return isinstance(X, pd.DataFrame | pd.Series)


def _with_columns(X: Any) -> Any:
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    return X.to_frame() if isinstance(X, pd.Series | pd.Index) else X


def _matched(estimator: Any, X: Any) -> pd.DataFrame:
    names = list(getattr(estimator, "feature_names_in_", []))
    if isinstance(X, pd.Series | pd.Index) and len(names) == 1 and X.name is None:
        X = X.rename(names[0])
    X = _with_columns(X)
    if names and isinstance(X, pd.DataFrame) and set(names) <= set(X.columns):
        X = X[names]
    frame = as_frame(X)
    validate_data(estimator, X if isinstance(X, pd.DataFrame) else frame.to_numpy(), reset=False, skip_check_array=True)
    return frame


def _table(
    encoder: Encoder, frame: pd.DataFrame, labelled: bool, y: Any, sigma: Any, censored: Any, known: Any
) -> Table:
    rows = frame.index
    if not labelled and isinstance(y, pd.Series | pd.DataFrame) and len(y) == len(rows):
        rows, labelled = y.index, True
    for name, values in (("y", y), ("sigma", sigma), ("censored", censored), ("known", known)) if labelled else ():
        if isinstance(values, pd.Series | pd.DataFrame) and len(values) == len(rows) and not values.index.equals(rows):
            raise ValueError(
                f"The row labels of {name} differ from those of X, so their rows may not belong together. "
                f"Align them with {name}.loc[X.index], or pass {name}.to_numpy() to pair them by position."
            )
    frame = frame.set_axis(rows).set_axis(list(encoder.names), axis=1)
    observed = _column(y, "y", rows)
    X, y, sigma = encoder.encode(frame), np.array(as_floats(observed)), read_sigma(sigma, rows)
    used = encoder.placeable(X) & ~np.isnan(y)
    if sigma is not None:
        used &= ~np.isnan(sigma)
    plain = all(dtype == np.float64 for dtype in frame.dtypes)
    inputs = pd.DataFrame(X, index=rows, columns=frame.columns, copy=False) if plain else frame.copy()
    if censored is not None and np.asarray(censored).dtype == bool:
        raise ValueError("censored must say on which side a value lies: -1 below y, 1 above it, and 0 if measured.")
    sides = _choices(censored, "censored", rows, (-1, 0, 1), "is not -1 (below y), 0 (measured) or 1 (above y)")
    verdicts = _choices(known, "known", rows, (0, 1), "is not True (bad), False (good) or blank")
    sides = np.nan_to_num(sides).astype(np.int8) if sides is not None and np.nan_to_num(sides).any() else None
    verdicts = None if verdicts is None or np.isnan(verdicts).all() else verdicts
    return Table(inputs, X, y, str(observed.name), sigma, used, encoder, sides, verdicts)


def _choices(values: Any, role: str, rows: pd.Index, allowed: tuple[int, ...], problem: str) -> Array | None:
    if values is None:
        return None
    column = _column(values, role, rows)
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    refuse_cells(column, column.notna().to_numpy() & ~np.isin(numbers, allowed), problem)
    return numbers


def _column(values: Any, role: str, rows: pd.Index) -> pd.Series:
    """One value for each row, named as the user named it or else by its role."""
    if issparse(values):
        raise TypeError(f"{role} is sparse, but dense data is required.")
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        array = as_array(values)
        if array.ndim != 1:
            if array.shape[1:] != (1,):
                raise ValueError(f"{role} should be a 1d array, with one value a row; got the shape {array.shape}.")
            array = column_or_1d(array, warn=role == "y")
        values = pd.Series(array, copy=False)
    if len(values) != len(rows):
        raise ValueError(f"X and {role} have different lengths: X has {len(rows):,} rows and {role} {len(values):,}.")
    return values.set_axis(rows).rename(values.name if isinstance(values.name, str) else role)
