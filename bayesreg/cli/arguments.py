"""The command line's options, and the checks that need no data."""

import argparse
import codecs
import os
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from bayesreg import __version__

PAGE, ROWS, FIT = "report.html", "rows.csv", "fit.nc"
RESPONSES = ("identity", "sqrt", "log", "logit", "count", "asinh")
SHAPES = ("linear", "quadratic", "smooth", "rough")
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


class Exit(IntEnum):
    DONE = 0
    FAULT = 1
    REFUSED = 2
    PARTLY = 3
    FLAGGED = 4
    INTERRUPTED = 130


_EXITS = """exit codes:
  0  done, whether or not rows were flagged
  1  out of memory, or a fault in bayesreg
  2  the arguments or the data were refused; nothing was written
  3  some groups failed; the results of the others were written
  4  with --fail-if-flagged: done, and rows were flagged"""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The options, or an exit with a message."""
    parser = argparse.ArgumentParser(
        prog="bayesreg",
        description="Fit a curve to measurements with bad rows, and say which rows are bad.",
        epilog=f"example:\n  bayesreg report readings.csv --y pressure --x time --out results\n\n{_EXITS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bayesreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    report = _command(commands, "report", f"fit a table, and write {PAGE}, {ROWS} and {FIT}")
    report.add_argument("file", type=Path, metavar="FILE", help="a CSV, TSV, Excel or Parquet file")
    report.add_argument("--y", required=True, type=_name, metavar="COLUMN", help="the measurement to judge")
    report.add_argument(
        "--x",
        nargs="+",
        action="extend",
        type=_name,
        metavar="COLUMN",
        help="the inputs (default: every suitable column)",
    )
    report.add_argument("--posterior", action="store_true", help="sample the full posterior, which takes longer")
    report.add_argument("--seed", type=_seed, default=0, metavar="N", help="for --posterior (default: 0)")
    report.add_argument("--jobs", type=_jobs, metavar="N", help="processes for --by (default: as many as help)")
    _shared_options(report, "")
    knowledge = report.add_argument_group("what you know (whatever is left out is learned from the data)")
    knowledge.add_argument("--response", choices=RESPONSES, help="the scale on which y is a curve plus noise")
    knowledge.add_argument(
        "--season",
        nargs="+",
        action="extend",
        metavar="PERIOD",
        help="the cycles along time: day, week, year, a duration such as 12h, a number, or none",
    )
    knowledge.add_argument("--shape", choices=SHAPES, help="the curve's shape in the inputs")
    knowledge.add_argument(
        "--known", type=_name, metavar="COLUMN", help="the rows that you have checked: bad, good, or blank if unchecked"
    )

    score = _command(commands, "score", f"judge new rows by a saved fit, and write {PAGE} and {ROWS}")
    score.add_argument("fit", type=Path, metavar="FIT", help=f"the {FIT} that report wrote")
    score.add_argument("file", type=Path, metavar="FILE", help="the new rows, with the fit's columns")
    score.add_argument("--y", type=_name, metavar="COLUMN", help="the measurement to judge (default: as in the fit)")
    score.add_argument("--update", action="store_true", help="also take the rows into FIT, which is replaced")
    _shared_options(score, " (default: as in the fit)")

    options = parser.parse_args(argv)
    if problem := _problem_with_paths(options):
        parser.exit(Exit.REFUSED, f"bayesreg: {problem}\n")
    return options


def _command(commands: argparse._SubParsersAction, name: str, purpose: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=_EXITS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _shared_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--out", required=True, type=_folder, metavar="DIR", help="the folder for the results")
    parser.add_argument("--label", type=_name, metavar="COLUMN", help=f"what to call each row in the report{default}")
    parser.add_argument("--sigma", type=_name, metavar="COLUMN", help=f"each row's known error bar, as one sd{default}")
    parser.add_argument("--by", type=_name, metavar="COLUMN", help=f"a fit for each value of this column{default}")
    parser.add_argument(
        "--fdr", type=_rate, metavar="RATE", help="flag by false discovery rate, such as 0.05 (default: above 50%%)"
    )
    parser.add_argument("--fail-if-flagged", action="store_true", help="exit with the code 4 if any row is flagged")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose, for a bug report")
    reading = parser.add_argument_group("reading the file (needed only where a message asks for it)")
    reading.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    reading.add_argument("--decimal", type=_mark, metavar="{point,comma}", help="the decimal mark")
    reading.add_argument("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    reading.add_argument("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or shift_jis")


def _problem_with_paths(options: argparse.Namespace) -> str | None:
    """Found before the fit, which may be long."""
    scoring, out = options.command == "score", options.out
    sources = [options.file, options.fit] if scoring else [options.file]
    try:
        for source in sources:
            if source.is_dir() or not source.exists():
                return f"Cannot read {source}: {'it is a folder' if source.is_dir() else 'there is no such file'}."
        for target in (out / name for name in ([PAGE, ROWS] if scoring else [PAGE, ROWS, FIT])):
            if target.is_dir():
                return f"Cannot write {target}: it is a folder."
            if target.exists() and any(map(target.samefile, sources)):
                return f"Writing {target} would replace the input. Choose another --out."
        if scoring and (out / ROWS).exists() and (out / FIT).exists():
            return f"{out} holds the results of a fit, which the scores would replace. Choose another --out."
        existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    except OSError as error:
        return f"Cannot reach {error.filename}: {error.strerror}."
    if not existing.is_dir():
        return f"--out must be a folder, but {existing} is a file."
    return None if os.access(existing, os.W_OK) else f"Cannot write to {existing}: permission denied."


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("must be a column's name, but is empty")
    return text


def _folder(text: str) -> Path:
    return Path(text).expanduser()


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, such as 0.05; got {text}")
    return rate


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number; got {text}")
    return int(text)


def _jobs(text: str) -> int:
    if text != "-1" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"must be 1 or more, or -1 for every core; got {text}")
    return int(text)


def _mark(text: str) -> str:
    if text not in _MARKS:
        raise argparse.ArgumentTypeError(f"must be point or comma; got {text}")
    return _MARKS[text]


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"no encoding is called {text}") from None
