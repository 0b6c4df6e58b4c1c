"""A `Walk` at given rows: their order, its transitions between them, and its value at other inputs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.kernels import Walk
from bayesreg.linalg import kalman
from bayesreg.terms import Array

NO_STATES, NO_MATRICES = np.empty((0, 3, 0)), np.empty((0, 6))
ENTRIES = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # of a symmetric matrix, as `kalman` keeps it


@dataclass(frozen=True)
class Chain:
    """The rows in the order of their group and then of time. A row with a blank in either stands alone."""

    order: Array
    groups: Array
    times: Array
    gaps: Array
    """The distinct gaps in time."""
    index: Array
    """For each row, the position of the gap before it; −1 for the first row of a group."""
    factors: Array | None = None
    """For each row, how many times the usual variance the state gains in the gap before it."""
    jumps: Array | None = None
    """For each row, the variance of a jump of the level in that gap."""
    usual: float = 1.0
    """The factor to expect beyond the rows."""

    @classmethod
    def of(cls, walk: Walk, X: Array) -> "Chain":
        return cls.at(*walk.places(X))

    @classmethod
    def at(cls, groups: Array, times: Array) -> "Chain":
        order = np.lexsort((times, groups)) if groups.any() else np.argsort(times, kind="stable")
        groups, times = groups[order], times[order]
        first = (np.diff(groups, prepend=-2) != 0) | (groups < 0)
        steps = np.where(first, 0.0, np.diff(times, prepend=0.0)).astype(np.float32)  # so that even gaps are equal
        gaps, index = np.unique(steps, return_inverse=True)
        return cls(order, groups, times, gaps.astype(float), np.where(first, -1, index))

    @cached_property
    def steps(self) -> Array:
        """The gap before each row, in usual gaps."""
        gaps = np.append(self.gaps, 0.0)[self.index]
        return gaps / np.median(gaps[gaps > 0]) if gaps.any() else gaps

    def loosened(self, factors: Array | None, jumps: Array | None, usual: float) -> "Chain":
        return replace(self, factors=factors, jumps=jumps, usual=usual)

    def table(self, walk: Walk, lam: float) -> Array:
        """`Walk.transitions` for the distinct gaps, in y's units."""
        return _scaled(walk.transitions(self.gaps), 0.5 / lam)

    def moves(self, walk: Walk, lam: float) -> Array:
        table = self.table(walk, lam)
        if self.factors is None or self.jumps is None:
            return table.take(self.index, axis=0)
        return kalman.spread_out(table, self.index, self.factors, self.jumps)

    def unsorted(self, values: Array) -> Array:
        out = np.empty_like(values)
        out[self.order] = values
        return out


def _scaled(moves: Array, factors: Array | float) -> Array:
    moves[:, 4:] *= np.reshape(factors, (-1, 1))
    return moves


def _matrices(moves: Array) -> tuple[Array, Array]:
    T, Q = np.zeros((2, len(moves), 3, 3))
    T[:, [0, 0, 1, 2], [0, 1, 1, 2]] = moves[:, :4]
    Q[:, [0, 0, 1, 1, 2], [0, 1, 0, 1, 2]] = moves[:, [4, 5, 5, 6, 7]]
    return T, Q


@dataclass(frozen=True)
class Smoothed:
    """A walk given rows with these ``weights``, which are in the chain's order."""

    chain: Chain
    walk: Walk
    lam: float
    weights: Array

    @cached_property
    def _passes(self) -> tuple[Array, Array, Array, Array]:
        moves, (covariances, informations) = self.chain.moves(self.walk, self.lam), np.empty((2, len(self.weights), 6))
        gain = kalman.gains(moves, self.weights, covariances)
        kalman.variances(moves, gain, self.weights, informations)
        return moves, gain, covariances, informations

    def states(self, Y: Array) -> tuple[Array, Array]:
        """For these columns of data, each row's filtered state and the pull of the later rows on it."""
        moves, gain, _, _ = self._passes
        states, pulls = np.empty((2, len(Y), 3, Y.shape[1]))
        kalman.residuals(moves, gain, self.weights, kalman.innovations(moves, gain, Y, states), pulls)
        return states, pulls

    def reader(self, X: Array, reads: tuple[float, float, float] = (1.0, 0.0, 1.0)) -> "Reader":
        """How the walk at these inputs follows from the rows on either side. ``reads`` weighs the state's entries."""
        chain, walk, (groups, times), last = self.chain, self.walk, self.walk.places(X), len(self.weights) - 1
        # Complex numbers sort by their real part and then by their imaginary one.
        after = np.searchsorted(chain.groups + 1j * chain.times, groups + 1j * times, side="right")
        has_before = (after > 0) & (chain.groups[after - 1] == groups) & (groups >= 0)
        has_after = (after <= last) & (chain.groups[np.minimum(after, last)] == groups) & (groups >= 0)
        before, after = np.maximum(after - 1, 0), np.minimum(after, last)
        since, until = (times - chain.times[before]) * has_before, (chain.times[after] - times) * has_after
        inside = has_before & has_after
        factors = np.where(inside, 1.0 if chain.factors is None else chain.factors[after], chain.usual)
        (T, Q), (onward, rest) = (
            _matrices(_scaled(walk.transitions(gaps)[:-1], factors * 0.5 / self.lam)) for gaps in (since, until)
        )
        if chain.jumps is not None:
            Q[:, 0, 0] += chain.jumps[after] * (inside & (since > until))
        _, _, covariances, informations = self._passes
        P = T @ covariances[before][:, ENTRIES] @ T.transpose(0, 2, 1) + Q
        P[~has_before] = _matrices(chain.table(walk, self.lam)[-1:])[1]
        # Before a group's first row the walk runs backwards from there, so its slope counts against it.
        h, early = np.tile(reads, (len(X), 1)), has_after & ~has_before
        own = np.einsum("i,nij,j->n", reads, rest, reads) * early
        h[early] = (np.asarray(reads) @ onward[early]) * [1, -1, 1]
        onward[early] = np.eye(3)
        Ph = np.einsum("nij,nj->ni", P, h)
        ahead = np.einsum("nij,nj->ni", onward, Ph) * has_after[:, None]
        own += np.einsum("ni,ni->n", h, Ph) - np.einsum("ni,nij,nj->n", ahead, informations[after][:, ENTRIES], ahead)
        behind = np.einsum("ni,nij->nj", h, T) * has_before[:, None]
        return Reader(before, after, behind, ahead, np.maximum(own, 0.0), factors)

    def covariance(self, X: Array, reads: tuple[float, float, float]) -> Array:
        """Of the walk between these inputs.

        Each joins the chain as a row without weight. Before a group's first row, the correlations are those of a walk
        that starts at the earliest of them.
        """
        chain, walk, size = self.chain, self.walk, len(self.weights)
        reader, rows = self.reader(X, reads), np.zeros((size, X.shape[1]))
        for column, values in ((walk.group_column, chain.groups), (walk.time_column, chain.times)):
            if column is not None:
                rows[:, column] = np.where(chain.groups < 0, np.nan, values)
        joined = Chain.of(walk, np.vstack([rows, X]))
        if chain.factors is not None and chain.jumps is not None:
            jumps = np.r_[chain.jumps, np.zeros(len(X))][joined.order]
            joined = joined.loosened(np.r_[chain.factors, reader.factors][joined.order], jumps, chain.usual)
        moves, weights = joined.moves(walk, self.lam), np.r_[self.weights, np.zeros(len(X))][joined.order]
        covariances, informations = np.empty((2, len(weights), 6))
        gain, places = kalman.gains(moves, weights, covariances), np.flatnonzero(joined.order >= size)
        kalman.variances(moves, gain, weights, informations)
        found = kalman.covariance(moves, gain, covariances, informations, places, np.array(reads))
        back = np.argsort(joined.order[places])
        found = found[np.ix_(back, back)]
        own, sds = np.sqrt(np.maximum(np.diagonal(found), 1e-300)), np.sqrt(reader.variance)
        bound = np.outer(own, own)  # rounding can pass it where the rows pin the walk down
        return np.clip(found, -bound, bound) / bound * np.outer(sds, sds)


@dataclass(frozen=True)
class Reader:
    before: Array
    after: Array
    behind: Array
    ahead: Array
    variance: Array
    factors: Array

    def __call__(self, states: Array, pulls: Array) -> Array:
        """The smoothed walk of each column whose `Smoothed.states` these are."""
        return np.einsum("ni,nij->nj", self.behind, states[self.before]) + np.einsum(
            "ni,nij->nj", self.ahead, pulls[self.after]
        )
