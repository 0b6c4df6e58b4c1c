"""Saving when the disk is full, and saving what scikit-learn has added to an estimator."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesreg import RobustRegressor, SparseRegressor
from bayesreg.storage import files, load, save

X = np.linspace(0, 6, 40)[:, None]
Y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 40)

# In a process of its own, since the limit would also bind pytest, and a crash would end it.
FULL_DISK = """
import errno, resource, sys
from pathlib import Path
import bayesreg
from bayesreg.cli import main

def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

def contents():
    return {path: path.read_bytes() for path in Path("out").iterdir()}

command = "report rows.csv --y y --x x --shape smooth --out out".split()
assert main(command) == 0
before = contents()
for fit in bayesreg.load("out/fit.nc"), bayesreg.load(sys.argv[1]):
    for size in (0, 1000, 25_000):
        limit(size)
        try:
            fit.save("out/fit.nc")
        except OSError as error:
            assert error.errno == errno.EFBIG and "out/fit.nc" in str(error), error
        else:
            raise AssertionError("saved")
for written in before.values():
    limit(len(written) - 1000)
    assert main(command) == 2
assert contents() == before
limit(10**8)
fit.save("elsewhere.nc")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_a_full_disk_is_an_error_that_names_the_file_and_loses_nothing(tmp_path):
    x = np.linspace(0, 6, 150)  # so many that a dense fit.nc is the largest result, and can fail alone
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    posterior = Path(__file__).parent / "fixtures" / "0.1.0" / "posterior-plain.nc"
    done = subprocess.run([sys.executable, "-c", FULL_DISK, posterior], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name in ("rows.csv", "report.html", "fit.nc"):
        assert f"bayesreg: Cannot write out/{name}: File too large." in done.stderr
    assert load(tmp_path / "elsewhere.nc").outliers_[10]


def test_large_and_small_arrays_keep_their_places(tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.random(size) for size in (3, files.LARGE_CHUNK // 4, files.LARGE_CHUNK // 2, 0, files.LARGE_CHUNK, 5)]
    save(arrays, tmp_path / "arrays.nc")
    np.testing.assert_equal(load(tmp_path / "arrays.nc"), arrays)


@pytest.mark.parametrize("estimator", [RobustRegressor(), SparseRegressor()])
def test_requests_for_metadata_are_saved(estimator, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = clone(estimator).set_score_request(sample_weight="importance").fit(X, Y)
    estimator.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.get_metadata_routing().score.requests == {"sample_weight": "importance"}
    assert not sklearn.get_config()["enable_metadata_routing"]


def test_a_loaded_pipeline_still_routes_its_error_bars(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), RobustRegressor().set_fit_request(sigma=True))
        save(pipeline.fit(X, Y, sigma=np.full(40, 0.1)), tmp_path / "fit.nc")
        refitted = clone(load(tmp_path / "fit.nc")).fit(X, Y, sigma=np.full(40, 0.1))
        assert "error bars" in refitted[-1].summary()
