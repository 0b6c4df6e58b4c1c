"""The paper's model as a scikit-learn regressor."""

import copy
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesreg.estimators.arguments import chosen, negative_inputs_of, posed, specified
from bayesreg.estimators.base import RegressionMixin
from bayesreg.estimators.facts import facts
from bayesreg.estimators.misfit import misfits
from bayesreg.estimators.predictive import Predictive
from bayesreg.estimators.updating import update
from bayesreg.fitting.network import Network, is_plane, network_of, plane_of
from bayesreg.fitting.progress import working
from bayesreg.fitting.selection import fit_rows
from bayesreg.inputs.table import read_scored, read_training
from bayesreg.kernels import Kernel
from bayesreg.linalg.lowrank import MAX_RANK
from bayesreg.negative import NegativeExamples
from bayesreg.noise import NoiseModel
from bayesreg.terms import Array, Prior
from bayesreg.watching.record import Update

if TYPE_CHECKING:
    import pymc as pm

    from bayesreg.estimators.posterior import Posterior


class RobustRegressor(Predictive, RegressionMixin, BaseEstimator):
    """The curve that the good rows follow, its uncertainty, and each row's probability of being an outlier.

    It minimises H[f] = Σ V(y_i − f(x_i)) − Σ V(y_α − f(t_α)) + λ‖Pf‖². Whatever is given is held fixed, in the user's
    units; the rest is chosen or learned from the data, and `summary` says how.

    Parameters
    ----------
    kernel : Kernel or list of Kernel, optional
        From `bayesreg.kernels`; of a list, the most probable. Left out: an `Additive` one with the parts that the data
        show, such as each input's effect, interactions, seasons and a walk along time.
    noise : NoiseModel, optional
        From `bayesreg.noise`. Left out: `Faults`.
    lam : float, optional
        λ. The curve's prior covariance is kernel/(2λ).
    trend : {"constant", "linear", None}
        The polynomial that is not penalised.
    progress : bool
        Whether a fit that takes more than a few seconds shows its progress.
    response : {"identity", "sqrt", "log", "logit", "count", "asinh"}, optional
        The scale on which the good rows are a curve plus noise. Left out, it is chosen from the data, unless a kernel,
        a noise model, λ, error bars or negative examples are given: those speak in y's units.
    season : str, timedelta, float or a list of them, optional
        The periods of the cycles along time, such as ``"day"``, ``"week"``, ``"year"``, ``"12h"`` or, for a numeric
        time, 24. An empty list rules seasons out. Left out, they are found in the data.

    Attributes
    ----------
    outlier_proba_, outliers_ : ndarray
        One entry a training row, in input order. A row that cannot be judged, as when its y is blank, has NaN and
        False.
    row_labels_ : pandas.Index
    chosen_ : dict
        Constructor arguments that give the same model, with its learned values held.
    kernel_, noise_, lam_
        The terms of H, with their learned values.
    coef_, intercept_
        For a linear fit. A category has a coefficient for each level.
    network_ : Network
        Equation 9: the centres, the coefficients c and α, and H.
    converged_ : bool
    update_ : Update
        After `update`: how many rows it added, which earlier verdicts it revised, and whether it relearned the model.
    """

    update_: Update

    def __init__(
        self,
        kernel: Kernel | Sequence[Kernel] | None = None,
        noise: NoiseModel | None = None,
        lam: float | None = None,
        trend: str | None = "constant",
        progress: bool = True,
        response: str | None = None,
        season: str | float | timedelta | Sequence[str | float | timedelta] | None = None,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.lam = lam
        self.trend = trend
        self.progress = progress
        self.response = response
        self.season = season

    def fit(
        self,
        X: Any,
        y: Any,
        sigma: Any = None,
        negative: NegativeExamples | None = None,
        censored: Any = None,
        known: Any = None,
    ) -> Self:
        """Fit the rows.

        ``sigma`` gives the good rows' known noise sds, and ``negative`` the places to avoid. ``censored`` is −1 where
        the value is below y, 1 where it is above, and 0 where it was measured. ``known`` is True for a row that is
        known to be bad, False for one known to be good, and blank for the others.
        """
        specification = specified(self, negative is not None)
        draft = copy.copy(self)  # reading records the inputs' names, which a refused fit must not change
        table = read_training(draft, X, y, sigma, censored, known, compact=specification.additive)
        negative_inputs = None if negative is None else negative_inputs_of(negative, table)
        rows, specification, positions = posed(self, table, specification, negative, negative_inputs)
        with working(len(rows.y), self.progress) as tick:
            fit = fit_rows(rows, specification, tick)
        self.__dict__ = {name: value for name, value in vars(draft).items() if name != "update_"}
        self.table_, self.fit_, self.positions_, self.negative_inputs_ = table, fit, positions, negative_inputs
        self.outlier_proba_ = np.where(table.used, fit.proba[positions], np.nan)
        self._conclude(
            "The fit did not converge, so the curve and the probabilities may be off." * (not fit.converged),
            f"The curve has more detail than {MAX_RANK:,} basis functions can hold, so it is smoother than the data "
            "call for. Use fewer inputs, or fit parts of the data separately." * (not fit.resolved),
            *misfits(fit, table, self.outlier_proba_),
        )
        return self

    def update(self, X: Any, y: Any, sigma: Any = None, censored: Any = None, known: Any = None) -> Self:
        """Take new rows in, so that the model covers the old rows and then the new. The arguments are as in `fit`.

        Recent verdicts may change. A row that the model already holds is passed over, and in a series another value for
        a time that it holds replaces the old one. The learned values are kept until they no longer serve, as when the
        data drift from them or have grown by a quarter. ``update_`` and `summary` say what was done, and why.
        """
        self._require_fit()
        update(self, read_scored(self, self.table_.encoder, X, y, sigma, censored, known))
        return self

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        *,
        tune: int = 200,
        target_accept: float | None = None,
        priors: Mapping[str, Prior] | None = None,
        thin: int | None = None,
        cores: int | None = None,
        progress: bool | None = None,
    ) -> "Posterior":
        """Draw from the posterior of the curve and every learned parameter, by NUTS and exact moves of the rows.

        ``priors`` replaces hyperpriors by name, each with a `bayesreg.terms.LogNormal` or, for a share, a ``Beta``.
        ``thin`` is the sweeps a draw. Left out, it is doubled as the chains go on, until the checks pass.
        Chains run on ``cores`` processes, by default as many as pay; the draws depend on ``random_state`` alone.
        """
        from bayesreg.estimators.posterior import Settings, sample

        self._require_fit()
        progress = self.progress if progress is None else progress
        settings = Settings(draws, chains, tune, target_accept, cores, progress, thin)
        posterior, doubts = sample(self, settings, priors, random_state)
        posterior._conclude(*doubts, *misfits(self.fit_, self.table_, posterior.outlier_proba_))
        return posterior

    def to_pymc(self, *, priors: Mapping[str, Any] | None = None, betas: bool = False) -> "pm.Model":
        """The generative model, to read, draw from or extend.

        ``priors`` is as in `sample`, but an entry may also be a function that makes the PyMC variable of a given name.
        Each row's kind is summed out, unless ``betas`` asks for its β, under one of the paper's noise models.
        """
        from bayesreg.estimators.posterior import to_pymc

        self._require_fit()
        return to_pymc(self, priors, betas)

    @property
    def row_labels_(self) -> pd.Index:
        self._require_fit()
        return self.table_.inputs.index

    @property
    def kernel_(self) -> Kernel:
        self._require_fit()
        return self.chosen_["kernel"]

    @property
    def noise_(self) -> NoiseModel:
        self._require_fit()
        return self.chosen_["noise"]

    @property
    def lam_(self) -> float:
        self._require_fit()
        return self.fit_.model.lam

    @property
    def chosen_(self) -> dict[str, Any]:
        self._require_fit()
        return chosen(self.fit_, self.trend)

    @property
    def network_(self) -> Network:
        self._require_fit()
        return network_of(self.fit_, self.positions_[self.table_.used])

    def _plane(self) -> tuple[Array, float]:
        if not is_plane(self.kernel_) or self.fit_.problem.response.name != "identity":
            raise AttributeError(
                "Only a linear fit has coef_ and intercept_: pass kernel=Linear(), and keep y on its own scale."
            )
        return plane_of(self.fit_)

    @property
    def coef_(self) -> Array:
        return self._plane()[0]

    @property
    def intercept_(self) -> float:
        return self._plane()[1]

    def _facts(self) -> list[tuple[str, str]]:
        lines = facts(self.fit_, self.table_, self.outlier_proba_, self.kernel, self.noise)
        return lines + ([("Last update", str(self.update_))] if hasattr(self, "update_") else [])
