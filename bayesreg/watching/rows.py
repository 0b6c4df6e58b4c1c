"""What a fit holds for each row, in a form that can be cut and joined."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from bayesreg.fitting.events import Events
from bayesreg.fitting.laplace import proba_of
from bayesreg.fitting.learning import Attempt
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.linalg.chain import Chain
from bayesreg.model.likelihood import Sites
from bayesreg.model.readings import Readings
from bayesreg.terms import Array


@dataclass(frozen=True)
class Verdicts:
    """One entry a row, in the order of a problem's rows. The last six are `Events` and their chain, spelled out."""

    proba: Array
    fitted: Array
    scales: Array
    sites: Sites
    shifted: Array
    stuck: Array
    erratic: Array
    single: Array
    """NaN where the row is judged by its cavity."""
    factors: Array
    jumps: Array

    @classmethod
    def of(cls, proba: Array, fitted: Array, scales: Array | float, sites: Sites, events: Events | None) -> "Verdicts":
        zeros = np.zeros(len(proba))
        events, factors, jumps = events or Events(zeros, zeros, zeros), zeros + 1, zeros
        if (chain := events.chain) and chain.factors is not None and chain.jumps is not None:
            factors, jumps = chain.unsorted(chain.factors), chain.unsorted(chain.jumps)
        single = zeros + np.nan if events.single is None else events.single
        runs = events.shifted, events.stuck, events.erratic
        return cls(proba, fitted, zeros + scales, sites, *runs, single, factors, jumps)

    @classmethod
    def of_fit(cls, fit: Fit) -> "Verdicts":
        assert fit.sites
        return cls.of(fit.proba, fit.fitted, fit.scales, fit.sites, fit.events)

    @classmethod
    def of_attempt(cls, attempt: Attempt) -> "Verdicts":
        assert isinstance(attempt.verdict, Sites)
        proba = attempt.problem.with_known(proba_of(attempt))
        return cls.of(proba, attempt.conditioned.mean, attempt.scales, attempt.verdict, attempt.events)

    def events(self, chain: Chain | None = None, usual: float = 1.0) -> Events:
        """With these rows' ``chain``, if its springs are wanted too."""
        single = None if np.isnan(self.single).any() else self.single
        loose = chain and chain.loosened(self.factors[chain.order], self.jumps[chain.order], usual)
        return Events(self.shifted, self.stuck, self.erratic, single, loose)


def _per_row(record: Any) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray | Sites)}


def picked[R](record: R, rows: Array | slice) -> R:
    """These rows of a record whose arrays have the rows along their last axis."""
    if isinstance(record, np.ndarray):
        return record[..., rows]  # type: ignore[return-value]
    assert is_dataclass(record) and not isinstance(record, type)
    return replace(record, **{name: picked(value, rows) for name, value in _per_row(record).items()})


def joined[R](*records: R) -> R:
    """The rows of such records, one after another."""
    first = records[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(records, axis=-1)  # type: ignore[arg-type, return-value]
    assert is_dataclass(first) and not isinstance(first, type)
    return replace(first, **{name: joined(*(getattr(one, name) for one in records)) for name in _per_row(first)})


def stacked(first: Array | None, second: Array | None, sizes: tuple[int, int], blank: Any) -> Array | None:
    """Two optional columns, end to end."""
    if first is None and second is None:
        return None
    pairs = zip((first, second), sizes, strict=True)
    return np.concatenate([np.full(size, blank) if column is None else column for column, size in pairs])


def followed(old: Problem, new: Problem) -> Problem:
    """The rows of one problem, and then those of another that was `posed_like` it."""
    sizes, blanks = (len(old.y), len(new.y)), {"X": 0.0, "y": 0.0, "sigma": 1.0, "known": np.nan, "far": False}
    columns: Any = {name: stacked(getattr(old, name), getattr(new, name), sizes, blanks[name]) for name in blanks}
    return replace(old, **columns, readings=joined(old.readings, new.readings))


def posed_like(
    old: Problem, X: Array, y: Array, sigma: Array | None, censored: Array | None, known: Array | None
) -> Problem:
    """New rows on a problem's scale, read as its own were. Where an error bar is missing, the typical one serves."""
    assert old.recording
    readings = Readings.of(y, censored, old.recording, old.response).measured_from(old.offset)
    if old.sigma is not None:
        slopes = np.exp(np.nan_to_num(old.response.log_slope(y), posinf=0.0, neginf=0.0))
        sigma = slopes * (np.nan if sigma is None else sigma)
        sigma = np.nan_to_num(sigma, nan=float(np.median(old.sigma[-10_000:])))
    return replace(old, X=X, y=readings.heights(old.spread), sigma=sigma, readings=readings, known=known, far=None)
