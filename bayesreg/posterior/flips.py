"""Exact moves between "good" and "bad" for rows that the curve can follow, with the curve integrated out.

Given the curve, such a row keeps its kind: as a good row it has pulled the curve to itself. Here rows change kind alone,
with their neighbours, or in the groups on which the fit's rival modes disagree.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bayesreg.terms import Array

LOOSE = 0.25  # the left-out curve's variance, in good rows' variances, above which a row needs these moves
MAX_ROWS = 200
SMALL = 4  # the most rows in one of the many cheap moves
MAX_TRIES = 60
CLUMP = 16  # the most neighbours in the one large move


@dataclass(frozen=True)
class Flips:
    rows: Array
    neighbours: Array
    """For each of the rows, the others from the nearest on, itself first."""
    groups: list[Array]

    @classmethod
    def of(cls, points: Array, looseness: Array, modes: list[Array]) -> "Flips":
        """``points`` are the rows in comparable units, and each of ``modes`` marks the rows that it flags."""
        differences = [a != b for a, b in itertools.combinations(modes, 2)]
        disputed = np.any([np.zeros(len(points), dtype=bool), *differences], axis=0)
        need = np.where(disputed, np.inf, looseness)
        rows = np.argsort(-need, kind="stable")[:MAX_ROWS]
        rows = np.sort(rows[need[rows] > LOOSE])
        distances = cdist(points[rows], points[rows]) - np.eye(len(rows))
        groups = [np.flatnonzero(difference[rows]) for difference in differences]
        return cls(rows, np.argsort(distances, axis=1)[:, :CLUMP], [group for group in groups if len(group) > 1])

    def _batches(self, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """Sets of rows to try, chosen without a look at the state: (indices, which of them take part)."""
        count = len(self.rows)
        sets = self.neighbours[rng.integers(count, size=min(3 * count, MAX_TRIES)), :SMALL]
        width = sets.shape[1]
        # Half of the moves are of one row; the others take each near neighbour with probability one half.
        chance = rng.random((len(sets), width))
        taking = (chance < 0.5) & (chance[:, :1] < 0.5)
        taking[:, 0] = True
        if self.groups and rng.random() < 0.5:
            large = self.groups[rng.integers(len(self.groups))]
        else:
            large = self.neighbours[rng.integers(count), : rng.integers(2, CLUMP + 1)]
        return [(sets, taking), (large[None], np.ones((1, len(large)), dtype=bool))]

    def sweep(
        self, residual: Array, covariance: Array, weights: Array, others: Array, odds: Array, rng: np.random.Generator
    ) -> Array:
        """Which rows swap their ``weights`` for the ``others``, whose prior log ``odds`` are given, by Metropolis moves.

        ``residual`` and ``covariance`` are those of the curve at these rows, under the present weights.
        """
        change, gain = others - weights, odds + 0.5 * np.log(others / weights)
        flipped = np.zeros(len(weights), dtype=bool)
        for sets, taking in self._batches(rng):
            thresholds, identity = np.log(rng.random(len(sets))), np.eye(sets.shape[1])
            while len(sets):
                # A rejected move changes nothing, so all that remain are judged at once, up to the first to pass.
                delta, own = change[sets] * taking, residual[sets]
                matrix = identity + delta[:, :, None] * covariance[sets[:, :, None], sets[:, None, :]]
                signs, log_determinants = np.linalg.slogdet(matrix)
                matrix[signs <= 0] = identity
                forces = np.linalg.solve(matrix, (delta * own)[:, :, None])[:, :, 0]
                ratios = (gain[sets] * taking - 0.5 * own * forces).sum(axis=1) - 0.5 * log_determinants
                passed = (ratios > thresholds) & (signs > 0)
                if not passed[first := passed.argmax()]:
                    break
                columns, moved = covariance[:, sets[first]], sets[first, taking[first]]
                residual = residual - columns @ forces[first]
                covariance = covariance - columns @ np.linalg.solve(matrix[first], delta[first, :, None] * columns.T)
                change[moved], gain[moved], flipped[moved] = -change[moved], -gain[moved], ~flipped[moved]
                sets, taking, thresholds = sets[first + 1 :], taking[first + 1 :], thresholds[first + 1 :]
        return flipped
