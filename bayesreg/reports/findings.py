"""The plain record that an estimator hands to a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesreg.model.response import Response
from bayesreg.reports.scales import Scale
from bayesreg.terms import Array

type Predictor = Callable[[pd.DataFrame], tuple[Array, Array | None, Array | None]]
"""Rows of inputs → the curve (n,), its interval (n, 2) and a good observation's interval (n, 2); either may be None."""


@dataclass(frozen=True)
class Negatives:
    """Negative examples: the curve should stay ``margin`` away from ``y`` at ``inputs``."""

    inputs: pd.DataFrame
    y: Array
    margin: Array
    overruled: Array
    """Whether the data kept the curve inside the margin."""


@dataclass(frozen=True)
class Cycle:
    """A season, as the ``values`` of y ``at`` one cycle of an ``input``."""

    name: str
    input: str
    at: pd.Series
    values: Array


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a model made of some rows, in the user's units. A per-row array has an entry for each row of ``inputs``.

    Only ``inputs`` and ``outlier_proba`` are required; a report leaves out what it is not given.
    """

    inputs: pd.DataFrame
    """Every row, used or not, in input order and the user's dtypes. The index holds the labels, which may repeat."""
    outlier_proba: Array
    """NaN for a row that was not used."""
    y: Array | None = None
    """The observed values, NaN where blank; or class labels, of any dtype but float."""
    y_name: str = "y"
    fitted: Array | None = None
    """The curve, NaN where it is unknown; or the predicted class, or the cluster."""
    lower: Array | None = None
    upper: Array | None = None
    """The range in which a good observation falls with probability ``prob``."""
    prob: float = 0.9
    sigma: Array | None = None
    """Each row's error bar, as one sd."""
    size: Array | None = None
    """The residual in local noise sds, or any figure whose magnitude grows with how odd a row is. It breaks ties."""
    fault: Array | None = None
    """What each row looks like if it is flagged: decimal, sign, code, stuck, shift or spike."""
    restored: Array | None = None
    """The value that a slipped point or a flipped sign hides; NaN for the other rows."""
    censored: Array | None = None
    """−1 where the value is below y, and 1 where it is above."""
    known: Array | None = None
    """1 for a row that a person has found bad, 0 for one found good, and NaN for the others."""
    time: str | None = None
    """The input that is time. Left out, it is the first date."""
    group: str | None = None
    """An input that names the rows' groups, even if it holds numbers."""
    response: Response | None = None
    """The scale on which y is drawn."""
    effect: Callable[[int, pd.Series], pd.DataFrame] | None = None
    """An input's position and values → y's ``value``, ``lower`` and ``upper`` there, averaged over the other inputs."""
    seasons: Callable[[], Sequence[Cycle]] | None = None
    """It and ``effect`` are called later, as ``predict`` is."""
    calibrated: bool = True
    """False if the model may not fit, so that no count of false flags can be promised."""
    extra: Mapping[str, Array] = field(default_factory=dict)
    """More columns for the table. The page explains ``outlier_proba_mcse``, ``outlier_proba_ess``,
    ``outlier_proba_rhat`` and ``outside_range`` (booleans: the inputs lie beyond those of the fit)."""
    predict: Predictor | None = None
    """Draws curves, surfaces and effects. It is called later, with frames that have the columns and kinds of ``inputs``
    (whole numbers may come as floats) and no blanks, so it must not change if the estimator is refitted. It need not
    pickle."""
    noun: str = "row"
    """What the page calls the things that are judged; its plural takes an s."""
    meaning: str = "the row is an outlier"
    """The end of "The probability that …"."""
    facts: Sequence[tuple[str, str]] = ()
    """What the model chose and learned, as (name, text)."""
    details: Sequence[tuple[str, str]] = ()
    """More facts, for a statistician. The page folds them away."""
    warnings: Sequence[str] = ()
    """Reasons to doubt the result. They stand beside the answer."""
    notes: Sequence[str] = ()
    negatives: Negatives | None = None
    outlier_counts: Array | None = None
    """Posterior draws of the number of outliers."""
    diagnostics: Sequence[str] = ()
    """How well the sampler worked, in sentences. A bad result belongs in ``warnings`` too."""

    def __post_init__(self) -> None:
        names = ("outlier_proba", "y", "fitted", "lower", "upper", "size", "fault", "restored", "censored", "known")
        own = {name: getattr(self, name) for name in names}
        for name, values in {**self.extra, **own}.items():
            if values is not None and np.shape(values) != (len(self.inputs),):
                raise ValueError(f"{name} has shape {np.shape(values)}, but there are {len(self.inputs)} rows.")
        for name, values in own.items():
            if values is not None:
                object.__setattr__(self, name, np.asarray(values))
        if (self.lower is None) != (self.upper is None):
            raise ValueError("lower and upper must be given together.")

    def scales(self) -> list[Scale]:
        return [Scale.of(name, column, name == self.group) for name, column in self.inputs.items()]

    @property
    def residual(self) -> Array | None:
        """Observed minus fitted, where both are measurements rather than classes."""
        if self.y is None or self.fitted is None or "f" not in (self.y.dtype.kind, self.fitted.dtype.kind):
            return None
        return self.y - self.fitted
