"""Loops over rows that NumPy cannot express are compiled by numba, once, and kept in its cache."""

from collections.abc import Callable
from typing import Any

import numba

_ARITHMETIC = {"contract", "arcp", "nsz", "reassoc"}  # fast, but with infinities and NaN kept


def compiled[F: Callable[..., Any]](function: F) -> F:
    jit = numba.njit(nogil=True, error_model="numpy", fastmath=_ARITHMETIC)(function)
    try:
        jit.enable_caching()
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        pass
    return jit  # type: ignore[no-any-return]
