"""What the benchmarks share: their options, a timer, and Markdown tables."""

import argparse
import time

import numpy as np


def arguments(description, repeats):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser.parse_args()


def generators(options):
    """A random generator for each repeat."""
    return [np.random.default_rng([options.seed, repeat]) for repeat in range(options.repeats)]


def timed(model, X, y):
    """The fitted model, and the seconds that its fit took."""
    start = time.perf_counter()
    return model.fit(X, y), time.perf_counter() - start


def rmse(predicted, target):
    return float(np.sqrt(np.mean((predicted - target) ** 2)))


def show(title, header, rows):
    """Print a Markdown table."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:.3g}' for cell in row)} |", flush=True)
