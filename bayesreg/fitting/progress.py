"""The setting in which a fit runs: its threads, and a progress line if it is slow."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

QUIET_SECONDS = 4.0


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Gives BLAS one thread. NumPy and SciPy each bring a pool, and on small matrices the two starve each other."""
    return _thread_pools().limit(limits=1, user_api="blas")


@contextmanager
def working(rows: int, show: bool) -> Iterator[Callable[[], object]]:
    """Yields the function to call after each pass."""
    layout = f"Fitting {rows:,} rows: pass {{n}}, {{elapsed}}"
    with (
        one_thread(),
        tqdm(bar_format=layout, delay=QUIET_SECONDS, leave=False, disable=not show, miniters=1) as bar,
    ):
        yield bar.update
