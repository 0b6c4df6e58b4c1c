"""A regression's choices and learned values, in words and in the user's units."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesreg.estimators.components import period_in_words
from bayesreg.fitting.network import is_plane, plane_of
from bayesreg.fitting.result import Fit
from bayesreg.fitting.tails import has_long_tails
from bayesreg.inputs.encoding import Encoder
from bayesreg.inputs.table import Table
from bayesreg.kernels import (
    Additive,
    Blank,
    Gaussian,
    Holidays,
    Joint,
    Kernel,
    Lag,
    Levels,
    Linear,
    Logarithmic,
    Matern,
    Modulation,
    Periodic,
    Polynomial,
    Product,
    Season,
    Slope,
    Smooth,
    Spline,
    Step,
    Sum,
)
from bayesreg.kernels.additive import timed_walk
from bayesreg.model.response import Response
from bayesreg.noise import Faults
from bayesreg.reports.wording import listed
from bayesreg.terms import Array

WRITTEN_TERMS = 8  # a longer equation is easier to read from coef_
LISTED_STEPS = 5
RESTLESS, SPELL_PAUSE = 16.0, 5  # times the usual variance of a step; and the calm rows that end a spell
ROUGHNESS = {0.5: "very rough", 1.5: "rough", 2.5: "fairly smooth"}
TECHNICAL = re.compile(  # the names of the facts that are for a statistician
    r"Trend|Regularisation|Noise model|Linear algebra|Converged|Draws|Uneven noise|What .* means|[a-z]"
)
SCALES = {
    "sqrt": "square root: larger values scatter more",
    "log": "log: effects multiply, and errors are in proportion to the value",
    "count": "log, of a count: effects multiply",
    "logit": "logit: values are shares, which scatter less near their limits",
    "asinh": "asinh: values are skewed, and scatter more the farther out they lie",
}
SYMBOLS = {
    "scale": "for the curve, how far an input must move to change it much; for noise, the size of a usual error",
    "lam": "how hard the curve is held back from following single rows",
    "eps": "the share of bad rows",
    "beta": "how tightly rows keep to the curve, as 1/(2·sd²)",
    "beta1": "how tightly good rows keep to the curve, as 1/(2·sd²)",
    "beta2": "the same for bad rows",
    "tail": "the share of the bad rows that are wilder still",
    "tails": "the share of the good rows that scatter about twice as far as the others",
    "wild": "the share of the spikes that bear no relation to the curve",
    "slips": "the share of the faults, codes aside, that are a slipped decimal point or a flipped sign",
    "codes": "the share of the faults that are a code, such as −9999",
    "leverage": "how many times likelier a row with extreme inputs is to be bad",
    "df": "how rare large errors are: 1 is wild, and 30 is nearly a bell curve",
    "alpha": "how much small errors resemble a bell curve",
    "sd": "the standard deviation: two thirds of the rows lie within one sd of the curve",
}


def _source(learned: bool) -> str:
    return "learned" if learned else "fixed"


def _lengths(kernel: Kernel, name: str, encoder: Encoder) -> str:
    pairs = zip(getattr(kernel, name), kernel.names, strict=True)
    texts = [f"{period_in_words(owner, value, encoder)} in {owner}" for value, owner in pairs]
    return f"{name} {', '.join(texts)} ({_source(name in kernel.learned)})"


def _parts(kernel: Additive, encoder: Encoder) -> str:
    def names(kind: type) -> list[str]:
        return list(dict.fromkeys(part.names[0] for part in kernel.blocks if type(part) is kind))

    texts, walk = [], kernel.walk
    if walk and walk.input is not None:
        text = f"a level that wanders along {walk.names[0]} (a random walk)" + f" for each {walk.names[-1]}" * (
            walk.group is not None
        )
        texts.append(text + ", restless in spells" * bool(walk.volatility and walk.volatility.varies))
    for part in kernel.blocks:
        if isinstance(part, Season) and not part.changes:
            changing = any(
                isinstance(own, Season) and own.changes and own.period == part.period for own in kernel.blocks
            )
            texts.append(
                f"a season of {period_in_words(part.names[0], part.period, encoder)} in {part.names[0]}"
                + ", slowly changing" * changing
            )
        elif isinstance(part, Holidays):
            days = listed(part.days[:LISTED_STEPS], part.width)
            texts.append(f"an offset for each holiday that recurs in {part.names[0]} ({days})")
        elif isinstance(part, Modulation):
            period = period_in_words(part.names[1], part.period, encoder)
            texts.append(f"an effect of {part.names[0]} that changes in the course of {period}")
    for name in names(Lag):
        lags = [part for part in kernel.blocks if isinstance(part, Lag) and part.names[0] == name]
        delays = " to ".join(period_in_words(lag.names[1], lag.delay, encoder) for lag in lags)
        texts.append(f"an effect of {name} that builds up over {delays}")
    groups = {
        "smooth in {}": names(Smooth),
        "linear in {}": [name for name in names(Slope) if name not in names(Smooth)],
        "an offset for each level of {}": names(Levels) + ([walk.names[0]] if walk and walk.input is None else []),
        "an offset for a blank in {}": names(Blank),
        "an interaction of {}": [name for part in kernel.blocks if isinstance(part, Joint) for name in part.names],
    }
    logged = {part.names[0] for part in kernel.blocks if isinstance(part, Slope) and part.log}
    groups["linear in {}"] = [f"the log of {name}" if name in logged else name for name in groups["linear in {}"]]
    return "; ".join([*texts, *(text.format(", ".join(own)) for text, own in groups.items() if own)]) or "constant"


def _along_time(fit: Fit, encoder: Encoder) -> list[tuple[str, str]]:
    """Where the curve jumps for good, and where it is far more restless than usual; the largest first."""
    walk, chain = timed_walk(fit.model.kernel), fit.events and fit.events.chain
    if not (walk and chain) or chain.factors is None or chain.jumps is None:
        return []

    def largest(rows: Array, sizes: Array, times: Array) -> str:
        top = np.argsort(-sizes)[:LISTED_STEPS]
        places = [_places([time]) for time in encoder.decode(encoder.names.index(walk.names[0]), times[top])]
        if walk.group_column is not None:
            levels, codes = encoder.levels[walk.group_column], chain.groups[rows[top]]
            places = [f"{at} ({levels[code] if levels else code})" for at, code in zip(places, codes, strict=True)]
        more = f", and {len(rows) - len(top):,} smaller ones" * (len(rows) > len(top))
        return f"{walk.names[0]} = {', '.join(places)}{more}"

    lines = []
    if len(rows := np.flatnonzero(chain.jumps)):
        between = (chain.times[rows - 1] + chain.times[rows]) / 2
        lines.append(("Lasting steps", f"at {largest(rows, chain.jumps[rows], between)}"))
    restless = (chain.factors > RESTLESS * chain.usual) & (fit.proba[chain.order] < 0.5) & (chain.index >= 0)
    if len(rows := np.flatnonzero(restless)):
        begins = np.flatnonzero(np.r_[True, (np.diff(rows) > SPELL_PAUSE) | (np.diff(chain.groups[rows]) != 0)])
        ends = fit.fitted[chain.order[np.array([rows - 1, rows])]]
        swings = np.maximum.reduceat(ends.max(axis=0), begins) - np.minimum.reduceat(ends.min(axis=0), begins)
        spells = largest(rows[begins], swings, chain.times[rows[begins]])
        lines.append(("Restless spells", f"taken for real events, from {spells}"))
    return lines


def _places(places: Any) -> str:
    return ", ".join(f"{place:.6g}" if isinstance(place, float) else str(place)[:19] for place in places)


def _recording(fit: Fit, encoder: Encoder) -> list[tuple[str, str]]:
    """The response's scale, and the facts about the table that the default noise model reads."""
    problem, lines = fit.problem, []
    if problem.response.name != "identity":
        lines.append(("Scale of y", f"{SCALES[problem.response.name]}. Results are in y's own units"))
    if problem.readings and (recording := problem.recording):
        texts = [f"rounded to steps of {recording.step:.4g}"] * bool(recording.step)
        texts += [
            f"a {name} at {value:.6g}"
            for name in ("floor", "ceiling")
            if np.isfinite(value := getattr(recording, name))
        ]
        texts += [
            f"{share:.0%} of the rows are {value:.6g}, which is taken as true, and the curve is that of the others"
            for value, share in recording.customs.items()
        ]
        lines += [("Readings", "; ".join(texts))] * bool(texts)
    lines += _along_time(fit, encoder)
    constant = np.bincount(encoder.owners, np.ptp(problem.space.limits, axis=0) > 0) == 0
    if constant.any():
        lines.append(("Ignored", f"{', '.join(np.array(encoder.names)[constant])}: the same in every row"))
    return lines


def _shape(kernel: Kernel, encoder: Encoder) -> str:
    match kernel:
        case Additive():
            return _parts(kernel, encoder)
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
            return f"a step at {kernel.names[0]} = {_places(places)}"
    return type(kernel).__name__


def _noise(fit: Fit, encoder: Encoder) -> str:
    noise, level = fit.model.noise, fit.model.level
    if fit.problem.sigma is not None:
        return "the error bars" + ("" if np.isclose(noise.good_sd, 1) else f" times {noise.good_sd:.3g}")
    problem, bent = fit.problem, fit.problem.response.name != "identity"
    if level is None and not bent:
        return f"sd {noise.good_sd:.3g}, the same everywhere"
    heights, sds = fit.fitted + problem.offset, noise.good_sd * fit.scales
    if bent:
        sds = (problem.response.inverse(heights + sds) - problem.response.inverse(heights - sds)) / 2
    low, high = np.quantile(sds, [0.05, 0.95] if isinstance(noise, Faults) else [0, 1])  # near a limit it may be 0
    if level is None:
        share = f"about {_roughly(100 * noise.good_sd)}% of the value: " * (
            problem.response == Response("log", low=0.0)
        )
        return f"{share}sd from {_roughly(low, 3)} to {_roughly(high, 3)}, depending on the curve's height"
    names = [encoder.names[owner] for owner in encoder.owners]
    names = [name.split("=")[0] for name in level.source.covariates(fit.problem.X[:1])[1]] if level.source else names
    names = [{"season": "the season", "holidays": "holidays"}.get(name.partition("(")[0], name) for name in names] + [
        "the curve's height"
    ]
    drivers = ", ".join(dict.fromkeys(names[covariate] for covariate in level.drivers())) or "the inputs"
    return f"uneven: sd from {_roughly(low, 3)} to {_roughly(high, 3)}, varying with {drivers}"


def _bad_rows(fit: Fit) -> list[tuple[str, str]]:
    """What the noise model expects of outliers: how many, and how far off."""
    noise = fit.model.noise
    if isinstance(noise, Faults):
        text = f"about {_roughly(100 * noise.eps)}% of rows are expected to be single faults"
        runs = int(fit.events.in_run.sum()) if fit.events else 0
        return [("Bad rows", text + f"; {runs:,} more lie in runs, shifted, stuck or erratic" * bool(runs))]
    shares, betas, bad = noise.components()
    if not shares[bad].sum():
        return [("Bad rows", "none: this noise model takes every row for good")]
    sd = np.quantile(np.sqrt(0.5 / betas[bad]), 0.5, weights=shares[bad], method="inverted_cdf")
    size = f"{_roughly(sd / noise.good_sd)} times as far as good rows"
    if fit.problem.sigma is None and fit.model.level is None:
        size += f" (sd {_roughly(sd)})"
    text = f"about {_roughly(100 * shares[bad].sum())}% of rows are expected to be bad"
    if getattr(noise, "beta2_ceiling", None):
        text += f"; those found stand clear of the noise, so their bell curve was widened to scatter {size}"
        return [("Bad rows", f"{text}, which spares good rows that are only a little off")]
    return [("Bad rows", f"{text}, and to scatter {size}")]


def _roughly(number: float, digits: int = 2) -> str:
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.0f}" if 1000 <= rounded < 1e9 else f"{rounded:g}"


def summarised(lines: Sequence[tuple[str, str]], warnings: Sequence[str]) -> str:
    """The facts as text: the warnings and the plain ones first, and then the technical ones."""
    plain = [*(("Warning", warning) for warning in warnings), *(line for line in lines if not TECHNICAL.match(line[0]))]
    technical = [line for line in lines if TECHNICAL.match(line[0])]
    width = max(len(name) for name, _ in plain + technical)
    return "\n\n".join(
        "\n".join(f"{name:{width}}  {text}" for name, text in part) for part in (plain, technical) if part
    )


def glossed(lines: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The facts, and then the meaning of each symbol that they use."""
    written = "\n".join(f"{name} = {text}" for name, text in lines)
    used = [symbol for symbol in SYMBOLS if re.search(rf"\b{symbol} (?:=|\d|from \d)", written)]
    return [*lines, *((f"What {symbol} means", SYMBOLS[symbol]) for symbol in used)]


def _equation(fit: Fit, table: Table) -> list[tuple[str, str]]:
    """A linear fit, written out if it is short and has no category."""
    encoder = table.encoder
    if (
        fit.problem.response.name != "identity"
        or not is_plane(fit.model.kernel)
        or "category" in encoder.kinds
        or len(encoder.names) > WRITTEN_TERMS
    ):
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


def _regularisation(fit: Fit) -> str:
    model = fit.model
    if isinstance(model.kernel, Additive) and model.kernel.parameters():
        return f"each part has a learned variance of its own, in units of 1/(2·lam), where lam = {model.lam:.4g}"
    return f"lam = {model.lam:.4g} ({_source(model.lam_prior is not None)})"


def facts(fit: Fit, table: Table, proba: Array, kernel: Any, noise: Any) -> list[tuple[str, str]]:
    """(name, text) pairs. The ``kernel`` and the ``noise`` model are those that the user gave, if any."""
    model, problem, used = fit.model, fit.problem, int(table.used.sum())
    kernel_source, noise_source = (
        "chosen from the data" if left else "as given" for left in (not isinstance(kernel, Kernel), noise is None)
    )
    rows = f"{used:,} used"
    rows += f"; {len(proba) - used:,} with a blank not used" * (used < len(proba))
    rows += f"; {used - len(problem.y):,} exact copies counted once with their originals" * (len(problem.y) < used)
    stuck = int(np.sum(fit.events.stuck > 0.5)) if fit.events else 0
    rows += f"; {stuck:,} that repeat one reading, like a stuck sensor, flagged" * bool(stuck)
    learned = {*model.noise.learned, *["tails"] * (getattr(noise, "tails", None) is None)}  # even if they were dropped
    values = (
        f"{name} = {getattr(model.noise, name):.4g} ({_source(name in learned)})" for name in model.noise.priors()
    )
    degree = model.trend.degree
    rounding = f"; y is rounded to steps of {problem.resolution:.4g}" * (problem.resolution > 0.5 * model.noise.good_sd)
    tails = "; it has long tails, so only a row that is very far off is flagged" * has_long_tails(model.noise)
    if table.censored is not None:
        rows += f"; {np.count_nonzero(table.censored[table.used]):,} known only to lie beyond a limit"
    if table.known is not None:
        bad, good = (np.sum(table.known[table.used] == verdict) for verdict in (1, 0))
        rows += f"; {bad:,} known to be bad and {good:,} known to be good"
    return [
        ("Flagged", f"{np.sum(proba > 0.5):,} of {used:,} rows, with an outlier probability above 0.5"),
        ("Rows", rows),
        ("Curve", f"{_shape(model.kernel, table.encoder)}; {kernel_source}"),
        *_equation(fit, table),
        *_recording(fit, table.encoder),
        *_negatives(fit),
        ("Noise of good rows", _noise(fit, table.encoder) + rounding + tails),
        *_bad_rows(fit),
        ("Trend", ("none", "constant", "linear")[degree + 1] if degree < 2 else f"polynomial of degree {degree}"),
        ("Regularisation", _regularisation(fit)),
        ("Noise model", f"{type(model.noise).__name__}, {noise_source}: {', '.join(values)}"),
        ("Linear algebra", fit.form),
        ("Converged", "yes" if fit.converged else "no"),
    ]
