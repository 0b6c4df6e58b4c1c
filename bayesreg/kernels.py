"""Kernels: the Green's function G of the stabiliser P. The prior exp(−λ‖Pf‖²) has covariance G/(2λ).

Parameters are in the inputs' own units (days for a date). ``inputs`` restricts a kernel to some of the inputs, by name
or position. A new kernel subclasses `Stationary` and supplies `profile` and `slope`, or `Kernel` for anything else.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor, Term, require_positive

__all__ = ["Gaussian", "Kernel", "Linear", "Matern", "Periodic", "Polynomial", "Spline", "Stationary", "Step"]

type Inputs = Sequence[int | str] | None


@dataclass(frozen=True)
class Parameter:
    """A learned parameter of a bound kernel, with one entry for each of the ``inputs`` that it belongs to, if any."""

    name: str
    value: Array
    prior: LogNormal
    inputs: tuple[str, ...]


class Kernel(Term):
    """A kernel. Call a bound one as ``kernel(A, B)``, on rows of encoded inputs."""

    inputs: Inputs = None
    columns: Array
    """The encoded columns that a bound kernel reads."""
    owners: Array
    """For each of them, the position of its input among the kernel's: a category has several columns."""
    names: tuple[str, ...]
    priors: dict[str, LogNormal]
    null_degree: int = -1
    """The degree of the polynomials that the stabiliser does not penalise."""
    finite: bool = False
    """Whether a few features span all its functions."""

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        """G(a, b) for each row a of A and b of B."""
        raise NotImplementedError

    def diagonal(self, A: Array) -> Array:
        """G(a, a) for each row of A."""
        return np.concatenate([np.diag(self(part, part)) for part in np.array_split(A, 1 + len(A) // 64)])

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        """∂G/∂log θ for each entry θ of `parameters`, given G = self(A, A)."""
        yield from ()

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        """The prior of each parameter that can be learned, given the inputs that the kernel reads."""
        return {}

    def bind(self, space: Space) -> Self:
        """A copy for inputs in this ``space``, in which each parameter left out starts at its prior's median."""
        columns, part = space.select(self.inputs)
        priors = self.defaults(part)
        require_positive(self, *priors)
        values = {}
        for name, prior in priors.items():
            value = np.asarray(prior.median if getattr(self, name) is None else getattr(self, name), dtype=float)
            if value.ndim > 1 or value.size not in (1, np.size(prior.median)):
                raise ValueError(
                    f"{type(self).__name__}: {name} has {value.size} values, but takes {np.size(prior.median)}."
                )
            values[name] = np.broadcast_to(value, np.size(prior.median)).copy()
        learned = tuple(name for name in priors if getattr(self, name) is None)
        return self.replace(
            **values, learned=learned, priors=priors, columns=columns, owners=part.owners, names=part.names
        )

    def parameters(self) -> list[Parameter]:
        """The learned parameters. Where a composite kernel repeats a name, the second is ``scale_2``, and so on."""
        return [
            Parameter(name, getattr(self, name), self.priors[name], self.names if self._per_input(name) else ())
            for name in self.learned
        ]

    def with_values(self, values: Sequence[Tensor]) -> Self:
        """A copy with these values, one vector for each of `parameters`."""
        return self.replace(**dict(zip(self.learned, values, strict=True)))

    def summands(self) -> list[tuple[Tensor, "Kernel"]]:
        """The kernel as a weighted sum of kernels that are not sums."""
        return [(1.0, self)]

    def _per_input(self, name: str) -> bool:
        return np.ndim(self.priors[name].median) == 1

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented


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
        return {"scale": LogNormal(typical, 1.5, 1e-8 * typical, 1e4 * typical)}


def _decay(x: Tensor, xp: Any) -> Tensor:
    """exp(−x), kept above 1e-50: products of smaller numbers underflow, which slows a factorisation many times."""
    return xp.exp(-xp.minimum(x, 115.0))


class Gaussian(Stationary):
    """G = exp(−r²/2): infinitely smooth curves."""

    def __init__(self, scale: float | Sequence[float] | None = None, inputs: Inputs = None) -> None:
        self.scale = scale
        self.inputs = inputs

    def profile(self, r2: Tensor, xp: Any = np) -> Tensor:
        return _decay(0.5 * r2, xp)

    def slope(self, r2: Array, G: Array) -> Array:
        return G


class Matern(Stationary):
    """With s = √(2ν)·r, G = e⁻ˢ for ``nu`` = 0.5, (1 + s)e⁻ˢ for 1.5 and (1 + s + s²/3)e⁻ˢ for 2.5."""

    def __init__(self, nu: float = 2.5, scale: float | Sequence[float] | None = None, inputs: Inputs = None) -> None:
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

    def __init__(
        self, period: float | Sequence[float] | None = None, scale: float | None = None, inputs: Inputs = None
    ) -> None:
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


class Polynomial(Kernel):
    """G = (offset + u·v)^degree, where u and v are the inputs, centred and divided by their spreads."""

    finite = True

    def __init__(self, degree: int = 2, offset: float = 1.0, inputs: Inputs = None) -> None:
        self.degree = degree
        self.offset = offset
        self.inputs = inputs

    def standardised(self, A: Array) -> Array:
        return (A[:, self.columns] - self.origin) / self.unit

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return (self.offset + self.standardised(A) @ self.standardised(B).T) ** self.degree

    def diagonal(self, A: Array) -> Array:
        return (self.offset + np.sum(self.standardised(A) ** 2, axis=1)) ** self.degree

    def bind(self, space: Space) -> Self:
        if not isinstance(self.degree, int | np.integer) or self.degree < 1 or not 0 <= self.offset < np.inf:
            raise ValueError(
                f"Polynomial: degree must be a whole number from 1, and offset at least 0; got {self.degree!r} and "
                f"{self.offset!r}."
            )
        bound = super().bind(space)
        bound.origin, bound.unit = space.origin[bound.columns], space.unit[bound.columns]
        return bound

    origin: Array
    unit: Array


class Linear(Polynomial):
    """G = u·v: straight lines and planes."""

    def __init__(self, inputs: Inputs = None) -> None:
        super().__init__(1, 0.0, inputs)


class Step(Kernel):
    """Curves that are constant but for a jump at each of the values ``at`` of one input."""

    finite = True

    def __init__(self, at: float | Sequence[float] = 0.0, inputs: Inputs = None) -> None:
        self.at = at
        self.inputs = inputs

    def _sides(self, A: Array) -> Array:
        return (A[:, self.columns] > np.atleast_1d(self.at)) - 0.5

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self._sides(A) @ self._sides(B).T

    def diagonal(self, A: Array) -> Array:
        return np.full(len(A), 0.25 * np.size(self.at))

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        if len(space.owners) != 1:
            raise ValueError("Step reads one numeric input: name it with inputs=[...].")
        return {}


def monomials(U: Array, degree: int) -> Array:
    """All monomials of U's columns up to this degree, the constant first; none for degree −1."""
    powers = (itertools.combinations_with_replacement(range(U.shape[1]), d) for d in range(degree + 1))
    columns = [np.prod(U[:, list(power)], axis=1) for power in itertools.chain(*powers)]
    return np.column_stack(columns) if columns else np.empty((len(U), 0))


class Spline(Kernel):
    """‖Pf‖² is the integral of f's squared derivatives of this ``order``, so lower polynomials are free.

    Order 2 gives the cubic smoothing spline in one input and the thin-plate spline in two. In d inputs the order must
    exceed d/2; left out, it is the smallest such order from 2 up.
    """

    anchors: Array
    centre: Array
    unit: Array
    cardinal: Array

    def __init__(self, order: int | None = None, inputs: Inputs = None) -> None:
        self.order: Any = order
        self.inputs = inputs

    def green(self, A: Array, B: Array) -> Array:
        """The Green's function of P̂P: a constant times r^(2m − d), and times ln r for even d."""
        return self._radial(cdist(A[:, self.columns] / self.unit, B[:, self.columns] / self.unit))

    def _radial(self, r: Array) -> Array:
        m, d = self.order, len(self.columns)
        common = r ** (2 * m - d) / (4**m * np.pi ** (d / 2) * math.factorial(m - 1))
        if d % 2:
            return math.gamma(d / 2 - m) * common
        return 2 * (-1) ** (m + 1 + d // 2) / math.factorial(m - d // 2) * common * np.log(np.maximum(r, 1e-300))

    def _polynomials(self, A: Array) -> Array:
        return monomials((A[:, self.columns] - self.centre) / self.extent, self.null_degree)

    def _pinning(self, A: Array) -> tuple[Array, Array]:
        weights = self._polynomials(A) @ self.cardinal
        return weights, self.green(A, self.anchors) - 0.5 * weights @ self.green(self.anchors, self.anchors)

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        """The Green's function, pinned to zero at a few anchors. That makes it a covariance, and changes no fit."""
        (weights_a, green_a), (weights_b, green_b) = self._pinning(A), self._pinning(B)
        return self.green(A, B) - weights_a @ green_b.T - green_a @ weights_b.T

    def diagonal(self, A: Array) -> Array:
        weights, green = self._pinning(A)
        return np.maximum(-2 * np.sum(weights * green, axis=1), 0.0)

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        d = len(bound.columns)
        bound.order = max(2, d // 2 + 1) if self.order is None else self.order
        if not isinstance(bound.order, int | np.integer) or 2 * bound.order <= d:
            raise ValueError(
                f"Spline: with {d} inputs, order must be a whole number above {d / 2}; got {self.order!r}."
            )
        if math.comb(bound.order - 1 + d, d) >= len(space.sample):
            raise ValueError(f"Spline: order {bound.order} in {d} inputs leaves more free terms than there are rows.")
        bound.null_degree, bound.unit = bound.order - 1, space.unit[bound.columns]
        bound.centre, bound.extent = space.centre[bound.columns], space.spreads[space.owners[bound.columns]]
        polynomials = bound._polynomials(space.sample)
        chosen = linalg.qr(polynomials.T, mode="r", pivoting=True)[1][: polynomials.shape[1]]
        bound.anchors, bound.cardinal = space.sample[chosen], np.linalg.pinv(polynomials[chosen])
        return bound

    extent: Array


class Pair(Kernel):
    """Two kernels, combined."""

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def bind(self, space: Space) -> Self:
        k1, k2 = self.k1.bind(space), self.k2.bind(space)
        null_degree, finite = max(k1.null_degree, k2.null_degree), k1.finite and k2.finite
        return super().bind(space).replace(k1=k1, k2=k2, null_degree=null_degree, finite=finite)

    def parameters(self) -> list[Parameter]:
        renamed, stems = [], []
        for parameter in (*self.k1.parameters(), *self.k2.parameters(), *super().parameters()):
            stems.append(stem := parameter.name.rstrip("0123456789").removesuffix("_"))
            name = stem if stems.count(stem) == 1 else f"{stem}_{stems.count(stem)}"
            renamed.append(Parameter(name, parameter.value, parameter.prior, parameter.inputs))
        return renamed

    def with_values(self, values: Sequence[Tensor]) -> Self:
        first, own = len(self.k1.parameters()), len(values) - len(self.learned)
        k1, k2 = self.k1.with_values(values[:first]), self.k2.with_values(values[first:own])
        return super().with_values(values[own:]).replace(k1=k1, k2=k2)


class Sum(Pair):
    """G = G₁ + weight·G₂, written ``k1 + k2``."""

    def __init__(self, k1: Kernel, k2: Kernel, weight: float | None = None) -> None:
        super().__init__(k1, k2)
        self.weight: Tensor = weight

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self.k1(A, B, xp) + self.weight * self.k2(A, B, xp)

    def diagonal(self, A: Array) -> Array:
        return self.k1.diagonal(A) + self.weight * self.k2.diagonal(A)

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        second = self.k2(A, A)
        yield from self.k1.derivatives(A, self.k1(A, A))
        yield from (self.weight * derivative for derivative in self.k2.derivatives(A, second))
        if self.learned:
            yield self.weight * second

    def defaults(self, space: Space) -> dict[str, LogNormal]:
        return {"weight": LogNormal(1.0, 4.0, 1e-12, 1e12)}

    def summands(self) -> list[tuple[Tensor, Kernel]]:
        return [*self.k1.summands(), *((self.weight[0] * weight, kernel) for weight, kernel in self.k2.summands())]


class Product(Pair):
    """G = G₁·G₂, written ``k1 * k2``."""

    def __call__(self, A: Array, B: Array, xp: Any = np) -> Tensor:
        return self.k1(A, B, xp) * self.k2(A, B, xp)

    def diagonal(self, A: Array) -> Array:
        return self.k1.diagonal(A) * self.k2.diagonal(A)

    def derivatives(self, A: Array, G: Array) -> Iterator[Array]:
        first, second = self.k1(A, A), self.k2(A, A)
        yield from (derivative * second for derivative in self.k1.derivatives(A, first))
        yield from (first * derivative for derivative in self.k2.derivatives(A, second))

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        if bound.null_degree >= 0:
            raise ValueError("A Spline has unpenalised terms, so it can be added to a kernel but not multiplied.")
        return bound
