"""A column of text as what it spells: numbers, dates, durations, booleans or words."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from bayesreg.inputs import dates, numbers
from bayesreg.inputs.encoding import FEW_CODES, refuse_cells

SAMPLE_CELLS = 2000  # enough to tell what a column holds
LISTED = 20  # the most names or rows that one message spells out

# "None" and "-" are fair names for a level, so they are blanks only among numbers and dates.
BLANK_WORDS = ["", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"]
BLANK_VALUES = [*BLANK_WORDS, "n.a.", "n.a", "n/d", "nat", "-nan", "none", "nil", "missing", "-", "--", "---", ".", "?"]
BLANK_VALUES += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#na"]
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}

# What instruments write in place of a reading. Digits in these are no damaged value, and none is ever a level.
_FAULT = (
    r"(?i)(?:e|err|error|fault|fail|failed|alarm)[-_:#. ]*\d+|err|error|fault|fail|failed|invalid|ovr|ovf|ofl|o\.?l\.?"
    r"|(?:ov|und)er\W?(?:range|flow|load)|[-+]?inf|#\D*|\*+|-?1[.,]#[a-z]+\d*"  # the last is 1.#QNAN, from Windows
)

# Numbers that stand for dates: what the column is called, the range of about 1950-2100, the unit and its origin.
_DATE_CODES = [
    ("date|datum|timestamp", 18_000, 73_000, "D", "1899-12-30"),
    ("date|datum|timestamp|epoch|unix|^time$", 3e8, 4e9, "s", "unix"),
    ("date|datum|timestamp|epoch|unix|^time$", 3e11, 4e12, "ms", "unix"),
]


@dataclass
class Spelling:
    """How one file writes its values. Each reading that the user should know of is added to ``notes``."""

    decimal: str | None = None
    """The decimal mark that the user named."""
    order: str | None = None
    """The order of day, month and year that the user named."""
    lone_marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark to assume where a column shows only "1.234" (key ".") or only "1,234" (key ",")."""
    typed: Collection[str] = ()
    """Columns that are known to have a decimal point."""
    notes: list[str] = field(default_factory=list)

    def read(self, cells: pd.Series, kind: str) -> pd.Series:
        """The cells as values of this kind.

        A word among them, such as a logger's ERR, is a blank, and is noted. Any other cell that is no such value is
        an error that names it: 3,5 among 1.5 and 2.5 is a measurement that its owner can put right.
        """
        if kind == "category":
            return words(cells)
        if kind == "number" and self.decimal != "," and (values := numbers.plain(cells)) is not None:
            return values
        text = filled(cells)
        if kind == "number":
            limits = numbers.split_limits(text)[1].to_numpy()
            refuse_cells(cells[text.index], limits, "is not a number but a limit, which only the y column may hold")
        return self._read(cells, text, kind)

    def read_censored(self, cells: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Numbers among which some are limits, and for each -1 if the value lies below it, +1 if above, or else 0."""
        if self.decimal != "," and (values := numbers.plain(cells)) is not None:
            return values, pd.Series(0, cells.index, np.int8)
        text, side = numbers.split_limits(filled(cells))
        values = self._read(cells, text, "number")
        for sign, where in ((-1, "below"), (1, "above")):
            if len(rows := side.index[side == sign]):
                self.notes.append(
                    f"In {cells.name}, censored, being known only to lie {where} a limit such as "
                    f"{cells[rows[0]].strip()}: {named_rows(rows)}."
                )
        return values, side.reindex(cells.index, fill_value=0).rename(None)

    def _read(self, cells: pd.Series, text: pd.Series, kind: str) -> pd.Series:
        """The values that ``text`` spells. It is the tidied form of those ``cells`` that are not blank."""
        stray = text[_is_word(text)] if kind != "boolean" else text.iloc[:0]
        # A column that is mostly of many different words was named by mistake.
        if len(stray) == len(text) or (len(stray) > len(text) / 2 and stray.nunique() > FEW_CODES):
            refuse_cells(cells[stray.index], np.ones(len(stray)), f"is not a {kind}")
        text = text.drop(stray.index) if len(stray) else text
        try:
            values = self._values(text, kind)
        except dates.Ambiguous as doubt:
            raise ValueError(f"Column {cells.name!r}, row {doubt.row}: {cells[doubt.row]!r} {doubt}.") from None
        refuse_cells(cells[text.index], values.isna().to_numpy(), f"is not a {kind}. Correct it or leave it blank")
        if len(stray):
            self.notes.append(f"In {cells.name}, taken as blank, being no {kind}: {_words_and_rows(stray)}.")
        if kind == "duration" and len(rows := _past_midnight(values)):
            self.notes.append(
                f"In {cells.name}, the clock starts again in {named_rows(rows)}. It was read as the time of day; "
                "to fit along the log instead, write the date with it."
            )
        return values.reindex(cells.index).rename(cells.name)

    def _values(self, text: pd.Series, kind: str) -> pd.Series:
        if kind == "number":
            return self._numbers(text)
        if kind == "boolean":
            return text.str.lower().map(BOOLEANS | {"1": True, "0": False}).astype("boolean")
        if kind == "duration":
            return dates.read_clocks(text)
        coded = _coded_dates(text)
        return dates.read_dates(text, self.order) if coded is None else coded

    def _numbers(self, text: pd.Series) -> pd.Series:
        readings = numbers.readings(text, None if text.name in self.typed else self.decimal)
        point, comma = (readings.get(mark) for mark in numbers.MARKS)
        if point is None or comma is None or point.count() != comma.count():
            return max(readings.values(), key=pd.Series.count)
        differ = (point != comma) & point.notna() & comma.notna()
        if not differ.any() or (text.name in self.typed and "." in text[differ.idxmax()]):
            return point
        row = differ.idxmax()
        shown = "," if "," in text[row] else "."
        if shown not in self.lone_marks:
            raise dates.Ambiguous(
                row, f"could be {point[row]:g} or {comma[row]:g}. Add --decimal point or --decimal comma"
            )
        values = readings[self.lone_marks[shown]]
        if (shown, self.lone_marks[shown]) != (".", "."):
            self.notes.append(f"In {text.name}, {text[row]} was read as {values[row]:g}; --decimal changes that.")
        return values


def kind_of(cells: pd.Series) -> str:
    """What most of the cells spell: number, date, duration, boolean or category."""
    if numbers.plain(cells) is not None:
        return "number"
    text = filled(sample(cells))
    text = sample(filled(cells)) if len(text) < FEW_CODES else text
    if text.empty:
        return "number"
    if text.str.lower().isin(BOOLEANS).all():
        return "boolean"
    word = _is_word(text)
    stray, rest = text[word], text[~word]
    values = max(numbers.readings(rest).values(), key=pd.Series.count)
    counts = {"date": dates.is_date(rest).sum(), "duration": dates.is_clock(rest).sum(), "number": values.count()}
    # The kinds are counted together, so that a mix of them is refused with its row and not taken for levels.
    valued = sum(counts.values())
    # A sensor may be down for most of a log, but it has few words to say so.
    interrupted = valued > len(rest) / 2 and stray.nunique() <= FEW_CODES < rest.nunique()
    if valued <= len(text) / 2 and not interrupted:
        return "category"
    kind = "date" if _coded_dates(rest) is not None else max(counts, key=counts.__getitem__)
    # Among a few whole numbers, other text that is repeated is a level, as in 0, 5, 10 and "control".
    others = pd.concat([rest[values.isna()], stray[~stray.str.fullmatch(_FAULT)]]).value_counts()
    codes = len(others) and others.min() > 1 and values.nunique() <= FEW_CODES and (values.dropna() % 1 == 0).all()
    return "category" if kind == "number" and codes else kind


def proven_mark(cells: pd.Series) -> str | None:
    """The decimal mark, if only one of the two makes numbers of all the cells that are not words."""
    text = numbers.split_limits(filled(sample(cells)))[0]
    word = _is_word(text)
    if word.mean() > 0.5:
        return None
    marks = [mark for mark, values in numbers.readings(text[~word]).items() if values.notna().all()]
    return marks[0] if len(marks) == 1 else None


def is_value(cells: pd.Series) -> pd.Series:
    """Whether each cell, on its own, is a number, a limit, a date or a time."""
    text = numbers.in_ascii(cells).str.strip()
    return numbers.is_number(numbers.split_limits(text)[0]) | dates.is_date(text) | dates.is_clock(text)


def filled(cells: pd.Series) -> pd.Series:
    """The cells that are not blank in any of the usual spellings, trimmed."""
    text = numbers.in_ascii(cells.dropna()).str.strip()
    return text[~text.str.lower().isin(BLANK_VALUES)]


def words(cells: pd.Series, blanks: list[str] = BLANK_WORDS) -> pd.Series:
    """The cells as trimmed text, with NaN for a blank."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype=numbers.TEXT).str.replace("[\\s\u00a0\u202f]+", " ", regex=True).str.strip()
    text = text.str.normalize("NFC")
    blank = text.str.lower().isin(blanks)
    # Among other short codes, NA is Namibia, North America or sodium.
    if text[~blank].str.fullmatch("[A-Z][A-Za-z]").any() and (text[~blank].str.len() <= 4).all():
        blank &= text.str.lower() != "na"
    return text.mask(blank).reindex(codes).set_axis(cells.index).rename(cells.name)


def sample(cells: pd.Series) -> pd.Series:
    """Cells from the whole length of the column."""
    return cells.iloc[:: 1 + len(cells) // SAMPLE_CELLS]


def listed(items: Collection[object]) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item) if isinstance(item, str) else str(item) for item in islice(items, LISTED))
    return shown + (f" and {len(items) - LISTED:,} more" if len(items) > LISTED else "")


def named_rows(rows: Collection[object]) -> str:
    return f"row{'s' * (len(rows) > 1)} {listed(rows)}"


def _is_word(text: pd.Series) -> pd.Series:
    """Whether each cell makes no attempt at a number, a date or a time: it has no digit, or is an error code."""
    return ~text.str.contains("[0-9]") | text.str.fullmatch(_FAULT)


def _words_and_rows(stray: pd.Series) -> str:
    distinct = stray.unique()
    parts = [f"{word[:40]!r} in {named_rows(stray.index[stray == word])}" for word in distinct[:LISTED]]
    if len(distinct) > LISTED:
        parts.append(f"other words in {named_rows(stray.index[~stray.isin(distinct[:LISTED])])}")
    return "; ".join(parts)


def _past_midnight(clocks: pd.Series) -> pd.Index:
    """The rows at which times that otherwise only advance go back by over half a day."""
    steps = clocks.diff()
    back = steps[steps < pd.Timedelta(0)]
    is_log = (back < -pd.Timedelta(hours=12)).all() and clocks.max() < pd.Timedelta(days=1)
    return back.index if is_log else back.index[:0]


def _coded_dates(text: pd.Series) -> pd.Series | None:
    """Dates written as 20240116, as a spreadsheet's day count or as Unix time, if that is what the column holds."""
    if text.empty or not text.str.fullmatch(r"\d{5,13}(?:\.\d+)?").all():
        return None
    if text.str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])").all():
        return pd.to_datetime(text, format="%Y%m%d", errors="coerce")
    values = text.astype(np.float64)
    for called, lowest, highest, unit, origin in _DATE_CODES:
        if re.search(called, str(text.name), re.IGNORECASE) and values.between(lowest, highest).all():
            return pd.to_datetime(values, unit=unit, origin=origin).dt.round("ms")
    return None
