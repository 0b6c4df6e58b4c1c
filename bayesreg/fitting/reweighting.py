"""The loop that makes every method robust: solve a weighted problem, judge the rows by the noise model, repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesreg.terms import Array, median


@dataclass(frozen=True)
class Residuals:
    """The outcome of one weighted solve: each row's residual, as nearly as possible from a fit made without it."""

    residual: Array
    variance: Array | float = 0.0
    """The variance of that fit at the row."""
    settled: bool = True
    """False while the solver is still moving parameters of its own."""


class Judgement(Protocol):
    @property
    def weight(self) -> Array: ...


class Judge[V: Judgement](Protocol):
    """What the loop needs of a noise model."""

    def judge(self, residual: Array, variance: Array | float) -> V: ...

    def learn(self, residual: Array, variance: Array | float, verdict: V) -> "Judge[V]": ...


@dataclass(frozen=True)
class Reweighted[N, V]:
    """Where the loop stopped. ``weights`` gave ``residuals``, on which ``noise`` gave ``verdict``."""

    weights: Array
    residuals: Residuals
    noise: N
    verdict: V
    passes: int
    converged: bool


def reweight[N: Judge](
    solve: Callable[[Array], Residuals], noise: N, weights: Array, *, tolerance: float = 1e-2, max_passes: int = 100
) -> Reweighted:
    """Alternate ``solve(weights)`` with the noise model's verdict, until the weights stop moving.

    Weights are precisions, 1/σ². ``noise`` is bound, and learns its free parameters on the way.
    """
    pace, last = np.ones(len(weights), dtype=np.float32), np.zeros(len(weights), dtype=np.float32)
    for passes in range(1, max_passes + 1):
        found = solve(weights)
        verdict = noise.judge(found.residual, found.variance)
        learned = noise.learn(found.residual, found.variance, verdict)
        if learned is not noise:
            noise, verdict = learned, learned.judge(found.residual, found.variance)  # type: ignore[assignment]
        # A change counts against the weight of a good row, so that an outlier's tiny weight need not settle.
        change = verdict.weight - weights
        relative = change / (np.maximum(weights, verdict.weight) + 0.1 * median(verdict.weight[:: _stride(change)]))
        converged = found.settled and _moved(relative * pace) < tolerance
        if converged or passes == max_passes:
            break
        # Neighbours that contradict each other would swap verdicts for ever; a row that turns back slows down.
        pace = np.where(relative * last < -0.5 * last**2, 0.5 * pace, np.minimum(1.2 * pace, 1.0))
        last = relative.astype(np.float32)
        weights = weights * (1 - pace) + verdict.weight * pace
    return Reweighted(weights, found, noise, verdict, passes, converged)


def _stride(rows: Array) -> int:
    return 1 + len(rows) // 10_000


def _moved(change: Array) -> float:
    """The largest change; or, among many rows, where a few are always on the fence, ten times the typical one."""
    return float(min(np.abs(change).max(), 10 * np.sqrt(change @ change / len(change))))
