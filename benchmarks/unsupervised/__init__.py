"""Benchmarks of the unsupervised methods: ``python -m benchmarks.unsupervised.NAME [--seed N]``."""
