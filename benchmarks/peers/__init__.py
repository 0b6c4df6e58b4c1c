"""Fits in processes of their own, by bayesreg and by peers, which are installed apart when first needed."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
DEFAULT_FOLDER = HERE.parent / ".peers"
ONE_THREAD = {f"{name}_THREADS": "1" for name in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")}
HOMES = {"botorch": "torch", "gam": "r", "bam": "r", "lmrob": "r"}  # the other methods run in this environment
ALARM = -14  # the exit status of a worker that ran out of time


@dataclass(frozen=True)
class Result:
    """One fit. Its figures are NaN where ``missing`` gives the reason that there are none."""

    seconds: float = np.nan
    peak: float = np.nan  # MiB of the whole process, imports and data included; measured on Linux only
    rmse: float = np.nan
    mae: float = np.nan
    missing: str = ""


def _recipe(name, home):
    """The commands that install an environment, its program, and the packages that show it to be complete."""
    if name == "r":
        create = ["micromamba", "create", "-y", "-p", home, "-c", "conda-forge", "r-base", "r-mgcv", "r-robustbase"]
        return [create], home / "bin/Rscript", ["lib/R/library/mgcv", "lib/R/library/robustbase"]
    python = home / "bin/python"
    install = [python, "-m", "pip", "install", "torch==2.13.0", "botorch==0.18.1"]
    return [["python3", "-m", "venv", home], install], python, ["lib/*/site-packages/botorch"]


@cache
def installed(name, folder):
    """The program of the environment ``torch`` or ``r``; None, after a message, if it cannot be installed."""
    home = folder.resolve() / name
    commands, program, packages = _recipe(name, home)
    if program.exists() and all(any(home.glob(package)) for package in packages):
        return program
    print(f"Installing the peers' {name} environment in {home}", file=sys.stderr)
    try:
        for command in commands:  # from the root folder, so that pyenv does not insist on .python-version
            subprocess.run(command, cwd="/", check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Skipping the {name} peers: {getattr(error, 'stderr', '')[-500:] or error}", file=sys.stderr)
        return None
    return program


def run(method, tasks, folder=DEFAULT_FOLDER, limit=0):
    """A `Result` for each task, from one process with one thread. A Python fit is stopped after ``limit`` seconds.

    Tables travel as raw doubles, which R and NumPy both read exactly and at once.
    """
    home = HOMES.get(method)
    program = installed(home, folder) if home else sys.executable
    if program is None:
        return [Result(missing="not installed")] * len(tasks)
    with tempfile.TemporaryDirectory() as scratch:
        stems = [f"{scratch}/{number}" for number in range(len(tasks))]
        for stem, task in zip(stems, tasks, strict=True):
            np.column_stack([task.X, task.y]).tofile(f"{stem}.train")
            task.X_test.tofile(f"{stem}.test")
        script = HERE / ("worker.R" if home == "r" else "worker.py")
        command = [program, script, method, str(tasks[0].X.shape[1]), str(limit), *stems]
        done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True)
        if done.returncode not in (0, ALARM) or (done.stderr and method.startswith("bayesreg")):
            print(f"{method}, exit status {done.returncode}: {done.stderr[-1000:]}", file=sys.stderr)
        missing = Result(missing=f"over {limit} s" if done.returncode == ALARM else "failed")
        answers = [Path(f"{stem}.answer") for stem in stems]
        return [_scored(path, task) if path.exists() else missing for path, task in zip(answers, tasks, strict=True)]


def _scored(path, task):
    answer = np.fromfile(path)
    errors = answer[2:] - task.target
    return Result(*answer[:2], np.sqrt(np.mean(errors**2)), np.mean(np.abs(errors)))


def overall(results):
    """The mean time and errors of several fits, and their highest peak."""
    seconds, peak, rmse, mae = np.array([[r.seconds, r.peak, r.rmse, r.mae] for r in results]).T
    return Result(seconds.mean(), peak.max(), rmse.mean(), mae.mean(), max(r.missing for r in results))
