"""The classes that a file may name. A name in a file is only ever looked up here; it is never imported."""

import importlib

# The name in the file: where the class lives today. A class may move or be renamed, but its name here may not change.
BUILT_IN = {
    f"{area}.{name}": (module, name)
    for area, module, names in [
        ("term", "bayesreg.terms", "LogNormal Beta"),
        ("kernel", "bayesreg.kernels", "Gaussian Matern Periodic Polynomial Linear Step Spline Sum Product"),
        ("kernel", "bayesreg.kernels", "Logarithmic"),
        ("noise", "bayesreg.noise", "Normal Mixture LongTailedMixture StudentT SmoothAbsolute Verdict"),
        ("input", "bayesreg.space", "Space"),
        ("input", "bayesreg.inputs.encoding", "Encoder"),
        ("input", "bayesreg.inputs.table", "Table"),
        ("regression", "bayesreg.estimators.regressor", "RobustRegressor"),
        ("regression", "bayesreg.estimators.posterior", "Posterior"),
        ("regression", "bayesreg.fitting.level", "NoiseLevel"),
        ("regression", "bayesreg.fitting.result", "Fit"),
        ("regression", "bayesreg.fitting.events", "Events"),
        ("regression", "bayesreg.watching.record", "Update"),
        ("regression", "bayesreg.model.likelihood", "Sites"),
        ("regression", "bayesreg.model.readings", "Readings"),
        ("model", "bayesreg.model.response", "Response"),
        ("completion", "bayesreg.methods.completion.noise", "TailedNoise"),
        ("completion", "bayesreg.methods.completion.scales", "Column"),
        ("regression", "bayesreg.model.recording", "Recording"),
        ("regression", "bayesreg.model.regimes", "Runs Volatility"),
        ("kernel", "bayesreg.kernels", "Additive Blank Joint Levels Season Slope Smooth Walk"),
        ("kernel", "bayesreg.kernels.parts", "Warp"),
        ("noise", "bayesreg.noise", "Faults"),
        ("curve", "bayesreg.linalg.additive_curve", "AdditiveCurve"),
        ("curve", "bayesreg.linalg.chain", "Chain Smoothed"),
        ("regression", "bayesreg.fitting.model", "Model"),
        ("regression", "bayesreg.fitting.problem", "Problem"),
        ("regression", "bayesreg.negative", "Springs"),
        ("curve", "bayesreg.linalg.banded", "Muted"),
        ("curve", "bayesreg.linalg.curve", "Basis Curve Trend"),
        ("curve", "bayesreg.linalg.grid", "Grid GridCurve"),
        ("completion", "bayesreg.methods.completion.estimator", "MatrixCompleter"),
        ("completion", "bayesreg.methods.completion.cells", "Cells"),
        ("completion", "bayesreg.methods.completion.solver", "Completion FittedRows"),
        ("completion", "bayesreg.methods.completion.factors", "Gaussians"),
        ("dictionary", "bayesreg.methods.dictionary.estimator", "DictionaryLearner"),
        ("dictionary", "bayesreg.methods.dictionary.atoms", "Dictionary"),
        ("clustering", "bayesreg.methods.clustering.estimator", "RobustClustering"),
        ("clustering", "bayesreg.methods.clustering.centres", "Clusters"),
        ("noise", "bayesreg.labels", "LabelNoise"),
        ("supervised", "bayesreg.methods.classification.estimator", "RobustClassifier"),
        ("supervised", "bayesreg.methods.derivative.estimator", "DerivativeSelector"),
        ("supervised", "bayesreg.methods.sparse.estimator", "SparseRegressor"),
        ("supervised", "bayesreg.methods.spectral.estimator", "SpectralRegressor"),
        ("supervised", "bayesreg.methods.sparse.refit", "Level"),
        ("noise", "bayesreg.methods.tails", "TailedMixture"),
        ("supervised", "bayesreg.methods.ridge", "Expansion"),
        ("supervised", "bayesreg.methods.spectral.path", "Path"),
        ("sklearn", "sklearn.pipeline", "Pipeline"),
        ("sklearn", "sklearn.preprocessing", "MinMaxScaler PolynomialFeatures RobustScaler StandardScaler"),
        ("sklearn", "sklearn.kernel_approximation", "Nystroem RBFSampler"),
    ]
    for name in names.split()
}

_registered: dict[str, type] = {}


def register[T: type](cls: T, name: str | None = None) -> T:
    """Let fits that hold your own kernel, noise model or other class be saved and loaded. Also a class decorator.

    The object's attributes are saved, under ``name`` or else the class's own. Register it again before loading.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register takes a class, such as MyKernel; got {cls!r}.")
    name = name or cls.__name__
    if name in BUILT_IN:
        raise ValueError(f"The name {name!r} belongs to one of bayesreg's own classes; choose another.")
    _registered[name] = cls
    return cls


def name_of(cls: type) -> str | None:
    for name, known in _registered.items():
        # A class that is defined again, as in a notebook, stands for its earlier self.
        if (known.__module__, known.__qualname__) == (cls.__module__, cls.__qualname__):
            return name
    candidates = (name for name, (_, own) in BUILT_IN.items() if own == cls.__name__)
    return next((name for name in candidates if class_of(name) is cls), None)


def class_of(name: str) -> type | None:
    if name not in BUILT_IN:
        return _registered.get(name)
    module, own = BUILT_IN[name]
    return getattr(importlib.import_module(module), own)
