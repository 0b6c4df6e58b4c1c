"""The form for an `Additive` kernel: a ridge regression on its features, whitened by the Kalman filter of its walk."""

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.linalg import blas

from bayesreg.kernels import Additive, Joint, Kernel, Part
from bayesreg.kernels.joint import similarity
from bayesreg.linalg import kalman
from bayesreg.linalg.additive_curve import BLOCK_ROWS, AdditiveCurve, blocks_of, design_of
from bayesreg.linalg.chain import NO_MATRICES, NO_STATES, Chain, Smoothed
from bayesreg.linalg.curve import Trend, chunks
from bayesreg.linalg.interface import cholesky, inverted
from bayesreg.terms import Array

CACHED_CELLS = 40_000_000  # without a walk, features are kept up to 320 MB, and computed again in each pass beyond
EXACT_CELLS = 20_000  # of the design, up to which a walk's gradient allows for the features' weights exactly
CACHE_ROWS = 1024  # of the design, which are scaled and multiplied while they are in the processor's cache
PROBES = 7
ROWS_A_FEATURE = 2000  # from which the features have so little say in that gradient that one probe is enough
NUDGE = 1e-4  # in the log of a walk's parameter


class StateSpace:
    """With a walk, the rows are kept in its order."""

    resolved = True

    def __init__(self, X: Array, trend: Trend, kernel: Additive, chain: Chain | None = None) -> None:
        self.X, self.trend, self.kernel = X, trend, kernel
        self.chain = None if kernel.walk is None else chain or Chain.of(kernel.walk, X)
        self.name = "state space" if self.chain else "low-rank"
        self.order = self.chain.order if self.chain else slice(None)
        self.sorted_X, self.width = X[self.order], kernel.width + trend.size
        whole = self.chain or len(X) * self.width <= CACHED_CELLS
        self.slices = [slice(0, len(X))] if whole else list(chunks(len(X), self.width))
        self._design = design_of(kernel, trend, self.sorted_X) if whole else None
        self._scales = _joint_scales(kernel)

    def designs(self, kernel: Additive) -> Iterator[tuple[slice, Array]]:
        """The features and the trend's terms, some rows at a time."""
        if self._design is None:
            return ((rows, design_of(kernel, self.trend, self.sorted_X[rows])) for rows in self.slices)
        if not np.array_equal(scales := _joint_scales(kernel), self._scales):
            self._design, self._scales = self._design.copy(), scales
            for part, columns in kernel.columns_of_blocks():
                if isinstance(part, Joint):
                    self._design[:, columns] = part.features(self.sorted_X)
        return iter([(self.slices[0], self._design)])

    def on(self, chain: Chain) -> "StateSpace":
        """The same form, on a chain of the same rows whose springs differ."""
        other = copy.copy(self)
        other.chain = chain
        return other

    def unsorted(self, values: Array) -> Array:
        return self.chain.unsorted(values) if self.chain else values

    def condition(self, kernel: Kernel, lam: float, weights: Array, y: Array) -> "StateSpaceConditioned":
        assert isinstance(kernel, Additive)
        return StateSpaceConditioned(self, kernel, lam, weights[self.order], y[self.order])

    def suits(self, kernel: Kernel, lam: float, noise_variance: float) -> bool:
        return True


def _joint_scales(kernel: Additive) -> Array:
    return np.concatenate([np.empty(0), *(part.scale for part in kernel.parts if isinstance(part, Joint))])


class StateSpaceConditioned:
    """The features' weights are ``sds`` times ``unit_weights``, whose prior is a unit normal, or flat for the trend."""

    def __init__(self, form: StateSpace, kernel: Additive, lam: float, weights: Array, y: Array) -> None:
        self.form, self.kernel, self.lam, self.weights, self.y = form, kernel, lam, weights, y
        self.precisions, self.rank = weights, kernel.width
        if form.chain and kernel.walk:
            self.moves = form.chain.moves(kernel.walk, lam)
            self.gain = kalman.gains(self.moves, weights, NO_MATRICES)
            self.precisions = self.gain[:, 3]
        self._kept: list[tuple[slice, Array]] = []
        gram, self.target = np.zeros((form.width, form.width)), self._errors(y[:, None])[:, 0]
        moments = np.zeros(form.width)
        for rows, errors in self._blocks():
            roots, target = np.sqrt(self.precisions[rows]), self.target[rows]
            for start in range(0, len(roots), CACHE_ROWS):
                own = slice(start, start + CACHE_ROWS)
                scaled = errors[own] * roots[own, None]
                gram += scaled.T @ scaled
                moments += (roots[own] * target[own]) @ scaled
        self.gram, self.moments = gram, moments
        self._solve()

    def with_variances(self, kernel: Additive) -> "StateSpaceConditioned":
        """Under a kernel with the same features and the same walk, which needs no pass over the rows."""
        other = copy.copy(self)
        for name in ("_surprises", "residual", "mean", "loadings"):
            vars(other).pop(name, None)
        other.kernel = kernel
        other._solve()
        return other

    def _solve(self) -> None:
        form, moments = self.form, self.moments
        self.sds = np.ones(form.width)
        self.sds[: self.rank] = np.sqrt(np.maximum(self.kernel.variances(), 1e-40) / (2 * self.lam))
        gram = self.gram * self.sds
        gram *= self.sds[:, None]
        diagonal = gram.reshape(-1)[:: form.width + 1]
        diagonal *= 1 + 1e-14 * form.width
        diagonal[: self.rank] += 1.0
        self.unit_root = inverted(cholesky(gram)).T if form.width else gram
        self.unit_weights = self.unit_root @ ((moments * self.sds) @ self.unit_root)
        self.root, self.coefficients = self.sds[:, None] * self.unit_root, self.sds * self.unit_weights

    def _errors(self, columns: Array) -> Array:
        """What the walk cannot predict of these columns from the earlier rows."""
        if not self.form.chain:
            return columns
        return kalman.innovations(self.moves, self.gain, np.ascontiguousarray(columns), NO_STATES)

    def _residuals(self, errors: Array) -> Array:
        """What it cannot explain from all the rows."""
        if not self.form.chain:
            return errors
        return kalman.residuals(self.moves, self.gain, self.weights, np.ascontiguousarray(errors), NO_STATES)

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        if len(self.form.slices) > 1:
            return self.form.designs(self.kernel)
        if not self._kept:
            ((rows, self.design),) = self.form.designs(self.kernel)
            self._kept = [(rows, self._errors(self.design))]
        return iter(self._kept)

    def _times_root(self, matrix: Array, in_place: bool = False) -> Array:
        return blas.dtrmm(1.0, self.root.T, matrix.T, lower=True, overwrite_b=in_place).T if self.form.width else matrix

    @cached_property
    def _surprises(self) -> Array:
        return self.target - np.concatenate([errors @ self.coefficients for _, errors in self._blocks()])

    @cached_property
    def residual(self) -> Array:
        """y less the curve, in the form's order."""
        return self._residuals(self._surprises[:, None])[:, 0]

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return self.form.unsorted(self.y - self.residual)

    @cached_property
    def loadings(self) -> Array:
        """How the curve at each row moves with independent standard normals behind the features' weights."""
        return self._times_root(self._residuals(self._kept[0][1]), in_place=bool(self.form.chain))

    @property
    def occam(self) -> float:
        """The log prior of the features' weights, integrated over them by Laplace's method."""
        volume = np.log(np.diagonal(self.unit_root)).sum() + 0.5 * self.form.trend.size * np.log(2 * np.pi)
        return float(volume - 0.5 * np.sum(self.unit_weights[: self.rank] ** 2))

    @property
    def log_evidence(self) -> float:
        rows = np.log(self.precisions / (2 * np.pi)).sum() - self.precisions @ self._surprises**2
        return float(0.5 * rows + self.occam)

    @property
    def penalty(self) -> float:
        walk = self.precisions @ self._surprises**2 - self.weights @ self.residual**2
        return float(0.5 * (np.sum(self.unit_weights[: self.rank] ** 2) + walk))

    def left_out(self) -> tuple[Array, Array]:
        some = (self._times_root(design[rows]) for _, design in self._blocks() for rows in blocks_of(len(design)))
        loadings = [self.loadings] if self.form.chain or self._kept and len(self.y) <= BLOCK_ROWS else some
        variance = np.concatenate([np.einsum("ij,ij->i", part, part) for part in loadings])
        own, rest = kalman.variances(self.moves, self.gain, self.weights, NO_MATRICES) if self.form.chain else (0, 1)
        rest = np.maximum(rest - self.weights * variance, 1e-12 * rest)
        return self.form.unsorted(self.residual / rest), self.form.unsorted((own + variance) / rest)

    def without_walk(self) -> tuple[Array, Array]:
        """The mean of the features' part at each row, and the variance that their weights leave in the whole curve."""
        unsure = np.einsum("ij,ij->i", self.loadings, self.loadings)
        return self.form.unsorted(self.design @ self.coefficients), self.form.unsorted(unsure)

    def projected(self, columns: Array) -> tuple[Array, Array]:
        """ZᵀP·Z and ZᵀP·y for columns Z in the form's order, where P is the precision of y."""
        errors = self._errors(columns)
        weighted = errors * self.precisions[:, None]
        absorbed = sum(weighted[rows].T @ design for rows, design in self._blocks()) @ self.root
        return errors.T @ weighted - absorbed @ absorbed.T, self._surprises @ weighted

    def bayes_factor(self, columns: slice) -> float:
        """The log evidence that these features add, by the Savage–Dickey ratio."""
        root = self.unit_root[columns]
        factor = cholesky(root @ root.T + 1e-15 * np.eye(len(root)))
        return float(
            0.5 * np.sum((inverted(factor) @ self.unit_weights[columns]) ** 2) + np.log(np.diagonal(factor)).sum()
        )

    def score(self) -> tuple[Array, Array]:
        kernel, rank = self.kernel, self.rank
        sizes = [sum(len(getattr(part, name)) for name in part.learned) for part in kernel.parts]
        starts = {id(part): start for part, start in zip(kernel.parts, accumulate(sizes, initial=1), strict=False)}
        slopes = np.zeros((1 + sum(sizes), self.form.width))
        slopes[0, :rank], joints = -1.0, []
        for part, columns in kernel.columns_of_blocks():
            own: dict[str, Array | float] = {"variance": 1.0, **part.profile_slopes()}
            for entry, name in enumerate(part.learned, starts[id(part)]):
                if name in own:
                    slopes[entry, columns] = own[name]
                else:
                    joints.append((part, columns, slice(entry, entry + len(part.columns))))
        excess = self.unit_weights**2 + np.einsum("ij,ij->i", self.unit_root, self.unit_root) - 1
        gradient, pushes = 0.5 * slopes @ excess, slopes * self.unit_weights
        absorbed = pushes @ self.unit_root
        information = 0.5 * (pushes @ pushes.T - absorbed @ absorbed.T)
        for part, columns, entries in joints:
            gradient[entries], moved = self.joint_score(part, columns)
            information[entries] = 0.5 * (moved.T * self.weights @ self.loadings) @ absorbed.T
            information[:, entries] = information[entries].T
            information[entries, entries] = 0.5 * self.projected(moved)[0]
        if walk := kernel.walk:
            places = np.arange(len(walk.learned)) + starts[id(walk)]
            gradient[places], information[np.ix_(places, places)] = self._walk_score()
            sizing = places[[name not in ("memory", "scale") for name in walk.learned]]
            gradient[0] -= gradient[sizing].sum()
        return gradient, information

    def joint_score(self, part: Joint, columns: slice) -> tuple[Array, Array]:
        """The gradient in the log scales, and how each moves the covariance's product with P·y."""
        X, Z = part.coordinates(self.form.sorted_X), part.coordinates(part.knots)
        cross, among, whitener = similarity(X, Z), similarity(Z, Z), part.whitener()
        sd, mean, root = self.sds[columns.start], self.unit_weights[columns], self.unit_root[columns]
        pull, c, spreads = self.weights * self.residual, mean @ whitener, root.T @ whitener
        at_rows = sd * (np.outer(pull, c) - self.weights[:, None] * (self.loadings @ spreads)) * cross
        at_knots = -0.5 * (np.outer(c, c) + spreads.T @ spreads - whitener.T @ whitener) * among

        def spread(matrix: Array, A: Array, B: Array, vector: Array) -> Array:
            """Σ_k matrix_ik·(A_ij − B_kj)²·vector_k, for each row i and coordinate j."""
            products = matrix @ (np.column_stack([np.ones(len(B)), B, B**2]) * vector[:, None])
            return A**2 * products[:, :1] - 2 * A * products[:, 1 : 1 + A.shape[1]] + products[:, 1 + A.shape[1] :]

        ones, owners = np.ones(len(Z)), part.axes[:, None] == np.arange(len(part.columns))
        gradient = spread(at_rows, X, Z, ones).sum(axis=0) + spread(at_knots, Z, Z, ones).sum(axis=0)
        back = whitener.T @ (whitener @ (sd * spread(cross.T, Z, X, pull) - spread(among, Z, Z, c)))
        return gradient @ owners, sd * (spread(cross, X, Z, c) + cross @ back) @ owners

    def _walk_score(self) -> tuple[Array, Array]:
        """By differences of the filter, with Harvey's information. The features' weights stay at their posterior."""
        walk, chain = self.kernel.walk, self.form.chain
        assert walk and chain
        root = self.root
        if self.design.size > EXACT_CELLS and self.form.width > PROBES:  # Hutchinson's estimate of a trace
            probes = PROBES if len(self.y) < ROWS_A_FEATURE * self.form.width else 1
            root = root @ np.random.default_rng(0).choice([-1.0, 1.0], (self.form.width, probes)) / np.sqrt(probes)
        columns = self.design @ np.column_stack([-self.coefficients, root])
        columns[:, 0] += self.y
        here, changes = kalman.squares(self.moves, self.gain, columns), []
        gradient, roots = np.zeros(len(walk.learned)), np.sqrt(self.precisions)
        for entry, name in enumerate(walk.learned):
            moves = chain.moves(walk.replace(**{name: getattr(walk, name) * np.exp(NUDGE)}), self.lam)
            gain = kalman.gains(moves, self.weights, NO_MATRICES)
            change, narrowing = kalman.squares(moves, gain, columns) - here, gain[:, 3] / self.precisions - 1
            gradient[entry] = 0.5 * (narrowing.sum() - 0.5 * narrowing @ narrowing - change[0]) / NUDGE
            changes.append(np.concatenate([narrowing / np.sqrt(2), change[1:] * roots]) / NUDGE)
        stacked = np.reshape(changes, (len(gradient), 2 * len(roots)))
        return gradient, stacked @ stacked.T

    def covariance_at(self, X: Array) -> Array:
        return self.curve().covariance(X)

    def draw(self, rng: np.random.Generator) -> Array:
        """The features' weights directly, and the walk by Durbin and Koopman's simulation smoother."""
        return self.draw_given(self.root @ rng.standard_normal(self.form.width), rng)

    def draw_given(self, change: Array, rng: np.random.Generator) -> Array:
        """A draw in which the features' weights are ``coefficients`` plus this change."""
        moved = np.concatenate([errors @ change for _, errors in self._blocks()])
        if not self.form.chain:
            return self.mean + moved
        noise = rng.standard_normal(len(moved)) / np.sqrt(self.weights)
        prior = kalman.simulated(self.moves, rng.standard_normal((len(moved), 3))) @ [1.0, 0.0, 1.0]
        moved = self._residuals(moved[:, None] + self._errors((prior + noise)[:, None]))[:, 0] - noise
        return self.mean + self.form.unsorted(moved)

    def curve(self) -> AdditiveCurve:
        form, walk = self.form, self.kernel.walk
        curve = AdditiveCurve(self.kernel, form.trend, self.lam, self.coefficients, self.root)
        if not (form.chain and walk):
            return curve
        smoothed = Smoothed(form.chain, walk, self.lam, self.weights)
        return curve.along(smoothed, form.sorted_X, self.y - self.design @ self.coefficients)

    def gain_of(self, part: Part) -> tuple[float, float]:
        """The log evidence that one more part would add at its best variance, all else held; and that variance."""
        sds = np.sqrt(part.variances() / part.variance / (2 * self.lam))
        gram, moments = self.projected(part.features(self.form.sorted_X) * sds)
        sizes, directions = np.linalg.eigh(gram)
        variances = np.geomspace(1e-9, 100, 45)[:, None]
        grown = 1 + variances * np.maximum(sizes, 0.0)
        gains = 0.5 * np.sum(variances * (moments @ directions) ** 2 / grown - np.log(grown), axis=1)
        return float(gains.max()), float(variances[gains.argmax(), 0])
