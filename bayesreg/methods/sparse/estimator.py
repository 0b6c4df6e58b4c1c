"""Linear regression that chooses its variables."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import RegressionMixin
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.kernels import monomials
from bayesreg.methods.choosing import HARSH, WARY, select_robustly, tamed
from bayesreg.methods.options import listed, noise_or_default, require_number
from bayesreg.methods.sparse.averaging import averaged
from bayesreg.methods.sparse.lasso import LinearProblem
from bayesreg.methods.sparse.refit import pilot_inputs, refine
from bayesreg.methods.spectral.limits import expected
from bayesreg.methods.spreads import drawn_in
from bayesreg.methods.supervised import UNSETTLED, SupervisedMixin
from bayesreg.noise import Faults, NoiseModel, Normal
from bayesreg.penalties import GroupNorm
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

MAX_DICTIONARY_CELLS = 200_000_000  # 1.6 GB, of which a fit holds several copies


class SparseRegressor(SupervisedMixin, RegressionMixin, BaseEstimator):
    """Select with (1/n) Σ w(y − b₀ − x·b)² + μ‖b‖² + τ‖b‖₁, then refit the chosen variables by ridge.

    The noise model sets the weights w, which average 1. There may be more variables than rows.

    Parameters
    ----------
    tau : float, optional
        Left out, it is the τ whose refit has the most evidence, allowing for the number of variables on offer.
    mu : float or increasing list of floats
        0 gives the lasso; more takes in correlated variables together. The model uses the first, and ``lists_`` all.
    groups : list, optional
        A label for each input, or for each feature of the dictionary. A group is kept or dropped whole, under the
        penalty Σ √size·‖b_g‖. A category's levels are always in one group.
    dictionary : int, function or scikit-learn transformer, optional
        Select among these features of the encoded inputs. An int means all monomials up to that degree.
    ridge : float, optional
        The refit's penalty on ‖b‖². Left out, it is chosen by the evidence.
    prune : bool
        Where τ is chosen and μ is 0, also drop the variables that the refit has no evidence for. If ``ridge`` is chosen
        too, the refits along the path are then averaged by their evidence. That shrinks the doubtful variables, and
        brings back a weak one if the average leans on it.
    noise : NoiseModel, optional
        Left out, the search uses a ``LongTailedMixture``, and a `RobustRegressor` on the chosen variables then
        judges the rows. ``Normal()`` gives every row the same weight.
    fit_intercept, standardize : bool
        Whether there is a b₀; and whether the penalties apply to columns scaled to a weighted sd of 1.

    Attributes
    ----------
    coef_, intercept_ : the refit or that average, in the user's units, with a coefficient for each of ``columns_``
    latent_ : None, unless y has a floor or a ceiling. True if the line then fits the values behind that limit, as a
        Tobit model does; False if it fits the readings, and is cut off at the limit.
    selection_coef_ : the coefficients of the first stage
    lists_ : booleans, with a row like `get_support` for each μ; each row includes the one before
    pilot_, noise_ : that `RobustRegressor` and its noise model; or None, and the given model as it was learned
    outlier_proba_, outliers_, tau_, ridge_, converged_
    """

    pilot_: RobustRegressor | None = None
    latent_: bool | None = None

    def __init__(
        self,
        tau: float | None = None,
        mu: float | Sequence[float] = 0.0,
        *,
        groups: Sequence[Any] | None = None,
        dictionary: Any = None,
        ridge: float | None = None,
        prune: bool = True,
        noise: NoiseModel | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.tau = tau
        self.mu = mu
        self.groups = groups
        self.dictionary = dictionary
        self.ridge = ridge
        self.prune = prune
        self.noise = noise
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the variables, and judge the rows. A row with a blank is not used, and its probability is NaN."""
        require_number("tau", self.tau)
        require_number("ridge", self.ridge, zero=True)
        require_number("mu", self.mu, zero=True, several=True)
        mus, noise = np.array(0.0 if self.mu is None else self.mu, ndmin=1), noise_or_default(self.noise)
        if np.any(np.diff(mus) <= 0):
            raise ValueError(f"mu must be in increasing order; got {self.mu!r}.")
        X, y = self._keep(self._read_training(X, y))
        y = y if isinstance(noise, Normal) else tamed(y)
        features, owners = self._learn_dictionary(X, y)
        features = features if isinstance(noise, Normal) else np.apply_along_axis(drawn_in, 0, features)
        groups = self._group_numbers(owners.max() + 1)
        norm = GroupNorm(groups[owners], np.sqrt(np.bincount(groups[owners])))
        prune = self.prune and mus[0] == 0
        intercept, standardise = bool(self.fit_intercept), bool(self.standardize)
        problem = LinearProblem(features, y, norm, self.tau, mus[0], self.ridge, prune, intercept, standardise)

        found = select_robustly(problem.choose, noise, features, y, (WARY, HARSH))
        if self.noise is None:
            refined = refine(found.choice)
            choice, pilot, weights, chosen_under = refined.choice, refined.pilot, refined.weights, refined.chosen_under
            self.pilot_, self.noise_, proba, doubts = pilot, pilot.noise_, pilot.outlier_proba_, pilot.warnings_
            if refined.latent is not None:
                self.latent_ = refined.latent
        else:
            choice, rows, weights, chosen_under = found.choice, found.rows, found.rows.weights, found.rows.weights
            self.pilot_, self.noise_, proba = None, rows.noise, rows.verdict.proba
            doubts = () if rows.converged else (UNSETTLED,)
        self.chosen_, refit = choice.columns, choice.refit(weights)
        self.coef_, self.intercept_, self.ridge_ = refit.coef, refit.intercept, refit.ridge
        support = choice.support
        if prune and self.tau is None and self.ridge is None:
            support, self.coef_, self.intercept_ = averaged(choice, weights)
        self.tau_, self.outlier_proba_ = choice.tau, self._per_row(proba)
        path, solved = problem.lists(chosen_under, choice.tau, mus)
        self.selection_coef_ = path[0]
        lists = np.logical_or.accumulate([support, *(norm.norms(coef) > 0 for coef in path[1:])])
        self.lists_ = lists[:, groups]
        self._conclude(
            *doubts,
            "" if found.settled else "The choice of variables was still changing when the fit stopped.",
            "" if solved else "The first stage did not converge: some variables are nearly collinear. Raise mu or tau.",
        )
        return self

    def predict(self, X: Any) -> Array:
        """The line at each row, or the mean of a good reading if y has a limit; NaN where a chosen input is blank."""
        return self._evaluate(X)

    def get_support(self, indices: bool = False) -> Array:
        """Whether each input, or each feature of the dictionary, was chosen; or the positions of those that were."""
        check_is_fitted(self)
        return np.flatnonzero(self.lists_[0]) if indices else self.lists_[0].copy()

    def _forget(self) -> None:
        super()._forget()
        self.__dict__.pop("latent_", None)

    def _known(self, X: Array) -> Array:
        return super()._known(X if self.dictionary_ is not None else X[:, self.coef_ != 0])

    def _function(self, X: Array) -> Array:
        chosen, features = self.coef_ != 0, self._expand(X)
        line = features[:, chosen] @ self.coef_[chosen] + self.intercept_
        if self.pilot_ is None or self.latent_ is None:
            return line
        return expected(self.pilot_, line, pilot_inputs(np.nan_to_num(features), self.chosen_), direct=not self.latent_)

    def _noise_sd(self, X: Array) -> Array:
        filled = np.where(np.isnan(X), self.table_.X[np.argmax(self.table_.used)], X)
        if self.pilot_ is None:
            return np.full(len(X), self.noise_.good_sd)
        chosen = pilot_inputs(self._expand(filled), self.chosen_)
        if not isinstance(self.noise_, Faults):  # release 0.1.0 took only the noise level from its pilot
            return self.noise_.good_sd * self.pilot_._scales(chosen, None)
        sd = np.ptp(self.pilot_.predict_interval(chosen, 0.9), axis=1) / (2 * special.ndtri(0.95))
        return np.hypot(sd, self.pilot_.predict(chosen) - self._function(filled))

    def _expand(self, X: Array) -> Array:
        dictionary = self.dictionary_
        if dictionary is None:
            return X
        if isinstance(dictionary, int):
            return monomials(X, dictionary)[:, 1:]
        features = getattr(dictionary, "transform", dictionary)(X)
        features = check_array(features, dtype=float, input_name="the dictionary's result")
        if len(features) != len(X):
            raise ValueError(f"The dictionary returned {len(features):,} rows for {len(X):,}.")
        return features

    def _learn_dictionary(self, X: Array, y: Array) -> tuple[Array, Array]:
        """The columns to choose among, and for each the position of its input or feature."""
        dictionary, encoder = self.dictionary, self.table_.encoder
        names: Any = encoder.column_names
        if hasattr(dictionary, "transform"):
            dictionary = clone(dictionary).fit(X, y)
            names = dictionary.get_feature_names_out(names) if hasattr(dictionary, "get_feature_names_out") else None
        elif callable(dictionary):
            names = None
        elif dictionary is not None:
            require_number("dictionary, unless it is a function or a transformer,", dictionary, whole=True)
            dictionary = int(dictionary)
            if len(X) * (count := math.comb(X.shape[1] + dictionary, dictionary)) > MAX_DICTIONARY_CELLS:
                raise ValueError(
                    f"A dictionary of degree {dictionary} has {count:,} features of these inputs, and rows times "
                    f"features may be {MAX_DICTIONARY_CELLS:,}. Lower the degree, or use DerivativeSelector."
                )
            names = PolynomialFeatures(dictionary, include_bias=False).fit(X[:1]).get_feature_names_out(names)
        self.dictionary_ = dictionary
        features = self._expand(X)
        self.columns_ = tuple(names) if names is not None else tuple(f"f{n}" for n in range(features.shape[1]))
        return features, encoder.owners if dictionary is None else np.arange(features.shape[1])

    def _group_numbers(self, count: int) -> Array:
        if self.groups is None:
            return np.arange(count)
        labels = pd.Series(self.groups, dtype=object)
        if len(labels) != count or not labels.map(pd.api.types.is_scalar).all() or labels.isna().any():
            what = "input" if self.dictionary is None else "feature of the dictionary"
            raise ValueError(f"groups must hold one label for each {what}, {count:,} in all, such as [0, 0, 1].")
        return pd.factorize(labels)[0]

    def _findings(self) -> Findings:
        terms = [f"{name} ({coef:.3g})" for name, coef in zip(self.columns_, self.coef_, strict=True) if coef]
        facts = [("Chosen, with coefficients", listed(terms)), ("Penalty τ", f"{self.tau_:.3g}")]
        return self._regression_findings(self.noise_, facts, self.table_.y, self.table_.y_name)
