"""The lattice that the switching filter leaves: the probabilities given all the rows, and draws of one explanation."""

from typing import NamedTuple

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.linalg.switching import JUMP, STICKS, STUCK, TRACKS
from bayesreg.linalg.tracks import REGIME, WEIGHT
from bayesreg.model.regimes import LEVELS
from bayesreg.terms import Array


class Lattice(NamedTuple):
    """The chain's index; what `switching.forward` returns; and the regimes' prior."""

    steps: Array
    nodes: Array
    edges: Array
    ends: Array
    last: Array
    switching: float
    shares: Array


@compiled
def backward(lattice: Lattice) -> tuple[Array, Array, Array, float]:
    """Given all the rows: what each row is, the regime of the step before it, and the expected square of a jump there;
    and the expected number of switches."""
    index, nodes, edges, ends, last, switching, shares = lattice
    size, levels = len(index), len(LEVELS)
    kinds, regimes, jumps, switches = np.zeros((size, STUCK + 1)), np.zeros((size, levels)), np.zeros(size), 0.0
    later, earlier, ratio = np.zeros((TRACKS, levels)), np.zeros((TRACKS, levels)), np.empty(levels)
    for node in range(len(last)):
        earlier[node] = last[node, WEIGHT] * last[node, REGIME:]
    for t in range(size - 1, -1, -1):
        later, earlier, first = earlier, later, ends[t - 1, 0] if t else 0
        earlier[: ends[t, 0] - first] = 0.0
        for e in range(ends[t, 1], ends[t + 1, 1]):
            parent, child, share, kind = int(edges[e, 0]), int(edges[e, 1]), edges[e, 2], int(edges[e, 3])
            rate, total, fresh = 1.0 if index[t] < 0 or kind >= STICKS else switching, 0.0, 0.0
            for k in range(levels):
                own = share * later[child, k]
                ratio[k] = own / ((1 - rate) * nodes[first + parent, k] + rate * shares[k] + 1e-300)
                total, fresh = total + own, fresh + rate * shares[k] * ratio[k]
                regimes[t, k] += own * (kind <= JUMP)
            if total > 1e-12:
                for k in range(levels):
                    earlier[parent, k] += nodes[first + parent, k] * ((1 - rate) * ratio[k] + fresh)
                kinds[t, kind] += total
                jumps[t] += total * edges[e, 4] ** 2 if kind == JUMP else 0.0
                switches += fresh * (rate < 1 and kind <= JUMP)
    return kinds, regimes, jumps, switches


@compiled
def _picked(shares: Array, uniform: float) -> int:
    rest, chosen = uniform * shares.sum(), 0
    for k, share in enumerate(shares):
        if share > 0 and rest >= 0:
            rest, chosen = rest - share, k
    return chosen


@compiled
def traced(lattice: Lattice, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """One explanation, drawn with its probability: what each row is, the regime of the step before it, and any jump."""
    index, nodes, edges, ends, last, switching, shares = lattice
    size = len(index)
    kinds, regimes, jumps = np.empty(size, np.intp), np.empty(size, np.intp), np.zeros(size)
    node = _picked(last[:, WEIGHT], rng.random())
    regime = _picked(nodes[len(nodes) - len(last) + node], rng.random())
    for t in range(size - 1, -1, -1):
        rest, edge = rng.random(), 0
        for e in range(ends[t, 1], ends[t + 1, 1]):
            if edges[e, 1] == node and rest >= 0:
                rest, edge = rest - edges[e, 2], e
        node, kinds[t], regimes[t] = int(edges[edge, 0]), int(edges[edge, 3]), regime
        jumps[t] = edges[edge, 4] if kinds[t] == JUMP else 0.0
        rate = 1.0 if index[t] < 0 or kinds[t] >= STICKS else switching
        before = nodes[node + (ends[t - 1, 0] if t else 0)]
        kept = (1 - rate) * before[regime]
        if not rng.random() * (kept + rate * shares[regime]) < kept:
            regime = _picked(before, rng.random())
    return kinds, regimes, jumps
