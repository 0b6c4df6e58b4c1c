"""``worker.py METHOD INPUTS LIMIT STEM ...``: fit STEM.train, and write the seconds, the peak MiB and the curve at
STEM.test to STEM.answer. It also runs in BoTorch's environment, so each method imports what it needs.

A method takes X and y, and returns the function that predicts.
"""

import signal
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

WARM_UP_ROWS = 30
LOADING_ROWS = 300  # of the first table, on which bayesreg compiles or loads the loops that such data call for


def bayesreg(X, y):
    from bayesreg import RobustRegressor

    return RobustRegressor(progress=False).fit(X, y).predict


def bayesreg_kernel(X, y):
    """A given kernel has a choice of solvers, which the default one has not."""
    from bayesreg import RobustRegressor
    from bayesreg.kernels import Matern

    return RobustRegressor(Matern(2.5), progress=False).fit(X, y).predict


def bayesreg_dense(X, y):
    """The same, but with the dense solver on all the rows at every stage."""
    from unittest.mock import patch

    with (
        patch("bayesreg.linalg.forms.ALWAYS_DENSE", len(y)),
        patch.multiple("bayesreg.fitting.selection", SEARCH_ROWS=len(y), SEARCH_ROWS_ALONG=len(y)),
    ):
        return bayesreg_kernel(X, y)


def gp(X, y, scales=(1.0,)):
    """scikit-learn's GP on standardised inputs, from the starting length scale that ends with the best evidence."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(X)
    kernels = [ConstantKernel() * RBF(np.full(X.shape[1], scale)) + WhiteKernel(0.1) for scale in scales]
    with warnings.catch_warnings(action="ignore"):
        fits = [GaussianProcessRegressor(kernel, normalize_y=True).fit(scaler.transform(X), y) for kernel in kernels]
    best = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
    return lambda new: best.predict(scaler.transform(new))


def careful_gp(X, y):
    """From one start, the GP can take a wiggly series for noise, and would then be too easy to beat."""
    return gp(X, y, (1.0, 0.2) if X.shape[1] == 1 else (1.0,))


def botorch(X, y, **settings):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models.robust_relevance_pursuit_model import RobustRelevancePursuitSingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(0)
    inputs, readings = torch.tensor(X), torch.tensor(y[:, None])
    model = RobustRelevancePursuitSingleTaskGP(inputs, readings, input_transform=Normalize(X.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model), **settings)
    return lambda new: model.posterior(torch.tensor(new)).mean.detach().numpy().ravel()


METHODS = {method.__name__: method for method in (bayesreg, bayesreg_kernel, bayesreg_dense, gp, careful_gp, botorch)}


def peak():
    """In MiB. getrusage would also count the parent's peak, which a child inherits."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan


def main(method, inputs, limit, *stems):
    fit, inputs, rng = METHODS[method], int(inputs), np.random.default_rng(0)
    warm_up = partial(fit, numbers_of_outliers=[1]) if fit is botorch else fit
    X = rng.uniform(size=(WARM_UP_ROWS, inputs))
    warm_up(X, np.sin(5 * X[:, 0]) + 0.1 * rng.standard_normal(WARM_UP_ROWS))
    if fit is bayesreg:
        table = np.fromfile(f"{stems[0]}.train", count=LOADING_ROWS * (inputs + 1)).reshape(-1, inputs + 1)
        fit(table[:, :-1], table[:, -1])
    for stem in stems:
        table = np.fromfile(f"{stem}.train").reshape(-1, inputs + 1)
        signal.alarm(int(limit))
        start = time.perf_counter()
        predict = fit(table[:, :-1], table[:, -1])
        costs = time.perf_counter() - start, peak()
        signal.alarm(0)
        np.r_[costs, predict(np.fromfile(f"{stem}.test").reshape(-1, inputs))].tofile(f"{stem}.answer")


if __name__ == "__main__":
    main(*sys.argv[1:])
