"""The command line of a benchmark that has several sections."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import DEFAULT_FOLDER

QUICK_LIMIT = 15


def draws(options, count):
    """A random generator for each of this many draws, or for one in a quick run."""
    return [np.random.default_rng([options.seed, draw]) for draw in range(1 if options.quick else count)]


def run_sections(description, sections, limit, data=False):
    """Run the sections that the command line names, or all. Each is a function of the options."""
    sections = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="section", help=f"{', '.join(sections)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="few draws and small tables, only to see that it runs")
    parser.add_argument("--peers", type=Path, default=DEFAULT_FOLDER, help="where the peers are, or will be, installed")
    parser.add_argument("--limit", type=int, help=f"the seconds that a Python peer's fit may take; by default {limit}")
    if data:
        parser.add_argument("--data", type=Path, help="a folder with any of neal.csv, yacht.csv, energy.csv, nab_*.csv")
    options = parser.parse_intermixed_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section is called {', '.join(sorted(unknown))}; there are {', '.join(sections)}")
    if data and options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    options.limit = options.limit or (QUICK_LIMIT if options.quick else limit)
    if options.quick:
        print("A quick run: its figures are too rough to quote.")
    with threadpool_limits(1):
        for name in options.sections or sections:
            start = time.perf_counter()
            sections[name](options)
            print(f"\n({name} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)


def data_files(options, pattern):
    """The files of ``--data`` that match, with a message if there are none."""
    found = sorted(options.data.glob(pattern)) if options.data else []
    if not found:
        print(f"Skipping {pattern}: give --data a folder that holds it.", file=sys.stderr)
    return found
