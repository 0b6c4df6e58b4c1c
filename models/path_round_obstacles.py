"""The least bent path through four waypoints that keeps out of two boxes. The fit chooses the side of each."""

import numpy as np

from bayesreg import NegativeExamples, RobustRegressor
from bayesreg.kernels import Spline
from bayesreg.noise import Normal

X, y = np.array([[0.0], [0.5], [9.5], [10.0]]), np.zeros(4)
boxes = [((2.5, 3.5), (-3.0, 0.5)), ((6.5, 7.5), (-0.5, 3.0))]  # each is (from, to) in x and (low, high) in y
first, second = (NegativeExamples.region(x=span, y=band) for span, band in boxes)

# The waypoints hold to 0.01. λ is the price of bending, which the examples' strength must outweigh.
model = RobustRegressor(kernel=Spline(), noise=Normal(), lam=0.1).fit(X, y, sigma=0.01, negative=first + second)

if __name__ == "__main__":
    for span, band in boxes:
        path = model.predict(np.linspace(*span)[:, None])
        print(f"Over x in {span} the box fills y in {band}; the path runs from {path.min():.2f} to {path.max():.2f}.")
