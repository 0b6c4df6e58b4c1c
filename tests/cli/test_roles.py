import numpy as np
import pandas as pd
import pytest

from bayesreg.cli import main
from bayesreg.cli.arguments import parse
from bayesreg.cli.roles import CENSORED, new_rows, training_rows
from bayesreg.inputs.encoding import Encoder


def options_for(folder, text, *more):
    (folder / "in.csv").write_text(text, encoding="utf-8")
    return parse(["report", str(folder / "in.csv"), "--y", "lead", "--out", str(folder / "out"), *more])


def test_limits_in_y_reach_the_frame_row_by_row(tmp_path):
    text = "Assay\nid;day;Lead\nA;1;≤0,1\n\nB;2;0,7\nC;3;ERR\nD;4;> 100\nTotal;;9\n"
    options = options_for(tmp_path, text, "--label", "id")
    _, roles, frame, _ = training_rows(options)
    assert roles.x == ["day"]
    for rows in (frame, new_rows(options, roles, Encoder.of(frame[roles.x]))[1]):
        np.testing.assert_array_equal(rows["Lead"], [0.1, 0.7, np.nan, 100])
        assert rows[CENSORED].to_dict() == {"A": -1, "B": 0, "C": 0, "D": 1}


def test_a_frame_without_limits_has_no_column_for_them(tmp_path):
    assert list(training_rows(options_for(tmp_path, "day,lead\n1,2\n2,3\n"))[2]) == ["day", "lead"]


def test_a_loggers_words_keep_their_rows_and_are_listed(tmp_path, capsys):
    cells = [{3: "ERR", 9: "OVR", 12: "ERR"}.get(day, f"{day + np.sin(day**2):.2f}") for day in range(30)]
    (tmp_path / "in.csv").write_text("day,lead\n" + "".join(f"{day},{cell}\n" for day, cell in enumerate(cells)))
    assert main(["report", str(tmp_path / "in.csv"), "--y", "lead", "--out", str(tmp_path)]) == 0
    assert "'ERR' in rows 5, 14; 'OVR' in row 11" in capsys.readouterr().out
    assert "in rows 5, 14" in (tmp_path / "report.html").read_text(encoding="utf-8")
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert list(rows["lead"]) == cells
    assert list(rows.index[~rows["used"]]) == [3, 9, 12]


@pytest.mark.parametrize("more", [[], ["--x", "Subject", "dose"]])
def test_numbered_subjects_are_groups_and_rs_row_names_are_labels(tmp_path, more):
    text = ",Subject,dose,lead\n" + "".join(f"vial {'abcdefghi'[n]},{n % 3},{n // 3},{n * n}\n" for n in range(9))
    sheet, roles, frame, _ = training_rows(options_for(tmp_path, text.replace("c,2,", "c,2.0,"), *more))
    encoder = Encoder.of(frame[roles.x])
    assert encoder.kinds == ("category", "number") and frame.index[1] == "vial b" and "groups" in sheet.notes[0]
    assert encoder.levels[0] == ("0", "1", "2")
    new = new_rows(options_for(tmp_path, "Subject,dose,lead\n2.0,1,5\n,1,5\n"), roles, encoder)[1]
    np.testing.assert_array_equal(encoder.encode(new[roles.x])[:, 2], [1, np.nan])
