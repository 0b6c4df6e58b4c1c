"""Where a clustering starts, and which of several starts it keeps."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from bayesreg.fitting.reweighting import Reweighted
from bayesreg.methods.clustering.centres import CentreSolver, Limits
from bayesreg.methods.spreads import bulk_of, least_sd
from bayesreg.methods.tails import TailedMixture
from bayesreg.noise import LongTailedMixture, NoiseModel, Normal
from bayesreg.terms import Array, robust_spread

SAMPLE, SAMPLE_EACH = 2000, 50  # starts are compared on this many points, or this many for each cluster
CANDIDATES, CANDIDATES_EACH = 100, 10  # points that may become seeds
TRIAL_PASSES = 10
SEPARATED = 4.0  # sds between two centres; the halves of one cloud are under 3.5 apart
STRONGER = 1.5  # the factor by which a clustering's weakest cluster must be stronger to overrule the likelihood
RESEEDINGS, MOST_ASIDE = 2, 0.3  # how often, and up to what share, points of weak clusters are left out of seeding
MOST_COUNTED, PATIENCE = 30, 4  # counting stops at this many clusters, or this many past the best
LEAST_SHARE, FEWEST_POINTS = 0.02, 5  # a smaller group counts as strays, not as a cluster
STRAY_WIDTH = 1.5  # strays scatter at least this many times as widely as the whole table
NOISE_FLOOR = 1e-4  # the least sd of a cluster, in spreads of the feature


def cluster(
    X: Array, count: int, noise: NoiseModel, random: np.random.RandomState, *, shaped: bool, starts: int, passes: int
) -> tuple[CentreSolver, Reweighted]:
    """Compare several starts on a sample, and run the best on all the points."""
    tailed = isinstance(noise, TailedMixture)
    limits = _limits(X, default=tailed) if shaped else None
    if isinstance(noise, Normal) and not shaped:
        seeds = KMeans(count, n_init=starts, random_state=random).fit(X).cluster_centers_
        solver, weights = _started(X, seeds, np.ones(X.shape[1]), noise, None)
        return solver, solver.run(weights, passes)
    # Starts are compared without tails, which would let a wide cluster pass for the fringe of a narrow one.
    best = _best_start(
        _sample(X, count, random), count, LongTailedMixture() if tailed else noise, limits, starts, random
    )
    # The core's width is then held, or it would shrink onto tied values and leave the rest to the tails.
    noise = noise.replace(**vars(best.noise) | {"learned": ("eps", "beta2", "tail")}) if tailed else best.noise
    placed = best.clusters.place(X, noise)
    solver = CentreSolver(X, placed.membership, best.clusters.centres, noise, limits)
    return solver, solver.run(placed.verdict.weight, passes)


def count_clusters(X: Array, random: np.random.RandomState, starts: int) -> int:
    """The number of clusters with the best BIC, among those whose clusters are separated and more than a few strays."""
    sample, limits = _sample(X, 1, random), _limits(X, default=True)
    price = (2 * X.shape[1] + 1) * np.log(len(sample)) / (2 * len(sample))  # of a centre, its sds and its share
    scores: list[float] = []
    allowed: list[bool] = []
    for count in range(1, min(MOST_COUNTED, max(len(sample) // FEWEST_POINTS, 1)) + 1):
        best = _best_start(sample, count, LongTailedMixture(), limits, starts, random)
        scores.append(best.score - count * price)
        least = max(LEAST_SHARE, FEWEST_POINTS / len(sample))
        allowed.append(count == 1 or (_gap(best) > SEPARATED and _strengths(best).min() >= least))
        if count - 1 - np.argmax(scores) >= PATIENCE:
            break
    return 1 + int(np.argmax(np.where(allowed, scores, -np.inf)))


def _sample(X: Array, count: int, random: np.random.RandomState) -> Array:
    return X[np.sort(random.permutation(len(X))[: max(SAMPLE, SAMPLE_EACH * count)])]


def _spreads(X: Array) -> Array:
    return np.array([robust_spread(column) or abs(column[0]) or 1.0 for column in X.T])


def _limits(X: Array, *, default: bool) -> Limits:
    floors = np.maximum([least_sd(column) for column in X.T], NOISE_FLOOR * _spreads(X))
    sds = np.maximum([bulk_of(column).std() for column in X.T], floors)
    return Limits(floors, STRAY_WIDTH * float(np.exp(np.log(sds).mean())) if default else 0.0)


def _best_start(
    X: Array, count: int, noise: NoiseModel, limits: Limits | None, starts: int, random: np.random.RandomState
) -> CentreSolver:
    """Try several seedings; if the best has weak clusters, which may be clumps of strays, also seed without those."""
    spread = np.ones(X.shape[1]) if limits is None else _spreads(X)
    trials: list[CentreSolver] = []
    aside = np.zeros(len(X), dtype=bool)
    for _ in range(RESEEDINGS + 1):
        for seeds, units in _seedings(X[~aside], count, spread, 2 if trials else starts, random):
            solver, weights = _started(X, seeds, units, noise, limits)
            solver.run(weights, TRIAL_PASSES)
            trials.append(solver)
        best = _best(trials)
        weak = (_strengths(best) * STRONGER < np.mean(1 - best.placed.verdict.proba) / count)[best.placed.labels]
        weak &= best.placed.verdict.proba < 0.5
        if not (weak & ~aside).any() or (aside := aside | weak).mean() > MOST_ASIDE or (~aside).sum() < count:
            break
    return best


def _seedings(
    X: Array, count: int, spread: Array, starts: int, random: np.random.RandomState
) -> Iterator[tuple[Array, Array]]:
    """Seeds and the units in which they were chosen: the user's or the features' spreads. Repeats are left out."""
    seen: list[Array] = []
    for start in range(starts):
        units = np.ones(len(spread)) if start % 2 else spread
        candidates = X[random.permutation(len(X))[: CANDIDATES + CANDIDATES_EACH * count]]
        squares = cdist(candidates / units, X / units, "sqeuclidean")
        apart = squares[:: 1 + len(squares) // 20]
        apart = apart[apart > 0]
        reach = np.quantile(apart, 0.5 / count) if apart.size else 1.0  # a squared distance within a cluster
        # A bounded cost seeks the largest groups, however far the rest; the logarithm also seeks small, distant ones.
        costs = np.log1p(squares / reach) if start // 2 % 2 else squares / (squares + reach)
        chosen = _medoids(costs.astype(np.float32), count)
        labels, near = squares[chosen].argmin(axis=0), squares[chosen].min(axis=0) <= reach
        if not any(
            len(np.unique((labels * count + other)[near])) == len(np.unique(other[near])) == count for other in seen
        ):
            seen.append(labels)
            yield candidates[chosen], units


def _medoids(costs: Array, count: int) -> list[int]:
    """Rows of ``costs`` whose columnwise minimum has a low sum: chosen greedily, then each chosen again."""
    chosen: list[int] = []
    for step in range(2 * count):
        chosen = chosen[1:] if step >= count else chosen
        totals = np.minimum(costs, costs[chosen].min(axis=0, initial=np.inf)).sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
    return chosen


def _started(
    X: Array, seeds: Array, units: Array, noise: NoiseModel, limits: Limits | None
) -> tuple[CentreSolver, Array]:
    """A solver at these seeds, and first weights that leave out each cluster's far points."""
    squares = cdist(seeds / units, X / units, "sqeuclidean")
    labels, nearest = squares.argmin(axis=0), squares.min(axis=0)
    membership = labels == np.arange(len(seeds))[:, None]
    usual = np.array([np.median(nearest[members]) if members.any() else 0.0 for members in membership])
    weights = np.ones(len(X)) if isinstance(noise, Normal) else (nearest <= 4 * usual[labels]).astype(float)
    sd = 1.0 if limits is not None else float(np.sqrt(np.median(nearest) / X.shape[1])) or 1.0
    bound = noise.bind(sd, sd, sd * (0.5 if limits is not None else NOISE_FLOOR))
    return CentreSolver(X, membership, seeds, bound, limits), weights


def _best(trials: list[CentreSolver]) -> CentreSolver:
    """The most likely clustering, unless it spends a centre on a few strays while another finds only large groups.

    A centre that holds one point predicts nothing without that point, so such a clustering is a last resort.
    """
    sizes = (np.bincount(trial.placed.labels[trial.placed.verdict.proba < 0.5]) for trial in trials)
    trials = [trial for trial, held in zip(trials, sizes, strict=True) if 1 not in held] or trials
    best = max(trials, key=lambda trial: trial.score)
    for trial in sorted(trials, key=lambda trial: -trial.score):
        if _strengths(trial).min() > STRONGER * _strengths(best).min() and _gap(trial) > SEPARATED:
            best = trial
    return best


def _strengths(trial: CentreSolver) -> Array:
    """Each cluster's share of the points, discounted where the cluster is wider than most."""
    widths, verdict = trial.clusters.log_widths, trial.placed.verdict
    shares = trial.membership @ (1 - verdict.proba) / len(verdict.proba)
    return shares * np.exp(-np.maximum(widths - np.median(widths), 0.0))


def _gap(trial: CentreSolver) -> float:
    """The least distance between two centres, in the mean of their sds along the line that joins them."""
    with np.errstate(divide="ignore"):
        inverse = trial.noise.good_sd / np.sqrt(trial.clusters.squares(trial.clusters.centres))
    return float(np.min(2 / (inverse + inverse.T), initial=np.inf, where=~np.eye(len(inverse), dtype=bool)))
