"""What every kernel offers, and the sums and products of kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np

from bayesreg.space import Space
from bayesreg.terms import Array, LogNormal, Tensor, Term, require_positive

type Inputs = Sequence[int | str] | None
type PerInput = float | timedelta | Sequence[float] | None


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
        values = {name: self._given_or(name, prior.median) for name, prior in priors.items()}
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

    def sizes(self) -> list[int]:
        """The number of entries of each of `parameters`."""
        return [len(parameter.value) for parameter in self.parameters()]

    def with_values(self, values: Sequence[Tensor]) -> Self:
        """A copy with these values, one vector for each of `parameters`."""
        return self.replace(**dict(zip(self.learned, values, strict=True)))

    def summands(self) -> list[tuple[Tensor, "Kernel"]]:
        """The kernel as a weighted sum of kernels that are not sums."""
        return [(1.0, self)]

    @property
    def learns_period(self) -> bool:
        """Whether a period is among the learned parameters. No fixed basis can follow one."""
        return any(parameter.name.startswith("period") for parameter in self.parameters())

    def _given_or(self, name: str, default: Tensor) -> Array:
        """A positive parameter, as a vector that is as long as its default."""
        given = getattr(self, name)
        if isinstance(given, timedelta | np.timedelta64):
            given = given / np.timedelta64(1, "D") if isinstance(given, np.timedelta64) else given / timedelta(days=1)
        require_positive(self.replace(**{name: given}), name)
        value = np.asarray(default if given is None else given, dtype=float)
        if value.ndim > 1 or value.size not in (1, np.size(default)):
            raise ValueError(f"{type(self).__name__}: {name} has {value.size} values, but takes {np.size(default)}.")
        return np.broadcast_to(value, np.size(default)).copy()

    def _per_input(self, name: str) -> bool:
        return getattr(self.priors[name].median, "ndim", 0) == 1

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented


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
