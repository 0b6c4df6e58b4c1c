"""Checks of the options that the methods' estimators take, and their defaults."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bayesreg.kernels import Gaussian, Kernel
from bayesreg.noise import LongTailedMixture, NoiseModel
from bayesreg.terms import Array


def noise_or_default(noise: Any) -> NoiseModel:
    if noise is not None and not isinstance(noise, NoiseModel):
        raise TypeError(f"noise must be a model from bayesreg.noise, such as Mixture() or Normal(); got {noise!r}.")
    return LongTailedMixture() if noise is None else noise


def kernel_or_default(kernel: Any) -> Kernel:
    if kernel is not None and not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one from bayesreg.kernels, such as Gaussian(); got {kernel!r}.")
    return Gaussian() if kernel is None else kernel


def require_one_of(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def require_number(name: str, value: Any, *, zero: bool = False, whole: bool = False, several: bool = False) -> None:
    """Refuse a given ``value`` that is not a positive number, or 0 or a list of them where those are allowed."""
    if value is None:
        return
    numbers = np.asarray(value)
    fits = numbers.dtype.kind in ("iu" if whole else "iuf") and numbers.size and numbers.ndim <= several
    if not fits or not np.all(np.isfinite(numbers) & (numbers >= 0 if zero else numbers > 0)):
        kind = f"a {'whole ' * whole}number {'from 0 up' if zero else 'above 0'}{', or a list of them' * several}"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")


def listed(names: Sequence[str] | Array, most: int = 30) -> str:
    """Names for a report's facts."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most) if len(names) else "none"
