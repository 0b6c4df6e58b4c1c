"""Clustering whose centres stray points neither drag nor capture."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state

from bayesreg.estimators.base import scattered
from bayesreg.methods.clustering.centres import Placed
from bayesreg.methods.clustering.codes import coded_rows
from bayesreg.methods.clustering.kinds import learn_kinds
from bayesreg.methods.clustering.seeding import cluster, count_clusters
from bayesreg.methods.joint_noise import has_units
from bayesreg.methods.options import listed, noise_or_default, require_number, require_one_of
from bayesreg.methods.supervised import UNSETTLED
from bayesreg.methods.tails import TailedMixture
from bayesreg.methods.unsupervised import UnsupervisedMixin, whole_rows
from bayesreg.noise import NoiseModel, Normal
from bayesreg.reports.findings import Findings
from bayesreg.terms import Array

MAX_CLUSTERS = 200  # seeding compares 10 candidates with 50 points for each cluster, so it grows as the cube


class RobustClustering(UnsupervisedMixin, ClusterMixin, BaseEstimator):
    """Centres from which each point's offset follows the noise model, with one β for all its features.

    A row with a blank is not used: its label is −1 and its probability NaN.

    Parameters
    ----------
    n_clusters : int, optional
        Left out, it is the number of clearly separated clusters that has the best BIC.
    noise : NoiseModel, optional
        Left out, a ``LongTailedMixture`` whose good points have tails of a learned weight. Under a learned metric, a
        good point may then also follow the table's own skewed distribution, and a bad one may have just one wrong cell.
        ``Normal()`` gives k-means.
    metric : "auto", "learned" or "euclidean"
        "learned" gives each cluster its own size, shape and share, so that the features' units do not matter.
        "auto" is that, unless the noise is ``Normal()`` or has a given level.
    n_init : int
        The number of starts.
    max_iter : int
        The most passes of the reweighting loop.
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_ : each point's cluster, with the largest as 0; a stray has its nearest cluster
    cluster_centers_, outlier_proba_, outliers_, n_clusters_, noise_, converged_
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        noise: NoiseModel | None = None,
        metric: Literal["auto", "learned", "euclidean"] = "auto",
        n_init: int = 8,
        max_iter: int = 500,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.noise = noise
        self.metric = metric
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the centres, and judge the points."""
        for name in ("n_clusters", "n_init", "max_iter"):
            require_number(name, getattr(self, name), whole=True)
        require_one_of("metric", self.metric, ("auto", "learned", "euclidean"))
        noise = TailedMixture() if self.noise is None else noise_or_default(self.noise)
        random = check_random_state(self.random_state)
        if self.metric == "learned" and has_units(noise):
            raise ValueError("A learned metric sets the noise level itself: leave that out, or use metric='euclidean'.")
        if (self.n_clusters or 1) > MAX_CLUSTERS:
            raise ValueError(f"n_clusters may be at most {MAX_CLUSTERS}; got {self.n_clusters:,}.")
        shaped = (
            self.metric == "learned" or self.metric == "auto" and not (isinstance(noise, Normal) or has_units(noise))
        )
        self.inputs_ = self._read_training(X)
        used = whole_rows(self.inputs_.to_numpy(), max(self.n_clusters or 1, 2))
        X = self.inputs_.to_numpy()[used]
        sound = X if isinstance(noise, Normal) else X[~coded_rows(X)]
        sound = sound if len(sound) >= max(self.n_clusters or 1, 2) else X
        count = self.n_clusters or count_clusters(sound, random, self.n_init)
        solver, loop = cluster(sound, count, noise, random, shaped=shaped, starts=self.n_init, passes=self.max_iter)
        sizes = np.bincount(solver.placed.labels, 1 - solver.placed.verdict.proba, count)
        self.model_, self.noise_ = solver.clusters.reordered(np.argsort(-sizes, kind="stable")), solver.noise
        placed = self.model_.place(X, self.noise_)
        self.cluster_centers_, self.n_clusters_, self.n_iter_ = self.model_.centres, count, loop.passes
        self.kinds_, judged = None, True
        if self.noise is None and solver.limits:
            assert isinstance(self.noise_, TailedMixture)
            self.kinds_, judged = learn_kinds(X, placed.verdict, self.noise_.eps, solver.limits.floors, self.max_iter)
        self.labels_, self.outlier_proba_ = scattered(placed.labels, used, -1), scattered(self._proba(X, placed), used)
        self.misfit_ = scattered(placed.residual / self.noise_.good_sd, used)
        held = len(np.unique(placed.labels))
        self._conclude(
            "" if loop.converged else f"The centres were still moving after {self.max_iter} passes; raise max_iter.",
            "" if judged else UNSETTLED,
            "" if held == count else f"Only {held} of the {count} clusters hold any point; lower n_clusters.",
        )
        return self

    def predict(self, X: Any) -> Array:
        """Each new point's cluster."""
        _, placed, used = self._place(X)
        return scattered(placed.labels, used, -1)

    def predict_outlier_proba(self, X: Any) -> Array:
        """For each new point, the probability that it is an outlier."""
        X, placed, used = self._place(X)
        return scattered(self._proba(X, placed), used)

    def _proba(self, X: Array, placed: Placed) -> Array:
        return placed.verdict.proba if self.kinds_ is None else self.kinds_.outlier_proba(X, placed.verdict)

    def _place(self, X: Any) -> tuple[Array, Placed, Array]:
        X = self._read_new(X)
        used = whole_rows(X)
        return X[used], self.model_.place(X[used], self.noise_), used

    def _findings(self) -> Findings:
        sizes = np.bincount(self.labels_[self.outlier_proba_ <= 0.5], minlength=self.n_clusters_)
        return Findings(
            inputs=self.inputs_,
            outlier_proba=self.outlier_proba_,
            y_name="the clusters",
            fitted=self.labels_,
            size=self.misfit_,
            extra={"misfit": self.misfit_},
            meaning=self.noise_.meaning if self.kinds_ is None else self.kinds_.meaning,
            facts=[
                ("Clusters", f"{self.n_clusters_}, with {listed([str(size) for size in sizes])} good points"),
                ("Noise", type(self.noise_).__name__),
            ],
            warnings=self.warnings_,
            notes=["The misfit is a point's distance from its centre, as a multiple of a good point's."],
        )
