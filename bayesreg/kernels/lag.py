"""A distributed lag: the part of an `Additive` kernel for an effect that builds up along time."""

from typing import Any, Self

import numpy as np

from bayesreg.compiled import compiled
from bayesreg.kernels.parts import Input, Smooth
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal


@compiled
def _running(groups: Array, times: Array, x: Array, means: Array, delay: float) -> None:
    """Carry ``means`` on from each group's first time, through rows that are sorted by group and time."""
    last = -1
    for row in range(1, len(x)):
        if groups[row] != groups[row - 1]:
            last = -1
        elif times[row] > times[row - 1]:
            last = row - 1
        if last >= 0:
            now = means[last] if np.isnan(x[row]) else x[row]
            gap = (times[row] - times[last]) / delay
            means[row] = now if np.isnan(means[last]) else now + (means[last] - now) * np.exp(-gap)


class Lag(Smooth):
    """A smooth curve in the running mean of ``input`` along ``time``, within each level of ``group``.

    The mean is exponential: a reading's weight falls by the factor e over ``delay`` (in days, for a date). A fitted
    part remembers the mean at its own rows. At any other row, the input is taken to have been held since the last.
    """

    history: Array
    """Three rows: the group, the time and the running mean, sorted by the first two."""

    def __init__(
        self,
        input: Input = 1,
        time: Input = 0,
        delay: float = 1.0,
        group: Input | None = None,
        size: int = 10,
        nu: float = 2.5,
        variance: float | None = None,
        scale: float | None = None,
    ) -> None:
        super().__init__(input, size, nu, variance, scale)
        self.time = time
        self.delay = delay
        self.group = group

    @property
    def inputs(self) -> Any:  # type: ignore[override]
        return [name for name in (self.input, self.time, self.group) if name is not None]

    @property
    def label(self) -> str:
        return f"lag({self.names[0]}, {self.delay:.3g})"

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return super().defaults(space.select([0, 1])[1])

    def bind(self, space: Space) -> Self:
        return super().bind(space).replace(delay=float(self._given_or("delay", 1.0)[0]), history=np.empty((3, 0)))

    def _places(self, X: Array) -> Array:
        """Each row's group and time, as a complex number: those sort by the one and then by the other."""
        groups = 0.0 if self.group is None else np.nan_to_num(X[:, self.columns[2]], nan=-1.0)
        return groups + 1j * np.nan_to_num(X[:, self.columns[1]], nan=-1e300)

    def _looked_up(self, X: Array) -> tuple[Array, Array]:
        """The running mean at each of these rows, and whether the row comes after its group's history."""
        x, places = X[:, self.columns[0]], self._places(X)
        groups, times, means = np.pad(self.history, ((0, 0), (1, 1)), constant_values=np.nan)
        before = np.searchsorted(groups[1:-1] + 1j * times[1:-1], places)
        found = np.where(np.isnan(x) & (groups[before] == places.real), means[before], x)
        rows = np.flatnonzero((groups[before] == places.real) & ~np.isnan(means[before]))
        found[rows] += (means[before] - found)[rows] * np.exp((times[before] - places.imag)[rows] / self.delay)
        return found, (groups[before + 1] != places.real) & ~np.isnan(X[:, self.columns[1]])

    def values(self, X: Array) -> Array:
        return self._looked_up(X)[0]

    def having_seen(self, X: Array) -> Self:
        X = X[np.argsort(self._places(X), kind="stable")]
        means, later = self._looked_up(X)
        places, means = self._places(X[later]), means[later]
        _running(places.real.copy(), places.imag.copy(), X[later, self.columns[0]], means, self.delay)
        history = np.hstack([self.history, [places.real, places.imag, means]])
        return self.replace(history=history[:, np.lexsort(history[1::-1])])

    def sustained(self) -> Smooth:
        own = Smooth(self.input, self.size, self.nu)
        return own.replace(variance=self.variance, scale=self.scale, warp=self.warp, columns=self.columns[:1])
