"""Dictionary learning that junk samples do not spoil."""

from typing import Any, Literal, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import scattered
from bayesreg.methods.dictionary.atoms import learn_dictionary
from bayesreg.methods.dictionary.ordinary import learn_ordinary
from bayesreg.methods.joint_noise import VectorNoise
from bayesreg.methods.options import noise_or_default, require_number, require_one_of
from bayesreg.methods.unsupervised import UnsupervisedMixin, whole_rows
from bayesreg.noise import NoiseModel
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

MAX_ATOMS = 5000  # the solver holds matrices of atoms × atoms, and takes their eigenvalues in every sweep


class DictionaryLearner(UnsupervisedMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """PADDLE: minimise Σ w·((1/d)‖x − uD‖² + (η/K)‖u − Cx‖² + (2τ/K)‖u‖₁) over the K atoms D, encoder C and codes u.

    The rows of D and C lie in the unit ball. The noise model sets each sample's weight w, from what a few atoms leave
    of it. Samples are not centred. One with a blank is not used, and its code and probability are NaN.

    Parameters
    ----------
    n_components : int, optional
        K; left out, the number of features d.
    tau : float, optional
        Left out, it follows the noise level. scikit-learn's ``alpha`` is τ·d/K.
    eta : float
        0 is plain ℓ1 dictionary learning, with the encoder fitted to its codes. More draws the codes towards ones that
        the encoder can produce.
    noise : NoiseModel, optional
        Left out, it is ``LongTailedMixture()``, and a sample that the atoms miss is still good if it is like the others
        in direction and length. ``Normal()`` gives every sample the same weight.
    coder : "sparse" or "encoder"
        Whether `transform` solves for the codes, or is `encode`.
    tol : float
        The relative gain in the objective, in one sweep, at which the fit stops.
    max_iter : int
        The most passes of the reweighting loop.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_, encoder_ : D and C, both with shape (K, d); the most used atom comes first
    outlier_proba_, outliers_ : for each sample, whether it is junk
    tau_, noise_, converged_
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tau: float | None = None,
        eta: float = 0.0,
        noise: NoiseModel | None = None,
        coder: Literal["sparse", "encoder"] = "sparse",
        tol: float = 1e-4,
        max_iter: int = 300,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.tau = tau
        self.eta = eta
        self.noise = noise
        self.coder = coder
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms and the encoder, and judge the samples."""
        require_number("n_components", self.n_components, whole=True)
        require_number("tau", self.tau)
        require_number("eta", self.eta, zero=True)
        require_number("tol", self.tol)
        require_number("max_iter", self.max_iter, whole=True)
        require_one_of("coder", self.coder, ("sparse", "encoder"))
        noise = noise_or_default(self.noise)
        self.inputs_ = self._read_training(X)
        X = self.inputs_.to_numpy()
        used, count = whole_rows(X, 2), self.n_components or X.shape[1]
        if count > MAX_ATOMS:
            raise ValueError(f"A dictionary may have {MAX_ATOMS:,} atoms, not {count:,}; lower n_components.")
        if not X[used].any():
            raise ValueError("Every sample is zero, so there are no atoms to learn.")
        per_atom = X.shape[1] / count  # the solver's objective is PADDLE's times d/2
        found = learn_dictionary(
            X[used],
            count,
            noise,
            check_random_state(self.random_state),
            default=self.noise is None,
            penalty=None if self.tau is None else self.tau * per_atom,
            coupling=self.eta * per_atom,
            tolerance=self.tol,
            max_passes=self.max_iter,
        )
        self.model_, self.noise_, self.n_iter_ = found.dictionary, found.noise, found.passes
        self.components_, self.encoder_ = self.model_.atoms, self.model_.encoder
        self.tau_ = self.model_.penalty / per_atom
        self.ordinary_ = learn_ordinary(X[used], found.verdict.proba) if self.noise is None else None
        self.outlier_proba_ = scattered(self._proba(X[used], found.verdict.proba), used)
        self.misfit_ = scattered(found.residual / found.noise.good_sd, used)
        self._conclude(
            "" if found.converged else f"The atoms were still moving after {self.max_iter} passes; raise max_iter."
        )
        return self

    def transform(self, X: Any) -> Array:
        """Each sample's code, with shape (samples, K)."""
        if self.coder == "encoder":
            return self.encode(X)
        X = self._read_new(X)
        used = whole_rows(X)
        return scattered(self.model_.codes(X[used]), used)

    def encode(self, X: Any) -> Array:
        """The linear encoder's codes, ``X @ encoder_.T``. They approximate the sparse ones, and are not sparse."""
        return self._read_new(X) @ self.encoder_.T

    def inverse_transform(self, X: Any) -> Array:
        """The samples that these codes stand for."""
        check_is_fitted(self)
        codes = check_array(X, ensure_all_finite="allow-nan", input_name="X")
        if codes.shape[1] != len(self.components_):
            raise ValueError(f"A code has one entry for each of {len(self.components_)} atoms; got {codes.shape[1]}.")
        return codes @ self.components_

    def predict_outlier_proba(self, X: Any) -> Array:
        """For each new sample, the probability that it is junk."""
        X = self._read_new(X)
        used = whole_rows(X)
        residual = self.model_.residual(X[used], self.model_.codes(X[used]))
        missed = VectorNoise(self.noise_, self.model_.freedom).judge(residual).proba
        return scattered(self._proba(X[used], missed), used)

    def _proba(self, X: Array, missed: Array) -> Array:
        return missed if self.ordinary_ is None else missed * self.ordinary_.junk_proba(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _findings(self) -> Findings:
        more = f", or by up to {self.model_.spare} more" if self.model_.spare else ""
        return Findings(
            inputs=self.inputs_,
            outlier_proba=self.outlier_proba_,
            y_name="the dictionary",
            size=self.misfit_,
            extra={"misfit": self.misfit_},
            meaning=self.noise_.meaning if self.ordinary_ is None else self.ordinary_.meaning,
            facts=[
                ("Atoms", f"{len(self.components_):,}; a sample is judged by its best {self.model_.sparsity}{more}"),
                ("Penalty τ", f"{self.tau_:.3g}"),
                ("Noise", type(self.noise_).__name__),
            ],
            warnings=self.warnings_,
            notes=["The misfit is what the atoms leave of a sample, as a multiple of what they leave of a good one."],
        )
