"""A Parquet file's columns, with the types that it stores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayesreg.inputs.formats import checked_width
from bayesreg.inputs.frames import plain_column

# With NumPy's types, one blank would turn whole numbers into floats and booleans into objects.
_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.uint64(): pd.UInt64Dtype()} | dict.fromkeys(
    [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()], pd.Int64Dtype()
)


def parquet_frame(content: bytes, path: Path) -> pd.DataFrame:
    """The columns, a stored index first among them, with rows numbered from 1. Names may be repeated."""
    # Arrow reads periods as plain counts until pandas has registered their type, which it does at its first use.
    pa.array(pd.array([], dtype="period[D]"))
    try:
        table = _with_index_in_front(pq.ParquetFile(pa.BufferReader(content)).read())
        # Column by column, because the conversion of a whole table confuses columns that share a name.
        columns = [_as_series(column) for column in table.columns]
    except MemoryError:
        raise
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise ValueError(f"{path} is damaged or incomplete: it cannot be read as Parquet.") from error
    checked_width(len(columns), path)
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(table.column_names, axis=1)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _as_series(column: pa.ChunkedArray) -> pd.Series:
    # Given a mapper at all, Arrow forgets pandas' own types, such as periods.
    return plain_column(column.to_pandas(types_mapper=_NULLABLE.get if column.type in _NULLABLE else None))


def _with_index_in_front(table: pa.Table) -> pa.Table:
    """An index that pandas stored, as leading columns. One of unnamed whole numbers only counted the rows."""
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for level, index in reversed(list(enumerate(stored))):
        if isinstance(index, dict):  # a range, of which only the ends are stored
            name, values = index["name"], range(index["start"], index["stop"], index["step"])
            if len(values) != len(table):  # rows were added or removed since pandas wrote them
                continue
            column = pa.array(np.arange(values.start, values.stop, values.step))
        elif (position := table.schema.get_field_index(index)) >= 0:
            name = {each["field_name"]: each["name"] for each in table.schema.pandas_metadata["columns"]}[index]
            column, table = table.column(position), table.remove_column(position)
        else:
            continue
        if name is not None:
            table = table.add_column(0, str(name), column)
        elif len(stored) > 1 or not pa.types.is_integer(column.type):
            table = table.add_column(0, f"level_{level}" if len(stored) > 1 else "index", column)
    return table
