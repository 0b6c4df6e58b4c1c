"""Each column's scale, on which it is low-rank plus noise, and what a wrong value in it looks like."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.methods.spreads import bulk_of, least_sd, own_sd, rounding_of, winsorised_sd
from bayesreg.methods.tails import log_fault
from bayesreg.model.response import Response
from bayesreg.noise.base import normalised
from bayesreg.terms import Array, robust_spread

FAULT_SHARE = 0.02  # of the cells, before the fit has learned it
EXTREME_WIDTH = 3.0  # of an extreme value in an unusual row, in sds of its column
QUANTILES = (np.arange(10) + 0.5) / 10  # that sketch a column's distribution: a mode counts if it holds a twentieth
OUTSIDE = 1e3  # spreads from the centre, at which a value outside its scale's domain is put: no good cell is there
NOISE_FLOOR = 1e-4  # the least noise sd, in spreads of its column; it keeps exact data well conditioned


def by_column(columns: Array, count: int) -> Iterator[Array]:
    """The positions of each column's cells."""
    return iter(np.split(np.argsort(columns, kind="stable"), np.cumsum(np.bincount(columns, minlength=count))[:-1]))


@dataclass(frozen=True)
class Column:
    """A column on one scale. The fit sees (response(value) − centre)/spread."""

    response: Response
    centre: float
    spread: float
    floor: float
    """The least noise sd, as the fit sees it."""
    widest: float
    """The column's own sd, as the fit sees it: the most by which a good cell's noise can vary."""
    median: float
    sd: float
    """This and the median are in the user's units, as is ``step``."""
    step: float
    """The rounding step, or else the least positive value: how near a value must be to a scale's edge to lie on it."""
    quantiles: tuple[float, ...] = ()
    """Of its bulk, as the fit sees them."""
    largest: float = np.inf
    """The largest good value."""

    @classmethod
    def of(cls, values: Array, response: Response) -> "Column":
        z = response.forward(values)
        inside, z = values[np.isfinite(z)], z[np.isfinite(z)]
        centre, median = float(np.median(z)), float(np.median(values))
        spread = robust_spread(z) or abs(centre) or 1.0
        rounding = rounding_of(values)
        step = rounding or float(np.min(values, initial=np.inf, where=values > 0))
        column = cls(response, centre, spread, 0.0, 0.0, median, own_sd(values), step)
        rounding *= float(np.sqrt(np.mean(np.exp(2 * column.log_slope(inside)))))
        bulk = (bulk_of(z) - centre) / spread
        widest = max(winsorised_sd(bulk), rounding, NOISE_FLOOR)
        floor = max(least_sd(z) / spread, rounding / np.sqrt(12), NOISE_FLOOR)
        quantiles = tuple(np.quantile(bulk, QUANTILES, method="inverted_cdf").tolist())
        return replace(column, floor=float(floor), widest=widest, quantiles=quantiles)

    @classmethod
    def plain(cls, values: Array) -> "Column":
        """The identity, for a given noise model. That needs no sketch of the column, which costs most of the time."""
        median = float(np.median(values))
        spread = robust_spread(values) or abs(median) or 1.0
        floor = max(least_sd(values) / spread, NOISE_FLOOR)
        return cls(Response(), median, spread, floor, 1.0, median, spread, 0.0, (0.0,))

    @property
    def bounded(self) -> Response:
        """The response, for filling gaps. An inverse that grows faster than a line must not extrapolate."""
        unbounded = self.response.name != "identity" and np.isinf(self.response.high)
        return replace(self.response, high=self.largest) if unbounded else self.response

    def forward(self, values: Array) -> Array:
        z = (self.response.forward(values) - self.centre) / self.spread
        return np.where(np.isfinite(z), z, OUTSIDE * np.sign(values - self.median))

    def log_slope(self, values: Array) -> Array:
        """The Jacobian of `forward`. At a scale's edge it may be infinite, so it is read half a step inside."""
        response = self.response
        if response.low > -np.inf:
            values = np.clip(values, response.low + self.step / 2, response.high - self.step / 2)
        return response.log_slope(values) - np.log(self.spread)

    def log_fault(self, values: Array) -> Array:
        """The log density of these values if they are wrong, as the fit sees them."""
        return log_fault(values - self.median, self.sd) - self.log_slope(values)

    def log_marginal(self, z: Array) -> Array:
        """The log density of the column's own distribution, smoothed, as the fit sees it."""
        width = max(self.widest / np.sqrt(len(self.quantiles)), self.floor)
        squares = (np.subtract.outer(self.quantiles, z) / width) ** 2
        return normalised(-0.5 * squares)[0] - np.log(len(self.quantiles) * width * np.sqrt(2 * np.pi))

    def log_off_pile(self, values: Array) -> Array:
        """The log of the chance and density of a value off the pile, if one value fills most of the column.

        No narrow noise with tails looks like that, so without this part a rare amount among zeros would be a fault.
        """
        pile = (self.quantiles.count(0.0) - 0.5) / len(self.quantiles)
        side = np.sign(self.quantiles[0]) + np.sign(self.quantiles[-1])  # to which the sketch shows them to lie, or 0
        chance = max(2 * pile - 1, 0.0) * (1 - pile) * (1 + side * np.sign(values - self.median))
        return np.log(chance + 1e-300) + self.log_laplace(values, 1.0)

    def log_laplace(self, values: Array, sds: float) -> Array:
        """The log of a Laplace density with this many of the column's sds, as the fit sees it.

        It is in the user's units, since a wide one on a log scale would excuse a decimal slip.
        """
        width = sds * self.sd / np.sqrt(2)
        return -np.log(2 * width) - np.abs(values - self.median) / width - self.log_slope(values)

    def evidence(self, values: Array) -> float:
        """The log density of the values in the user's units, if on this scale the good ones are Gaussian."""
        good = -0.5 * (np.clip(self.forward(values) / self.widest, -OUTSIDE, OUTSIDE)) ** 2
        good += np.log((1 - FAULT_SHARE) / (self.widest * np.sqrt(2 * np.pi)))
        return float(np.sum(np.logaddexp(good, np.log(FAULT_SHARE) + self.log_fault(values)) + self.log_slope(values)))


def covers(response: Response, values: Array) -> bool:
    """Whether most of the values lie in the scale's domain."""
    return bool(np.isfinite(response.forward(values)).mean() > 0.5)


def likeliest(values: Array, plain: Column) -> Column:
    """The scale on which a column alone is most nearly Gaussian. One other than the identity pays Schwarz's price."""
    others = [Column.of(values, one) for one in Response.candidates(values)[1:] if covers(one, values)]
    price = np.log(len(values))
    return max([plain, *others], key=lambda one: one.evidence(values) - price * (one is not plain)) if others else plain


@dataclass(frozen=True)
class Scaled:
    """Some cells as the fit sees them."""

    values: Array
    log_slope: Array
    log_marginal: Array
    log_extreme: Array
    log_off_pile: Array
    log_fault: Array

    @classmethod
    def of(cls, scales: tuple[Column, ...], columns: Array, values: Array) -> "Scaled":
        parts = np.empty((6, len(values)))
        for scale, own in zip(scales, by_column(columns, len(scales)), strict=True):
            z = scale.forward(values[own])
            slope, fault = scale.log_slope(values[own]), scale.log_fault(values[own])
            extreme = scale.log_laplace(values[own], EXTREME_WIDTH)
            parts[:, own] = z, slope, scale.log_marginal(z), extreme, scale.log_off_pile(values[own]), fault
        return cls(*parts)


def restored(responses: tuple[Response, ...], columns: Array, fitted: Array) -> Array:
    """Fitted cells in the user's units. No responses means the identity for all."""
    if all(response.name == "identity" for response in responses):
        return fitted
    values = np.empty_like(fitted)
    for response, own in zip(responses, by_column(columns, len(responses)), strict=True):
        values[own] = response.inverse(fitted[own])
    return values
