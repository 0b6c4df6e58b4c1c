"""Small fits of every kind, and the results that they must give after any later release has loaded them.

``python tests/storage/write_fixtures.py`` writes the files of the present format, and a copy of its schema.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br
from bayesreg import kernels, noise
from bayesreg.storage import save, values
from bayesreg.storage.schema import FORMAT, SCHEMA

FIXTURES = Path(__file__).parent / "fixtures"


def rows(count, seed=0):
    """A table with every kind of column, in which rows 3 and 17 are bad."""
    rng = np.random.RandomState(seed)  # the one generator whose stream NumPy promises to keep
    frame = pd.DataFrame(rng.uniform(0, 6, (count, 3)), [f"S{row}" for row in range(count)], ["x", "u", "v"])
    frame["when"] = pd.Timestamp("2021-03-20", tz="Europe/Paris") + pd.to_timedelta((frame["x"] * 72).round(), "h")
    frame["site"] = pd.Categorical(rng.choice(["north", "south"], count))
    errors = rng.normal(0, 0.1, count)
    errors[[3, 17]] += [3, -4]
    frame["y"] = np.sin(frame["x"]) + errors
    frame["line"] = 2 * frame["x"] + (frame["site"] == "north") + errors
    frame["uneven"] = np.sin(frame["x"]) + errors * (0.1 + frame["x"])
    frame["kind"] = np.where(frame["x"] + errors > 3, "high", "low")
    frame["sigma"] = 0.1
    frame[["a", "b", "c", "d"]] = np.outer(frame["x"] // 3 + 1, [1, 2, -1, 3]) + rng.normal(0, 0.05, (count, 4))
    frame.loc["S3", "b"] += 9
    return frame


def _supervised(estimator, x, y, count=30, sigma=False, **options):
    frame = rows(count)
    if isinstance(y, str):
        frame.loc["S9", y] = None
    return estimator.fit(frame[x], frame[y], **options, **({"sigma": frame["sigma"]} if sigma else {}))


def _regressor(x, y="y", count=30, *terms, **options):
    return _supervised(br.RobustRegressor(*terms), x, y, count, **options)


def readings(count=240, start=0):
    """Hourly readings with a daily cycle, a wandering level, a spike, a shift, a stuck sensor and a code."""
    rng, hour = np.random.RandomState(2), np.arange(400)
    y = 10 + np.sin(2 * np.pi * hour / 24) + np.cumsum(rng.normal(0, 0.03, 400)) + rng.normal(0, 0.05, 400)
    y[30], y[70:82], y[120:135], y[[50, 170]] = y[30] + 3, y[70:82] + 4, y[119], -9999
    y[190:] += 3
    when = pd.Timestamp("2021-03-20", tz="Europe/Paris") + pd.to_timedelta(hour, "h")
    return pd.DataFrame({"when": when, "y": y.round(2)})[start : start + count]


def _series():
    return br.RobustRegressor().fit(readings()[["when"]], readings()["y"])


def _updated():
    return _series().update(readings(20, 240)[["when"]], readings(20, 240)["y"])


def _with_knowledge():
    """On a log scale, with blank inputs, pasted copies, a detection limit and rows that a person has checked."""
    frame = rows(90)
    frame = pd.concat([frame.assign(u=frame["u"].mask(frame["v"] > 5)), frame.iloc[:30].query("v <= 5")])
    y, known = np.exp(frame["y"] + frame["u"].fillna(3) / 3), frame.index.map({"S3": True, "S4": False})
    censored = -(y < 1).astype(int)
    return br.RobustRegressor(response="log").fit(frame[["x", "u"]], y.clip(1), censored=censored, known=known)


def _every_part():
    parts = [kernels.Slope("u"), kernels.Smooth("x"), kernels.Levels("site"), kernels.Joint(["x", "u"], 10)]
    parts += [kernels.Blank("u"), kernels.Season("x", 6.3, 2), kernels.Walk("x", "site")]
    return _regressor(["x", "u", "site"], "line", 60, kernels.Additive(parts))


def _along_dates():
    parts = [
        kernels.Holidays("when", ["03-25", "Easter-2"]),
        kernels.Lag("u", "when", 2.0, "site"),
        kernels.Modulation("site", "when", 7.0, 2),
        kernels.Smooth("when"),
    ]
    return _regressor(["when", "u", "site"], "y", 60, kernels.Additive(parts))


def _unsupervised(estimator):
    return estimator.fit(rows(30)[["a", "b", "c", "d"]])


CASES = {
    "default": lambda: _regressor(["x"]),
    "dates and categories": lambda: _regressor(["when", "site"]),
    "linear": lambda: _regressor(["x", "site"], "line", 30, kernels.Linear()),
    "uneven": lambda: _regressor(["x"], "uneven", 90),
    "error bars": lambda: _regressor(["x"], "y", 30, kernels.Spline(), noise.StudentT(), sigma=True),
    "negative examples": lambda: _regressor(
        ["x"],
        "y",
        30,
        kernels.Matern(1.5) + kernels.Periodic(6.3) * kernels.Gaussian(),
        noise.Mixture(),
        negative=br.NegativeExamples([[7.0]], [0.5], margin=0.5),
    ),
    "long and smooth": lambda: _regressor(["x"], "y", 700, kernels.Gaussian(), noise.SmoothAbsolute()),
    "long and rough": lambda: _regressor(["x"], "y", 700, kernels.Matern(0.5), noise.LongTailedMixture()),
    "series": _series,
    "updated": _updated,
    "knowledge": _with_knowledge,
    "every part": _every_part,
    "parts along dates": _along_dates,
    "two inputs, long": lambda: _regressor(["x", "u"], "y", 700, kernels.Gaussian(), noise.Normal()),
    "steps": lambda: _regressor(["x"], "y", 30, kernels.Logarithmic(kernels.Polynomial(3)) + kernels.Step(2.0)),
    "spectral": lambda: _supervised(br.SpectralRegressor(), ["x"], "y"),
    "spectral, two outputs": lambda: _supervised(br.SpectralRegressor(), ["x"], ["y", "line"]),
    "classifier": lambda: _supervised(br.RobustClassifier(), ["x", "u"], "kind"),
    "sparse": lambda: _supervised(br.SparseRegressor(), ["x", "u", "v", "site"], "line"),
    "sparse, uneven": lambda: _supervised(br.SparseRegressor(dictionary=4), ["x"], "uneven", 200),
    "derivative": lambda: _supervised(br.DerivativeSelector(), ["x", "u"], "y"),
    "completer": lambda: _unsupervised(br.MatrixCompleter()),
    "dictionary": lambda: _unsupervised(br.DictionaryLearner(2)),
    "clustering": lambda: _unsupervised(br.RobustClustering(2)),
}


def results(fit):
    """What a fit says of its own rows and of new ones, as lists."""
    new = rows(20, seed=1)
    X, table = (
        new[list(fit.table_.inputs.columns if hasattr(fit, "table_") else fit.feature_names_in_)],
        fit.report().table,
    )
    found = {
        "labels": list(map(str, table.index)),
        "outlier_proba": fit.outlier_proba_,
        "fitted": table.get("fitted", []),
    } | {name: table[name] for name in ("lower", "upper", "fault", "cleaned") if name in table}
    for method in ("predict", "predict_proba", "predict_interval", "transform"):
        if hasattr(fit, method):
            found[method] = getattr(fit, method)(X)
    if hasattr(fit, "predict_interval"):
        found["sd"] = fit.predict(X, return_std=True)[1]
        found["scores"] = fit.predict_outlier_proba(X, new.get(fit.table_.y_name, new["y"]))
    return {name: _listed(np.asarray(values)) for name, values in found.items()}


def _listed(values):
    some = values[:: 1 + len(values) // 40]
    return (some if some.dtype.kind == "f" else some.astype(str)).tolist()


def layout():
    """Every name that a file of the present format may hold."""
    records = {name: sorted(entry.attributes) for name, entry in sorted(SCHEMA.items())}
    return {"records": records, "values": sorted(values.BY_NAME)}


def write_layout(folder):
    (folder / f"format{FORMAT}-schema.json").write_text(json.dumps(layout(), indent=1) + "\n")


def write(folder):
    sampling = {"draws": 50, "chains": 2, "random_state": 0, "cores": 1}
    files = {
        "fits": {name: make() for name, make in CASES.items()},
        "posterior": {"posterior": CASES["dates and categories"]().sample(**sampling)},
        "posteriors": {name: CASES[name]().sample(**sampling) for name in ("series", "knowledge", "negative examples")},
    }
    for name, fits in files.items():
        save(fits, path := folder / f"format{FORMAT}-{name}.nc")
        path.with_suffix(".json").write_text(json.dumps({name: results(fit) for name, fit in fits.items()}) + "\n")
    write_layout(folder)


if __name__ == "__main__":
    if any(FIXTURES.glob(f"format{FORMAT}-*.nc")):
        sys.exit(
            f"Format {FORMAT} has its files. If it is not yet released, delete them first; if it is, raise FORMAT."
        )
    write(FIXTURES)
