"""Which column of a file plays which part, and the record of that in a saved fit."""

import json
from argparse import Namespace
from collections.abc import Collection, Hashable
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import pandas as pd

from bayesreg.inputs import cells
from bayesreg.inputs.choice import choose_inputs, choose_label, named_inputs
from bayesreg.inputs.encoding import Encoder, refuse_cells
from bayesreg.inputs.files import Sheet, read_file
from bayesreg.inputs.numbers import TEXT
from bayesreg.inputs.table import read_sigma

GROUP = "bayesreg_columns"
POSITION = "position in the file"
"""The input of a file that has no other."""
CENSORED = "side of the limit in y"
"""A column that a frame has only if y has cells such as <0.1: -1 below the limit, +1 above it, and 0 if measured."""
VERDICTS = dict.fromkeys(["bad", "true", "yes", "1", "1.0"], 1.0) | dict.fromkeys(
    ["good", "ok", "false", "no", "0", "0.0"], 0.0
)


@dataclass(frozen=True)
class Roles:
    """Names of columns. Its fields are part of the format of saved fits."""

    y: str
    x: list[str]
    sigma: str | None = None
    by: str | None = None
    label: str | None = None
    known: str | None = None

    def columns(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The arguments of `fit_groups` and `GroupFits` that name this frame's columns."""
        return {"y": self.y, "x": self.x, "by": self.by, **self._optional(frame)}

    def arguments(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The frame as the arguments of one regressor's ``fit``, ``update`` or ``report``."""
        optional = {role: frame[name] for role, name in self._optional(frame).items()}
        return {"X": frame[self.x], "y": frame[self.y], **optional}

    def _optional(self, frame: pd.DataFrame) -> dict[str, Any]:
        columns = {"sigma": self.sigma, "censored": CENSORED, "known": self.known}
        return {role: name for role, name in columns.items() if name in frame}

    def write(self, image: BytesIO) -> None:
        """Add to the contents of a saved fit, so that `score` needs no options."""
        with h5netcdf.File(image, "r+") as file:
            file.create_group(GROUP).attrs["roles"] = json.dumps(asdict(self))

    @classmethod
    def saved(cls, path: Path, table: Any) -> "Roles":
        """As recorded in the file or, for a fit that was saved from Python, as its training table shows."""
        with h5netcdf.File(path, "r", phony_dims="access") as file:
            recorded = json.loads(file.groups[GROUP].attrs["roles"]) if GROUP in file.groups else {}
        others = {role: recorded.get(role) for role in ("sigma", "by", "label")}
        return cls(table.y_name, list(table.encoder.names), **others)


def training_rows(options: Namespace) -> tuple[Sheet, Roles, pd.DataFrame, list[str]]:
    """The file, its columns' parts, those columns as values, and what was chosen on the user's behalf."""
    named = [options.y, options.sigma, options.by, options.label, options.known]
    sheet = _open(options, [*named, *(options.x or [])])
    y, sigma, by, label, known = (name and sheet.find(name) for name in named)
    typed = [part for name in options.x or [] for part in ([name] if sheet.matches(name) else name.split(","))]
    x = list(dict.fromkeys(map(sheet.find, typed)))
    parts = {"--y": [y], "--x": x, "--sigma": [sigma], "--by": [by], "--known": [known]}
    for name in filter(None, (y, sigma, by, known)):
        if len(uses := [option for option, names in parts.items() if name in names]) > 1:
            raise ValueError(f"The column {name!r} cannot be both {uses[0]} and {uses[1]}.")
    response, notes = _response(sheet, y, y), []
    if (observed := response[y]).isna().all():
        raise ValueError(f"The column {y!r} is blank in every row.")
    taken, compact = [y, sigma, by, label, known], options.shape is None
    inputs = named_inputs(sheet, x, compact)
    if not x:
        choice = choose_inputs(sheet, observed, taken, compact)
        inputs = choice.inputs or {POSITION: _positions(sheet)}
        notes.append(f"Inputs, chosen because --x was not given: {', '.join(inputs)}.")
        for reason in dict.fromkeys(choice.left_out.values()):
            names = [name for name, own in choice.left_out.items() if own == reason]
            notes.append(f"Not an input, because {reason}: {', '.join(names)}.")
    roles = Roles(y, list(inputs), sigma, by, label or choose_label(sheet, [*taken, *inputs]), known)
    return sheet, roles, _frame(sheet, roles, roles, inputs | response), notes


def new_rows(options: Namespace, roles: Roles, encoder: Encoder) -> tuple[Sheet, pd.DataFrame]:
    """The file, and its columns as values under the fit's names and of the fit's kinds."""
    y, sigma, by = options.y or roles.y, options.sigma or roles.sigma, options.by or roles.by
    sheet = _open(options, [y, *roles.x, sigma, by])
    columns = _response(sheet, sheet.find(y), roles.y)
    for name, kind, levels in zip(encoder.names, encoder.kinds, encoder.levels, strict=True):
        columns[name] = _positions(sheet) if name == POSITION else sheet.values(sheet.find(name), kind)
        if levels:
            columns[name] = spelled_like(columns[name], levels).astype("category")
    label = options.label or (roles.label if roles.label and sheet.matches(roles.label) else None)
    found = Roles(y, roles.x, *(name and sheet.find(name) for name in (sigma, by, label)))
    return sheet, _frame(sheet, roles, found, columns)


def spelled_like(column: pd.Series, known: Collection[Hashable]) -> pd.Series:
    """A file's text as the fit's own names. A program writes the code 7 as 7.0 on a day when its column has a blank."""
    bare = {str(name).removesuffix(".0"): name for name in known}
    names = {code + end: name for code, name in bare.items() if code.isdecimal() for end in ("", ".0")}
    names |= {str(name): name for name in known}
    codes, distinct = pd.factorize(column)
    spelled = pd.Series([*(names.get(text, text) for text in distinct), None], dtype=object)
    return spelled.take(codes).set_axis(column.index)


def _open(options: Namespace, wanted: list[str | None]) -> Sheet:
    reading = {name: getattr(options, name) for name in ("sheet", "decimal", "dates", "encoding")}
    return read_file(options.file, [name for name in wanted if name], **reading)


def _response(sheet: Sheet, column: str, name: str) -> dict[str, pd.Series]:
    """The column as numbers, under this name, with the sides of its limits if it has any."""
    values, side = sheet.censored(column)
    return {name: values, CENSORED: side} if side.any() else {name: values}


def _verdicts(sheet: Sheet, column: str) -> pd.Series:
    """1 for a row that is known to be bad, 0 for one known to be good, and NaN for the others."""
    words = cells.words(sheet.data[column].astype(TEXT))
    verdicts = words.str.lower().map(VERDICTS).astype(float)
    problem = "is no verdict: write bad (or true, yes, 1), good (or false, no, 0), or leave it blank"
    refuse_cells(words.rename(column), (words.notna() & verdicts.isna()).to_numpy(), problem)
    return verdicts


def _positions(sheet: Sheet) -> pd.Series:
    return pd.Series(np.arange(1.0, len(sheet.data) + 1), sheet.data.index)


def _frame(sheet: Sheet, names: Roles, found: Roles, columns: dict[str, pd.Series]) -> pd.DataFrame:
    """The inputs and y with the other columns that were ``found``, under ``names``."""
    frame = pd.DataFrame(columns)
    if found.sigma:
        frame[names.sigma] = read_sigma(sheet.values(found.sigma, "number"), frame.index)
    if found.by:
        frame[names.by] = sheet.labels(found.by)
    if found.known:
        frame[names.known] = _verdicts(sheet, found.known)
    if found.label:
        labels = sheet.labels(found.label)
        frame.index = pd.Index(labels.fillna("row " + labels.index.to_series().astype(str)), name=found.label)
    return frame
