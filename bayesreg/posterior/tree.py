"""The draws as the DataTree that ArviZ reads, in the user's units and under the user's labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayesreg import __version__
from bayesreg.fitting.level import NoiseLevel
from bayesreg.inputs.encoding import Encoder
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.sampling import STATISTICS, Trace
from bayesreg.posterior.target import Target
from bayesreg.terms import Array

SAMPLE = ("chain", "draw")


def flat_labels(labels: pd.Index) -> pd.Index:
    """Labels that can be one coordinate."""
    return (labels.map(str) if isinstance(labels, pd.MultiIndex) else labels).rename("row")


def dimensions(parameters: Parameters, encoder: Encoder) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
    """The dimension of each variable that is a vector, and the labels along each."""
    dims, coords = {}, dict[str, Sequence[str]]()
    for variable in parameters.variables:
        if variable.inputs:
            dims[variable.name] = "input" if variable.inputs == tuple(encoder.names) else f"{variable.name}_input"
            coords[dims[variable.name]] = list(variable.inputs)
    if level := parameters.fitted.level:
        dims["rises"], coords["ramp"] = "ramp", _ramp_names(level, encoder)
    return dims, coords


def _ramp_names(level: NoiseLevel, encoder: Encoder) -> list[str]:
    names = [*(encoder.names[owner] for owner in encoder.owners), "height"]
    owners = pd.Series([names[covariate] for covariate in level.covariate])
    return [f"{name} {count + 1}" for name, count in zip(owners, owners.groupby(owners).cumcount(), strict=True)]


def tree_of(trace: Trace, target: Target, encoder: Encoder, rows: Array, labels: pd.Index, stretch: int) -> xr.DataTree:
    """``rows`` are the target's rows in the user's order, and ``labels`` their labels."""
    (chains, draws), problem = trace.count.shape, target.fit.problem
    every = {"chain": np.arange(chains), "draw": np.arange(draws)}
    labelled = {"row": flat_labels(labels)}
    kept = {"chain": every["chain"], "draw": every["draw"][stretch - 1 :: stretch], **labelled}
    dims, coords = dimensions(target.parameters, encoder)
    values = {
        name: ((*SAMPLE, dims[name]) if name in dims else SAMPLE, value)
        for name, value in target.parameters.named(trace.x).items()
    }
    f, per_row = trace.f[..., rows] + problem.offset, (*SAMPLE, "row")
    replicate = f + trace.replicate[..., rows].astype(float) * problem.spread
    groups = {
        "posterior": xr.Dataset(values or {"n_outliers": (SAMPLE, trace.count)}, every | coords),
        "sample_stats": xr.Dataset(_statistics(trace), every),
        "outliers": xr.Dataset({"n_outliers": (SAMPLE, trace.count)}, every),
        "rows": xr.Dataset({"f": (per_row, f), "outlier_proba": (per_row, trace.proba[..., rows])}, kept),
        "log_likelihood": xr.Dataset({"y": (per_row, trace.log_likelihood[..., rows])}, kept),
        "posterior_predictive": xr.Dataset({"y": (per_row, replicate)}, kept),
        "observed_data": xr.Dataset({"y": ("row", problem.y[rows] + problem.offset)}, labelled),
    }
    if target.springs:
        at_springs = ((*SAMPLE, "example"), trace.f[..., target.size :] + problem.offset)
        examples = {"chain": kept["chain"], "draw": kept["draw"], "example": np.arange(len(target.springs.y))}
        groups["negative_examples"] = xr.Dataset({"f": at_springs}, examples)
    for group in groups.values():
        group.attrs.update(inference_library="bayesreg", inference_library_version=__version__)
    return xr.DataTree.from_dict(groups)


def _statistics(trace: Trace) -> dict[str, tuple[tuple[str, str], Array]]:
    """Those of the step on the curve's parameters; then, by other names, the noise's. A divergence of either counts."""
    found: dict[str, Array] = {}
    for step, prefix in enumerate(("", "noise_")):
        if trace.statistics[:, :, step].any():
            columns = np.moveaxis(trace.statistics[:, :, step], -1, 0)
            found |= {prefix + name: column for name, column in zip(STATISTICS, columns, strict=True)}
    found.pop("noise_diverging", None)
    found["diverging"] = trace.statistics[..., 0].any(axis=-1)
    return {name: (SAMPLE, column) for name, column in found.items()}
