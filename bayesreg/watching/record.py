"""What an estimator remembers of its updates."""

from dataclasses import dataclass, field

import numpy as np

from bayesreg.terms import Array


@dataclass(frozen=True)
class Update:
    """What the last call of `RobustRegressor.update` did, and how stale the learned values are."""

    added: int = 0
    """Rows that were appended."""
    repeated: int = 0
    """Rows that were passed over, since the model had them already."""
    corrected: int = 0
    """Rows that took the place of an earlier one."""
    revised: Array = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """The positions of the earlier rows whose flag changed."""
    relearned: str = ""
    """Why the model was chosen and learned again from all the rows; empty if it was not."""
    notes: tuple[str, ...] = ()
    """Sentences on drift, and on jumps of the level."""
    unlearned: int = 0
    """The rows that have been taken in since the model was last learned."""
    drift: dict[str, float] = field(default_factory=dict)
    """The log evidence for each kind of change that has built up in those rows."""

    def __str__(self) -> str:
        counts = [f"{self.added:,} {'row' if self.added == 1 else 'rows'} added"]
        counts += [f"{self.repeated:,} already held"] * bool(self.repeated)
        counts += [f"{self.corrected:,} corrected"] * bool(self.corrected)
        changed = len(self.revised)
        counts += [f"{changed:,} earlier {'verdict' if changed == 1 else 'verdicts'} revised"] * bool(changed)
        relearned = [f"The model was relearned, because {self.relearned}."] * bool(self.relearned)
        return " ".join([f"{', '.join(counts)}.", *relearned, *self.notes])
