"""Axes on a root, log, logit or asinh scale that are labelled in the user's units, and have a place for any value."""

from dataclasses import replace

import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis

from bayesreg.model.response import Response
from bayesreg.terms import Array

IMPOSSIBLE = 600.0  # where a value that a log cannot hold is put: far beyond any axis
NEARLY_EVEN = 4.0  # the ratio of an axis's ends within which evenly spaced ticks serve


class RoundTicks(ticker.Locator):
    """The roundest numbers that lie well apart on the axis."""

    def __init__(self, count: int, top: float) -> None:
        self.count, self.top = count, top

    def __call__(self) -> list[float]:
        assert isinstance(self.axis, Axis)
        (low, high), place = sorted(self.axis.get_view_interval()), self.axis.get_transform().transform
        even = ticker.MaxNLocator(self.count, steps=[1, 2, 5, 10]).tick_values(low, high)
        if high < 0 and low > NEARLY_EVEN * high or 0 < high < NEARLY_EVEN * low and high < 0.9 * self.top:
            return list(even)
        decades = 10.0 ** (np.floor(np.log10(max(high, -low))) - np.arange(15))
        ends = [self.top, *(self.top - decades)] if np.isfinite(self.top) else []
        kept: list[float] = []
        # Side by side, labels need their width, which grows with their digits.
        crowded = self.axis is self.axis.axes.xaxis and self.count < 7 and high >= 1000
        room = np.ptp(place(np.array([low, high]))) / (self.count + 3 * (not crowded))
        decades = np.outer(decades, [1, -1] if low < 0 else [1]).ravel()
        for value in (0.0, *decades, *5 * decades, *2 * decades, *ends, *3 * decades, *even):
            if low <= value <= high and np.all(np.abs(place(np.array(kept)) - place(np.array([value]))) > room):
                kept.append(float(value))
        return sorted(kept)


def bend(axis: Axis, response: Response | None, ticks: int = 7) -> None:
    """Put an axis on this scale."""
    if response is None or response.name == "identity":
        return
    response, root = replace(response, low=-np.inf), response.name == "sqrt"

    def forward(y: Array) -> Array:
        if root:
            return np.sign(y) * np.sqrt(np.abs(y))
        z = response.forward(y)
        return np.where(np.isfinite(z) | np.isnan(y), z, np.where(y > 0, IMPOSSIBLE, -IMPOSSIBLE))

    def inverse(z: Array) -> Array:
        if response.name == "logit":
            return (response.high + 2 * response.shift) / (1 + np.exp(np.minimum(-z, IMPOSSIBLE))) - response.shift
        return np.sign(z) * z**2 if root else response.inverse(z)

    set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    set_scale("function", functions=(forward, inverse))
    axis.set_major_locator(RoundTicks(ticks, response.high))
    axis.set_major_formatter(
        lambda value, _: (f"{value:,.10g}" if abs(value) < 1e10 else f"{value:g}").replace("-", "−")
    )


def named(label: str, response: Response | None) -> str:
    """An axis's label, with its scale."""
    words = {"sqrt": "root", "log": "log", "count": "log", "logit": "logit", "asinh": "asinh"}
    return f"{label} ({words[response.name]} scale)" if response and response.name in words else label
