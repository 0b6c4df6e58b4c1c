"""The figures of one data set."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from statsmodels.tsa.seasonal import STL

from bayesreg import RobustRegressor
from benchmarks.field import rivals
from benchmarks.field.sets import planted

SENSORS = ("temp", "cond", "ph", "do")
READINGS_A_DAY = 96
LOGGER_CODE = -9999
GOOD, GROSS = 0, 2  # a river's labels; 1 is any other reading that a technician marked


def cpu_timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def fitted(X, y):
    return RobustRegressor(progress=False).fit(X, y)


def warm_up():
    """Compile or load the loops for a series and for a table, which is not to be timed."""
    rng, hours = np.random.default_rng(0), pd.date_range("2020-01-01", periods=600, freq="h")
    X = pd.DataFrame({"x": rng.uniform(size=600), "group": rng.choice(list("abc"), 600)})
    fitted(hours.to_frame(name="when"), np.sin(np.arange(600) * np.pi / 12) + 0.1 * rng.normal(size=600).cumsum())
    fitted(X, np.exp(X["x"] + 0.1 * rng.normal(size=600)))


def suspicion_of(model):
    """The probabilities, except that the report's order settles the ties among those that round to 1."""
    suspicion, listed = model.outlier_proba_.copy(), model.report().suspects["position"].to_numpy(int)
    suspicion[listed] = 1 + np.arange(len(listed), 0, -1)
    return suspicion


def with_planted_faults(entry, seed, rscript):
    trial = planted(entry, seed)
    peer = rivals.trees_or_line(trial) if entry.kind == "table" else rivals.stl_and_hampel(trial, entry.periods)
    model, seconds = cpu_timed(fitted, trial.inputs[trial.kept], trial.y)
    unseen, truth = trial.inputs[~trial.kept], trial.truth
    lower, upper = model.predict_interval(unseen).T
    figures = {
        "rows": len(trial.y),
        "ap": average_precision_score(trial.bad, suspicion_of(model)),
        "ap_peer": average_precision_score(trial.bad, peer.suspicion),
        "recall": model.outliers_[trial.bad].mean(),
        "flagged": model.outliers_[~trial.bad].mean(),
        "error": np.abs(model.predict(unseen) - truth).mean() / np.abs(peer.predicted - truth).mean(),
        "cover": np.mean((lower <= truth) & (truth <= upper)),
        "impossible": bool(lower.min() < 0 <= min(trial.y.min(), truth.min())),
        "unconverged": not model.converged_,
        "seconds": seconds,
        "ap_mgcv": np.nan,
        "speed": np.nan,
    }
    if rscript and entry.kind == "table" and (theirs := rivals.mgcv(rscript, trial)):
        figures |= {"ap_mgcv": average_precision_score(trial.bad, theirs[0]), "speed": theirs[1] / seconds}
    return figures


def with_marked_faults(path, sensor):
    rows = pd.read_csv(path, parse_dates=["datetime"]).dropna(subset=sensor)
    y, labels = rows[sensor].to_numpy(), rows[f"{sensor}_label"]
    model, seconds = cpu_timed(fitted, rows[["datetime"]], y)
    figures = {"rows": len(y), "seconds": seconds}
    figures["speed"] = cpu_timed(STL(y, period=READINGS_A_DAY, robust=True).fit)[1] / seconds
    for suffix, flags in (("", model.outliers_), ("_peer", rivals.hampel_flags(y))):
        flags = pd.Series(flags, rows.index)
        figures[f"flagged{suffix}"] = flags[labels == GOOD].mean()
        figures[f"gross{suffix}"] = flags[labels == GROSS].mean()
        figures[f"codes{suffix}"] = np.sum(~flags[y == LOGGER_CODE])
        figures[f"f1{suffix}"] = f1_score(labels != GOOD, flags, zero_division=0)
    return figures
