"""A Gaussian-sum filter for a walk with regimes, jumps and runs of faults.

Each *track* is one explanation of the rows so far, with a Gaussian belief about the state. At each row every track
branches into the things that the row may be. Branches that have come to the same belief merge, and hopeless ones are
dropped. The merges form a lattice, which `bayesreg.linalg.lattice` then reads backwards.
"""

import math

import numpy as np

from bayesreg.compiled import compiled, inlined
from bayesreg.linalg.tracks import (
    BELIEF,
    CLOSE,
    FLICKER,
    HELD,
    HIGH,
    HOLD,
    LOW,
    NOISE,
    OPENED,
    PRIOR,
    REGIME,
    REST,
    RESTING,
    RIPPLE,
    SCATTER,
    SHADOW,
    SHIFT,
    SHIFT_VARIANCE,
    SIZE,
    SPELL,
    SPIKE,
    WAS_BAD,
    WEIGHT,
    WIDTH,
    WILD,
    advance,
    alike,
    copy,
    drift,
    landing,
    mass_of,
    observe,
    put,
    scatter,
    spread_of,
    unfinished,
)
from bayesreg.model.regimes import (
    BEYOND_STATES,
    BRIEF,
    CLIFF,
    ERRATIC,
    LASTING,
    LEAST_SPELL,
    LEVELS,
    LINGERING,
    REAL_JUMP,
    WITHIN_SHIFT,
    levy,
)
from bayesreg.terms import Array

TRACKS = 28  # that are kept
MOST_SHIFTED, MOST_ALIKE = 14, 4  # of them inside any shift, and inside one: they would crowd out the others
FOR_STUCK = 4  # places that are kept for stuck tracks, which start far behind, and for the best outside a shift
BEAM = math.exp(-13.0)  # a track this far behind the best is dropped
STUCK_BEAM = math.exp(-30.0)  # unless it is stuck, for then it gains with every row
# And a branch is dropped if it is this far behind its track's good one.
RIPPLE_BEAM, SINGLE_BEAM, CLIFF_BEAM = math.exp(-4.0), math.exp(-6.5), math.exp(-10.0)
UNDER_WAY = 1e-3  # the weight of a shift at the first row, until its end shows that it was one
RESERVED = 25_000_000  # nodes and edges, beyond which the lattice is copied as it grows
ROOTS = np.sqrt(LEVELS)
GOOD, RIPPLED, SINGLE, JUMP, OPENS, SHIFTED, SCATTERED, STICKS, STUCK = range(9)  # what a branch takes its row for


@compiled
def closed(tracks: Array, size: int) -> float:
    """Weigh the last tracks as the end of the rows calls for, and return the factor on the rows' probability."""
    for track in tracks:
        track[WEIGHT] *= unfinished(track, size)
    total = tracks[:, WEIGHT].sum()
    tracks[:, WEIGHT] /= total
    return total


@inlined
def _branch(
    track: Array,
    t: int,
    start_move: Array,
    move: Array,
    row: Array,
    first: bool,
    repeats: int,
    rates: tuple[float, ...],
    tails: Array,
    shares: Array,
    out: Array,
    notes: Array,
    count: int,
) -> int:
    """Write the track's branches into ``out`` from ``count`` on, and what each takes the row for into ``notes``."""
    shifts, stuck, again, erratic, dead, states = rates[:6]
    jumps, switching, usual, cliff, least_shift, plain_shift, spread = rates[6:]
    weight, typical = track[WEIGHT], 0.0
    advance(track, BELIEF, start_move, 1.0 if first else 0.0)
    if first:
        weight *= unfinished(track, t)
        track[OPENED] = track[HELD] = -1.0
        track[SHIFT] = track[SHIFT_VARIANCE] = track[WAS_BAD] = track[SPELL] = track[SCATTER] = 0.0
    for k in range(len(LEVELS)):
        track[REGIME + k] += (1.0 if first else switching) * (shares[k] - track[REGIME + k])
        typical += track[REGIME + k] * ROOTS[k]
    typical, inside, prior = typical * typical, track[OPENED] >= 0, row[PRIOR]
    early = inside and track[SHIFT] == 0  # a shift that was under way before the first row
    if inside:
        advance(track, SHADOW, move, usual)
    if track[WAS_BAD] and 0 < prior < again:
        prior = again
    adrift, track[WAS_BAD] = track[WAS_BAD] > 0 and not inside, 0.0
    spell, least = track[SPELL], max(ERRATIC * max(cliff, CLIFF * math.sqrt(row[NOISE])), 2 * least_shift)
    if spell:
        lasting = 1.0 if spell < LEAST_SPELL else (spell / (spell + 1)) ** LASTING * (1 - 1 / BRIEF)
        copy(track, out[count])
        drift(out[count], move, min(typical, usual))
        out[count, WEIGHT] = weight * lasting * (prior > 0) * scatter(out[count], row, least)
        notes[count, 0], count = SCATTERED, count + 1
        if lasting == 1:
            return count
        weight, track[SPELL], track[SCATTER] = weight * (1 - lasting), 0.0, 0.0
    staying = 0.0 if track[HELD] < 0 else ((t - track[HELD]) / (t - track[HELD] + 1)) ** LASTING
    # While the curve is past a limit, a sensor that is stuck there reads right. So it may stick, or recover, unseen.
    limited = row[WIDTH] == math.inf
    unseen = limited and landing(row, track[BELIEF] + track[BELIEF + 2])[0] == 0
    sticks = 0.0 if first or unseen else dead * (2 * math.sqrt(repeats) - 1) if limited else stuck * (repeats == 1)
    if repeats and prior > 0 and (track[HELD] == t + 1 - repeats if staying else sticks > 0):
        copy(track, out[count])
        drift(out[count], move, usual)
        out[count, WEIGHT] *= staying or sticks
        out[count, HELD] = t + 1 - repeats
        put(shares, out[count], 0, REGIME, len(LEVELS))
        notes[count, 0], count = GOOD if unseen else STUCK if staying else STICKS, count + 1
        if staying and not unseen:
            return count
    weight, track[HELD] = weight * (1 - staying), -1.0
    mean, variance = track[BELIEF] + track[BELIEF + 2], spread_of(track) + typical * (move[4] + move[7])
    if inside:
        lasting = ((t - track[OPENED]) / (t - track[OPENED] + 1)) ** LASTING if t - track[OPENED] > 1 else 1.0
        # A shift lingers only while its readings stay away from where the curve was last seen.
        away = abs(track[BELIEF] - track[SHADOW]) + min(math.sqrt(track[SHADOW + 3]), 0.5 * spread)
        apart = min(away, abs(track[SHIFT])) / spread
        inward = max(abs(track[SHADOW] + row[REST]) - abs(mean + row[REST]), 0.0)
        apart /= 1 + (2 * inward / (REAL_JUMP * spread)) ** 8  # a return from far off is no fault
        astray = 0.5 / (
            1 + (REAL_JUMP / (apart + 1e-9)) ** 4
        )  # readings within y's range have kept following the curve
        for strayed in range(2 if lasting < 1 and not early else 0):
            own = out[count]
            copy(track, own)
            if strayed:
                put(track, own, SHADOW, BELIEF, 9)
                put(shares, own, 0, REGIME, len(LEVELS))
            else:
                own[BELIEF] -= track[SHIFT]
                own[BELIEF + 3] += track[SHIFT_VARIANCE]
            own[OPENED], own[SHIFT], own[SHIFT_VARIANCE] = -1.0, 0.0, 0.0
            gap = 0.5 * (row[LOW] + row[HIGH]) - own[BELIEF] - own[BELIEF + 2]
            # A run ends by a cliff too: a row that is nearer to the shifted readings does not end it.
            if prior == 0 or not abs(gap) > abs(gap + own[BELIEF] + own[BELIEF + 2] - mean):
                own[WEIGHT] = (
                    weight
                    * (astray if strayed else 1 - astray)
                    * (1 - lasting)
                    * (1 - prior)
                    * observe(own, move, row, tails)
                )
                notes[count, 0], count = GOOD, count + 1
        weight *= lasting * (1 - 1 / (BRIEF + LINGERING * (apart * spread / plain_shift) ** 2)) * (prior > 0)
    copy(track, out[count])
    good = weight * (1 - prior) * (1 - jumps - shifts * (not inside)) * observe(out[count], move, row, tails)
    out[count, WEIGHT], notes[count, 0], count = good, SHIFTED if inside else GOOD, count + 1
    if first and shifts > 0 and prior > 0 and not states:
        copy(out[count - 1], out[count])
        out[count, WEIGHT], out[count, OPENED] = UNDER_WAY * good, t
        notes[count, 0], count = SHIFTED, count + 1
    single = weight * prior * (row[WILD] + tails[4] * mass_of(row, mean, variance + row[SPIKE]))
    single *= WITHIN_SHIFT if inside else 1.0
    between = 0.0
    # Good rows come between shifted ones only in a short clump, or spikes of one size would pass for the good rows.
    if inside and not early and row[CLOSE]:
        between = 0.5 * weight * prior / (1 + ((t - track[OPENED]) / (2 * BRIEF)) ** 4)
        between *= mass_of(row, mean - track[SHIFT], variance + track[SHIFT_VARIANCE] + row[NOISE])
    ripple = weight * (1 - prior) * tails[3] * mass_of(row, mean, variance + row[RIPPLE]) if tails[3] else 0.0
    for kind, own_weight in ((SINGLE, single), (GOOD, between), (RIPPLED, ripple)):
        if own_weight > (RIPPLE_BEAM if kind == RIPPLED else SINGLE_BEAM) * good:
            copy(track, out[count])
            drift(out[count], move, typical)
            out[count, WEIGHT], out[count, WAS_BAD] = own_weight, kind == SINGLE
            notes[count, 0], count = SHIFTED if inside and kind != GOOD else kind, count + 1
    step, width = landing(row, mean)
    if erratic > 0 and prior > 0 and not (inside or spell) and step * step > 9 * (variance + row[NOISE]):
        copy(track, out[count])
        drift(out[count], move, min(typical, usual))
        out[count, WEIGHT] = weight * erratic * scatter(out[count], row, least)
        notes[count, 0] = SCATTERED
        count += out[count, WEIGHT] > CLIFF_BEAM * max(good, single)
    cliff = max(cliff, CLIFF * math.sqrt(variance))
    if not first and width > 0 and abs(step) > 0.05 * cliff:
        lasts = shifts / UNDER_WAY if early else jumps / (1 + (step / (REAL_JUMP * spread)) ** 2)
        # Readings that come to rest at a limit, or that leave it, are no shift: they have not moved with the curve.
        closed = inside or prior == 0 or limited or row[RESTING]
        opens = 0.0 if closed else shifts / (1 + (BEYOND_STATES * states / step) ** 8)
        for kind, rate in ((JUMP, lasts), (OPENS, opens)):
            mass = width * levy(step, max(cliff, least_shift) if kind == OPENS else cliff)
            if weight * (1 - prior) * rate * mass > CLIFF_BEAM * max(good, single * (not adrift)):
                own = out[count]
                copy(track, own)
                drift(own, move, typical)
                if kind == OPENS:
                    put(own, own, BELIEF, SHADOW, 9)
                    own[OPENED] = t
                if early:
                    own[OPENED] = -1.0
                if own[OPENED] >= 0:
                    own[SHIFT], own[SHIFT_VARIANCE] = own[SHIFT] + step, own[SHIFT_VARIANCE] + variance + row[NOISE]
                own[WEIGHT], own[BELIEF] = weight * (1 - prior) * rate * mass, own[BELIEF] + step
                own[BELIEF + 3] = own[BELIEF + 8] + row[NOISE] + width**2 / 12
                own[BELIEF + 4], own[BELIEF + 5] = -own[BELIEF + 7], -own[BELIEF + 8]
                notes[count, 0], notes[count, 1], count = (
                    GOOD if early else SHIFTED if inside else kind,
                    step,
                    count + 1,
                )
    return count


@compiled
def _grown(array: Array) -> Array:
    return np.concatenate((array, np.empty_like(array)))


@compiled
def forward(
    table: Array,
    index: Array,
    rows: Array,
    repeats: Array,
    rates: tuple[float, ...],
    tails: Array,
    shares: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Filter the rows. Returns each row's log probability given the earlier ones; each row's
    ratio of the curve's variance to a step's; the lattice's nodes and edges, with where each row's end; and the tracks.

    A node holds its regime's probabilities. An edge is its two nodes, counted within their rows; its share of the later
    one; what it takes the row for; and the size of any jump.
    """
    size, alive = len(rows), 1
    tracks, branches, notes = np.zeros((TRACKS, SIZE)), np.zeros((12 * TRACKS, SIZE)), np.zeros((12 * TRACKS, 4))
    tracks[0, WEIGHT] = 1.0
    room = min(TRACKS * size, RESERVED) + len(branches)  # memory that is never written costs nothing
    nodes, edges = np.empty((room, len(LEVELS)), np.float32), np.empty((room, 5), np.float32)
    weights = np.empty(len(branches))
    nodes[0] = 0.0
    ends, logs, ratios = np.zeros((size + 1, 2), np.int64), np.empty(size), np.empty(size)
    ends[0, 0], still = alive, np.zeros(8)
    for t in range(size):
        move, row, count = table[index[t]], rows[t], 0
        free = kept = 0.0
        for parent in range(alive):
            begun, weight, held = count, tracks[parent, WEIGHT], tracks[parent, HELD] >= 0
            count = _branch(
                tracks[parent],
                t,
                move,
                still if index[t] < 0 else move,
                row,
                index[t] < 0,
                repeats[t],
                rates,
                tails,
                shares,
                branches,
                notes,
                count,
            )
            for b in range(begun, count):
                notes[b, 2] = parent
                kept += branches[b, WEIGHT] * (not held and notes[b, 0] != STICKS)
            free += weight * (not held)
        ratios[t] = (spread_of(tracks[0]) + row[NOISE] + row[FLICKER]) / (move[4] + move[7] + 1e-300)
        # Good rows repeat at least as often as they do elsewhere in the table, whatever the curve says. That tells
        # against a stuck sensor, but it does not make the rows less probable if the sensor is stuck.
        best, damping = 0.0, kept / free / row[HOLD] if 0 < kept < free * row[HOLD] and row[WIDTH] < math.inf else 1.0
        for b in range(count):
            branches[b, WEIGHT] *= damping if notes[b, 0] >= STICKS else 1.0
            best = max(best, branches[b, WEIGHT])
        if not best > 0:  # a row that is known to be good, and that nothing explains: the curve starts afresh there
            tracks[0, WEIGHT], count = 1.0, 1
            copy(tracks[0], branches[0])
            branches[0, WEIGHT] = best = 1e-250
            branches[0, OPENED], branches[0, SPELL], notes[0, 0], notes[0, 2] = -1.0, 0.0, GOOD, 0
            branches[0, BELIEF + 3] += rates[-1] ** 2
        if ends[t, 0] + TRACKS > len(nodes):
            nodes = _grown(nodes)
        if ends[t, 1] + count > len(edges):
            edges = _grown(edges)
        # Two branches outside any shift are always kept, since only a cliff could bring them back: the best, and the
        # best that is on the readings, in case the first has lost them and takes row after row for a fault.
        closed = anchored = -1
        for b in range(count):
            if branches[b, OPENED] < 0 and not branches[b, SPELL]:
                if closed < 0 or branches[b, WEIGHT] > branches[closed, WEIGHT]:
                    closed = b
                if notes[b, 0] in (GOOD, JUMP) and (anchored < 0 or branches[b, WEIGHT] > branches[anchored, WEIGHT]):
                    anchored = b
        if closed < 0 or branches[closed, WEIGHT] >= BEAM * best:
            anchored = closed
        for b in range(count):
            if b in (closed, anchored):
                branches[b, WEIGHT] = max(branches[b, WEIGHT], 2 * STUCK_BEAM * best)
            elif branches[b, WEIGHT] < BEAM * best and branches[b, HELD] < 0:
                branches[b, WEIGHT] = 0.0
        alive, shifted, edge, total = 0, 0, ends[t, 1], 0.0
        while True:
            b = 0
            for other in range(1, count):
                b = other if branches[other, WEIGHT] > branches[b, WEIGHT] else b
            weight, node = branches[b, WEIGHT], 0
            if not weight > STUCK_BEAM * best:
                break
            while node < alive and not alike(tracks[node], branches[b]):
                node += 1
            if node == alive and alive >= TRACKS - FOR_STUCK and branches[b, HELD] < 0 and b not in (closed, anchored):
                node = TRACKS
            elif node == alive and branches[b, OPENED] >= 0:
                same = 0
                for other in range(alive):
                    same += tracks[other, OPENED] == branches[b, OPENED]
                room = shifted < MOST_SHIFTED and same < MOST_ALIKE
                shifted, node = shifted + room, node if room else TRACKS
            if node < alive:
                tracks[node, WEIGHT] += weight
                for k in range(REGIME, SIZE):
                    tracks[node, k] += (branches[b, k] - tracks[node, k]) * weight / tracks[node, WEIGHT]
            elif node < TRACKS:
                copy(branches[b], tracks[node])
                alive += 1
            if node < TRACKS:
                edges[edge, 0], edges[edge, 1], weights[edge - ends[t, 1]] = notes[b, 2], node, weight
                edges[edge, 3], edges[edge, 4] = notes[b, 0], notes[b, 1]
                edge, total = edge + 1, total + weight
            branches[b, WEIGHT] = 0.0
        for e in range(ends[t, 1], edge):
            edges[e, 2] = weights[e - ends[t, 1]] / tracks[int(edges[e, 1]), WEIGHT]
        stuck = 0.0
        for node in range(alive):
            tracks[node, WEIGHT] /= total
            stuck += tracks[node, WEIGHT] * (tracks[node, HELD] >= 0)
            for k in range(len(LEVELS)):
                nodes[ends[t, 0] + node, k] = tracks[node, REGIME + k]
        ends[t + 1, 0], ends[t + 1, 1], logs[t] = ends[t, 0] + alive, edge, math.log(total) - stuck * math.log(damping)
    return logs, ratios, nodes[: ends[size, 0]], edges[: ends[size, 1]], ends, tracks[:alive].copy()
