"""A report on one model's rows. What draws is imported only when it is needed, because matplotlib is slow to load."""

from typing import TYPE_CHECKING

from bayesreg.reports.assessment import Assessment
from bayesreg.reports.document import Document

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Report(Assessment, Document):
    """Which rows are suspect, and why: as tables, as plots, and as one page to send on.

    A row is flagged if its probability is above ½. Given ``fdr``, such as 0.05, as many rows are flagged as can be
    while the expected share of good rows among them stays at or below it.
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The main picture: y along time or its one input, a surface over two, or observed against fitted."""
        from bayesreg.reports.plots import plot_overview

        return plot_overview(self, ax)

    def to_html(self) -> str:
        from bayesreg.reports.page import render

        return render(self)

    def __repr__(self) -> str:
        found, promise = self.findings, f"{self.expected_false_flags:.1f} of them expected to be false flags"
        return (
            f"<Report on {found.y_name}: {self.flagged.sum():,} of {self.used.sum():,} {found.noun}s flagged, "
            f"{promise if found.calibrated else 'but the model may not fit'}>"
        )
