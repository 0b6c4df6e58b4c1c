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
from bayesreg.reports.assessment import Assessment, CloseUp
from bayesreg.reports.faults import NAMES
from bayesreg.reports.marks import plain
from bayesreg.reports.wording import counted, listed, shortened

WIDTH = 9.6  # inches, at which the plots' text is about as large as the page's
MAX_EFFECTS = 9  # panels; the inputs with the weakest effects are left out
MAX_SEASONS = 4
MAX_BYTES = 700_000  # an image; one that is larger is drawn again more coarsely, so that no page passes 5 MB
MANY_ROWS = 300  # from here on, marks are too small for a row's distance from the curve to be read off the main picture
FOLLOWED = 0.075  # of a 90% range; where the curve does not chase the rows, the median residual is 0.2 of it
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


def _marks(report: Assessment) -> str:
    diamonds = " diamonds are the suspect ones, and" * bool(report.flagged.any())
    arrows = " An arrow starts at a limit, and points to the side on which the value lies." * bool(report.sides.any())
    return f"Each dot is a {report.findings.noun};{diamonds} the darker a mark, the likelier it is an outlier.{arrows}"


def _caption(report: Assessment, view: str) -> str:
    name, noun = shortened(report.findings.y_name), report.findings.noun
    along = report.timeline or next(iter(report.scales), None)
    against = f"{name} against {along and shortened(along.name)}"
    captions = {
        "probabilities": f"How likely each {noun} is to be an outlier.",
        "curve": f"{against}, with the curve that the good {noun}s follow.",
        "family": f"{name}, with a curve for each group and the band in which it lies.",
        "series": f"{against}, with what all the inputs lead us to expect.",
        "surface": f"The fitted {name} as a map over the two inputs, with each {noun} at its place.",
        "observed": f"Each {noun}'s {name} against the value that we expect of it. On the line, the two agree.",
    }
    if report.findings.sigma is not None:
        captions["curve"] += f" The pale band is for a {noun} with a typical error bar; each is judged by its own."
    return f"{captions[view]} {_marks(report)}"


def _follows_rows(report: Assessment) -> bool:
    """Whether a level that wanders passes through the good rows, so that their residuals show nothing."""
    found, good = report.findings, report.used & ~report.flagged
    if report.timeline is None or found.residual is None or found.lower is None or not good.any():
        return False
    return bool(np.mean(np.abs(found.residual[good]) < FOLLOWED * (found.upper - found.lower)[good]) > 0.5)


def pictures(report: Assessment) -> Iterator[Picture]:
    """The rows and the fit, the picture that suits them best coming first."""
    if not report.used.any():
        return
    view = report.view
    height = {"probabilities": 4, "surface": 6.4}.get(view, 5)
    yield picture(_caption(report, view), [partial(plots.plot_overview, report)], height)
    if view == "probabilities" or _follows_rows(report):
        return
    if view not in ("curve", "observed") and (not report.long or report.lineup.keys):
        yield picture(_caption(report, "observed"), [partial(plots.plot_observed, report)], 5)
    one_series = report.lineup.axis is not None and not report.lineup.keys
    if one_series and not report.long and (report.used.sum() > MANY_ROWS or view != "curve"):
        caption = f"How far each {report.findings.noun} lies above or below its fitted value."
        yield picture(caption, [partial(plots.plot_residuals, report)], 3.4)


def close_up_picture(report: Assessment) -> Picture | None:
    if report.findings.residual is None or not report.close_ups or not report.sketch.curves and not report.timeline:
        return None
    panels = [partial(_close_up, report, close_up) for close_up in report.close_ups]
    caption = "A closer look at what the main picture makes too small to see. Events are numbered from the largest."
    return picture(caption, panels, 2.6, min(2, len(panels)))


def _close_up(report: Assessment, close_up: CloseUp, ax: Axes) -> None:
    if report.view == "curve":
        plots.plot_curve(report, ax, window=close_up[:2], key=False)
    else:
        plots.plot_series(report, ax, close_up=close_up, key=False)
    if close_up.rank is not None and close_up.position is not None:
        event = report.ranked_events.iloc[close_up.rank - 1]
        words = [report.series_name(close_up.position), NAMES.get(event.get("fault"), "")]
        title = ", ".join(filter(None, [*words, counted(event["rows"], report.findings.noun)]))
        ax.set_title(plain(f"Event {close_up.rank}: {title}", 50), loc="left", fontsize="medium")


def effect_pictures(report: Assessment) -> Iterator[Picture]:
    """The seasons, and the effect of each input but time."""
    if not report.used.any():
        return
    found, sketch, name = report.findings, report.sketch, shortened(report.findings.y_name)
    if sketch.cycles:
        panels = [partial(plots.plot_season, report, number) for number in range(len(sketch.cycles))[:MAX_SEASONS]]
        yield picture(
            f"How {name} rises and falls over each season, about a typical value.", panels, 2.6, min(len(panels), 2)
        )
    if len(report.scales) < 2:
        return
    drawn = None if report.lineup.keys and not sketch.cycles else report.timeline  # as the first picture shows it
    sizes = {at: np.ptp(curve.mean) for at, curve in sketch.curves.items() if report.scales[at] is not drawn}
    felt = sorted(
        (at for at in sizes if sizes[at] > 1e-9 * np.abs(sketch.curves[at].mean).max()), key=lambda at: -sizes[at]
    )
    if felt:
        others = "averaged over the others" if sketch.averaged else "while the others stay at typical values"
        caption = (
            f"How {name} changes with each input, {others}, strongest effect first. Each "
            f"{found.noun} is drawn as far from the line as it lies from its own fitted value."
        )
        if len(felt) > MAX_EFFECTS:
            caption += f" These are the strongest {MAX_EFFECTS} of {len(sizes)} inputs."
        elif idle := [shortened(report.scales[at].name, 40) for at in sizes if at not in felt]:
            caption += f" No effect was found of {listed(idle[:MAX_EFFECTS], len(idle))}."
        panels = [partial(plots.plot_effect, report, position, key=False) for position in felt[:MAX_EFFECTS]]
        yield picture(caption, panels, 2.9, {1: 1, 2: 2, 4: 2}.get(len(panels), 3))


def count_picture(report: Assessment) -> Picture | None:
    if report.findings.outlier_counts is None:
        return None
    return picture("How probable each number of outliers is.", [partial(plots.plot_outlier_count, report)], 2.4)
