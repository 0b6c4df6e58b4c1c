"""The ``bayesreg`` command. Nothing heavy is imported until the arguments have been checked."""

import os
import re
import sys
import traceback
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
    except MemoryError:
        _say("bayesreg: out of memory. Use fewer inputs (--x), or split the rows into groups (--by).", sys.stderr)
        return Exit.FAULT
    except Exception as error:
        if options.traceback:
            raise
        if _is_refusal(error):
            _say(f"bayesreg: {error}", sys.stderr)
            return Exit.REFUSED
        fault = f"{type(error).__name__}: {str(error).strip()}"
        _say(f"bayesreg: a fault in bayesreg stopped the run ({fault}). Add --traceback for a bug report.", sys.stderr)
        return Exit.FAULT
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    _say("\n".join(outcome.lines), sys.stdout)
    return outcome.code


def _is_refusal(error: Exception) -> bool:
    """Whether a check raised it. NumPy's arithmetic raises ValueError too, and then the user is not to blame."""
    if not isinstance(error, ValueError):
        return isinstance(error, OSError)
    source = traceback.extract_tb(error.__traceback__)[-1].line
    return not source or re.search(r"\braise\b", source) is not None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"bayesreg: warning: {message}", sys.stderr)


def _say(text: str, stream: Any) -> None:
    """Print users' text on any terminal, and let none of it act as a control code."""
    encoding, text = stream.encoding or "utf-8", text.replace("−", "-")  # most code pages have no minus sign
    try:
        print(_CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough; Python would fail again in its flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
