import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from bayesreg.inputs.files import read_file

TABLE = [["x", "y"], [1, 10], [2, 20], [3, 30]]
OLD = [["x", "y"], [1, -1], [2, -2], [3, -3]]


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def opened(tmp_path):
    def open_(book, **options):
        book.active = len(book.sheetnames) - 1
        book.save(tmp_path / "book.xlsx")
        return read_file(tmp_path / "book.xlsx", ["y"], **options)

    return open_


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_it_is_named(opened, state):
    book = book_of(Old=OLD, Data=TABLE)
    book["Old"].sheet_state = state
    sheet = opened(book)
    assert list(sheet.values("y")) == [10, 20, 30]
    assert "Old (hidden)" in sheet.notes[0]
    assert list(opened(book, sheet="old").values("y")) == [-1, -2, -3]
    book["Data"]["B1"] = "z"
    with pytest.raises(ValueError, match="hidden sheet.*--sheet 'Old'"):
        opened(book)


@pytest.mark.parametrize("far", ["XFD1048576", "XFD1", "DKJ2"])
@pytest.mark.parametrize("order", [("Other", "Data"), ("Data", "Other")])
def test_a_far_cell_on_another_sheet_does_no_harm(opened, order, far):
    book = book_of(**{name: TABLE if name == "Data" else [["notes"]] for name in order})
    book["Other"][far] = "stray"
    assert list(opened(book).values("y")) == [10, 20, 30]


def test_wide_sheets_and_charts_do_no_harm_unless_they_are_the_table(opened):
    book = book_of(Wide=[[f"c{n}" for n in range(3000)], range(3000), range(3000)], Data=TABLE)
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    assert list(opened(book).values("y")) == [10, 20, 30]
    book["Wide"].cell(1, 2500, "y")
    with pytest.raises(ValueError, match="The sheet Wide of .* has 3,000 columns"):
        opened(book)


def test_a_far_cell_beside_the_table_is_harmless_or_named(opened):
    book = book_of(Cover=[["About"]], Data=TABLE)
    book["Data"]["XFD2"] = "stray"
    assert list(opened(book).values("y")) == [10, 20, 30]
    book["Data"]["XFD1048576"] = "stray"
    with pytest.raises(ValueError, match="the sheet Data spans more than.*stray cell"):
        opened(book)


def test_a_damaged_sheet_is_noted_and_spoils_no_other(tmp_path):
    book_of(Broken=OLD, Data=TABLE).save(tmp_path / "whole.xlsx")
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[:-150] if name.endswith("sheet1.xml") else whole.read(name))
    sheet = read_file(tmp_path / "book.xlsx", ["y"])
    assert list(sheet.values("y")) == [10, 20, 30]
    assert "Skipped, because the sheet Broken is damaged." in sheet.notes


def clock_book(hours, style):
    book = book_of(Log=[["time", "y"], *([hour / 24, 1] for hour in hours)])
    for cell in book["Log"]["A"][1:]:
        cell.number_format = style
    return book


@pytest.mark.parametrize("style", ["h:mm", "h:mm:ss AM/PM", "[h]:mm"])
@pytest.mark.parametrize("hours", [[22, 23.5, 24, 25.25], [0, 24, 48, 72], [25, 26, 27], [1, 1400, 1500, 10_000]])
def test_times_from_24_hours_on_stay_durations(opened, hours, style):
    assert list(opened(clock_book(hours, style)).values("time") / pd.Timedelta("1h")) == hours


def test_durations_in_a_mac_workbook_and_below_zero(opened):
    book = clock_book([23, 24, 50.5], "h:mm")
    book.epoch = CALENDAR_MAC_1904
    assert list(opened(book).values("time") / pd.Timedelta("1h")) == [23, 24, 50.5]
    sheet = opened(clock_book([-0.5, 0, 30], "[h]:mm"))
    assert list(sheet.rows["time"]) == ["-00:30:00", "00:00:00", "30:00:00"]
    assert list(sheet.values("time") / pd.Timedelta("1h")) == [-0.5, 0, 30]


def test_a_record_that_starts_in_1900_keeps_its_dates(opened):
    days = [datetime.date(year, 6, 1) for year in (1900, 1901, 1902)]
    sheet = opened(book_of(Rain=[["day", "y"], *([day, 1] for day in days)]))
    assert list(sheet.values("day").dt.date) == days
