"""The regressor and its posterior, and what every estimator offers once it is fitted."""
