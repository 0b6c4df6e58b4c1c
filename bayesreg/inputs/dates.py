"""Dates and times as people write them."""

import pandas as pd

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_M = r"\.?[Mm]\b"  # of AM or p.m.
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?(?:[T ,_].*)?|[-/](?:0[1-9]|1[0-2])|-?Q[1-4]|\d{4}[T ]\d{4}.*)"
_THREE_FIELDS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)((?:[T ,].*)?)$"
_NAMED_MONTH = (
    rf"(?i:(?:\d\d?(?:st|nd|rd|th)?\.?[- /]?{_MONTH}\.?,?[- /]?\d\d(?:\d\d)?(?:[T ,:].*)?"
    rf"|{_MONTH}\.?[- ]\d\d?(?:st|nd|rd|th)?,?[- ](?:.* )?\d{{4}}.*|{_MONTH}\.?(?:[- ]\d{{4}}|-\d\d)"
    rf"|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?(?:[T ,].*)?)?))"
)
_CLOCK = r"-?\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?|-?\d+ days?,? \+?\d+:\d\d:\d\d(?:\.\d+)?"
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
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
    text, shift = _without_am_pm(text.where(is_clock(text)).str.replace(r"(\d),(\d)", r"\1.\2", regex=True))
    return pd.to_timedelta(text.str.replace(r"^(-?\d+:\d\d)$", r"\1:00", regex=True), errors="coerce") + shift


def read_dates(text: pd.Series, order: str | None = None) -> pd.Series:
    """The cells as dates, with NaT for one that is none. Dates with several offsets from UTC are given in UTC.

    Each spelling is rewritten towards ISO 8601, which pandas reads a thousand times faster than a date of unknown form.
    """
    text = text.where(is_date(text)).str.replace(_WEEKDAY, "", regex=True)
    text, shift = _without_am_pm(text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True))
    text = _with_offsets(_year_first(_numbered_months(text), order))
    aware = text.str.contains(_OFFSET)
    if aware.any() and not aware[text.notna()].all():
        row = (~aware & text.notna()).idxmax()
        raise Ambiguous(row, "has no time zone, while other rows have one. Give every row a time zone, or none")
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    rest = text[dates.isna() & ~text.str.match(r"\d{4}[-/.]\d")].dropna()  # those are impossible, not unusual
    dates = dates.fillna(pd.to_datetime(rest, format="mixed", utc=True, errors="coerce").dt.as_unit("us")) + shift
    if not aware.any():
        return dates.dt.tz_localize(None)
    offsets = text[dates.notna()].str.replace(r"^.*\d ?(Z|[-+][\d:]+)$", r"\1", regex=True).unique()
    return dates.dt.tz_convert(pd.Timestamp(f"2000-01-01T00:00{offsets[0]}").tz) if len(offsets) == 1 else dates


def _without_am_pm(text: pd.Series) -> tuple[pd.Series, pd.Series | pd.Timedelta]:
    """The text without AM and PM, and the time that this takes from each cell."""
    if not text.str.contains(rf"\d ?[AaPp]{_M}").any():
        return text, pd.Timedelta(0, "s")
    time = r":\d\d(?::[\d.]+)? ?"
    afternoon = text.str.contains(rf"(?:^|[ T])(?:0?\d|1[0-2]){time}[Pp]{_M}")
    twelve = text.str.contains(rf"(?:^|[ T])12{time}[AaPp]{_M}")
    shift = pd.to_timedelta(12 * (afternoon.astype(int) - twelve.astype(int)), unit="h")
    return text.str.replace(rf"({time[:-2]}) ?[AaPp]{_M}\.?", r"\1", regex=True), shift


def _numbered_months(text: pd.Series) -> pd.Series:
    """Rewrite 5 Jan 2024, January 5th, 2024 and a spreadsheet's Jan-24 as 2024-01-5 and 2024-01-1."""
    if not text.str.contains(f"(?i){_MONTH}|Q").any():
        return text
    for quarter in range(1, 5):
        text = text.str.replace(f"-?Q{quarter}$", f"-{3 * quarter - 2:02}", regex=True)
    month, day, rest = rf"({_MONTH})\.?", r"(\d\d?)(?:st|nd|rd|th)?\.?", r"(?:(?:, | at |[ T:,])(.*))?$"
    for form, fields in [
        (rf"{day}[- /]?{month},?[- /]?(\d{{4}}|\d\d){rest}", r"\3-\2-\1 \4"),
        (rf"{month}[- ]{day},?[- ](\d{{4}}){rest}", r"\3-\1-\2 \4"),
        (rf"{month}[- ](\d{{4}}|\d\d)$", r"\2-\1-1"),
    ]:
        text = text.str.replace(f"(?i)^{form}", fields, regex=True)
    text = text.mask(text.str.match(r"\d\d-[A-Za-z]+-"), _with_century(text)).str.rstrip()
    for number, name in enumerate(_MONTHS, 1):
        text = text.str.replace(rf"(?i)^(\d{{4}})[- ]{name}[a-z]*", rf"\1-{number:02}", regex=True)
    return text


def _year_first(text: pd.Series, order: str | None) -> pd.Series:
    """Rewrite 16/01/2024 and its like as 2024-01-16."""
    short = text[text.str.fullmatch(_THREE_FIELDS)]
    if short.empty:
        return text
    first, second, third, time = (short.str.replace(_THREE_FIELDS, rf"\{n}", regex=True) for n in (1, 2, 3, 4))
    order = order or _order(short, *(field.astype("int64[pyarrow]") for field in (first, second, third)))
    fields = dict(zip(order, (first, second, third), strict=True))
    year = fields["y"].str.zfill(2)
    year = year.mask(year.str.len() == 2, _with_century(year))
    dates = year + "-" + fields["m"] + "-" + fields["d"] + time.str.lstrip(",")
    return text.mask(text.index.isin(short.index), dates)


def _with_century(text: pd.Series) -> pd.Series:
    return ("20" + text).mask(text >= str(CENTURY_PIVOT), "19" + text)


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
