"""The seven other estimators: a folder for each, with its estimator beside its solver, and here what they share."""
