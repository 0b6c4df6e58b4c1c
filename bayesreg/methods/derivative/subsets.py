"""Choosing the inputs of a nonlinear function: the derivative penalty proposes sets, and their ridge refits decide."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesreg.fitting.reweighting import Residuals
from bayesreg.kernels import Kernel, Stationary
from bayesreg.methods.choosing import multiplicity
from bayesreg.methods.climbing import climb
from bayesreg.methods.derivative.solver import DerivativeProblem, Gradients, Solution
from bayesreg.methods.ridge import Centred, Features, Spectrum
from bayesreg.space import Space
from bayesreg.terms import Array

TAUS = np.logspace(2, -11, 40)  # of the refit, as shares of its kernel's largest eigenvalue
PATIENCE = 8  # the path ends once it holds this many more inputs than the best set so far
PRICE = 1.0  # in log evidence, for each input: a nonlinear refit pays little for one that it hardly uses
NEAR_MISSES = 60  # the inputs outside a set that are tried for a place in it, in the order of the path
SCALE_RATIO = 1.6
NARROWING = 0.75  # the share of the inputs that each round of elimination keeps
LEADERS = 12  # sets of up to this many of the best-ranked inputs are refitted; larger ones are reached by adding


@dataclass(frozen=True)
class Subset:
    """Some inputs, with the rung of the kernel's scale and the τ at which their ridge refit has the most evidence."""

    support: Array
    rung: int
    ridge: float
    surprise: float
    """−log of the evidence and of the set's prior."""


def _price(support: Array) -> float:
    return multiplicity(int(support.sum()), len(support)) + PRICE * support.sum()


def _refit(features: Array, y: Array, weights: Array) -> Centred:
    return Centred.of(features, y, weights, np.ones((len(y), 1)))


@dataclass(frozen=True)
class NonlinearChoice:
    """The chosen inputs, and the best of the penalty's own solutions."""

    problem: "NonlinearProblem"
    subset: Subset
    solution: Solution

    @property
    def support(self) -> Array:
        return self.subset.support

    @property
    def cost(self) -> float:
        return _price(self.support)

    @cached_property
    def features(self) -> Array:
        return self.problem.features(self.support, self.subset.rung)

    def residuals(self, weights: Array) -> Residuals:
        found = _refit(self.features, self.problem.y, weights).ridge(self.subset.ridge * weights.sum())[1]
        return Residuals(found.residual[:, 0], found.variance)


@dataclass(frozen=True)
class NonlinearProblem:
    """The rows, a kernel bound to all their inputs, and the penalty's parameters, which are chosen if None."""

    X: Array
    y: Array
    space: Space
    kernel: Kernel
    tau: float | None
    nu: float | None
    refine: bool

    @property
    def scalable(self) -> bool:
        return isinstance(self.kernel, Stationary) and bool(self.kernel.learned)

    def restricted(self, support: Array, rung: int = 0) -> tuple[Kernel, Array]:
        """The kernel for these inputs, and X with the others held at their centres."""
        kernel = self.kernel
        if self.scalable:
            kernel = kernel.with_values([self.space.spreads * max(support.sum(), 1) ** 0.5 * SCALE_RATIO**rung])
        return kernel, np.where(support[self.space.owners], self.X, self.space.centre)

    def features(self, support: Array, rung: int) -> Array:
        return Features.of(*self.restricted(support, rung)).values

    def penalised(self, weights: Array, support: Array | None = None) -> DerivativeProblem:
        kernel, X = (self.kernel, self.X) if support is None else self.restricted(support)
        return DerivativeProblem(Gradients(kernel, X, self.space), self.space.owners, self.y, weights, self.nu)

    def choose(self, weights: Array, last: NonlinearChoice | None = None) -> NonlinearChoice:
        refits, penalised = Refits(self, weights / weights.mean()), self.penalised(weights)
        if self.tau is not None:
            solution = penalised.solve(self.tau, last.solution.dual if last else None)
            return NonlinearChoice(self, refits.tuned(solution.support), solution)
        if last and self.refine:  # the weights have only been adjusted, so the last choice is a better start
            best, solution = refits.tuned(last.support, last.subset.rung), last.solution
        else:
            best, solution = refits.along(penalised)
        if self.refine:
            order = self._narrowed(weights, penalised)
            leaders = (np.isin(np.arange(len(order)), order[: size + 1]) for size in range(min(len(order), LEADERS)))
            starts = best, min(map(refits.tuned, leaders), key=_surprise)
            best = min((refits.refined(start, order) for start in starts), key=_surprise)
        return NonlinearChoice(self, best, solution)

    def _narrowed(self, weights: Array, penalised: DerivativeProblem) -> Array:
        """The inputs, best first: drop those with the smallest derivatives, solve again without them, and so on."""
        order = penalised.ranking()
        size = len(order)
        while (size := int(size * NARROWING)) > 1:
            support = np.isin(np.arange(len(order)), order[:size])
            ranking = self.penalised(weights, support).ranking()
            order[:size] = ranking[support[ranking]]
        return order


def _surprise(subset: Subset) -> float:
    return subset.surprise


@dataclass(frozen=True)
class Refits:
    """Ridge refits of sets of inputs, under one set of weights."""

    problem: NonlinearProblem
    weights: Array
    known: dict[tuple[bytes, int], Subset] = field(default_factory=dict)

    def at(self, support: Array, rung: int) -> Subset:
        if (key := (support.tobytes(), rung)) not in self.known:
            spectrum = Spectrum.of(_refit(self.problem.features(support, rung), self.problem.y, self.weights))
            taus = TAUS * max(spectrum.values[-1], 1e-12)
            surprises = spectrum.surprise(taus)
            self.known[key] = Subset(support, rung, taus[np.argmin(surprises)], surprises.min() + _price(support))
        return self.known[key]

    def tuned(self, support: Array, rung: int = 0) -> Subset:
        """The refit of these inputs at the kernel's best scale, sought from this rung."""
        if self.problem.scalable and support.any():
            rung += climb(lambda step: self.at(support, int(np.clip(rung + step, -8, 8))).surprise, 0.1)
        return self.at(support, rung)

    def along(self, penalised: DerivativeProblem) -> tuple[Subset, Solution]:
        """The best set on the penalty's path, or none; and the solution whose set is best."""
        best, solutions = self.tuned(np.zeros(len(self.problem.space.names), dtype=bool)), []
        for found in penalised.path():
            subset = self.tuned(found.support, best.rung)
            solutions.append((subset.surprise, found))
            best = min(best, subset, key=_surprise)
            if found.support.all() or found.support.sum() >= best.support.sum() + PATIENCE:
                break
        return best, min(solutions, key=lambda pair: pair[0])[1]

    def refined(self, subset: Subset, order: Array) -> Subset:
        """Drop one input, or else add one, for as long as the evidence rises."""
        while True:
            for flips in (np.flatnonzero(subset.support), order[~subset.support[order]][:NEAR_MISSES]):
                changed = [subset.support ^ (np.arange(len(order)) == flip) for flip in flips]
                best = min((self.at(new, subset.rung) for new in changed), key=_surprise, default=subset)
                best = self.tuned(best.support, best.rung)
                if best.surprise < subset.surprise:
                    subset = best
                    break
            else:
                return subset
