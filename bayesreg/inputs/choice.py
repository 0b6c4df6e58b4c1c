"""Which of a file's columns serve as inputs when the user names none."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesreg.inputs import cells
from bayesreg.inputs.encoding import MAX_CODES, MAX_LEVELS
from bayesreg.inputs.files import Sheet
from bayesreg.inputs.numbers import TEXT, plain

MOST_BLANK = 0.2  # where a blank input costs its whole row, a column with more blanks takes more than it gives
MOST_BLANK_COMPACT = 0.8  # where it does not, a column with more is a remark on a few rows, perhaps the bad ones
ROWS_PER_LEVEL = 3  # with fewer, a bad row would be explained by its own level
PROSE_WORDS = 4  # a level's name is seldom longer than this

_IDENTIFIER = re.compile(
    r"(?:.* )?(?:id|uid|uuid|guid|key|index|idx|code|serial|zip|no|nr|#)|id .*|row ?(?:names?|number|num)?|obs"
    r"|(?:serial|sample|record|order|case|id) (?:number|num)|unnamed \d+|column \d+"
)
_GROUP = re.compile(
    r"(?:.* )?id|subject|patient|participant|animal|herd|site|plot|block|region|group|firm|store|lab|operator|machine"
)
_AMBIGUOUS_NAMES = re.compile(r".* (?:index|no)|no")  # a refractive index and nitric oxide are measurements
_REMARK = re.compile(
    r"(?:.* )?(?:notes?|comments?|remarks?|description)|(?:is )?(?:outlier|anomaly|bad|suspect|flag|label|known)"
)
_ERROR_BAR = r"(?:sigma|sd|std|stdev|se|stderr|err|error|unc|uncertainty)"
_RESULT = re.compile(r"(fitted|lower|upper|residual|outlier|used|fault|cleaned|outside range)( proba.*)?( \d+)?")


@dataclass
class Choice:
    """The inputs, and for each other column the reason that it is none."""

    inputs: dict[str, pd.Series] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def choose_inputs(sheet: Sheet, y: pd.Series, taken: Collection[str], compact: bool = True) -> Choice:
    """Take every column but those ``taken``, identifiers, free text, and any that would hide the bad rows.

    A ``compact`` model, such as the default, takes blank inputs and categories with many levels.
    """
    choice, harmful = Choice(), {}
    is_result = "outlier_proba" in sheet.data
    for name in (name for name in sheet.data.columns if name not in taken):
        if is_result and _RESULT.fullmatch(_in_words(name)):
            choice.left_out[name] = "it is an earlier result"
            continue
        values = _as_input(sheet, name, str(y.name), MAX_CODES if compact else MAX_LEVELS)
        if isinstance(values, str):
            choice.left_out[name] = values
        else:
            choice.inputs[name] = values
    for name, values in choice.inputs.items():
        if (blank := values[y.notna()].isna().mean()) > (MOST_BLANK_COMPACT if compact else MOST_BLANK):
            harmful[name] = f"it is blank in {blank:.0%} of the rows"
        elif _is_copy(values, y):
            harmful[name] = f"it repeats {y.name}"
    if len(harmful) < len(choice.inputs):
        choice.inputs = {name: values for name, values in choice.inputs.items() if name not in harmful}
        choice.left_out |= harmful
    return choice


def named_inputs(sheet: Sheet, names: Collection[str], compact: bool = True) -> dict[str, pd.Series]:
    """The values of the inputs that the user named. Beside other inputs, numbers may be the names of groups."""
    most = MAX_CODES if compact else MAX_LEVELS
    return {name: _groups(sheet, name, most) if len(names) > 1 else sheet.values(name) for name in names}


def choose_label(sheet: Sheet, taken: Collection[str]) -> str | None:
    """The first column, of those not ``taken``, that has a name or a code of its own for each row."""
    for name in (name for name in sheet.data.columns if name not in taken and not sheet.is_opaque(name)):
        text, called = cells.words(cells.sample(sheet.data[name]).astype(TEXT), blanks=[""]), _in_words(name)
        if text.hasnans or not text.is_unique or _REMARK.fullmatch(called) or _is_prose(text):
            continue
        # Numbers in a column without a name only count the rows, and the file's own count is the more useful.
        kind, unnamed = sheet.kind(name), "(column " in name
        coded = kind == "number" and not unnamed and (_is_code(called, text) or _is_zero_padded(text))
        if (coded or kind == "category") and (own := sheet.labels(name)).is_unique and not own.hasnans:
            return name
    return None


def _groups(sheet: Sheet, name: str, most_levels: int) -> pd.Series:
    """The column's values, as a category if they are whole numbers that recur under a name such as subject."""
    values = sheet.values(name)
    if values.dtype.kind not in "fiu" or not _GROUP.fullmatch(_in_words(name)) or (values % 1 > 0).any():
        return values
    if values.nunique() > min(most_levels, values.count() / ROWS_PER_LEVEL):
        return values
    sheet.spelling.notes.append(f"The numbers in {name} were taken for the names of groups, because of its heading.")
    return sheet.labels(name).str.removesuffix(".0").where(values.notna()).astype("category")


def _as_input(sheet: Sheet, name: str, y_name: str, most_levels: int) -> pd.Series | str:
    """The column's values, or the reason to leave it out."""
    column, called = sheet.data[name], _in_words(name)
    if sheet.is_opaque(name):
        return "it holds lists or bytes"
    sample, kind = cells.sample(column).astype(TEXT), sheet.kind(name)
    measured = kind == "number" and not _IDENTIFIER.fullmatch(called) and plain(sample) is not None
    text = sample if measured else cells.words(sample).dropna()
    if column.nunique() < 2 or not measured and cells.filled(column.astype(TEXT) if text.empty else text).empty:
        return "it never varies"
    if _REMARK.fullmatch(called):
        return "it holds remarks"
    y_called = re.escape(_in_words(y_name))
    if re.fullmatch(f"(?:{y_called} ?)?{_ERROR_BAR}|{_ERROR_BAR} ?{y_called}", called) and kind == "number":
        return "it looks like error bars, which --sigma takes"
    coded = kind == "number" and not measured and (_is_code(called, text) or _is_zero_padded(text))
    try:
        values = sheet.values(name, "category") if coded else _groups(sheet, name, most_levels)
    except ValueError as refusal:
        raise ValueError(f"{refusal} To do without this column, name the inputs with --x.") from None
    distinct = values.nunique()
    if distinct < 2:
        return "it never varies"
    if (coded or kind == "category") and distinct > min(most_levels, values.count() / ROWS_PER_LEVEL):
        if _is_prose(text):
            return "it is free text"
        return "it identifies rows" if distinct > values.count() / 2 else f"it has too many levels ({distinct:,})"
    return values


def _is_prose(text: pd.Series) -> bool:
    return text.str.count(" ").mean() + 1 > PROSE_WORDS


def _is_code(called: str, text: pd.Series) -> bool:
    """Whether a column of numbers has an identifier's name and no fractions."""
    if not _IDENTIFIER.fullmatch(called) or text.str.contains(r"[.,]\d*[1-9]").any():
        return False
    return text.is_unique or not _AMBIGUOUS_NAMES.fullmatch(called)


def _is_zero_padded(text: pd.Series) -> bool:
    return text.str.fullmatch(r"0\d{3,}").any() and text.str.len().nunique() == 1


def _is_copy(values: pd.Series, y: pd.Series) -> bool:
    """Whether this is y again, perhaps in other units: its errors would then explain y's."""
    if values.dtype.kind not in "fiu":
        return False
    with np.errstate(all="ignore"):
        return bool(abs(values.astype(float).corr(y.astype(float), min_periods=3)) > 1 - 1e-9)


def _in_words(name: str) -> str:
    """sensorID, Sensor_Id and sensor.id as "sensor id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
