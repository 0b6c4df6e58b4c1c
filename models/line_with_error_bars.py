"""A straight line through simulated measurements whose error bars are known, three of which are simply wrong."""

import numpy as np

from bayesreg import RobustRegressor
from bayesreg.kernels import Linear
from bayesreg.noise import Normal

rng = np.random.default_rng(1)
X = np.sort(rng.uniform(0, 10, (25, 1)), axis=0)
sigma = rng.uniform(0.2, 1.0, 25)
y = 1.0 + 2.0 * X[:, 0] + sigma * rng.normal(size=25)
y[[2, 5, 21]] += [9.0, 7.0, -8.0]

model = RobustRegressor(kernel=Linear()).fit(X, y, sigma=sigma)
least_squares = RobustRegressor(kernel=Linear(), noise=Normal()).fit(X, y, sigma=sigma)

if __name__ == "__main__":
    print("The truth:     y = 1.00 + 2.00·x")
    print(f"Least squares: y = {least_squares.intercept_:.2f} + {least_squares.coef_[0]:.2f}·x")
    print(f"Robust:        y = {model.intercept_:.2f} + {model.coef_[0]:.2f}·x")
    print(f"Flagged rows:  {np.flatnonzero(model.outliers_)}")
