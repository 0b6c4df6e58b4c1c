"""One update of a saved fit at a time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process holds this lock. The system releases it when its holder ends, however that happens.

    The lock is on an empty file beside ``path``, which is itself replaced. That file stays: if it were removed,
    a process that already waits on it and one that makes it anew would both go ahead.
    """
    target = path.resolve()
    try:
        file = target.with_name(f".{target.name}.lock").open("ab")
    except OSError as error:
        raise type(error)(f"Cannot update {path}: {error.strerror}.") from error
    with file:
        _acquire(file.fileno())
        yield


if sys.platform == "win32":
    import errno
    import msvcrt

    def _acquire(descriptor: int) -> None:
        while True:
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
            except OSError as error:
                if error.errno != errno.EDEADLOCK:  # which only says that ten seconds have passed
                    raise

else:
    import fcntl

    def _acquire(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
