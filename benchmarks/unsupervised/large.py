"""MatrixCompleter on a sparse matrix of 20,000 × 5,000, rank 4, with 1% observed and 8% gross errors."""

import resource
import sys
import time

import numpy as np
from scipy import sparse

from bayesreg import MatrixCompleter
from benchmarks.measuring import arguments, generators, rmse, show


def main():
    rng, shape, count = generators(arguments(__doc__, 1))[0], (20_000, 5_000), 1_000_000
    left, right = rng.normal(size=(shape[0], 4)), rng.normal(size=(shape[1], 4))
    rows, columns = np.divmod(np.sort(rng.choice(shape[0] * shape[1], count, replace=False)), shape[1])
    bad = rng.random(count) < 0.08
    values = np.sum(left[rows] * right[columns], axis=1) + 0.1 * rng.normal(size=count)
    values += bad * rng.choice([-1, 1], count) * rng.uniform(3, 8, count)
    model, start = MatrixCompleter(), time.perf_counter()
    filled = model.fit_transform(sparse.csr_array((values, (rows, columns)), shape=shape))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    gaps = np.ones((200, shape[1]), dtype=bool)
    gaps[rows[rows < 200], columns[rows < 200]] = False
    error = rmse(filled[:200][gaps], (left[:200] @ right.T)[gaps])
    wrong = np.mean((model.outlier_proba_.data > 0.5) != bad)
    header = ["Rank", "RMSE in the gaps", "Cells misjudged", "Peak memory, GiB", "Seconds"]
    show(__doc__, header, [[model.rank_, error, f"{wrong:.3%}", peak, seconds]])


if __name__ == "__main__":
    main()
