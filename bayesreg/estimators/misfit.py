"""Signs that the model does not fit, so that its flags and their promised error rate cannot be trusted."""

import numpy as np
import pandas as pd

from bayesreg.fitting.result import Fit
from bayesreg.fitting.tails import doubts_of
from bayesreg.inputs.table import Table
from bayesreg.noise import Faults
from bayesreg.terms import Array

MISFIT = "The model may not fit"
LEAST_FLAGS = 8
MOSTLY = 0.5  # of a level's or a weekday's rows flagged
MERGED, IN_DOUBT = 0.12, 0.055  # of the rows flagged, and of the verdicts that are expected to be wrong
CONTRAST = 5.0  # times the share that is flagged among the other rows


def misfits(fit: Fit, table: Table, proba: Array) -> list[str]:
    """A sentence for each sign. Runs and codes are left out: they line up by their nature."""
    noise = fit.model.noise
    if not isinstance(noise, Faults) or fit.sites is None:
        return []
    found = []
    if "eps" in noise.learned and noise.eps >= 0.9 * noise.priors()["eps"].upper:
        found.append(f"{MISFIT}: it takes nearly half the rows for faults, which is the most that it allows.")
    judged = table.used & (fit.problem.recording.code_shares(table.y) == 0 if fit.problem.recording else True)
    flagged = (proba > 0.5)[judged]
    if flagged.sum() < LEAST_FLAGS or (fit.events and fit.events.in_run.sum() > 0.5 * flagged.sum()):
        return found
    if not found and flagged.mean() > MERGED and doubts_of(proba[judged]).mean() > IN_DOUBT:
        found.append(
            f"{MISFIT}: it flags {flagged.mean():.0%} of the rows, and no gap parts them from the others. They may "
            "be real, as when y has a narrow peak beside a broad one. If so, add an input that tells the two apart."
        )
    for name, values in _groupings(table):
        codes, labels = pd.factorize(values[judged], use_na_sentinel=False)
        counts, sizes = np.bincount(codes, flagged), np.bincount(codes)
        others = (flagged.sum() - counts) / np.maximum(len(flagged) - sizes, 1)
        lined = (
            (counts >= max(LEAST_FLAGS, 0.25 * flagged.sum()))
            & (counts > MOSTLY * sizes)
            & (counts > CONTRAST * others * sizes)
        )
        if lined.any() and len(labels) > 1:
            at = int(np.argmax(counts * lined))
            found.append(
                f"{MISFIT}: {counts[at]:,.0f} of the {sizes[at]:,} rows whose {name} is {labels[at]} are flagged. "
                "If those rows are real, add an input that tells them apart, or mark a few as known to be good."
            )
    return found


def _groupings(table: Table) -> list[tuple[str, Array]]:
    found = [(table.y_name, table.y)]
    for position, (name, kind) in enumerate(zip(table.encoder.names, table.encoder.kinds, strict=True)):
        if kind in ("category", "boolean"):
            found.append((name, table.inputs[name].to_numpy()))
        elif kind == "date":
            days = table.X[:, np.searchsorted(table.encoder.owners, position)]
            found.append(("weekday", table.encoder.decode(position, np.nan_to_num(days)).day_name().to_numpy()))
    return found
