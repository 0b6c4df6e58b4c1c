"""What a fit or a posterior says about its curve: each input's effect, its parts, and a linear fit's coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.estimators import averaging
from bayesreg.estimators.averaging import Background, Curves, Estimates
from bayesreg.estimators.components import TREND, components, group_of, season_name, seasons_of
from bayesreg.fitting.network import is_plane, plane_contrasts
from bayesreg.fitting.progress import one_thread
from bayesreg.fitting.result import Fit
from bayesreg.inputs.table import Table
from bayesreg.kernels import Additive
from bayesreg.linalg import contrasts
from bayesreg.reports.findings import Cycle
from bayesreg.terms import Array

POINTS = 101  # of an effect, unless the user gives them
SEASON_POINTS = 2000  # along an input with a season, which fewer would alias
CYCLE_POINTS = 400  # over one cycle, for a picture
MOST_CURVES = 200  # of a posterior's. Each is a whole Gaussian, so they fix an interval better than as many draws would
BACKGROUND = (100, 12)  # rows that stand for the other inputs: for one curve, and for many
CENTRING_ROWS = 5000


class Effects:
    """Methods on top of `_curves`, the equally weighted Gaussian curves that a fit or a posterior predicts by."""

    table_: Table
    fit_: Fit

    def _curves(self) -> Curves:
        """On the response's scale, and measured from the problem's offset."""
        return [self.fit_.curve]

    def _encoded(self, X: Any) -> Array:
        raise NotImplementedError

    def _require_fit(self) -> None:
        raise NotImplementedError

    def _on_rows(self, function: Any, X: Array, *per_row: Array | None) -> Array:
        raise NotImplementedError

    def _mixture(self) -> tuple[Curves, float]:
        """Enough of the curves, and the factor on their variance: a fit's one curve omits what the draws supply."""
        curves = list(self._curves())
        if curves[0] is not self.fit_.curve:
            return curves[:: -(-len(curves) // MOST_CURVES)], 1.0
        return curves, self.fit_.variance_factor

    def effect(self, name: str | int, at: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """How y changes with one input, averaged over the others as they occur in the table (a partial dependence).

        For each value ``at``, the frame has y's ``value`` and its ``slope`` per unit of the input (per day for a date),
        each with its central interval. A category has a row for each level, and no slope. Correlated noise is left out.

        Where an effect builds up along time, it is the whole effect of holding the input at that value.
        """
        self._require_fit()
        require_probability(prob)
        return self._effect(self._position(name), at, prob, slopes=True)

    def _effect(self, position: int, at: Any, prob: float, slopes: bool = False) -> pd.DataFrame:
        fit, problem, encoder = self.fit_, self.fit_.problem, self.table_.encoder
        columns, kind = np.flatnonzero(encoder.owners == position), encoder.kinds[position]
        at = self._points(position) if at is None else pd.Series(at if np.ndim(at) else [at]).reset_index(drop=True)
        if at.empty or at.isna().any():
            raise ValueError("at must have at least one value, and no blank.")
        values = encoder.only(position).encode(at.to_frame(encoder.names[position]))
        curves, factor = self._mixture()
        if encoder.compact and (added := averaging.with_input(fit, columns[0])):
            curves, factor = [added], fit.variance_factor
        others = Background.of(fit, columns, BACKGROUND[len(curves) > 1])
        shares, slope = np.tile(others.shares, (len(at), 1)), np.full((3, len(at)), np.nan)
        with one_thread():
            found = averaging.averaged(problem, curves, factor, others.at(columns, values), shares, others.gaps)
            if slopes and self._has_slope(position):
                steps = self._steps(columns[0], values)
                ends = (0 * values, 0 * values + 1) if kind == "boolean" else (values - steps, values + steps)
                X, weights = np.hstack([others.at(columns, end) for end in ends]), shares / (ends[1] - ends[0])
                weights, gaps = np.hstack([-weights, weights]), np.tile(others.gaps, 2)
                slope = averaging.averaged(problem, curves, factor, X, weights, gaps).ranged(prob)
        heights = averaging.on_the_scale(problem, found).ranged(prob)
        value = problem.in_units(heights)
        slope[0, value[0] != problem.response.inverse(heights[0])] *= 0  # the curve lies on a floor or a ceiling
        names = ("value", "lower", "upper", "slope", "slope_lower", "slope_upper")
        return pd.DataFrame({"at": at, **dict(zip(names, [*value, *slope], strict=True))})

    def _position(self, name: str | int) -> int:
        names = self.table_.encoder.names
        if isinstance(name, str) and name in names:
            return names.index(name)
        if isinstance(name, int | np.integer) and 0 <= name < len(names):
            return int(name)
        raise ValueError(f"There is no input {name!r}; the inputs are {', '.join(names)}.")

    def _has_slope(self, position: int) -> bool:
        """A category has none, and nor have numbers that only name groups."""
        encoder, kernel = self.table_.encoder, self.fit_.model.kernel
        if isinstance(kernel, Additive) and (name := encoder.names[position]) == group_of(kernel):
            return encoder.kinds[position] != "category" and any(name in part.names for part in kernel.blocks)
        return encoder.kinds[position] != "category"

    def _points(self, position: int) -> pd.Series:
        """Each level, or values that span the input: evenly, or by ratios if it crowds at its low end."""
        encoder = self.table_.encoder
        name, kind = encoder.names[position], encoder.kinds[position]
        if kind in ("category", "boolean") or name == group_of(self.fit_.model.kernel):
            levels = self.table_.inputs[name].dropna().drop_duplicates().to_frame()
            codes = encoder.only(position).encode(levels)
            order = np.argsort(codes[:, 0] if codes.shape[1] == 1 else codes.argmax(axis=1), kind="stable")
            return levels[name].iloc[order].reset_index(drop=True)
        seen = np.unique(self.fit_.problem.X[:, np.searchsorted(encoder.owners, position)])
        seen = seen[~np.isnan(seen)] if not np.isnan(seen).all() else np.zeros(1)
        low, knee, middle, high = np.quantile(seen, [0, 0.1, 0.5, 1])
        if name in dict(seasons_of(self.fit_.model.kernel)):
            points = np.linspace(low, high, max(min(len(seen), SEASON_POINTS), POINTS))
        elif kind == "number" and middle - low < 0.1 * (high - low):
            points = np.geomspace(knee - low, high + knee - 2 * low, POINTS) - (knee - low) + low
        else:
            points = np.linspace(low, high, POINTS)
        return pd.Series(encoder.decode(position, np.unique(np.clip(points, low, high))))

    def _steps(self, column: int, values: Array) -> Array:
        """Half the span over which each slope is taken. A walk has no derivative, so there it is one of its steps."""
        kernel, seen = self.fit_.model.kernel, self.fit_.problem.X[:, column]
        if isinstance(kernel, Additive) and kernel.walk and kernel.walk.time_column == column:
            return np.full(values.shape, kernel.walk.step)
        knots = np.unique(np.nanquantile(np.append(seen, values[0]), np.linspace(0, 1, 21), method="nearest"))
        gaps = np.diff(knots) if len(knots) > 1 else np.ones(1)
        steps = gaps[np.clip(np.searchsorted(knots, values) - 1, 0, len(gaps) - 1)] / 50
        if self.table_.encoder.names[self.table_.encoder.owners[column]] == group_of(kernel):
            steps = np.minimum(steps, 0.25)  # between the whole numbers, each of which has an offset of its own
        periods = [period for _, period in seasons_of(kernel)]
        return np.maximum(np.minimum(steps, min(periods, default=np.inf) / 1000), 1e-12 * np.abs(values))

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """A linear fit's intercept and ``coef_``, each with its standard error ``se`` and central interval."""
        self._require_fit()
        require_probability(prob)
        problem, encoder = self.fit_.problem, self.table_.encoder
        if not is_plane(self.fit_.model.kernel) or problem.response.name != "identity":
            raise ValueError(
                "Only a linear fit has coefficients: pass kernel=Linear(), or use effect(name) for slopes."
            )
        (X, weights), (curves, factor) = plane_contrasts(problem.space), self._mixture()

        def estimates(curves: Curves, rows: Any) -> Array:
            means = np.array([np.sum(weights[rows] * contrasts.signal(curve, X[rows]), axis=1) for curve in curves])
            variances = np.array([contrasts.variances(curve, X[rows], weights[rows], False) for curve in curves])
            found = Estimates(means + problem.offset * weights[rows].sum(axis=1), factor * variances)
            return np.insert(found.ranged(prob), 1, found.sd, axis=0).T

        with one_thread():
            table = estimates(curves, slice(None))
        owners = np.repeat(np.arange(len(encoder.names)), [len(levels) or 1 for levels in encoder.levels])
        for column in range(len(encoder.names) * encoder.compact):
            if added := averaging.with_input(self.fit_, column):
                own = 1 + np.flatnonzero(owners == column)
                table[own, 1:] = estimates([added], own)[:, 1:]
        names = ["intercept", *replace(encoder, compact=False).column_names]
        return pd.DataFrame(table, pd.Index(names, name="term"), ["value", "se", "lower", "upper"])

    def components(self, X: Any, scale: str = "y") -> pd.DataFrame:
        """The prediction at X as a sum of parts: the trend, each season, each input and each group effect.

        All but the trend average zero over the fitted rows on the response's scale. With ``scale="response"`` they are
        given on that scale, where they do not depend on each other. Otherwise they are in y's units and add up to
        `predict`: its distance from the trend is shared out in proportion to them.
        """
        if scale not in ("y", "response"):
            raise ValueError(f"scale must be 'y' or 'response'; got {scale!r}.")
        encoded, problem, names = self._encoded(X), self.fit_.problem, list[str]()

        def parts(rows: Array) -> Array:
            found = self._parts(rows, list(self._curves()))
            names.extend(found)
            return np.column_stack(list(found.values()))

        values = self._on_rows(parts, encoded)
        if scale == "y":
            rest, base = values[:, 1:].sum(axis=1), problem.in_units(values[:, 0])
            rise, tiny = problem.in_units(values.sum(axis=1)) - base, np.abs(rest) < 1e-9 * problem.spread
            values[:, 1:] *= np.divide(rise, rest, out=averaging.steepness(problem, values[:, 0]), where=~tiny)[:, None]
            values[:, 0] = base
        return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame | pd.Series) else None, names)

    def _parts(self, X: Array, curves: Curves) -> dict[str, Array]:
        """`components` on the response's scale, the trend first."""
        problem, kernel, found = self.fit_.problem, self.fit_.model.kernel, dict[str, Any]()
        seen = problem.X[np.random.default_rng(0).permutation(len(problem.y))[:CENTRING_ROWS]]
        for curve in curves:
            parts = components(curve, kernel, self.table_.encoder, np.vstack([X, seen]))
            for name, values in parts.items():
                found[name] = found.get(name, 0.0) + values / len(curves)
        centres = {name: values[len(X) :].mean() * (name != TREND) for name, values in found.items()}
        centres[TREND] = -sum(centres.values()) - problem.offset
        return {name: values[: len(X)] - centres[name] for name, values in found.items()}

    def _covariance(self, X: Array, sd: Array) -> Array:
        """Of the curve between these rows: its correlations on the response's scale, times the sds in y's units."""
        known, (curves, factor) = np.isfinite(sd), self._mixture()
        found = np.full((len(X), len(X)), np.nan)
        if known.any():
            with one_thread():
                means = np.array([curve.mean(X[known]) for curve in curves])
                total = sum(factor * contrasts.covariance(curve, X[known]) for curve in curves)
            total += (means - means.mean(axis=0)).T @ (means - means.mean(axis=0))
            ratios = sd[known] / np.sqrt(np.maximum(np.diag(total), 1e-300))
            found[np.ix_(known, known)] = (total + total.T) / 2 * np.outer(ratios, ratios)
        return found

    def _cycles(self) -> list[Cycle]:
        """Each season over one cycle in the middle of the rows, about the typical y."""
        problem, encoder, found = self.fit_.problem, self.table_.encoder, []
        for name, period in seasons_of(self.fit_.model.kernel):
            position = encoder.names.index(name)
            column, dated = np.searchsorted(encoder.owners, position), encoder.kinds[position] == "date"
            # Weeks begin on a Monday, which was day 4 of 1970.
            start = 4.0 * (dated and period == 7) + np.nanmedian(problem.X[:, column]) // period * period
            X = np.tile(np.nan_to_num(problem.space.sample[0]), (CYCLE_POINTS, 1))
            X[:, column] = start + np.linspace(0, period, CYCLE_POINTS)
            title = season_name(name, period, encoder)
            heights = components(self.fit_.curve, self.fit_.model.kernel, encoder, X)[title]
            heights = heights - heights.mean() + np.median(self.fit_.fitted) + problem.offset
            found.append(
                Cycle(title, name, pd.Series(encoder.decode(position, X[:, column])), problem.in_units(heights))
            )
        return found


def require_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1; got {prob!r}.")
