"""The largest regressions that are taken on."""

MAX_ROWS = 30_000_000
MAX_INPUTS = 200
MAX_COLUMNS = 1000  # after categories are spread out; a linear fit needs a knot for each
MAX_CELLS = 200_000_000
BYTES_A_ROW = 350
BYTES_A_CELL = 40


def refuse_oversized(rows: int, inputs: int, columns: int) -> None:
    """Raise if the table is past a limit, with the memory that it would take and what to change."""
    fewer_rows = "Fit a sample and score the rest with predict_outlier_proba, or fit groups with fit_groups."
    fewer_inputs = "Choose the inputs first, for instance with SparseRegressor, or merge rare categories."
    for count, limit, what, advice in (
        (rows, MAX_ROWS, "rows", fewer_rows),
        (inputs, MAX_INPUTS, "inputs", fewer_inputs),
        (columns, MAX_COLUMNS, "columns (a category has one a level)", fewer_inputs),
        (rows * columns, MAX_CELLS, "cells (rows × columns)", fewer_rows),
    ):
        if count > limit:
            memory = (rows * (BYTES_A_ROW + BYTES_A_CELL * columns) + 100 * columns**2) / 2**30
            raise ValueError(
                f"The table has {count:,} {what}, and the limit is {limit:,}. A fit would take about {memory:.2g} GiB "
                f"of memory. {advice}"
            )
