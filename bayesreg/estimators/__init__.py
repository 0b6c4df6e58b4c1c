"""The scikit-learn estimators: they validate, compose and store."""
