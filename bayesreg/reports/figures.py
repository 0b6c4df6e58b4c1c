"""Which pictures a page shows, with their captions, as images that the page carries inside itself."""

import base64
import io
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from bayesreg.quiet import ignoring
from bayesreg.reports import plots
from bayesreg.reports.assessment import Assessment
from bayesreg.reports.wording import shortened

WIDTH = 9.6  # inches, at which the plots' text is about as large as the page's
MAX_EFFECTS = 9  # panels; the inputs with the weakest effects are left out
MAX_BYTES = 800_000  # an image; one that is larger is drawn again more coarsely, so that no page passes 5 MB
MANY_ROWS = 300  # from here on, marks are too small for a row's distance from the curve to be read off the main picture
# The browser sets the text, so labels in any script are legible. The salt makes the same report the same bytes.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "bayesreg", "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"]}
# rcParams belong to the process: of two threads that overlapped, the second would restore the first one's style.
_drawing = threading.Lock()

type Panel = Callable[[Axes], object]


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    """A data URI."""


def picture(caption: str, panels: Sequence[Panel], height: float, columns: int = 1, limit: int = MAX_BYTES) -> Picture:
    """Draw panels of this ``height`` in a grid, whatever the user's own matplotlib settings are."""
    rows = math.ceil(len(panels) / columns)
    with _drawing, style.context(STYLE, after_reset=True), ignoring(UserWarning, "Glyph .* missing from"):
        figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
        for place, panel in enumerate(panels, 1):
            panel(figure.add_subplot(rows, columns, place))
        for media, image in _renderings(figure):
            source = f"data:image/{media};base64,{base64.b64encode(image).decode()}"
            if len(source) <= limit:
                break
    return Picture(caption, source)


def _renderings(figure: Figure) -> Iterator[tuple[str, bytes]]:
    """The figure's media type and bytes, ever smaller."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    yield "svg+xml", image.getvalue()
    for dpi in (150, 100, 60):
        figure.savefig(full := io.BytesIO(), format="png", dpi=dpi)
        Image.open(full).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(image := io.BytesIO(), "png")
        yield "png", image.getvalue()


def pictures(report: Assessment) -> Iterator[Picture]:
    if not report.used.any():
        return
    found, sketch, name = report.findings, report.sketch, shortened(report.findings.y_name)
    noun = found.noun
    marks = (
        f"Each dot is a {noun}; diamonds are the suspect ones, and the darker a mark, the likelier it is an outlier."
    )
    if found.residual is None:
        yield picture(f"How likely each {noun} is to be an outlier. {marks}", [partial(plots.plot_overview, report)], 4)
        return
    single = len(report.scales) == 1 and bool(sketch.curves)
    if single:
        caption = f"{name} against {shortened(report.scales[0].name)}, with the curve that the good {noun}s follow."
        if found.sigma is not None:
            caption += f" The pale band is for a {noun} with a typical error bar; each is judged by its own."
        yield picture(f"{caption} {marks}", [partial(plots.plot_curve, report)], 5)
    else:
        if sketch.surface is not None:
            caption = f"The fitted {name} as a map over the two inputs, with each {noun} at its place."
            yield picture(f"{caption} {marks}", [partial(plots.plot_surface, report)], 6.4)
        caption = f"Each {noun}'s {name} against the value that we expect of it. Good {noun}s lie near the line."
        yield picture(f"{caption} {marks}", [partial(plots.plot_observed, report)], 5)
    if report.lineup.axis is not None and (report.used.sum() > MANY_ROWS or not single):
        caption = f"How far each {noun} lies above or below its fitted value."
        yield picture(caption, [partial(plots.plot_residuals, report)], 3.4)
    if single and report.close_ups:
        panels = [partial(plots.plot_curve, report, window=window, key=False) for window in report.close_ups]
        yield picture(
            "A closer look where the rows crowd together, and the largest events are hard to see.",
            panels,
            2.7,
            min(2, len(panels)),
        )
    if not single and sketch.curves:
        strongest = sorted(sketch.curves, key=lambda position: -np.ptp(sketch.curves[position].mean))[:MAX_EFFECTS]
        caption = (
            f"How {name} changes with each input while the others stay at typical values, strongest effect first. Each "
            f"{noun} is drawn as far from the line as it lies from its own fitted value."
        )
        if len(sketch.curves) > MAX_EFFECTS:
            caption += f" These are the strongest {MAX_EFFECTS} of {len(sketch.curves)} inputs."
        panels = [partial(plots.plot_effect, report, position, key=False) for position in strongest]
        yield picture(caption, panels, 2.9, 2 if len(panels) in (2, 4) else 3)


def count_picture(report: Assessment) -> Picture | None:
    if report.findings.outlier_counts is None:
        return None
    return picture("How probable each number of outliers is.", [partial(plots.plot_outlier_count, report)], 2.4)
