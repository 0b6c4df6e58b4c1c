"""The solvers of the estimators other than the regression: sparsity, filters, labels, completion, atoms, clusters."""
