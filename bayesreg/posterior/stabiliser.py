"""Coordinates for NUTS where a value is known closely if it is large, and is free if it is too small to matter.

Its log then has a long tail on one side and a wall on the other, which no one step size suits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, wrightomega

from bayesreg.posterior.evidence import LogDensity
from bayesreg.terms import Array


@dataclass(frozen=True)
class Stabiliser:
    """A variance-stabilising transform: u = q + exp(power·(q − knee))/power for some ``entries`` of q."""

    entries: Array
    knees: Array
    """Where the rows say as much as the prior does."""
    powers: Array

    def forward(self, q: Array) -> Array:
        u = q.copy()
        u[self.entries] += np.exp(self.powers * (q[self.entries] - self.knees)) / self.powers
        return u

    def inverse(self, u: Array) -> tuple[Array, Array]:
        """q, and du/dq − 1."""
        q, own = u.copy(), u[self.entries]
        omega = wrightomega(self.powers * (own - self.knees))
        q[self.entries] = np.where(omega > 1, self.knees + np.log(omega) / self.powers, own - omega / self.powers)
        return q, omega

    def pulled_back(self, density: LogDensity) -> LogDensity:
        def of_u(u: Array) -> tuple[float, Array]:
            q, omega = self.inverse(u)
            value, gradient = density(q)
            gradient[self.entries] = (gradient[self.entries] - self.powers * omega / (1 + omega)) / (1 + omega)
            return value - np.log1p(omega).sum(), gradient

        return of_u


@dataclass(frozen=True)
class Fading(Stabiliser):
    """The same for a walk, whose ``bend`` tells less, the sooner its slope fades.

    With a ``memory`` below the rows that the curve averages, only bend·memory² matters.
    """

    bend: int
    memory: int
    log_rows: float

    def _shift(self, q: Array) -> Array:
        memory = np.logaddexp(0.0, q[self.memory])  # it is at least one step
        return 2 * np.logaddexp(0.0, self.log_rows - memory) * (np.arange(len(q)) == self.bend)

    def forward(self, q: Array) -> Array:
        return super().forward(q - self._shift(q))

    def inverse(self, u: Array) -> tuple[Array, Array]:
        q, omega = super().inverse(u)
        return q + self._shift(q), omega

    def pulled_back(self, density: LogDensity) -> LogDensity:
        def sheared(q: Array) -> tuple[float, Array]:
            value, gradient = density(q)
            slope = expit(self.log_rows - np.logaddexp(0.0, q[self.memory])) * expit(q[self.memory])
            gradient[self.memory] -= 2 * slope * gradient[self.bend]
            return value, gradient

        return super().pulled_back(sheared)
