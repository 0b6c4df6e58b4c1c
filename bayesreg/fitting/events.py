"""Bad rows that come in groups, and jumps that last.

A burst, a clump or a stuck sensor supports itself: leaving out one of its rows does not expose it. So groups are looked
for directly, to give the loop a start without them, and a group is charged as one mishap when the results are compared.
"""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.problem import Problem
from bayesreg.terms import Array

NEIGHBOURS = 6
LINK = 5.0  # noise sds within which two neighbours count as on one curve: 3.5 sds of their difference
LEAST_GROUP = 3
LARGEST_GROUP = 0.42  # of the rows: just over the contamination that the fit promises to withstand
LASTING = 0.1  # a shift that runs to an end of the data is a step if it covers this share of the rows, else an event
MAX_STEPS = 12
LEAST_STEP = 5  # rows
CONTEST_ROWS = 600  # beyond, corners are seldom so empty, and the rows² pairs cost too much
RELIEF = 8.0  # in squared sds: about what one more outlier costs
CROWDED = 0.3  # of the usual distance to one's neighbours


@dataclass(frozen=True)
class Breaks:
    suspects: Array
    """Rows in groups that stand apart from the rows around them."""
    steps: tuple[float, ...] = ()
    """Where the curve seems to jump for good."""


def _neighbours(problem: Problem) -> tuple[Array, Array, Array]:
    """Pairs of rows that are near in x, and each row's distance to the farthest of its partners."""
    n, count = len(problem.y), min(NEIGHBOURS, len(problem.y) - 1)
    first = np.repeat(np.arange(n), count)
    if problem.axis is not None:
        return first, np.minimum(first + np.tile(np.arange(1, count + 1), n), n - 1), np.ones(n)
    U = problem.X / problem.space.spreads[problem.space.owners]
    distances, partners = KDTree(U).query(U, count + 1)
    return first, partners[:, 1:].ravel(), distances[:, -1]


def _components(first: Array, second: Array, size: int) -> list[Array]:
    """The groups of linked rows that are large enough to matter, each sorted."""
    graph = sparse.coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(size, size))
    labels = connected_components(graph, directed=False)[1]
    rows = np.flatnonzero(np.bincount(labels)[labels] >= LEAST_GROUP)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1) if len(rows) else []


def _stretches(y: Array, sd: Array) -> Array:
    """Numbers the stretches between jumps that one pair of rows cannot show, but the means of a few on each side do."""
    k = LEAST_GROUP
    rows = np.flatnonzero(np.abs(y - ndimage.median_filter(y, 2 * k + 1, mode="mirror")) < k * sd)
    cuts = np.zeros(len(y), dtype=int)
    if len(rows) > 6 * k:
        jumps = np.convolve(y[rows], np.repeat([1 / k, -1 / k], k), mode="valid")
        sizes = np.abs(jumps - ndimage.median_filter(jumps, 6 * k + 1, mode="mirror"))
        sharp = (sizes == ndimage.maximum_filter(sizes, 2 * k - 1)) & (
            sizes > LINK * np.sqrt(2 / k) * sd[rows[k : 1 - k]]
        )
        cuts[rows[k : 1 - k][sharp]] = 1
    return np.cumsum(cuts)


def find_breaks(problem: Problem, attempt: Attempt) -> Breaks:
    """Suspect groups and lasting jumps, judged at the noise level of a first attempt."""
    y, (first, second, reach) = problem.y, _neighbours(problem)
    if problem.axis is None:
        crowded = reach < CROWDED * np.median(reach)
        return Breaks(crowded & (crowded.mean() <= LARGEST_GROUP))
    kept = ~attempt.flagged
    sd = np.broadcast_to(attempt.model.noise.good_sd * attempt.scales, y.shape)
    usual_change = np.median(np.abs(np.diff(y[kept]))) if kept.sum() > 1 else 0.0
    linked = np.abs(y[first] - y[second]) < np.maximum(LINK * sd[first], 4 * usual_change)
    stretch = _stretches(y, sd)
    linked &= stretch[first] == stretch[second]
    x = problem.X[:, problem.axis]
    suspects, strands = _excursions(x, y, _components(first[linked], second[linked], len(y)))
    lasting = [pair for pair in zip(strands[:-1], strands[1:], strict=True) if x[pair[1][0]] > x[pair[0][-1]]]
    steps = [(x[before[-1]] + x[after[0]]) / 2 for before, after in lasting]
    return Breaks(suspects & (suspects.mean() <= LARGEST_GROUP), tuple(steps) if len(steps) <= MAX_STEPS else ())


def _excursions(x: Array, y: Array, strands: list[Array]) -> tuple[Array, list[Array]]:
    """Drop, shortest first, each strand that leaves the curve and returns. Gives their rows, and the strands left."""
    suspects, chain = np.zeros(len(y), dtype=bool), list[Array]()
    for strand in sorted(strands, key=lambda strand: strand[0]):
        if chain and strand[-1] < chain[-1][-1]:  # beside a longer strand
            suspects[strand] = True
        else:
            chain.append(strand)
    alive, before, after = dict(enumerate(chain)), list(range(-1, len(chain))), list(range(1, len(chain) + 1))
    queue = [(x[strand[-1]] - x[strand[0]], index) for index, strand in alive.items()]
    heapq.heapify(queue)

    def jump(left: Array, right: Array) -> float:
        return float(y[right[:LEAST_GROUP]].mean() - y[left[-LEAST_GROUP:]].mean())

    while queue:
        extent, index = heapq.heappop(queue)
        if index not in alive or extent < x[alive[index][-1]] - x[alive[index][0]]:  # gone, or merged since
            continue
        strand, previous, following = alive[index], before[index], after[index]
        left, right = alive.get(previous), alive.get(following)
        if left is not None and right is not None:
            out, back = jump(left, strand), jump(strand, right)
            returns = abs(out + back) < 0.7 * max(abs(out), abs(back))
            if len(strand) >= 2 * LEAST_GROUP and not (
                returns and extent <= LARGEST_GROUP * (x[right[-1]] - x[left[0]])
            ):
                continue
            if returns:
                alive[previous], following = np.concatenate([left, alive.pop(following)]), after[following]
                heapq.heappush(queue, (x[right[-1]] - x[left[0]], previous))
        elif len(strand) >= max(LASTING * len(y), LEAST_STEP) or len(alive) == 1:
            continue
        suspects[alive.pop(index)], before[following] = True, previous
        if previous >= 0:
            after[previous] = following
    return suspects, list(alive.values())


def contested(problem: Problem, attempt: Attempt) -> list[tuple[int, Array]]:
    """The good rows without which a flagged row would most plausibly be good, each with the rows that it may clear."""
    flagged, weights = attempt.flagged, attempt.weights
    if not flagged.any() or len(weights) > CONTEST_ROWS:
        return []
    covariance, residual = attempt.conditioned.covariance_at(problem.X), attempt.residual
    total = attempt.variance + (attempt.model.noise.good_sd * attempt.scales) ** 2
    # Entry (j, i) is row j's residual in sds once row i is left out too: a rank-one update.
    gain = covariance * weights
    added = gain * covariance * (1 + weights * attempt.variance)
    sizes = np.abs(residual[:, None] + gain * residual) / np.sqrt(total[:, None] + added)
    relief = np.where((sizes < LINK) & flagged[:, None] & ~flagged, (residual**2 / total)[:, None] - sizes**2, 0.0)
    totals = relief.sum(axis=0)
    return [(int(row), relief[:, row] > RELIEF / 3) for row in np.argsort(-totals)[:2] if totals[row] > RELIEF]


def group_credit(problem: Problem, attempt: Attempt) -> float:
    """The log evidence gained by explaining each group of flagged rows by one shared shift, or one stuck value."""
    flagged, y, residual, n = attempt.flagged, problem.y, attempt.residual, len(problem.y)
    if flagged.sum() < LEAST_GROUP:
        return 0.0
    first, second, _ = _neighbours(problem)
    first, second = (rows[flagged[first] & flagged[second]] for rows in (first, second))
    sd = np.broadcast_to(attempt.model.noise.good_sd * attempt.scales, y.shape)
    alike = (np.abs(residual[first] - residual[second]) < LINK * sd[first]) | (y[first] == y[second])
    credit = 0.0
    for rows in _components(first[alike], second[alike], n):
        at_an_end = problem.axis is not None and flagged[: rows[0]].all() | flagged[rows[-1] :].all()
        if len(rows) > (LASTING if at_an_end else LARGEST_GROUP) * n:
            continue
        scatter = max(min(residual[rows].std(), y[rows].std()), sd[rows].mean())
        span = rows[-1] - rows[0] + 1 if problem.axis is not None else 2 * len(rows)
        # The group pays for its place, its length, its shift, and for which of the rows there belong to it.
        cost = 2 * np.log(n) + np.log(1 + np.abs(residual[rows]).mean() * np.sqrt(len(rows)) / scatter)
        cost += span * special.entr([len(rows) / span, 1 - len(rows) / span]).sum()
        together = -len(rows) * (0.5 + np.log(np.sqrt(2 * np.pi) * scatter)) - cost
        credit += max(together - attempt.verdict.log_density[rows].sum(), 0.0)
    return float(credit)


def sharpened(whole: Problem, sample: Problem, steps: tuple[float, ...]) -> tuple[float, ...]:
    """Steps that were found between the rows of a sample, placed between the rows of the whole."""
    if whole is sample:
        return steps
    x, sampled, places = whole.X[:, whole.axis], sample.X[:, sample.axis], []
    for step in steps:
        at = np.searchsorted(sampled, step)
        before, after = slice(max(at - 5, 0), at), slice(at, at + 5)
        rows = slice(np.searchsorted(x, sampled[before][0]), np.searchsorted(x, sampled[after][-1], side="right"))
        left, right, y = np.median(sample.y[before]), np.median(sample.y[after]), whole.y[rows]
        last = rows.start + np.argmax(np.cumsum(np.sign(np.abs(y - right) - np.abs(y - left)))[:-1])
        places.append(float(x[last] + x[last + 1]) / 2)
    return tuple(places)
