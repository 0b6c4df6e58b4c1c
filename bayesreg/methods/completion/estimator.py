"""Filling the gaps of a matrix in which some of the observed cells are wrong."""

import warnings
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg.estimators.base import FLAG_ABOVE, scattered
from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.completion.completed import CompletedMatrix
from bayesreg.methods.completion.scales import restored
from bayesreg.methods.completion.solver import FittedRows, complete, complete_rows
from bayesreg.methods.options import listed, noise_or_default, require_number, require_one_of
from bayesreg.methods.unsupervised import UnsupervisedMixin, refuse_vast
from bayesreg.model.response import NAMES, Response
from bayesreg.noise import NoiseModel
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

RANK_BUDGET = 50_000_000  # (rows + columns)·rank²: the fit holds a few arrays of this many numbers
ALWAYS_ALLOWED = 10  # the rank up to which that budget does not apply


class MatrixCompleter(UnsupervisedMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Complete X with the Z that minimises Σ w(Z − X)² over the observed cells + τ‖Z‖_*, then refit Z's components.

    The noise model sets each cell's weight w, which is 1 for a good cell. A missing cell is NaN or, in a sparse
    matrix, one that is not stored. For a sparse X the methods return a `CompletedMatrix` in place of an array.

    Parameters
    ----------
    tau : float, optional
        Given, it applies to X as it is. Left out, each column is centred and measured in its own noise sd, and τ is
        set where pure noise would begin to yield components.
    noise : NoiseModel, optional
        Each column learns its own level, unless the model fixes one. Left out, each also learns how heavy the tails
        of its good cells are, a few rows may be unusual throughout, and a wrong cell may lie anywhere.
    response : "identity", "sqrt", "log", "logit", "count" or "asinh", optional
        The scale on which every column is fitted. Left out, each column's is chosen, unless ``tau`` or ``noise`` is
        given: those speak in X's units.
    refit : bool or "auto"
        Whether to undo the shrinkage and drop components that have no evidence. "auto" does unless ``tau`` is given.
    replace_outliers : bool
        Whether `transform` also replaces the flagged cells.
    max_rank : int, optional
        Left out, the rank is limited only by memory, with a warning if that limit is reached.
    tol : float
        Without a refit, how nearly the optimality conditions must hold, as a share of τ/2.
    max_iter : int
        The most passes of the reweighting loop.
    random_state : int, RandomState or None

    Attributes
    ----------
    outlier_proba_, outliers_ : one for each cell, sparse if X was; the probability is NaN at a missing cell
    scores_, components_, offset_ : the fit is ``scores_ @ components_ + offset_``, on the columns' scales
    responses_ : each column's scale, with a ``name``, and ``forward`` and ``inverse`` from and to X's units
    noise_sd_ : a typical good cell's noise sd in each column, on its scale
    empty_rows_, empty_columns_ : the positions of those with no observed cell
    rank_, tau_, noise_, converged_
    """

    def __init__(
        self,
        tau: float | None = None,
        *,
        noise: NoiseModel | None = None,
        response: str | None = None,
        refit: bool | Literal["auto"] = "auto",
        replace_outliers: bool = False,
        max_rank: int | None = None,
        tol: float = 1e-4,
        max_iter: int = 300,
        random_state: Any = 0,
    ) -> None:
        self.tau = tau
        self.noise = noise
        self.response = response
        self.refit = refit
        self.replace_outliers = replace_outliers
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the observed cells, and judge each of them."""
        require_number("tau", self.tau)
        require_number("tol", self.tol)
        require_number("max_rank", self.max_rank, whole=True)
        require_number("max_iter", self.max_iter, whole=True)
        if self.refit not in (True, False, "auto"):
            raise ValueError(f"refit must be True, False or 'auto'; got {self.refit!r}.")
        if self.response is not None:
            require_one_of("response", self.response, NAMES)
        noise = None if self.noise is None else noise_or_default(self.noise)
        cells, values = self._start(X)
        rows, columns = cells.per_row() > 0, cells.per_column() > 0
        affordable = max(int(np.sqrt(RANK_BUDGET / (rows.sum() + columns.sum()))), ALWAYS_ALLOWED)
        self.model_, found = complete(
            cells.within(rows, columns),
            values,
            noise,
            check_random_state(self.random_state),
            response=self.response or (None if self.tau is None and noise is None else "identity"),
            tau=self.tau,
            refit=self.tau is None if self.refit == "auto" else bool(self.refit),
            max_rank=self.max_rank or affordable,
            tolerance=self.tol,
            max_passes=self.max_iter,
        )
        model = self.model_
        self.cells_, self.values_ = cells, values
        self.rows_ = replace(found, scores=scattered(found.scores, rows, 0.0))
        self.empty_rows_, self.empty_columns_ = np.flatnonzero(~rows), np.flatnonzero(~columns)
        offset = model.centre + model.spread * model.loadings[:, -1]
        typical = restored(tuple(scale.response for scale in model.scales), np.arange(len(offset)), offset)
        self.offset_ = scattered(offset, columns, float(np.median(typical)))
        self.components_ = scattered(model.spread[:, None] * model.loadings[:, :-1], columns, 0.0).T
        self.scores_, self.rank_, self.tau_ = self.rows_.scores, len(self.components_), model.tau
        self.noise_, self.noise_sd_ = model.noise, scattered(model.noise.good_sd * model.levels * model.spread, columns)
        self.outlier_proba_ = _per_cell(cells, found.proba, X)
        self.n_iter_ = found.passes
        capped = self.max_rank is None and affordable <= self.rank_ < min(rows.sum(), columns.sum()) - 1
        self._conclude(
            "" if found.converged else f"The fit was still moving after {self.max_iter} passes; raise max_iter.",
            f"The rank stopped at {affordable}, to save memory; set max_rank to allow more." if capped else "",
        )
        for gap in self._gaps():
            warnings.warn(gap, UserWarning, stacklevel=2)
        return self

    @property
    def responses_(self) -> tuple[Response, ...]:
        """The scale on which each column was fitted."""
        fitted = dict(zip(np.flatnonzero(~np.isnan(self.noise_sd_)).tolist(), self.model_.scales, strict=False))
        return tuple(fitted[at].bounded if at in fitted else Response() for at in range(len(self.noise_sd_)))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit X, and return it with its gaps filled."""
        self.fit(X)
        return self._filled(self.cells_, self.values_, self.rows_, X)

    def transform(self, X: Any) -> Any:
        """Fill the gaps of new rows. Their own bad cells do not spoil the result."""
        return self._filled(*self._place(X), X)

    def reconstruct(self, X: Any) -> Any:
        """The low-rank fit in every cell of these rows, observed or not."""
        cells, values, rows = self._place(X)
        return self._matrix(rows, cells, values, np.zeros(len(cells), dtype=bool), X)

    def predict_outlier_proba(self, X: Any) -> Any:
        """Like ``outlier_proba_``, for the cells of new rows."""
        cells, _, rows = self._place(X)
        return _per_cell(cells, rows.proba, X)

    def _start(self, X: Any) -> tuple[Cells, Array]:
        if sparse.issparse(X):
            self._forget()
            cells, values = self._stored(X, reset=True)
            self.labels_ = pd.RangeIndex(X.shape[0]), pd.RangeIndex(X.shape[1])
        else:
            frame = self._read_training(X)
            cells, values = _observed(frame.to_numpy())
            self.labels_ = frame.index, getattr(X, "columns", pd.RangeIndex(frame.shape[1]))
        if not len(cells):
            raise ValueError("X has no observed cell: every one is blank (NaN) or, in a sparse matrix, not stored.")
        return cells, values

    def _stored(self, X: Any, *, reset: bool) -> tuple[Cells, Array]:
        matrix = validate_data(self, X, reset=reset, accept_sparse=["coo"], dtype=float, ensure_all_finite="allow-nan")
        known = ~np.isnan(matrix.data)
        rows, columns, values = matrix.row[known], matrix.col[known], refuse_vast(matrix.data[known])
        order = np.argsort(rows.astype(np.int64) * matrix.shape[1] + columns, kind="stable")
        cells = Cells(rows[order].astype(np.intp), columns[order].astype(np.intp), matrix.shape)
        if (twice := np.flatnonzero(np.diff(cells.flat) == 0)).size:
            raise ValueError(
                f"X stores row {cells.rows[twice[0]]}, column {cells.columns[twice[0]]} more than once. Keep one value "
                "for each cell, or call X.sum_duplicates() if they are meant to add up."
            )
        return cells, values[order]

    def _place(self, X: Any) -> tuple[Cells, Array, FittedRows]:
        check_is_fitted(self)
        cells, values = self._stored(X, reset=False) if sparse.issparse(X) else _observed(self._read_new(X))
        columns = ~np.isnan(self.noise_sd_)
        known = columns[cells.columns]  # a column that was empty in training says nothing about a row
        usable = cells.select(known).within(np.ones(cells.shape[0], dtype=bool), columns)
        rows = complete_rows(self.model_, usable, values[known], self.max_iter)
        if not rows.converged:
            doubt = f"The verdict on some cells was still moving after {self.max_iter} passes; raise max_iter."
            warnings.warn(doubt, ConvergenceWarning, stacklevel=4)
        return cells, values, replace(rows, proba=scattered(rows.proba, known))

    def _filled(self, cells: Cells, values: Array, rows: FittedRows, like: Any) -> Any:
        return self._matrix(rows, cells, values, ~((rows.proba > FLAG_ABOVE) & bool(self.replace_outliers)), like)

    def _matrix(self, rows: FittedRows, cells: Cells, values: Array, keep: Array, like: Any) -> Any:
        matrix = CompletedMatrix(*self._factors(rows), cells.select(keep), values[keep], self.responses_)
        return matrix if sparse.issparse(like) else matrix.toarray()

    def _factors(self, rows: FittedRows) -> tuple[Array, Array]:
        return np.c_[rows.scores, np.ones(len(rows.scores))], np.c_[self.components_.T, self.offset_]

    def _gaps(self) -> list[str]:
        """What was done about empty rows and columns."""
        placeholder = self.offset_[self.empty_columns_[:1]].sum()
        fillings = "each column's offset", f"{placeholder:.3g}, the other columns' median offset"
        empty = self.empty_rows_, self.empty_columns_
        return [
            f"{len(gaps):,} {kind}(s) with no observed cell could only be filled with {filling}: "
            f"{listed([str(label) for label in labels[gaps]], 10)}."
            for kind, gaps, labels, filling in zip(("row", "column"), empty, self.labels_, fillings, strict=True)
            if len(gaps)
        ]

    def _findings(self) -> Findings:
        cells = self.cells_
        row, column = self.labels_[0].to_flat_index()[cells.rows], self.labels_[1].to_flat_index()[cells.columns]
        where = pd.MultiIndex.from_arrays([row, column], names=["row", "column"])
        named = zip(self.labels_[1], self.responses_, strict=True)
        scales = [f"{label} ({response.name})" for label, response in named if response.name != "identity"]
        return Findings(
            inputs=pd.DataFrame({"row number": cells.rows, "column number": cells.columns}, where),
            outlier_proba=self.rows_.proba,
            y=self.values_,
            y_name="value",
            fitted=restored(self.responses_, cells.columns, cells.product(*self._factors(self.rows_))),
            size=self.rows_.size,
            noun="cell",
            meaning=self.noise_.meaning.replace("row", "cell"),
            facts=[
                ("Matrix", f"{cells.shape[0]:,} × {cells.shape[1]:,}, {cells.density:.1%} observed"),
                ("Rank", str(self.rank_)),
                ("Penalty τ", f"{self.tau_:.3g}"),
                ("Noise", type(self.noise_).__name__),
                *([("Scales", listed(scales))] if scales else []),
            ],
            warnings=[*self.warnings_, *self._gaps()],
            notes=["Each observed cell of the matrix is labelled by its row and column."],
        )


def _observed(X: Array) -> tuple[Cells, Array]:
    rows, columns = np.nonzero(~np.isnan(X))
    return Cells(rows, columns, (len(X), X.shape[1])), X[rows, columns]


def _per_cell(cells: Cells, values: Array, like: Any) -> Any:
    return cells.as_sparse(values).copy() if sparse.issparse(like) else cells.as_dense(values, np.nan)
