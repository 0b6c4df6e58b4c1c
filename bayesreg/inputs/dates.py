"""Dates and times as people write them."""

import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

ORDERS = ("dmy", "mdy", "ymd")

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?(?:[T ,_].*)?|[-/](?:0[1-9]|1[0-2])|-?Q[1-4]|\d{4}[T ]\d{4}.*)"
_THREE_FIELDS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)((?:[T ,].*)?)$"
_NAMED_MONTH = (
    rf"(?i:(?:\d\d?(?:st|nd|rd|th)?\.?[- /]?{_MONTH}\.?,?[- /]?\d\d(?:\d\d)?(?:[T ,:].*)?"
    rf"|{_MONTH}\.?[- ]\d\d?(?:st|nd|rd|th)?,?[- ](?:.* )?\d{{4}}.*|{_MONTH}\.?(?:[- ]\d{{4}}|-\d\d)"
    rf"|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?(?:[T ,].*)?)?))"
)
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?|-?\d+ days?,? \+?\d+:\d\d:\d\d(?:\.\d+)?"
_OFFSET = r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_ZONE_NAME = r" (?:[A-Z]{2,4}T|MSK|[A-Z][a-z]+/[A-Za-z_/]+)$"
# Hours east of UTC. Names that mean different things in different countries (CST, IST) are not here.
_ZONES = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "NZST": 12, "NZDT": 13}
CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, and 69 is 1969


class Ambiguous(ValueError):
    """The cell in ``row`` can be read in two ways."""

    def __init__(self, row: object, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def is_date(text: pd.Series) -> pd.Series:
    """Whether each cell has the shape of a date. It may still be an impossible one."""
    shapes = f"(?:{_YEAR_FIRST}|{_THREE_FIELDS[1:-1]}|{_NAMED_MONTH})"
    return text.str.replace(_WEEKDAY, "", regex=True).str.fullmatch(shapes)


def is_clock(text: pd.Series) -> pd.Series:
    """Whether each cell is a time of day or a duration."""
    return text.str.fullmatch(f"(?:{_CLOCK})")


def read_clocks(text: pd.Series) -> pd.Series:
    """Times of day, as durations since midnight, and durations. Two fields are hours and minutes."""
    text = text.where(is_clock(text)).str.lower().str.replace(r"(\d),(\d)", r"\1.\2", regex=True)
    half_days = text.str.endswith("pm").astype(int) - text.str.fullmatch("12:.*m").astype(int)
    text = text.str.replace(" ?[ap]m$", "", regex=True).str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(text, errors="coerce") + pd.to_timedelta(12 * half_days, unit="h")


def read_dates(text: pd.Series, order: str | None = None) -> pd.Series:
    """The cells as dates, with NaT for one that is none. Dates with several offsets from UTC are given in UTC."""
    text = text.where(is_date(text)).str.replace(_WEEKDAY, "", regex=True)
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    text = _with_offsets(_year_first(text, order))
    month_and_year = text.str.fullmatch(r"[A-Za-z]+-\d\d")  # a spreadsheet's Jan-24
    if month_and_year.any():
        text = text.mask(month_and_year, "1-" + text)
    aware = text.str.contains(_OFFSET)
    if aware.any() and not aware[text.notna()].all():
        row = (~aware & text.notna()).idxmax()
        raise Ambiguous(row, "has no time zone, while other rows have one. Give every row a time zone, or none")
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    with warnings.catch_warnings(action="ignore"):  # pandas' advice on formats, which is followed here
        rest = text[dates.isna()].dropna()
        # One format for all is a hundred times faster than a guess for each cell.
        for form in (guess_datetime_format(rest.iloc[0]) or "mixed", "mixed") if len(rest) else ():
            found = pd.to_datetime(rest, format=form, utc=True, errors="coerce").dt.as_unit("us")
            dates, rest = dates.fillna(found), rest[found.isna()]
    if not aware.any():
        return dates.dt.tz_localize(None)
    offsets = text[dates.notna()].str.replace(r"^.*[\dMm] ?(Z|[-+][\d:]+)$", r"\1", regex=True).unique()
    return dates.dt.tz_convert(pd.Timestamp(f"2000-01-01T00:00{offsets[0]}").tz) if len(offsets) == 1 else dates


def _year_first(text: pd.Series, order: str | None) -> pd.Series:
    """Rewrite 16/01/2024 and its like as 2024-01-16."""
    short = text[text.str.fullmatch(_THREE_FIELDS)]
    if short.empty:
        return text
    first, second, third, time = (short.str.replace(_THREE_FIELDS, rf"\{n}", regex=True) for n in (1, 2, 3, 4))
    order = order or _order(short, *(field.astype("int64[pyarrow]") for field in (first, second, third)))
    fields = dict(zip(order, (first, second, third), strict=True))
    year = fields["y"].str.zfill(2)
    year = year.mask(year.str.len() == 2, ("20" + year).mask(year >= str(CENTURY_PIVOT), "19" + year))
    month = fields["m"].str.zfill(2)
    dates = year + "-" + month + "-" + fields["d"].str.zfill(2) + time.str.lstrip(",")
    # Given a thirteenth month, a lenient parser would swap it with the day.
    return text.mask(text.index.isin(short.index), dates.where(month <= "12"))


def _order(text: pd.Series, first: pd.Series, second: pd.Series, third: pd.Series) -> str:
    """The order of day, month and year that the column itself proves."""
    if first.max() > 31 and third.max() <= 31:
        return "ymd"
    if third.max() <= 31 and second.max() <= 12 and third.nunique() > first.nunique():
        raise Ambiguous(text.index[0], "could begin or end with the year. Add --dates dmy, mdy or ymd")
    day_first, month_first = first > 12, second > 12
    if day_first.any() and month_first.any():
        rarer, usual = sorted((day_first, month_first), key=lambda proof: proof.sum())
        raise Ambiguous(rarer.idxmax(), f"has day and month in another order than {text[usual.idxmax()]!r}. Correct it")
    if month_first.any():
        return "mdy"
    # Where dates are written with points, the day comes first.
    if day_first.any() or (first == second).all() or text.str.match(r"\d+\.").all():
        return "dmy"
    raise Ambiguous((first != second).idxmax(), "could have the day or the month first. Add --dates dmy or --dates mdy")


def _with_offsets(text: pd.Series) -> pd.Series:
    """Turn names of zones into offsets. A name that all rows share shifts them alike, and may be dropped."""
    # To dateutil, GMT+2 is two hours west of Greenwich; to people it is east.
    text = text.str.replace(r"(UTC|GMT)\+(\d)$", r"+0\2", regex=True).str.replace(
        r"(UTC|GMT)-(\d)$", r"-0\2", regex=True
    )
    text = text.str.replace(r" ?(?:UTC|GMT)([-+])", r"\1", regex=True).str.replace(" ?(?:UTC|GMT)$", "Z", regex=True)
    named = text[text.str.contains(_ZONE_NAME)]
    if named.empty:
        return text
    names = named.str.replace("^.* ", "", regex=True)
    if len(named) == text.count() and names.nunique() == 1 and names.iloc[0] not in _ZONES:
        return text.str.replace(_ZONE_NAME, "", regex=True)
    for name in names.unique():
        if name not in _ZONES:
            raise Ambiguous((names == name).idxmax(), "names its time zone unclearly. Write an offset, such as +02:00")
        text = text.str.replace(f" {name}$", f"{_ZONES[name]:+03}:00", regex=True)
    return text
