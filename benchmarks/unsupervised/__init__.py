"""Benchmarks of the slides' unsupervised methods: ``python -m benchmarks.unsupervised.NAME [--seed N]``."""
