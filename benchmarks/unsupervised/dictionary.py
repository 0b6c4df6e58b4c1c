"""DictionaryLearner beside scikit-learn: 30 atoms in 20 dimensions, 2,000 samples of 3 atoms, 8% junk."""

import timeit
import warnings

import numpy as np
from sklearn.decomposition import DictionaryLearning, MiniBatchDictionaryLearning, SparseCoder

from bayesreg import DictionaryLearner
from benchmarks.measuring import arguments, generators, show, timed


def planted(rng):
    atoms = rng.normal(size=(30, 20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.normal(size=(2000, 30)) * (rng.random((2000, 30)).argsort(axis=1) < 3)
    X, junk = codes @ atoms + 0.05 * rng.normal(size=(2000, 20)), rng.random(2000) < 0.08
    X[junk] = rng.normal(size=(junk.sum(), 20))
    return X, atoms, junk


def main():
    tasks = [planted(rng) for rng in generators(arguments(__doc__, 10))]
    warnings.filterwarnings("ignore", module="sklearn")
    methods = {
        "DictionaryLearner": (DictionaryLearner(30), tasks),
        "DictionaryLearning, 50 iterations": (DictionaryLearning(30, max_iter=50, random_state=0), tasks[:1]),
        "The same, alpha=0.2": (DictionaryLearning(30, alpha=0.2, max_iter=50, random_state=0), tasks[:1]),
        "MiniBatchDictionaryLearning": (MiniBatchDictionaryLearning(30, random_state=0), tasks[:1]),
    }
    rows = []
    for name, (model, own) in methods.items():
        found = []
        for X, atoms, junk in own:
            seconds = timed(model, X, None)[1]
            cosines = np.abs(atoms @ model.components_.T).max(axis=1)
            wrong = np.mean(getattr(model, "outliers_", False) != junk)
            found.append([100 * np.mean(cosines > 0.99), 100 * np.mean(cosines > 0.95), 100 * wrong, seconds])
        rows.append([name, len(own), *np.mean(found, axis=0)])
    show(__doc__, ["Method", "Runs", "% of atoms, cosine 0.99", "cosine 0.95", "% misjudged", "Seconds"], rows)

    X, _, junk = tasks[0]
    model, new = DictionaryLearner(30).fit(X[:1000]), X[1000:][~junk[1000:]]
    lasso = SparseCoder(model.components_, transform_algorithm="lasso_lars", transform_alpha=model.tau_ * 20 / 30)
    coders = {
        "encode": model.encode,
        "transform": model.transform,
        "SparseCoder, OMP": SparseCoder(model.components_, transform_n_nonzero_coefs=3).transform,
        "SparseCoder, LARS": lasso.transform,
    }
    rows, codes = [], model.transform(new).ravel()
    for name, code in coders.items():
        seconds = min(timeit.repeat(lambda code=code: code(new), number=1, repeat=3))
        rows.append([name, 1000 * seconds, np.corrcoef(code(new).ravel(), codes)[0, 1]])
    show(f"Coding {len(new)} new samples", ["Coder", "Milliseconds", "Correlation with the lasso's codes"], rows)


if __name__ == "__main__":
    main()
