"""What the plots are made of: axes for any kind of input, and rows marked by their probability."""

from typing import Any, cast

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.path import Path

from bayesreg.model.response import Response
from bayesreg.reports.assessment import Assessment
from bayesreg.reports.axes import IMPOSSIBLE, bend, named
from bayesreg.reports.scales import Scale
from bayesreg.reports.sketch import Curve
from bayesreg.reports.wording import SIDES, labels, shortened
from bayesreg.terms import Array

# Lightness falls as the probability rises, and flagged rows have a shape of their own: neither needs colour vision.
PROBABILITY = LinearSegmentedColormap.from_list("probability", ["#98a4b0", "#d9730d", "#7a0019"])
CURVE, BAND, OBSERVATION_BAND = "#0b4f8a", "#8dbbe3", "#dcebf7"
ERROR_BAR = "#6b7783"
MANY = 1500  # marks; more than this are drawn as an image, which keeps a page small
CELLS = 400  # along each axis; of the rows that share a cell, one hides the others
LABELLED = 14  # values of rows off the scale that fit side by side
OUTLINED = 40  # suspect rows; the outlines of more would run together and bleach them
VALUE_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "x-small"}
DATE_TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]  # a bare day of the month would pass for an hour
CALENDAR = (-719160.0, 2932896.0)  # the years 1 to 9999, in days since 1970
NAMES_PER_TICK = 2  # slanted category names take this much less room than numbers do
REACH = 2.0  # flagged rows stretch an axis by at most this many ranges of the good rows; the rest sit at its edge
WIDE_REACH = 8.0  # where the good rows span little but their noise, and the suspects are the subject
RESTORED = "#00795c"
# A bar at a censored row's limit, and an arrow from it to the side on which the value lies.
ARROW = np.array([(-0.4, 0), (0.4, 0), (0, 0), (0, 1), (-0.28, 0.6), (0, 1), (0.28, 0.6)])
STROKES = [Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.MOVETO, Path.LINETO, Path.LINETO]
STROKE_SHADE = 0.6  # a thin line in a dot's colour would be lost on the bands
BOUNDS = {-1: "Below this limit", 1: "Above this limit"}


def new_axes(ax: Axes | None, response: Response | None = None) -> Axes:
    """Axes whose y is on this scale."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(9, 4.8), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    bend(ax.yaxis, response)
    return ax


def plain(text: object, limit: int = 60) -> str:
    """A user's text, which matplotlib must not read as a formula."""
    return shortened(text, limit).replace("$", r"\$")


def label_axis(axis: Axis, scale: Scale, ticks: int = 8) -> None:
    axis.set_label_text(named(plain(scale.name), scale.bend) + (f" ({scale.unit})" if scale.unit else ""))
    if scale.kind == "date":
        locator = dates.AutoDateLocator(scale.zone, minticks=2 if ticks < 6 else 3, maxticks=ticks + 1)
        axis.axis_date(scale.zone)
        # The margin beside a placeholder such as 9999-12-31 would leave the calendar.
        set_limits = axis.axes.set_xlim if axis is axis.axes.xaxis else axis.axes.set_ylim
        if not CALENDAR[0] < min(view := axis.get_view_interval()) <= max(view) < CALENDAR[1]:
            set_limits(*np.clip(view, *CALENDAR))
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, scale.zone, formats=DATE_TICKS))
    elif scale.levels is not None:
        count = len(scale.levels)
        codes = np.unique(np.linspace(0, count - 1, min(count, NAMES_PER_TICK * ticks)).round())
        if len(codes) < count:
            axis.set_label_text(f"{plain(scale.name, 24)} ({len(codes)} of {count:,} named)")
        names = [plain(name, 18) for name in labels(scale.values(codes))]
        slanted = axis is axis.axes.xaxis and len(names) * max(map(len, names), default=0) > 7 * ticks
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axis.set_ticks(codes, names, **slant)
    elif scale.bend:
        bend(axis, scale.bend, ticks)
        if axis is axis.axes.xaxis and axis.axes.get_autoscalex_on():
            axis.axes.set_xlim(limits(scale.positions, np.zeros(len(scale.positions), dtype=bool), axis=axis))
    else:
        wide = np.nanmax(np.abs(scale.positions), initial=0.0) >= 1e4
        whole = not np.any(scale.positions % 1 > 0)
        axis.set_major_locator(ticker.MaxNLocator(ticks - 2 * wide, steps=[1, 2, 5, 10], integer=whole))


def spread_out(scale: Scale, seed: int = 0) -> Array:
    """The rows' positions, with those of one category side by side."""
    if scale.kind != "category":
        return scale.positions
    return scale.positions + np.random.default_rng(seed).uniform(-0.3, 0.3, len(scale.positions))


def limits(
    values: Array, flagged: Array, *also: Array | None, reach: float = REACH, axis: Axis | None = None
) -> tuple[float, float]:
    """A range that holds the good rows, anything else given, and the flagged rows that would not flatten them."""
    if axis is not None and axis.get_scale() != "linear":
        scale = axis.get_transform()
        placed = [scale.transform(np.ravel(own).astype(float)) for own in (values, *also) if own is not None]
        values, *others = (np.where(np.abs(own) == IMPOSSIBLE, np.nan, own) for own in placed)
        low, high = scale.inverted().transform(np.array(limits(values, flagged, *others, reach=reach)))
        return float(low), float(high)
    core = np.concatenate([values[~flagged], *(np.ravel(more) for more in also if more is not None)])
    core = core[np.isfinite(core)]
    if not len(core):
        core = np.append(values[np.isfinite(values)], 0.0)
    low, high = core.min(), core.max()
    near = values[(values >= low - reach * (high - low)) & (values <= high + reach * (high - low))]
    low, high = near.min(initial=low), near.max(initial=high)
    margin = 0.06 * (high - low) if high - low > 1e-12 * abs(high) else 0.05 * abs(high) or 1.0
    return float(low - margin), float(high + margin)


def draw_rows(
    ax: Axes,
    report: Assessment,
    x: Array,
    y: Array,
    span: tuple[float, float],
    small: bool = False,
    values: bool = True,
    bounds: bool = True,
) -> None:
    """Mark each row at (x, y), on a y axis of this ``span``.

    A row beyond it becomes an arrowhead at the edge, with its value if ``values`` are wanted and there is room.
    Censored rows are marked as ``bounds``, which suits any y that rises with the observed value.
    """
    proba, flagged = report.findings.outlier_proba, report.flagged
    shown, sides = np.isfinite(x) & np.isfinite(y) & report.used, report.sides * bounds
    scale = ax.yaxis.get_transform()
    bottom, top = scale.inverted().transform(np.array([[0.98, 0.02], [0.02, 0.98]]) @ scale.transform(np.array(span)))
    above, below = y > span[1], y < span[0]
    beyond = np.flatnonzero(shown & (above | below))
    room = np.ptp(x[shown]) / (LABELLED // 2 if small else LABELLED) if len(beyond) else 0.0
    while values and len(beyond):
        row = beyond[0]
        beyond = beyond[(np.abs(x[beyond] - x[row]) > room) | (above[beyond] != above[row])]
        side, edge = (-1, top) if above[row] else (1, bottom)
        value = (f"{y[row]:,.0f}" if 1e3 <= abs(y[row]) < 1e9 else f"{y[row]:.4g}").replace("-", "−")
        ax.annotate(
            SIDES[sides[row]] + value, (x[row], edge), (0, 11 * side), textcoords="offset points", **VALUE_STYLE
        )
    y = np.where(above, top, np.where(below, bottom, y))
    area = float(np.clip(400 / np.sqrt(shown.sum() + 1), 3, 26)) * (0.6 if small else 1)
    flag_area = float(np.clip(1500 / (np.sum(shown & flagged) + 1) ** 0.75, 1, 18 if small else 34))
    flag_style = {
        "s": flag_area,
        "edgecolors": "white",
        "linewidths": 0.5 * (np.sum(shown & flagged) <= OUTLINED),
        "zorder": 5,
    }
    inside = ~above & ~below
    kinds: list[tuple[Array, str, dict[str, Any]]] = [
        (
            inside & ~flagged & (sides == 0),
            report.findings.noun.capitalize(),
            {"marker": "o", "s": area, "linewidths": 0, "zorder": 2},
        ),
        (inside & flagged, f"Suspect {report.findings.noun}", {**flag_style, "marker": "D"}),
        (above, "Off the scale, above", {**flag_style, "marker": "^", "s": 1.7 * flag_area}),
        (below, "Off the scale, below", {**flag_style, "marker": "v", "s": 1.7 * flag_area}),
    ]
    for side, label in BOUNDS.items():
        arrow = {"marker": Path(side * ARROW, STROKES), "s": 14 * area, "linewidths": 1.2, "facecolors": "none"}
        kinds.append((inside & (sides == side), label, {**arrow, "zorder": 4}))
    for chosen, label, style in kinds:
        rows = np.flatnonzero(chosen & shown)
        if len(rows):
            rows = _visible(rows[np.argsort(proba[rows], kind="stable")], x, scale.transform(y))
            colours = PROBABILITY(proba[rows])
            style |= {"edgecolors": STROKE_SHADE * colours[:, :3]} if label in BOUNDS.values() else {"c": colours}
            ax.scatter(x[rows], y[rows], label=label, rasterized=len(rows) > MANY, **style)
    ax.set_ylim(span)


def unrestored(report: Assessment, y: Array) -> Array:
    """The values that an axis should try to hold. A slip need not flatten the picture: its restored value is drawn."""
    restored = report.findings.restored
    return y if restored is None else np.where(report.flagged & np.isfinite(restored + y), restored, y)


def draw_measurements(
    ax: Axes, report: Assessment, x: Array, y: Array, span: tuple[float, float], small: bool = False
) -> None:
    """`draw_rows` where y is the observed value, so that the restored ones have a place too."""
    draw_rows(ax, report, x, y, span, small)
    if (restored := report.findings.restored) is not None:
        rows = np.flatnonzero(report.flagged & np.isfinite(restored + y))
        if len(rows):
            style: dict[str, Any] = {"facecolors": "none", "edgecolors": RESTORED, "rasterized": len(rows) > MANY}
            ax.scatter(x[rows], restored[rows], 18 if small else 34, label="Restored value", zorder=4, **style)


def finished(
    ax: Axes,
    scale: Scale | None,
    y_label: str | None,
    key: bool,
    ticks: int | None = None,
    response: Response | None = None,
) -> Axes:
    """With the axes' labels and, if asked, the key."""
    if scale is not None:
        label_axis(ax.xaxis, scale, ticks or (8 if key else 5))
    if y_label is not None:
        ax.set_ylabel(named(plain(y_label), response) if key else plain(y_label))
    if key:
        add_key(ax)
    return ax


def _visible(rows: Array, x: Array, y: Array) -> Array:
    """Of rows that are drawn in this order, those that no later one covers."""
    if len(rows) <= MANY:
        return rows
    across, up = (((v - v.min()) / (np.ptp(v) or 1.0) * (CELLS - 1)).astype(int) for v in (x[rows], y[rows]))
    top = np.full(CELLS * CELLS, -1)
    np.maximum.at(top, across * CELLS + up, np.arange(len(rows)))
    return rows[np.sort(top[top >= 0])]


def draw_curve(ax: Axes, curve: Curve, scale: Scale, prob: float, crowded: bool = False) -> None:
    """The curve inside its bands or, for a category, a bar inside two boxes."""
    image = len(curve.at) > MANY
    bands = [
        (curve.observation_band, OBSERVATION_BAND, f"Where {prob:.0%} of good rows fall"),
        (curve.band, BAND, f"Where the curve lies ({prob:.0%} sure)"),
    ]
    for band, colour, label in bands:
        if band is None:
            continue
        if scale.kind == "category":
            bars = ax.bar(curve.at, band[:, 1] - band[:, 0], 0.8, band[:, 0], color=colour, label=label, zorder=1)
            for bar in bars:
                bar.sticky_edges.y.clear()
        else:
            ax.fill_between(curve.at, *band.T, color=colour, linewidth=0, label=label, rasterized=image, zorder=1)
    if scale.kind == "category":
        ax.hlines(curve.mean, curve.at - 0.4, curve.at + 0.4, color=CURVE, label="Fitted value", zorder=3)
        return
    # A line that crosses the picture hundreds of times would ink it over.
    crossings = np.nansum(np.abs(np.diff(curve.mean))) / (np.nanmax(curve.mean) - np.nanmin(curve.mean) or 1.0)
    width = float(np.clip(40 / (crossings + 1), 0.3, 1.6))
    ax.plot(curve.at, curve.mean, color=CURVE, linewidth=width, label="Fitted curve", rasterized=image, zorder=3)
    if crowded and crossings < 20 and curve.observation_band is not None:  # the rows hide the band itself
        ax.plot(curve.at, curve.observation_band, color=CURVE, linewidth=0.6, rasterized=image, zorder=3)


def add_key(ax: Axes, colour_bar: bool = True) -> None:
    """A legend above the axes, where it covers no row, and the colours' meaning beside them."""
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")
        for handle in legend.legend_handles:
            if handle is not None and hasattr(handle, "set_sizes"):
                cast(Any, handle).set_sizes([200 if handle.get_label() in BOUNDS.values() else 30])
        for line in legend.get_lines():
            line.set_linewidth(1.6)
    if colour_bar:
        colours = ScalarMappable(Normalize(0, 1), PROBABILITY)
        label, as_percent = "Probability of being an outlier", ticker.PercentFormatter(1)
        ax.figure.colorbar(colours, ax=ax, label=label, format=as_percent, fraction=0.03, aspect=30, pad=0.02)
