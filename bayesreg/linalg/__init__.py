"""A Gaussian prior under row weights: dense, low-rank or banded, behind one interface."""
