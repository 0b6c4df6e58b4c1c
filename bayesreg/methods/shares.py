"""A mixture of several accounts of a row, some good and some bad, whose densities are known and shares are not."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesreg.noise import Verdict
from bayesreg.noise.base import normalised
from bayesreg.terms import Array

STEPS = 5  # of EM in each pass, since they cost little beside the densities


@dataclass(frozen=True)
class Shares:
    """A judge for `reweight`. Its residuals are log densities, with shape (accounts, rows).

    A row's weight is its chance of being good.
    """

    values: Array
    bad: Array
    prior: Array | float
    """The rows that each account is granted before any is seen."""

    def judge(self, residual: Array, variance: Array | float = 0.0) -> Verdict:
        log_density, shares = normalised(residual + np.log(self.values)[:, None])
        return Verdict(np.minimum(self.bad @ shares, 1.0), ~self.bad @ shares, log_density, shares)

    def learn(self, residual: Array, variance: Array | float, verdict: Verdict) -> Self:
        for _ in range(STEPS):
            counts = self.judge(residual).shares.sum(axis=1) + self.prior
            self = replace(self, values=counts / counts.sum())
        return self
