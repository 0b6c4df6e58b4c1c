"""Saved fits: one netCDF file that holds data alone, so that opening one from a stranger runs none of their code."""

from bayesreg.storage.files import load, save
from bayesreg.storage.registry import register

__all__ = ["load", "register", "save"]
