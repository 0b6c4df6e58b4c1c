"""The setting in which a fit runs: its threads and processes, and a progress line if it is slow."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

QUIET_SECONDS = 4.0
_limiting = threading.Lock()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Gives BLAS one thread. NumPy and SciPy each bring a pool, and on small matrices the two starve each other."""
    with ExitStack() as limit:
        with _limiting:
            # A pool that another thread's fit has limited is left to that fit, or its limit would be restored for good.
            pools = _thread_pools().select(user_api="blas")
            if wide := [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]:
                limit.enter_context(pools.select(filepath=wide).limit(limits=1))
        yield


def in_worker() -> bool:
    """Whether this runs as a task of joblib, Dask or a process pool, whose owner has already shared out the cores."""
    if joblib.parallel.get_active_backend()[0].nesting_level or multiprocessing.parent_process() is not None:
        return True
    return in_dask_worker()


def in_dask_worker() -> bool:
    distributed = sys.modules.get("distributed")
    try:
        return distributed is not None and distributed.get_worker() is not None
    except ValueError:
        return False


def watched() -> bool:
    """Whether standard error is a terminal or a notebook. A log would keep every redrawing of a progress line."""
    if any(cls.__module__.startswith("ipykernel.") for cls in type(sys.stderr).__mro__):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is no such stream, or it is closed
        return False


@contextmanager
def working(rows: int, show: bool) -> Iterator[Callable[[], object]]:
    """Yields the function to call after each pass."""
    layout, hidden = f"Fitting {rows:,} rows: pass {{n}}, {{elapsed}}", not (show and watched())
    with one_thread(), tqdm(bar_format=layout, delay=QUIET_SECONDS, leave=False, disable=hidden, miniters=1) as bar:
        yield bar.update
