"""Real fits: through a file today, and from the committed files of every format."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg
from bayesreg import kernels, noise
from bayesreg.storage import load, registry, save
from bayesreg.storage.schema import FORMAT
from bayesreg.terms import Term

script = runpy.run_path(str(Path(__file__).with_name("write_fixtures.py")))
CASES, FIXTURES, results, rows = (script[name] for name in ("CASES", "FIXTURES", "results", "rows"))


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_gives_identical_results(name, tmp_path):
    fit = CASES[name]()
    fit.save(tmp_path / "fit.nc")
    loaded = bayesreg.load(tmp_path / "fit.nc")
    np.testing.assert_equal(results(loaded), results(fit))
    assert repr(clone(loaded)) == repr(fit) and set(vars(loaded)) <= set(vars(fit))
    assert loaded.report().findings.facts == fit.report().findings.facts


def test_a_pipeline_is_saved_whole(tmp_path):
    frame = rows(30)
    pipeline = make_pipeline(StandardScaler(), bayesreg.RobustRegressor()).fit(frame[["x"]], frame["y"])
    save(pipeline, tmp_path / "fit.nc")
    np.testing.assert_array_equal(load(tmp_path / "fit.nc").predict(frame[["x"]]), pipeline.predict(frame[["x"]]))


def test_every_public_estimator_and_term_is_registered():
    public = [getattr(module, name) for module in (bayesreg, kernels, noise) for name in module.__all__]
    classes = [cls for cls in public if isinstance(cls, type) and (hasattr(cls, "fit") or issubclass(cls, Term))]
    abstract = {"Kernel", "Pair", "Stationary", "NoiseModel", "ContinuousNoise"}
    assert {cls.__name__ for cls in classes if registry.name_of(cls) is None} <= abstract


def test_every_format_has_a_file():
    assert all((FIXTURES / f"format{version}-fits.nc").exists() for version in range(1, FORMAT + 1))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.nc")), ids=lambda path: path.stem)
def test_files_of_every_format_give_the_results_recorded_with_them(path):
    fits = load(path)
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
    with az.from_netcdf(path) as opened:
        assert az.summary(opened).equals(az.summary(posterior.idata))
        assert opened["rows"]["row"].values[0] == "S0"
