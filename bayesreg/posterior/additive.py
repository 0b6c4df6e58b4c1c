"""The log evidence under an `Additive` kernel, as functions of a few of its parameters, for NUTS."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesreg.kernels import Additive, Joint, Walk
from bayesreg.linalg import kalman
from bayesreg.linalg.additive_curve import WHOLE, design_of
from bayesreg.linalg.chain import Chain, Smoothed
from bayesreg.linalg.statespace import StateSpaceConditioned
from bayesreg.posterior.evidence import LogDensity
from bayesreg.posterior.lanes import LANES, log_evidences
from bayesreg.posterior.observations import Reweighing
from bayesreg.terms import Array

NUDGE = 1e-5  # in the log of a parameter of a walk or of the noise


class Layout:
    """Where each part's parameters lie in the vector of them all."""

    def __init__(self, kernel: Additive) -> None:
        self.kernel, self.places, size = kernel, list[dict[str, slice]](), 0
        for part in kernel.parts:
            self.places.append({name: slice(size, size := size + len(getattr(part, name))) for name in part.learned})
        self.size = size

    def entries(self, wanted: Callable[[Any, str], bool]) -> Array:
        """Those of the parameters that are wanted, by their part and name."""
        pairs = zip(self.kernel.parts, self.places, strict=True)
        found = [
            np.arange(self.size)[own] for part, places in pairs for name, own in places.items() if wanted(part, name)
        ]
        return np.concatenate([np.empty(0, dtype=np.intp), *found])

    def at(self, x: Array) -> Additive:
        values, pairs = np.exp(x[: self.size]), zip(self.kernel.parts, self.places, strict=True)
        parts = [part.replace(**{name: values[own] for name, own in places.items()}) for part, places in pairs]
        return self.kernel.replace(parts=parts)

    def evidence(self, start: StateSpaceConditioned, x: Array, entries: Array, reshaping: bool) -> LogDensity:
        """With the whole curve integrated out, as a function of some entries of the blocks.

        Unless they are ``reshaping`` the features of a `Joint`, it makes no pass over the rows.
        """
        x, form = x.copy(), start.form
        weights, y = form.unsorted(start.weights), form.unsorted(start.y)

        def density(own: Array) -> tuple[float, Array]:
            x[entries] = own
            kernel = self.at(x)
            if reshaping:
                here = form.condition(kernel, start.lam, weights, y)
                return here.log_evidence, self._gradient(here, True)[entries]
            here = start.with_variances(kernel)
            change = here.coefficients - start.coefficients
            closer = change @ (start.moments - start.gram @ (start.coefficients + 0.5 * change))
            return here.occam + float(closer), self._gradient(here, False)[entries]

        return density

    def _gradient(self, here: StateSpaceConditioned, reshaping: bool) -> Array:
        excess = 0.5 * (here.unit_weights**2 + np.einsum("ij,ij->i", here.unit_root, here.unit_root) - 1)
        gradient, blocks = np.zeros(self.size), here.kernel.columns_of_blocks()
        for part, places in zip(here.kernel.parts, self.places, strict=True):
            if isinstance(part, Walk):
                continue
            columns = next(blocks)[1]
            if "variance" in places:
                gradient[places["variance"]] = excess[columns].sum()
            if isinstance(part, Joint):
                if reshaping and "scale" in places:
                    gradient[places["scale"]] = here.joint_score(part, columns)[0]
            elif not reshaping:
                for name, slopes in part.profile_slopes().items():
                    if name in places:
                        gradient[places[name]] = slopes @ excess[columns]
        return gradient


def covariance_of(conditioned: StateSpaceConditioned, rows: Array) -> Array:
    """Of the curve between these rows of the problem."""
    form, kernel = conditioned.form, conditioned.kernel
    if not (form.chain and kernel.walk):
        whole = len(form.slices) == 1
        design = conditioned.design[rows] if whole else design_of(kernel, form.trend, form.X[rows])
        loadings = design @ conditioned.root
        return loadings @ loadings.T
    smoothed = Smoothed(form.chain, kernel.walk, conditioned.lam, conditioned.weights)
    loadings = conditioned.loadings[form.unsorted(np.arange(len(form.X)))[rows]]
    return loadings @ loadings.T + smoothed.covariance(form.X[rows], WHOLE)


def _stack(columns: list[Any], axis: int) -> Array:
    out = np.empty((*max((column.shape for column in columns), key=len), len(columns)))
    for place, column in enumerate(columns):
        out[..., place] = column
    return out


def _concatenate(tables: list[Array], axis: int) -> Array:
    moves, start = tables
    out = np.empty((*start.shape[:-2], moves.shape[-2] + 1, moves.shape[-1]))
    out[..., :-1, :], out[..., -1:, :] = moves, start
    return out


# With this as its ``xp``, a walk's formulas take a first axis of alternative values.
ALTERNATIVES = SimpleNamespace(
    ones=np.ones, exp=np.exp, expm1=np.expm1, where=np.where, stack=_stack, concatenate=_concatenate
)


class Passes:
    """The Kalman filter and smoother on one column ``y``, with all that they find on the way."""

    def __init__(self, moves: Array, weights: Array, y: Array) -> None:
        self.covariances, self.informations = np.empty((2, len(y), 6))
        states, pulls = np.empty((2, len(y), 3, 1))
        self.gain = gain = kalman.gains(moves, weights, self.covariances)
        errors = kalman.innovations(moves, gain, y[:, None], states)
        self.residual = kalman.residuals(moves, gain, weights, errors, pulls)[:, 0]
        self.rest = kalman.variances(moves, gain, weights, self.informations)[1]
        self.moves, self.errors, self.states, self.pulls = moves, errors[:, 0], states[..., 0], pulls[..., 0]

    @property
    def tables(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.moves, self.states, self.covariances, self.pulls, self.informations


def tables_of(walk: Walk, lam: float, chain: Chain, values: dict[str, Array], count: int) -> Array:
    """`Chain.table` for ``count`` alternatives, in which some of the walk's parameters take these values."""
    zeros = np.zeros(count)
    own = {name: (values.get(name, getattr(walk, name)) + zeros)[:, None] for name in walk.priors}
    tables = walk.replace(**own).transitions(chain.gaps, ALTERNATIVES)
    tables[..., 4:] *= 0.5 / lam
    return tables


def in_lanes(tables: Array) -> Array:
    return np.ascontiguousarray(tables.transpose(1, 2, 0))


def walk_evidence(walk: Walk, lam: float, chain: Chain, y: Array, weigh: Reweighing) -> LogDensity:
    """With the walk integrated out, as a function of the logs of its parameters, followed by the entries that `weigh`
    takes. ``y`` is what the walk has to explain, in the chain's order.

    Each derivative is a difference, in a lane. If the noise's entries do not fit in the lanes, theirs come from the
    smoother. Idle lanes fill up a vector, which is quicker than leaving them out.
    """
    assert chain.factors is not None
    count, steps = len(walk.learned), (chain.index, chain.factors, y)
    nudges = NUDGE * np.eye(count, LANES // 2, 1)

    def density(x: Array) -> tuple[float, Array]:
        values = dict(zip(walk.learned, np.exp(x[:count, None] + nudges), strict=True))
        tables, (variances, pulled_back) = tables_of(walk, lam, chain, values, LANES // 2), weigh(x[count:])
        lanes, few = np.repeat(variances[chain.order, None], LANES // 2, axis=1), len(x) < LANES // 2
        for lane, nudge in enumerate(NUDGE * np.eye(len(x))[count:] if few else (), count + 1):
            lanes[:, lane] = weigh((x + nudge)[count:])[0][chain.order]
        found = log_evidences(in_lanes(tables), lanes, steps)
        if few:
            return found[0], (found[1 : 1 + len(x)] - found[0]) / NUDGE
        moves = kalman.spread_out(tables[0], chain.index, steps[1], np.zeros(len(y)))
        passes = Passes(moves, weights := 1 / variances[chain.order], y)
        slopes = 0.5 * weights * (weights * passes.residual**2 - passes.rest)
        return found[0], np.r_[(found[1 : 1 + count] - found[0]) / NUDGE, pulled_back(chain.unsorted(slopes))]

    return density
