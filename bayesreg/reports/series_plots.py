"""Pictures of y along one input when there are others: along time, for each level of a category, and over a season."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from bayesreg.reports import marks
from bayesreg.reports.assessment import Assessment, CloseUp
from bayesreg.reports.events import LONG_PAUSE
from bayesreg.reports.marks import draw_curve, draw_measurements, finished, limits, new_axes, plain
from bayesreg.reports.scales import Scale
from bayesreg.reports.sketch import Curve, through_rows
from bayesreg.reports.wording import labels
from bayesreg.terms import Array

# Okabe and Ito's, without those that could be taken for a suspect row's.
LINES = ("#0072b2", "#009e73", "#cc79a7", "#000000", "#56b4e9", "#999933", "#332288", "#777777")
MOST_LINES = 300  # series; those with flagged rows are drawn first
FEW_PHASES = 31  # readings in a cycle, between which a season says nothing
CYCLE_TICKS = {"season (day)": "%H:%M", "season (week)": "%a", "season (year)": "%b"}


def plot_series(
    report: Assessment, ax: Axes | None = None, *, close_up: CloseUp | None = None, key: bool = True
) -> Axes:
    """y against time, however many other inputs there are, with a line through each series' fitted values."""
    found, lineup, scale = report.findings, report.lineup, report.timeline
    if scale is None or found.fitted is None:
        raise ValueError("plot_series needs an input that is time; use plot_curve, plot_effect or plot_observed.")
    ax, x, shown = new_axes(ax, found.response), scale.positions, lineup.series >= 0
    if close_up is not None:
        shown &= (x >= close_up.low) & (x <= close_up.high)
        if close_up.position is not None:
            shown &= lineup.series == lineup.series[close_up.position]
        ax.set_xlim(close_up.low, close_up.high)
    order = lineup.order[shown[lineup.order]]
    series = np.split(order, np.flatnonzero(np.diff(lineup.series[order])) + 1)
    if not lineup.in_turn:
        style = {"color": marks.CURVE, "markersize": 4, "zorder": 3, "rasterized": len(order) > marks.MANY}
        ax.plot(x[order], found.fitted[order], "_", label="Fitted value", **style)  # type: ignore[arg-type]
    elif len(series) == 1:
        draw_curve(ax, _line(report, scale, order), scale, found.prob)
    elif len(series) <= len(LINES):
        for rows, colour in zip(series, LINES, strict=False):
            curve, label = _line(report, scale, rows), _literal(report.series_name(rows[0]))
            ax.plot(
                curve.at, curve.mean, color=colour, lw=1.1, label=label, zorder=3, rasterized=len(rows) > marks.MANY
            )
    else:
        series = sorted(series, key=lambda rows: not report.flagged[rows].any())[:MOST_LINES]
        curves = [_line(report, scale, rows) for rows in series]
        lines = LineCollection([np.column_stack([curve.at, curve.mean]) for curve in curves], colors=marks.CURVE)
        lines.set(linewidth=0.6, alpha=0.45, label="Each series' fitted values", rasterized=len(order) > marks.MANY)
        ax.add_collection(lines)
    y, reach = np.where(shown, found.y, np.nan), marks.REACH if close_up is None else marks.WIDE_REACH  # type: ignore[arg-type]
    span = limits(marks.unrestored(report, y), report.flagged, found.fitted[order], reach=reach, axis=ax.yaxis)
    draw_measurements(ax, report, x, y, span, small=not key)
    return finished(ax, scale, found.y_name, key, response=found.response)


def plot_family(report: Assessment, ax: Axes | None = None, *, key: bool = True) -> Axes:
    """For one ordered input and one category with few levels: a curve for each level, and the rows."""
    found, family = report.findings, report.sketch.family
    if not family:
        raise ValueError("plot_family needs one ordered input and one category; use plot_curve or plot_effect.")
    ax, (scale, category) = new_axes(ax, found.response), sorted(report.scales, key=lambda one: one.kind == "category")
    y = np.asarray(found.y, dtype=float)
    for (code, curve), colour in zip(family.items(), LINES, strict=False):
        label = _literal(f"{category.name} {labels(category.values(np.array([code])))[0]}")
        ax.plot(curve.at, curve.mean, color=colour, linewidth=1.6, label=label, zorder=3)
        if curve.band is not None:
            ax.fill_between(curve.at, *curve.band.T, color=colour, alpha=0.15, linewidth=0, zorder=1)
        if len(y) <= marks.MANY:
            own = (category.positions == code) & ~report.flagged & (report.sides == 0)
            ax.scatter(
                scale.positions[own], y[own], 30, facecolors="none", edgecolors=colour, linewidths=0.8, zorder=2.5
            )
    means = [curve.mean for curve in family.values()]
    span = limits(marks.unrestored(report, y), report.flagged | ~report.used, *means, axis=ax.yaxis)
    draw_measurements(ax, report, scale.positions, y, span, small=not key)
    return finished(ax, scale, found.y_name, key, response=found.response)


def plot_season(report: Assessment, number: int = 0, ax: Axes | None = None) -> Axes:
    """One cycle of one of the fit's seasons, about a typical value of y."""
    if not 0 <= number < len(report.sketch.cycles):
        raise ValueError(f"There is no season {number}; the fit has {len(report.sketch.cycles)}, counted from 0.")
    ax, cycle = new_axes(ax), report.sketch.cycles[number]
    scale = next(scale for scale in report.scales if scale.name == cycle.input)
    at, values = scale.locate(cycle.at), cycle.values
    if (phases := _phases(scale, at[0], at[-1] - at[0])) is not None:
        at, values = phases, np.interp(phases, at, values, period=at[-1] - at[0])
    ax.plot(at, values, color=marks.CURVE, linewidth=1.6, marker="" if phases is None else "o", markersize=4)
    ax.set_title(plain(cycle.name.capitalize()), loc="left", fontsize="medium")
    finished(ax, scale, report.findings.y_name, False, ticks=7 if cycle.name in CYCLE_TICKS else None)
    if scale.kind == "date" and cycle.name in CYCLE_TICKS:
        ax.xaxis.set_major_formatter(dates.DateFormatter(CYCLE_TICKS[cycle.name], scale.zone))
        ax.set_xlabel("")
    ax.margins(x=0 if phases is None else 0.03)
    return ax


def _line(report: Assessment, scale: Scale, rows: Array) -> Curve:
    """Through these rows' fitted values, and broken at a long pause, of which they say nothing."""
    curve = through_rows(report.findings, scale, rows)
    steps = np.diff(curve.at)
    if scale.bend or not len(steps):
        return curve
    pauses = np.flatnonzero(steps > LONG_PAUSE * np.median(steps)) + 1
    band = None if curve.observation_band is None else np.insert(curve.observation_band, pauses, np.nan, axis=0)
    return Curve(np.insert(curve.at, pauses, np.nan), np.insert(curve.mean, pauses, np.nan), None, band)


def _phases(scale: Scale, start: float, period: float) -> Array | None:
    """The places in a cycle at which there are readings, if those are a few that recur, such as weekdays."""
    times = np.unique(scale.positions[np.isfinite(scale.positions)])
    ratio = period / np.median(np.diff(times)) if len(times) > 1 else 0.0
    count = round(ratio)
    if not 2 <= count <= FEW_PHASES or abs(ratio - count) > min(0.03 * count, 0.25):  # months differ in length
        return None
    step = period / count
    seen = np.unique(np.round((times - times[0]) / step) % count)
    return start + np.sort((times[0] - start + seen * step + step / 10) % period - step / 10)


def _literal(text: str) -> str:
    """A legend leaves out a label that starts with an underscore."""
    return plain(text, 30).replace("_", " _", text.startswith("_"))
