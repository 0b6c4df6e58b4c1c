import os
import signal
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from bayesreg import RobustRegressor, fit_groups
from bayesreg.posterior import sampling

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
COLUMNS = {"y": "y", "x": "t", "by": "sensor"}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def assert_same(fits, sensors, local):
    pd.testing.assert_frame_equal(fits.summary, local.summary)
    table = fits.table().compute().loc[sensors.index]
    np.testing.assert_allclose(table["outlier_proba"], local.outlier_proba_, atol=1e-9)
    assert list(table["outlier"]) == list(sensors["bad"])


def test_a_pandas_frame_is_fitted_on_the_cluster(client, sensors, local):
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    np.testing.assert_allclose(fit_groups(sensors, **COLUMNS).outlier_proba_, local.outlier_proba_, atol=1e-9)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == before + 6


def test_a_dask_frame_stays_on_the_cluster(client, sensors, local, monkeypatch):
    frame, fetched, gather = dd.from_pandas(sensors, npartitions=3), [], client.gather

    def watched(*arguments, **options):
        fetched.append(gather(*arguments, **options))
        return fetched[-1]

    with monkeypatch.context() as patch:
        patch.setattr(client, "gather", watched)
        fits = fit_groups(frame, **COLUMNS)
    assert fetched
    assert all(isinstance(part, dict) for result in fetched for part in (result if type(result) is list else [result]))
    assert "DataFrame" not in repr([type(value) for part in fetched[0] for value in part.values()])
    assert_same(fits, sensors, local)
    np.testing.assert_allclose(fits["b"].outlier_proba_, local["b"].outlier_proba_, atol=1e-9)
    assert len(fits.report().suspects) == 4
    assert "only the 2 groups" in fits.report(max_rows=60).to_html()


def test_a_killed_worker_changes_no_answer(client, sensors, local, tmp_path):
    killed = tmp_path / "killed"

    class KillsItsWorkerOnce(RobustRegressor):
        def fit(self, X, y):
            if 0 < y.index[0] <= 20 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return RobustRegressor().fit(X, y)

    fits = fit_groups(dd.from_pandas(sensors, npartitions=3), **COLUMNS, estimator=KillsItsWorkerOnce())
    assert killed.exists()
    assert_same(fits, sensors, local)


def test_a_task_starts_no_processes_and_waits_for_no_other_tasks(client, sensors, local):
    def task():
        settings = sampling.Settings(1000, 4, 200, None, None, False)
        with mock.patch("joblib.cpu_count", return_value=8), mock.patch("multiprocessing.parent_process", lambda: None):
            return sampling._workers(settings), fit_groups(sensors, **COLUMNS).outlier_proba_

    # One for each thread of the cluster, so that none is left for tasks that they might submit.
    for future in [client.submit(task, pure=False) for _ in range(2)]:
        processes, proba = future.result(timeout=120)
        assert processes == 1
        np.testing.assert_allclose(proba, local.outlier_proba_, atol=1e-9)
