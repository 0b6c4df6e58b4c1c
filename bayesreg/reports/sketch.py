"""The model's curve, evaluated wherever the pictures need it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesreg.inputs.encoding import MAX_LEVELS
from bayesreg.reports.findings import Cycle, Findings
from bayesreg.reports.scales import Scale
from bayesreg.terms import Array

CURVE_POINTS = 400  # evenly spaced, to bridge gaps in the data
CURVE_ROWS = 12_000  # the rows' own positions are added, up to ten a pixel, so that a short season is not aliased
EFFECT_POINTS = 120
SURFACE_POINTS = 48
FAMILY = 8  # levels that can each have a curve in one picture
MAX_AVERAGED = 30  # inputs; an average costs a hundred times as much as a curve at typical values
MAX_EFFECTS = 100  # inputs; past this, the effects cost more than the fit and nobody reads them


@dataclass(frozen=True)
class Curve:
    """The fit along one input, with the others averaged or at typical values."""

    at: Array
    mean: Array
    band: Array | None
    observation_band: Array | None


@dataclass(frozen=True)
class Surface:
    across: Array
    up: Array
    mean: Array
    """With shape (up, across)."""


@dataclass(frozen=True)
class Sketch:
    curves: dict[int, Curve] = field(default_factory=dict)
    """By the input's position."""
    surface: Surface | None = None
    family: dict[float, Curve] = field(default_factory=dict)
    """For one ordered input and one category: the curve of each level, by its code."""
    cycles: Sequence[Cycle] = ()
    averaged: bool = False
    """Whether the curves average over the other inputs."""


def sketch(findings: Findings, scales: Sequence[Scale], windows: Sequence[tuple[float, float]] = ()) -> Sketch:
    """Evaluate the curve along each input. A single input is drawn more finely inside these ``windows``."""
    if findings.residual is None or not 0 < len(scales) <= MAX_EFFECTS:
        return Sketch()
    assert findings.fitted is not None
    known = np.isfinite(findings.fitted)
    own = [np.flatnonzero(known & np.isfinite(scale.positions)) for scale in scales]
    if not all(map(len, own)):
        return Sketch()
    if findings.predict is None:
        return Sketch({0: through_rows(findings, scales[0], own[0])} if len(scales) == 1 else {})

    def spanning(points: int) -> list[Array]:
        pairs = zip(scales, own, strict=True)
        return [scale.grid(rows, MAX_LEVELS if scale.kind == "category" else points) for scale, rows in pairs]

    grids, cycles = spanning(EFFECT_POINTS), findings.seasons() if findings.seasons else ()
    if len(scales) == 1 and scales[0].kind != "category":
        grids = [_fine_grid(scales[0], own[0], findings, windows, bool(cycles))]
    typical = np.array([scale.typical(rows) for scale, rows in zip(scales, own, strict=True)])
    blocks = [np.tile(typical, (len(grid), 1)) for grid in grids]
    for position, (block, grid) in enumerate(zip(blocks, grids, strict=True)):
        block[:, position] = grid
    kinds, codes = [scale.kind == "category" for scale in scales], np.zeros(0)
    if len(scales) == 2 and sum(kinds) == 1 and len(grids[kinds.index(True)]) <= FAMILY:
        codes, ordered = grids[kinds.index(True)], kinds.index(False)
        for code in codes:  # a level's curve spans its own rows, as drugs are given at doses of their own
            rows = own[ordered][scales[1 - ordered].positions[own[ordered]] == code]
            grid = scales[ordered].grid(rows if len(rows) else own[ordered], EFFECT_POINTS)
            blocks.append(np.where(kinds, code, grid[:, None]))
    if len(scales) == 2:
        across, up = spanning(SURFACE_POINTS)
        blocks.append(np.column_stack([mesh.ravel() for mesh in np.meshgrid(across, up)]))

    columns = [scale.values(positions) for scale, positions in zip(scales, np.vstack(blocks).T, strict=True)]
    results = findings.predict(pd.concat(columns, axis=1).set_axis(findings.inputs.columns, axis=1))
    ends = np.cumsum([len(block) for block in blocks])[:-1]
    means = np.split(np.asarray(results[0]), ends)
    bands, outer = ([None] * len(blocks) if band is None else np.split(np.asarray(band), ends) for band in results[1:])
    curves = {i: Curve(grid, means[i], bands[i], outer[i]) for i, grid in enumerate(grids)}
    family = {
        float(code): Curve(blocks[i][:, ordered], means[i], bands[i], outer[i])
        for i, code in enumerate(codes, len(grids))
    }
    surface = Surface(across, up, means[-1].reshape(len(up), -1)) if len(scales) == 2 else None
    averaged = findings.effect is not None and 1 < len(scales) <= MAX_AVERAGED
    for position, curve in curves.items() if averaged and findings.effect else ():
        if np.ptp(curve.mean) > 0:
            found = findings.effect(position, scales[position].values(curve.at))  # type: ignore[misc]
            curves[position] = Curve(curve.at, found["value"].to_numpy(), found[["lower", "upper"]].to_numpy(), None)
    return Sketch(curves, surface, family, cycles, averaged)


def _thinned(values: Array, limit: int) -> Array:
    return values[np.linspace(0, len(values) - 1, min(len(values), limit)).round().astype(int)]


def _fine_grid(
    scale: Scale, rows: Array, findings: Findings, windows: Sequence[tuple[float, float]], seasonal: bool
) -> Array:
    """Between evenly spaced rows a season says nothing, so a ``seasonal`` curve is drawn through them."""
    seen = np.unique(scale.positions[rows])
    parts = [scale.grid(rows, CURVE_POINTS), _thinned(seen, CURVE_ROWS)]
    parts += [np.linspace(low, high, CURVE_POINTS) for low, high in windows]
    if findings.negatives is not None:
        marks = scale.locate(findings.negatives.inputs.iloc[:, 0])
        parts.append(np.linspace(np.nanmin([*marks, seen[0]]), np.nanmax([*marks, seen[-1]]), CURVE_POINTS))
    grid, gaps = np.concatenate(parts), np.diff(seen)
    if seasonal and len(gaps) and np.quantile(gaps, 0.5) < 1.15 * gaps.min():
        nearest = seen[np.searchsorted(seen[:-1] + gaps / 2, grid)]
        grid = np.where(np.abs(nearest - grid) < gaps.min(), nearest, grid)
    return np.unique(grid)


def through_rows(findings: Findings, scale: Scale, rows: Array) -> Curve:
    """The line through these rows' fitted values."""
    assert findings.fitted is not None
    rows = _thinned(rows[np.unique(scale.positions[rows], return_index=True)[1]], CURVE_ROWS)
    lower, upper = findings.lower, findings.upper
    band = None if lower is None or upper is None else np.column_stack([lower[rows], upper[rows]])
    return Curve(scale.positions[rows], findings.fitted[rows], None, band)
