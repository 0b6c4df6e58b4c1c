"""Other libraries' frames, and types of column that pandas supports only in part, as ordinary pandas ones."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


def in_pandas(frame: Any) -> Any:
    """A polars frame or an Arrow table as a pandas frame, and any pandas frame with plain columns."""
    if hasattr(type(frame), "collect_schema"):  # polars, whose frame may be a query that has yet to run
        frame = frame.lazy().collect()
    if hasattr(type(frame), "to_pandas"):
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame) or not any(map(_is_partly_supported, frame.dtypes)):
        return frame
    frame = frame.copy(deep=False)
    for position in range(frame.shape[1]):
        frame.isetitem(position, plain_column(frame.iloc[:, position]).array)
    return frame


def plain_column(column: pd.Series) -> pd.Series:
    """Half floats and Arrow's decimals as floats, its dictionaries of text as categories, and string views as text."""
    if not _is_partly_supported(column.dtype):
        return column
    if column.dtype == np.float16:
        return column.astype(np.float64)
    values = pa.array(column)
    if pa.types.is_dictionary(values.type) and pd.ArrowDtype(values.type.value_type).kind in "iufmM":
        values = values.cast(values.type.value_type)  # packed to save space, and measurements none the less
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    elif pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())  # a direct cast may miss the nearest float
    elif pa.types.is_float16(values.type):
        values = values.cast(pa.float64())
    return values.to_pandas().set_axis(column.index).rename(column.name)


def _is_partly_supported(dtype: Any) -> bool:
    if not isinstance(dtype, pd.ArrowDtype):
        return dtype == np.float16
    tests = (pa.types.is_dictionary, pa.types.is_decimal, pa.types.is_float16, pa.types.is_string_view)
    return any(test(dtype.pyarrow_dtype) for test in tests)
