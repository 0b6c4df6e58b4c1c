"""Exact moves between "good" and "bad" for rows that the curve can follow, with the curve integrated out.

Given the curve, such a row keeps its kind: as a good row it has pulled the curve to itself. Here rows change kind
alone, with their neighbours, or in the groups on which the fit's rival modes disagree.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from bayesreg.posterior.observations import Latents
from bayesreg.posterior.parameters import Coordinates
from bayesreg.terms import Array, Beta

LOOSE = 0.25  # the left-out curve's variance, in good rows' variances, above which a row needs these moves
URGENT = 2.0  # below this a row also changes kind given the curve, so that the moves are needed only now and then
FEW_ROWS = 50  # with no more, any one row's kind moves the noise level, so all need them
MAX_ROWS = 200
SMALL = 4  # the most rows in one of the many cheap moves
MAX_TRIES = 60
CLUMP = 16  # the most neighbours in the one large move


@dataclass(frozen=True)
class Rescaling:
    """Lets a move multiply λ and every weight by the factor that keeps the misfit, ½yᵀ·cov(y)⁻¹·y, as it is.

    That does nearly as much as integrating the noise level out: rows that turn bad leave the others a tighter fit.
    """

    misfit: float
    free: int
    """The rows, less the trend's terms."""
    coordinates: Coordinates
    x: Array
    direction: Array
    """How far each entry of x moves with the factor's log."""

    def log_density(self, logs: Array) -> Array:
        """The part of the log posterior that depends on the factor, for each of these logs of it."""
        prior, x = self.coordinates, self.x + logs[:, None] * self.direction
        inside = ((prior.lower < x) & (x < prior.upper)).all(axis=1)
        return np.where(inside, 0.5 * (self.free * logs - (x - prior.mean) ** 2 @ prior.precision), -np.inf)


@dataclass(frozen=True)
class Share:
    """A mixture's ε, which the moves integrate out of the prior of the kinds, and then draw again."""

    entry: int
    prior: Beta
    rows: int

    @cached_property
    def of_count(self) -> Array:
        counts = np.arange(self.rows + 1)
        a, b = self.prior.a + counts, self.prior.b + self.rows - counts
        return special.betaln(a, b) + np.log(special.betainc(a, b, self.prior.upper))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """logit ε."""
        a, b = self.prior.a + count, self.prior.b + self.rows - count
        return special.logit(special.betaincinv(a, b, rng.random(1) * special.betainc(a, b, self.prior.upper)))


@dataclass(frozen=True)
class Odds:
    """What the posterior odds of any change of kinds depend on, at the rows that may change."""

    covariance: Array
    """Of the curve under the present weights."""
    residual: Array
    """From that curve to the target of the heavier of each row's two kinds."""
    change: Array
    """How much larger each row's weight is as the other kind."""
    push: Array
    """The same for its weight × the distance of its target from that of the heavier kind."""
    gain: Array
    """The same for its log density where the curve meets that target, less any part that is in ``of_count``."""
    steps: Array
    """The same for the number of outliers: 1 or −1."""
    count: int
    of_count: Array
    """The log prior of a pattern of kinds, by its number of outliers."""
    rescaling: Rescaling | None

    @staticmethod
    def between(now: Latents, other: Latents, mean: Array) -> tuple[Array, Array, Array, Array]:
        """The residual, the change, the push and the Gaussian part of the gain. Measured so, nothing large cancels."""
        origin = np.where(now.weights > other.weights, now.targets, other.targets)
        before, after = now.targets - origin, other.targets - origin
        gain = 0.5 * (np.log(other.weights / now.weights) + now.weights * before**2 - other.weights * after**2)
        return origin - mean, other.weights - now.weights, other.weights * after - now.weights * before, gain


@dataclass(frozen=True)
class Flips:
    rows: Array
    neighbours: Array
    """For each of the rows, the others from the nearest on, itself first."""
    groups: Array
    """Rows that may change together, one group a line, padded with −1."""
    tickets: Array
    """The rows to draw from. One that some mode flags has several tickets."""
    period: int
    """The moves are made once in so many sweeps."""

    @classmethod
    def of(cls, points: Array, looseness: Array, modes: list[Array], free: Array, few: int) -> "Flips":
        """``points`` are the rows in comparable units, and each of ``modes`` marks the rows that it flags. Only the
        ``free`` rows may change, and all of them do if there are no more than ``few``."""
        flagged = np.any(modes, axis=0)
        need = np.where((flagged & ~np.all(modes, axis=0)) | (len(points) <= few), np.inf, looseness)
        need[~free] = 0.0
        rows = np.argsort(-need, kind="stable")[:MAX_ROWS]
        rows = np.sort(rows[need[rows] > LOOSE])
        distances = cdist(points[rows], points[rows]) - np.eye(len(rows))
        neighbours = np.argsort(distances, axis=1)[:, :CLUMP]
        masks = [mode[rows] for mode in (*modes, *(a != b for a, b in itertools.combinations(modes, 2)))]
        members = [np.flatnonzero(mask) for mask in masks if mask.sum() > 1]
        groups = np.full((len(members), max(map(len, members), default=0)), -1)
        for line, own in zip(groups, members, strict=True):
            line[: len(own)] = own
        tickets = np.repeat(np.arange(len(rows)), 1 + 2 * flagged[rows])
        return cls(rows, neighbours, groups, tickets, 1 if need.max() > URGENT else 4)

    def _batches(self, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """Sets of rows to try, chosen without a look at the state: (indices, which of them take part)."""
        firsts = self.tickets[rng.integers(len(self.tickets), size=min(3 * len(self.rows), MAX_TRIES))]
        sets = self.neighbours[firsts, :SMALL]
        # Half of the moves are of one row; the others take each near neighbour with probability one half.
        chance = rng.random(sets.shape)
        taking = (chance < 0.5) & (chance[:, :1] < 0.5)
        taking[:, 0] = True
        if len(self.groups) and rng.random() < 0.8:
            groups = self.groups[rng.integers(len(self.groups), size=max(MAX_TRIES // self.groups.shape[1], 1))]
        else:
            groups = self.neighbours[rng.integers(len(self.rows), size=2), : rng.integers(2, CLUMP + 1)]
        # The whole group, or all but a few of its rows.
        most = (groups >= 0) & (rng.random(groups.shape) * (groups >= 0).sum(axis=1, keepdims=True) > 0.5)
        batches = [(groups, most), (sets, taking)]
        return batches if rng.random() < 0.5 else batches[::-1]

    def sweep(self, odds: Odds, rng: np.random.Generator) -> tuple[Array, float]:
        """Metropolis moves. Returns which rows have changed their kind, and the log of the rescaling's factor."""
        residual, covariance, rescaling, count = odds.residual, odds.covariance, odds.rescaling, odds.count
        change, push, gain, steps = (column.copy() for column in (odds.change, odds.push, odds.gain, odds.steps))
        flipped, risen = np.zeros(len(change), dtype=bool), 0.0
        standing = odds.of_count[count] + (rescaling.log_density(np.zeros(1))[0] if rescaling else 0.0)
        for sets, taking in self._batches(rng):
            thresholds, identity = np.log(rng.random(len(sets))), np.eye(sets.shape[1])
            while len(sets):
                # A rejected move changes nothing, so all that remain are judged at once, up to the first to pass.
                delta, pushes, own = change[sets] * taking, push[sets] * taking, residual[sets]
                among = covariance[sets[:, :, None], sets[:, None, :]]
                matrix = identity + delta[:, :, None] * among
                determinants = np.linalg.det(matrix)
                matrix[~(determinants > 0)] = identity
                forces = np.linalg.solve(matrix, (delta * own + pushes)[:, :, None])[:, :, 0]
                rises = risen + 0.5 * (own * forces).sum(axis=1)
                if pushes.any():
                    rises += 0.5 * (pushes * (own - (among @ forces[:, :, None])[:, :, 0])).sum(axis=1)
                fits = rescaling.log_density(-np.log1p(rises / rescaling.misfit)) if rescaling else -rises
                counts = count + (steps[sets] * taking).sum(axis=1)
                fits += odds.of_count[counts]
                ratios = (gain[sets] * taking).sum(axis=1) - 0.5 * np.log(determinants) + fits - standing
                passed = (ratios > thresholds) & (determinants > 0)
                if not passed[first := passed.argmax()]:
                    break
                columns, moved = covariance[:, sets[first]], sets[first, taking[first]]
                residual, risen, standing = residual - columns @ forces[first], rises[first], fits[first]
                covariance = covariance - columns @ np.linalg.solve(matrix[first], delta[first, :, None] * columns.T)
                for column in (change, push, gain, steps):
                    column[moved] *= -1
                flipped[moved], count = ~flipped[moved], counts[first]
                sets, taking, thresholds = sets[first + 1 :], taking[first + 1 :], thresholds[first + 1 :]
        return flipped, -float(np.log1p(risen / rescaling.misfit)) if rescaling else 0.0
