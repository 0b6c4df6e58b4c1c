"""Running the chains, side by side, and gathering what they record."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import xarray as xr
from tqdm import tqdm

from bayesreg.fitting.progress import in_worker, one_thread, watched
from bayesreg.linalg.interface import Form
from bayesreg.posterior import basis, diagnostics
from bayesreg.posterior.target import Target
from bayesreg.posterior.trace import Recorder, Tally, Trace
from bayesreg.terms import Array

MAX_DRAWS = 10_000_000
LEAST_DRAWS = 8  # R-hat halves each chain, and ArviZ wants four draws in a half
ROW_CELLS = 4_000_000  # draws × rows that are kept of each per-row quantity; about 100 MB in all
LEAST_KEPT = 20  # draws a chain, however many rows there are
LEAST_KEPT_IN_ALL = 80  # az.loo fits a tail to a fifth of them
MAX_WIDENINGS = 2
TRIAL = 2000  # draws in all, below which a run is taken for a trial and left as it is
MAX_THIN = 16
PATIENCE = 40_000  # rows × thin up to which the chains go on, which takes minutes
TARGET_ACCEPT = 0.8
WORTH_WORKERS = 2000  # sweeps in all: fewer take less time than starting a process


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float | None
    """Left out, it is `TARGET_ACCEPT`, and a chain that diverges takes shorter steps."""
    cores: int | None
    progress: bool
    thin: int | None = None
    """Sweeps for each draw. Left out, it is 1, and is doubled until the checks pass."""

    def __post_init__(self) -> None:
        for name, least in (("draws", LEAST_DRAWS), ("chains", 1), ("tune", 0), ("cores", 1), ("thin", 1)):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= least or value is None and name in ("cores", "thin")):
                raise ValueError(f"{name} must be a whole number from {least}; got {value!r}.")
        if self.sweeps > MAX_DRAWS:
            raise ValueError(f"chains × (tune + draws × thin) may be at most {MAX_DRAWS:,}.")
        if (rate := self.target_accept) is not None and not (isinstance(rate, Real) and 0 < rate < 1):
            raise ValueError(f"target_accept must lie between 0 and 1; got {rate!r}.")

    @property
    def sweeps(self) -> int:
        return self.chains * (self.tune + self.draws * (self.thin or 1))

    def stretch(self, rows: int) -> int:
        """Per-row quantities are kept for one draw in this many."""
        least = max(LEAST_KEPT, -(-LEAST_KEPT_IN_ALL // self.chains))
        return max(min(-(-self.draws * self.chains * rows // ROW_CELLS), self.draws // least), 1)

    def most_thin(self, rows: int) -> int:
        """The sweeps a draw that may be spent on a remedy. With 1 there is none."""
        affordable = min(PATIENCE // rows, MAX_THIN, MAX_DRAWS // self.sweeps)
        return 2 ** int(np.log2(affordable)) if affordable and self.chains * self.draws >= TRIAL else 1


class Runner:
    """One chain and its record."""

    def __init__(
        self, target: Target, form: Form, settings: Settings, tally: Tally, index: int, rng: np.random.Generator
    ) -> None:
        # With worker processes, the caller's need not load PyMC.
        from bayesreg.posterior.additive_moves import AdditiveChain
        from bayesreg.posterior.kernel_moves import KernelChain

        self.index, self.patient = index, settings.most_thin(target.size) > 1
        self.recorder = Recorder(target, tally, settings.draws, settings.stretch(target.size), rng.spawn(1)[0])
        kind = AdditiveChain if target.additive else KernelChain
        self.chain = kind(target, form, settings.tune, settings.target_accept or TARGET_ACCEPT, rng)
        self.chain.start(target.modes[index % len(target.modes)])

    def fill(self, settings: Settings, done: Array) -> None:
        """Tune the chain, or thin the draws that it has; and then sweep until it has them all."""
        chain, recorder, thin = self.chain, self.recorder, settings.thin or 1
        while chain.sweeps < settings.tune:
            chain.sweep()
            done[self.index] = chain.sweeps
        if recorder.draw:
            recorder.halve()
        while recorder.draw < settings.draws:
            for _ in range(thin):
                state = chain.sweep()
                recorder.note(chain.stats)
                if self.patient and settings.target_accept is None and chain.retreat():
                    recorder.clear()  # steps that diverge may have missed a part of the posterior
                    break
            else:
                recorder.record(state)
            done[self.index] = settings.tune + recorder.draw * thin


def _leg(begin: Callable[[], Runner], settings: Settings, done: Array) -> tuple[Trace, Callable[[], Runner]]:
    """A chain's draws, and how to go on from them. It is pickled even within one process, so that it goes on alike."""
    with one_thread(), np.errstate(all="ignore"):
        runner = begin()
        runner.fill(settings, done)
    return runner.recorder.trace, partial(cloudpickle.loads, cloudpickle.dumps(runner if runner.patient else None))


@contextmanager
def _progress(settings: Settings) -> Iterator[Array]:
    """Yields a count of sweeps for each chain, in a file that worker processes share."""
    finished, title = threading.Event(), f"Sampling {settings.chains} chains" + ", thinned" * ((settings.thin or 1) > 1)
    if not (settings.progress and watched()):
        yield np.zeros(settings.chains, dtype=np.int64)
        return
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tqdm(total=settings.sweeps, desc=title, unit=" sweeps", delay=1.0, leave=False) as bar,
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
    return 1 if in_worker() or settings.sweeps < WORTH_WORKERS else min(joblib.cpu_count(), settings.chains)


@dataclass(frozen=True)
class Run:
    trace: Trace
    tree: xr.DataTree
    checks: diagnostics.Checks
    settings: Settings
    form: Form
    error: float
    """The form's: see `basis.error_of`."""


type Judge = Callable[[Trace], tuple[xr.DataTree, diagnostics.Checks]]


def run(target: Target, given: Settings, tally: Tally, judge: Judge, rng: np.random.Generator) -> Run:
    """Sample until the checks pass, or are out of reach; and begin again if the form proves too coarse."""
    stretch, most = given.stretch(target.size), given.thin or given.most_thin(target.size)
    with one_thread():
        form, widened, settings = basis.first_form(target), 0, given
        chains: Sequence[Callable[[], Runner]] = ()
        while True:
            if not chains:
                seeds = enumerate(rng.spawn(given.chains))
                chains = [partial(Runner, target, form, given, tally, index, own) for index, own in seeds]
            with _progress(settings) as done:
                legs = (joblib.delayed(_leg)(begin, settings, done) for begin in chains)
                traces, chains = zip(*joblib.Parallel(_workers(settings))(legs), strict=True)
            trace, thin = Trace.stacked(traces), settings.thin or 1
            del traces
            x, f = np.concatenate(trace.x[:, stretch - 1 :: stretch]), trace.f.reshape(-1, len(target.X))
            error = basis.error_of(form, target, x, f, rng)
            if error > basis.TOLERANCE and form.resolved and widened < MAX_WIDENINGS:
                form, chains = basis.wider_form(target, x, widened := widened + 1), ()
                continue
            tree, checks = judge(trace)
            hopeless = checks.ess * most / thin < 0.25 * diagnostics.LEAST_ESS * given.chains
            if not checks.unsettled or thin == most or hopeless:
                return Run(trace, tree, checks, settings, form, error)
            settings = replace(settings, thin=2 * thin)
