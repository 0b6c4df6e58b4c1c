"""Rows that are suspect only because y is skewed, as counts, prices and concentrations are."""

import numpy as np
from scipy.stats import median_abs_deviation

from bayesreg.reports.assessment import Assessment
from bayesreg.reports.wording import shortened

LEAST_FLAGS = 3  # fewer show no pattern
MOSTLY = 0.75  # of the flags must lie above the curve
WIDE = 3.0  # y's ninth decile over its first: within a narrower range, a logarithm changes little
ORDINARY = 3.0  # sds


def skew_caution(report: Assessment) -> list[str]:
    """A sentence if most of the suspect rows would be ordinary on a log scale, and otherwise none."""
    found, flagged = report.findings, report.flagged[report.used]
    if found.residual is None or found.y is None or found.fitted is None or flagged.sum() < LEAST_FLAGS:
        return []
    y, fitted = found.y[report.used], np.maximum(found.fitted[report.used], 0)
    low, high = np.quantile(y, [0.1, 0.9])
    if y.min() < 0 or high <= WIDE * low or np.mean((y > fitted)[flagged]) < MOSTLY:
        return []
    shift = y[y > 0].min()
    ratios = np.log(y + shift) - np.log(fitted + shift)
    ordinary = int(np.sum(np.abs(ratios[flagged]) < ORDINARY * median_abs_deviation(ratios, scale="normal")))
    if 2 * ordinary <= flagged.sum():
        return []
    name = shortened(found.y_name, 40)
    return [
        f"{name} is skewed: as a multiple of their expected value, {ordinary:,} of the {flagged.sum():,} suspect "
        f"{found.noun}s are not unusual. If high values are natural here, fit the logarithm or square root of {name}."
    ]
