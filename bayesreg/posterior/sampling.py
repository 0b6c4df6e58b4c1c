"""Running the chains, side by side, and gathering what they record."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from bayesreg.linalg.interface import Form
from bayesreg.posterior import basis
from bayesreg.posterior.betas import draw_residuals
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

ROW_CELLS = 4_000_000  # draws × rows that are kept of each per-row quantity; about 100 MB in all
LEAST_KEPT = 20  # draws a chain, however many rows there are
ATTEMPTS = 3
WORTH_WORKERS = 2000  # sweeps in all: fewer take less time than starting a process
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "tree_size",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float
    cores: int | None
    progress: bool

    def thinning(self, rows: int) -> int:
        """Per-row quantities are kept for one draw in this many."""
        return max(min(-(-self.draws * self.chains * rows // ROW_CELLS), self.draws // LEAST_KEPT), 1)


@dataclass(frozen=True)
class Trace:
    """What a chain records, by draw; or, with a first axis more, all chains."""

    x: Array
    count: Array
    """The number of outliers."""
    statistics: Array
    """`STATISTICS`, for the step on the curve's parameters and for that on the noise's."""
    f: Array
    """This and the next two are kept for the last draw of each stretch of `Settings.thinning` draws."""
    log_likelihood: Array
    replicate: Array
    proba: Array
    """P(outlier | draw), averaged over each stretch."""
    proba_squares: Array
    """Its mean square over all the stretches' draws."""


def run_chain(
    target: Target, form: Form, settings: Settings, copies: Array, index: int, rng: np.random.Generator, done: Array
) -> Trace:
    from bayesreg.posterior.chain import Chain  # with worker processes, the caller's need not load PyMC

    draws, size, thinning = settings.draws, target.size, settings.thinning(target.size)
    kept = draws // thinning
    x, count = np.empty((draws, target.parameters.size)), np.empty(draws, dtype=np.int64)
    statistics, f = np.zeros((draws, 2, len(STATISTICS))), np.empty((kept, len(target.X)))
    log_likelihood, replicate, proba = (np.zeros((kept, size), dtype=np.float32) for _ in range(3))
    squares = np.zeros(size)
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        chain = Chain(target, form, settings.tune, settings.target_accept, rng)
        chain.start(target.modes[index % len(target.modes)])
        for draw in range(-settings.tune, draws):
            chain.sweep()
            done[index] += 1
            if draw < 0:
                continue
            x[draw], curve, noise, scales, betas = chain.recorded
            count[draw] = copies @ betas.bad
            for step, stats in chain.stats.items():
                statistics[draw, int(step == "noise")] = [stats[name] for name in STATISTICS.values()]
            if (stretch := draw // thinning) < kept:
                proba[stretch] += betas.proba / thinning
                squares += betas.proba**2
                if (draw + 1) % thinning == 0:
                    f[stretch] = curve
                    log_likelihood[stretch] = noise.log_density((target.y - curve[:size]) / scales) - np.log(scales)
                    replicate[stretch] = draw_residuals(noise, size, rng) * scales / target.fit.problem.spread
    return Trace(x, count, statistics, f, log_likelihood, replicate, proba, squares / (kept * thinning))


@contextmanager
def _progress(settings: Settings) -> Iterator[Array]:
    """Yields a count of sweeps for each chain, in a file that worker processes share."""
    total, finished = settings.chains * (settings.tune + settings.draws), threading.Event()
    if not settings.progress:
        yield np.zeros(settings.chains, dtype=np.int64)
        return
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tqdm(total=total, desc=f"Sampling {settings.chains} chains", unit=" draws", delay=1.0, leave=False) as bar,
    ):
        done = np.memmap(Path(folder) / "done", np.int64, "w+", shape=settings.chains)

        def watch() -> None:
            while not finished.wait(0.25):
                bar.update(int(done.sum()) - bar.n)

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield done
        finally:
            finished.set()
            watcher.join()


def _workers(settings: Settings) -> int:
    if settings.cores is not None:
        return min(settings.cores, settings.chains)
    nested = joblib.parallel.get_active_backend()[0].nesting_level  # the caller has already shared out the cores
    short = settings.chains * (settings.tune + settings.draws) < WORTH_WORKERS
    return 1 if nested or short else min(joblib.cpu_count(), settings.chains)


def _run(target: Target, form: Form, settings: Settings, copies: Array, rng: np.random.Generator) -> Trace:
    with _progress(settings) as done:
        traces = joblib.Parallel(_workers(settings))(
            joblib.delayed(run_chain)(target, form, settings, copies, index, own, done)
            for index, own in enumerate(rng.spawn(settings.chains))
        )
    return Trace(*(np.array([getattr(trace, field.name) for trace in traces]) for field in fields(Trace)))


def run(target: Target, settings: Settings, copies: Array, rng: np.random.Generator) -> tuple[Trace, Form, float]:
    """The draws, the form that they were made in, and its error. A form that proves too coarse is replaced.

    ``copies`` is the number of the user's rows that each of the target's stands for.
    """
    thinning = settings.thinning(target.size)
    with threadpool_limits(1, "blas"):
        form = basis.first_form(target)
        for attempt in range(1, ATTEMPTS + 1):
            trace = _run(target, form, settings, copies, rng)
            x, f = np.vstack(trace.x[:, thinning - 1 :: thinning]), trace.f.reshape(-1, len(target.X))
            error = basis.error_of(form, target, x, f, rng)
            if error <= basis.TOLERANCE or not form.resolved or attempt == ATTEMPTS:
                break
            form = basis.wider_form(target, x, attempt)
    return trace, form, error
