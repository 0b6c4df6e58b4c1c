"""Spectral filters with 10% outliers, beside a GP that is given the good rows, and a grid search's speed."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

from bayesreg import SpectralRegressor
from bayesreg.kernels import Gaussian
from bayesreg.methods.spectral.filters import FILTERS
from bayesreg.noise import Normal
from benchmarks.measuring import arguments, generators, rmse, show, timed
from benchmarks.problems import synthetic, wiggles

TAUS = np.logspace(-9, 0, 30)


def errors(task):
    kernel = ConstantKernel() * RBF(0.3 * task.X.std(axis=0) * task.X.shape[1]) + WhiteKernel(0.05)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        told = GaussianProcessRegressor(kernel, normalize_y=True).fit(task.X[~task.bad], task.y[~task.bad])
    models = [SpectralRegressor(name) for name in FILTERS] + [SpectralRegressor(noise=Normal())]
    models = [told, *(model.fit(task.X, task.y) for model in models)]
    return [rmse(model.predict(task.X_test), task.target) for model in models]


def accuracy(options):
    tasks = {
        "Neal, 1 input": lambda rng: synthetic("neal", 200, 0.1, rng),
        "Wiggles, 1 input": lambda rng: wiggles(200, 4, rng),
        "Friedman, 5 inputs": lambda rng: synthetic("friedman", 200, 0.1, rng),
    }
    for name, make in tasks.items():
        means = np.mean([errors(make(rng)) for rng in generators(options)], axis=0)
        yield name, means[0], *(means[1:] / means[0])


def speed(options):
    task = synthetic("friedman", 2000, 0.1, np.random.default_rng(options.seed))
    models = {
        "GridSearchCV(KernelRidge), 5 folds": GridSearchCV(
            KernelRidge(kernel="rbf", gamma=0.5), {"alpha": 2000 * TAUS}
        ),
        "The same kernel, Normal()": SpectralRegressor(kernel=Gaussian(1.0), tau=TAUS, noise=Normal()),
        "The same kernel, robust": SpectralRegressor(kernel=Gaussian(1.0), tau=TAUS),
        "Kernel learned, robust": SpectralRegressor(tau=TAUS),
    }
    peer = None
    for name, model in models.items():
        model, seconds = timed(model, task.X, task.y)
        peer = peer or seconds
        yield name, seconds, peer / seconds, rmse(model.predict(task.X_test), task.target)


if __name__ == "__main__":
    options = arguments(__doc__, repeats=5)
    title = "Mean RMSE at 200 rows: the GP's on the good rows alone, and the others as multiples of it"
    show(title, ["Task", "GP", *FILTERS, "tikhonov, Normal()"], accuracy(options))
    show("Choosing among 30 values of τ at 2,000 rows", ["Fit", "Seconds", "Speed-up", "RMSE"], speed(options))
