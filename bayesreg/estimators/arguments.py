"""From the regressor's arguments to what the fit needs, and from a fit back to arguments."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.fitting import customs
from bayesreg.fitting.limits import refuse_oversized
from bayesreg.fitting.pilot import far_rows
from bayesreg.fitting.problem import Rows, arrange
from bayesreg.fitting.result import Fit
from bayesreg.fitting.seasons import CALENDAR
from bayesreg.fitting.specification import Specification
from bayesreg.inputs.table import Table
from bayesreg.kernels import Additive, Gaussian, Kernel, Linear, Matern, Part, Spline, Walk
from bayesreg.model import jitter
from bayesreg.model.recording import Recording
from bayesreg.model.response import NAMES, Response
from bayesreg.negative import NegativeExamples, Springs
from bayesreg.noise import Faults, Mixture, NoiseModel, Normal
from bayesreg.space import Space
from bayesreg.terms import Array, robust_spread

TRENDS = {None: -1, "constant": 0, "linear": 1}
PLAIN_KERNELS = (Linear(), Gaussian(), Matern(1.5))  # to choose among, where λ or negative examples need one kernel
FARTHEST_SPREAD = 1e120  # of a column, or its inverse: beyond, squares leave floating point
MOST_OUTSIDE = 0.25  # of the rows, beyond a scale that the user named: more are no outliers
LEAST_ROWS = 3  # with two, neither can contradict the other


def specified(estimator: Any, negative: bool) -> Specification:
    """Check the constructor's arguments."""
    kernel, noise, lam, trend = estimator.kernel, estimator.noise, estimator.lam, estimator.trend
    kernels = tuple(kernel) if isinstance(kernel, list | tuple) and kernel else () if kernel is None else (kernel,)
    kernels = tuple(Additive([one]) if isinstance(one, Part | Walk) else one for one in kernels)
    if not all(isinstance(one, Kernel) for one in kernels):
        raise TypeError(f"kernel must be None or an object like bayesreg.kernels.Gaussian(); got {kernel!r}.")
    if not isinstance(noise, NoiseModel | None):
        raise TypeError(f"noise must be None or an object like bayesreg.noise.Mixture(); got {noise!r}.")
    if lam is not None and not (isinstance(lam, Real) and 0 < float(lam) < np.inf):
        raise ValueError(f"lam must be a positive, finite number; got {lam!r}.")
    if not isinstance(trend, str | None) or trend not in TRENDS:
        raise ValueError(f"trend must be None, 'constant' or 'linear'; got {trend!r}.")
    if estimator.response is not None and estimator.response not in NAMES:
        raise ValueError(f"response must be None or one of {', '.join(map(repr, NAMES))}; got {estimator.response!r}.")
    if any(isinstance(one, Additive) for one in kernels) and (negative or len(kernels) > 1):
        raise ValueError("An Additive kernel cannot be one of a list, nor be used with negative examples.")
    kernels = kernels or PLAIN_KERNELS * (negative or lam is not None)
    if estimator.season is not None and kernels:
        raise ValueError(
            "season shapes the default kernel. With a kernel, lam or negative examples, add Periodic(...)."
        )
    lam = None if lam is None else float(lam)
    return Specification(
        kernels, Faults() if noise is None else noise, lam, TRENDS[trend], seasons=periods_of(estimator.season)
    )


def periods_of(season: Any) -> tuple[float, ...] | None:
    """The periods that the argument ``season`` names, in days if they are spans of time."""
    if season is None:
        return None
    periods = []
    for one in season if isinstance(season, Sequence | np.ndarray) and not isinstance(season, str) else [season]:
        try:
            if isinstance(one, str):
                one = (
                    CALENDAR.get(one.strip().lower()) or pd.to_numeric(one, errors="coerce")
                    if not _is_span(one)
                    else pd.Timedelta(one)
                )
            period = (
                pd.Timedelta(one) / pd.Timedelta(days=1) if isinstance(one, timedelta | np.timedelta64) else float(one)
            )
        except (TypeError, ValueError):
            period = np.nan
        if not 0 < period < np.inf:
            raise ValueError(
                f"A season is 'day', 'week', 'year', a duration such as '12h' or a positive number; got {season!r}."
            )
        periods.append(float(period))
    return tuple(periods)


def _is_span(text: str) -> bool:
    return any(character.isdigit() for character in text) and text.strip()[-1].isalpha()


def negative_inputs_of(negative: NegativeExamples, table: Table) -> pd.DataFrame:
    if not isinstance(negative, NegativeExamples):
        raise TypeError(f"negative must be a bayesreg.NegativeExamples; got {type(negative).__name__}.")
    names, inputs = list(table.encoder.names), negative.X
    if set(names) <= set(inputs.columns):
        return inputs[names]
    if inputs.shape[1] != len(names) or (len(names) > 1 and all(isinstance(name, str) for name in inputs.columns)):
        raise ValueError(f"The negative examples have the inputs {list(inputs.columns)}, but the data have {names}.")
    return inputs.set_axis(names, axis=1)


def _require_squarable(name: str, spread: float) -> None:
    if not 1 / FARTHEST_SPREAD < spread < FARTHEST_SPREAD:
        raise ValueError(f"{name} varies by about {spread:.0e}, too far from 1 to square. Rescale it.")


def posed(
    estimator: Any,
    table: Table,
    specification: Specification,
    negative: NegativeExamples | None,
    negative_inputs: pd.DataFrame | None,
) -> tuple[Rows, Specification, Array]:
    """The rows that a table poses, the specification with its scales, and each table row's position (0 if unused)."""
    used, encoder = np.flatnonzero(table.used), table.encoder
    if len(used) < LEAST_ROWS:
        raise ValueError(f"Too few rows: a fit needs {LEAST_ROWS} without a blank, but got n_samples = {len(used)}.")
    if table.censored is not None and not specification.faults:
        raise ValueError("censored needs the default noise model, Faults; the others take y for the value.")
    refuse_oversized(len(used), len(encoder.names), table.X.shape[1])
    papers = estimator.kernel is not None and isinstance(estimator.noise, Mixture | Normal)  # y is then the value
    dates = tuple(column for column, owner in enumerate(encoder.owners) if encoder.kinds[owner] == "date")
    words = [one for one in np.atleast_1d(np.array(estimator.season, dtype=object)) if isinstance(one, str)]
    if any(word.strip()[-1].isalpha() for word in words) and not {"date", "duration"} & set(encoder.kinds):
        raise ValueError(
            f"season={estimator.season!r} needs a date among the inputs. For a numeric time, give a number."
        )
    columns: list[Any] = [table.X, table.y, table.sigma, table.censored, table.known]
    columns = columns if table.used.all() else [None if column is None else column[used] for column in columns]
    # Rows are copies of each other only if they agree in all of these too.
    marks = [np.nan_to_num(column, nan=2.0) for column in columns[3:] if column is not None]
    positions, keys = (
        np.zeros(len(table.y), dtype=np.intp),
        np.column_stack([columns[0], *marks]) if marks else columns[0],
    )
    order, positions[used] = arrange(
        keys, columns[1], columns[2], merge_copies=not papers, lead=dates[0] if dates else 0
    )
    X, y, sigma, censored, known = (None if column is None else column[order] for column in columns)
    assert X is not None and y is not None
    for column, owner in zip(X.T, encoder.owners, strict=True):
        _require_squarable(
            encoder.names[owner],
            float(np.nan_to_num(np.fmax.reduce(column)) - np.nan_to_num(np.fmin.reduce(column))) or 1.0,
        )
    springs = None
    if negative is not None:
        springs = Springs(encoder.encode(negative_inputs), negative.y, negative.margin, negative.strength)
        if np.isnan(springs.X).any():
            raise ValueError("A negative example has a blank input.")
    # With one input, a line's or a spline's λ absorbs the unit, so it can be learned in the user's.
    scaled = specification.lam is None and not (X.shape[1] == 1 and isinstance(estimator.kernel, Linear | Spline))
    levels = [len(own) for own in encoder.levels] if encoder.compact else []
    centred = specification.degree >= 0
    space = Space.of(
        X, encoder.names, encoder.owners, centred=centred, scaled=scaled, levels=levels, zones=encoder.zones
    )
    _require_squarable(table.y_name, robust_spread(y[:: 1 + len(y) // 1000]) or 1.0)
    digits = jitter.digits_of(y) if specification.faults else None
    recording, faults = None if papers else Recording.of(y, digits=digits), specification.faults
    if recording and faults and faults.customary is not None and len(values := customs.named(faults.customary, y)):
        recording = customs.recorded(y, recording, values)
    far = far_rows(X, space) if specification.faults else None
    responses = _responses(estimator, recording.measured(y) if recording else y, sigma is None and not negative)
    rows = Rows(X, y, sigma, censored, known, space, dates, springs, recording, far)
    return rows, replace(specification, responses=responses), positions


def _is_unitless(noise: NoiseModel | None) -> bool:
    return noise is None or isinstance(noise, Faults) and noise.beta1 is None and noise.beta2 is None


def _responses(estimator: Any, y: Array, unitless: bool) -> tuple[Response, ...]:
    """The scales to choose among. Where y is never negative, neither is a curve that the data chose."""
    if estimator.response is not None:
        found = [Response.named(estimator.response, y)]
        if (outside := np.mean((y < found[0].low) | (y > found[0].high))) > MOST_OUTSIDE:
            raise ValueError(
                f"{outside:.0%} of y lies outside the range of the scale {estimator.response!r}, "
                f"{found[0].low:g} to {found[0].high:g}. Leave response out, or choose another."
            )
    elif unitless and estimator.kernel is None and _is_unitless(estimator.noise) and estimator.lam is None:
        found = Response.candidates(y, flexible=True)
    else:
        return (Response(),)
    return tuple(replace(response, low=0.0) if y.min() >= 0 else response for response in found)


def chosen(fit: Fit, trend: str | None) -> dict[str, Any]:
    """See `RobustRegressor.chosen_`."""
    model, response = fit.model, fit.problem.response
    kernel, noise = model.kernel, model.noise
    if isinstance(noise, Faults):
        runs = noise.runs and replace(noise.runs, learned=False)
        level = replace(model.level, learned=False) if model.level else False
        customary = list(recording.customs) if (recording := fit.problem.recording) else []
        noise = noise.replace(level=level, runs=runs or noise.runs, customary=customary)
    if isinstance(kernel, Additive) and (walk := kernel.walk) and walk.volatility:
        held = walk.replace(volatility=replace(walk.volatility, learned=False))
        kernel = kernel.replace(parts=[held if part is walk else part for part in kernel.parts])
    return {
        "kernel": kernel,
        "noise": noise,
        "lam": model.lam,
        "trend": trend,
        "response": None if response == Response() else response.name,
    }
