"""What users of release 0.1.0 may have saved, and the answers that those files must keep giving.

Run with that release on the path, this writes ``fixtures/0.1.0/``. The tests use only `answers` and the data.
"""

import gzip
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg import kernels, noise
from bayesreg.groups import GroupFits
from bayesreg.storage import register, save
from bayesreg.terms import Beta, LogNormal

FOLDER = Path(__file__).parent / "fixtures" / "0.1.0"
NEW_ROWS = 12
GROUPS = {"y": "y", "x": "x", "by": "site"}
CELLS = ["a", "b", "c", "d"]


class OwnKernel(kernels.Stationary):
    def __init__(self, scale=None, inputs=None):
        self.scale = scale
        self.inputs = inputs

    def profile(self, r2, xp=np):
        return 1 / (1 + r2)

    def slope(self, r2, G):
        return 2 * G**2


def rows(count, seed=0):
    """A table with a column for each thing that the default can choose. Rows 3 and 10 are bad, and row 7 is blank.

    Any other seed than 0 gives new rows, which reach beyond the training ones.
    """
    rng = np.random.RandomState(seed)  # the one generator whose stream NumPy promises to keep
    x = np.sort(rng.uniform(0, 7, count)) if seed else np.linspace(0, 6, count)
    errors, place = rng.normal(0, 0.1, count), np.arange(count)
    errors[[3, 10]] += [3, -4]
    errors[7] = np.nan
    frame = pd.DataFrame({"x": x, "u": rng.uniform(0, 6, count), "v": rng.uniform(0, 6, count)})
    frame["when"] = pd.Timestamp("2021-03-20", tz="Europe/Paris") + pd.to_timedelta((x * 48).round(2), "h")
    frame["dose"] = np.exp(1.5 * x)
    frame["far"] = np.where(place >= count - 4, x + 30, x)
    frame["site"] = pd.Categorical(np.where(place % 2, "north", "south"))
    frame["on"] = rng.uniform(size=count) < 0.5
    frame["sigma"] = 0.05 + x / 20
    frame["y"] = np.sin(x) + errors
    frame["line"] = 2 * x + errors
    frame["plane"] = 2 * x - frame["u"] + (frame["site"] == "north") + frame["on"] + errors
    frame["steps"] = np.sin(x / 2) + 1.5 * (x > 2) + errors
    frame["uneven"] = np.sin(x) + errors * np.exp(x / 1.5) / 5
    frame["stuck"] = frame["y"].mask((place >= 30) & (place < 42), np.sin(x[min(30, count - 1)]) + 0.03)
    frame["burst"] = frame["y"] + 2 * ((place >= 50) & (place < 58))
    frame["daily"] = np.sin(4 * np.pi * x) + x / 3 + errors
    frame["barred"] = np.sin(x) + errors * frame["sigma"] * 10
    frame["understated"] = np.sin(x) + errors * frame["sigma"] * 40
    frame["shallow"] = np.where(place >= count - 4, -0.2, 0.07 * x) + errors
    frame["rounded"] = (np.sin(x) * 3 + errors).round()
    frame["coded"] = frame["y"].mask(place % 17 == 5, -9999.0).mask(place % 17 == 12, frame["y"] + 1.5)
    frame["rough"] = np.cumsum(rng.normal(0, 0.1, count)) + errors
    frame["kind"] = np.where(x + np.nan_to_num(errors) > 3, "high", "low")
    frame["three"] = np.array(["a", "b", "c"])[np.minimum(x // 2, 2).astype(int)]
    frame[CELLS] = np.outer(x // 3 + 1, [1, 2, -1, 3]) + rng.normal(0, 0.05, (count, 4))
    frame.loc[3, "b"] += 9
    frame["holed"] = frame["d"].mask(place % 5 == 1)
    return frame.set_axis([f"S{row}" for row in place])


def _fit(x, y, count=60, estimator=None, sigma=False, copies=0, **options):
    frame = rows(count)
    frame = pd.concat([frame, frame.iloc[:copies]])
    options |= {"sigma": frame["sigma"]} if sigma else {}
    return (estimator or br.RobustRegressor()).fit(frame[x.split()], frame[y], **options)


def _given(y, *terms, x="x", count=40, **options):
    return _fit(x, y, count, br.RobustRegressor(*terms), **options)


def _negative():
    examples = br.NegativeExamples([[6.8]], [0.5], margin=0.5)
    return _given("y", kernels.Gaussian(), noise.Mixture(), negative=examples)


def _regressions():
    """Each fit, and words of its summary which show that it chose what its name says."""
    paper = br.RobustRegressor(kernels.Gaussian(0.7), noise.Mixture(0.1, 50, 0.03), lam=0.1, trend=None)
    arrays = rows(40)[["x", "y"]].to_numpy()
    return {
        "steps": (_fit("x", "steps", 100), "a step at"),
        "steps in time": (_fit("when", "steps", 100), "a step at"),
        "log input": (_fit("dose", "y"), "log scale"),
        "uneven noise": (_fit("x", "uneven", 120), "uneven"),
        "stuck rows": (_fit("x", "stuck", 90), "stuck sensor"),
        "burst": (_fit("x", "burst", 120), ""),
        "calendar season": (_fit("when", "daily", 150), "one day"),
        "season of any length": (_fit("x", "daily", 150), "a season"),
        "time and another input": (_fit("when u", "y", 90), ""),
        "error bars": (_fit("x", "barred", sigma=True), "the error bars"),
        "error bars with a factor": (_fit("x", "understated", sigma=True), "the error bars times"),
        "pasted copies": (_fit("x", "y", 40, copies=20), "exact copies"),
        "rounded y": (_fit("x", "rounded", 90), "rounded to steps"),
        "long tail": (_fit("x", "coded", 120), "LongTailedMixture"),
        "plane with categories": (_fit("x u site on", "plane"), "linear"),
        "far rows": (_fit("far", "line", 40), "linear"),
        "long and smooth": (_fit("x", "y", 600), ""),
        "long and rough": (_fit("x", "rough", 600), "banded"),
        "long, in two inputs": (_given("y", kernels.Gaussian(), x="x u", count=700), "low-rank"),
        "arrays": (br.RobustRegressor().fit(arrays[:, :1], arrays[:, 1]), ""),
        "the paper's": (_fit("x", "y", 40, paper), "fixed"),
        "negative examples": (_negative(), "1 given"),
        "spline": (_given("y", kernels.Spline(), noise.StudentT()), "spline"),
        "polynomial": (_given("steps", kernels.Polynomial(3) + kernels.Step(2.0), noise.SmoothAbsolute()), "degree"),
        "not robust": (_given("y", kernels.Matern(2.5) * kernels.Periodic(6.3), noise.Normal(), None, "linear"), ""),
        "own kernel": (_given("y", OwnKernel()), "OwnKernel"),
    }


def _others():
    cells = rows(40)[CELLS]
    return {
        "spectral": _fit("x", "y", 40, br.SpectralRegressor()),
        "spectral, iterated": _fit("x", "y", 40, br.SpectralRegressor("nu")),
        "spectral, coupled": _fit("x", ["y", "line"], 40, br.SpectralRegressor(coupling="auto")),
        "classifier": _fit("x u", "kind", 40, br.RobustClassifier()),
        "classifier, hinge": _fit("x u", "three", 40, br.RobustClassifier("hinge")),
        "classifier, logistic": _fit("x site", "kind", 40, br.RobustClassifier("logistic")),
        "sparse": _fit("x u v site", "plane", 40, br.SparseRegressor()),
        "sparse, lists": _fit("x u v", "line", 40, br.SparseRegressor(mu=[0, 0.1, 1])),
        "sparse, monomials": _fit("x u", "line", 40, br.SparseRegressor(dictionary=2)),
        "derivative": _fit("x u", "y", 40, br.DerivativeSelector()),
        "completer": br.MatrixCompleter().fit(rows(40)[["a", "b", "c", "holed"]]),
        "completer, replacing": br.MatrixCompleter(replace_outliers=True).fit(cells),
        "dictionary": br.DictionaryLearner(2).fit(cells),
        "dictionary, encoder": br.DictionaryLearner(2, coder="encoder").fit(cells),
        "clustering": br.RobustClustering().fit(cells),
        "clustering, euclidean": br.RobustClustering(2, metric="euclidean").fit(cells),
    }


SAMPLING = {"draws": 40, "chains": 2, "tune": 100, "random_state": 0, "cores": 1}
PRIORS = {"eps": Beta(2, 30), "scale": LogNormal(1.5, 0.3)}


def _posteriors():
    return {
        "plain": (_fit("x", "y", 40, copies=20).sample(**SAMPLING), ""),
        "priors": (_given("barred", kernels.Gaussian(), sigma=True).sample(**SAMPLING, priors=PRIORS), ""),
        "uneven": (_fit("x", "uneven", 90).sample(**SAMPLING), "Uneven noise"),
        "stuck": (_fit("x", "stuck", 90).sample(**SAMPLING), "stuck sensor"),
        "aside": (_given("shallow", kernels.Linear(), x="far").sample(**SAMPLING), "Set aside"),
        "negative": (_negative().sample(**SAMPLING), ""),
    }


def answers(loaded):
    """What a loaded file says of its own rows and of new ones, through public names alone, as one flat dict."""
    if isinstance(loaded, dict):
        found = {f"{name}/{key}": value for name, fit in loaded.items() for key, value in answers(fit).items()}
        if set(loaded) == {"north", "south"}:
            fits, new = GroupFits(loaded, **GROUPS), rows(NEW_ROWS, 1)
            found |= {"predict": fits.predict(new)} | _columns("new report", fits.report(new).table)
        return found
    new = rows(NEW_ROWS, 1)
    X = new[list(loaded.feature_names_in_)] if hasattr(loaded, "feature_names_in_") else new[["x"]].to_numpy()
    if not hasattr(loaded, "report"):
        return {"predict": loaded.predict(X)}
    report = loaded.report()
    found = _columns("report", report.table)
    for name in ("outlier_proba_", "outliers_", "coef_", "intercept_", "cluster_centers_", "components_"):
        if hasattr(loaded, name):
            found[name] = getattr(loaded, name)
    for name in ("predict", "predict_proba", "decision_function", "transform", "reconstruct", "encode"):
        if hasattr(loaded, name):
            found[name] = getattr(loaded, name)(X)
    if hasattr(loaded, "cluster_centers_"):
        found["labels_"] = loaded.labels_
    if hasattr(loaded, "predict_interval"):
        y = new.get(report.findings.y_name, new["y"])
        sigma = None if report.findings.sigma is None else new["sigma"]
        found |= {
            "sd": loaded.predict(X, return_std=True)[1],
            "observation interval": loaded.predict_interval(X, sigma=sigma),
            "curve interval": loaded.predict_interval(X, 0.5, "curve"),
            "scores": loaded.predict_outlier_proba(X, y, sigma),
            "summary": str(loaded.summary()).splitlines(),
        } | _columns("new report", loaded.report(X, y, sigma).table)
    if hasattr(loaded, "idata"):
        found |= {f"draws of {name}": draws.values for name, draws in loaded.idata["posterior"].data_vars.items()}
        found |= _columns("outlier_count_", loaded.outlier_count_.to_frame())
    return found


def _columns(title, table):
    return {f"{title}: labels": table.index.map(str)} | {f"{title}: {name}": table[name] for name in table}


def listed(values):
    """Numbers to ten digits, and all else as text."""
    values = np.asarray(values)
    if values.dtype.kind == "f":
        return np.vectorize(lambda value: float(f"{value:.10g}"), otypes=[float])(values).tolist()
    return values.astype(str).tolist()


def recorded(path):
    return json.loads(gzip.decompress(path.with_suffix(".json.gz").read_bytes()))


def _record(path):
    text = json.dumps({key: listed(values) for key, values in answers(br.load(path)).items()})
    path.with_suffix(".json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def _checked(cases):
    for name, (fit, words) in cases.items():
        assert words in fit.summary(), f"{name} lacks {words!r}:\n{fit.summary()}"
    return {name: fit for name, (fit, _) in cases.items()}


def _write():
    from tempfile import TemporaryDirectory

    from bayesreg.cli import main

    frame = rows(60)
    files = {
        "regressions": _checked(_regressions()),
        "estimators": _others(),
        "pipeline": make_pipeline(StandardScaler(), br.RobustRegressor()).fit(frame[["x"]], frame["y"]),
        "groups": dict(br.fit_groups(frame, **GROUPS, n_jobs=1)),
        "groups-sampled": dict(br.fit_groups(frame, **GROUPS, sample=SAMPLING, n_jobs=1)),
    } | {f"posterior-{name}": one for name, one in _checked(_posteriors()).items()}
    for name, fits in files.items():
        save(fits, FOLDER / f"{name}.nc")
    with TemporaryDirectory() as folder:
        frame.to_csv(table := Path(folder, "rows.csv"), index_label="id")
        for name, options in {"command": "--y barred --sigma sigma", "command-groups": "--y y --by site"}.items():
            out = Path(folder, name)
            assert main(["report", str(table), *options.split(), "--x", "x", "--label", "id", "--out", str(out)]) == 0
            (FOLDER / f"{name}.nc").write_bytes((out / "fit.nc").read_bytes())
    for path in FOLDER.glob("*.nc"):
        _record(path)


if __name__ == "__main__":
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists, and a released format's files are never rewritten.")
    FOLDER.mkdir()
    register(OwnKernel)
    warnings.simplefilter("ignore")
    _write()
