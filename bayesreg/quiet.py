"""Ignoring warnings in one thread alone.

``warnings.catch_warnings`` saves and restores the filters of the whole process. When two threads overlap in it, the
second restores the first one's filters, and the user's warnings stay ignored for good.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_categories: ContextVar[tuple[type[Warning], ...]] = ContextVar("ignored warnings", default=())


def is_ignored(category: type) -> bool:
    """Whether this thread is within `ignoring` for the category."""
    return issubclass(category, _categories.get())


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return is_ignored(category)


class _Ignored(Warning, metaclass=_ByThread):
    """Covers the categories that the asking thread ignores, so a filter on it does nothing anywhere else."""


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Ignore this thread's warnings of a category; given the pattern ``message``, only those that start with it."""
    filters: Any = warnings.filters
    entry = ("ignore", re.compile(message) if message else None, _Ignored, None, 0)
    token = _categories.set((*_categories.get(), category))
    filters.insert(0, entry)
    try:
        yield
    finally:
        _categories.reset(token)
        with suppress(ValueError):  # warnings.resetwarnings has already removed it
            filters.remove(entry)
