"""Small fits of every kind, and the results that they must give after any later release has loaded them.

``python tests/storage/write_fixtures.py`` writes the files of the present format. Never run it for a released format.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br
from bayesreg import kernels, noise
from bayesreg.storage import save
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
    "spectral": lambda: _supervised(br.SpectralRegressor(), ["x"], "y"),
    "spectral, two outputs": lambda: _supervised(br.SpectralRegressor(), ["x"], ["y", "line"]),
    "classifier": lambda: _supervised(br.RobustClassifier(), ["x", "u"], "kind"),
    "sparse": lambda: _supervised(br.SparseRegressor(), ["x", "u", "v", "site"], "line"),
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
    }
    for method in ("predict", "predict_proba", "predict_interval", "transform"):
        if hasattr(fit, method):
            found[method] = getattr(fit, method)(X)
    if hasattr(fit, "predict_interval"):
        found["scores"] = fit.predict_outlier_proba(X, new[fit.table_.y_name])
    return {name: _listed(np.asarray(values)) for name, values in found.items()}


def _listed(values):
    some = values[:: 1 + len(values) // 40]
    return (some if some.dtype.kind == "f" else some.astype(str)).tolist()


def write(name, fits):
    path = FIXTURES / f"format{FORMAT}-{name}.nc"
    save(fits, path)
    path.with_suffix(".json").write_text(json.dumps({name: results(fit) for name, fit in fits.items()}) + "\n")


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    write("fits", {name: make() for name, make in CASES.items()})
    write("posterior", {"posterior": CASES["dates and categories"]().sample(draws=50, chains=2, random_state=0)})
