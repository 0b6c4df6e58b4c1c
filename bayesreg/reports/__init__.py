"""Reports: the table, events, plots and page. The only importer of matplotlib, and only once something is drawn."""

from bayesreg.reports.combined import CombinedReport
from bayesreg.reports.findings import Cycle, Findings, Negatives
from bayesreg.reports.report import Report

__all__ = ["CombinedReport", "Cycle", "Findings", "Negatives", "Report"]
