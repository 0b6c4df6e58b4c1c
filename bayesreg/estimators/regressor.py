"""The paper's model as a scikit-learn regressor."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesreg.estimators.base import RegressionMixin
from bayesreg.estimators.facts import facts
from bayesreg.estimators.predictive import Predictive
from bayesreg.fitting.limits import refuse_oversized
from bayesreg.fitting.network import Network, is_plane, network_of, plane_of
from bayesreg.fitting.problem import Problem, arrange, pose
from bayesreg.fitting.progress import working
from bayesreg.fitting.selection import fit_problem
from bayesreg.fitting.shapes import Wishes
from bayesreg.inputs.table import Table, read_training
from bayesreg.kernels import Kernel, Linear, Spline
from bayesreg.linalg.lowrank import MAX_RANK
from bayesreg.negative import NegativeExamples, Springs
from bayesreg.noise import NoiseModel
from bayesreg.space import Space
from bayesreg.terms import Array, Prior

if TYPE_CHECKING:
    import pymc as pm

    from bayesreg.estimators.posterior import Posterior

TRENDS = {None: -1, "constant": 0, "linear": 1}
FARTHEST_SPREAD = 1e120  # of a column, or its inverse: beyond, squares leave floating point
LEAST_ROWS = 3  # with two, neither can contradict the other


class RobustRegressor(Predictive, RegressionMixin, BaseEstimator):
    """The curve that the good rows follow, its uncertainty, and each row's probability of being an outlier.

    It minimises H[f] = Σ V(y_i − f(x_i)) − Σ V(y_α − f(t_α)) + λ‖Pf‖². Whatever is given is held fixed, in the user's
    units; the rest is chosen or learned from the data, and `summary` says how.

    Parameters
    ----------
    kernel : Kernel, optional
        From `bayesreg.kernels`. Left out: linear, smooth or rough, with any seasons and steps.
    noise : NoiseModel, optional
        From `bayesreg.noise`. Left out: a `Mixture`, with an uneven level or a long tail if the data show one.
    lam : float, optional
        λ. The curve's prior covariance is kernel/(2λ).
    trend : {"constant", "linear", None}
        The polynomial that is not penalised.
    progress : bool
        Whether a fit that takes more than a few seconds shows its progress.

    Attributes
    ----------
    outlier_proba_, outliers_ : ndarray
        One entry a training row, in input order. A row with a blank has NaN and False.
    row_labels_ : pandas.Index
    kernel_, noise_, lam_
        The terms of H, with their learned values.
    coef_, intercept_
        For a linear fit. A category has a coefficient for each level.
    network_ : Network
        Equation 9: the centres, the coefficients c and α, and H.
    converged_ : bool
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        noise: NoiseModel | None = None,
        lam: float | None = None,
        trend: str | None = "constant",
        progress: bool = True,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.lam = lam
        self.trend = trend
        self.progress = progress

    def fit(self, X: Any, y: Any, sigma: Any = None, negative: NegativeExamples | None = None) -> Self:
        """Fit the rows. ``sigma`` gives the good rows' known noise sds, and ``negative`` the places to avoid."""
        wishes = self._wishes()
        draft = copy.copy(self)  # reading records the inputs' names, which a refused fit must not change
        table = read_training(draft, X, y, sigma)
        negative_inputs = None if negative is None else _negative_inputs(negative, table)
        problem, positions = _problem(table, wishes, negative, negative_inputs)
        with working(len(problem.y), self.progress) as tick:
            fit = fit_problem(problem, wishes, tick)
        self.__dict__ = draft.__dict__
        self.table_, self.fit_, self.positions_, self.negative_inputs_ = table, fit, positions, negative_inputs
        self.outlier_proba_ = np.where(table.used, fit.proba[positions], np.nan)
        self._conclude(
            "The fit did not converge, so the curve and the probabilities may be off." * (not fit.converged),
            f"The curve has more detail than {MAX_RANK:,} basis functions can hold, so it is smoother than the data "
            "call for. Use fewer inputs, or fit parts of the data separately." * (not fit.resolved),
        )
        return self

    def _wishes(self) -> Wishes:
        for name, kind, example in (("kernel", Kernel, "kernels.Gaussian()"), ("noise", NoiseModel, "noise.Mixture()")):
            if not isinstance(getattr(self, name), kind | None):
                raise TypeError(
                    f"{name} must be None or an object like bayesreg.{example}; got {getattr(self, name)!r}."
                )
        if self.lam is not None and not (isinstance(self.lam, Real) and 0 < self.lam < np.inf):
            raise ValueError(f"lam must be a positive, finite number; got {self.lam!r}.")
        if not isinstance(self.trend, str | None) or self.trend not in TRENDS:
            raise ValueError(f"trend must be None, 'constant' or 'linear'; got {self.trend!r}.")
        return Wishes(self.kernel, self.noise, self.lam, TRENDS[self.trend])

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
        """Draw from the posterior of the curve and every learned parameter, by NUTS and exact moves for the rows' βs.

        ``priors`` replaces hyperpriors by name, each with a `bayesreg.terms.LogNormal` or, for a share, a ``Beta``.
        ``thin`` is the sweeps a draw. Left out, it and ``target_accept`` are raised for a second run if one is needed.
        Chains run on ``cores`` processes, by default as many as pay; the draws depend on ``random_state`` alone.
        """
        from bayesreg.estimators.posterior import Settings, sample

        self._require_fit()
        progress = self.progress if progress is None else progress
        settings = Settings(draws, chains, tune, target_accept, cores, progress, thin)
        posterior, doubts = sample(self, settings, priors, random_state)
        posterior._conclude(*doubts)
        return posterior

    def to_pymc(self, *, priors: Mapping[str, Any] | None = None, betas: bool = False) -> "pm.Model":
        """The generative model, to read, draw from or extend.

        ``priors`` is as in `sample`, but an entry may also be a function that makes the PyMC variable of a given name.
        Each row's β is summed out, unless ``betas`` asks for it as a variable.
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
        return self.fit_.model.kernel

    @property
    def noise_(self) -> NoiseModel:
        self._require_fit()
        return self.fit_.model.noise

    @property
    def lam_(self) -> float:
        self._require_fit()
        return self.fit_.model.lam

    @property
    def network_(self) -> Network:
        self._require_fit()
        return network_of(self.fit_, self.positions_[self.table_.used])

    def _plane(self) -> tuple[Array, float]:
        if not is_plane(self.kernel_):
            raise AttributeError("Only a linear fit has coef_ and intercept_: pass kernel=Linear().")
        return plane_of(self.fit_)

    @property
    def coef_(self) -> Array:
        return self._plane()[0]

    @property
    def intercept_(self) -> float:
        return self._plane()[1]

    def _facts(self) -> list[tuple[str, str]]:
        return facts(self.fit_, self.table_, self.outlier_proba_, (self.kernel is None, self.noise is None))


def _negative_inputs(negative: NegativeExamples, table: Table) -> pd.DataFrame:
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


def _problem(
    table: Table, wishes: Wishes, negative: NegativeExamples | None, negative_inputs: pd.DataFrame | None
) -> tuple[Problem, Array]:
    """The problem that a table poses, and the position in it of each of the table's rows (0 for one with a blank)."""
    used, encoder, automatic = np.flatnonzero(table.used), table.encoder, wishes.noise is None
    if len(used) < LEAST_ROWS:
        raise ValueError(f"Too few rows: a fit needs {LEAST_ROWS} without a blank, but got n_samples = {len(used)}.")
    refuse_oversized(len(used), len(encoder.names), table.X.shape[1])
    rows = slice(None) if table.used.all() else used
    X, y, sigma = table.X[rows], table.y[rows], None if table.sigma is None else table.sigma[rows]
    positions = np.zeros(len(table.y), dtype=np.intp)
    order, positions[used] = arrange(X, y, sigma, merge_copies=automatic)
    X, y, sigma = X[order], y[order], None if sigma is None else sigma[order]
    for column, owner in zip(X.T, encoder.owners, strict=True):
        _require_squarable(encoder.names[owner], float(column.max()) - float(column.min()) or 1.0)
    springs = None
    if negative is not None:
        springs = Springs(encoder.encode(negative_inputs), negative.y, negative.margin, negative.strength)
        if np.isnan(springs.X).any():
            raise ValueError("A negative example has a blank input.")
    # With one input, a line's or a spline's λ absorbs the unit, so it can be learned in the user's.
    scaled = wishes.lam is None and not (X.shape[1] == 1 and isinstance(wishes.kernel, Linear | Spline))
    space = Space.of(X, encoder.names, encoder.owners, centred=wishes.degree >= 0, scaled=scaled)
    problem = pose(X, y, sigma, space, springs, centred=wishes.degree >= 0, rounded=automatic)
    _require_squarable(table.y_name, problem.spread)
    dates = tuple(column for column, owner in enumerate(encoder.owners) if encoder.kinds[owner] == "date")
    return replace(problem, dates=dates), positions
