"""Running the chains, side by side, and gathering what they record."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path

import joblib
import numpy as np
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
ENOUGH = 1000  # effective draws with which R-hat is rarely above 1.01 by chance
MAX_THIN = 8
CLEARLY_MIXED = 1.008  # R-hat of the sampler's own entries; those of the user's variables differ a little
BOLD, CAREFUL = 0.8, 0.97  # acceptance rates
PATIENT_ROWS = 1000  # up to which a second, longer run takes minutes at most
WORTH_WORKERS = 2000  # sweeps in all: fewer take less time than starting a process


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float | None
    """Left out, it is `BOLD`, unless a first run diverges."""
    cores: int | None
    progress: bool
    thin: int | None = None
    """Sweeps for each draw. Left out, it is 1, unless a first run shows that a few more would mix the chains."""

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


def run_chain(
    target: Target, form: Form, settings: Settings, tally: Tally, index: int, rng: np.random.Generator, done: Array
) -> Trace:
    # With worker processes, the caller's need not load PyMC.
    from bayesreg.posterior.additive_moves import AdditiveChain
    from bayesreg.posterior.kernel_moves import KernelChain

    recorder = Recorder(target, tally, settings.draws, settings.stretch(target.size), rng.spawn(1)[0])
    with one_thread(), np.errstate(all="ignore"):
        kind = AdditiveChain if target.additive else KernelChain
        chain = kind(target, form, settings.tune, settings.target_accept or BOLD, rng)
        chain.start(target.modes[index % len(target.modes)])
        for _ in range(settings.tune):
            chain.sweep()
            done[index] += 1
        for draw in range(settings.draws):
            for _ in range(settings.thin or 1):
                state = chain.sweep()
                recorder.note(draw, chain.stats)
                done[index] += 1
            recorder.record(draw, state)
    return recorder.trace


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


def _run(target: Target, form: Form, settings: Settings, tally: Tally, rng: np.random.Generator) -> Trace:
    with _progress(settings) as done:
        traces = joblib.Parallel(_workers(settings))(
            joblib.delayed(run_chain)(target, form, settings, tally, index, own, done)
            for index, own in enumerate(rng.spawn(settings.chains))
        )
    return Trace.stacked(traces)


@dataclass(frozen=True)
class Run:
    trace: Trace
    settings: Settings
    form: Form
    error: float
    """The form's: see `basis.error_of`."""


def run(target: Target, settings: Settings, tally: Tally, rng: np.random.Generator) -> Run:
    """Sample; and sample again if the form proves too coarse, or if the chains show a fault that has a remedy."""
    stretch = settings.stretch(target.size)
    with one_thread():
        form, widened = basis.first_form(target), 0
        while True:
            trace = _run(target, form, settings, tally, rng)
            x, f = np.concatenate(trace.x[:, stretch - 1 :: stretch]), trace.f.reshape(-1, len(target.X))
            error = basis.error_of(form, target, x, f, rng)
            if error > basis.TOLERANCE and form.resolved and widened < MAX_WIDENINGS:
                form = basis.wider_form(target, x, widened := widened + 1)
            elif (better := _remedied(settings, trace, target.size)) != settings:
                settings = better
            else:
                return Run(trace, settings, form, error)


def _remedied(settings: Settings, trace: Trace, rows: int) -> Settings:
    """The settings for another run. Those that the user gave stay, and so do all in a large problem or a trial run."""
    if rows > PATIENT_ROWS or settings.chains * settings.draws < 2 * ENOUGH:
        return settings
    if settings.target_accept is None and trace.statistics[..., 0].any():
        settings = replace(settings, target_accept=CAREFUL)
    if settings.thin is None and (thin := _thinning(trace, rows)) > 1:
        settings = replace(settings, thin=thin)
    return settings


def _thinning(trace: Trace, rows: int) -> int:
    """The sweeps a draw that should bring R-hat down; 1 if it is low, or if that is out of reach."""
    chains = len(trace.count)
    unsettled = trace.proba[..., np.argsort(-np.ptp(trace.proba.mean(axis=1), axis=0))[:3]]
    at_springs = trace.f[..., rows : rows + diagnostics.WATCHED_ROWS]
    watched = (trace.x, trace.count, *trace.derived.values(), unsettled, at_springs)
    found = [diagnostics.mixing(np.atleast_3d(own)) for own in watched]
    rhat, ess = max(rhat for rhat, _ in found), min(ess for _, ess in found)
    if rhat <= CLEARLY_MIXED and ess >= diagnostics.LEAST_ESS * chains or ess * MAX_THIN < ENOUGH / 4:
        return 1
    return int(np.clip(np.ceil(ENOUGH / ess), 2, MAX_THIN))
