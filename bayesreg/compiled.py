"""Loops over rows that NumPy cannot express are compiled by numba, once, and kept in its cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

_ARITHMETIC = {"contract", "arcp", "nsz", "reassoc"}  # fast, but with infinities and NaN kept


def compiled[F: Callable[..., Any]](function: F) -> F:
    jit = numba.njit(nogil=True, error_model="numpy", fastmath=_ARITHMETIC)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        jit.enable_caching()
    return jit  # type: ignore[return-value]


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a step of a compiled loop. A real call counts references to its arrays, which costs more than the step."""
    return numba.njit(error_model="numpy", fastmath=_ARITHMETIC, forceinline=True)(function)  # type: ignore[return-value]
