"""Scattered outliers and a burst, in noise that grows. Given a PNG's name, it draws the fit there."""

import sys

import numpy as np
import pandas as pd

from bayesreg import RobustRegressor

rng = np.random.default_rng(1)
hours = np.linspace(0, 48, 240)
truth = 20 + 3 * np.sin(hours / 5) + 0.05 * hours
reading = pd.Series(truth + rng.normal(0, 0.15 + 0.012 * hours), name="temperature")
bad = np.r_[12, 31, 58, 150, 171, 222, 95:104]
reading[bad] += np.r_[2.0, -2.5, 3.5, -5.0, 4.5, -6.0, np.full(9, 4.0)]

model = RobustRegressor().fit(pd.DataFrame({"hour": hours}), reading)

if __name__ == "__main__":
    print(model.summary())
    if sys.argv[-1].endswith(".png"):
        model.report().plot().figure.savefig(sys.argv[-1], dpi=100, bbox_inches="tight")
