"""Benchmarks of the slides' supervised methods: ``python -m benchmarks.supervised.NAME [--seed N]``."""
