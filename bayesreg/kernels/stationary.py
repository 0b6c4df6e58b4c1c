"""Kernels that depend only on the difference between two inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from bayesreg.kernels.base import Inputs, Kernel, PerInput
from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor


def _squared_distances(A: Array, B: Array, scales: Tensor, xp: Any) -> Tensor:
    if xp is np:
        origin = A[0] if len(A) else 0.0  # far from zero, dividing first would lose the differences
        return cdist((A - origin) / scales, (B - origin) / scales, "sqeuclidean")
    return xp.sum(((A[:, None, :] - B[None, :, :]) / scales) ** 2, axis=-1)


class Stationary(Kernel):
    """A kernel that depends on r² = Σ (a − b)²/scale² alone, with one scale an input."""

    scale: Tensor
    smoothness: float = np.inf
    """Matérn's ν: its functions have fewer than ν derivatives."""

    def profile(self, r2: Tensor, xp: Any = np) -> Tensor:
        """G as a function of r², with G(0) = 1."""
        raise NotImplementedError

    def slope(self, r2: Array, G: Array) -> Array:
        """−2·dG/dr²."""
        raise NotImplementedError

    def squared_distances(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return _squared_distances(A[:, self.columns], B[:, self.columns], self.scale[self.owners], xp)

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self.profile(self.squared_distances(A, B, xp), xp)

    def diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        if not self.learned:
            return
        r2 = self.squared_distances(A, A)
        slope = self.slope(r2, G)
        for position, scale in enumerate(self.scale):
            own = A[:, self.columns[self.owners == position]]
            part = r2 if len(self.scale) == 1 else _squared_distances(own, own, scale, np)
            yield np.multiply(part, slope, out=part)

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        typical = space.spreads * np.sqrt(len(space.spreads))  # keeps r² near 1 however many inputs there are
        sd = 1.5 if len(typical) == 1 else 2.75  # among several inputs, some enter linearly or not at all
        return {"scale": LogNormal(typical, sd, 1e-8 * typical, 1e4 * typical)}


def _decay(x: Tensor, xp: Any) -> Tensor:
    """exp(−x), kept above 1e-50: products of smaller numbers underflow, which slows a factorisation many times."""
    return xp.exp(-xp.minimum(x, 115.0))


class Gaussian(Stationary):
    """G = exp(−r²/2): infinitely smooth curves."""

    def __init__(self, scale: PerInput = None, inputs: Inputs = None) -> None:
        self.scale = scale
        self.inputs = inputs

    def profile(self, r2: Tensor, xp: Any = np) -> Tensor:
        return _decay(0.5 * r2, xp)

    def slope(self, r2: Array, G: Array) -> Array:
        return G


class Matern(Stationary):
    """With s = √(2ν)·r, G = e⁻ˢ for ``nu`` = 0.5, (1 + s)e⁻ˢ for 1.5 and (1 + s + s²/3)e⁻ˢ for 2.5."""

    def __init__(self, nu: float = 2.5, scale: PerInput = None, inputs: Inputs = None) -> None:
        self.nu = nu
        self.scale = scale
        self.inputs = inputs

    @property
    def smoothness(self) -> float:  # type: ignore[override]
        return self.nu

    def _distance(self, r2: Tensor, xp: Any) -> Tensor:
        return xp.sqrt(2 * self.nu * r2 + 1e-60)  # the root has no gradient at 0

    def profile(self, r2: Tensor, xp: Any = np) -> Tensor:
        s = self._distance(r2, xp)
        return _decay(s, xp) * (1 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s + s * s / 3)

    def slope(self, r2: Array, G: Array) -> Array:
        s = self._distance(r2, np)
        return G / s if self.nu == 0.5 else 3 * G / (1 + s) if self.nu == 1.5 else 5 * G * (1 + s) / (3 + s * (3 + s))

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"Matern: nu must be 0.5, 1.5 or 2.5; got {self.nu!r}.")
        return super().defaults(space)


class Periodic(Kernel):
    """G = exp(−2 Σ sin²(π(a − b)/period)/scale²). ``scale`` has no unit: the smaller, the more detail in a cycle."""

    def __init__(self, period: PerInput = None, scale: float | None = None, inputs: Inputs = None) -> None:
        self.period: Tensor = period
        self.scale: Tensor = scale
        self.inputs = inputs

    def _phases(self, A: Array) -> Tensor:
        return A[:, self.columns] * (2 * np.pi / self.period[self.owners])

    def _squared_chords(self, A: Array, B: Array, xp: Any) -> Tensor:
        """Σ 4·sin²(π(a − b)/period)/scale², as a squared distance between points on circles."""
        a, b = (xp.concatenate([xp.cos(t), xp.sin(t)], axis=1) for t in (self._phases(A), self._phases(B)))
        return _squared_distances(a, b, self.scale, xp)

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return _decay(0.5 * self._squared_chords(A, B, xp), xp)

    def diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        if "period" in self.learned:
            for position in range(len(self.period)):
                gaps = [np.subtract.outer(t, t) for t in self._phases(A).T[self.owners == position]]
                yield G * sum(gap * np.sin(gap) for gap in gaps) / self.scale**2
        if "scale" in self.learned:
            yield G * self._squared_chords(A, A, np)

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return {"period": LogNormal(space.spreads, 2.0), "scale": LogNormal(1.0, 1.0, 0.02, 30.0)}
