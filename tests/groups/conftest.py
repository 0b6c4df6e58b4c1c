import numpy as np
import pandas as pd
import pytest

from bayesreg import fit_groups


@pytest.fixture(scope="package")
def sensors():
    """Four interleaved series, each with a bad row marked by ``bad``; a group too small to fit; and a stray row."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sensor": np.tile(list("dbca"), 30), "t": np.repeat(np.arange(30.0), 4)})
    frame["bad"] = frame.index.isin([20, 41, 62, 83])
    frame["y"] = frame["t"] * np.tile([0.1, -0.2, 0.3, 0], 30) + rng.normal(0, 0.1, 120) + 5 * frame["bad"]
    extra = pd.DataFrame({"sensor": ["tiny", None], "t": 1.0, "bad": False, "y": 2.0})
    frame = pd.concat([extra, frame], ignore_index=True)
    return frame.set_axis(frame.index * 10)


@pytest.fixture(scope="package")
def local(sensors):
    with pytest.warns(match="2 of 6 groups could not be fitted"):
        return fit_groups(sensors, y="y", x="t", by="sensor", n_jobs=1)
