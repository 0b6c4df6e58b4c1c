"""Nonlinear regression that chooses its inputs."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import RegressionMixin
from bayesreg.kernels import Kernel, Linear, Stationary
from bayesreg.methods.choosing import LENIENT, WARY, select_robustly, tamed
from bayesreg.methods.derivative.subsets import NonlinearProblem
from bayesreg.methods.options import kernel_or_default, listed, noise_or_default, require_number
from bayesreg.methods.ridge import spaced
from bayesreg.methods.spectral.estimator import SpectralRegressor
from bayesreg.methods.supervised import SupervisedMixin, is_limited
from bayesreg.noise import NoiseModel, Normal
from bayesreg.penalties import GroupNorm
from bayesreg.quiet import ignoring
from bayesreg.reports.findings import Findings
from bayesreg.space import Space
from bayesreg.terms import Array

MAX_SELECTION_ROWS = 5000  # a step costs the square of this, and a refit the cube
NORM_ROWS = 1000  # enough to fix a root mean square to a few percent
NORM_STEP = 1e-3  # of a central difference, in spreads: well above the refit's rounding error, and below its scale


class DerivativeSelector(SupervisedMixin, SelectorMixin, RegressionMixin, BaseEstimator):
    """Select with (1/n) Σ w(y − f(x))² + τ·(2 Σ_a ‖∂_a f‖_n + ν‖f‖²), then refit the chosen inputs by kernel ridge.

    ‖∂_a f‖_n is the root mean square, over the rows, of f's change per spread of input a. The noise model sets the
    weights w, which average 1. A category is one input.

    Parameters
    ----------
    kernel : Gaussian, Matern(2.5), Polynomial or Linear, optional
        Left out, it is ``Gaussian()``, and the refit chooses its own. With ``Linear()`` the penalty is the lasso's.
    tau : float, optional
        Left out, the inputs are those whose refit has the most evidence, allowing for the number on offer.
    nu : float, optional
        Left out, it is small, but enough to stop f from hiding its slopes between the rows.
    refine : bool
        Where τ is chosen, look beyond the sets on the path: solve again without the weakest inputs, then drop or add
        single inputs while the evidence rises.
    noise : NoiseModel, optional
        ``LongTailedMixture()`` if left out. ``Normal()`` gives every row the same weight.
    max_rows : int
        The inputs are chosen on up to this many rows, spread through the data. The refit uses and judges them all.

    Attributes
    ----------
    derivative_norms_ : the refit's ‖∂_a f‖_n for each input, in y's units; 0 for one that was dropped
    taus_, path_norms_ : the path, as the penalised f's ‖∂_a f‖_n with a row for each τ; one row if τ was given
    refit_ : the `SpectralRegressor` on the chosen inputs
    outlier_proba_, outliers_, tau_, nu_, converged_
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        tau: float | None = None,
        nu: float | None = None,
        refine: bool = True,
        noise: NoiseModel | None = None,
        max_rows: int = 400,
    ) -> None:
        self.kernel = kernel
        self.tau = tau
        self.nu = nu
        self.refine = refine
        self.noise = noise
        self.max_rows = max_rows

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the inputs, and judge the rows. A row with a blank is not used, and its probability is NaN."""
        require_number("tau", self.tau)
        require_number("nu", self.nu)
        if not isinstance(self.max_rows, int | np.integer) or not 10 <= self.max_rows <= MAX_SELECTION_ROWS:
            raise ValueError(f"max_rows must be a whole number from 10 to {MAX_SELECTION_ROWS}; got {self.max_rows!r}.")
        kernel, noise = kernel_or_default(self.kernel), noise_or_default(self.noise)
        X, y = self._keep(self._read_training(X, y))
        y = y if isinstance(noise, Normal) else tamed(y)
        space, few = Space.of(X, self.table_.encoder.names, self.table_.encoder.owners), spaced(len(X), self.max_rows)
        problem = NonlinearProblem(X[few], y[few], space, kernel.bind(space), self.tau, self.nu, bool(self.refine))

        found = select_robustly(problem.choose, noise, X[few], y[few], (WARY, LENIENT))
        choice, weights = found.choice, found.rows.weights
        self._refit(choice.support)
        good = 1 - self.outlier_proba_[self.table_.used][few]
        # The search knows of no floor, and takes the rows off a large pile for outliers. The refit's verdict is better.
        if self.noise is None and is_limited(self.refit_.pilots_[0].fit_):
            weights = np.where(good > 0.5, good, 0.0)
            choice = problem.choose(weights, choice)
            if not np.array_equal(choice.support, self.support_):
                self._refit(choice.support)
        solution, penalised = choice.solution, problem.penalised(weights)
        path = list(penalised.path()) if self.tau is None else [solution]
        self.tau_, self.nu_ = solution.tau, penalised.nu
        self.taus_ = np.array([step.tau for step in path])
        self.path_norms_ = np.array([step.norms * step.support for step in path])
        self.derivative_norms_ = self._derivative_norms(X[spaced(len(X), NORM_ROWS)], space)
        self._conclude(
            "" if found.settled else "The choice of inputs was still changing when the fit stopped.",
            "" if self.tau is None or solution.converged else "The penalty's solver did not converge. Raise nu.",
            *self.refit_.warnings_,
        )
        return self

    def predict(self, X: Any) -> Array:
        """The refit at each row; NaN where a chosen input is blank."""
        return self._evaluate(X)

    def _refit(self, support: Array) -> None:
        self.support_, table, kernel = support, self.table_, self.kernel and clone(self.kernel)
        if isinstance(kernel, Stationary) and np.size(kernel.scale) > 1:
            kernel.scale = np.asarray(kernel.scale)[self.support_]
        inputs: Any = table.inputs.loc[:, self.support_]
        if not self.support_.any():
            kernel, inputs = Linear(), np.zeros((len(inputs), 1))
        with ignoring(ConvergenceWarning):  # fit passes them on
            self.refit_ = SpectralRegressor(kernel=kernel, noise=self.noise).fit(
                inputs, np.where(table.used, table.y, np.nan)
            )
        self.outlier_proba_ = self.refit_.outlier_proba_

    def _chosen(self, X: Array) -> Array:
        return X[:, self.support_[self.table_.encoder.owners]] if self.support_.any() else np.zeros((len(X), 1))

    def _known(self, X: Array) -> Array:
        return super()._known(self._chosen(X))

    def _function(self, X: Array) -> Array:
        return self.refit_._function(self._chosen(X))[:, 0]

    def _noise_sd(self, X: Array) -> Array:
        return self.refit_._noise_sd(self._chosen(X))

    def _derivative_norms(self, X: Array, space: Space) -> Array:
        slopes = np.zeros_like(X)
        for column in np.flatnonzero(self.support_[space.owners]):
            step = NORM_STEP * space.unit * (np.arange(X.shape[1]) == column)
            slopes[:, column] = (self._function(X + step) - self._function(X - step)) / (2 * NORM_STEP)
        return GroupNorm(space.owners, np.ones(len(space.names))).norms(slopes) / len(X) ** 0.5

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_.copy()

    def _findings(self) -> Findings:
        names, norms = self.table_.encoder.names, self.derivative_norms_
        chosen = [f"{names[a]} ({norms[a]:.3g})" for a in np.argsort(-norms) if self.support_[a]]
        facts = [("Chosen, with y's typical change over each one's spread", listed(chosen))]
        return self._regression_findings(self.refit_.noise_, facts, self.table_.y, self.table_.y_name)
