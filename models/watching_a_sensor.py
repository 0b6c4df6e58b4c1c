"""The daily job for one sensor: fit its history once, then score each day's readings and take them in."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bayesreg import RobustRegressor, load

rng = np.random.default_rng(0)
hours = np.arange(24 * 70)
truth = 12 + np.cumsum(rng.normal(0, 0.06, len(hours))) + 2 * np.sin(2 * np.pi * hours / 24)
log = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=len(hours), freq="h")})
log["temperature"] = truth + rng.normal(0, 0.1, len(hours))

# In the last ten days: a spike, a sensor that freezes overnight, and a real drop that begins with a day's last reading.
spike, frozen, drop = 24 * 61 + 9, np.arange(24 * 63 - 2, 24 * 63 + 7), 24 * 65 - 1
log.loc[spike, "temperature"] += 1.5
log.loc[frozen, "temperature"] = log.loc[frozen[0] - 1, "temperature"]
log.loc[drop:, "temperature"] -= 1.5


def daily_job(path, today):
    model = load(path)
    model.update(today[["time"]], today["temperature"])
    model.save(path)
    return model


with tempfile.TemporaryDirectory() as folder:
    saved, history, diary = Path(folder) / "sensor.nc", log[: 24 * 60], {}
    RobustRegressor().fit(history[["time"]], history["temperature"]).save(saved)
    for date, today in log[24 * 60 :].groupby(log["time"].dt.date):
        model = daily_job(saved, today)
        diary[date] = today.index[model.outliers_[today.index]].tolist(), model.update_

if __name__ == "__main__":
    for date, (flagged, update) in diary.items():
        print(f"{date}: flagged {flagged}. {update}")
    print(f"Flagged in the end: {np.flatnonzero(model.outliers_).tolist()}")
