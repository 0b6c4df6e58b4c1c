import bz2
import gzip
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesreg.inputs import formats
from bayesreg.inputs.files import read_file

CLEAN = "date,site,y\n2024-01-05,Zürich,1234.5\n2024-01-16,Bern,-2.25\n2024-02-07,Bern,\n"
GERMAN = "Date ;SITE; Y\r\n05.01.2024;Zürich;1.234,5\r\n16.01.2024;Bern;-2,25\r\n07.02.2024;Bern;#NV\r\n"
HEAD, BODY = CLEAN.split("\n", 1)
FRAME = pd.DataFrame(
    {
        "date": pd.to_datetime(["2024-01-05", "2024-01-16", "2024-02-07"]),
        "site": ["Zürich", "Bern", "Bern"],
        "y": [1234.5, -2.25, np.nan],
    }
)


@pytest.fixture
def opened(tmp_path):
    def open_(content, wanted=("y",), name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, wanted, **options)

    return open_


def assert_clean(sheet):
    for name in FRAME:
        np.testing.assert_array_equal(np.asarray(sheet.values(sheet.find(name))), FRAME[name].to_numpy())


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace(",", "\t"),
    "German": GERMAN,
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "  "),
    "NumPy's header": "# " + CLEAN.replace(",\n", ",nan\n").replace(",", " "),
    "R's row names": (HEAD + "".join(f'\n"{n}",{row}' for n, row in enumerate(BODY.splitlines()))).replace(",", "\t"),
    "title": "Readings, spring 2024\n\nExported:,2024-03-01\n" + CLEAN,
    "title that is a column's name": "y\n" + CLEAN,
    "two header rows": "When,,What\n" + CLEAN,
    "units": f"{HEAD}\n,,mm\n{BODY}",
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "total and footnote": CLEAN + "Total,,1232.25\n\nSource: the lab\n",
    "header again": CLEAN.replace("2024-02", HEAD + "\n2024-02"),
    "comments": "# from the logger\n" + CLEAN.replace("2024-02", "# restarted\n2024-02"),
    "quoted after a space": CLEAN.replace(",1234.5", ', "1,234.5"'),
}


@pytest.mark.parametrize("wanted", [(), ("y",)])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(opened, content, wanted):
    assert_clean(opened(content, wanted))


@pytest.mark.parametrize("name", ["table.csv.gz", "table.csv"])
@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, bytes])
def test_compression_is_told_by_content(opened, pack, name):
    assert_clean(opened(pack(CLEAN.encode()), name=name))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_damaged_archive_says_so_wherever_the_damage_lies(opened, pack):
    whole = pack(CLEAN.encode())
    for at in range(12, len(whole) - 12):
        for content in (whole[:at], whole[:at] + b"\xff" * 8 + whole[at + 8 :]):
            with pytest.raises(ValueError, match="table.csv.gz: it is compressed, and damaged"):
                opened(content, name="table.csv.gz")


@pytest.mark.parametrize(
    "town, saved, named",
    [
        ("Zürich", "cp1252", "windows-1252"),
        ("Zürich", "cp850", "cp850"),
        ("Zürich", "mac-roman", "macintosh"),
        ("Łódź", "cp1250", "cp1250"),
        ("Омск", "cp1251", "CP1251"),
        ("東京", "shift_jis", "shift_jis"),
    ],
)
def test_another_encoding_is_never_guessed_and_is_read_when_named(opened, town, saved, named):
    content = f"town,y\nBern,1\n{town},2\n".encode(saved)
    assert list(opened(content, encoding=named).rows["town"]) == ["Bern", town]
    with pytest.raises(ValueError, match="line 3: this is not UTF-8 text.*--encoding"):
        opened(content)


@pytest.mark.parametrize("saved", ["utf-16-le", "utf-16-be", "utf-32-be"])
def test_wide_text_is_read_in_either_byte_order(opened, saved):
    content = ("\ufeff" + CLEAN).encode(saved)
    assert_clean(opened(content, encoding=saved))
    assert_clean(opened(content, encoding=saved[:-3]))
    with pytest.raises(ValueError, match="line 1.*utf-16"):
        opened(content)


def test_a_codec_that_gives_no_text_is_refused(opened):
    with pytest.raises(ValueError, match="No text encoding is called hex"):
        opened(CLEAN, encoding="hex")


def test_parquet_keeps_a_stored_index(tmp_path):
    FRAME.set_index("date").to_parquet(tmp_path / "table.parquet")
    assert_clean(read_file(tmp_path / "table.parquet"))


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["this", "book"]}).to_excel(book, sheet_name="Cover", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"].merge_cells("C5:C6")
    sheet = read_file(path, ["y"])
    assert_clean(sheet)
    assert list(sheet.rows.index) == [4, 5, 6]
    assert "About" in read_file(path, sheet="cover").header
    with pytest.raises(ValueError, match="Its sheets are: Cover, Data"):
        read_file(path, sheet="Sums")


def test_a_workbooks_own_numbers_are_never_taken_for_thousands(tmp_path):
    book = openpyxl.Workbook()
    for row in [["true", "typed", "y"], [1.234, "1.234", "1,5"], [2.345, "2.345", "2,5"]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    sheet = read_file(tmp_path / "book.xlsx")
    assert [sheet.values(name).iloc[0] for name in sheet.rows] == [1.234, 1234, 1.5]


@pytest.mark.parametrize(
    "content, expected",
    [('x,y\n1,"1,200"\n', 1200), ("x;y\n1;1,200\n", 1.2), ("x;y\n1,5;1.200\n", 1200), ("x\ty\n1\t1.200\n", 1.2)],
)
def test_a_lone_mark_is_read_as_the_rest_of_the_file_suggests(opened, content, expected):
    assert opened(content).values("y").iloc[0] == expected


def test_one_column_with_decimal_commas_and_a_blank(opened):
    np.testing.assert_array_equal(opened("y\n1,5\n\n2,5\n\n").values("y"), [1.5, np.nan, 2.5])


def test_totals_stay_among_the_rows_and_everything_skipped_is_noted(opened):
    sheet = opened("Title\n" + CLEAN + "\nTotal,,1\n")
    assert (list(sheet.rows.index), list(sheet.data.index)) == ([3, 4, 5, 7], [3, 4, 5])
    assert len(sheet.notes) == 3


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        ("x,y\n", "no rows of data"),
        ("1,2\n3,4\n", "has no header"),
        ("x,yy\n1,2\n", "Did you mean 'yy'"),
        ("x,y,y\n1,2,3\n", r"'y \(column 2\)', 'y \(column 3\)'"),
        ("x,y\n1,2\n2,1,200\n3,4\n", "row 3: there are more cells"),
        ("x,y\n" + "1,2\n" * 400 + "2,1,200\n", "row 402: there are more cells"),
        ('x,y\n1,2\n"2,3\n4,5\n', "row 3: a quotation mark"),
        ('x,y,note\n1,2,"\n2,3,ok\n3,4,"\n', "row 2: a stray quotation mark"),
        ("x;y\n1;1.200\n", "--decimal"),
        ("x,y\n1,2\n2,1e999\n", "row 3.*infinite"),
        ("x,y\n1,2..5\n2,3\n3,4\n4,5\n", "row 2: '2..5'"),
        ('[{"x": 1, "y": 2}]', "not a table"),
        (b"PK\x03\x04broken", "cannot be read as a workbook"),
        (b"PAR1\0broken", "damaged"),
        ("y," * (formats.MAX_COLUMNS + 1), "the limit is"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(opened, content, message):
    with pytest.raises(ValueError, match=message):
        sheet = opened(content)
        sheet.values(sheet.find("y"), "number")


def test_a_file_that_unpacks_past_the_limit_is_refused(opened, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than the limit"):
        opened(gzip.compress(CLEAN.encode() * 100), name="table.csv.gz")


@pytest.mark.parametrize("first", ["1,oops", "n/a,oops"])
def test_a_word_in_the_first_row_is_not_taken_for_a_unit(opened, first):
    sheet = opened(f"x,y\n{first}\n2,3\n3,4\n4,5\n")
    np.testing.assert_array_equal(sheet.values("y"), [np.nan, 3, 4, 5])
    assert sheet.notes == ["In y, taken as blank, being no number: 'oops' in row 2."]


def test_limits_in_the_first_row_are_not_taken_for_units(opened):
    sheet = opened("lead,y\n<1,<0.1\n2,3\n3,>9\n4,5\n5,6\n6,7\n")
    np.testing.assert_array_equal(sheet.censored("y"), [[0.1, 3, 9, 5, 6, 7], [-1, 0, 1, 0, 0, 0]])
    assert "below a limit such as <0.1: row 2" in sheet.notes[0]


def test_words_and_limits_do_not_hide_the_decimal_mark(opened):
    assert opened("x\ty\n1.200\t<0,5\n1.300\tERR\n1.400\t2,5\n").values("x").iloc[0] == 1200
