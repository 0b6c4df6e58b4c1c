"""A posterior's DataTree, as the netCDF groups that ArviZ reads.

netCDF cannot hold every label or attribute, so the groups get the nearest thing that it can, and the exact ones go with
the rest of the fit.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

type Outline = dict[str, dict[str, Any]]
"""For each group: its attributes, coordinates and variables, with None for the values that are in the netCDF groups."""


def outline(tree: xr.DataTree, *, in_groups: bool) -> Outline:
    groups = {}
    for path, node in tree.subtree_with_keys:
        group = node.to_dataset(inherit=False)
        indexes = {dim: group.indexes[dim] for dim in group.dims if dim in group.indexes}
        levels = {name for index in indexes.values() if isinstance(index, pd.MultiIndex) for name in index.names}
        variables = {
            name: (variable.dims, None if in_groups and _plain(name, group) else variable.values, variable.attrs)
            for name, variable in group.variables.items()
            if name not in indexes and name not in levels
        }
        groups[path] = {"attrs": group.attrs, "indexes": indexes, "coords": list(group.coords), "variables": variables}
    return groups


def rebuilt(groups: Outline, path: Path) -> xr.DataTree:
    datasets = {}
    for name, group in groups.items():
        variables = dict(group["variables"])
        if missing := [key for key, (_, values, _) in variables.items() if values is None]:
            with xr.open_dataset(path, engine="h5netcdf", group=None if name == "." else name) as stored:
                variables |= {key: (variables[key][0], stored[key].values, variables[key][2]) for key in missing}
        dataset = xr.Dataset(variables, attrs=group["attrs"])
        for dim, index in group["indexes"].items():
            several = isinstance(index, pd.MultiIndex)
            dataset = dataset.assign_coords(
                xr.Coordinates.from_pandas_multiindex(index, dim) if several else {dim: index.rename(dim)}
            )
        datasets[name] = dataset.set_coords(group["coords"])
    return xr.DataTree.from_dict(datasets)


def write(tree: xr.DataTree, image: io.BytesIO) -> None:
    datasets = {}
    for name, node in tree.subtree_with_keys:
        group = node.to_dataset(inherit=False)
        variables = {
            key: xr.Variable(variable.dims, variable.values, _attributes(variable.attrs), _checked(variable))
            for key, variable in group.variables.items()
            if _plain(key, group)
        }
        labels = {dim: _labels(group.indexes[dim]) for dim in group.dims if dim in group.indexes}
        datasets[name] = xr.Dataset(variables, labels, _attributes(group.attrs))
    xr.DataTree.from_dict(datasets).to_netcdf(image, engine="h5netcdf")


def _plain(name: Any, group: xr.Dataset) -> bool:
    return name in group.data_vars and isinstance(name, str) and "/" not in name and group[name].dtype.kind in "biuf"


def _checked(variable: xr.Variable) -> dict[str, Any]:
    return {"fletcher32": True} if variable.ndim and variable.size else {}


def _labels(index: pd.Index) -> Any:
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufMm":
        return index.to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_convert(None).to_numpy()
    return np.array([_text(label) for label in index], dtype=object)


def _text(value: Any) -> str:
    return str(value).replace("\0", " ").encode(errors="replace").decode()


def _attributes(attrs: dict[Any, Any]) -> dict[str, Any]:
    numbers = int | float | np.number
    return {
        str(key): value if isinstance(value, numbers) and not isinstance(value, bool) else _text(value)
        for key, value in attrs.items()
        if value is not None
    }
