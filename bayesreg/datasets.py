"""Small real tables to try things on. data/README.md gives their sources and licences."""

from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).with_name("data")


def load_co2() -> pd.DataFrame:
    """Weekly CO₂ at Mauna Loa, 1958-2001 (Keeling and Whorf): ``date``, and ``co2`` in ppm, blank in 59 rows."""
    return pd.read_csv(FOLDER / "co2.csv", parse_dates=["date"])


def load_river() -> pd.DataFrame:
    """24 days of a sensor in the Logan River, Utah, as it was recorded (Logan River Observatory; BSD 3-Clause).

    ``time`` advances by 15 minutes, and ``conductance`` is in µS/cm. ``marked`` is True where the observatory's
    technicians qualified, deleted or replaced the reading.
    """
    return pd.read_csv(FOLDER / "river.csv", parse_dates=["time"])


def load_stackloss() -> pd.DataFrame:
    """21 days of a plant that makes nitric acid (Brownlee 1965). Days 1, 3, 4 and 21 are the classic outliers.

    ``stack_loss`` depends on ``air_flow``, ``water_temp`` and ``acid_conc``.
    """
    return pd.read_csv(FOLDER / "stackloss.csv", index_col="day")
