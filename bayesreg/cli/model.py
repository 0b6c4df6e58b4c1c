"""The model that the command line's options describe."""

from argparse import Namespace

import pandas as pd

from bayesreg.estimators.arguments import periods_of
from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.inputs.encoding import kind_of
from bayesreg.kernels import Gaussian, Kernel, Linear, Matern, Periodic, Polynomial

KERNELS = {"linear": Linear(), "quadratic": Polynomial(2), "smooth": Gaussian(), "rough": Matern(1.5)}


def model_of(options: Namespace, inputs: pd.DataFrame) -> RobustRegressor:
    """A regressor for these inputs, with the ``--response``, ``--season`` and ``--shape`` that were given."""
    words = options.season and [word.strip() for given in options.season for word in given.split(",")]
    season = [] if words and [word.lower() for word in words] == ["none"] else words
    periods = periods_of(season)
    if options.shape is None:
        return RobustRegressor(response=options.response, season=season)
    kernel: Kernel = KERNELS[options.shape]
    for period in periods or ():
        kernel += Periodic(period, inputs=[_time(inputs)])
    return RobustRegressor(kernel=kernel, response=options.response)


def _time(inputs: pd.DataFrame) -> str:
    kinds = {str(name): kind_of(column) for name, column in inputs.items()}
    dates = [name for name, kind in kinds.items() if kind == "date"]
    ordered = [name for name, kind in kinds.items() if kind in ("number", "duration")]
    if not dates and len(ordered) != 1:
        raise ValueError("--season with --shape needs an input that is time: a date, or the only number.")
    return (dates or ordered)[0]
