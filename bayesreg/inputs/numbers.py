"""Numbers as people write them: either decimal mark, thousands separators, accountants' signs, currencies, units."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
MARKS = (".", ",")

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_BARE = rf"[-+]?(?:\d+\.?\d*|\.\d+){_EXPONENT}"
_CURRENCY = "[$€£¥₹]"
_BELOW, _ABOVE = "<=?|=<|[≤≦⩽]", ">=?|=>|[≥≧⩾]"
_NUMERAL = rf"[-+(]?{_CURRENCY}? ?[-+]?[.,]?\d"  # how any number begins
_UNIT = r"(?: ?[%‰°]| ?[A-Za-zµμΩ℃℉])[^ ]*$"


def _spelling(mark: str, other: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{other}]\d{{3}})+|(?:[ ']\d{{3}})+|(?:[{other}]\d\d)+[{other}]\d{{3}})"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}

# Not NFKC, which would turn 10² into 102.
_TO_ASCII = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | {digit: str(int(digit)) for digit in filter(str.isdecimal, map(chr, range(0x80, 0x20000)))}
    | {"\u066b": ".", "\u066c": "'"}  # Arabic's decimal and thousands marks
    | dict.fromkeys("\u2212\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | {"\u2019": "'"}
)


def in_ascii(text: pd.Series) -> pd.Series:
    """The digits of any script, typographic dashes and fixed spaces as their plain forms."""
    odd = text.str.contains(r"[^\x00-\x7f]")
    return text.mask(odd, text[odd].str.translate(_TO_ASCII)) if odd.any() else text


def plain(cells: pd.Series) -> pd.Series | None:
    """The cells as floats if they are as a program writes them, and can be no date, code or grouped thousands.

    Most columns are, and this spares them the dozens of passes that other spellings need.
    """
    text = pa.array(cells, pa.large_string())

    def found(pattern: str) -> pa.Array:
        return pc.match_substring_regex(text, pattern)

    if not pc.all(found(rf"^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?{_EXPONENT})?$")).as_py():
        return None
    grouped = pc.any(found(r"\.")).as_py() and not pc.any(found(r"\.(?:\d\d?|\d{4,})$|^-?0\.")).as_py()
    if grouped or not pc.any(found(r"^-|^\d{1,3}(?:\.|$)")).as_py():
        return None
    values = pc.cast(pc.replace_substring_regex(text, "^$", "nan"), pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), cells.index, name=cells.name)


def readings(text: pd.Series, decimal: str | None = None) -> dict[str, pd.Series]:
    """For each possible decimal mark, the cells as floats, with NaN for one that is no number under that mark."""
    if not text.str.fullmatch(_BARE).all():
        text = _undressed(text)
    elif decimal != "," and text.str.contains(r"\.(?:\d{0,2}|\d{4,})$").any():
        return {".": _floats(text)}  # the common case, quickly
    return {mark: _read(text, mark) for mark in decimal or MARKS}


def is_number(text: pd.Series) -> pd.Series:
    """Whether each cell, on its own, is a number in some spelling."""
    return _unsigned(in_ascii(text)).str.fullmatch(f"(?:{_SPELLINGS['.']}|{_SPELLINGS[',']})(?: ?%)?")


def split_limits(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells without the sign of a limit, and that sign: -1 for <0.1, +1 for >100, and 0 for any other cell."""
    below, above = (text.str.match(f"(?:{sign}) *{_NUMERAL}") for sign in (_BELOW, _ABOVE))
    side = above.astype(np.int8) - below.astype(np.int8)
    if side.any():
        text = text.mask(side != 0, text.str.replace(f"^(?:{_BELOW}|{_ABOVE}) *", "", regex=True))
    return text, side


def _unsigned(text: pd.Series) -> pd.Series:
    """Without currency signs, and with (2.5) and 2.5- as -2.5."""
    text = text.str.replace(f" ?{_CURRENCY} ?", "", regex=True)
    negative = text.str.fullmatch(r"\([\d.,].*\)|[\d.,][^-]*-")
    return text.mask(negative, "-" + text.str.strip("()-")) if negative.any() else text


def _undressed(text: pd.Series) -> pd.Series:
    """Without a unit that most cells share. A cell with another unit, or with none, is then no number."""
    text = _unsigned(text)
    sample = text.iloc[:1000]
    units = sample[~is_number(sample.str.replace("%", "x"))].str.extract(rf"^[-+]?[\d.,' ]*\d({_UNIT})")[0]
    counts = units.str.strip().value_counts()
    if counts.empty or counts.iloc[0] <= len(sample) / 2:
        return text
    return text.str.removesuffix(counts.index[0]).str.rstrip().where(text.str.endswith(counts.index[0]), "")


def _read(text: pd.Series, mark: str) -> pd.Series:
    digits = text.where(text.str.fullmatch(_SPELLINGS[mark])).str.replace(f"[^-+0-9eE{mark}]", "", regex=True)
    return _floats(digits.str.replace(mark, "."))


def _floats(text: pd.Series) -> pd.Series:
    return pd.Series(text.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan), text.index)
