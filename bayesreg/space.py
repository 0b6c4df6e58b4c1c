"""Where the inputs lie: what a kernel needs to know of the data to set its priors and its origin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.terms import Array, robust_spread

SAMPLE_ROWS = 5000  # enough to fix a centre and a spread to about 2%


@dataclass(frozen=True)
class Space:
    """Encoded inputs. A number, date or boolean has one column; a category has a column for each level."""

    names: tuple[str, ...]
    owners: Array
    """For each column, the position of its input."""
    spreads: Array
    """For each input, a robust sd; 1 for a category or a constant."""
    centre: Array
    origin: Array
    """Where dot-product kernels put zero: the centre, unless the user's own origin matters."""
    unit: Array
    """What kernels without a scale divide each column by: its spread, unless the user's own units matter."""
    sample: Array
    """Some of the rows."""
    levels: tuple[int, ...]
    """For each input, its number of levels if it is a category in one column of codes, or 0. Empty if none is."""
    limits: Array
    """Two rows: each column's least and greatest value."""
    zones: tuple[str, ...] = ()
    """For each input, the time zone of its dates, if it has one. Empty if that is not known."""

    @classmethod
    def of(
        cls,
        X: Array,
        names: Sequence[str] | None = None,
        owners: Array | None = None,
        *,
        centred: bool = True,
        scaled: bool = True,
        levels: Sequence[int] = (),
        zones: Sequence[str] = (),
    ) -> "Space":
        """The space of X's rows. By default each column is an input of its own."""
        owners = np.arange(X.shape[1]) if owners is None else np.asarray(owners)
        names = [f"x{position}" for position in range(owners.max() + 1)] if names is None else names
        sample = X[np.linspace(0, len(X) - 1, min(len(X), SAMPLE_ROWS)).round().astype(int)]
        if np.isnan(sample).any():
            sample = np.column_stack([_filled(part, whole) for part, whole in zip(sample.T, X.T, strict=True)])
        spreads = np.ones(len(names))
        for position in np.flatnonzero(np.bincount(owners) == 1):
            column = sample[:, owners == position][:, 0]
            # The MAD alone is tiny where most values crowd together, as on a log scale.
            spreads[position] = max(robust_spread(column), np.ptp(np.quantile(column, [0.1, 0.9])) / 2.56) or 1.0
        centre = np.median(sample, axis=0)
        origin, unit = centre * centred, spreads[owners] if scaled else np.ones(len(owners))
        limits = np.nan_to_num([[reduce(column) for column in X.T] for reduce in (np.fmin.reduce, np.fmax.reduce)])
        return cls(tuple(names), owners, spreads, centre, origin, unit, sample, tuple(levels), limits, tuple(zones))

    def select(self, inputs: Sequence[int | str] | None) -> tuple[Array, "Space"]:
        """The columns of these inputs, given by name or position, and the space that they form."""
        if inputs is None:
            return np.arange(len(self.owners)), self
        positions = [
            self._position(name) for name in ([inputs] if isinstance(inputs, str | int | np.integer) else inputs)
        ]
        if not positions:
            raise ValueError("A kernel's inputs must name at least one input.")
        if len(set(positions)) < len(positions):
            raise ValueError(f"A kernel's inputs name one input twice: {inputs!r}.")
        groups = [np.flatnonzero(self.owners == position) for position in positions]
        columns, owners = np.concatenate(groups), np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        names = tuple(self.names[position] for position in positions)
        per_column = (self.centre[columns], self.origin[columns], self.unit[columns], self.sample[:, columns])
        levels = tuple(self.levels[position] for position in positions) if self.levels else ()
        return columns, Space(names, owners, self.spreads[positions], *per_column, levels, self.limits[:, columns])

    def _position(self, name: int | str) -> int:
        if name in self.names:
            return self.names.index(str(name))
        if isinstance(name, int | np.integer) and 0 <= name < len(self.names):
            return int(name)
        raise ValueError(f"A kernel names the input {name!r}, but the inputs are {', '.join(self.names)}.")


def _filled(part: Array, whole: Array) -> Array:
    """Some of a column's values, with others of its values in place of the blanks."""
    known = whole[~np.isnan(whole)]
    spare = known[np.linspace(0, len(known) - 1, len(part)).astype(int)] if len(known) else 0.0
    return np.where(np.isnan(part), spare, part)
