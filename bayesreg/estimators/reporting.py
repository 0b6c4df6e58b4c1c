"""What a regression adds to its findings beyond the curve: the faults' names, its time, its scale and its seasons."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesreg.estimators.components import group_of, time_of
from bayesreg.estimators.diagnosis import diagnosed
from bayesreg.estimators.effects import Effects
from bayesreg.estimators.facts import TECHNICAL
from bayesreg.estimators.misfit import MISFIT
from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table
from bayesreg.kernels import Additive, Smooth
from bayesreg.reports.events import Lineup
from bayesreg.reports.findings import Findings
from bayesreg.reports.flags import DOUBTFUL
from bayesreg.terms import Array


def explained(
    found: Findings, model: Effects, table: Table, scales: Callable[..., Array], holder: Fit, positions: Array | None
) -> Findings:
    """``scales`` gives the factor on the noise sd at some rows with their error bars. The table's rows lie at
    ``positions`` among those of the fit ``holder``, unless that has not seen them."""
    fit, proba = model.fit_, found.outlier_proba
    time, suspect, factors = time_of(fit.model.kernel, table.encoder), proba >= DOUBTFUL, np.ones(len(proba))
    kernel, group = fit.model.kernel, group_of(fit.model.kernel)
    # Whole numbers along which y changes smoothly, such as years, are drawn as numbers even if each has an offset.
    smooth = isinstance(kernel, Additive) and any(isinstance(p, Smooth) and group in p.names for p in kernel.blocks)
    found = replace(found, time=time, group=None if smooth else group)
    if suspect.any():
        factors[suspect] = scales(table.X[suspect], None if table.sigma is None else table.sigma[suspect])
    inputs = found.scales() if suspect.any() else []
    fault, restored = diagnosed(holder, table, proba, factors, Lineup.of(inputs, ~np.isnan(proba), time), positions)
    kept = copy.copy(model)  # which a later refit does not change
    return replace(
        found,
        fault=fault,
        restored=restored,
        censored=table.censored,
        known=table.known,
        response=fit.problem.response,
        effect=partial(kept._effect, prob=found.prob),
        seasons=kept._cycles,
        calibrated=not any(warning.startswith(MISFIT) for warning in found.warnings),
        facts=[fact for fact in found.facts if not TECHNICAL.match(fact[0])],
        details=[fact for fact in found.facts if TECHNICAL.match(fact[0])],
    )
