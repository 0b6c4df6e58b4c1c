"""The user's rows with results beside them, as a frame and as a file that is safe to open in a spreadsheet."""

import codecs
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.inputs.numbers import TEXT

CHUNK_ROWS = 200_000
_FORMULA = r"^(?:[\t\r]|[ \t\r\n]*[-+=@＝＋－＠])"
_HARMLESS = r" *(?:-+|[-+][$€£]?[0-9.,' ]+(?:[eE][-+]?[0-9]+)? ?[%$€£]?) *"  # a signed number, or a dash for a blank


def with_results(rows: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Both, paired by position. A result whose name is taken, such as ``fitted``, becomes ``fitted_2``."""
    taken = {str(name).strip().lower() for name in rows.columns}
    names = []
    for name in results.columns:
        free, number = name, 1
        while free in taken:
            number += 1
            free = f"{name}_{number}"
        names.append(free)
    return pd.concat([rows, results.set_axis(rows.index).set_axis(names, axis=1)], axis=1)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write comma-separated UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    header = pd.Series(map(str, frame.columns), dtype=TEXT)
    columns = [column if column.dtype.kind in "iuf" else _as_text(column) for _, column in frame.items()]
    texts = [header, *(column for column in columns if column.dtype == TEXT)]
    with path.open("wb") as file:
        # Excel needs the mark to read other letters than ASCII's, and some programs trip on it.
        if any(text.str.contains(r"[^\x00-\x7f]").any() for text in texts):
            file.write(codecs.BOM_UTF8)
        file.write(",".join(_fields(header).to_pylist()).encode() + b"\n")
        for start in range(0, len(frame), CHUNK_ROWS):
            file.write(_lines([_fields(column.iloc[start : start + CHUNK_ROWS]) for column in columns]))


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "b":
        return pd.Series(pc.if_else(pa.array(column), "True", "False"), dtype=TEXT)
    if column.dtype == object:
        column = column.map(lambda cell: repr(cell) if isinstance(cell, bytes) else str(cell), na_action="ignore")
    return column.astype(TEXT)


def _fields(column: pd.Series) -> pa.Array:
    if column.dtype == TEXT:
        formula = column.str.contains(_FORMULA) & ~column.str.fullmatch(_HARMLESS)
        column = column.mask(formula, "'" + column) if formula.any() else column
        # Semicolons and tabs too: a spreadsheet may be set to split at them, and would find a formula behind one.
        quoted = column.str.contains('[",;\t\r\n]')
        column = column.mask(quoted, '"' + column.str.replace('"', '""') + '"') if quoted.any() else column
    cells = pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _lines(fields: Sequence[pa.Array]) -> pa.Buffer:
    # Joined by Arrow, since pandas' writer takes ten times as long, and Arrow's own quotes every cell or none.
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, ","), "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
