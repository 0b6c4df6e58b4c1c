"""Classification from labels of which some are wrong."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from bayesreg.kernels import Kernel
from bayesreg.labels import LabelNoise
from bayesreg.methods.classification.losses import LOSSES, as_scores
from bayesreg.methods.classification.solver import classify, widened
from bayesreg.methods.options import kernel_or_default, require_number, require_one_of
from bayesreg.methods.supervised import SupervisedMixin
from bayesreg.noise import Normal
from bayesreg.reports.findings import Findings
from bayesreg.space import Space
from bayesreg.terms import Array

MAX_CLASSES = 200  # more are nearly always identifiers or measurements
MAX_HINGE_ROWS = 20_000  # libsvm is given the whole kernel matrix: 3.2 GB at this size


class RobustClassifier(SupervisedMixin, ClassifierMixin, BaseEstimator):
    """Minimise (1/n) Σ w·loss(y, f(x)) + τ‖f‖², where w falls from 1 to 0 as a row's label becomes doubtful.

    Parameters
    ----------
    loss : "squared", "hinge" or "logistic"
        The hinge gives the support vector machine. With more than two classes the logistic loss is multinomial, and the
        others set each class against the rest.
    kernel : Kernel, optional
        ``Gaussian()`` if left out. A scale that is left out is a learned multiple of each input's spread.
    tau : float, optional
        Left out, it is chosen by the probability of held-out labels, allowing for wrong ones.
    noise : LabelNoise or Normal, optional
        ``LabelNoise()`` if left out, which learns the share of wrong labels. ``Normal()`` trusts every label.

    Attributes
    ----------
    outlier_proba_ : the probability that each training label is wrong
    suggested_labels_ : each training row's label; or, if that is flagged, the most probable of the other classes
    eps_ : the share of wrong labels
    classes_, outliers_, kernel_, tau_, noise_, converged_
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        kernel: Kernel | None = None,
        tau: float | None = None,
        noise: LabelNoise | Normal | None = None,
    ) -> None:
        self.loss = loss
        self.kernel = kernel
        self.tau = tau
        self.noise = noise

    def fit(self, X: Any, y: Any) -> Self:
        """Fit, and judge the labels. A row with a blank is not used, and its probability is NaN."""
        require_one_of("loss", self.loss, LOSSES)
        require_number("tau", self.tau)
        kernel, noise = kernel_or_default(self.kernel), self._label_noise()
        codes, classes = (None, np.empty(0)) if y is None else _numbered(y)
        X, numbers = self._keep(self._read_training(X, codes))
        present, labels = np.unique(numbers.astype(int), return_inverse=True)
        if len(present) < 2:
            raise ValueError(
                f"y must hold two classes or more, but the usable rows have one class: {classes[present]}."
            )
        if self.loss == "hinge" and len(X) > MAX_HINGE_ROWS:
            raise ValueError(f"The hinge loss takes up to {MAX_HINGE_ROWS:,} rows; got {len(X):,}. Use another loss.")
        encoder = self.table_.encoder
        kernel = kernel.bind(widened(Space.of(X, encoder.names, encoder.owners)))
        if kernel.null_degree > 0:
            raise ValueError("RobustClassifier takes no Spline, whose linear terms have no penalty. Use Matern().")

        found = classify(X, labels, kernel, LOSSES[self.loss], noise.bind(labels), self.tau)
        self.classes_, self.function_, self.intercept_ = classes[present], found.function, found.intercept
        self.kernel_, self.tau_, self.noise_ = found.function.kernel, found.tau, found.noise
        if self.loss == "logistic" and self.noise_.rate == 0:
            self.noise_ = self.noise_.replace(sharpness=1.0)  # plain logistic regression's scores are its log odds
        self.eps_, self.outlier_proba_ = self.noise_.rate, self._per_row(found.proba)
        self.labels_ = np.array([*classes.tolist(), None], dtype=object)[
            np.nan_to_num(self.table_.y, nan=-1).astype(int)
        ]
        self.suggested_labels_ = self.labels_.copy()
        others = self.noise_.replace(eps=1.0).true_class(found.scores)  # given that the label is wrong
        self.suggested_labels_[self.table_.used] = self.classes_[np.where(found.proba > 0.5, others, labels)]
        self._conclude("" if found.solved else f"The solver of the {self.loss} loss did not converge. Raise tau.")
        return self

    def decision_function(self, X: Any) -> Array:
        """f at each row: one score, positive for the second of two classes, or else a score for each class."""
        scores = self._scores(X) + self.noise_.bias / self.noise_.sharpness
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of ``classes_`` being a row's true class, calibrated on held-out rows."""
        scores = self._scores(X)
        return self.noise_.class_proba(scores)

    def predict(self, X: Any) -> Array:
        """The most probable class. A row with a blank gets the commonest class, with a warning."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _function(self, X: Array) -> Array:
        return as_scores(self.function_(X) + self.intercept_)

    def _scores(self, X: Any) -> Array:
        scores, noise = self._evaluate(X), self.noise_
        if (blank := np.isnan(scores[:, 0])).any():
            message = (
                f"{blank.sum():,} of the rows have a blank input, and are classed by the classes' frequencies alone."
            )
            warnings.warn(message, stacklevel=3)
            scores[blank] = (np.log(np.bincount(noise.labels) / len(noise.labels)) - noise.bias) / noise.sharpness
        return scores

    def _label_noise(self) -> LabelNoise:
        if not isinstance(self.noise, LabelNoise | Normal | None):
            raise TypeError(
                f"A classifier's noise must be bayesreg.labels.LabelNoise() or Normal(); got {self.noise!r}."
            )
        return LabelNoise(0.0) if isinstance(self.noise, Normal) else self.noise or LabelNoise()

    def _findings(self) -> Findings:
        facts = [("Loss", self.loss), ("Penalty τ", f"{self.tau_:.3g}"), ("Share of wrong labels", f"{self.eps_:.1%}")]
        return Findings(
            inputs=self.table_.inputs,
            outlier_proba=self.outlier_proba_,
            y=self.labels_,
            y_name=self.table_.y_name,
            fitted=self.suggested_labels_,
            meaning=self.noise_.meaning,
            facts=facts,
            warnings=self.warnings_,
            notes=[
                "The fitted class is the row's label or, if that is flagged, the most probable of the other classes."
            ],
        )


def _numbered(y: Any) -> tuple[Any, Array]:
    """y with each class's number in its place and NaN for a blank, keeping its name and row labels; and the classes."""
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    values = (
        pd.Series(y) if isinstance(y, pd.Series | list) and np.ndim(y) == 1 else pd.Series(column_or_1d(y, warn=True))
    )
    known = values.notna().to_numpy()
    if not known.any():
        raise ValueError("y holds no label: it is empty, or blank (NaN) in every row.")
    given = np.array(values[known].tolist() if values[known].map(type).nunique() == 1 else values[known])
    if not isinstance(values.dtype, pd.CategoricalDtype):  # whose levels are classes, though they be intervals
        check_classification_targets(given)
    classes, numbers = np.unique(given, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} different labels, and a classifier takes up to {MAX_CLASSES}.")
    codes = np.full(len(values), np.nan)
    codes[known] = numbers
    return pd.Series(codes, y.index, name=y.name) if isinstance(y, pd.Series) else codes, classes
