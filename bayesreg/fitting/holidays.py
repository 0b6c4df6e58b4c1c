"""Proposing holidays: the days on which the rows leave the curve alike, year after year or month after month."""

import numpy as np
import pandas as pd

from bayesreg.fitting.learning import Attempt
from bayesreg.kernels import Holidays
from bayesreg.kernels.holidays import YEARLY, rules, rules_of
from bayesreg.terms import Array, robust_spread

LEAST_TURNS = 3  # the years, or the months, in which a day must have been seen
MOST_HOLIDAYS = 60
AGAINST_HOLIDAY = 8.0  # prior log odds: about one in the number of days that could have been proposed
FREEDOM = 4.0  # of the t distribution by which the residuals are screened


def _misfit(sizes: Array) -> Array:
    return 0.5 * (FREEDOM + 1) * np.log1p(sizes**2 / FREEDOM)


def proposed(found: Attempt, time: int, usable: Array) -> Holidays | None:
    """The days that promise most, each judged on the ``usable`` rows that no better one has taken."""
    problem, rows = found.problem, np.flatnonzero(usable)
    sizes = found.residual[rows] / (robust_spread(found.residual[rows]) or 1.0)
    named = rules_of(problem.X[rows, time], problem.space.zones[time])
    rows_of = np.nonzero(named >= 0)[0]
    cells = pd.DataFrame({"rule": named[named >= 0], "row": rows_of, "size": sizes[rows_of]})
    cells["turn"] = problem.X[rows[rows_of], time] // (365.2425 / np.where(cells["rule"] < YEARLY, 1, 12))
    cells = cells[cells.groupby("rule")["turn"].transform("nunique") >= LEAST_TURNS]
    days: list[str] = []
    while len(cells) and len(days) < MOST_HOLIDAYS:
        usual = cells.groupby("rule")["size"].transform("median")
        scatter = np.maximum(np.abs(usual) / 5, 1.0)  # a large effect is not the same in every year
        gains = _misfit(cells["size"]) - _misfit((cells["size"] - usual) / scatter) - np.log(scatter)
        if (gains := gains.groupby(cells["rule"]).sum()).max() < AGAINST_HOLIDAY:
            break
        days.append(rules()[best := gains.idxmax()])
        taken = cells["row"].isin(cells["row"][cells["rule"] == best])
        cells = cells[~taken & (gains[cells["rule"]].to_numpy() > AGAINST_HOLIDAY / 2)]
    return Holidays(problem.space.names[time], days).bind(problem.space) if days else None
