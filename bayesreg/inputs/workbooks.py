"""Excel and OpenDocument workbooks: which sheet holds the table, and its cells as text."""

import datetime
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bayesreg.inputs.formats import MAX_COLUMNS, Grid, checked_width, numbered
from bayesreg.inputs.layout import TOP_ROWS, find_header, folded
from bayesreg.inputs.numbers import TEXT

MAX_SHEET_CELLS = 50_000_000  # a full sheet of fifty columns
_TOO_LARGE = (
    f"spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
    "If its table is smaller, delete the stray cell that Ctrl+End finds"
)


class _Unreadable(ValueError):
    """One sheet cannot be read, which need not spoil the others."""


def workbook_grid(content: bytes, path: Path, wanted: Collection[str], sheet: str | None) -> Grid:
    """The cells of the named sheet, or else of the first visible one that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        raise ValueError(
            f"{path} cannot be read as a workbook; it may be damaged or have a password. "
            "If it is a ZIP archive, unpack it."
        ) from error
    merges = b"opendocument" not in content[:100]  # the library finds merged cells in Excel's formats only
    found, notes = _chosen_sheet(book, path, wanted, sheet, merges)
    rows = found.to_python(skip_empty_area=False)
    # A stray cell far to the right brings thousands of empty columns with it.
    filled = [row for row in rows if row.count("") < len(row)]
    kept = [at for at in range(len(rows[0])) if any(row[at] != "" for row in filled)]
    checked_width(len(kept), f"The sheet {found.name} of {path}")
    header = find_header(_as_text([[row[at] for at in kept] for row in rows[:TOP_ROWS]]), wanted)[0]
    # A cell that is merged over several rows, such as a site's name, belongs to each of them.
    for (first, column), (last, _) in found.merged_cell_ranges or ():
        for row in rows[first + 1 : last + 1] if first != header else ():
            row[column : column + 1] = rows[first][column : column + 1]
    columns, typed = {}, []
    for position, at in enumerate(kept):
        cells = [row[at] for row in rows]
        if epoch := _epoch_of_clocks(cells[header + 1 :]):
            cells[header + 1 :] = [_since(epoch, cell) for cell in cells[header + 1 :]]
            notes.append(
                f"In {cells[header]}, dates in {epoch} were read as times from 24:00 on, as Excel stores them."
            )
        if any(isinstance(cell, float) for cell in cells[header + 1 :]):
            typed.append(position)
        columns[position] = [_written(cell) for cell in cells]
    return Grid(numbered(pd.DataFrame(columns, dtype=TEXT)), header, "", notes, typed)


def _chosen_sheet(
    book: CalamineWorkbook, path: Path, wanted: Collection[str], sheet: str | None, merges: bool
) -> tuple[Any, list[str]]:
    """The sheet to read, and notes on the choice."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if not sheets:
        raise ValueError(f"{path} has no sheet of cells; it may be damaged.")
    if sheet is None:
        names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        hidden = [each.name for each in sheets if each.name not in names]
    else:
        names, hidden = [each.name for each in sheets if each.name.strip().lower() == sheet.strip().lower()], []
        if not names:
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(s.name for s in sheets)}.")
    best, hits, problems = _best_sheet(book, names, wanted, merges)
    if best is None or (wanted and not hits):
        if problems:
            raise ValueError(f"{path}: {problems[0]}.")
        other, other_hits, _ = _best_sheet(book, hidden, wanted, merges)
        if other is not None and (other_hits or best is None):
            raise ValueError(f"{path}: the table is on a hidden sheet. To read it, add --sheet {other.name!r}.")
    if best is None:
        raise ValueError(f"{path} is empty." if sheet is None else f"{path}: the sheet {names[0]} is empty.")
    notes = [f"Skipped, because {problem}." for problem in problems]
    if len(listing := names + [f"{name} (hidden)" for name in hidden]) > 1:
        notes.insert(0, f"Read the sheet {best.name}, of {', '.join(listing)}; --sheet chooses another.")
    return best, notes


def _best_sheet(
    book: CalamineWorkbook, names: Sequence[str], wanted: Collection[str], merges: bool
) -> tuple[Any, int, list[str]]:
    """The first sheet with most of the wanted names, how many it has, and why any sheet was passed over."""
    best, best_rank, problems = None, (0, False), []
    for name in names:
        try:
            found = _loaded(book, name, merges)
        except _Unreadable as problem:
            problems.append(f"the sheet {name} {problem}")
            continue
        if not found.height:
            continue
        top = [[cell for cell in row if cell != ""] for row in found.to_python(nrows=TOP_ROWS)]
        # Of a sheet that is too wide to be read, the first row shows whether the user meant it.
        top = top[:1] + [row[:MAX_COLUMNS] for row in top[1:]]
        rank = (find_header(_as_text(top), wanted)[1], found.height > 2)
        if best is None or rank > best_rank:
            best, best_rank = found, rank
        if rank == (len(set(map(folded, wanted))), True):
            break  # no later sheet can do better, and loading one may take seconds
    return best, best_rank[0], problems


def _loaded(book: CalamineWorkbook, name: str, merges: bool) -> Any:
    try:
        found = book.get_sheet_by_name(name, load_merged_cells=merges)
    except CalamineError as error:
        raise _Unreadable(_TOO_LARGE if "limit exceeded" in str(error) else "is damaged") from error
    if found.end and (found.end[0] + 1) * (found.end[1] + 1) > MAX_SHEET_CELLS:
        raise _Unreadable(_TOO_LARGE)
    return found


def _epoch_of_clocks(cells: list[Any]) -> int | None:
    """The year in which the workbook's days start, if this column's dates are really times from 24:00 on.

    Excel stores a time as a count of days, so 25:00 in the format h:mm is also 1 January 1900, or 2 January 1904 in
    a workbook from an old Mac. The library does not say which format a cell has.
    """
    years = {cell.year for cell in cells if isinstance(cell, datetime.date)}
    if not years or max(years) > 1904:
        return None
    clocks = any(isinstance(cell, datetime.time | datetime.timedelta) for cell in cells)
    if years == {1900} or (clocks and min(years) == 1900):
        return 1900
    return 1904 if clocks and years == {1904} else None


def _since(epoch: int, cell: Any) -> Any:
    if not isinstance(cell, datetime.date):
        return cell
    moment = cell if isinstance(cell, datetime.datetime) else datetime.datetime.combine(cell, datetime.time())
    if epoch == 1904:
        return moment - datetime.datetime(1904, 1, 1)
    # Excel counts a 29 February in 1900, which had none.
    return moment - datetime.datetime(1899, 12, 31 if moment < datetime.datetime(1900, 3, 1) else 30)


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[_written(cell) for cell in row] for row in rows]


def _written(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        hours, rest = divmod(abs(cell), datetime.timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours:02}{str(rest)[1:]}"
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
