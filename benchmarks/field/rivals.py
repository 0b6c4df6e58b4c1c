"""What a careful analyst would use without bayesreg. A suspicion is a score that ranks the rows, the worst highest."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import KFold, cross_val_predict
from statsmodels.tsa.seasonal import MSTL

from benchmarks.field.sets import local_spread

REACHES = (1, 2, 5, 15)  # the half-widths, in rows, among which a series' running median is chosen


@dataclass(frozen=True)
class Answer:
    loss: float  # by which a rival chooses among its own settings, from the kept rows alone
    suspicion: np.ndarray
    predicted: np.ndarray  # at the held-out rows


def _scales(y):
    """y as it is and, unless it is ever negative, its log; each with the way back."""
    yield y, lambda z: z
    if y.min() >= 0:
        shift = y[y > 0].min() if y.min() == 0 else 0
        yield np.log(y + shift), lambda z: np.exp(z) - shift


def _trimmed_error(fitted, y, share):
    return np.sort(np.abs(fitted - y))[: int(share * len(y))].mean()


def _windows(values, reach):
    return sliding_window_view(np.pad(values, reach, constant_values=np.nan), 2 * reach + 1)


def trees_or_line(trial):
    """Boosted trees or a Huber line, on y or its log, by cross-validation. Residuals are scaled by their local size."""
    X = pd.get_dummies(trial.inputs).astype(float)
    X = np.column_stack([X, np.log(X.loc[:, X.min() > 0])])
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12)
    leaf = int(np.clip(len(trial.y) // 40, 3, 20))
    trees = HistGradientBoostingRegressor(loss="absolute_error", max_iter=150, max_leaf_nodes=12, min_samples_leaf=leaf)

    def answer(model, z, back):
        fitted = cross_val_predict(model, X[trial.kept], z, cv=KFold(5, shuffle=True, random_state=0))
        order, spread = np.argsort(fitted), np.empty(len(z))
        spread[order] = local_spread((z - fitted)[order], max(31, len(z) // 5))
        predicted = back(model.fit(X[trial.kept], z).predict(X[~trial.kept]))
        return Answer(_trimmed_error(back(fitted), trial.y, 0.95), np.abs(z - fitted) / spread, predicted)

    models = (trees, HuberRegressor(alpha=0.1, max_iter=200))
    return min((answer(model, *scale) for scale in _scales(trial.y) for model in models), key=lambda one: one.loss)


def _seasons(z, kept, periods):
    """Robust STL needs every row, so the gaps are filled: first by a line, then by a line plus the seasons."""
    rows, seasons = np.arange(len(kept)), np.zeros(len(kept))
    for _ in range(2 if periods else 0):
        filled = seasons + np.interp(rows, rows[kept], z - seasons[kept])
        seasons = MSTL(filled, periods=periods, stl_kwargs={"robust": True}).fit().seasonal
        seasons = seasons.reshape(len(kept), -1).sum(axis=1)
    return seasons


def stl_and_hampel(trial, periods):
    """Robust STL, told the periods, on y or its log; then a Hampel filter of the width that predicts best."""
    kept = trial.kept

    def answer(z, back, seasons, reach):
        rest = z - seasons[kept]
        windows = _windows(rest, reach)
        neighbours = np.nanmedian(np.delete(windows, reach, axis=1), axis=1)
        # The median of two neighbours is their mean, which one spike would spoil, so the row itself is counted in.
        centre = np.nanmedian(windows, axis=1) if reach == 1 else neighbours
        suspicion = np.abs(rest - centre) / local_spread(rest - neighbours)
        level = pd.Series(np.where(suspicion > 4, centre, rest), np.flatnonzero(kept)).reindex(range(len(kept)))
        level = level.interpolate(limit_direction="both")
        if reach > 2:
            level = level.rolling(2 * reach + 1, center=True, min_periods=1).mean()
        loss = _trimmed_error(back(neighbours + seasons[kept]), trial.y, 0.9)
        return Answer(loss, suspicion, back(level.to_numpy() + seasons)[~kept])

    scales = [(z, back, _seasons(z, kept, periods)) for z, back in _scales(trial.y)]
    return min((answer(*scale, reach) for scale in scales for reach in REACHES), key=lambda one: one.loss)


def hampel_flags(y, reach=5):
    """The rows over three robust sds from their window's median. The sd is at least y's rounding step."""
    windows = _windows(y, reach)
    medians = np.nanmedian(windows, axis=1)
    step = np.quantile(np.diff(np.unique(y.round(6))), 0.1)
    spread = np.maximum(1.4826 * np.nanmedian(np.abs(windows - medians[:, None]), axis=1), step)
    return np.abs(y - medians) > 3 * spread


def mgcv(rscript, trial):
    """The suspicions by mgcv.R and the CPU seconds of its fits; None, after a message, if it fails."""
    X = trial.inputs[trial.kept]
    numeric = X.select_dtypes(["number", "bool"]).astype(float)
    labels = "L" + X.drop(columns=numeric.columns).astype(str)  # so that R reads a code as a factor
    table = pd.concat([numeric, labels], axis=1).set_axis([f"x{column}" for column in range(X.shape[1])], axis=1)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        table.assign(y=trial.y).to_csv(path, index=False)
        done = subprocess.run([rscript, Path(__file__).with_name("mgcv.R"), path], capture_output=True, text=True)
    if done.returncode:
        print(f"mgcv failed: {done.stderr[-500:]}", file=sys.stderr)
        return None
    numbers = np.array(done.stdout.split(), dtype=float)
    return numbers[1:], numbers[0]
