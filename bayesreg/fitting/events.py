"""What happens along time: which rows belong to runs of faults, and where the curve is restless or jumps."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.linalg.chain import Chain
from bayesreg.linalg.interface import Form
from bayesreg.linalg.statespace import StateSpace
from bayesreg.terms import Array


@dataclass(frozen=True)
class Events:
    """One entry a row. The probabilities are those of the row being shifted, stuck, erratic, or a single fault."""

    shifted: Array
    stuck: Array
    erratic: Array
    single: Array | None = None
    """None where each row is judged by its cavity instead."""
    chain: Chain | None = None
    """With each step's volatility and jump."""
    log_probability: float = 0.0
    """What the events add to the log evidence of the other rows given them."""
    along: tuple[int, int | None] | None = None
    """The columns of the time and of the group along which they lie; None for a clump in a table."""

    @property
    def run(self) -> Array:
        """The probability of being in a run of any kind."""
        return np.minimum(self.shifted + self.stuck + self.erratic, 1.0)

    @property
    def in_run(self) -> Array:
        return self.run > 0.5

    @property
    def onsets(self) -> float:
        """The expected number of single faults that do not follow another."""
        assert self.single is not None
        single = self.single[self.chain.order] if self.chain else self.single
        return float(single[0] + single[1:] @ (1 - single[:-1]))

    @property
    def jumped(self) -> bool:
        return bool(self.chain and self.chain.jumps is not None and self.chain.jumps.any())

    @property
    def count(self) -> int:
        """Of the rows that are in a run or that follow a jump."""
        jumps = 0 if self.chain is None or self.chain.jumps is None else np.count_nonzero(self.chain.jumps)
        return int(self.in_run.sum() + jumps)

    def only(self, rows: Array) -> "Events":
        """With no fault outside these rows."""
        single = None if self.single is None else self.single * rows
        return replace(
            self, shifted=self.shifted * rows, stuck=self.stuck * rows, erratic=self.erratic * rows, single=single
        )

    def loosen(self, form: Form) -> Form:
        if isinstance(form, StateSpace) and form.chain and self.chain and form.chain is not self.chain:
            return form.on(self.chain)
        return form

    def combined(self, proba: Array) -> Array:
        """Each row's probability of being a fault of any kind, given that of its being a single one."""
        run = self.run
        return (
            np.minimum(run + self.single, 1.0)
            if self.single is not None
            else np.where(run > 0.5, run, run + (1 - run) * proba)
        )
