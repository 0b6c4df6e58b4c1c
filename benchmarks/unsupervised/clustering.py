"""RobustClustering beside KMeans and HDBSCAN: adjusted Rand index on the good points, and seconds."""

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score

from bayesreg import RobustClustering
from benchmarks.measuring import arguments, generators, show, timed

STRAYS = {
    "scattered": lambda rng, shape: rng.uniform(-60, 60, shape),
    "on one side": lambda rng, shape: rng.uniform(30, 100, shape),
    "in a clump": lambda rng, shape: 100 + rng.normal(size=shape),
}


def planted(rng, points, features, strays):
    """Four unit Gaussians on a square of side 8, followed by strays, which are a tenth of the points."""
    centres = np.pad([[0.0, 0], [8, 0], [0, 8], [8, 8]], [(0, 0), (0, features - 2)])
    labels = rng.integers(4, size=points - points // 10)
    good = centres[labels] + rng.normal(size=(len(labels), features))
    return np.vstack([good, STRAYS[strays](rng, (points // 10, features))]), labels


def main():
    options, rows = arguments(__doc__, 10), []
    methods = {
        "RobustClustering(4)": RobustClustering(4),
        "RobustClustering()": RobustClustering(),
        "KMeans(4, n_init=10)": KMeans(4, n_init=10, random_state=0),
        "HDBSCAN(15)": HDBSCAN(15, copy=True),
    }
    for points, features, strays in [
        *((1000, 2, s) for s in STRAYS),
        (1000, 10, "scattered"),
        (20_000, 10, "scattered"),
    ]:
        tasks = [planted(rng, points, features, strays) for rng in generators(options)[: 1 if points > 1000 else None]]
        rows.append([f"{points:,} × {features}, {strays}"])
        for model in methods.values():
            found = []
            for X, labels in tasks:
                seconds = timed(model, X, None)[1]
                found.append([adjusted_rand_score(labels, model.labels_[: len(labels)]), seconds])
            rows[-1].append("{:.3f} ({:.2g} s)".format(*np.mean(found, axis=0)))
    show(__doc__, ["Points and strays", *methods], rows)


if __name__ == "__main__":
    main()
