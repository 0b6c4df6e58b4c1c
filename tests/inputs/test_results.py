import csv

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesreg.inputs import results


def written(frame, folder):
    results.write_csv(frame, folder / "rows.csv")
    with (folder / "rows.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_formulas_become_text_and_signed_numbers_stay(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-cmd"]
    harmless = ["-2.5", "+3", "-1.234,5", "-1e-3", "-", "-5%", "007", "a=b"]
    rows = written(pd.DataFrame({"=name": formulas + harmless, "n": 1}), tmp_path)
    assert [row[0] for row in rows] == ["'" + cell for cell in ["=name", *formulas]] + harmless


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text('a",;\n\r\té '), st.floats(allow_nan=False)), min_size=1))
def test_text_and_floats_are_read_back_exactly(tmp_path_factory, rows):
    rows = [("a" + text, number) for text, number in rows]
    lines = written(pd.DataFrame(rows, columns=["t", "n"]), tmp_path_factory.mktemp("rows"))
    assert [(text, float(number)) for text, number in lines[1:]] == rows


def test_blanks_booleans_and_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "CHUNK_ROWS", 2)
    frame = pd.DataFrame({"n": [1.5, np.nan, 2.5], "b": [True, False, True], "t": ["x", None, "z"]}, index=[7, 8, 9])
    assert written(frame, tmp_path)[1:] == [["1.5", "True", "x"], ["", "False", ""], ["2.5", "True", "z"]]


def test_a_result_never_takes_an_inputs_name():
    both = results.with_results(pd.DataFrame({"Fitted": [1], "fitted_2": [2]}), pd.DataFrame({"fitted": [3]}))
    assert both.iloc[0].to_dict() == {"Fitted": 1, "fitted_2": 2, "fitted_3": 3}
