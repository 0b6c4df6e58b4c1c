"""Metropolis moves along a walk, with the walk integrated out, in time that is linear in the rows.

As in Gerlach, Carter and Kohn (2000), one backward pass sums up what the later rows say. A forward scan then proposes
changes at each row, and filters only the rows that a change touches.

A *mark* is a row at which the regime is drawn afresh. It holds that regime's number, and the other rows hold −1.
"""

import math
from typing import Any

import numpy as np

from bayesreg.compiled import compiled, inlined
from bayesreg.linalg.chain import ENTRIES
from bayesreg.linalg.kalman import Symmetric, advanced, narrowed
from bayesreg.model.regimes import LEVELS, levy
from bayesreg.terms import Array

type Belief = tuple[float, float, float, Symmetric]

UNKNOWN = (0.0, 0.0, 0.0, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))  # the belief before the first row, whose move forgets it
BIRTHS = 1.5  # marks that a scan proposes, for each that the prior expects
SPELLS = 0.05  # the chance with which it proposes, at a good row, a short spell in another regime
ONWARD = 0.7  # such a spell, or a mark's move, reaches one row further with this chance
TRADES = 20  # proposals for a pair of jumps
WEIGHT, TARGET, OTHER_WEIGHT, OTHER_TARGET, GAIN, BAD, IF_GOOD, IF_BAD = range(8)
"""The columns of ``rows``. The gain is that of `Observations.opposites`, and the last two are its couplings."""


@inlined
def predicted(belief: Belief, move: Any, factor: float) -> Belief:
    level, slope, noise, P = belief
    return move[0] * level + move[1] * slope, move[2] * slope, move[3] * noise, advanced(P, move, factor)


@inlined
def observed(belief: Belief, weight: float, target: float) -> tuple[Belief, float, float]:
    """The new belief; the precision of the row's prediction, and its squared, standardised error."""
    level, slope, noise, P = belief
    g0, g1, g2 = P[0] + P[2], P[1] + P[4], P[2] + P[5]
    precision, error = weight / (1 + weight * max(g0 + g2, 0.0)), target - level - noise
    pull = precision * error
    after = level + g0 * pull, slope + g1 * pull, noise + g2 * pull, narrowed(P, g0, g1, g2, precision)
    return after, precision, pull * error


@compiled
def _later(belief: Belief, stop: int, passes: tuple[Array, ...], work: Array) -> float:
    """The log density of the rows from ``stop`` on under this belief about the row before, less that in the passes."""
    moves, states, covariances, pulls, informations = passes
    if stop == len(moves):
        return 0.0
    P, C = belief[3], covariances[stop - 1]
    apart = (P[0] - C[0], P[1] - C[1], P[2] - C[2], P[3] - C[3], P[4] - C[4], P[5] - C[5])
    gap = belief[0] - states[stop - 1, 0], belief[1] - states[stop - 1, 1], belief[2] - states[stop - 1, 2], apart
    d0, d1, d2, D = predicted(gap, moves[stop], 0.0)
    total = 0.0
    for i, own in enumerate((d0, d1, d2)):
        n0, n1, n2 = informations[stop, i], informations[stop, ENTRIES[i, 1]], informations[stop, ENTRIES[i, 2]]
        work[3, i] = pulls[stop, i] - n0 * d0 - n1 * d1 - n2 * d2
        total += 0.5 * own * (pulls[stop, i] + work[3, i])
        for j in range(3):
            work[i, j] = (i == j) + n0 * D[j] + n1 * D[ENTRIES[1, j]] + n2 * D[ENTRIES[2, j]]
    determinant = form = 0.0
    for i in range(3):  # Cramer's rule on 1 + N·D
        for j in range(3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            cofactor = work[a, c] * work[b, d] - work[a, d] * work[b, c]
            determinant += cofactor * work[i, j] * (i == 0)
            form += (
                cofactor
                * work[3, i]
                * (D[j] * work[3, 0] + D[ENTRIES[1, j]] * work[3, 1] + D[ENTRIES[2, j]] * work[3, 2])
            )
    return total + 0.5 * (form / determinant - math.log(determinant))


@compiled
def _log_density(
    belief: Belief, start: int, stop: int, factors: Array, flipped: bool, rows: Array, steps: tuple[Array, Array]
) -> tuple[float, Belief]:
    """Of the rows from ``start``, which may be ``flipped``, to ``stop``; and the belief there."""
    (table, index), total, product = steps, 0.0, 1.0
    for t in range(start, stop):
        own = OTHER_WEIGHT if flipped and t == start else WEIGHT
        before = predicted(belief, table[index[t]], factors[t] if index[t] >= 0 else 1.0)
        belief, precision, square = observed(before, rows[t, own], rows[t, own + 1])
        total, product = total - square, product * precision / rows[t, WEIGHT]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return 0.5 * (total + math.log(product)), belief


@compiled
def log_evidence(table: Array, index: Array, factors: Array, weights: Array, y: Array) -> float:
    """Of all the rows, up to a constant."""
    belief, total, product = UNKNOWN, 0.0, 1.0
    for t, line in enumerate(index):
        belief, precision, square = observed(predicted(belief, table[line], factors[t]), weights[t], y[t])
        total, product = total - square, product * precision
        if not 1e-50 < product < 1e50:
            total, product = total + math.log(product), 1.0
    return 0.5 * (total + math.log(product))


@compiled
def _next_mark(marks: Array, t: int) -> int:
    t += 1
    while t < len(marks) and marks[t] < 0:
        t += 1
    return t


@compiled
def _proposed(
    move: int, t: int, before: int, marks: Array, index: Array, bad: bool, prior: Array, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """A change of the marks at row t and at one later row, where the regime has been ``before`` so far.

    Returns the new mark at t, that row and its new mark, and the log ratio of priors and proposals: −∞ for no change.
    ``prior`` is the chance of each mark and, last, of none.
    """
    mark, size, count, none = marks[t], len(marks), len(LEVELS), (-1, t, -1, -math.inf)
    if move == 0:  # a mark is born, dies or takes a nearby regime
        births = min(BIRTHS * (1 - prior[-1]), 1.0)
        odds = math.log((1 - prior[-1]) / prior[-1] * 0.5 / births)
        if mark < 0:
            rest, new = rng.random() / births * (1 - prior[-1]), 0
            while new < count and rest >= prior[new]:
                rest, new = rest - prior[new], new + 1
            return (new, t, new, odds) if new < count else none
        if rng.random() < 0.5:
            return (-1, t, -1, -odds) if index[t] >= 0 else none
        new = mark + (-2, -1, -1, 1, 1, 2)[int(6 * rng.random())]
        return (new, t, new, math.log(prior[new] / prior[mark])) if 0 <= new < count else none
    if index[t] < 0:
        return none
    if move == 1 or mark < 0:
        chance = 1.0 if move != 2 or bad else SPELLS
        if (move == 3 and not bad) or (move == 2 and rng.random() > chance):
            return none
        other = t + 1
        while rng.random() < ONWARD:
            if other == size or marks[other] >= 0:
                return none
            other += 1
        if other == size or index[other] < 0:
            return none
        if move == 1:  # a mark moves
            return (marks[other], other, mark, 0.0) if (mark < 0) != (marks[other] < 0) else none
        if marks[other] >= 0:
            return none
        new = int(rng.random() * count)
        return new, other, before, _spell_odds(new, before, other - t, chance, prior)
    other = _next_mark(marks, t)
    if other == size or index[other] < 0 or marks[other] != before or (move == 3 and bad):
        return none
    return -1, other, -1, -_spell_odds(mark, before, other - t, 1.0 if move == 3 or bad else SPELLS, prior)


@compiled
def _spell_odds(regime: int, before: int, length: int, chance: float, prior: Array) -> float:
    """For the birth of a spell in one regime, after which the walk returns to the regime ``before``."""
    proposal = chance / len(LEVELS) * (1 - ONWARD)
    return math.log(prior[regime] * prior[before] / prior[-1] ** 2 / proposal) - (length - 1) * math.log(ONWARD)


@compiled
def scan(
    steps: tuple[Array, Array],
    passes: tuple[Array, ...],
    rows: Array,
    factors: Array,
    marks: Array,
    prior: Array,
    rng: np.random.Generator,
) -> None:
    """Change ``rows``, ``factors`` and ``marks`` in place. ``steps`` are the chain's table and index.

    At each row five moves are tried: three on the marks, a spell in place of a fault, and the row's other kind. With no
    ``prior`` there are no regimes, and only the last is made.
    """
    (table, index), size, work, tried = steps, len(rows), np.empty((4, 3)), factors.copy()
    belief, regime, touched = UNKNOWN, 0, 0
    for t in range(size):
        for move in range(0 if len(prior) else 4, 5):
            flipped, bad = move >= 3, rows[t, BAD] > 0
            if flipped and rows[t, GAIN] == -math.inf:
                break
            mark, other, other_mark, ratio = marks[t], t, marks[t], 0.0
            if move < 4:
                mark, other, other_mark, ratio = _proposed(move, t, regime, marks, index, bad, prior, rng)
            if not math.isfinite(ratio):
                continue
            end = t if move == 4 else other if other > t else _next_mark(marks, t)
            stop = max(end, touched, t + 1)
            tried[t:end], tried[end:stop] = LEVELS[regime if mark < 0 else mark], factors[end:stop]
            if flipped:
                ratio += rows[t, GAIN]
                if t > 0 and rows[t - 1, BAD]:
                    ratio += (rows[t, IF_GOOD] - rows[t, IF_BAD]) * (1 if bad else -1)
                if t + 1 < size:
                    ratio += rows[t + 1, IF_BAD if rows[t + 1, BAD] else IF_GOOD] * (-1 if bad else 1)
            new, new_belief = _log_density(belief, t, stop, tried, flipped, rows, steps)
            old, old_belief = _log_density(belief, t, stop, factors, False, rows, steps)
            ratio += new - old + _later(new_belief, stop, passes, work) - _later(old_belief, stop, passes, work)
            if math.log(rng.random()) < ratio < math.inf:
                marks[t], marks[other], factors[t:end], touched = mark, other_mark, tried[t:end], stop
                if flipped:
                    for own in (WEIGHT, TARGET):
                        rows[t, own], rows[t, own + 2] = rows[t, own + 2], rows[t, own]
                    rows[t, GAIN], rows[t, BAD] = -rows[t, GAIN], not bad
        regime = regime if marks[t] < 0 else marks[t]
        before = predicted(belief, table[index[t]], factors[t] if index[t] >= 0 else 1.0)
        belief = observed(before, rows[t, WEIGHT], rows[t, TARGET])[0]


@compiled
def scan_jumps(
    index: Array, gain: Array, passes: tuple[Array, ...], jumps: Array, prior: Array, rng: np.random.Generator
) -> None:
    """Change the level's ``jumps`` in place. ``prior`` is their rate, their scale and their reach.

    The likelihood of each is Gaussian, and serves as the proposal of its size.
    """
    moves, _, _, pulls, informations = passes
    d0 = d1 = d2 = 0.0  # how far the changes so far have moved the predicted state
    for t, line in enumerate(index):
        d0, d1, d2 = moves[t, 0] * d0 + moves[t, 1] * d1, moves[t, 2] * d1, moves[t, 3] * d2
        curvature, now = informations[t, 0], jumps[t]
        if line >= 0 and curvature > 0:
            pull = pulls[t, 0] - curvature * d0 - informations[t, 1] * d1 - informations[t, 2] * d2
            best, sd = now + pull / curvature, 1 / math.sqrt(curvature)
            evidence = 0.5 * best * best * curvature + math.log(math.sqrt(2 * math.pi) * sd)
            new = 0.0 if now and rng.random() < 0.5 else best + sd * rng.standard_normal()
            # A jump is proposed wherever there is none, and its death only half of the time.
            odds = (_jump_odds(new, prior) if new else math.log(2) - evidence) - (
                _jump_odds(now, prior) if now else math.log(2) - evidence
            )
            if odds > -30 and math.log(rng.random()) < odds:
                jumps[t], d0 = new, d0 + new - now
        taken = gain[t, 3] * (d0 + d2)
        d0, d1, d2 = d0 - gain[t, 0] * taken, d1 - gain[t, 1] * taken, d2 - gain[t, 2] * taken


@compiled
def traded(first: float, second: float, pull: float, curvature: float, prior: Array, rng: np.random.Generator) -> float:
    """What to add to one jump and take from another, given the log likelihood's slope and curvature in it.

    Two jumps that undo each other about some faults are each pinned by the other, so that neither can shrink alone.
    """
    change, here = 0.0, _jump_odds(first, prior) + _jump_odds(second, prior)
    for _ in range(TRADES):
        tried = change + prior[1] * (prior[2] / prior[1]) ** rng.random() * rng.standard_normal()
        there = _jump_odds(first + tried, prior) + _jump_odds(second - tried, prior)
        there += tried * (pull - 0.5 * curvature * tried)
        if math.log(rng.random()) < there - here:
            change, here = tried, there
    return change


@compiled
def _jump_odds(size: float, prior: Array) -> float:
    rate, cliff, reach = prior[0], prior[1], prior[2]
    return math.log(rate / (1 - rate) * levy(size, cliff) / (1 + (size / reach) ** 2) + 1e-300)
