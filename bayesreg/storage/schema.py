"""The present format: every kind of record that a file may hold, and the names of its fields.

These names are the format, and docs/saved-fits.md says what they mean. A class may move, and an attribute may be
renamed by writing its field as ``field=attribute``. Any other change here needs a new `FORMAT`.
"""

from dataclasses import dataclass
from typing import Any

FORMAT = 2
UNLISTED = "other attributes"
"""The field for what someone has set on one of our objects besides, as scikit-learn's ``set_output`` does."""


@dataclass(eq=False)
class Record:
    """An object as a file has it."""

    name: str
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]


@dataclass(frozen=True)
class Entry:
    """``home`` is where the class lives today. A record without one is a section of another."""

    home: str | None
    spelled: str | None = None
    """The fields. None for a class of another library, which is saved with whatever attributes it has."""

    @property
    def attributes(self) -> dict[str, str]:
        """For each field, the attribute that holds it today."""
        return {word.partition("=")[0]: word.rpartition("=")[2] for word in (self.spelled or "").split()}


def _area(area: str, module: str, shared: str = "", **classes: str) -> dict[str, Entry]:
    return {f"{area}.{name}": Entry(f"bayesreg.{module}.{name}", f"{own} {shared}") for name, own in classes.items()}


# A term has its constructor's arguments. A fitted one also has these, and the constants that it took from the data.
_KERNEL = "learned priors columns owners names"
_PAIR = "null_degree finite"
_NOISE = "learned spread floor"
_FITTED = "feature_names_in_ n_features_in_ outlier_proba_ warnings_ converged_"
_REGRESSION = f"{_FITTED} table_ positions_ fit_ negative_inputs_"

_TERMS = {
    **_area("term", "terms", LogNormal="median sd lower upper", Beta="a b upper"),
    **_area(
        "kernel",
        "kernels",
        _KERNEL,
        Gaussian="scale inputs",
        Matern="nu scale inputs",
        Periodic="period scale inputs",
        Polynomial="degree offset inputs unit origin",
        Linear="degree offset inputs unit origin",
        Step="at inputs",
        Spline="order inputs unit null_degree centre extent anchors cardinal",
        Sum=f"k1 k2 weight {_PAIR}",
        Product=f"k1 k2 {_PAIR}",
        Logarithmic="kernel least knees finite",
        Additive="parts",
        Slope="input log variance warp",
        Smooth="input size nu variance scale warp",
        Holidays="input days variance zone",
        Modulation="input time period harmonics variance warp",
        Lag="input time delay group size nu variance scale warp history",
        Levels="input variance count",
        Blank="input variance",
        Season="input period harmonics changes variance decay warp",
        Joint="inputs size variance scale knots warps",
        Walk="input group step variance drift bend memory noise scale volatility origins",
    ),
    **_area("kernel", "kernels.parts", Warp="least knee middle half median"),
    **_area(
        "noise",
        "noise",
        _NOISE,
        Normal="beta",
        Mixture="eps beta1 beta2 beta2_ceiling",
        LongTailedMixture="eps beta1 beta2 tail reach beta2_ceiling",
        StudentT="df beta",
        SmoothAbsolute="alpha scale",
        Faults="eps beta1 beta2 tails wild slips codes leverage level runs long_tails customary blur ripple",
    ),
    **_area("noise", "noise", Verdict="proba weight log_density shares"),
    **_area("model", "model.response", Response="name shift low high centre"),
    **_area(
        "model", "model.recording", Recording="centre spread step finest floor ceiling leaks heaps codes digits customs"
    ),
    **_area(
        "model",
        "model.regimes",
        Runs="shifts stuck again erratic dead states crowding learned",
        Volatility="shares switching jumps learned",
    ),
    **_area("model", "fitting.level", NoiseLevel="covariate start stop means rises variances log_prior source learned"),
    **_area("model", "negative", Springs="X y margin strength"),
    **_area("model", "linalg.curve", Trend="degree centre unit rotation"),
}

_INPUTS = {
    **_area("input", "inputs.table", Table="inputs encoded=X y y_name sigma censored known used encoder"),
    **_area("input", "inputs.encoding", Encoder="names kinds levels zones compact"),
    **_area("input", "space", Space="names owners spreads centre origin unit sample levels limits zones"),
}

_REGRESSIONS = {
    **_area(
        "regression",
        "estimators.regressor",
        _REGRESSION,
        RobustRegressor="kernel noise lam trend progress response season update_",
    ),
    **_area(
        "regression",
        "estimators.posterior",
        _REGRESSION,
        Posterior="idata priors_ listed_ held_ proba_squares_ sampled_ diagnostics_",
    ),
    **_area("regression", "watching.record", Update="added repeated corrected revised relearned notes unlearned drift"),
    "regression.fit": Entry(None, "model constants rows events curve results"),
    "fit.model": Entry(None, "kernel noise lam lam_prior trend response level blanks negative"),
    "fit.constants": Entry(None, "offset spread resolution recording intervals space dates"),
    "fit.rows": Entry(None, "fitted outlier_proba noise_factor high_leverage known sites"),
    "fit.sites": Entry(None, "precision target single"),
    "fit.checked": Entry(None, "values expected held proba"),
    "fit.events": Entry(None, "shifted stuck erratic single steps log_probability along"),
    "fit.steps": Entry(None, "group time volatility jump usual"),
    "fit.results": Entry(
        None, "variance_factor freedom forces energy log_evidence solver resolved converged rivals checked"
    ),
    "curve.parts": Entry(None, "mean root walk"),
    "curve.walk": Entry(None, "steps precision target"),
    "curve.knots": Entry(None, "kernel knots factor mean root grid"),
    "curve.grid": Entry(None, "kernel column start spacing size cuts mean covariance ends coupling information"),
    "curve.Zero": Entry("bayesreg.linalg.banded.Muted", "kernel"),
}

_OTHERS = {
    **_area(
        "supervised",
        "methods.spectral.estimator",
        _FITTED,
        SpectralRegressor="filter kernel tau iterations step nu coupling noise fit_intercept table_ flat_ y_ y_names_ "
        "coupling_ bends_ pilots_ paths_ cell_outlier_proba_ noise_ kernel_ taus_ path_errors_ tau_ n_iter_",
    ),
    **_area("supervised", "methods.spectral.path", Path="function trend trend_coef taus iterations errors best direct"),
    **_area("supervised", "methods.ridge", Expansion="kernel centres coef"),
    **_area(
        "supervised",
        "methods.classification.estimator",
        _FITTED,
        RobustClassifier="loss kernel tau noise table_ classes_ function_ intercept_ kernel_ tau_ noise_ eps_ labels_ "
        "suggested_labels_",
    ),
    **_area("noise", "labels", LabelNoise="eps learned labels sharpness bias"),
    **_area(
        "supervised",
        "methods.sparse.estimator",
        _FITTED,
        SparseRegressor="tau mu groups dictionary ridge prune noise fit_intercept standardize table_ dictionary_ "
        "columns_ noise_ uneven_=pilot_ chosen_ coef_ intercept_ latent_ ridge_ tau_ selection_coef_ lists_",
    ),
    **_area("noise", "methods.tails", _NOISE, TailedMixture="eps beta1 beta2 tail reach ratio decay beta2_ceiling"),
    **_area(
        "supervised",
        "methods.derivative.estimator",
        _FITTED,
        DerivativeSelector="kernel tau nu refine noise max_rows table_ support_ tau_ nu_ taus_ path_norms_ refit_ "
        "derivative_norms_",
    ),
    **_area(
        "completion",
        "methods.completion.estimator",
        _FITTED,
        MatrixCompleter="tau noise response refit replace_outliers max_rank tol max_iter random_state labels_ model_ "
        "cells_ values_ rows_ empty_rows_ empty_columns_ offset_ components_ scores_ rank_ tau_ noise_ noise_sd_ "
        "n_iter_",
    ),
    **_area(
        "completion",
        "methods.completion.solver",
        Completion="centre spread columns noise levels tau shrunk shrunk_precision scales",
        FittedRows="scores proba size passes converged",
    ),
    **_area("completion", "methods.completion.cells", Cells="rows columns shape"),
    **_area("completion", "methods.completion.factors", Gaussians="mean covariance"),
    **_area("completion", "methods.completion.noise", TailedNoise="eps decay widest unusual"),
    **_area(
        "completion",
        "methods.completion.scales",
        Column="response centre spread floor widest median sd step quantiles largest",
    ),
    **_area(
        "dictionary",
        "methods.dictionary.estimator",
        _FITTED,
        DictionaryLearner="n_components tau eta noise coder tol max_iter random_state inputs_ model_ noise_ n_iter_ "
        "components_ encoder_ tau_ misfit_ ordinary_",
    ),
    **_area(
        "dictionary",
        "methods.dictionary.atoms",
        Dictionary="atoms encoder penalty coupling sparsity growth longest freedom spare",
    ),
    **_area(
        "dictionary",
        "methods.dictionary.ordinary",
        Ordinary="directions direction_shares lengths length_shares",
        Lengths="mean sd",
        Directions="axes variances floor",
    ),
    **_area(
        "clustering",
        "methods.clustering.estimator",
        _FITTED,
        RobustClustering="n_clusters noise metric n_init max_iter random_state inputs_ model_ noise_ cluster_centers_ "
        "n_clusters_ n_iter_ labels_ misfit_ kinds_",
    ),
    **_area("clustering", "methods.clustering.centres", Clusters="centres whiteners shares"),
    **_area("clustering", "methods.clustering.kinds", Kinds="copula sds piles shares eps"),
    **_area("clustering", "methods.clustering.copula", Copula="centre unit mass count precision"),
}

_SKLEARN = {
    f"sklearn.{name}": Entry(f"sklearn.{module}.{name}")
    for module, names in {
        "pipeline": "Pipeline",
        "preprocessing": "MinMaxScaler PolynomialFeatures RobustScaler StandardScaler",
        "kernel_approximation": "Nystroem RBFSampler",
    }.items()
    for name in names.split()
}

SCHEMA: dict[str, Entry] = _TERMS | _INPUTS | _REGRESSIONS | _OTHERS | _SKLEARN


def record(name: str, fields: dict[str, Any]) -> Record:
    """With the fields that the schema does not list for one of our classes set apart."""
    if name not in SCHEMA or SCHEMA[name].spelled is None:
        return Record(name, fields)
    listed = SCHEMA[name].attributes
    unlisted = {field: value for field, value in fields.items() if field not in listed}
    own = {field: fields[field] for field in listed if field in fields}
    return Record(name, own | ({UNLISTED: unlisted} if unlisted else {}))


def section(name: str, /, **fields: Any) -> Record:
    """A record that stands for no class. It has every field that the schema lists, and no other."""
    if fields.keys() != SCHEMA[name].attributes.keys():
        raise ValueError(f"{name} does not have the schema's fields")
    return Record(name, fields)
