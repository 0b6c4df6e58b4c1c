"""Benchmarks of the supervised methods: ``python -m benchmarks.supervised.NAME [--seed N]``."""
