"""The ``bayesreg`` command. Nothing heavy is imported until the arguments have been checked."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bayesreg.cli.arguments import Exit, parse

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    options = parse(argv)
    try:
        from bayesreg.cli.commands import report, score

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            outcome = (report if options.command == "report" else score)(options)
    except (ValueError, OSError) as error:
        if options.traceback:
            raise
        _say(f"bayesreg: {error}", sys.stderr)
        return Exit.REFUSED
    except MemoryError:
        _say("bayesreg: out of memory. Use fewer inputs (--x), or split the rows into groups (--by).", sys.stderr)
        return Exit.FAULT
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    _say("\n".join(outcome.lines), sys.stdout)
    return outcome.code


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"bayesreg: warning: {message}", sys.stderr)


def _say(text: str, stream: Any) -> None:
    """Print users' text on any terminal, and let none of it act as a control code."""
    encoding = stream.encoding or "utf-8"
    try:
        print(_CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough; Python would fail again in its flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
