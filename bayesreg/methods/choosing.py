"""Choosing variables while judging rows. Each needs the other's answer, so they alternate, from several starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import special

from bayesreg.fitting.pilot import far_rows, measurements
from bayesreg.fitting.problem import FARTHEST
from bayesreg.fitting.reweighting import Residuals, Reweighted, reweight
from bayesreg.noise import NoiseModel, Normal
from bayesreg.space import Space
from bayesreg.terms import Array, robust_spread

ALIKE = 0.5  # a start is skipped if no row's weight differs by this much from an earlier start's
MAX_ROUNDS = 12  # the choice usually repeats in the second or third
NOISE_FLOOR = 1e-7  # as a share of y's spread; smaller residuals are the solvers' own error
WARY = 2.5  # robust sds from the middle, at which a start distrusts a row
LENIENT = 7.0  # the same for a start that must keep the peaks of a skewed function
HARSH = 1.2  # the same for a start that must survive many outliers on one side


class Choice(Protocol):
    """Some variables, and the fit that uses them alone."""

    @property
    def support(self) -> Array: ...

    @property
    def cost(self) -> float:
        """−log of the prior probability of this choice."""

    def residuals(self, weights: Array) -> Residuals:
        """Leave-one-out residuals of the fit under these precisions."""


@dataclass(frozen=True)
class Selected[C: Choice]:
    choice: C
    rows: Reweighted
    score: float
    """How well each row is predicted without it, outliers included, less the price of the variables."""
    settled: bool = False


def subset_surprise(chosen: int, candidates: int) -> float:
    """−log prior of one subset, when every size is equally likely: the more to choose from, the more each must earn."""
    return float(-np.log(candidates + 1) - special.betaln(candidates - chosen + 1, chosen + 1))


def multiplicity(chosen: int, candidates: int) -> float:
    """The same for choosing a single subset. Past half there are fewer subsets, which is no reason to prefer one."""
    return subset_surprise(min(chosen, candidates // 2), candidates)


def bind_noise(noise: NoiseModel, y: Array) -> NoiseModel:
    """The noise model as it starts when nothing is known of the curve."""
    spread = robust_spread(y) or float(np.abs(y).max()) or 1.0
    return noise.bind(spread, spread, NOISE_FLOOR * spread)


def tamed(y: Array) -> Array:
    """y with its huge values clipped, which leaves them outliers, and the others their digits."""
    reach = FARTHEST * robust_spread(y) or np.inf
    return np.clip(y, np.median(y) - reach, np.median(y) + reach)


def _trust(X: Array) -> Array:
    """1 for a row among the others, and falling towards 0 for the regressor's leverage points.

    Inputs may outnumber rows, so those are sought in the rows' distances from the middle.
    """
    distances = np.linalg.norm(measurements(X, Space.of(X)), axis=1, keepdims=True)
    edge = distances[~far_rows(distances, Space.of(distances))].max() or np.inf
    return np.clip(distances[:, 0] / edge, 1.0, 1e10) ** -8.0


def centrality(y: Array, reach: float) -> Array:
    """Near 1 for a value in the densest half of y, and ½ at ``reach`` robust sds from its middle."""
    ordered, half = np.sort(y), len(y) // 2
    densest = np.argmin(ordered[half:] - ordered[: len(y) - half])
    low, high = ordered[[densest, densest + half]]
    sd = (high - low) / 1.349 or robust_spread(y) or 1.0
    return 1 / (1 + np.minimum(np.abs(y - (low + high) / 2) / (reach * sd), 1e10) ** 6)


def select_robustly[C: Choice](
    choose: Callable[[Array, C | None], C], noise: NoiseModel, X: Array, y: Array, reaches: tuple[float, ...]
) -> Selected[C]:
    """Alternate ``choose(weights, last choice)`` with reweighting under that choice, until a choice comes back.

    Each of ``reaches`` gives a start that distrusts extreme values of y, and remote inputs. A last start trusts
    every row: it finds a rare, large effect, whose rows look like outliers until its variable is chosen.
    """
    noise, even = bind_noise(noise, y), np.ones(len(y))
    plain = isinstance(noise, Normal)
    # Rows with remote inputs have no vote between the starts, since a few false variables can always fit them.
    votes = even if plain else _trust(X)
    outcomes: list[Selected[C]] = []
    starts = [*((centrality(y, reach) * votes, votes) for reach in reaches if not plain), (even, even)]
    for position, (start, trust) in enumerate(starts):
        if any(np.abs(start - earlier).max() < ALIKE for earlier, _ in starts[:position]):
            continue
        visited: dict[bytes, Selected[C]] = {}
        weights = start / noise.good_sd**2
        choice, settled = choose(weights, None), False
        for _ in range(MAX_ROUNDS):
            rows = _judged(choice, noise, weights, trust)
            outcome = Selected(choice, rows, float(votes @ rows.verdict.log_density) - choice.cost)
            repeated = choice.support.tobytes() in visited
            visited[choice.support.tobytes()] = outcome
            if settled := plain or repeated or any(_same(outcome, other) for other in outcomes):
                break
            weights = rows.weights
            choice = choose(weights * trust, choice)
        outcomes.append(replace(max(visited.values(), key=lambda found: found.score), settled=settled))
    return max(outcomes, key=lambda found: found.score)


def _judged(choice: Choice, noise: NoiseModel, weights: Array, trust: Array) -> Reweighted:
    noise = noise.restarted(robust_spread(choice.residuals(weights).residual))
    if trust.min() < 0.5:  # remote rows would vouch for each other, so the near ones judge them first
        wary = reweight(lambda weights: choice.residuals(weights * trust), noise, weights, tolerance=0.1)
        noise, weights = wary.noise, wary.weights
    return reweight(choice.residuals, noise, weights)


def _same(new: Selected, old: Selected) -> bool:
    flags = new.rows.verdict.proba > 0.5, old.rows.verdict.proba > 0.5
    return old.settled and np.array_equal(new.choice.support, old.choice.support) and np.array_equal(*flags)
