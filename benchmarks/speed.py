"""RobustRegressor's speed and memory: beside its peers, as tables grow, against the dense solver, and call by call."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

from bayesreg import RobustRegressor, load
from benchmarks.growth import growth
from benchmarks.measuring import show
from benchmarks.peers import ONE_THREAD, overall, run
from benchmarks.problems import synthetic, wiggles
from benchmarks.sections import draws, run_sections

PEERS = {"gp": "scikit-learn's GP", "botorch": "BoTorch relevance pursuit", "bam": "mgcv bam, scat"}
CONTESTS = [  # the function, the rows, the peer and the draws
    ("neal", 20, "gp", 20),
    ("neal", 200, "botorch", 1),
    ("friedman", 200, "botorch", 1),
    ("neal", 1000, "gp", 3),
    ("friedman", 2000, "gp", 1),
    ("neal", 100_000, "bam", 3),
    ("neal", 1_000_000, "bam", 1),
]
LARGE = [
    ("friedman", 10_000),
    ("friedman", 100_000),
    ("neal", 100_000),
    ("neal", 1_000_000),
    (2000, 100_000),
    (5000, 1_000_000),
]
SHORT_RUN = {"draws": 100, "chains": 1, "tune": 100, "thin": 1, "cores": 1}


def case(options, name, rows, count):
    """A label and the tasks. ``name`` is neal, friedman or a number of wiggles."""
    if options.quick:
        rows = max(rows // 50, min(rows, 40 if rows < 1000 else 300))
    if isinstance(name, int):
        name = min(name, rows // 20)
        return f"{rows:,} × 1, {name:,} wiggles", [wiggles(rows, name, rng) for rng in draws(options, count)]
    tasks = [synthetic(name, rows, 0.1, rng) for rng in draws(options, count)]
    return f"{rows:,} × {tasks[0].X.shape[1]}", tasks


def mebibytes(result):
    return f"{result.peak:,.0f}"


def peers(options):
    lines = []
    for name, rows, peer, count in CONTESTS:
        label, tasks = case(options, name, rows, count)
        ours, theirs = overall(run("bayesreg", tasks)), overall(run(peer, tasks, options.peers, options.limit))
        ratio = theirs.seconds / ours.seconds
        lines.append([label, PEERS[peer], len(tasks), ours.missing or ours.seconds, theirs.missing or theirs.seconds])
        lines[-1] += [ratio, ours.rmse, theirs.rmse, mebibytes(ours), mebibytes(theirs)]
    title = (
        "Neal's (one input) and Friedman's (five) functions with 10% outliers. One thread; the fit alone is timed, "
        "after a warm-up; means over the draws. RMSE is to the true curve, and the peak is the whole process's."
    )
    header = ["Rows × inputs", "Peer", "Draws", "Ours, s", "Peer, s", "Times faster", "Our RMSE", "Peer's RMSE"]
    show(title, [*header, "Our peak, MiB", "Peer's peak, MiB"], lines)


def scaling(options):
    lines = []
    for name, rows in LARGE:
        label, tasks = case(options, name, rows, 1)
        found = run("bayesreg", tasks)[0]
        lines.append([label, found.missing or found.seconds, mebibytes(found), found.rmse])
    title = "Large tables with 10% outliers. The noise sd is 0.1 with one input, and 0.5 with five."
    show(title, ["Rows × inputs", "Seconds", "Peak, MiB", "RMSE"], lines)


def dense(options):
    lines = []
    for name, rows, count in [("neal", 500, 3), ("neal", 2000, 1), (40, 1000, 1), ("friedman", 1000, 2)]:
        label, tasks = case(options, name, rows, count)
        chosen, exact = (
            overall(run("bayesreg_kernel", tasks)),
            overall(run("bayesreg_dense", tasks, limit=options.limit)),
        )
        ratio = chosen.rmse / exact.rmse
        lines.append(
            [label, len(tasks), chosen.rmse, exact.rmse, ratio, chosen.seconds, exact.missing or exact.seconds]
        )
    header = ["Rows × inputs", "Draws", "RMSE", "Dense RMSE", "Ratio", "Seconds", "Dense seconds"]
    show(
        "A Matérn kernel under the solver that is chosen for it, and under the dense solver on all the rows.",
        header,
        lines,
    )


def calls(task, folder, seed, commands=True):
    """The seconds of each public call on this table."""
    seconds, frame = {}, pd.DataFrame({"x": task.X[:, 0], "y": task.y})
    X, y, file = frame[["x"]], frame["y"], folder / "table.csv"

    def clock(name, function, *args, **kwargs):
        start = time.perf_counter()
        value = function(*args, **kwargs)
        seconds[name] = time.perf_counter() - start
        return value

    def command(name, *words):
        line = [sys.executable, "-m", "bayesreg", name, *words]
        settings = {"env": os.environ | ONE_THREAD, "check": True, "stdout": subprocess.DEVNULL}
        clock(f"`bayesreg {name}`, cold", subprocess.run, line, **settings)

    model = clock("`fit`", RobustRegressor(progress=False).fit, X, y)
    clock("`predict`", model.predict, X)
    clock("`predict_interval`", model.predict_interval, X)
    clock("`predict_outlier_proba`", model.predict_outlier_proba, X, y)
    with warnings.catch_warnings(action="ignore"):  # so short a run is bound to be warned about
        clock("`sample`: one chain, 100 tuning steps, 100 draws", model.sample, random_state=seed, **SHORT_RUN)
    clock("`report().to_html()`", lambda: model.report().to_html())
    clock("`save`", model.save, folder / "saved.nc")
    clock("`load`", load, folder / "saved.nc")
    if commands:
        frame.to_csv(file, index=False)
        command("--help")
        command("report", file, "--y", "y", "--x", "x", "--out", folder / "fitted")
        command("score", folder / "fitted/fit.nc", file, "--out", folder / "scored")
    return seconds


def interface(options):
    columns, (small, large) = {}, (case(options, "neal", rows, 1) for rows in (200, 100_000))
    for label, tasks in [("", small[1]), small, large]:
        with tempfile.TemporaryDirectory() as folder:
            columns[label or f"{small[0]}, first call"] = calls(tasks[0], Path(folder), options.seed, bool(label))
    lines = [[name, *(column.get(name, "") for column in columns.values())] for name in columns[small[0]]]
    title = "Seconds of each call, on all of the table's rows. A first call includes what it imports and compiles."
    show(title, ["Call", *columns], lines)


if __name__ == "__main__":
    run_sections(__doc__, [peers, scaling, growth, dense, interface], limit=120)
