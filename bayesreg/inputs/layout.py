"""Where the table is in a grid of text: its header, and the rows among its own that are not measurements."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayesreg.inputs.cells import BLANK_VALUES, is_value, kind_of
from bayesreg.inputs.numbers import TEXT

TOP_ROWS = 300  # the header is sought this far down; instruments write long preambles
FOOT_ROWS = 20
_TOTAL = r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt)(?: ?[:(].*)?"
_STATISTIC = r"(?i)(?:mean|average|median|min|max|sd|std|stdev|count):?"


def folded(name: str) -> str:
    """A column's name without what people vary freely: case, spaces, underscores and the form of its letters."""
    return re.sub(r"[\s_#\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_header(top: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many of the wanted names it holds.

    It is the first of the fullest rows that hold most of those names or, failing that, hold only words.
    """
    keys = {folded(name) for name in wanted}
    rows = [[cell for cell in row if cell.strip()] for row in top]
    hits = [len(keys.intersection(map(folded, row))) if keys else 0 for row in rows]
    if max(hits):
        position = max(range(len(rows)), key=lambda at: (hits[at], len(rows[at])))
        return position, hits[position]
    values = is_value(pd.Series([cell for row in rows for cell in row], dtype=TEXT)).to_numpy()
    wordy = [not part.any() for part in np.split(values, np.cumsum([len(row) for row in rows]))]
    usual = np.median([len(row) for row in rows if row] or [0])
    return max(range(len(rows)), key=lambda at: (wordy[at] and len(rows[at]) > usual / 2, len(rows[at]))), 0


def has_units_row(body: pd.DataFrame) -> bool:
    """Whether the first row holds units: words above the columns of values, and nothing above the others."""
    first, below = body.iloc[0].astype(TEXT).str.strip(), body.iloc[1:TOP_ROWS]
    if below.empty or is_value(first).any() or (first == "").all():
        return False
    if first.isin(["", "-"]).all():
        return True
    valued = np.array([kind_of(column) in ("number", "date", "duration") for _, column in below.items()])
    unit = ~first.isin(["", "-"])
    if first[unit].str.lower().isin(BLANK_VALUES).any():
        return False
    # Above a lone column, a word is as likely to be a slip in the first row.
    clear = unit[valued].sum() > 1 or (unit[valued].any() and body.shape[1] > 1)
    return bool(clear and first[~valued].str.fullmatch(r"-?|[(\[].*[)\]]").all())


def rows_aside(body: pd.DataFrame, header: Sequence[str]) -> pd.Series:
    """For each row that is no measurement, what it is: a total, a comment, a footnote or the header again."""
    lead = body.iloc[:, 0].str.strip()
    valued = is_value(lead.iloc[:TOP_ROWS]).mean() > 0.5
    found = dict.fromkeys(lead.index[lead.str.fullmatch(_TOTAL)] if valued else [], "a total")
    suspects = body[lead.str.startswith("#") | (lead == header[0].strip())]
    if len(suspects):
        again = (suspects.apply(lambda column: column.str.strip()) == [name.strip() for name in header]).all(axis=1)
        comment = lead[suspects.index].str.match("#[# ]") & (valued | (suspects.iloc[:, 1:] == "").all(axis=1))
        found |= dict.fromkeys(suspects.index[comment], "a comment")
        found |= dict.fromkeys(suspects.index[again], "the header again")
    for row, cells in body.iloc[: -FOOT_ROWS - 1 : -1].iterrows():
        written = cells.astype(TEXT).str.strip().loc[lambda cells: cells != ""]
        if row in found or written.empty:
            continue
        word, column = written.iloc[0], written.index[0]
        if is_value(written.iloc[:1]).any() or (body[column] == cells[column]).sum() > 2:
            break
        if re.fullmatch(_TOTAL, word) or (valued and re.fullmatch(_STATISTIC, word)):
            found[row] = "a total"
        elif len(written) == 1 and (word == "```" or (body.shape[1] > 1 and column == body.columns[0] and valued)):
            found[row] = "a footnote"
        else:
            break
    return pd.Series(found, dtype=object).sort_index()
