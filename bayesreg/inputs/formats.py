"""A file's bytes, and a text file as a grid of cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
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
SEPARATORS = "\t;,| "  # in order of preference: a comma or a space is the likeliest to be part of a value
_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh[1-9]1AY": bz2.open, b"\xfd7zXZ": lzma.open}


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
    """The file's content, unpacked if it is compressed."""
    try:
        with path.open("rb") as file:
            opening = file.peek()
            unpack = next((unpack for mark, unpack in _UNPACKERS.items() if re.match(mark, opening)), nullcontext)
            with unpack(file) as plain:
                content = plain.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is compressed, and damaged or incomplete ({error})"
        raise ValueError(f"Cannot read {path}: {cause}.") from error
    if content is None or len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Split it, or use fit_groups.")
    if not content:
        raise ValueError(f"{path} is empty.")
    return content


def text_grid(content: bytes, path: Path, wanted: Collection[str], encoding: str | None) -> Grid:
    """The cells of a CSV, TSV or similar file."""
    text = _decoded(content, path, encoding or "UTF-8")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    if re.match(r"\s*(?:\[\s*[\[{]|\{\s*\"|<[?!a-z]|%PDF)", text) or re.search("[\x01-\x08]", text[:1000]):
        raise ValueError(f"{path} is not a table in CSV, TSV, Excel or Parquet format, or needs --encoding.")
    separator, top, header = _dialect(text, wanted)
    width = checked_width(max(map(len, top)), path)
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
    cells = numbered(cells)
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


def numbered(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells under the row numbers that a spreadsheet shows."""
    return cells.fillna("").set_axis(pd.RangeIndex(1, len(cells) + 1, name="row"))


def checked_width(width: int, source: Path | str) -> int:
    if width > MAX_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return width


def _too_wide(path: Path, row: int, separator: str) -> ValueError:
    return ValueError(
        f"{path}, row {row}: there are more cells than the header has names. "
        f"Put quotation marks around any value that contains {separator!r}, or name every column."
    )
