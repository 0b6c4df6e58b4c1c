import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesreg.inputs.cells import Spelling, kind_of, words
from bayesreg.inputs.numbers import TEXT


def column(cells, name="a"):
    return pd.Series(cells, range(2, len(cells) + 2), dtype=TEXT, name=name)


def read(cells, name="a", **options):
    cells = column(cells, name)
    return Spelling(**options).read(cells, kind_of(cells))


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["1.5", " +2 ", "-3e2", ".5", "5."], [1.5, 2, -300, 0.5, 5]),
        (["1,5", "1.234,5", "2", "1,5E+03"], [1.5, 1234.5, 2, 1500]),
        (["1,234.5", "12,34,567", "1'000", "1\u202f000"], [1234.5, 1234567, 1000, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["(2.5)", "2.5-", "\u22122.5", "１２.５"], [-2.5, -2.5, -2.5, 12.5]),
        (["1.5", "٣", "١٢٫٥", "۴۲", "१२.५", "𝟓"], [1.5, 3, 12.5, 42, 12.5, 5]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["5%", "7.5 %"], [5, 7.5]),
        (["5 °C", "-7.5 °C"], [5, -7.5]),
        (["1", "", "NA", "n/a", "-", "#DIV/0!", "NULL", "NaN"], [1] + [np.nan] * 7),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(read(cells), expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouped_amounts_are_read_back(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert list(read(cells)) == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["16/01/2024", "5/2/2024"], ["2024-01-16", "2024-02-05"]),
        (["1/16/24 1:05 PM", "2/5/24 12:05 AM"], ["2024-01-16 13:05", "2024-02-05 00:05"]),
        (["01.02.2024", "03.04.2024 7:30"], ["2024-02-01", "2024-04-03 07:30"]),
        (["2024/1/5", "2024.02.03", "2024-03", "2024Q3"], ["2024-01-05", "2024-02-03", "2024-03-01", "2024-07-01"]),
        (["5 Jan 2024", "March 3rd, 2024", "Mon, 08-Apr-24"], ["2024-01-05", "2024-03-03", "2024-04-08"]),
        (["Jan 5, 2024, 1:05 p.m.", "05JAN2024:07:30:00"], ["2024-01-05 13:05", "2024-01-05 07:30"]),
        (["Fri Jan 5 07:30:00 2024", "31-Dec-99", "2024-Sep-05"], ["2024-01-05 07:30", "1999-12-31", "2024-09-05"]),
        (["Jan-24", "Feb-24", "Mar 2024"], ["2024-01-01", "2024-02-01", "2024-03-01"]),
        (["20240105", "20241231"], ["2024-01-05", "2024-12-31"]),
        (["2024-03-31 01:00+01:00", "2024-03-31 03:00+0200"], ["2024-03-31 00:00Z", "2024-03-31 01:00Z"]),
        (["2024-03-31 01:00 CET", "2024-03-31 03:00 CEST"], ["2024-03-31 00:00Z", "2024-03-31 01:00Z"]),
        (["5 Jan 2024 12:00 GMT+2", "6 Jan 2024 12:00 UTC"], ["2024-01-05 10:00Z", "2024-01-06 12:00Z"]),
        (["2024-01-05T12:00:00,5+05:30"], ["2024-01-05 06:30:00.5Z"]),
    ],
)
def test_dates(cells, expected):
    assert list(read(cells)) == [pd.Timestamp(date) for date in expected]


def test_coded_dates_need_a_name_that_says_so():
    assert list(read(["45296", "45296.5"], "Date")) == list(pd.date_range("2024-01-05", periods=2, freq="12h"))
    assert read(["1704412800"], "timestamp").iloc[0] == pd.Timestamp("2024-01-05")
    assert list(read(["45296", "45297"], "price")) == [45296, 45297]


def test_clocks_and_booleans():
    hours = read(["0:30", "12:15 AM", "12:00 PM", "1:30:00 pm", "25:00:00"]) / pd.Timedelta("1h")
    assert list(hours) == [0.5, 0.25, 12, 13.5, 25]
    assert list(read(["TRUE", "false", "Yes"])) == [True, False, True]


@pytest.mark.parametrize(
    "cells, message",
    [
        (["1.5", "2.5", "3.5?"], "row 4: '3.5\\?' is not a number"),
        (["1.5", "2.5", "ca. 3"], "row 4: 'ca. 3' is not a number"),
        (["Jan 2024", "Feb 2024", "Mär 2024"], "row 4: 'Mär 2024' is not a date"),
        (["1.5", "2.5", "٣x"], "row 4: '٣x' is not a number"),
        (["23:00", "23:30", "1900-01-01", "1900-01-01 00:30"], "row 2: '23:00' is not a date"),
        (["1.2", "3.4", "01-May-24", "02-Mar-24"], "row 2: '1.2' is not a date"),
        (["2024-01-05", "2024-01-06", "Feb 30, 2024"], "row 4: 'Feb 30, 2024' is not a date"),
        (["1.5", "2.5", "<0.1"], "row 4: '<0.1' is not a number but a limit, which only the y column"),
        (["1.5", "2.5", "3,5"], "row 4: '3,5' is not a number"),
        (["1.5", "2.5", "10²"], "row 4: '10²' is not a number"),
        (["1 kg", "2 kg", "300 g"], "row 4: '300 g' is not a number"),
        (["1", "2", "5%"], "row 4: '5%' is not a number"),
        (["1,234", "900"], "row 2: '1,234' could be 1234 or 1.234.*--decimal"),
        (["01/01/2024", "01/02/2024"], "row 3.*--dates dmy or --dates mdy"),
        (["24-01-05", "24-01-16"], "begin or end with the year"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4.*another order"),
        (["2024-01-05", "2024-02-30"], "row 3: '2024-02-30' is not a date"),
        (["2024-01-05", "2024-13-01"], "row 3: '2024-13-01' is not a date"),
        (["2024-01-05 10:00Z", "2024-01-05 11:00"], "row 3.*no time zone"),
        (["2024-01-05 10:00 CST", "2024-07-05 11:00 CDT"], "time zone unclearly"),
    ],
)
def test_what_is_unclear_names_its_row_and_remedy(cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)


def test_options_settle_what_is_ambiguous():
    assert [read(["1,234"], decimal=mark).iloc[0] for mark in ".,"] == [1234, 1.234]
    assert [read(["01/02/03"], order=order).iloc[0] for order in ("dmy", "mdy", "ymd")] == list(
        pd.to_datetime(["2003-02-01", "2003-01-02", "2001-02-03"])
    )
    with pytest.raises(ValueError, match="'16/01/2024' is not a date"):
        read(["16/01/2024"], order="mdy")


def test_words_keep_levels_that_look_like_blanks():
    assert list(words(column(["NA", "EU", "None"]))) == ["NA", "EU", "None"]
    assert list(words(column(["NA", " Zu\u0308rich\u00a0Ost ", ""])).fillna("?")) == ["?", "Zürich Ost", "?"]
    assert kind_of(column(["1", "2", "3+", "1", "2", "3+"])) == "category"


@pytest.mark.parametrize("word", ["ERR", "OVR", "Err:502", "E01", "****", "+++", "-inf", "1.#QNAN", "<LOD", "故障"])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", "3.5"],
        ["1,5", "1.234,5", "3"],
        ["5 kg", "6 kg", "7 kg"],
        ["20240105", "20240106", "20240107"],
        ["16/01/2024", "17/01/2024", "01/02/2024"],
        ["10:00", "11:00", "12:30"],
    ],
    ids=lambda cells: cells[0],
)
def test_a_word_among_values_is_a_blank_that_is_listed(cells, word):
    spelling, spoiled = Spelling(), column([word, *cells])
    pd.testing.assert_series_equal(spelling.read(spoiled, kind_of(spoiled)), read(["", *cells]))
    assert f"{word!r} in row 2" in spelling.notes[0]


def test_a_sensor_that_is_mostly_down_or_has_few_settings_still_gives_numbers():
    assert read(["ERR", "OVR"] * 20 + [f"{n}.5" for n in range(12)]).sum() == 72
    assert read(["1", "2", "3", "ERR"] * 3).sum() == 18
    assert kind_of(column(["0", "5", "10", "control"] * 3)) == "category"
    assert kind_of(column(["<5", "5-10", ">10"] * 3)) == "category"


@pytest.mark.parametrize("cells", [["low", "high"], [f"S{letter}" for letter in "abcdefghijklm"] + ["7"]])
def test_a_column_of_words_is_not_taken_for_blank_numbers(cells):
    with pytest.raises(ValueError, match="row 2: .* is not a number"):
        Spelling().read(column(cells), "number")


@pytest.mark.parametrize(
    "cells, noted", [(["23:00", "23:30", "0:00", "0:30"], True), (["23:00", "1:00", "9:00", "8:00"], False)]
)
def test_a_clock_that_passes_midnight_is_noted(cells, noted):
    spelling = Spelling()
    spelling.read(column(cells), "duration")
    assert any("starts again in row 4" in note for note in spelling.notes) == noted


@pytest.mark.parametrize(
    "cells, values, sides",
    [
        (["<0.1", "0.5", "> 100", "", "ERR"], [0.1, 0.5, 100, np.nan, np.nan], [-1, 0, 1, 0, 0]),
        (["≤0.1", "≥ 5", "<=2", ">= 3", "＜４", " <\u00a0.5 "], [0.1, 5, 2, 3, 4, 0.5], [-1, 1, -1, 1, -1, -1]),
        (["<0,05", "1.234,5", ">2.000"], [0.05, 1234.5, 2000], [-1, 0, 1]),
        (["<-20", "< −1e-3", "-5"], [-20, -0.001, -5], [-1, -1, 0]),
        (["<0.1 mg/L", "2.5 mg/L"], [0.1, 2.5], [-1, 0]),
        (["<1%", ">99%", "50%"], [1, 99, 50], [-1, 1, 0]),
        (["<$5", "$7.50"], [5, 7.5], [-1, 0]),
        (["<LOD", "2"], [np.nan, 2], [0, 0]),
        (["1.5", "2.5"], [1.5, 2.5], [0, 0]),
    ],
)
def test_limits_give_their_number_and_side(cells, values, sides):
    np.testing.assert_array_equal(Spelling().read_censored(column(cells)), [values, sides])


@pytest.mark.parametrize("cell", ["<0.1x", "<1-2", "<0,1"])
def test_an_unclear_limit_is_refused_as_it_was_written(cell):
    with pytest.raises(ValueError, match=f"row 4: '{cell}' is not a number"):
        Spelling().read_censored(column(["1.5", "2.5", cell]))
