"""Writing files so that a reader finds the old ones or the new ones, whole, and never a part or a mixture."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

type Location = str | os.PathLike[str]

TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, which takes its place if the block ends without an error.

    A file that is replaced keeps its permissions, and a symbolic link keeps pointing at it. A write that fails raises
    an ``OSError`` that names ``path``.
    """
    with _unwinding_on_termination(), _Draft.beside(path) as draft:
        with draft.writing():
            yield draft.temporary
        draft.publish()


def write_together(writers: Mapping[Path, Callable[[Path], object]]) -> None:
    """Replace every path with what its writer writes, as `replacing` does; or, after any failure, none of them."""
    with _unwinding_on_termination(), ExitStack() as cleanup:
        drafts = [cleanup.enter_context(_Draft.beside(path)) for path in writers]
        for draft, write in zip(drafts, writers.values(), strict=True):
            with draft.writing():
                write(draft.temporary)
        with ExitStack() as undo:
            for draft in drafts:
                draft.keep_previous()
                undo.callback(draft.withdraw)
                draft.publish()
            undo.pop_all()


@dataclass
class _Draft:
    path: Location
    """As the user wrote it."""
    target: Path
    temporary: Path
    previous: Path
    """Where the target's old contents wait until the other files have taken their places."""

    @classmethod
    @contextmanager
    def beside(cls, path: Location) -> Iterator["_Draft"]:
        target, token = Path(path).expanduser().resolve(), secrets.token_hex(6)
        if target.is_dir():
            raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        own = [target.with_name(f".{token}.{state}{target.suffix}") for state in ("partial", "previous")]
        draft = cls(path, target, *own)
        try:
            with draft._naming_errors():
                draft.temporary.touch(exist_ok=False)
                if target.exists():
                    shutil.copymode(target, draft.temporary)
            yield draft
        finally:
            for leftover in (draft.temporary, draft.previous):
                with suppress(OSError):  # it must not hide the error that led here
                    leftover.unlink()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._naming_errors():
            yield
            with self.temporary.open("rb+") as written:
                os.fsync(written.fileno())

    def publish(self) -> None:
        with self._naming_errors():
            self.temporary.replace(self.target)

    def keep_previous(self) -> None:
        if not self.target.exists():
            return
        if os.name == "posix":  # Windows could not remove a link to a file that another program holds open
            with suppress(OSError):  # some file systems have no links
                self.previous.hardlink_to(self.target)
                return
        with self._naming_errors():
            shutil.copy2(self.target, self.previous)

    def withdraw(self) -> None:
        """Undo `publish`, if it took place."""
        if self.temporary.exists():
            return
        with self._naming_errors():
            if self.previous.exists():
                self.previous.replace(self.target)
            else:
                self.target.unlink()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            own = (self.temporary, self.target, self.previous)
            if isinstance(error.filename, str | Path) and Path(error.filename) not in own:
                raise  # it concerns a file that the writer was reading
            # A writer that itself calls `replacing` has named the temporary file.
            origin = error.__cause__ if isinstance(error.__cause__, OSError) else error
            reason = os.strerror(origin.errno) if origin.errno else str(origin).rstrip(".")
            held = isinstance(error, PermissionError) and self.target.exists()
            kind = type(error) if type(error).__module__ == "builtins" else OSError
            named = kind(f"Cannot write {self.path}: {reason}." + " Is it read-only, or open in a program?" * held)
            named.errno = error.errno
            raise named from error


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Let a signal that would end the process at once run the ``finally`` blocks first, and then end it.

    A program's own handler is left alone, and Python lets only the main thread set one.
    """
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not interrupt the cleaning up
            raise SystemExit(128 + number)

    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in TERMINATIONS if main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
