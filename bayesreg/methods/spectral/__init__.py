"""Kernel regression under a spectral filter."""
