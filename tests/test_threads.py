"""Work in several threads or workers leaves the process as it found it, and a log free of progress lines."""

import io
import multiprocessing
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from bayesreg import RobustRegressor, SparseRegressor, fit_groups
from bayesreg.fitting import progress
from bayesreg.quiet import ignoring
from bayesreg.reports.figures import picture


def overlapping(context, between=lambda: None):
    """Enter in one thread and then in another, and leave in the same order."""
    first, second = context(), context()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        between()
        other.submit(second.__exit__, None, None, None).result()


def test_warnings_are_ignored_in_one_thread_alone():
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        overlapping(lambda: ignoring(UserWarning), lambda: warnings.warn("elsewhere", stacklevel=1))
        with ignoring(UserWarning, "Glyph"):
            for text, category in (("Glyph 1", UserWarning), ("text", UserWarning), ("Glyph 2", FutureWarning)):
                warnings.warn(text, category, stacklevel=1)
        assert warnings.filters == before
    assert [str(one.message) for one in caught] == ["elsewhere", "text", "Glyph 2"]


OVERLAPPING_FITS = """
import runpy, sys
from threadpoolctl import threadpool_info
from bayesreg.fitting.progress import one_thread

overlapping = runpy.run_path(sys.argv[1])["overlapping"]

def counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

before = counts()
with one_thread():
    assert set(counts()) <= {1}
overlapping(one_thread)
assert counts() == before, (before, counts())
"""


def test_overlapping_fits_give_blas_its_threads_back():
    # In a process of its own, since threadpoolctl lets no other thread change a limit that the test has set.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING_FITS, __file__], env=environment, check=True)


def test_two_pictures_at_once_leave_rcparams_alone():
    started, entered, finished = threading.Event(), threading.Event(), threading.Event()
    with mpl.rc_context({"lines.linewidth": 7}), ThreadPoolExecutor(2) as pool:
        before = mpl.rcParams.copy()
        first = pool.submit(picture, "", [lambda _: (started.set(), entered.wait(0.5))], 1)
        started.wait()
        second = pool.submit(picture, "", [lambda _: (entered.set(), finished.wait(5))], 1)
        first.result()
        finished.set()
        second.result()
        assert mpl.rcParams.copy() == before


@pytest.fixture(scope="module")
def frame():
    x = np.repeat(np.arange(20.0), 6)
    return pd.DataFrame({"g": np.arange(120) % 6, "x": x, "y": x + np.random.default_rng(0).normal(0, 0.1, 120)})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "sequential"])
@pytest.mark.parametrize("estimator", [None, SparseRegressor()])
def test_groups_are_fitted_under_any_backend(frame, backend, estimator):
    expected = fit_groups(frame, y="y", x="x", by="g", estimator=estimator, n_jobs=1)
    before = list(warnings.filters)
    with joblib.parallel_config(backend, n_jobs=2):
        fits = fit_groups(frame, y="y", x="x", by="g", estimator=estimator)
    np.testing.assert_allclose(fits.outlier_proba_, expected.outlier_proba_, atol=1e-9)
    assert len(fits) == 6 and warnings.filters == before


def test_groups_sampled_in_threads_give_the_same_draws_and_one_warning(frame):
    options = {"y": "y", "x": "x", "by": "g", "sample": {"draws": 10, "chains": 2, "tune": 10}}
    with pytest.warns(ConvergenceWarning):
        expected = fit_groups(frame, **options, n_jobs=1)
    with joblib.parallel_config("threading"), pytest.warns(ConvergenceWarning) as caught:
        fits = fit_groups(frame, **options, n_jobs=3)
    assert len(caught) == 1 and all(fits[label].idata.identical(expected[label].idata) for label in range(6))


def test_a_pools_process_knows_that_it_is_a_worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(progress.in_worker).result() and not progress.in_worker()


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("stream, shown", [(io.StringIO, False), (Terminal, True), (Notebook, True)])
def test_a_slow_fit_shows_its_progress_only_to_a_person(frame, monkeypatch, stream, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", written := stream())
    RobustRegressor().fit(frame[["x"]], frame["y"])
    assert bool(written.getvalue()) == shown
