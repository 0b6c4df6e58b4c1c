"""How y was written down: its rounding step, floors and ceilings, heaped values and codes. These are facts about the
table, and the same under every model of it."""

from dataclasses import dataclass, field

import numpy as np

from bayesreg.model.jitter import unjittered
from bayesreg.terms import Array, robust_spread

PILE = 5  # rows at one value from which it can be a floor, a ceiling or a heap
HEAPED = 3.0  # how many times its share of the rows a value must hold to stand for more than one step
BEYOND = 0.025  # the share of the rows that may stray a little past a floor or a ceiling
FAR_BEYOND = 0.075  # the same for all the rows past it, most of which are then faults
TOUCHING = 0.03  # spreads past a limit within which an idle instrument's own noise lies
LEAKY = 0.05  # the good rows that are expected past it before any is seen
MIXED = 0.1  # the least share of the distinct values that shows a second, coarser rounding
ROWS_A_STRAY = 2000  # a long table may have one wild value near a code for this many rows
COMMON_ZERO = 5.0  # how fast the space that 0 needs in order to be a code grows with its share of the rows
FEW_VALUES = 20
DETACHED = 1.0  # spreads of empty space round a repeated value that may be a code


def resolution_of(y: Array) -> float:
    """The step of the lattice on which y lies, if it is coarse enough to tie many rows; else 0."""
    y = y[:: 1 + len(y) // 20_000]
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2 or len(values) > 0.8 * len(y):
        return 0.0
    # Read from the gaps between neighbouring values: any one value, however common, may be a code.
    gaps = np.diff(values)
    rows = np.minimum(counts[1:], counts[:-1])
    step = np.quantile(gaps, 0.25, weights=rows, method="inverted_cdf")
    steps = gaps / step
    on_lattice = np.average(np.abs(steps - np.maximum(np.round(steps), 1)) < 0.02, weights=rows) > 0.6
    # A few rows off a constant are spikes, unless they are plainly the small change beside larger ones.
    flickers = rows[steps < 1.5].sum() >= (0.15 * len(y) if steps.max() < 1.5 else 2)
    return float(step) if on_lattice and flickers else 0.0


def wild_mass(width: Array | float, distance: Array | float, spread: float) -> Array:
    """The probability of an interval so many spreads from y's centre, under a Cauchy distribution as wide as y."""
    return width / (np.pi * spread * (1 + np.square(distance)))


def spread_of(values: Array) -> float:
    """A robust sd. The MAD alone is tiny where most values crowd together."""
    values = values[:: 1 + len(values) // 20_000]
    mad = robust_spread(values)
    return max(mad, min(float(np.ptp(np.quantile(values, [0.1, 0.9]))) / 2.56, 30 * mad))


@dataclass(frozen=True)
class Recording:
    """A reading says that the value lies in an interval: within half a ``step``, or beyond a floor or a ceiling."""

    centre: float
    spread: float
    step: float = 0.0
    """0 if y is not visibly rounded."""
    finest: float = 0.0
    """The width that a value stands for if it is not."""
    floor: float = -np.inf
    ceiling: float = np.inf
    leaks: tuple[float, float] = (1.0, 1.0)
    """See `passing`: the chance past the floor, and past the ceiling."""
    heaps: dict[float, float] = field(default_factory=dict)
    """Values that are written far more often than their neighbours, or with fewer digits; and each one's width."""
    codes: dict[float, float] = field(default_factory=dict)
    """Values far from all others that are repeated, such as −9999, or are 0; and the probability of each, as a code."""
    digits: int | None = None
    """The decimal places to which readings are rounded again, to undo a jitter."""
    customs: dict[float, float] = field(default_factory=dict)
    """Values that are true, and yet are written whatever the curve says; and each one's share of the rows."""

    @classmethod
    def of(cls, y: Array, idle: float = np.nan, digits: int | None = None) -> "Recording":
        """``y`` is in the order of time, if there is one: a value that is held once is no heap. The ``idle`` value is
        a heap or a limit in any case, and no code."""
        y = unjittered(np.clip(y, -1e150, 1e150), digits)
        values, counts = np.unique(y, return_counts=True)
        spread = spread_of(values if counts.max() > 0.1 * len(y) and len(values) > 10 else y)
        spread = spread or float(np.abs(values).max()) or 1.0
        repeated = np.flatnonzero((counts > 1) | (values == 0))
        occasions = np.bincount(np.searchsorted(values, y[np.r_[True, y[1:] != y[:-1]]])) if len(repeated) else counts
        reach, density = (
            _beside(values, occasions, repeated, 0.1, len(y) // ROWS_A_STRAY)[0],
            _beside(values, counts, repeated, 0.5)[1],
        )
        # Among a few distinct values, such as doses, wide gaps are usual.
        coded = (reach > DETACHED * spread * max(1.0, (FEW_VALUES / len(values)) ** 3)) & (len(values) > PILE)
        # Many amounts, such as wages, are often 0 and never small. The commoner 0 is, the farther off it must lie.
        coded &= (values != 0) | (reach > DETACHED * spread * (1 + COMMON_ZERO * counts / len(y)))
        coded &= values != idle
        coded &= counts[coded].sum() < 0.8 * len(y)
        rest = y[~np.isin(y, values[coded])] if coded.any() else y
        step, spread = resolution_of(rest), spread_of(rest) or spread
        finest = step or max(float(np.diff(values).min(initial=spread)) if len(values) > PILE else 0.0, 1e-9 * spread)
        piled = ~coded & (counts >= PILE) & (counts > HEAPED * density * finest) & (len(values) > PILE)
        if piled.any():
            majority = counts > len(y) / 2  # too many to be faults, even if they all come together
            apart = counts - (_longest_holds(y, values) - 1) * (values != idle)
            piled &= majority | (apart >= PILE) & (apart > HEAPED * density * finest)
            counts = counts if majority.any() else apart
        # Small counts pile up at 0 only mildly, but nothing lies below it.
        commonest = (counts == counts.max()) & (counts >= PILE) & ~coded
        ends = piled | commonest & (values == 0) & (values[0] == 0 and len(values) > PILE)
        floor, under = _limit(values, counts * ~coded, ends, len(y))
        ceiling, over = _limit(-values[::-1], (counts * ~coded)[::-1], ends[::-1], len(y))
        sides = 2 - np.isin(values, [floor, -ceiling])  # from which a heap gathers its rows
        widths = np.where(piled, np.minimum(counts / density, sides * spread / 2), 0.0)
        widths = np.maximum(widths, _coarser(values, finest, spread) * ~coded)
        # Any code but 0 was first a wild value, whose probability its rows share. Or two readings that agree by chance
        # would vouch for their own code.
        centre, codes, repeats = float(np.median(rest[:: 1 + len(rest) // 20_000])), values[coded], counts[coded]
        wild = wild_mass(finest, np.minimum(np.abs(codes - centre) / spread, 1e12), spread)
        shares = repeats / repeats.sum() * np.where(codes == 0, 1.0, wild ** (1 / repeats))
        return cls(
            centre=centre,
            spread=spread,
            step=step,
            finest=finest,
            floor=floor,
            ceiling=-ceiling + 0.0,
            leaks=(under, over),
            heaps=dict(zip(values[widths > 0].tolist(), widths[widths > 0].tolist(), strict=True)),
            codes=dict(zip(codes.tolist(), shares.tolist(), strict=True)),
            digits=digits,
        )

    def at_limits(self, y: Array) -> Array:
        """The values, with those that an idle instrument's noise has taken just past a limit put on it."""
        inside = np.clip(y, self.floor, self.ceiling)
        return np.where((np.abs(y - inside) <= TOUCHING * self.spread) & (self.custom_shares(y) == 0), inside, y)

    def passing(self, y: Array) -> Array:
        """The chance that a value about the curve is written down as it is, and not as the limit that it lies past."""
        return np.where(y < self.floor, self.leaks[0], np.where(y > self.ceiling, self.leaks[1], 1.0))

    def widths(self, y: Array) -> Array:
        """The width of the interval that each value stands for."""
        return np.maximum(_looked_up(self.heaps, y), self.finest)

    def code_shares(self, y: Array) -> Array:
        return _looked_up(self.codes, unjittered(y, self.digits))

    def custom_shares(self, y: Array) -> Array:
        return _looked_up(self.customs, unjittered(y, self.digits))

    def measured(self, y: Array) -> Array:
        """The values that are neither codes nor customary, without any jitter."""
        return unjittered(y, self.digits)[self.code_shares(y) + self.custom_shares(y) == 0]

    def log_hurdle(self, y: Array) -> Array:
        """The log probability that each row has its customary value or, if it has none, that it is measured at all."""
        shares = self.custom_shares(y)
        return np.log(np.where(shares > 0, shares, 1 - sum(self.customs.values())))

    def sides(self, y: Array, censored: Array | None) -> Array:
        """−1 where the value may be anywhere below the reading, 1 where above it, and 0 where it was measured."""
        piles = (y == self.ceiling).astype(np.int8) - (y == self.floor)
        return piles if censored is None else np.where(censored != 0, censored, piles).astype(np.int8)


def _limit(values: Array, counts: Array, piles: Array, rows: int) -> tuple[float, float]:
    """The highest of the ``piles`` that is a floor, or −∞; and the share of the values past it that are written down.

    Both go by the unbroken tail below the pile, which ends at a gap as wide as the median row is high. No one value
    can show a leak, as it may be a code.
    """
    below = np.cumsum(counts) - counts
    for at in np.flatnonzero(piles & (counts > BEYOND * rows) & (below <= counts / HEAPED))[::-1]:
        middle = np.searchsorted(below, (counts.sum() + below[at] + counts[at]) / 2, side="right") - 1
        gaps = np.diff(values[: at + 1]) > (values[middle] - values[at] or np.inf)
        tail = counts[np.flatnonzero(np.r_[True, gaps])[-1] : at]
        if tail.sum() <= BEYOND * rows and below[at] <= FAR_BEYOND * rows:
            return float(values[at]), float((tail.sum() - tail.max(initial=0) + LEAKY) / counts[at])
    return -np.inf, 1.0


def _coarser(values: Array, finest: float, spread: float) -> Array:
    """For each value that has fewer digits than the others, its own step, if many more do than would by chance; else 0.

    Tables that are put together from several sources are rounded in several ways.
    """
    some = values[:: 1 + len(values) // 2000]
    for step in 10.0 ** (np.floor(np.log10(spread / 3)) - np.arange(3)):
        count = np.sum(_on_lattice(some, step))
        if step > 5 * finest and count >= max(2 * PILE, max(MIXED, HEAPED * finest / step) * len(some)):
            return step * _on_lattice(values, step)
    return np.zeros(len(values))


def _on_lattice(values: Array, step: float) -> Array:
    return (np.abs(values / step - np.round(values / step)) < 1e-6) & (np.abs(values) < 1e9 * step)


def _looked_up(table: dict[float, float], y: Array) -> Array:
    if not table:
        return np.zeros(len(y))
    keys, values = np.array(sorted(table.items())).T
    nearest = np.minimum(np.searchsorted(keys, y), len(keys) - 1)
    return np.where(keys[nearest] == y, values[nearest], 0.0)


def _beside(values: Array, counts: Array, own: Array, share: float, strays: int = 0) -> tuple[Array, Array]:
    """For the values ``own``: how far one must go to meet this share of as many other rows, beside some ``strays``;
    and the rows per unit of y on the way. Each is taken on the more crowded side."""
    reach, density, ends = np.zeros(len(values)), np.full(len(values), np.inf), np.cumsum(counts)
    reach[own], density[own] = np.inf, 1e-300
    wanted = np.ceil(np.minimum(share * counts[own], 0.3 * (ends[-1] - counts[own])) + 1 + strays)
    for target in (ends[own] - counts[own] - wanted + 1, ends[own] + wanted):
        other = np.minimum(np.searchsorted(ends, target), len(values) - 1)
        rows = np.where(other < own, ends[own - 1] - ends[other] + counts[other], ends[other] - ends[own])
        distance = np.where(rows >= wanted, np.abs(values[other] - values[own]), np.inf)
        reach[own], density[own] = np.minimum(reach[own], distance), np.maximum(density[own], rows / distance)
    return reach, density


def _longest_holds(y: Array, values: Array) -> Array:
    starts = np.flatnonzero(np.r_[True, y[1:] != y[:-1]])
    longest = np.zeros(len(values), dtype=np.intp)
    np.maximum.at(longest, np.searchsorted(values, y[starts]), np.diff(starts, append=len(y)))
    return longest
