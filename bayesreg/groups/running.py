"""One task for each group, on this machine's cores or on a Dask cluster. A lost process loses one group at most."""

import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from typing import Any

import joblib
import pandas as pd
from tqdm.auto import tqdm

from bayesreg.fitting.progress import in_dask_worker, in_worker, watched
from bayesreg.groups.job import Failure

type Task = Callable[[pd.DataFrame], Any]

WORTH_WORKERS = 6.0  # seconds of work; a worker takes about half as long to start and load the libraries
LONG_GROUP = 500_000  # rows; such a fit is known to outlast that start
QUIET_SECONDS = 3.0
DIED = Failure("The process that was fitting this group died; it may have run out of memory.")


def active_client() -> Any:
    """The Dask client that the user has opened, or None. A task that waited for other tasks could block its cluster."""
    distributed = None if in_dask_worker() else sys.modules.get("distributed")
    try:
        return distributed.get_client() if distributed else None
    except ValueError:
        return None


def progress(total: int) -> tqdm:
    return tqdm(total=total, desc="Fitting", unit=" groups", delay=QUIET_SECONDS, leave=False, disable=not watched())


def run_locally(task: Task, parts: Mapping[Hashable, pd.DataFrame], n_jobs: int | None) -> dict[Hashable, Any]:
    """The task's result for each part, in the parts' order."""
    outcomes: dict[Hashable, Any] = {}
    # Libraries that a fit calls use catch_warnings, which leaves its filters behind when threads overlap in it.
    with warnings.catch_warnings(), progress(len(parts)) as bar:
        for label, outcome in _in_processes(task, parts, n_jobs):
            outcomes[label] = outcome
            bar.update()
    return {label: outcomes[label] for label in parts}


def run_on_cluster(client: Any, task: Task, parts: Mapping[Hashable, pd.DataFrame]) -> dict[Hashable, Any]:
    """The task's result for each part, in the parts' order."""
    # The rows travel inside their task: unlike scattered data, which joblib's backend uses, it outlives a worker.
    futures = {label: client.submit(task, rows, pure=False) for label, rows in parts.items()}
    return collect(futures)


def collect(futures: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """The results of Dask futures. Dask reruns what a dead worker held, and gives up on a task that kills several."""
    from distributed import KilledWorker, as_completed

    labels, outcomes = {future.key: label for label, future in futures.items()}, {}
    with progress(len(futures)) as bar:
        for future in as_completed(futures.values()):
            try:
                outcomes[labels[future.key]] = future.result()
            except KilledWorker:
                outcomes[labels[future.key]] = DIED
            bar.update()
    return {label: outcomes[label] for label in futures}


def _in_processes(
    task: Task, parts: Mapping[Hashable, pd.DataFrame], n_jobs: int | None
) -> Iterator[tuple[Hashable, Any]]:
    waiting = dict(parts)
    if n_jobs is None and joblib.effective_n_jobs(None) == 1 and not in_worker():
        yield from _while_quick(task, waiting)
        n_jobs = -1
    # Some backends, such as "multiprocessing", give their results only all at once.
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    return_as = "generator_unordered" if streams else "list"
    while waiting:
        try:
            calls = [joblib.delayed(_labelled)(task, label, rows) for label, rows in waiting.items()]
            # Not memory-mapped: a fit outlives the temporary files.
            for label, outcome in joblib.Parallel(n_jobs, return_as=return_as, max_nbytes=None)(calls):
                del waiting[label]
                yield label, outcome
        except BrokenExecutor:
            # Any of the groups under way may be the cause. Alone in a worker, each shows whether it is.
            for label in list(waiting)[: 2 * joblib.effective_n_jobs(n_jobs)]:
                try:
                    outcome = joblib.Parallel(n_jobs, max_nbytes=None)([joblib.delayed(task)(waiting.pop(label))])[0]
                except BrokenExecutor:
                    outcome = DIED
                yield label, outcome


def _while_quick(task: Task, waiting: dict[Hashable, pd.DataFrame]) -> Iterator[tuple[Hashable, Any]]:
    """Work through the groups here, smallest first, until the rest is worth the start of other processes."""
    allowance = WORTH_WORKERS / 2  # the first fit also loads libraries
    for label in sorted(waiting, key=lambda label: len(waiting[label])):
        if len(waiting) > 1 and len(waiting[label]) > LONG_GROUP:
            return
        start = time.perf_counter()
        outcome = task(waiting.pop(label))
        seconds, allowance = time.perf_counter() - start - allowance, 0.0
        yield label, outcome
        if len(waiting) > 1 and seconds * len(waiting) > WORTH_WORKERS:
            return


def _labelled(task: Task, label: Hashable, rows: pd.DataFrame) -> tuple[Hashable, Any]:
    return label, task(rows)
