"""A fitted curve as a sum of parts with plain names: the trend, each season, each input and each group effect."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.fitting.seasons import CALENDAR
from bayesreg.inputs.encoding import Encoder
from bayesreg.kernels import Additive, Holidays, Kernel, Lag, Linear, Periodic, Product, Season, Walk
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.banded import Muted
from bayesreg.linalg.curve import Curve, chunks
from bayesreg.terms import Array

TREND, NOISE = "trend", "correlated noise"


def seasons_of(kernel: Kernel) -> list[tuple[str, float]]:
    """The input and the period of each of the kernel's seasons."""
    parts = kernel.parts if isinstance(kernel, Additive) else [part for _, part in kernel.summands()]
    return list(dict.fromkeys(season for part in parts if (season := _season(part))))


def _season(part: Kernel) -> tuple[str, float] | None:
    if isinstance(part, Product):
        return _season(part.k1) or _season(part.k2)
    if isinstance(part, Season | Periodic) and len(part.names) == 1:
        return part.names[0], float(np.ravel(part.period)[0])
    return None


def time_of(kernel: Kernel, encoder: Encoder) -> str | None:
    """The input that is time: the one that a walk or a season runs along, or else the first date."""
    walk = kernel.walk if isinstance(kernel, Additive) else None
    names = [walk.names[0]] if walk and walk.input is not None else [name for name, _ in seasons_of(kernel)]
    names += [name for name, kind in zip(encoder.names, encoder.kinds, strict=True) if kind == "date"]
    return next(iter(names), None)


def group_of(kernel: Kernel) -> str | None:
    """The input that has a level or a curve for each of its values, if there is one."""
    walk = kernel.walk if isinstance(kernel, Additive) else None
    return walk.names[-1] if walk and walk.group is not None else None


def season_name(name: str, period: float, encoder: Encoder) -> str:
    return f"season ({period_in_words(name, period, encoder).removeprefix('one ')})"


def period_in_words(name: str, period: float, encoder: Encoder) -> str:
    """A length along this input."""
    if encoder.kinds[encoder.names.index(name)] not in ("date", "duration"):
        return f"{period:.5g}"
    words = [f"one {word}" for word, days in CALENDAR.items() if period == days]
    return words[0] if words else f"{24 * period:.4g} hours" if period < 1 else f"{period:.5g} days"


def components(curve: Curve | AdditiveCurve, kernel: Kernel, encoder: Encoder, X: Array) -> dict[str, Array]:
    """The parts of the curve's mean at these rows, on the response's scale. ``kernel`` is the whole model's."""
    time, found = time_of(kernel, encoder), {TREND: np.zeros(len(X))}
    for source, values in _additive(curve, X) if isinstance(curve, AdditiveCurve) else _summands(curve, X):
        if isinstance(source, str):
            name = source
        elif season := _season(source):
            name = season_name(*season, encoder)
        elif isinstance(source, Walk) and source.group is not None:
            name = " by ".join(source.names)
        elif isinstance(source, Holidays):
            name = "holidays"
        elif isinstance(source, Lag):
            name = source.names[0]
        elif source.names == (time,):
            name = TREND
        else:
            name = " × ".join(source.names)
            name += " (input)" * (name in (TREND, NOISE))
        found[name] = found.get(name, 0.0) + values
    return found


def _additive(curve: AdditiveCurve, X: Array) -> Iterator[tuple[Kernel | str, Array]]:
    sources: dict[str, Kernel | str] = {part.label: part for part in curve.kernel.parts}
    sources |= {"intercept": TREND, NOISE: NOISE}
    return ((sources[label], values) for label, values in curve.parts(X).items())


def _summands(curve: Curve, X: Array) -> Iterator[tuple[Kernel | str, Array]]:
    knots = curve.basis.knots
    c = solve_triangular(curve.basis.factor, curve.weights[: len(knots)], lower=True, trans="T", check_finite=False)
    yield TREND, curve.trend(X) @ curve.weights[len(knots) :]
    if curve.grid:
        (part,) = (part for _, part in curve.grid.kernel.summands() if not isinstance(part, Muted))
        yield part, curve.grid.mean(X)
    for weight, part in curve.basis.kernel.summands():
        if isinstance(part, Muted):
            continue
        if not isinstance(part, Linear):
            yield part, weight * np.concatenate([c @ part(knots, X[rows]) for rows in chunks(len(X), len(c))])
            continue
        terms = weight * part.standardised(X) * (c @ part.standardised(knots))
        yield TREND, np.full(len(X), weight * part.offset * c.sum())
        for position, name in enumerate(part.names):
            yield part.replace(names=(name,)), terms[:, part.owners == position].sum(axis=1)
