"""The draws as the DataTree that ArviZ reads, in the user's units and under the user's labels."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd
import xarray as xr

from bayesreg import __version__
from bayesreg.fitting.result import Fit
from bayesreg.inputs.encoding import Encoder
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.target import Target
from bayesreg.posterior.trace import STATISTICS, STEPS, Tally, Trace
from bayesreg.terms import Array

SAMPLE = ("chain", "draw")


def flat_labels(labels: pd.Index) -> pd.Index:
    """Labels that netCDF can hold and ArviZ can select by: distinct, and plain numbers, times or text."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels.astype(object)), tupleize_cols=False).infer_objects()
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
        labels = labels.tz_convert(None)
    if (values := labels.to_numpy()).dtype.kind in "iufMm" and labels.is_unique and not labels.hasnans:
        return pd.Index(values, name="row")
    texts = (str(label).replace("\0", " ").encode(errors="replace").decode() for label in labels)
    return pd.Index(_numbered(list(texts)), dtype=object, name="row")


def _numbered(texts: list[str]) -> list[str]:
    """A repeated "a" becomes "a (2)", "a (3)" and so on, passing over any that is itself among the texts."""
    taken, last, distinct = set(texts), dict[str, int](), []
    for text in texts:
        if text not in last:
            last[text], name = 1, text
        else:
            last[text] = next(number for number in count(last[text] + 1) if f"{text} ({number})" not in taken)
            name = f"{text} ({last[text]})"
        distinct.append(name)
    return distinct


def dimensions(parameters: Parameters, fit: Fit, encoder: Encoder) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
    """The dimension of each variable that is a vector, and the labels along each."""
    dims, coords = {}, dict[str, Sequence[str]]()
    for variable in parameters.variables:
        if variable.inputs:
            dims[variable.name] = "input" if variable.inputs == tuple(encoder.names) else f"{variable.name}_input"
            coords[dims[variable.name]] = list(variable.inputs)
    if parameters.root.size:
        dims["rises"], coords["ramp"] = "ramp", _ramp_names(fit, encoder)
    return dims, coords


def _ramp_names(fit: Fit, encoder: Encoder) -> list[str]:
    level = fit.model.level
    assert level
    inputs = [encoder.names[owner] for owner in encoder.owners]
    names = [*(level.source.covariates(fit.problem.X[:1])[1] if level.source else inputs), "height"]
    owners = pd.Series([names[covariate] for covariate in level.covariate])
    return [f"{name} {count + 1}" for name, count in zip(owners, owners.groupby(owners).cumcount(), strict=True)]


def tree_of(
    trace: Trace, target: Target, tally: Tally, encoder: Encoder, rows: Array, y: pd.Series, stretch: int
) -> xr.DataTree:
    """``y`` has the user's values under their labels, and ``rows`` are the target's rows that stand for them."""
    (chains, draws), problem = trace.count.shape, target.fit.problem
    every = {"chain": np.arange(chains), "draw": np.arange(draws)}
    labelled = {"row": flat_labels(y.index)}
    kept = {"chain": every["chain"], "draw": every["draw"][stretch - 1 :: stretch], **labelled}
    dims, coords = dimensions(target.parameters, target.fit, encoder)
    if tally.plane:
        dims["coef"], coords["column"] = "column", tally.plane.names
    values = {
        name: ((*SAMPLE, dims[name]) if name in dims else SAMPLE, value)
        for name, value in (target.parameters.named(trace.x) | trace.derived).items()
    }
    link, per_row = trace.f[..., rows] + problem.offset, (*SAMPLE, "row")
    columns = {"f": problem.in_units(link), "outlier_proba": trace.proba[..., rows]}
    columns |= {} if np.array_equal(columns["f"], link) else {"f_link": link}
    columns |= {name: column[..., rows] for name, column in trace.along.items()}
    groups = {
        "posterior": xr.Dataset(values or {"n_outliers": (SAMPLE, trace.count)}, every | coords),
        "sample_stats": xr.Dataset(_statistics(trace), every),
        "outliers": xr.Dataset({"n_outliers": (SAMPLE, trace.count)}, every),
        "rows": xr.Dataset({name: (per_row, column) for name, column in columns.items()}, kept),
        "log_likelihood": xr.Dataset({"y": (per_row, trace.log_likelihood[..., rows])}, kept),
        "posterior_predictive": xr.Dataset({"y": (per_row, trace.replicate[..., rows])}, kept),
        "observed_data": xr.Dataset({"y": ("row", y.to_numpy())}, labelled),
    }
    if target.springs:
        link = trace.f[..., target.size :] + problem.offset
        heights = {"f": link} if problem.response.name == "identity" else {"f": problem.in_units(link), "f_link": link}
        at_springs = {name: ((*SAMPLE, "example"), column) for name, column in heights.items()}
        examples = {"chain": kept["chain"], "draw": kept["draw"], "example": np.arange(len(target.springs.y))}
        groups["negative_examples"] = xr.Dataset(at_springs, examples)
    for group in groups.values():
        group.attrs.update(inference_library="bayesreg", inference_library_version=__version__)
    return xr.DataTree.from_dict(groups)


def aligned(tree: xr.DataTree) -> xr.DataTree:
    """With ``posterior`` and ``sample_stats`` at the draws of ``log_likelihood``, and whole in groups named ``all_…``.

    ArviZ takes its groups to share their draws: `loo` divides the posterior's ESS by the log likelihood's length.
    """
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    kept = groups["log_likelihood"]["draw"].values
    if len(kept) == groups["posterior"].sizes["draw"]:
        return tree
    for name in ("posterior", "sample_stats"):
        groups[f"all_{name}"], groups[name] = groups[name], groups[name].sel(draw=kept)
    # Each draw answers for its stretch, so that thinning hides no divergence.
    diverged = np.logical_or.reduceat(groups["all_sample_stats"]["diverging"].values, np.r_[0, kept[:-1] + 1], axis=1)
    groups["sample_stats"]["diverging"] = (SAMPLE, diverged)
    return xr.DataTree.from_dict(groups)


def _statistics(trace: Trace) -> dict[str, tuple[tuple[str, str], Array]]:
    """Those of the step on the curve's parameters; then, with a prefix, the others'. A divergence of any counts."""
    found: dict[str, Array] = {}
    for step, name in enumerate(STEPS):
        if trace.statistics[:, :, step].any():
            prefix, columns = f"{name}_" * bool(step), np.moveaxis(trace.statistics[:, :, step], -1, 0)
            found |= {prefix + own: column for own, column in zip(STATISTICS, columns, strict=True)}
    found["diverging"] = trace.statistics[..., 0].any(axis=-1)
    return {name: (SAMPLE, column) for name, column in found.items()}
