"""The rows of one regression, in a fixed order, with what is known of them before any fit."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.model.readings import FARTHEST, WILD, Readings, finite
from bayesreg.model.recording import Recording, resolution_of, spread_of
from bayesreg.model.response import Response
from bayesreg.negative import Springs
from bayesreg.space import Space
from bayesreg.terms import Array, robust_spread

COMMON_PLACES = 4  # distinct inputs, or a third of them all, that share a common value of y
ROUNDING_FLOOR = 0.4  # the least noise sd in steps of a rounded y; at 1/√12 a flicker of one step would be 3.5 sd


@dataclass(frozen=True)
class Problem:
    """Encoded rows, sorted so that their order in the user's table cannot matter."""

    X: Array
    y: Array
    """On the response's scale, and measured from ``offset``."""
    sigma: Array | None
    offset: float
    spread: float
    """A robust sd of y, which sets the scale of the hyperpriors."""
    resolution: float
    """The step to which y is visibly rounded, where the noise model takes that as a floor on its sd; or 0."""
    space: Space
    dates: tuple[int, ...] = ()
    """The columns that hold days since 1970."""
    springs: Springs | None = None
    """Negative examples, with y measured from ``offset``."""
    response: Response = Response()
    recording: Recording | None = None
    readings: Readings | None = None
    """The rows as intervals, for the default noise model."""
    known: Array | None = None
    """1 for a row that a person has found bad, 0 for one found good, and NaN for the others."""
    far: Array | None = None
    """The rows of high leverage."""

    @property
    def axis(self) -> int | None:
        """The one column that varies, if only one does. The rows are sorted along it."""
        varying = np.flatnonzero(np.ptp(self.space.sample, axis=0) > 0)
        return int(varying[0]) if len(varying) == 1 else None

    @property
    def floor(self) -> float:
        """The least noise sd that the recorded digits can show."""
        return max(ROUNDING_FLOOR * self.resolution, 1e-8 * self.spread, 1e-15 * abs(self.offset))

    def in_units(self, heights: Array) -> Array:
        """From the response's scale, with the offset, to y's units and its possible range."""
        values = self.response.inverse(heights)
        return (
            np.clip(values, self.recording.floor, self.recording.ceiling)
            if self.readings and self.recording
            else values
        )

    def with_known(self, proba: Array) -> Array:
        """These probabilities of being bad, but for the rows that a person has checked."""
        return proba if self.known is None else np.where(np.isnan(self.known), proba, self.known)

    def clipped(self, residual: Array) -> Array:
        return np.clip(residual, -FARTHEST * self.spread, FARTHEST * self.spread)

    def take(self, rows: Array | slice) -> "Problem":
        columns = {name: getattr(self, name) for name in ("X", "y", "sigma", "known", "far")}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, **taken, readings=self.readings and self.readings.take(rows))

    def sample(self, size: int) -> Array:
        """About ``size`` rows, one from each stretch. Every kth row would alias a season or a factorial design.

        The wildest values of y and of each input are among them: a model that has not seen their like would let them
        drag the curve. So are a few rows of each level of a category.
        """
        if len(self.y) <= 1.25 * size:
            return np.arange(len(self.y))
        edges = np.linspace(0, len(self.y), size + 1).astype(int)
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        centres, spreads = np.r_[0.0, self.space.centre], np.r_[self.spread, self.space.spreads[self.space.owners]]
        for values, centre, spread in zip([self.y, *self.X.T], centres, spreads, strict=True):
            ends = np.array([values.argmin(), values.argmax()])
            rows = np.union1d(rows, ends[np.abs(values[ends] - centre) > WILD * spread])
        for column in np.flatnonzero(self.space.levels):
            codes = np.nan_to_num(self.X[:, column]).astype(np.intp)
            wanted = min(size / self.space.levels[column], 20) / np.bincount(codes)[codes]
            rows = np.union1d(rows, np.flatnonzero(np.random.default_rng(0).random(len(codes)) < wanted))
        return rows

    def thinned(self, size: int) -> "Problem":
        rows = self.sample(size)
        return self if len(rows) == len(self.y) else self.take(rows)


@dataclass(frozen=True)
class Rows:
    """Arranged rows in the user's units, from which a `Problem` is posed on each scale of the response."""

    X: Array
    y: Array
    sigma: Array | None
    censored: Array | None
    known: Array | None
    space: Space
    dates: tuple[int, ...]
    springs: Springs | None
    recording: Recording | None
    """None for the paper's model, in which y is the value."""
    far: Array | None = None

    def posed(
        self, response: Response, *, centred: bool, intervals: bool, measures: tuple[float, float] | None = None
    ) -> Problem:
        """y is ``centred`` if there is a trend. The default noise model reads it as ``intervals``.

        ``measures`` are the offset and the spread, where they are settled already.
        """
        readings = (
            Readings.of(self.y, self.censored, self.recording, response) if intervals and self.recording else None
        )
        y = readings.centres if readings else response.forward(self.y)
        offset, spread = measures or self._measures(y, readings, response, centred)
        readings = readings and readings.measured_from(offset)
        y = readings.heights(spread) if readings else finite(y - offset, spread)
        sigma, springs = self.sigma, self.springs
        if sigma is not None:  # by the delta method
            sigma = sigma * np.exp(np.nan_to_num(response.log_slope(self.y), posinf=0.0, neginf=0.0))
        if springs:
            low, high = (response.forward(springs.y + side * springs.margin) for side in (-1, 1))
            if not np.isfinite(low + high).all():
                raise ValueError(f"A negative example's margin reaches outside the scale {response.name!r}.")
            plain = response.name == "identity"
            springs = replace(
                springs,
                y=(springs.y if plain else (low + high) / 2) - offset,
                margin=springs.margin if plain else (high - low) / 2,
            )
        step = self.recording.step if self.recording and not intervals and response.name == "identity" else 0.0
        facts = (response, self.recording, readings, self.known, self.far)
        return Problem(self.X, y, sigma, offset, spread, step, self.space, self.dates, springs, *facts)

    def _measures(self, y: Array, readings: Readings | None, response: Response, centred: bool) -> tuple[float, float]:
        sample = y[:: 1 + len(y) // 100_000]
        usual = np.isfinite(sample) & (readings.code[:: 1 + len(y) // 100_000] == 0 if readings else True)
        if not usual.any():
            raise ValueError(f"No value of y is possible on the scale {response.name!r}.")
        sample, measure = sample[usual], spread_of if self.recording else robust_spread
        offset = float(np.median(sample)) if centred else 0.0
        spread = measure(sample) if centred else float(np.hypot(measure(sample), np.median(sample)))
        spread = spread or robust_spread(y[np.isfinite(y)])
        spread = spread or (float(np.median(self.sigma)) if self.sigma is not None else abs(offset) or 1.0)
        return offset, spread


def arrange(X: Array, y: Array, sigma: Array | None, *, merge_copies: bool, lead: int = 0) -> tuple[Array, Array]:
    """The rows to fit, in canonical order, and for each given row the position of the one that stands for it.

    They are sorted by the column ``lead`` first.
    """
    X = np.where(np.isnan(X), np.finfo(float).max, X) if np.isnan(X).any() else X
    order = np.argsort(X[:, lead], kind="stable")
    tied = X[order[1:], lead] == X[order[:-1], lead]
    keep = np.ones(len(y), dtype=bool)
    if tied.any():
        among = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
        rows = order[among]
        keys = [*([] if sigma is None else [sigma[rows]]), y[rows], *X[rows].T[::-1], X[rows, lead]]
        order[among] = rows[np.lexsort(keys)]
        if merge_copies:
            keep[1:] = ~_pasted(X[order], y[order], None if sigma is None else sigma[order])
    positions = np.empty(len(y), dtype=np.intp)
    positions[order] = np.cumsum(keep) - 1
    return order[keep], positions


def _pasted(X: Array, y: Array, sigma: Array | None) -> Array:
    """Which sorted rows repeat the row before them, where rounding cannot explain so many repeats."""
    same_x, same_y = np.all(X[1:] == X[:-1], axis=1), y[1:] == y[:-1]
    copies = same_x & same_y & (True if sigma is None else sigma[1:] == sigma[:-1])
    if copies.any():  # a value that many inputs share, such as 0, recurs at each of them by chance
        values = np.unique(y, return_inverse=True)[1]
        places = np.bincount(values, np.r_[True, ~(same_x & same_y)])[values[1:]]
        copies &= places < max(COMMON_PLACES, np.sum(~same_x) / 3)
    if not copies.any() or same_x.all():
        return copies & False
    group = np.cumsum(~same_x)
    all_alike = 1 - len(np.unique(group[same_x & ~same_y])) / len(np.unique(group[same_x]))
    distinct = y[np.r_[True, ~copies]]
    # Replicates that differ show how near two readings come by chance. Pasted ones are equal whatever that is.
    gaps = np.diff(y)[same_x & ~same_y]
    finest = np.diff(np.unique(y)).min(initial=np.inf)
    coarse = resolution_of(distinct) > 0 or np.sum(gaps < 4.5 * finest) >= 0.5 * copies.sum()
    few_digits = len(np.unique(distinct)) < 0.99 * len(distinct)
    by_chance = (coarse and all_alike < 0.5) or (few_digits and copies.mean() < 0.1) or same_y[~same_x].mean() >= 0.5
    return copies & (not by_chance and len(distinct) >= 5)
