"""Kernel regression as an inverse problem, regularised by a spectral filter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import RegressionMixin
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.inputs.encoding import as_array
from bayesreg.inputs.table import read_new
from bayesreg.kernels import Gaussian, Kernel, Linear, Matern
from bayesreg.linalg.curve import Trend
from bayesreg.methods.options import kernel_or_default, noise_or_default, require_number, require_one_of
from bayesreg.methods.spectral.bends import FOR_BENDS, bent, bent_inputs, proposed_bends
from bayesreg.methods.spectral.filters import FILTERS
from bayesreg.methods.spectral.limits import best_path, expected
from bayesreg.methods.spectral.path import Judged, Path, Settings, fit_coupled, fit_path
from bayesreg.methods.supervised import SupervisedMixin
from bayesreg.noise import NoiseModel, Normal
from bayesreg.quiet import ignoring
from bayesreg.reports.findings import Findings
from bayesreg.space import Space
from bayesreg.terms import Array

# Beyond its scale a stationary kernel falls back to the mean, and would flag a remote row that follows the trend.
KERNELS = (Linear(), Gaussian(), Linear() + Matern(1.5))


class SpectralRegressor(SupervisedMixin, MultiOutputMixin, RegressionMixin, BaseEstimator):
    """f = b₀ + Σ c_i G(x_i, ·) with c = W^½·g(W^½ K W^½/n)·W^½·y/n, for a filter g. y may have several columns.

    `RobustRegressor` first learns the kernel's scales and judges the rows, which sets the weights W; they average 1.
    One eigendecomposition then gives the filter's whole path, and the leave-one-out errors that choose τ.

    Parameters
    ----------
    filter : "tikhonov", "tsvd", "landweber", "iterated_tikhonov" or "nu"
    kernel : Kernel, optional
        Left out, it is chosen as `RobustRegressor` chooses it; for coupled outputs it is ``Gaussian()``. It
        then sees long-tailed inputs on a scale that draws their tails in, unless the evidence is against that.
    tau : float or list of floats, optional
        The value, or the values to choose among. Landweber stops after 1/(step·τ) iterations, and the ν-method after
        the square root of that.
    iterations : int, optional
        For those two, in place of τ. For iterated Tikhonov, beside τ; 3 if left out.
    step : float, optional
        Of Landweber and the ν-method. Left out, it is one over the largest eigenvalue.
    nu : float
        The ν-method's ν.
    coupling : float, matrix or "auto", optional
        Outputs share the kernel G(x, x′)·B, and one τ. A float from 0 to 1 is B's off-diagonal entry, with 1 on the
        diagonal. "auto" learns B from the outputs' separate fits. Left out, each output is fitted alone.
    noise : NoiseModel, optional
        Left out, it is chosen likewise. ``Normal()`` gives every row the same weight.
    fit_intercept : bool
        Whether there is an unpenalised b₀.

    Attributes
    ----------
    outlier_proba_ : for each row; with several outputs, the largest of its ``cell_outlier_proba_``
    taus_, path_errors_ : the path, and the weighted leave-one-out RMSE along it; see `predict_path`
    tau_, n_iter_, kernel_, noise_ : what was chosen. Where y has columns, these and the two above are lists by output.
    pilots_ : each output's `RobustRegressor`; none if the noise is ``Normal()`` and the kernel has nothing to learn
    bends_ : only if tails were drawn in: each encoded column's centre c and width w, which is 0 if it was left alone.
        ``kernel_`` and ``pilots_`` then take c + w·asinh((x − c)/w) in place of x.
    coupling_, outliers_, converged_
    """

    pilots_: list[RobustRegressor]

    def __init__(
        self,
        filter: str = "tikhonov",
        *,
        kernel: Kernel | None = None,
        tau: float | Sequence[float] | None = None,
        iterations: int | None = None,
        step: float | None = None,
        nu: float = 1.0,
        coupling: Any = None,
        noise: NoiseModel | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.filter = filter
        self.kernel = kernel
        self.tau = tau
        self.iterations = iterations
        self.step = step
        self.nu = nu
        self.coupling = coupling
        self.noise = noise
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any) -> Self:
        """Judge the rows, and fit the path. A row with a blank is not used, and its probability is NaN."""
        settings, noise = self._settings(), noise_or_default(self.noise)
        columns, self.flat_ = _outputs(y)
        tables = [self._read_training(X, column) for column in columns]
        table = replace(tables[0], used=np.all([one.used for one in tables], axis=0))
        X = self._keep(table)[0]
        self.y_, names = np.column_stack([one.y for one in tables]), [one.y_name for one in tables]
        self.y_names_ = tuple(name if names.count(name) == 1 else f"{name}{at}" for at, name in enumerate(names))
        Y, self.coupling_ = self.y_[table.used], self._given_coupling(len(tables))
        kernel, trend = self._bound(X)

        if isinstance(noise, Normal) and not kernel.parameters() and not isinstance(self.coupling, str):
            self.pilots_ = []
            self.paths_ = [fit_path(X, Y, kernel, trend, np.ones(len(X)), settings, self.coupling_)[0]]
            errors = (path.errors[path.best[at], at] for path, at in self._places())
            noises = [noise.bind(1.0, error if np.isfinite(error) else Y.std()) for error in errors]
            proba = self._per_row(np.zeros(Y.shape))
        else:
            self.pilots_ = self._pilots(None)
            if self.kernel is None and (bends := proposed_bends(table)) is not None:
                others = self._pilots(bends)
                if _log_evidence(others) + FOR_BENDS > _log_evidence(self.pilots_):
                    self.pilots_, self.bends_, X = others, bends, bent(X, bends)
                    kernel, trend = self._bound(X)
            if self.coupling is None:
                free, outputs = kernel if self.kernel is None else None, zip(self.pilots_, Y.T, strict=True)
                self.paths_ = [best_path(pilot, X, y, table.used, free, trend, settings) for pilot, y in outputs]
            else:
                judged = [Judged.of(pilot.fit_, pilot.positions_[table.used]) for pilot in self.pilots_]
                path, self.coupling_ = fit_coupled(X, judged, trend, settings, self.coupling_)
                self.paths_ = [path]
            noises = [pilot.noise_ for pilot in self.pilots_]
            proba = np.column_stack([pilot.outlier_proba_ for pilot in self.pilots_])

        self.cell_outlier_proba_, self.outlier_proba_ = proba, proba.max(axis=1)
        self._describe(noises)
        self._conclude(*dict.fromkeys(doubt for pilot in self.pilots_ for doubt in pilot.warnings_))
        return self

    def _forget(self) -> None:
        super()._forget()
        self.__dict__.pop("bends_", None)

    def _bound(self, X: Array) -> tuple[Kernel, Trend]:
        space = Space.of(X, self.table_.encoder.names, self.table_.encoder.owners, centred=bool(self.fit_intercept))
        kernel = kernel_or_default(self.kernel).bind(space)
        return kernel, Trend.of(X, space, max(kernel.null_degree, 0 if self.fit_intercept else -1))

    def _pilots(self, bends: Array | None) -> list[RobustRegressor]:
        kernel = self.kernel if self.coupling is None else kernel_or_default(self.kernel)  # one kind for all outputs
        pilot = RobustRegressor(kernel or KERNELS, self.noise, trend="constant" if self.fit_intercept else None)
        inputs = bent_inputs(self.table_, bends)
        with ignoring(ConvergenceWarning):  # fit passes them on
            return [clone(pilot).fit(inputs, np.where(self.table_.used, y, np.nan)) for y in self.y_.T]

    def _bent(self, X: Array) -> Array:
        """Encoded rows as the kernel sees them, with a number in place of each blank."""
        return bent(np.nan_to_num(X), getattr(self, "bends_", None))

    def _noise_sd(self, X: Array) -> Array:
        if not self.pilots_:
            return np.full(len(X), (self.noise_ if self.flat_ else self.noise_[0]).good_sd)
        pilot, X = self.pilots_[0], self._bent(X)
        sd, recording = pilot.noise_.good_sd * pilot._scales(X, None), pilot.fit_.problem.recording
        for value, share in recording.customs.items() if recording else ():
            sd = np.hypot(sd, np.sqrt(share * (1 - share)) * (pilot._moments(X, False)[:, 0] - value))
        return sd

    def predict(self, X: Any) -> Array:
        """The mean of a good y at the chosen τ, shaped as y was; NaN at a row with a blank."""
        values = self._evaluate(X)
        return values[:, 0] if self.flat_ else values

    def predict_path(self, X: Any, output: int = 0) -> Array:
        """One output's fit at each of its ``taus_``, with shape (τ, rows)."""
        check_is_fitted(self)
        path, position = self._places()[output]
        X = read_new(self, self.table_.encoder, X)
        known, X = self._known(X), self._bent(X)
        return np.where(known, self._expected(path(X, whole=True)[:, :, position].T, X, output), np.nan)

    def _function(self, X: Array) -> Array:
        X = self._bent(X)
        values = np.hstack([path(X) for path in self.paths_])
        return np.column_stack([self._expected(column, X, output) for output, column in enumerate(values.T)])

    def _expected(self, values: Array, X: Array, output: int) -> Array:
        direct = self._places()[output][0].direct
        return expected(self.pilots_[output], values, X, direct=direct) if self.pilots_ else values

    def _places(self) -> list[tuple[Path, int]]:
        """For each output, its path and its position there."""
        return [(path, position) for path in self.paths_ for position in range(len(path.best))]

    def _describe(self, noises: list[NoiseModel]) -> None:
        def by_output(values: list[Any]) -> Any:
            return values[0] if self.flat_ else values

        places = self._places()
        self.noise_, self.kernel_ = by_output(noises), by_output([path.function.kernel for path, _ in places])
        self.taus_ = by_output([path.taus for path, _ in places])
        self.path_errors_ = by_output([path.errors[:, at] for path, at in places])
        self.tau_ = by_output([float(path.taus[path.best[at]]) for path, at in places])
        self.n_iter_ = by_output([int(path.iterations[path.best[at]]) for path, at in places])

    def _settings(self) -> Settings:
        require_one_of("filter", self.filter, FILTERS)
        require_number("tau", self.tau, several=True)
        require_number("iterations", self.iterations, whole=True)
        require_number("step", self.step)
        require_number("nu", self.nu)
        stops = self.filter in ("landweber", "nu")
        if self.iterations is not None and self.filter in ("tikhonov", "tsvd"):
            raise ValueError(f"The {self.filter} filter does not iterate: give tau, not iterations.")
        if self.step is not None and not stops:
            raise ValueError(f"The {self.filter} filter takes no step.")
        if stops and self.iterations is not None and self.tau is not None:
            raise ValueError(f"tau and iterations both say when the {self.filter} filter stops; give one of them.")
        taus = None if self.tau is None else np.array(self.tau, dtype=float, ndmin=1)
        return Settings(self.filter, taus, self.step, self.iterations, self.nu)

    def _given_coupling(self, outputs: int) -> Array | None:
        if self.coupling is None or isinstance(self.coupling, str):
            require_one_of("coupling, unless it is a number or a matrix,", self.coupling or "auto", ["auto"])
            return None
        B = np.array(self.coupling, dtype=float)
        if B.ndim == 0 and 0 <= B <= 1:
            return B + (1 - B) * np.eye(outputs)
        square = B.shape == (outputs, outputs) and np.isfinite(B).all() and B.any() and np.allclose(B, B.T)
        if not square or np.linalg.eigvalsh(B)[0] < -1e-10 * np.abs(B).max():
            raise ValueError(
                f"coupling must be a number from 0 to 1, or a symmetric {outputs} × {outputs} matrix with no negative "
                f"eigenvalue; got {self.coupling!r}."
            )
        return B

    def _findings(self) -> Findings:
        """A report shows one y, so with several outputs it shows the first, and tabulates the rest."""
        noise, tau = (self.noise_, self.tau_) if self.flat_ else (self.noise_[0], self.tau_[0])
        facts = [("Filter", self.filter), ("Penalty τ", f"{tau:.3g}")]
        findings = self._regression_findings(noise, facts, self.y_[:, 0], self.y_names_[0])
        if self.y_.shape[1] == 1:
            return findings
        columns = {"": self.y_, "_fitted": self._at(self.table_.X), "_outlier_proba": self.cell_outlier_proba_}
        extra = {name + end: values[:, at] for at, name in enumerate(self.y_names_) for end, values in columns.items()}
        del extra[self.y_names_[0]], extra[self.y_names_[0] + "_fitted"]
        note = f"The plots show {self.y_names_[0]}. A row is flagged if any of its outputs is; the table says which."
        return replace(findings, extra=extra, notes=[note, *findings.notes])


def _log_evidence(pilots: list[RobustRegressor]) -> float:
    return sum(pilot.fit_.log_evidence for pilot in pilots)


def _outputs(y: Any) -> tuple[list[Any], bool]:
    """y's columns, and whether y is flat."""
    y = y.to_pandas() if hasattr(y, "to_pandas") else y
    if y is None or issparse(y) or isinstance(y, pd.Series):
        return [y], True
    values = y if isinstance(y, pd.DataFrame) else as_array(y)
    if values.ndim != 2 or not values.shape[1]:
        return [values], True
    return [column for _, column in y.items()] if isinstance(y, pd.DataFrame) else list(values.T), False
