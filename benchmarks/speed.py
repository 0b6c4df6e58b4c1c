"""RobustRegressor's speed and memory: beside its peers, as tables grow, against its dense form, and call by call."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd

from bayesreg import RobustRegressor, load
from benchmarks.measuring import show
from benchmarks.peers import ONE_THREAD, overall, run
from benchmarks.problems import synthetic, wiggles
from benchmarks.sections import draws, run_sections, verdict

PEERS = {"gp": "scikit-learn's GP", "botorch": "BoTorch relevance pursuit", "bam": "mgcv bam, scat"}
CONTESTS = [  # the function, the rows, the peer, the draws, and how many times faster we aim to be
    ("neal", 20, "gp", 20, 1),
    ("neal", 200, "botorch", 1, 100),
    ("friedman", 200, "botorch", 1, 100),
    ("neal", 1000, "gp", 3, 5),
    ("friedman", 2000, "gp", 1, 3),
    ("neal", 100_000, "bam", 3, 3),
    ("neal", 1_000_000, "bam", 1, 3),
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
    for name, rows, peer, count, aim in CONTESTS:
        label, tasks = case(options, name, rows, count)
        ours, theirs = overall(run("bayesreg", tasks)), overall(run(peer, tasks, options.peers, options.limit))
        ratio = theirs.seconds / ours.seconds
        met = ratio >= aim and (peer != "bam" or ours.rmse <= theirs.rmse)
        target = f"{aim}×{', RMSE no higher' * (peer == 'bam')}: {'not judged' if theirs.missing else verdict(met)}"
        lines.append([label, PEERS[peer], len(tasks), ours.missing or ours.seconds, theirs.missing or theirs.seconds])
        lines[-1] += [ratio, ours.rmse, theirs.rmse, mebibytes(ours), mebibytes(theirs), target]
    title = (
        "Neal's (one input) and Friedman's (five) functions with 10% outliers. One thread; the fit alone is timed, "
        "after a warm-up; means over the draws. RMSE is to the true curve, and the peak is the whole process's."
    )
    header = ["Rows × inputs", "Peer", "Draws", "Ours, s", "Peer, s", "Times faster", "Our RMSE", "Peer's RMSE"]
    show(title, [*header, "Our peak, MiB", "Peer's peak, MiB", "Target"], lines)


def scaling(options):
    lines = []

    def measured(name, rows):
        label, tasks = case(options, name, rows, 1)
        found = run("bayesreg", tasks)[0]
        lines.append([label, found.missing or found.seconds, mebibytes(found), found.rmse, ""])
        return found

    small, large = measured("friedman", 10_000), measured("friedman", 100_000)
    growth = large.seconds / small.seconds
    lines[-1][-1] = (
        f"{growth:.1f} times as long; at most 12, under 2 GiB: {verdict(growth <= 12 and large.peak < 2048)}"
    )
    million = measured("neal", 1_000_000)
    lines[-1][-1] = f"under 1 GiB: {verdict(million.peak < 1024)}"
    largest = measured("neal", 10_000_000)
    lines[-1][-1] = f"runs: {verdict(not largest.missing)}"
    measured(2000, 100_000)
    measured(5000, 1_000_000)
    title = "Large tables with 10% outliers. The noise sd is 0.1 with one input, and 0.5 with five."
    show(title, ["Rows × inputs", "Seconds", "Peak, MiB", "RMSE", "Target"], lines)


def dense(options):
    lines = []
    for name, rows, count in [("neal", 500, 3), ("neal", 2000, 1), (40, 1000, 1), ("friedman", 1000, 2)]:
        label, tasks = case(options, name, rows, count)
        chosen, exact = overall(run("bayesreg", tasks)), overall(run("bayesreg_dense", tasks, limit=options.limit))
        ratio = chosen.rmse / exact.rmse
        lines.append([label, len(tasks), chosen.rmse, exact.rmse, ratio, chosen.seconds, exact.seconds])
        lines[-1].append(exact.missing or verdict(ratio <= 1.1))
    header = ["Rows × inputs", "Draws", "RMSE", "Dense RMSE", "Ratio", "Seconds", "Dense seconds", "At most 1.10"]
    show("The default fit, and one that is held to the dense form on all the rows throughout.", header, lines)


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
    run_sections(__doc__, [peers, scaling, dense, interface], limit=120)
