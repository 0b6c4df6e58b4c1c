import numpy as np
import pandas as pd
import pytest

from bayesreg.inputs.choice import choose_inputs, choose_label
from bayesreg.inputs.files import read_file

ROWS = np.arange(30)
Y = np.sin(ROWS).round(4)


def chosen(path, **columns):
    frame = pd.DataFrame({**columns, "y": Y})
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path)
    sheet = read_file(path, ["y"])
    return choose_inputs(sheet, sheet.values("y"), ["y"])


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_measurements_are_inputs_and_identifiers_and_text_are_not(tmp_path, name):
    inputs = {
        "day": ROWS,
        "when": pd.date_range("2024", periods=30),
        "site": ["north", "south"] * 15,
        "sensorID": [7, 12, 31] * 10,
        "refractive index": 1.3 + ROWS / 100,
        "wet": ROWS % 2 == 0,
    }
    others = {
        "specimen": [f"S{row}" for row in ROWS],
        "order_id": ROWS + 1000,
        "batch": [f"{row:05}" for row in ROWS],
        "what happened": [f"the pump was checked on day {row}" for row in ROWS],
        "Notes": ["ok", "redo"] * 15,
        "lab": "A",
        "rarely": np.where(ROWS < 5, ROWS, np.nan),
        "y_err": 0.1 + ROWS / 100,
        "y in mm": Y * 1000,
    }
    choice = chosen(tmp_path / name, **inputs, **others)
    assert list(choice.inputs) == list(inputs)
    assert set(others) <= set(choice.left_out)
    assert choice.inputs["sensorID"].dtype == "category"
    assert choose_label(read_file(tmp_path / name), [*inputs, "y"]) == "specimen"


def test_a_stray_word_does_not_cost_an_input(tmp_path):
    x = chosen(tmp_path / "table.csv", x=[*map(str, range(29)), "lost"]).inputs["x"]
    np.testing.assert_array_equal(x, [*range(29), np.nan])


def test_an_unreadable_column_that_nobody_asked_for_says_how_to_do_without_it(tmp_path):
    with pytest.raises(ValueError, match="'4/6' is not a number.*name the inputs with --x"):
        chosen(tmp_path / "cars.csv", weight=ROWS, cylinders=[*"468" * 9, "4", "6", "4/6"])


@pytest.mark.parametrize("name", ["v", "date", "sensor id", "sd"])
def test_the_short_cut_for_plain_numbers_changes_no_reading(tmp_path, monkeypatch, name):
    pools = ["1 2 30", "0.125 1.250", "1.250 2.500 3", "-1.5 2e-3 _", "007 0012 0345", "20240105 20240106", "7 7.0 _"]
    pools += ["45000 45001.5", "2024.01 2024.02", "1.5 NA 2.5", "_", "5"]

    def readings():
        for pool in pools:
            choice = chosen(tmp_path / "table.csv", **{name: np.resize(np.char.strip(pool.split(), "_"), len(ROWS))})
            yield choice.left_out, [repr(values) for values in choice.inputs.values()]

    quick = list(readings())
    for module in ("numbers", "choice"):
        monkeypatch.setattr(f"bayesreg.inputs.{module}.plain", lambda cells: None)
    assert quick == list(readings())
