"""Numbers, dates and labels as a reader wants to see them."""

import datetime
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.reports.flags import CERTAIN

MAX_LABEL = 80  # characters; a longer label is free text, and would let one cell swell the page
SIDES = {-1: "< ", 0: "", 1: "> "}  # before a censored row's limit
UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def shortened(text: object, limit: int = MAX_LABEL) -> str:
    """One line of printable text. A long one loses its middle, since labels often differ only at the end."""
    line = str(text)
    if len(line) > limit:
        line = f"{line[: limit * 2 // 3]}…{line[-(limit // 3) + 1 :]}"
    return UNPRINTABLE.sub(" ", line)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], total: int | None = None) -> str:
    """ "a, b and c", or "a, b and 5 more" if there is a larger ``total``."""
    words = [*items, f"{total - len(items):,} more"] if total and total > len(items) else list(items)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(proba: float) -> str:
    """A probability, never rounded to certainty."""
    if math.isnan(proba):
        return "–"
    if proba >= CERTAIN:
        return f">{CERTAIN:.1%}"
    return "<1%" if proba < 0.01 else f"{proba:.1%}" if proba > 0.99 else f"{proba:.0%}"


def about(count: float) -> str:
    """An expected number of rows."""
    return "less than 0.1" if count < 0.1 else f"about {count:.1f}" if count < 10 else f"about {count:,.0f}"


def measured(number: float, resolution: float, sign: str = "") -> str:
    """A number, with the digits that matter where differences of about ``resolution`` do."""
    if not math.isfinite(number):
        return "–"
    if not 0 < resolution < math.inf:
        resolution = abs(number) / 100 or 1.0
    decimals = max(0, 1 - math.floor(math.log10(resolution)))
    if decimals > 8 or abs(number) >= 1e13:
        digits = min(15, max(2, math.ceil(math.log10(abs(number) / resolution + 1)) + 1))
        return f"{number:{sign}.{digits}g}".replace("-", "−")
    return f"{number:{sign}z,.{decimals}f}".replace("-", "−")


def exact(number: float, digits: int = 12) -> str:
    """A recorded value, with all its digits."""
    return f"{number:z,.{digits}g}".replace("-", "−")


def labels(values: Iterable[Any]) -> list[str]:
    """Row labels or input values, as they would be typed. The time of day is left out if it is midnight in all."""
    values = list(values)
    moments = [value for value in values if isinstance(value, datetime.datetime) and value is not pd.NaT]
    timed = any(moment.time() != datetime.time() for moment in moments)
    precision = "auto" if any(moment.second or moment.microsecond for moment in moments) else "minutes"

    def label(value: Any) -> str:
        if isinstance(value, tuple):
            return " / ".join(labels(value))
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return "(blank)"
        if isinstance(value, datetime.datetime):
            return value.isoformat(" ", precision) if timed else value.date().isoformat()
        if isinstance(value, float | np.floating):
            return f"{value:.0f}" if float(value).is_integer() and abs(float(value)) < 1e16 else f"{value:.7g}"
        return str(value)

    return [shortened(label(value)) for value in values]
