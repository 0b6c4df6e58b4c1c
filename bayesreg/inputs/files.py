"""A table from a file as people really save it: its cells as they were, and its columns as values."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from bayesreg.inputs import cells, encoding, formats, layout
from bayesreg.inputs.cells import listed, named_rows
from bayesreg.inputs.numbers import MARKS, TEXT
from bayesreg.inputs.parquet import parquet_frame
from bayesreg.inputs.workbooks import workbook_grid


@dataclass(frozen=True)
class Sheet:
    """The table in a file. Rows are labelled with the numbers that a spreadsheet shows."""

    header: tuple[str, ...]
    """The columns' names as they were written."""
    rows: pd.DataFrame
    """Every row that is not empty, as it was written, under trimmed and distinct names."""
    data: pd.DataFrame
    """Those of ``rows`` that are measurements, and not totals or comments."""
    spelling: cells.Spelling

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed in the reading so far."""
        return list(dict.fromkeys(self.spelling.notes))

    def matches(self, name: str) -> list[str]:
        """The columns that have this name exactly or, if there is none, but for case and spaces."""
        columns = list(zip(self.rows.columns, self.header, strict=True))
        exact = [own for own, written in columns if name.strip() in (own, written.strip())]
        return exact or [own for own, written in columns if layout.folded(name) == layout.folded(written or own)]

    def find(self, name: str) -> str:
        """The one column that the user means by this name."""
        found, names = self.matches(name), list(self.rows.columns)
        if len(found) > 1:
            raise ValueError(f"{name!r} could be any of the columns {listed(found)}. Name one of those.")
        if found:
            return found[0]
        if cells.is_value(pd.Series(self.header, dtype=TEXT)).all():
            raise ValueError(f"There is no column {name!r}: the file has no header. Add a first row of names.")
        key, keys = layout.folded(name), {layout.folded(own): own for own in names}
        near = get_close_matches(key, keys) + [other for other in keys if len(key) > 2 and key in other]
        hint = f" Did you mean {' or '.join(repr(keys[k]) for k in list(dict.fromkeys(near))[:3])}?" if near else ""
        raise ValueError(f"There is no column {name!r}.{hint} The columns are {listed(names)}.")

    def is_opaque(self, name: str) -> bool:
        """Whether a Parquet column holds lists, records or bytes."""
        first = self.data[name].dropna().iloc[:1] if self.data[name].dtype == object else ()
        return any(isinstance(cell, bytes) or not pd.api.types.is_scalar(cell) for cell in first)

    def kind(self, name: str) -> str:
        """What a column holds: number, date, duration, boolean or category."""
        column = self._cells(name, "category")
        return cells.kind_of(column) if column.dtype == TEXT else encoding.kind_of(column)

    def values(self, name: str, kind: str | None = None) -> pd.Series:
        """A column as values of this kind, or of the kind that it appears to hold."""
        kind = kind or self.kind(name)
        column = self._cells(name, kind)
        if column.dtype == TEXT:
            column = self.spelling.read(column, kind)
        if kind == "category":
            return column.astype("category")  # so that codes such as 007 are not taken for numbers
        floats = encoding.as_floats(column, kind)  # refuses infinities, and a Parquet column of another kind
        return pd.Series(floats, column.index, name=name) if kind == "number" and column.dtype == object else column

    def censored(self, name: str) -> tuple[pd.Series, pd.Series]:
        """A column of numbers in which a cell such as <0.1 gives its limit, and the side of it on which each row lies.

        The side is -1 for a value below its limit, +1 for one above, and 0 for one that was measured or is blank.
        """
        column = self._cells(name, "number")
        if column.dtype != TEXT:
            return self.values(name, "number"), pd.Series(0, column.index, np.int8)
        values, side = self.spelling.read_censored(column)
        encoding.as_floats(values)  # refuses infinities
        return values, side

    def labels(self, name: str) -> pd.Series:
        """A column as text that names rows or groups, with NaN for an empty cell."""
        return cells.words(self.data[name].astype(TEXT), blanks=[""])

    def _cells(self, name: str, kind: str) -> pd.Series:
        """The column. Parquet's dictionaries of text are spelled out, unless they are to stay categories."""
        if self.is_opaque(name):
            raise ValueError(f"The column {name!r} holds lists or bytes, which cannot be fitted.")
        column = self.data[name]
        coded = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.inferred_type == "string"
        return column.astype(TEXT) if coded and kind != "category" else column


def read_file(
    path: str | os.PathLike[str],
    wanted: Collection[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """Read a CSV, TSV, Excel or Parquet file. The names of ``wanted`` columns help to find the header and the sheet."""
    path, spelling = Path(path), cells.Spelling(decimal, dates)
    content = formats.read_bytes(path)
    is_workbook = content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if sheet is not None and not is_workbook:
        raise ValueError(f"--sheet is for workbooks, and {path} is not one.")
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:1000]):
        rows = parquet_frame(content, path)
        header = tuple(map(str, rows.columns))
        rows = rows.set_axis(_distinct(header), axis=1)
        rows = data = rows.astype({name: TEXT for name in rows if isinstance(rows[name].dtype, pd.StringDtype)})
        spelling.lone_marks = {".": "."}
    else:
        if is_workbook:
            grid = workbook_grid(content, path, wanted, sheet)
        else:
            grid = formats.text_grid(content, path, wanted, encoding)
        spelling.notes += grid.notes
        header, rows, data = _table_in(grid, spelling)
        spelling.lone_marks = _lone_marks(data, grid.separator, spelling.typed)
    if data.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    return Sheet(header, rows, data, spelling)


def _table_in(grid: formats.Grid, spelling: cells.Spelling) -> tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame]:
    """The header, the rows below it that are not empty, and those of them that are measurements."""
    table, notes = grid.cells.iloc[grid.header :], spelling.notes
    written = table.apply(lambda column: column.str.strip() != "")
    kept_rows, kept_columns = written.any(axis=1), written.any(axis=0)
    if kept_columns.sum() == 1:  # in a lone column, an empty row between values is a blank value
        kept_rows = kept_rows.iloc[::-1].cummax().iloc[::-1]
    table = table.loc[kept_rows, kept_columns]
    if len(table) < 2:
        return (), table.iloc[1:], table.iloc[1:]
    header, rows = tuple(table.iloc[0]), table.iloc[1:]
    rows = rows.set_axis(_distinct(header), axis=1)
    spelling.typed = [name for name, position in zip(rows, table, strict=True) if position in grid.typed]
    if grid.header:
        notes.append(f"The header is in row {grid.header + 1}; what stands above it was skipped.")
    if empty := int(rows.index[-1] - table.index[0]) - len(rows):
        notes.append(f"Skipped {empty:,} empty row{'s' * (empty > 1)}.")
    if layout.has_units_row(rows):
        notes.append(f"Row {rows.index[0]} was taken to hold units, and skipped: {listed(rows.iloc[0])}.")
        rows = rows.iloc[1:]
    aside = layout.rows_aside(rows, header)
    for what, found in aside.groupby(aside):
        notes.append(f"Not used, being {what}: {named_rows(found.index)}.")
    return header, rows, rows.drop(aside.index) if len(aside) else rows


def _distinct(header: tuple[str, ...]) -> list[str]:
    """Trimmed names. One that is empty or repeated gets its column's number."""
    names = [" ".join(name.removeprefix("# ").split()) for name in header]
    counts = Counter(names)
    for position, name in enumerate(names):
        if not name or counts[name] > 1:
            names[position] = f"{name} (column {position + 1})".strip()
            while names[position] in counts:
                names[position] += "'"
    return names


def _lone_marks(data: pd.DataFrame, separator: str, typed: Collection[str]) -> dict[str, str]:
    """How to read 1.234 and 1,234 in a column that has nothing clearer: as the rest of the file suggests."""
    marks = {",": {".": ".", ",": "."}, ";": {",": ","}}.get(separator, {".": "."})
    samples = [cells.sample(column) for _, column in data.items()]
    # The points in a workbook's true numbers are this reader's own, and prove nothing about its text.
    samples = [sample[sample.str.contains(",")] if sample.name in typed else sample for sample in samples]
    doubtful = any(sample.str.contains(r"\d[.,]\d{3}\b").any() for sample in samples)
    proven = set(map(cells.proven_mark, samples)) - {None} if doubtful else set()
    if len(proven) == 1:
        marks = dict.fromkeys(MARKS, str(proven.pop()))
    return marks | {".": "."} if separator == "," else marks
