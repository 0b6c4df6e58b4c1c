"""Many series in one table, each with a fit of its own: on this machine's cores, or on a Dask cluster."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import clone

from bayesreg.groups.fits import GroupedReport, GroupFits, warn_of
from bayesreg.groups.job import Job, as_names, split
from bayesreg.groups.running import active_client, run_locally, run_on_cluster
from bayesreg.inputs.frames import in_pandas

if TYPE_CHECKING:
    from bayesreg.groups.partitioned import PartitionedFits

__all__ = ["GroupFits", "GroupedReport", "fit_groups"]


def fit_groups(
    frame: Any,
    *,
    y: Hashable,
    x: Hashable | Sequence[Hashable],
    by: Hashable | list[Hashable],
    sigma: Hashable | None = None,
    censored: Hashable | None = None,
    known: Hashable | None = None,
    estimator: Any = None,
    sample: bool | Mapping[str, Any] = False,
    n_jobs: int | None = None,
) -> "GroupFits | PartitionedFits":
    """Fit ``y`` on ``x`` in each group of a pandas, polars or Dask frame. A group that fails does not lose the rest.

    Parameters
    ----------
    y, x, by, sigma, censored, known
        Names of columns. ``x`` and ``by`` may be lists. The last three are as in `RobustRegressor.fit`.
    estimator
        What to fit to each group; by default ``RobustRegressor()``.
    sample
        True, or the arguments of ``sample``, to keep each group's posterior in place of its MAP fit.
    n_jobs
        The number of local processes, as in joblib. By default the work goes to the active Dask client if there is
        one, and otherwise to every core, unless it is too small to repay starting them.
    """
    from bayesreg.estimators.regressor import RobustRegressor

    frame, partitioned = in_pandas(frame), hasattr(frame, "npartitions")
    if not partitioned and not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"fit_groups takes a pandas, polars or Dask DataFrame, or an Arrow table; got {type(frame).__name__}."
        )
    if estimator is not None and not hasattr(estimator, "report"):
        raise TypeError(f"estimator must be one of bayesreg's, such as RobustRegressor(); got {estimator!r}.")
    if not isinstance(sample, Mapping) and sample:
        sample = {}
    job = Job(
        y=y,
        x=as_names(x),
        by=by,
        sigma=sigma,
        censored=censored,
        known=known,
        estimator=RobustRegressor(progress=False) if estimator is None else clone(estimator),
        sampling={"random_state": 0} | dict(sample) if isinstance(sample, Mapping) else None,
    )
    frame, client = job.select(frame), active_client() if n_jobs is None else None
    fits: Any
    if partitioned and client:
        from bayesreg.groups.partitioned import PartitionedFits

        fits = PartitionedFits(client, frame, job)
    else:
        # Without a cluster, a Dask frame's rows are on this machine in any case.
        frame = frame.compute() if partitioned else frame
        rows = split(frame, by)
        parts = {label: frame.iloc[positions] for label, positions in rows.items()}
        outcomes = run_on_cluster(client, job.fit, parts) if client else run_locally(job.fit, parts, n_jobs)
        fits = GroupFits.of(outcomes, job, rows, frame[y])
    warn_of(fits.summary)
    return fits
