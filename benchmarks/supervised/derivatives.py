"""Nonlinear selection: the four tasks of Rosasco and others (2013), on clean data and with outliers."""

import itertools

import numpy as np

from bayesreg import DerivativeSelector
from bayesreg.kernels import Gaussian, Polynomial
from bayesreg.noise import Normal
from benchmarks.measuring import arguments, generators, show, timed
from benchmarks.problems import plant

SIGNAL_TO_NOISE = 15  # read as a ratio of variances, which is noisier than a ratio of sds


def radial(X):
    R = np.sum(X**2, axis=1)
    return R * np.exp(-R) / np.pi


# The function, its inputs, all the inputs, the paper's kernel, and the selection error in its figure 9.
TASKS = {
    "additive": (lambda X: np.sum(X**2, axis=1), 4, 40, Polynomial(2), 0.03),
    "two-way": (lambda X: sum(a * b for a, b in itertools.combinations(X.T, 2)), 4, 40, Polynomial(2), 0.005),
    "three-way": (lambda X: np.prod(X, axis=1) ** 2, 3, 40, Polynomial(6), 0.38),
    "radial": (radial, 2, 20, Gaussian(2.0), 0.09),
}


def trial(model, f, relevant, shape, share, rng):
    """The selection error, the number of inputs that are wrong, and the seconds."""
    X, truth = rng.uniform(-2, 2, shape), rng.permutation(shape[1]) < relevant
    y = f(X[:, truth])
    y = y + y.std() / np.sqrt(SIGNAL_TO_NOISE) * rng.standard_normal(len(y))
    model, seconds = timed(model, X, plant(rng, y, share, False, 3 * y.std(), 9 * y.std())[0])
    wrong = model.get_support() != truth
    return (wrong[truth].mean() + wrong[~truth].mean()) / 2, wrong.sum(), seconds


def clean(options):
    for name, (f, relevant, inputs, kernel, published) in TASKS.items():
        models = [
            DerivativeSelector(kernel, noise=Normal(), refine=False),
            DerivativeSelector(kernel),
            DerivativeSelector(),
        ]
        means = [
            np.mean([trial(m, f, relevant, (100, inputs), 0, rng) for rng in generators(options)], 0) for m in models
        ]
        yield name, published, *(mean[0] for mean in means), means[-1][2]


def spoiled(options):
    for name, (f, relevant, *_) in TASKS.items():
        models = [DerivativeSelector(), DerivativeSelector(noise=Normal())]
        means = [
            np.mean([trial(m, f, relevant, (200, 15), 0.1, rng) for rng in generators(options)], 0) for m in models
        ]
        yield name, means[0][1], means[1][1], means[0][2]


if __name__ == "__main__":
    options = arguments(__doc__, repeats=3)
    header = ["Task", "Published", "Path alone", "The paper's kernel", "Defaults", "Seconds, defaults"]
    show("Selection error on 100 clean rows, with none to validate", header, clean(options))
    title = "Inputs wrongly kept or dropped, of 15, at 200 rows with 10% outliers"
    show(title, ["Task", "Defaults", "Normal()", "Seconds, defaults"], spoiled(options))
