"""Whether a fit is of a series, where new rows fall along it, and which of its rows have a bearing on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.fitting.proposals import Inputs
from bayesreg.fitting.result import Fit
from bayesreg.kernels import Walk
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.chain import Chain
from bayesreg.terms import Array

RECENT = 5000  # rows that suffice to tell a series from a table
SAME_TIME = 1e-6  # of a step: what writing a time as text and reading it back may change
MOSTLY = 0.8


@dataclass(frozen=True)
class Timeline:
    walk: Walk
    """The fit's own or, if it is not ``fitted``, one with nothing learned yet that stands in for it."""
    fitted: bool
    chain: Chain

    @classmethod
    def of(cls, fit: Fit) -> "Timeline | None":
        """None for a table, and for any model but the default one's kind."""
        curve = fit.curve
        if fit.sites is None or not isinstance(curve, AdditiveCurve):
            return None
        if curve.smoothed:
            return None if curve.smoothed.walk.input is None else cls(curve.smoothed.walk, True, curve.smoothed.chain)
        inputs = Inputs(fit.problem.take(slice(-RECENT, None)))
        found = fit.events.along if fit.events else None
        if not (along := found or inputs.series()):
            return None
        walk = inputs.walk(*along)
        chain = Chain.of(walk, fit.problem.X)
        # A number is taken for time if it advances like a clock. A dose or a weight comes at uneven gaps.
        even = np.mean(np.abs(chain.gaps[chain.index[chain.index >= 0]] / walk.step - 1) < 0.02) > MOSTLY
        timed = along[0] in fit.problem.dates or even or (found and fit.events and fit.events.in_run.any())
        return cls(walk, False, chain) if timed else None

    @cached_property
    def _keys(self) -> Array:
        return self.chain.groups + 1j * self.chain.times  # complex numbers sort by their real part first

    @property
    def has_replicates(self) -> bool:
        """Whether several readings at one time are the rule, and not just a clock that was once put back."""
        return bool(np.mean(self._keys[1:] == self._keys[:-1]) > 0.01)

    def _spans(self, X: Array) -> tuple[Array, Array, Array]:
        """Each row's group, and the stretch of the chain that has its group and its time."""
        groups, times = self.walk.places(X)
        slack = SAME_TIME * self.walk.step + 4 * np.spacing(np.abs(times))
        low, high = (np.searchsorted(self._keys, groups + 1j * (times + side * slack)) for side in (-1, 1))
        return groups, low, np.where(groups < 0, low, high)

    def coincident(self, X: Array) -> tuple[Array, Array]:
        """All pairs of one of these rows and one of the fit's that have the same time and group."""
        _, low, high = self._spans(X)
        new = np.repeat(np.arange(len(X)), high - low)
        return new, self.chain.order[low[new] + np.arange(len(new)) - np.searchsorted(new, new)]

    def groups_in(self, X: Array) -> int:
        return len(np.unique(self.walk.places(X)[0]))

    def around(self, X: Array, reach: int, margin: int, anchors: Array) -> tuple[Array, Array]:
        """The fit's rows within ``reach`` rows of any of these, and those within a further ``margin``.

        Each stretch is lengthened to end on one of the ``anchors``, so that it cuts no run in two.
        """
        chain, (groups, low, high) = self.chain, self._spans(X)
        first, end = (np.searchsorted(chain.groups, groups, side) for side in ("left", "right"))
        end, size = np.where(groups < 0, first, end), len(chain.order)
        stops, found = np.r_[-1, np.flatnonzero(anchors[chain.order]), size], []
        for rows in (reach, margin):
            low = np.clip(stops[np.searchsorted(stops, np.maximum(low - rows, 0), "right") - 1], first, end)
            high = np.clip(stops[np.searchsorted(stops, np.minimum(high + rows, size))] + 1, first, end)
            depth = np.cumsum(np.bincount(low, minlength=size + 1) - np.bincount(high, minlength=size + 1))
            found.append(chain.unsorted(depth[:-1] > 0))
        return found[0], found[1]
