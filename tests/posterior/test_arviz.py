"""ArviZ reads the draws rightly, however many rows there are and whatever they are called."""

import datetime as dt

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesreg import RobustRegressor, load
from bayesreg.kernels import Gaussian, Linear
from bayesreg.posterior import sampling
from bayesreg.posterior.tree import aligned, flat_labels

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Estimated shape")
ROWS = 12
DAYS = pd.date_range("2021-03-22", periods=ROWS)
LABELS = {
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "dates": DAYS,
    "repeated dates": DAYS[: ROWS // 2].repeat(2),
    "a blank date": DAYS[1:].insert(0, pd.NaT),
    "date objects": pd.Index([dt.date(2021, 1, day + 1) for day in range(ROWS)]),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "categories": pd.CategoricalIndex(list("abcdefghijkl")),
    "repeated categories": pd.CategoricalIndex([1, 2, None] * 4),
    "intervals": pd.interval_range(0, ROWS),
    "text": pd.Index(list("abcdefghijké")),
    "repeated numbers": pd.Index([0, 1, 2] * 4),
    "nullable": pd.Index([*range(ROWS - 1), None], dtype="Int64"),
    "arrow": pd.Index(range(ROWS), dtype="int64[pyarrow]"),
    "booleans": pd.Index([True, False] * 6),
    "mixed": pd.Index([1, "1", None, 2.5, (1, 2), "a\0"] * 2),
    "levels": pd.MultiIndex.from_product([["a", "b", "a"], DAYS[:4]]),
}


@pytest.mark.parametrize("name", LABELS)
def test_any_labels_are_written_and_summarised(name, tmp_path):
    X = pd.DataFrame({"x": np.arange(float(ROWS))}, LABELS[name])
    model = RobustRegressor(Linear()).fit(X, X["x"] + np.random.default_rng(0).normal(0, 0.1, ROWS))
    posterior = model.sample(20, 2, 0, tune=5)
    posterior.idata.to_netcdf(tmp_path / "draws.nc")
    rows = posterior.idata["rows"].indexes["row"]
    assert rows.is_unique and list(xr.load_datatree(tmp_path / "draws.nc")["rows"].indexes["row"]) == list(rows)
    assert len(az.summary(posterior.idata, group="rows", var_names="f", kind="stats")) == ROWS
    assert len(az.loo(posterior.idata, pointwise=True).pareto_k) == ROWS
    assert len(set(model.to_pymc().coords["row"])) == ROWS
    assert posterior.report().table.index.equals(X.index)


def test_labels_stay_recognisable():
    assert list(flat_labels(pd.Index(["a", "a", "a (2)", "b", "a"]))) == ["a", "a (3)", "a (2)", "b", "a (4)"]
    assert list(flat_labels(pd.CategoricalIndex([3, 1]))) == [3, 1]
    assert flat_labels(LABELS["zoned"])[0] == pd.Timestamp("2021-03-21 23:00")
    assert flat_labels(LABELS["periods"])[0] == "2021-03-22"


@pytest.fixture(scope="module")
def model():
    X = np.linspace(0, 6, 60)[:, None]
    return RobustRegressor(Gaussian()).fit(X, np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 60))


@pytest.mark.parametrize("chains", [1, 2])
def test_loo_on_thinned_rows_is_loo_on_thinned_draws(model, chains, monkeypatch, tmp_path):
    whole = model.sample(161, chains, 0, tune=30)
    monkeypatch.setattr(sampling, "ROW_CELLS", 1)  # as with very many rows
    thinned = model.sample(161, chains, 0, tune=30)
    tree, same = thinned.idata, whole.idata
    kept = tree["log_likelihood"]["draw"].values
    assert len(kept) * chains == 80 and "all_posterior" not in whole.idata
    xr.testing.assert_equal(tree["all_posterior"].to_dataset(), same["posterior"].to_dataset())
    groups = {name: same[name].to_dataset().sel(draw=kept) for name in ("posterior", "log_likelihood")}
    found, expected = (az.loo(one, pointwise=True) for one in (tree, xr.DataTree.from_dict(groups)))
    np.testing.assert_allclose(found.pareto_k, expected.pareto_k)
    assert found.elpd == pytest.approx(az.loo(whole.idata).elpd, abs=2)
    thinned.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").idata.identical(tree)


def test_thinning_hides_no_divergence():
    every, steps = {"chain": [0], "draw": np.arange(10)}, ("chain", "draw")
    groups = {
        "posterior": xr.Dataset({"lam": (steps, np.ones((1, 10)))}, every),
        "sample_stats": xr.Dataset({"diverging": (steps, np.isin(np.arange(10), [0, 9])[None])}, every),
        "log_likelihood": xr.Dataset({"y": (steps, np.ones((1, 3)))}, every | {"draw": [2, 5, 8]}),
    }
    assert aligned(xr.DataTree.from_dict(groups))["sample_stats"]["diverging"].values.tolist() == [[True, False, True]]
