"""New rows of a series, judged together with their neighbours in the history by the fit's own filter and sites."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.fitting import tracking
from bayesreg.fitting.events import Events
from bayesreg.fitting.learning import Attempt, Effort, learn
from bayesreg.fitting.model import Model
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.fitting.sites import ignored
from bayesreg.kernels import Additive, Walk
from bayesreg.linalg.additive_curve import AdditiveCurve
from bayesreg.linalg.held import Beyond, Held
from bayesreg.linalg.statespace import StateSpace
from bayesreg.model.regimes import Runs, Volatility
from bayesreg.terms import Array
from bayesreg.watching.rows import Verdicts, followed, joined, picked
from bayesreg.watching.timeline import Timeline

# Budgets of time, in rows of the history.
WHOLE = 2000  # up to which the window is all of it
REACH, LEAST_REACH = 600, 50  # on each side of a new row, which are judged again; in a wide panel, fewer
MARGIN = 0.3  # of the reach: further rows, in which the filter finds its feet, and which keep their verdicts
LONG_REACH = 6000  # within which a new cliff may close a run that an old one opened

ONCE, SETTLE, STAND_IN = Effort(1.0, np.inf, 1), Effort(0.05, np.inf, 12), Effort(0.3, 0.5, 10)
ROUNDS = 3


@dataclass(frozen=True)
class Window:
    """The attempt's rows are the fit's rows ``old``, and then the new ones."""

    attempt: Attempt
    old: Array
    revised: Array
    """Which of ``old`` lie far enough inside the window for its verdict to replace the fit's."""

    @property
    def new(self) -> slice:
        return slice(len(self.old), None)


def held(model: Model) -> Model:
    """The model with nothing left to learn."""
    kernel, level = model.kernel, model.level and replace(model.level, learned=False)
    assert isinstance(kernel, Additive)
    kernel = kernel.replace(parts=[part.replace(learned=()) for part in kernel.parts])
    return replace(model, kernel=kernel, noise=model.noise.replace(learned=()), level=level)


def regimes_of(model: Model, line: Timeline) -> tuple[Runs, Volatility] | None:
    """The filter's rates, held; None where the fit had no use for the filter, as among replicates."""
    runs, volatility = getattr(model.noise, "runs", None), line.walk.volatility
    if not line.fitted:
        runs = Runs() if runs is None else runs
        # Jumps keep their usual proportion to shifts, as they do while a walk is learned.
        volatility = Volatility.steady(Volatility().jumps * getattr(runs, "shifts", 0.0) / Runs.shifts)
    if not (isinstance(runs, Runs) and isinstance(volatility, Volatility)):
        return None
    return replace(runs, learned=False), replace(volatility, learned=False)


def judge_together(fit: Fit, line: Timeline, new: Problem, dropped: Array, pinned: Array) -> Window:
    """The fit's rows ``dropped`` have no say, and those that are ``pinned`` keep their verdicts."""
    before, size = Verdicts.of_fit(fit), len(fit.proba)
    kept = np.ones(size, dtype=bool)
    kept[dropped] = False

    def judged(inner: Array, outer: Array) -> Window:
        old = np.flatnonzero(outer & kept)
        problem = fit.problem.take(old)
        # The margin's good rows stay good, or a new step could pass for the end of a shift that began before them.
        flagged = fit.proba[old] > 0.5
        known = np.where(np.isin(old, pinned) | ~(inner[old] | flagged), flagged, np.nan)
        problem = replace(problem, known=known if problem.known is None else np.fmin(known, problem.known))
        attempt = _attempt(fit, line, followed(problem, new), picked(before, old), whole=bool(outer.all()))
        return Window(attempt, old, inner[old])

    if size <= WHOLE:
        return judged(*[np.ones(size, dtype=bool)] * 2)
    reach = int(np.clip(WHOLE // line.groups_in(new.X), LEAST_REACH, REACH))
    anchors = (fit.proba < 0.5) & ~_repeating(fit, line)
    inner, outer = line.around(new.X, reach, int(MARGIN * reach), anchors)
    window = judged(inner, outer)
    found = picked(Verdicts.of_attempt(window.attempt), window.new)
    cliffs = (found.jumps > 0) | (found.shifted > 0.5)
    if cliffs.any():
        wider = line.around(new.X[cliffs], LONG_REACH, int(MARGIN * reach), anchors)
        if before.jumps[wider[0] & ~inner].any():
            return judged(inner | wider[0], outer | wider[1])
    return window


def _repeating(fit: Fit, line: Timeline) -> Array:
    """The rows deep inside a held value, which may yet turn out to be stuck."""
    assert fit.problem.readings
    y = fit.problem.readings.y[line.chain.order]
    return line.chain.unsorted(np.r_[False, y[1:] == y[:-1]])


def _attempt(fit: Fit, line: Timeline, problem: Problem, before: Verdicts, whole: bool) -> Attempt:
    """The rows that have verdicts ``before`` come first, and start from those. The others start with no say."""
    model, curve, old = held(fit.model), fit.curve, len(before.proba)
    assert isinstance(model.kernel, Additive) and isinstance(curve, AdditiveCurve)
    walk: Walk = model.kernel.walk or line.walk
    form: Any = (
        StateSpace(problem.X, model.trend, Additive([walk, *model.kernel.blocks, Beyond(model.kernel)]))
        if whole
        else Held(problem.X, curve, walk)
    )
    model, regimes, fresh = replace(model, kernel=form.kernel), regimes_of(model, line), problem.y[old:]
    usual, zeros = regimes[1].usual if regimes else 1.0, np.zeros(len(fresh))
    assert form.chain
    order = form.chain.order
    chain = form.chain.loosened(joined(before.factors, zeros + usual)[order], joined(before.jumps, zeros)[order], usual)
    events = Events(
        joined(before.shifted, zeros), joined(before.stuck, zeros), joined(before.erratic, zeros), None, chain
    )
    weights, targets = joined(before.sites.weight, ignored(problem, fresh)), joined(before.sites.target, fresh)

    effort = ONCE if line.fitted else STAND_IN  # a stand-in learns how far a walk would have strayed from the curve
    found = learn(problem, model, weights, effort, targets=targets, events=events, form=form)
    if regimes:
        found = tracking.tracked(found, *regimes, ROUNDS, lambda: None)
    if found.events and found.events.single is not None:
        return found
    return learn(
        problem, found.model, found.weights, SETTLE, targets=found.targets, events=found.events, form=found.form
    )
