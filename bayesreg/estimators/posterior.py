"""A regression's full posterior, which predicts, scores and reports as the fit does."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesreg.estimators.base import FLAG_ABOVE
from bayesreg.estimators.predictive import Predictive
from bayesreg.fitting.progress import one_thread
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.curve import Curve
from bayesreg.posterior import basis, diagnostics, sampling
from bayesreg.posterior.averages import Averages
from bayesreg.posterior.derived import Plane
from bayesreg.posterior.sampling import Settings
from bayesreg.posterior.target import Target, held_values
from bayesreg.posterior.trace import Tally, Trace
from bayesreg.posterior.tree import aligned, tree_of
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array, Prior

if TYPE_CHECKING:
    import pymc as pm

    from bayesreg.estimators.regressor import RobustRegressor

MAX_ROWS = 1_000_000  # the kept draws then take 2 GB
SHARED = ("table_", "fit_", "positions_", "negative_inputs_", "n_features_in_", "feature_names_in_")
CLEAR = 0.9  # the gap between the fit's probability and the posterior's at which they plainly contradict each other


class Posterior(Predictive):
    """What `RobustRegressor.sample` returns.

    Attributes
    ----------
    idata : xarray.DataTree
        The draws, for ArviZ.
    outlier_proba_, outliers_ : ndarray
        One entry a training row, in input order. A row that cannot be judged has NaN and False.
    converged_ : bool
        Whether every check passed. ``warnings_`` says which did not.
    """

    idata: Any
    positions_: Array
    priors_: dict[str, Prior]
    listed_: Array
    """The table's rows that ``idata`` has."""
    held_: Array
    """Which of the fit's rows are taken for bad where a draw has no ``in_run``."""
    proba_squares_: Array
    sampled_: tuple[tuple[str, str], ...]
    diagnostics_: tuple[str, ...]

    @property
    def row_labels_(self) -> pd.Index:
        return self.table_.inputs.index

    @property
    def outlier_count_(self) -> pd.Series:
        """The posterior probability of each number of outliers."""
        counts = pd.Series(self.idata["outliers"]["n_outliers"].values.ravel(), name="n_outliers")
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    def __repr__(self) -> str:
        return f"Posterior({dict(self.sampled_)['Draws']})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_averages", "_row_checks")}

    def __copy__(self) -> "Posterior":
        return self  # nothing changes it, and a copy would lose the curves that it has made

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from bayesreg.estimators.regressor import RobustRegressor

        return RobustRegressor().__sklearn_tags__()

    def fit(self, *_: Any, **__: Any) -> None:
        """A posterior is not refitted; scikit-learn's checks of new rows only ask that the method exist."""
        raise TypeError("A posterior cannot be refitted: fit a RobustRegressor, and call its sample().")

    @cached_property
    def _averages(self) -> Averages:
        return Averages(Target(self.fit_, self.priors_, self.held_), self.idata, self.positions_[self.listed_])

    def _curves(self) -> list[Curve | AdditiveCurve]:
        """One for each of the draws that predictions average."""
        with one_thread():
            return list(self._averages.curves())

    def _moments(self, X: Array, with_sd: bool) -> Array:
        moments = self._averages.moments(X, with_sd)
        moments[:, 0] += self.fit_.problem.offset
        return moments

    def _interval(self, X: Array, prob: float, scales: Array | None) -> Array:
        return self._averages.interval(X, prob, scales) + self.fit_.problem.offset

    def _proba(self, X: Array, y: Array, scales: Array, censored: Array | None) -> Array:
        return self._averages.proba(X, y, scales, censored)

    def _facts(self) -> list[tuple[str, str]]:
        return list(self.sampled_)

    def _per_row(self, values: Array) -> Array:
        """From the rows of ``idata`` to those of the table."""
        own = np.full(len(self.fit_.proba), np.nan)
        own[self.positions_[self.listed_]] = values
        return np.where(self.table_.used, own[self.positions_], np.nan)

    @cached_property
    def _row_checks(self) -> dict[str, Array]:
        proba = self.idata["rows"]["outlier_proba"].values
        columns = diagnostics.row_diagnostics(proba, self.proba_squares_, diagnostics.REPORTED_ROWS)
        names = ("outlier_proba_mcse", "outlier_proba_ess", "outlier_proba_rhat")
        return {name: self._per_row(column) for name, column in zip(names, columns, strict=True)}

    def _findings(self) -> Findings:
        findings = self._findings_of(self.table_, self.outlier_proba_, self._row_checks)
        counts = self.idata["outliers"]["n_outliers"].values.ravel()
        return replace(findings, outlier_counts=counts, diagnostics=self.diagnostics_)


def _distinct(positions: Array) -> Array:
    """The rows that have a position, less the pasted copies after the first."""
    used = np.flatnonzero(positions >= 0)
    return used[np.sort(np.unique(positions[used], return_index=True)[1])]


def sample(
    estimator: "RobustRegressor", settings: Settings, priors: Mapping[str, Prior] | None, random_state: Any
) -> tuple[Posterior, list[str]]:
    """See `RobustRegressor.sample`, which warns of the doubts that come back with the posterior."""
    fit = estimator.fit_
    if len(fit.proba) > MAX_ROWS:
        raise ValueError(
            f"sample takes at most {MAX_ROWS:,} rows, but the fit has {len(fit.proba):,}. With so many, use the fit's "
            "own probabilities and intervals."
        )
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    posterior, table = Posterior(), estimator.table_
    vars(posterior).update({name: getattr(estimator, name) for name in SHARED if hasattr(estimator, name)})
    posterior.priors_ = dict(priors or {})
    target, rows = Target(fit, posterior.priors_), estimator.positions_[table.used]
    posterior.listed_, posterior.held_ = np.flatnonzero(table.used), target.held
    tally = Tally(np.bincount(rows), Plane.of(fit, table.encoder))
    y = pd.Series(table.y, table.inputs.index)[table.used]

    def judge(trace: Trace) -> tuple[xr.DataTree, diagnostics.Checks]:
        tree = tree_of(trace, target, tally, table.encoder, rows, y, settings.stretch(target.size))
        return tree, diagnostics.check(tree, trace.proba_squares.mean(axis=0)[rows])

    run = sampling.run(target, settings, tally, judge, np.random.default_rng(random_state))
    trace, checks, posterior.idata = run.trace, run.checks, run.tree
    posterior.proba_squares_ = trace.proba_squares.mean(axis=0)[rows]
    posterior.outlier_proba_ = posterior._per_row(np.minimum(trace.proba.mean(axis=(0, 1), dtype=float)[rows], 1.0))
    posterior.diagnostics_ = checks.sentences
    algebra = run.form.name + f", with an error of {run.error:.1g} in the log density" * bool(run.error)
    posterior.sampled_ = _described(posterior, estimator, run.settings, algebra, not checks.doubts)
    posterior.idata = aligned(posterior.idata)  # last, so that the checks and the summary use every draw
    coarse = (
        f"The curve's basis is too coarse for some of the draws (the log density is off by at least {run.error:.2g}), "
        "so they are only close to the posterior."
    )
    contradicted = int(np.sum(np.abs(posterior.outlier_proba_ - estimator.outlier_proba_) > CLEAR))
    contrary = (
        f"The posterior contradicts the fit on {contradicted:,} of the rows. The fit follows the explanations that its "
        "search found, and the chains have found another. Look at both."
    )
    unresolved = run.error > basis.TOLERANCE or not run.form.resolved
    return posterior, [*checks.doubts, coarse * unresolved, contrary * bool(contradicted)]


def _described(
    posterior: Posterior, estimator: "RobustRegressor", settings: Settings, algebra: str, mixed: bool
) -> tuple[tuple[str, str], ...]:
    """The facts of a posterior. Each learned value is given as its median and central 90% interval."""
    of_fit, tree, thin = dict(estimator._facts()), posterior.idata, settings.thin or 1
    low, middle, high = np.quantile(tree["outliers"]["n_outliers"], [0.05, 0.5, 0.95], method="nearest")
    lines = [
        ("Rows", of_fit["Rows"]),
        ("Flagged", f"{posterior.outliers_.sum():,} with an outlier probability above 0.5"),
        ("Number of outliers", f"{middle:,} (90% interval {low:,} to {high:,})"),
        *(
            (f"{name}, as fitted", of_fit[name])
            for name in ("Curve", "Scale of y", "Trend", "Noise model")
            if name in of_fit
        ),
    ]
    for name, draws in tree["posterior"].data_vars.items():
        if name not in ("rises", "n_outliers"):
            owners = [f" in {owner}" for owner in draws[draws.dims[2]].values] if draws.ndim == 3 else [""]
            ranges = np.quantile(draws.values, [0.05, 0.5, 0.95], axis=(0, 1)).reshape(3, -1).T
            for owner, (low, middle, high) in zip(owners, ranges, strict=True):
                lines.append((f"{name}{owner}", f"{middle:.4g} (90% interval {low:.4g} to {high:.4g})"))
    if differing := int(np.sum(np.abs(posterior.outlier_proba_ - estimator.outlier_proba_) > FLAG_ABOVE)):
        why = "the fit follows one explanation of the data, and the posterior weighs all"
        lines.append(("Beside the fit", f"the verdict on {differing:,} of the rows is different: {why}"))
    lines.append(("Held at the fit's values", "; ".join(held_values(posterior.fit_))))
    return (
        *lines,
        ("Draws", f"{settings.chains} chains of {settings.draws:,} draws" + f", {thin} sweeps apart" * (thin > 1)),
        ("Linear algebra", algebra),
        ("Converged", f"{'yes' if mixed else 'no'}. {' '.join(posterior.diagnostics_)}"),
    )


def to_pymc(estimator: "RobustRegressor", priors: Mapping[str, Any] | None, betas: bool) -> "pm.Model":
    """See `RobustRegressor.to_pymc`."""
    from bayesreg.posterior.generative import generative_model

    table = estimator.table_
    listed = _distinct(np.where(table.used, estimator.positions_, -1))
    rows, labels = estimator.positions_[listed], table.inputs.index[listed]
    return generative_model(estimator.fit_, table.encoder, rows, labels, dict(priors or {}), betas)
