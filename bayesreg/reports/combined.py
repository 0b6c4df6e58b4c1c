"""One report on many groups, each with a model of its own."""

from bayesreg.reports.combined_assessment import CombinedAssessment
from bayesreg.reports.document import Document
from bayesreg.reports.report import Report


class CombinedReport(CombinedAssessment[Report], Document):
    """The ``reports`` of groups by label, and the reason for each group that has none. ``by`` names the grouping."""

    def to_html(self) -> str:
        from bayesreg.reports.combined_page import render

        return render(self)

    def __repr__(self) -> str:
        flagged, used = self.groups["flagged"].sum(), self.groups["used"].sum()
        return f"<Report on {len(self.reports):,} groups: {flagged:,} of {used:,} rows flagged>"
