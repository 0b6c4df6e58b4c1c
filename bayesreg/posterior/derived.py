"""A linear fit's coefficients, as a function of a drawn curve."""

import numpy as np

from bayesreg.fitting.network import is_plane
from bayesreg.fitting.result import Fit
from bayesreg.inputs.encoding import Encoder
from bayesreg.terms import Array

MAX_CELLS = 50_000_000  # of the matrix that takes a curve to its coefficients


class Plane:
    """Reads a linear fit's intercept and coefficients off its curve at the rows. A category's levels sum to zero."""

    def __init__(self, design: Array, names: list[str], sizes: Array, offset: float) -> None:
        self.names, self.offset, centre = names, offset, design.mean(axis=0)
        slopes = np.linalg.pinv((design - centre) / sizes, rtol=1e-10) / sizes[:, None]
        self.matrix = np.vstack([1 / len(design) - centre @ slopes, slopes[: len(names)]])

    @classmethod
    def of(cls, fit: Fit, encoder: Encoder) -> "Plane | None":
        """None unless the fit is linear, and has more rows than coefficients."""
        X, space = fit.problem.X, fit.problem.space
        names = [
            label
            for name, levels in zip(encoder.names, encoder.levels, strict=True)
            for label in [f"{name}={level}" for level in levels] or [name]
        ]
        if not is_plane(fit.model.kernel) or not len(names) < len(X) < MAX_CELLS / len(names):
            return None
        blank, counts = np.isnan(X), space.levels or (0,) * X.shape[1]
        columns = [
            X[:, [c]] == np.arange(count) if count else np.where(blank[:, [c]], space.centre[c], X[:, [c]])
            for c, count in enumerate(counts)
        ]
        design = np.hstack([*columns, blank[:, blank.any(axis=0)]]).astype(float)
        sizes = np.ptp(design, axis=0)
        return cls(design, names, np.where(sizes > 0, sizes, 1.0), fit.problem.offset)

    def __call__(self, f: Array) -> Array:
        """The intercept, and then the coefficients."""
        found = self.matrix @ f
        found[0] += self.offset
        return found
