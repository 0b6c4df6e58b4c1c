"""A regression's choices and learned values, in words and in the user's units."""

import numpy as np

from bayesreg.fitting.minimum import Fit
from bayesreg.fitting.network import is_plane, plane_of
from bayesreg.fitting.seasons import CALENDAR
from bayesreg.inputs.encoding import Encoder
from bayesreg.inputs.table import Table
from bayesreg.kernels import (
    Gaussian,
    Kernel,
    Linear,
    Logarithmic,
    Matern,
    Periodic,
    Polynomial,
    Product,
    Spline,
    Step,
    Sum,
)
from bayesreg.terms import Array

WRITTEN_TERMS = 8  # a longer equation is easier to read from coef_
ROUGHNESS = {0.5: "very rough", 1.5: "rough", 2.5: "fairly smooth"}


def _source(learned: bool) -> str:
    return "learned" if learned else "fixed"


def _lengths(kernel: Kernel, name: str, encoder: Encoder) -> str:
    texts = []
    for value, owner in zip(getattr(kernel, name), kernel.names, strict=True):
        dated = encoder.kinds[encoder.names.index(owner)] in ("date", "duration")
        seasons = [f"one {season}" for season, days in CALENDAR.items() if dated and value == days]
        texts.append(f"{seasons[0] if seasons else f'{value:.4g}' + ' days' * dated} in {owner}")
    return f"{name} {', '.join(texts)} ({_source(name in kernel.learned)})"


def _shape(kernel: Kernel, encoder: Encoder) -> str:
    match kernel:
        case Sum() | Product():
            joint = "; plus " if isinstance(kernel, Sum) else "; times "
            return _shape(kernel.k1, encoder) + joint + _shape(kernel.k2, encoder)
        case Logarithmic():
            names = ", ".join(encoder.names[owner] for owner in encoder.owners[np.isfinite(kernel.knees)])
            return f"{_shape(kernel.kernel, encoder)}, on a log scale of {names or 'no input'}"
        case Linear():
            return "linear"
        case Polynomial():
            return f"polynomial of degree {kernel.degree}"
        case Spline():
            return f"spline of order {kernel.order}"
        case Gaussian():
            return f"smooth (Gaussian kernel), {_lengths(kernel, 'scale', encoder)}"
        case Matern():
            return f"{ROUGHNESS[kernel.nu]} (Matérn {2 * kernel.nu:.0f}/2 kernel), {_lengths(kernel, 'scale', encoder)}"
        case Periodic():
            return f"a season, {_lengths(kernel, 'period', encoder)}"
        case Step():
            places = encoder.decode(encoder.names.index(kernel.names[0]), np.atleast_1d(kernel.at))
            texts = [f"{place:.6g}" if isinstance(place, float) else str(place)[:19] for place in places]
            return f"a step at {kernel.names[0]} = {', '.join(texts)}"
    return type(kernel).__name__


def _noise(fit: Fit, encoder: Encoder) -> str:
    noise, level = fit.model.noise, fit.model.level
    if fit.problem.sigma is not None:
        return "the error bars" + ("" if np.isclose(noise.good_sd, 1) else f" times {noise.good_sd:.3g}")
    if level is None:
        return f"sd {noise.good_sd:.3g}, the same everywhere"
    names = [*(encoder.names[owner] for owner in encoder.owners), "the curve's height"]
    drivers = ", ".join(dict.fromkeys(names[covariate] for covariate in level.drivers())) or "the inputs"
    low, high = noise.good_sd * np.quantile(fit.scales, [0, 1])
    return f"uneven: sd from {low:.3g} to {high:.3g}, varying with {drivers}"


def _equation(fit: Fit, table: Table) -> list[tuple[str, str]]:
    """A linear fit, written out if it is short and has no category."""
    encoder = table.encoder
    if not is_plane(fit.model.kernel) or "category" in encoder.kinds or len(encoder.names) > WRITTEN_TERMS:
        return []
    slopes, intercept = plane_of(fit)
    units = {"date": " (days since 1970)", "duration": " (days)"}
    terms = (
        f" {'−' if slope < 0 else '+'} {abs(slope):.4g}·{name}{units.get(kind, '')}"
        for slope, name, kind in zip(slopes, encoder.names, encoder.kinds, strict=True)
    )
    return [("Equation", f"{table.y_name} = {intercept:.4g}{''.join(terms)}")]


def _negatives(fit: Fit) -> list[tuple[str, str]]:
    if (springs := fit.problem.springs) is None:
        return []
    overruled = springs.overruled(fit.curve.mean(springs.X))
    return [("Negative examples", f"{len(overruled):,} given; {overruled.sum():,} overruled by the data")]


def facts(fit: Fit, table: Table, proba: Array, chosen: tuple[bool, bool]) -> list[tuple[str, str]]:
    """(name, text) pairs. ``chosen`` says whether the kernel and the noise model were left to the data."""
    model, problem, used = fit.model, fit.problem, int(table.used.sum())
    kernel_source, noise_source = ("chosen from the data" if left else "as given" for left in chosen)
    rows = f"{used:,} used"
    rows += f"; {len(proba) - used:,} with a blank not used" * (used < len(proba))
    rows += f"; {used - len(problem.y):,} exact copies counted once with their originals" * (len(problem.y) < used)
    values = (
        f"{name} = {getattr(model.noise, name):.4g} ({_source(name in model.noise.learned)})"
        for name in model.noise.priors()
    )
    degree = model.trend.degree
    rounding = f"; y is rounded to steps of {problem.resolution:.4g}" * (problem.resolution > 0.5 * model.noise.good_sd)
    return [
        ("Rows", rows),
        ("Flagged", f"{np.sum(proba > 0.5):,} with an outlier probability above 0.5"),
        ("Curve", f"{_shape(model.kernel, table.encoder)}; {kernel_source}"),
        *_equation(fit, table),
        *_negatives(fit),
        ("Trend", ("none", "constant", "linear")[degree + 1] if degree < 2 else f"polynomial of degree {degree}"),
        ("Regularisation", f"lam = {model.lam:.4g} ({_source(model.lam_prior is not None)})"),
        ("Noise of good rows", _noise(fit, table.encoder) + rounding),
        ("Noise model", f"{type(model.noise).__name__}, {noise_source}: {', '.join(values)}"),
        ("Linear algebra", fit.form),
        ("Converged", "yes" if fit.converged else "no"),
    ]
