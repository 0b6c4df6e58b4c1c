"""One output's path, and the mean of its good readings, where y may pile up on a floor or a ceiling.

The filter may fit the curve behind the limit, as a Tobit model does, or the readings themselves. The first is the more
exact if one curve decides both whether a row leaves the limit and by how much; often two do.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from bayesreg.estimators.regressor import RobustRegressor
from bayesreg.kernels import Kernel
from bayesreg.linalg.curve import Trend
from bayesreg.methods.spectral.path import Judged, Path, Settings, fit_path
from bayesreg.methods.supervised import is_limited
from bayesreg.methods.tuning import tuned
from bayesreg.terms import Array


def best_path(
    pilot: RobustRegressor, X: Array, y: Array, used: Array, free: Kernel | None, trend: Trend, settings: Settings
) -> Path:
    """For the pilot's ``used`` rows. A path of the readings tunes the ``free`` kernel, or else takes the pilot's."""
    judged, good = Judged.of(pilot.fit_, pilot.positions_[used]), pilot.outlier_proba_[used] <= 0.5

    def behind() -> tuple[Path, Array]:
        return fit_path(X, judged.y[:, None], judged.kernel, trend, judged.weights, settings)

    if not (is_limited(pilot.fit_) and good.any()):
        return behind()[0]
    kernel = judged.kernel if free is None else tuned(free, X[good], y[good])
    direct = replace(fit_path(X[good], y[good, None], kernel, trend, np.ones(good.sum()), settings)[0], direct=True)
    if pilot.fit_.model.level is not None:  # the Tobit mean rises with the noise level, which extrapolates badly
        return direct
    path, residuals = behind()
    left_out = expected(pilot, judged.y - residuals[:, 0], X, direct=False)
    return direct if direct.errors[direct.best[0], 0] ** 2 < np.mean((y - left_out)[good] ** 2) else path


def expected(pilot: RobustRegressor, values: Array, X: Array, *, direct: bool) -> Array:
    """The mean of a good reading, where a fit has these values. A ``direct`` fit is of the readings themselves.

    A curve behind a limit may pass beyond it, while the noise still carries some readings back inside.
    """
    problem = pilot.fit_.problem
    if not (problem.readings and problem.recording):
        return values
    if direct:
        return np.clip(values, problem.recording.floor, problem.recording.ceiling)
    shares, betas, bad = pilot.noise_.components()
    means = values.copy()
    for side, limit in ((1, problem.recording.floor), (-1, problem.recording.ceiling)):
        if np.isfinite(limit):
            sds = np.outer(pilot._scales(X, None), np.sqrt(0.5 / betas[~bad]))
            beyond = side * (limit - values[..., None]) / sds
            cut = sds * (beyond * stats.norm.cdf(beyond) + stats.norm.pdf(beyond))
            means += side * np.average(cut, axis=-1, weights=shares[~bad])
    return problem.in_units(means)
