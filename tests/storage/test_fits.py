"""Real fits: through a file today, and from the committed files of every format."""

import dataclasses
import json
import runpy
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg
from bayesreg import kernels, noise
from bayesreg.storage import load, registry, save
from bayesreg.storage.graph import Packer
from bayesreg.storage.schema import FORMAT, UNLISTED
from bayesreg.terms import Term

script = runpy.run_path(str(Path(__file__).with_name("write_fixtures.py")))
CASES, FIXTURES, results, rows = (script[name] for name in ("CASES", "FIXTURES", "results", "rows"))
ONLY_FOR_LEARNING = {"Sites": {"log_density", "squares", "factor", "shares"}, "Events": {"log_probability"}}


def assert_same(loaded, fit, where="fit"):
    """Down to the last attribute, so that nothing which a fit gains is silently left out of its file."""
    cls = type(fit)
    if cls.__module__.startswith("bayesreg."):
        assert type(loaded) is cls, where
        names = [field.name for field in dataclasses.fields(fit)] if dataclasses.is_dataclass(fit) else vars(fit)
        for name in set(names) - ONLY_FOR_LEARNING.get(cls.__name__, set()):
            if not isinstance(getattr(cls, name, None), cached_property):
                assert_same(getattr(loaded, name), getattr(fit, name), f"{where}.{name}")
    elif isinstance(fit, list | tuple):
        for position, pair in enumerate(zip(loaded, fit, strict=True)):
            assert_same(*pair, f"{where}[{position}]")
    elif isinstance(fit, dict):
        assert_same(list(loaded.items()), list(fit.items()), where)
    elif isinstance(fit, pd.DataFrame | pd.Index | xr.DataTree):
        assert loaded.equals(fit), where
    elif isinstance(fit, np.ndarray) and fit.dtype.kind == "f":
        np.testing.assert_allclose(loaded, fit, rtol=1e-12, atol=1e-12, err_msg=where)
    else:
        np.testing.assert_equal(loaded, fit, err_msg=where)


def unlisted(fit):
    """The classes in a fit that have an attribute which the schema does not list."""
    (packer := Packer()).pack(fit)
    return [node[1] for node in packer.nodes if node[0] == "object" and UNLISTED in node[2::2]]


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_gives_identical_results(name, tmp_path):
    fit = CASES[name]()
    fit.save(tmp_path / "fit.nc")
    loaded = bayesreg.load(tmp_path / "fit.nc")
    np.testing.assert_equal(results(loaded), results(fit))
    assert repr(clone(loaded)) == repr(fit) and set(vars(loaded)) <= set(vars(fit))
    assert loaded.report().findings.facts == fit.report().findings.facts
    assert_same(loaded, fit)
    assert unlisted(fit) == []


@pytest.mark.parametrize("count", [20, 150], ids=["held", "relearned"])
def test_a_loaded_fit_is_updated_as_the_original_is(count, tmp_path):
    fit, new = CASES["series"](), script["readings"](count, 240)
    fit.save(tmp_path / "fit.nc")
    updated = load(tmp_path / "fit.nc").update(new[["when"]], new["y"])
    updated.save(tmp_path / "fit.nc")
    assert_same(load(tmp_path / "fit.nc"), fit.update(new[["when"]], new["y"]))


def test_a_subclass_and_what_a_user_has_set_are_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    @registry.register
    class Mine(bayesreg.RobustRegressor):
        pass

    frame = rows(30)
    for cls in (Mine, bayesreg.RobustRegressor):
        fit = cls().fit(frame[["x"]], frame["y"])
        fit.instrument = "scales no. 4"
        fit.save(tmp_path / "fit.nc")
        loaded = load(tmp_path / "fit.nc")
        assert type(loaded) is cls and loaded.instrument == fit.instrument
        np.testing.assert_equal(results(loaded), results(fit))


def test_a_pipeline_is_saved_whole(tmp_path):
    frame = rows(30)
    pipeline = make_pipeline(StandardScaler(), bayesreg.RobustRegressor()).fit(frame[["x"]], frame["y"])
    save(pipeline, tmp_path / "fit.nc")
    np.testing.assert_array_equal(load(tmp_path / "fit.nc").predict(frame[["x"]]), pipeline.predict(frame[["x"]]))


def test_every_public_estimator_and_term_is_registered():
    public = [getattr(module, name) for module in (bayesreg, kernels, noise) for name in module.__all__]
    classes = [cls for cls in public if isinstance(cls, type) and (hasattr(cls, "fit") or issubclass(cls, Term))]
    abstract = {"Kernel", "Pair", "Part", "Stationary", "NoiseModel", "ContinuousNoise"}
    assert {cls.__name__ for cls in classes if registry.name_of(cls) is None} <= abstract


def test_every_format_has_a_file():
    missing = [version for version in range(1, FORMAT + 1) if not (FIXTURES / f"format{version}-fits.nc").exists()]
    assert not missing, "run python tests/storage/write_fixtures.py"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.nc")), ids=lambda path: path.stem)
def test_files_of_every_format_give_the_results_recorded_with_them(path):
    fits = load(path)
    assert unlisted(fits) == []
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        found = results(fits[name])
        for key, values in expected.items():
            if np.asarray(values).dtype.kind == "f":  # another BLAS may round otherwise
                np.testing.assert_allclose(found[key], values, rtol=1e-6, atol=1e-8, err_msg=f"{name}: {key}")
            else:
                assert found[key] == values, f"{name}: {key}"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_loaded_fit_is_sampled_and_its_posterior_saved(tmp_path):
    import arviz as az

    fit, path = CASES["dates and categories"](), tmp_path / "fit.nc"
    fit.save(path)
    posterior, from_file = (one.sample(20, 2, random_state=0, tune=30, cores=1) for one in (fit, load(path)))
    xr.testing.assert_identical(from_file.idata, posterior.idata)
    expected = results(posterior)
    posterior.save(path)
    np.testing.assert_equal(results(load(path)), expected)
    assert_same(load(path), posterior)
    assert unlisted(posterior) == []
    with az.from_netcdf(path) as opened:
        assert az.summary(opened).equals(az.summary(posterior.idata))
        assert opened["rows"]["row"].values[0] == "S0"
