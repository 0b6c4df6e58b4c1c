"""Findings with a known curve, so that reports are tested without any estimator."""

import numpy as np
import pandas as pd
import pytest

from bayesreg.reports import Findings
from bayesreg.reports.scales import Scale

SD = 0.1


def _findings(inputs=60, bad=None, *, blank=(), proba=None, **more):
    """Rows near a sum of sines. ``bad`` maps a row's position to its shift; ``inputs`` may be a number of rows."""
    if isinstance(inputs, int):
        inputs = pd.DataFrame({"x": np.linspace(0, 10, inputs)})
    scales = [Scale.of(name, column) for name, column in inputs.items()]

    def predict(frame):
        assert list(frame.columns) == list(inputs.columns)
        curve = np.zeros(len(frame))
        for scale, (_, column) in zip(scales, frame.items(), strict=True):
            low, high = np.nanmin(scale.positions), np.nanmax(scale.positions)
            curve += np.sin(5 * (scale.locate(column) - low) / (high - low or 1))
        return curve, curve[:, None] + [-0.05, 0.05], curve[:, None] + [-1.64 * SD, 1.64 * SD]

    fitted, _, band = predict(inputs)
    y = fitted + np.random.default_rng(0).uniform(-1.7 * SD, 1.7 * SD, len(inputs))
    bad = bad or {}
    y[list(bad)] = fitted[list(bad)] + list(bad.values())
    y[list(blank)] = np.nan
    size = (y - fitted) / SD
    if proba is None:
        proba = 1 / (1 + 200 * np.exp(-0.5 * size**2))
    given = {"y": y, "fitted": fitted, "lower": band[:, 0], "upper": band[:, 1], "size": size, "predict": predict}
    return Findings(inputs=inputs, outlier_proba=np.asarray(proba, dtype=float), **given | more)


@pytest.fixture
def findings():
    return _findings
