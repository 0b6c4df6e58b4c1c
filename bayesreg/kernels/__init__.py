"""Kernels: the Green's function G of the stabiliser P. The prior exp(−λ‖Pf‖²) has covariance G/(2λ).

Parameters are in the inputs' own units (days for a date). ``inputs`` restricts a kernel to some of the inputs, by name
or position. A new kernel subclasses `Stationary` and supplies `profile` and `slope`, or `Kernel` for anything else.
"""

from bayesreg.kernels.additive import Additive
from bayesreg.kernels.base import Kernel, Pair, Parameter, Product, Sum
from bayesreg.kernels.finite import Linear, Polynomial, Step
from bayesreg.kernels.holidays import Holidays
from bayesreg.kernels.joint import Joint
from bayesreg.kernels.lag import Lag
from bayesreg.kernels.logarithmic import Logarithmic
from bayesreg.kernels.modulation import Modulation
from bayesreg.kernels.parts import Blank, Levels, Part, Season, Slope, Smooth
from bayesreg.kernels.spline import Spline, monomials
from bayesreg.kernels.stationary import Gaussian, Matern, Periodic, Stationary
from bayesreg.kernels.walk import Walk

__all__ = [
    "Additive",
    "Blank",
    "Gaussian",
    "Holidays",
    "Joint",
    "Kernel",
    "Lag",
    "Levels",
    "Linear",
    "Logarithmic",
    "Matern",
    "Modulation",
    "Pair",
    "Parameter",
    "Part",
    "Periodic",
    "Polynomial",
    "Product",
    "Season",
    "Slope",
    "Smooth",
    "Spline",
    "Stationary",
    "Step",
    "Sum",
    "Walk",
    "monomials",
]
