"""The Kalman filter and smoother for a `Walk`, on many columns at once.

The state is (level, slope, correlated noise), and a row observes the first plus the last. A symmetric 3 × 3 matrix is
the tuple of its entries 00, 01, 02, 11, 12 and 22. ``moves`` has a row of `Walk.transitions` for each row of the data.
"""

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.terms import Array

type Symmetric = tuple[float, float, float, float, float, float]


@compiled
def advanced(P: Symmetric, move: Array, factor: float) -> Symmetric:
    """T·P·Tᵀ + factor·Q."""
    a, b, c, d = move[0], move[1], move[2], move[3]
    cross = a * P[1] + b * P[3]
    return (
        a * (a * P[0] + b * P[1]) + b * cross + factor * move[4],
        c * cross + factor * move[5],
        d * (a * P[2] + b * P[4]),
        c * c * P[3] + factor * move[6],
        c * d * P[4],
        d * d * P[5] + factor * move[7],
    )


@compiled
def narrowed(P: Symmetric, g0: float, g1: float, g2: float, by: float) -> Symmetric:
    """P − by·g·gᵀ."""
    h0, h1, h2 = by * g0, by * g1, by * g2
    return P[0] - h0 * g0, P[1] - h0 * g1, P[2] - h0 * g2, P[3] - h1 * g1, P[4] - h1 * g2, P[5] - h2 * g2


@compiled
def gains(moves: Array, weights: Array, covariances: Array) -> Array:
    """For each row: the predicted state's covariance with the curve (three entries), and the precision of the row's
    prediction. The filtered ``covariances`` are filled in, unless that array is empty."""
    out, P = np.empty((len(weights), 4)), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for t, weight in enumerate(weights):
        P = advanced(P, moves[t], 1.0)
        g0, g1, g2 = P[0] + P[2], P[1] + P[4], P[2] + P[5]
        precision = weight / (1 + weight * max(g0 + g2, 0.0))
        P = narrowed(P, g0, g1, g2, precision)
        out[t, 0], out[t, 1], out[t, 2], out[t, 3] = g0, g1, g2, precision
        if len(covariances):
            for entry in range(6):
                covariances[t, entry] = P[entry]
    return out


@compiled
def innovations(moves: Array, gain: Array, Y: Array, states: Array) -> Array:
    """Each column's one-step prediction errors. The filtered ``states`` are filled in, unless that array is empty."""
    size, width = Y.shape
    out, level, slope, noise = np.empty((size, width)), np.zeros(width), np.zeros(width), np.zeros(width)
    for t in range(size):
        a, b, c, d = moves[t, 0], moves[t, 1], moves[t, 2], moves[t, 3]
        k0, k1, k2 = gain[t, 0] * gain[t, 3], gain[t, 1] * gain[t, 3], gain[t, 2] * gain[t, 3]
        for j in range(width):
            x0, x2 = a * level[j] + b * slope[j], d * noise[j]
            error = out[t, j] = Y[t, j] - x0 - x2
            level[j], slope[j], noise[j] = x0 + k0 * error, c * slope[j] + k1 * error, x2 + k2 * error
        if len(states):
            for j in range(width):
                states[t, 0, j], states[t, 1, j], states[t, 2, j] = level[j], slope[j], noise[j]
    return out


@compiled
def residuals(moves: Array, gain: Array, weights: Array, errors: Array, pulls: Array) -> Array:
    """Each column less its smoothed curve, from its `innovations`. ``pulls``, unless it is empty, is filled with the
    gradient of the log density of row t and all later ones in the state predicted for row t."""
    size, width = errors.shape
    out, r0, r1, r2 = np.empty((size, width)), np.zeros(width), np.zeros(width), np.zeros(width)
    for t in range(size - 1, -1, -1):
        a, b, c, d = moves[t, 0], moves[t, 1], moves[t, 2], moves[t, 3]
        g0, g1, g2, precision = gain[t, 0], gain[t, 1], gain[t, 2], gain[t, 3]
        share = 1 / (1 + weights[t] * max(g0 + g2, 0.0))
        for j in range(width):
            surprise = errors[t, j] - g0 * r0[j] - g1 * r1[j] - g2 * r2[j]
            out[t, j] = share * surprise
            r0[j] += precision * surprise
            r2[j] += precision * surprise
        if len(pulls):
            for j in range(width):
                pulls[t, 0, j], pulls[t, 1, j], pulls[t, 2, j] = r0[j], r1[j], r2[j]
        for j in range(width):
            r0[j], r1[j], r2[j] = a * r0[j], b * r0[j] + c * r1[j], d * r2[j]
    return out


@compiled
def variances(moves: Array, gain: Array, weights: Array, informations: Array) -> tuple[Array, Array]:
    """The curve's smoothed variance at each row, and 1 − weight·variance, in a form in which nothing cancels.
    ``informations``, unless it is empty, is filled with the curvature that goes with the pulls of `residuals`."""
    size, N = len(weights), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    variance, rest = np.empty(size), np.empty(size)
    for t in range(size - 1, -1, -1):
        g0, g1, g2, p = gain[t, 0], gain[t, 1], gain[t, 2], gain[t, 3]
        u0, u1 = N[0] * g0 + N[1] * g1 + N[2] * g2, N[1] * g0 + N[3] * g1 + N[4] * g2
        u2 = N[2] * g0 + N[4] * g1 + N[5] * g2
        later, share = max(u0 * g0 + u1 * g1 + u2 * g2, 0.0), 1 / (1 + weights[t] * max(g0 + g2, 0.0))
        variance[t], rest[t] = max(share * (g0 + g2 - share * later), 0.0), share * (1 + p * later)
        own = p * (1 + p * later)
        N = (
            N[0] - 2 * p * u0 + own,
            N[1] - p * u1,
            N[2] - p * (u0 + u2) + own,
            N[3],
            N[4] - p * u1,
            N[5] - 2 * p * u2 + own,
        )
        if len(informations):
            for entry in range(6):
                informations[t, entry] = N[entry]
        a, b, c, d = moves[t, 0], moves[t, 1], moves[t, 2], moves[t, 3]
        cross = b * N[0] + c * N[1]
        N = (
            a * a * N[0],
            a * cross,
            a * d * N[2],
            b * cross + c * (b * N[1] + c * N[3]),
            d * (b * N[2] + c * N[4]),
            d * d * N[5],
        )
    return variance, rest


@compiled
def squares(moves: Array, gain: Array, Y: Array) -> Array:
    """The sum of the squared, standardised `innovations` of all columns; then those of the first column."""
    errors = innovations(moves, gain, Y, np.empty((0, 3, 0)))
    out = np.zeros(len(Y) + 1)
    for t in range(len(Y)):
        total = 0.0
        for j in range(Y.shape[1]):
            total += errors[t, j] * errors[t, j]
        out[0] += total * gain[t, 3]
        out[t + 1] = errors[t, 0]
    return out


@compiled
def simulated(moves: Array, normals: Array) -> Array:
    """A draw of the states from the prior, given three standard normals a row."""
    out, level, slope, noise = np.empty((len(moves), 3)), 0.0, 0.0, 0.0
    for t, move in enumerate(moves):
        turn = np.sqrt(move[6]) * normals[t, 1]
        along = move[5] / move[6] if move[6] > 0 else 0.0
        level = move[0] * level + move[1] * slope + along * turn
        level += np.sqrt(max(move[4] - along * move[5], 0.0)) * normals[t, 0]
        slope, noise = move[2] * slope + turn, move[3] * noise + np.sqrt(move[7]) * normals[t, 2]
        out[t, 0], out[t, 1], out[t, 2] = level, slope, noise
    return out


@compiled
def spread_out(table: Array, index: Array, factors: Array, jumps: Array) -> Array:
    """Each row's move: its row of the table, with the covariance times its factor and its jump added to the level's."""
    out = np.empty((len(index), 8))
    for t, row in enumerate(index):
        for entry in range(4):
            out[t, entry], out[t, entry + 4] = table[row, entry], table[row, entry + 4] * factors[t]
        out[t, 4] += jumps[t]
    return out


@compiled
def covariance(moves: Array, gain: Array, covariances: Array, informations: Array, places: Array, h: Array) -> Array:
    """The smoothed covariance of h·state between the rows at ``places``, which rise and have no weight."""
    count, seen = len(places), 0
    out, carried = np.zeros((count, count)), np.zeros((count, 3))
    for t in range(places[0], places[-1] + 1):
        move, (g0, g1, g2, precision) = moves[t], gain[t]
        for v in carried[:seen]:
            v[0], v[1], v[2] = move[0] * v[0] + move[1] * v[1], move[2] * v[1], move[3] * v[2]
            taken = precision * (v[0] + v[2])
            v[0], v[1], v[2] = v[0] - taken * g0, v[1] - taken * g1, v[2] - taken * g2
        if t == places[seen]:
            carried[seen] = _times(covariances[t], h)
            lens, seen = h - _times(informations[t], carried[seen]), seen + 1
            for other in range(seen):
                out[other, seen - 1] = out[seen - 1, other] = np.sum(lens * carried[other])
    return out


@compiled
def _times(S: Array, v: Array) -> Array:
    return np.array(
        (
            S[0] * v[0] + S[1] * v[1] + S[2] * v[2],
            S[1] * v[0] + S[3] * v[1] + S[4] * v[2],
            S[2] * v[0] + S[4] * v[1] + S[5] * v[2],
        )
    )
