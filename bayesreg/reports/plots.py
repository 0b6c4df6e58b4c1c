"""The report's pictures. Each function draws on ``ax``, or on a new figure, and returns the axes.

``key=False`` leaves out the legend and the colour bar, for a panel among others.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from bayesreg.model.response import Response
from bayesreg.reports import marks
from bayesreg.reports.assessment import Assessment
from bayesreg.reports.axes import bend, named
from bayesreg.reports.marks import (
    WIDE_REACH,
    add_key,
    draw_curve,
    draw_measurements,
    draw_rows,
    finished,
    label_axis,
    limits,
    new_axes,
    plain,
    spread_out,
)
from bayesreg.reports.scales import Scale
from bayesreg.reports.series_plots import plot_family, plot_season, plot_series
from bayesreg.reports.sketch import Curve, Surface
from bayesreg.reports.wording import shortened
from bayesreg.terms import Array

__all__ = [
    "plot_curve",
    "plot_effect",
    "plot_family",
    "plot_observed",
    "plot_outlier_count",
    "plot_overview",
    "plot_probabilities",
    "plot_residuals",
    "plot_season",
    "plot_series",
    "plot_surface",
]

RANKED = 10  # levels; more cannot all be named in a panel, and only an order by effect makes them legible
LATITUDE = re.compile(r"(?<![a-z])(?:lat|latitude|northing)(?![a-z])", re.IGNORECASE)
HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#ffffff", "#e2f1e4", "#9fcfdf"])  # pale, under dark marks


def plot_overview(report: Assessment, ax: Axes | None = None) -> Axes:
    """The picture that suits the report best."""
    plots: dict[str, Callable[[Assessment, Axes | None], Axes]] = {
        "probabilities": plot_probabilities,
        "curve": plot_curve,
        "family": plot_family,
        "series": plot_series,
        "surface": plot_surface,
        "observed": plot_observed,
    }
    return plots[report.view](report, ax)


def plot_curve(
    report: Assessment, ax: Axes | None = None, *, window: tuple[float, float] | None = None, key: bool = True
) -> Axes:
    """For one input: the curve, both bands and the rows. ``window`` limits x, with dates as matplotlib's numbers."""
    if len(report.scales) != 1 or not report.sketch.curves:
        raise ValueError("plot_curve needs a curve over one input; for several, use plot_effect or plot_observed.")
    found, scale, curve = report.findings, report.scales[0], report.sketch.curves[0]
    ax = new_axes(ax, found.response)
    x, y = spread_out(scale), np.asarray(found.y, dtype=float)
    if window is not None:
        y = np.where((x >= window[0]) & (x <= window[1]), y, np.nan)
        part = slice(max(np.searchsorted(curve.at, window[0]) - 1, 0), np.searchsorted(curve.at, window[1]) + 1)
        curve = Curve(*(None if values is None else values[part] for values in vars(curve).values()))  # type: ignore[arg-type]
        ax.set_xlim(window)
    draw_curve(ax, curve, scale, found.prob, crowded=bool(np.isfinite(y).sum() > 3 * marks.MANY))
    # In a gap of the data the bands may be vast; only their width at the rows has to fit.
    bands = [None if band is None else band[np.isfinite(y)] for band in (found.lower, found.upper)]
    forbidden = _draw_negatives(ax, report, 0)
    reach = marks.REACH if window is None else WIDE_REACH
    span = limits(
        marks.unrestored(report, y),
        report.flagged | ~report.used,
        curve.mean,
        forbidden,
        *bands,
        reach=reach,
        axis=ax.yaxis,
    )
    if found.sigma is not None and np.isfinite(y).sum() <= marks.MANY:
        ax.vlines(x, y - found.sigma, y + found.sigma, colors=marks.ERROR_BAR, lw=0.8, label="Error bar", zorder=1.5)
    draw_measurements(ax, report, x, y, span, small=not key)
    return finished(ax, scale, found.y_name, key, response=found.response)


def plot_surface(report: Assessment, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """For two inputs: the fitted surface as a map, with the rows on it."""
    surface, negatives = report.sketch.surface, report.findings.negatives
    if surface is None:
        raise ValueError("plot_surface needs a model with two inputs; use plot_curve, plot_effect or plot_observed.")
    ax, (first, second) = new_axes(ax), (0, 1)
    if LATITUDE.search(report.scales[0].name):  # north is up, whichever column comes first
        first, second, surface = 1, 0, Surface(surface.up, surface.across, surface.mean.T)
    across, up = report.scales[first], report.scales[second]
    if "category" in (across.kind, up.kind) or min(surface.mean.shape) < 2 or not np.ptp(surface.mean):
        heights = ax.pcolormesh(surface.across, surface.up, surface.mean, cmap=HEIGHTS, rasterized=True)
    else:
        heights = ax.contourf(surface.across, surface.up, surface.mean, 12, cmap=HEIGHTS)  # type: ignore[assignment]
        lines = ax.contour(heights, colors=marks.CURVE, linewidths=0.4, linestyles="solid")
        ax.clabel(lines, list(lines.levels)[::2], fontsize="x-small")
    bend(ax.xaxis, across.bend)
    bend(ax.yaxis, up.bend)
    x, y = spread_out(across), spread_out(up, seed=1)
    ax.set_xlim(limits(x, ~report.used, surface.across, axis=ax.xaxis))
    forbidden = None
    if negatives is not None:
        forbidden = _negative_positions(report, second)
        places = _negative_positions(report, first)
        ax.scatter(places, forbidden, c="black", marker="x", label="Negative example", zorder=4)
    span = limits(y, ~report.used, surface.up, forbidden, axis=ax.yaxis)
    draw_rows(ax, report, x, y, span, bounds=False)
    label_axis(ax.yaxis, up)
    if key:
        label = f"Fitted {plain(report.findings.y_name)}"
        ax.figure.colorbar(heights, ax=ax, label=label, location="bottom", fraction=0.04, aspect=45)
    return finished(ax, across, None, key)


def plot_observed(report: Assessment, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """Each row's observed value against its fitted one. Good rows lie along the diagonal."""
    ax, found = new_axes(ax, report.findings.response), report.findings
    bend(ax.xaxis, found.response)
    fitted, y = _measurements(report)
    known = fitted[np.isfinite(fitted + y)]
    ends = np.array([known.min(), known.max()] if len(known) else [])
    ax.plot(ends, ends, color=marks.CURVE, linewidth=1.2, label="Observed equals fitted", zorder=3)
    draw_measurements(ax, report, fitted, y, limits(y, report.flagged, ends, axis=ax.yaxis), small=not key)
    ax.set_xlim(limits(fitted, ~report.used, axis=ax.xaxis))
    ax.set_xlabel(named(f"Fitted {plain(found.y_name)}", found.response))
    return finished(ax, None, f"Observed {found.y_name}", key, response=found.response)


def plot_effect(report: Assessment, name: str | int, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """The curve along one input, given by name or position, with the others averaged or at typical values.

    Each row is drawn as far from this curve as it lies from its own fitted value.
    """
    names = [scale.name for scale in report.scales]
    position = names.index(str(name)) if name in names else name
    if not isinstance(position, int | np.integer) or not 0 <= position < len(names):
        raise ValueError(f"There is no input {name!r}; the inputs are {', '.join(names)}.")
    if position not in report.sketch.curves:
        raise ValueError("This report's model has no curve to draw along its inputs; use plot_observed.")
    response = report.findings.response or Response()
    ax, scale, curve = new_axes(ax, response), report.scales[position], report.sketch.curves[position]
    fitted, y = _measurements(report)
    with np.errstate(invalid="ignore"):
        heights = np.interp(scale.positions, curve.at, response.forward(curve.mean))
        heights += response.forward(y) - response.forward(fitted)
    y = np.where(np.isfinite(heights) | np.isnan(scale.positions), response.inverse(heights), y)
    if scale.kind == "category":
        y[~np.isin(scale.positions, curve.at)] = np.nan
        if len(curve.at) > RANKED:
            scale, curve = _ranked(scale, curve)
    draw_curve(ax, replace(curve, observation_band=None), scale, report.findings.prob)
    # Where the rows are sparse the band may be vast; only its narrower half has to fit.
    band = None if curve.band is None else curve.band[np.argsort(np.ptp(curve.band, axis=1))[: len(curve.at) // 2 + 1]]
    span = limits(y, report.flagged, curve.mean, band, reach=marks.REACH if key else 0.5, axis=ax.yaxis)
    draw_rows(ax, report, spread_out(scale), y, span, small=not key, values=key)
    return finished(ax, scale, report.findings.y_name, key, response=response)


def plot_residuals(report: Assessment, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """How far each row lies from the curve, along the input that orders the rows, or else in their own order."""
    ax, found = new_axes(ax), report.findings
    fitted, y = _measurements(report)
    ax.axhline(0, color=marks.CURVE, linewidth=1, zorder=3)
    span = limits(y - fitted, report.flagged, reach=WIDE_REACH)
    draw_rows(ax, report, _along(report, ax), y - fitted, span, small=not key)
    return finished(ax, report.lineup.axis, f"{shortened(found.y_name, 24)} minus fitted", key)


def plot_probabilities(report: Assessment, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """Each row's probability of being an outlier."""
    ax = new_axes(ax)
    draw_rows(ax, report, _along(report, ax), report.findings.outlier_proba, (-0.04, 1.04), small=not key, bounds=False)
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if key:
        add_key(ax, colour_bar=False)
    return finished(ax, report.lineup.axis, "Probability of being an outlier", False, ticks=8)


def plot_outlier_count(report: Assessment, ax: Axes | None = None) -> Axes:
    """For a posterior: how probable each number of outliers is."""
    if report.findings.outlier_counts is None:
        raise ValueError("plot_outlier_count needs the report of a posterior: model.sample().report().")
    ax, counts = new_axes(ax), np.ravel(report.findings.outlier_counts)
    width = 1 + np.ptp(counts) // 60
    edges = np.arange(counts.min() - width, counts.max() + 2 * width + 1, width) - 0.5
    ax.hist(counts, list(edges), weights=np.full(len(counts), 1 / len(counts)), color=marks.CURVE, rwidth=0.85)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set(xlim=(max(edges[0], -0.5), edges[-1]), xlabel="Number of outliers", ylabel="Probability")
    return ax


def _ranked(scale: Scale, curve: Curve) -> tuple[Scale, Curve]:
    """A category's levels from the lowest effect to the highest."""
    assert scale.levels is not None
    order = np.argsort(curve.mean, kind="stable")
    levels = scale.levels.take(curve.at[order].astype(int))
    scale, band = replace(scale, levels=levels), None if curve.band is None else curve.band[order]
    return replace(scale, positions=scale.locate(scale.column)), Curve(
        np.arange(len(order), dtype=float), curve.mean[order], band, None
    )


def _measurements(report: Assessment) -> tuple[Array, Array]:
    if report.findings.residual is None:
        raise ValueError("This report has no observed and fitted measurements to draw; use plot_probabilities.")
    return np.asarray(report.findings.fitted, dtype=float), np.asarray(report.findings.y, dtype=float)


def _along(report: Assessment, ax: Axes) -> Array:
    if report.lineup.axis is not None:
        return report.lineup.axis.positions
    ax.set_xlabel(f"{report.findings.noun.capitalize()}s, in the order given")
    return np.arange(len(report.used), dtype=float)


def _negative_positions(report: Assessment, position: int) -> Array:
    assert report.findings.negatives is not None
    return report.scales[position].locate(report.findings.negatives.inputs.iloc[:, position])


def _draw_negatives(ax: Axes, report: Assessment, position: int) -> Array | None:
    """Draw each negative example with its margin, and return the heights that they reach."""
    negatives = report.findings.negatives
    if negatives is None:
        return None
    x, y = _negative_positions(report, position), np.asarray(negatives.y)
    margin, overruled = np.broadcast_to(negatives.margin, y.shape), np.asarray(negatives.overruled, dtype=bool)
    kinds = [(~overruled, "x", "solid", "Negative example"), (overruled, "s", "dotted", "Negative example, overruled")]
    for chosen, marker, line, label in kinds:
        if chosen.any():
            image = bool(chosen.sum() > marks.MANY)
            style = {"color": "black", "zorder": 4, "rasterized": image}
            ax.vlines(x[chosen], (y - margin)[chosen], (y + margin)[chosen], linewidth=0.8, linestyles=line, **style)  # type: ignore[arg-type]
            ax.plot(x[chosen], y[chosen], marker, markerfacecolor="white", markersize=6, label=label, **style)  # type: ignore[arg-type]
    return np.concatenate([y - margin, y + margin])
