"""Text files, workbooks and Parquet files as grids of cells."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.inputs.cells import is_value
from bayesreg.inputs.layout import TOP_ROWS, find_header
from bayesreg.inputs.numbers import TEXT

MAX_BYTES = 2 * 2**30  # ten million rows of a dozen columns fit
MAX_COLUMNS = 2000
MAX_SHEET_CELLS = 50_000_000  # a full sheet of fifty columns
SEPARATORS = "\t;,| "  # in order of preference: a comma or a space is the likeliest to be part of a value
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass
class Grid:
    """All of a file's cells as text, under the row numbers that a spreadsheet shows."""

    cells: pd.DataFrame
    header: int
    """The position of the header among the rows."""
    separator: str = ""
    """Empty for a workbook."""
    notes: list[str] = field(default_factory=list)
    typed: Collection[int] = ()
    """The columns in which a workbook holds true numbers, which were written out with a decimal point."""


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name says that it is compressed."""
    try:
        with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if content is None or len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Split it, or use fit_groups.")
    if not content:
        raise ValueError(f"{path} is empty.")
    return content


def parquet_frame(content: bytes, path: Path) -> pd.DataFrame:
    """A Parquet file's columns, a stored index among them, with rows numbered from 1."""
    try:
        frame = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is damaged or incomplete: it cannot be read as Parquet.") from error
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def text_grid(content: bytes, path: Path, wanted: Collection[str], encoding: str | None) -> Grid:
    """The cells of a CSV, TSV or similar file."""
    text = _decoded(content, path, encoding or "UTF-8")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    if re.match(r"\s*(?:\[\s*[\[{]|\{\s*\"|<[?!a-z]|%PDF)", text) or re.search("[\x01-\x08]", text[:1000]):
        raise ValueError(f"{path} is not a table in CSV, TSV, Excel or Parquet format, or needs --encoding.")
    separator, top, header = _dialect(text, wanted)
    width = _checked_width(max(map(len, top)), path)
    try:
        cells = pd.read_csv(
            io.BytesIO(text.replace("\0", "").encode()),
            sep=separator,
            names=range(width),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if match := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _too_wide(path, int(match[1]), separator) from None
        if match := re.search(r"inside string starting at row (\d+)", str(error)):
            raise ValueError(f"{path}, row {int(match[1]) + 1}: a quotation mark is opened and never closed.") from None
        raise ValueError(f"{path} cannot be read as a table: {error}") from None
    cells = _numbered(cells)
    if (names := _aligned_names(top[header:], separator, text)) != top[header]:
        for position, name in enumerate(names + [""] * (width - len(names))):
            cells.iat[header, position] = name
    beyond = cells.iloc[header + 1 :, len(names) :]
    spilled = (beyond != "").any(axis=1) & ~cells[0].iloc[header + 1 :].str.startswith("# ")
    if spilled.any():
        raise _too_wide(path, spilled.idxmax(), separator)
    if '"' in text:
        _refuse_swallowed_rows(cells, separator, len(names), path)
    return Grid(cells, header, separator)


def workbook_grid(content: bytes, path: Path, wanted: Collection[str], sheet: str | None) -> Grid:
    """The cells of the named sheet, or else of the first that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in book.sheet_names if sheet is None or name.strip().lower() == sheet.strip().lower()]
        if not names:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(book.sheet_names)}.")
        merges = b"opendocument" not in content[:100]  # the library finds merged cells in Excel's formats only
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names}
        sheets = {name: found for name, found in sheets.items() if found.height}
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook; it may be damaged or have a password.") from error
    if not sheets:
        raise ValueError(f"{path} is empty.")
    headers = {
        name: find_header(_as_text(_sheet_rows(found, path, TOP_ROWS)), wanted) for name, found in sheets.items()
    }
    name = max(sheets, key=lambda name: (headers[name][1], sheets[name].height > 2))
    notes = [f"Read the sheet {name}, of {', '.join(sheets)}; --sheet chooses another."] if len(sheets) > 1 else []
    rows, header = _sheet_rows(sheets[name], path), headers[name][0]
    # A cell that is merged over several rows, such as a site's name, belongs to each of them.
    for (first, column), (last, _) in sheets[name].merged_cell_ranges or ():
        for row in rows[first + 1 : last + 1] if first != header else ():
            row[column : column + 1] = rows[first][column : column + 1]
    typed = [at for at in range(len(rows[0])) if any(isinstance(row[at], float) for row in rows[header + 1 :])]
    return Grid(_numbered(pd.DataFrame(_as_text(rows), dtype=TEXT)), header, "", notes, typed)


def _decoded(content: bytes, path: Path, encoding: str) -> str:
    """The text. The encoding is never guessed, since a wrong guess garbles letters without any error."""
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except LookupError:
        raise ValueError(f"No text encoding is called {encoding}.") from None
    except UnicodeDecodeError as error:
        line = len(content[: error.start + 1].splitlines())
        raise ValueError(
            f"{path}, line {line}: this is not {encoding} text. If the file is a table, save it as CSV UTF-8 or name "
            "its encoding: --encoding cp1252 for Windows in Western Europe and the Americas, cp1250 in Central "
            "Europe, or utf-16 for Excel's Unicode Text."
        ) from None


def _dialect(text: str, wanted: Collection[str]) -> tuple[str, list[list[str]], int]:
    """The separator that gives a header with the wanted names, and rows as long as it; the first rows; the header."""
    opening = text[: TOP_ROWS * MAX_COLUMNS].replace("\0", "")
    candidates = []
    for separator in (each for each in SEPARATORS if each in opening or each == "\t"):
        reader = csv.reader(io.StringIO(opening, newline=""), delimiter=separator, skipinitialspace=True)
        top: list[list[str]] = []
        with suppress(csv.Error):  # a runaway quotation, which the full reading reports
            top.extend(islice(reader, TOP_ROWS))
        top = top or [[""]]
        header, hits = find_header(top, wanted)
        lengths = [len(row) for row in top[header + 1 :] if any(row)]
        width = len(_aligned_names(top[header:], separator, opening))
        even, columns = lengths.count(width) > len(lengths) / 2, width > 1
        rank = (hits, columns and separator != " ", even, columns and (hits or even))
        candidates.append((rank, separator, top, header))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _aligned_names(top: list[list[str]], separator: str, text: str) -> list[str]:
    """The header, moved over its columns where NumPy's leading # or R's unnamed row names have displaced it."""
    names, rows = top[0], [row for row in top[1:-1] if row]  # the last may have been cut short
    if separator == " " and names[:1] == ["#"] and all(len(row) < len(names) for row in rows):
        return names[1:]
    one_more = rows and all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
    # R quotes row names, numbers too; with commas, the extra cell may as well be half of a decimal number.
    return ["", *names] if one_more and separator != "," and f'\n"{rows[0][0]}"{separator}' in text else names


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, width: int, path: Path) -> None:
    """Two stray quotation marks, as for inches or "ditto", make one cell of all the rows between them."""
    for _, column in cells.items():
        if (broken := column[column.str.contains("\n", regex=False)]).empty:
            continue
        lines = broken.str.split("\n").str[1:].explode().astype(TEXT)
        fields = lines[lines.str.count(re.escape(separator)) == width - 1].str.split(separator, regex=False).explode()
        swallowed = is_value(fields.astype(TEXT))
        if separator != " " and swallowed.any():
            raise ValueError(f"{path}, row {swallowed.idxmax()}: a stray quotation mark runs on into the next rows.")


def _sheet_rows(sheet: Any, path: Path, count: int | None = None) -> list[list[Any]]:
    last_row, last_column = sheet.end
    if (last_row + 1) * _checked_width(last_column + 1, path) > MAX_SHEET_CELLS:
        raise ValueError(f"{path}: the sheet {sheet.name} spans more than the limit of {MAX_SHEET_CELLS:,} cells.")
    return sheet.to_python(skip_empty_area=False, nrows=count)


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[_written(cell) for cell in row] for row in rows]


def _written(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)


def _numbered(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.fillna("").set_axis(pd.RangeIndex(1, len(cells) + 1, name="row"))


def _checked_width(width: int, path: Path) -> int:
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return width


def _too_wide(path: Path, row: int, separator: str) -> ValueError:
    return ValueError(
        f"{path}, row {row}: there are more cells than the header has names. "
        f"Put quotation marks around any value that contains {separator!r}, or name every column."
    )
