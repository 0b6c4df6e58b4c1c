"""Choosing what the user left out: the kernel, seasons and steps, the kind of noise, and whether its level varies.

Every choice is made by the evidence. A large problem is searched on a sample of its rows, and then refined on all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.learning import POLISH, SEARCH, Attempt, Effort, learn, relearn_noise
from bayesreg.fitting.level import NoiseLevel
from bayesreg.fitting.model import Model
from bayesreg.fitting.pilot import detached, running_median
from bayesreg.fitting.problem import Problem
from bayesreg.fitting.search import Search
from bayesreg.fitting.seasons import Spectrum
from bayesreg.kernels import Gaussian, Kernel, Linear, Matern, Pair, Periodic, Step
from bayesreg.noise import LongTailedMixture, Mixture, NoiseModel
from bayesreg.terms import Array

SEARCH_ROWS = 400  # with several inputs, where each pass is dense
SEARCH_ROWS_ALONG = 1500  # with one input
ROWS_A_WINDOW = 8  # that a sample must keep, so as not to miss the curve's wiggles
TUNING_ROWS = 12_000  # with several inputs, more rows than this hardly move the kernel's parameters
PERIOD_ROWS = 1000  # up to here a period is learned, in the dense form; beyond, the periodogram's is precise enough
MARGIN = 2.0  # log odds that a richer model must win by
LEVEL_MARGIN = 3.0
LEVEL_ROWS = 25
WIDE_RANGE = 20.0  # the ratio of the largest outlier to the smallest from which a long tail is worth a try


@dataclass(frozen=True)
class Wishes:
    """What the user fixed. None leaves a term to be chosen."""

    kernel: Kernel | None
    noise: NoiseModel | None
    lam: float | None
    degree: int


def choose(problem: Problem, wishes: Wishes, tick: Callable[[], object]) -> tuple[Attempt, list[Array]]:
    """The best attempt at the whole problem, and the flags of any other basins that are nearly as probable."""
    size, tame = SEARCH_ROWS, None
    if problem.axis is not None:
        pilot = running_median(problem.y, problem.floor)
        size = max(SEARCH_ROWS_ALONG, ROWS_A_WINDOW * len(problem.y) // pilot.window)
        tame = np.where(np.abs(problem.y - pilot.curve) > 5 * max(pilot.sd, problem.spread), pilot.curve, problem.y)
        del pilot
    chooser = Chooser(Search(problem.thinned(size), tick), wishes, Seasons(problem, tame))
    found = chooser.attempt()
    if chooser.problem is problem:
        best = chooser.search.score(found)
        rivals = {flags.tobytes(): flags for score, flags in chooser.search.seen if score > best - 10}
        return _polished(problem, chooser.search.resume(found, POLISH), tick), list(rivals.values())
    stages = [problem.thinned(TUNING_ROWS), problem] if problem.axis is None else [problem]
    for index, stage in enumerate(stages[: 1 + (stages[0] is not problem)]):
        found = _widened(stage, found, Effort(0.1, np.inf if index else 0.5, 40), tick)
        if wishes.noise is None and not index:
            found = _with_richer_noise(Search(stage, tick), found, Effort(0.1, 0.5, 40))
    return found, []


def _polished(problem: Problem, found: Attempt, tick: Callable[[], object]) -> Attempt:
    """Let the weights settle under fixed kernel parameters, if the two would not settle together."""
    if found.converged:
        return found
    return learn(problem, found.model, found.weights, replace(SEARCH, gain=1.0), form=found.form, tick=tick)


def _widened(problem: Problem, found: Attempt, effort: Effort, tick: Callable[[], object]) -> Attempt:
    """Carry a fit from a sample over to more rows."""
    return learn(problem, *_carried(problem, found), effort, tick=tick)


def _carried(problem: Problem, found: Attempt) -> tuple[Model, Array]:
    curve, model = found.conditioned.curve(), found.model
    height = curve.mean(problem.X)
    scales = model.scales(problem.X, height, problem.sigma)
    return model, model.judge(problem.y - height, curve.variance(problem.X), scales).weight


def _with_richer_noise(search: Search, found: Attempt, effort: Effort = SEARCH) -> Attempt:
    """Try a long tail for the outliers, and a level that varies: first on the residuals alone, then in earnest."""
    problem = search.problem
    for enrich, margin in ((_long_tailed, MARGIN), (_uneven, LEVEL_MARGIN), (_long_tailed, MARGIN)):
        if (model := enrich(problem, found)) is None:
            continue
        model, weights, gain = _screened(problem, model, found)
        if gain > 0:
            other = learn(problem, model, weights, effort, form=found.form, tick=search.tick)
            small = len(problem.y) <= 2 * SEARCH_ROWS_ALONG
            lead = search.score(other) - search.score(found) if small else other.log_evidence - found.log_evidence
            found = other if lead > margin else found
    return found


def _screened(problem: Problem, model: Model, found: Attempt) -> tuple[Model, Array, float]:
    rows = np.arange(0, len(problem.y), 1 + len(problem.y) // 8000)
    model, gain = relearn_noise(problem.take(rows), found.model, model, found.residual[rows], found.variance[rows])
    if gain <= 0:
        return model, found.weights, gain
    scales = model.scales(problem.X, problem.y - found.residual, problem.sigma)
    return model, model.judge(found.residual, found.variance, scales).weight, gain


def _long_tailed(problem: Problem, found: Attempt) -> Model | None:
    noise, sizes = found.model.noise, np.abs(found.residual / found.scales)[found.flagged]
    if type(noise) is not Mixture or len(sizes) < 2:
        return None
    ordinary = float(np.quantile(sizes, 0.25, method="lower"))
    if sizes.max() < WIDE_RANGE * ordinary:
        return None
    tailed = LongTailedMixture(reach=float(sizes.max() / ordinary)).bind(noise.spread, noise.good_sd, noise.floor)
    values = {"eps": noise.eps, "beta1": noise.beta1, "beta2": 0.5 / ordinary**2, "learned": (*noise.learned, "tail")}
    return replace(found.model, noise=tailed.replace(**values))


def _uneven(problem: Problem, found: Attempt) -> Model | None:
    if found.model.level or problem.sigma is not None or len(problem.y) < LEVEL_ROWS:
        return None
    rows = slice(None, None, 1 + len(problem.y) // 8000)
    level = NoiseLevel.flat(problem.X[rows], problem.y[rows] - found.residual[rows])
    return level and replace(found.model, level=level)


@dataclass(frozen=True)
class Seasons:
    """The periods that all of a problem's rows show. ``tame`` is y without its wildest values, if that is at hand."""

    problem: Problem
    tame: Array | None

    def spectrum(self, column: int) -> Spectrum:
        y, spread = self.problem.y, self.problem.spread
        tame = np.clip(y, np.median(y) - 3 * spread, np.median(y) + 3 * spread) if self.tame is None else self.tame
        return Spectrum(self.problem.X[:, column], tame)

    def proposals(self) -> list[Periodic]:
        """A kernel for each calendar season that shows; or else for one clear period, if there is one input."""
        problem, found = self.problem, []
        for column in sorted({*problem.dates, problem.axis} - {None}):  # type: ignore[type-var]
            assert column is not None
            spectrum = self.spectrum(column)
            periods = spectrum.calendar_periods() if column in problem.dates else []
            if not periods and (period := spectrum.period()):
                periods = [period]
            found += [Periodic(period, inputs=[int(problem.space.owners[column])]) for period in periods]
        return found

    def tuned(self, kernel: Kernel) -> Kernel:
        """A bound kernel in which each period that is to be learned starts at the periodogram's peak."""
        if isinstance(kernel, Pair):
            return kernel.replace(k1=self.tuned(kernel.k1), k2=self.tuned(kernel.k2))
        if not isinstance(kernel, Periodic) or "period" not in kernel.learned:
            return kernel
        period = kernel.period.copy()
        for column, owner in zip(kernel.columns, kernel.owners, strict=True):
            period[owner] = self.spectrum(column).period(1.5, insist=True) or period[owner]
        priors = {**kernel.priors, "period": replace(kernel.priors["period"], median=period, sd=0.2)}
        learned = tuple(name for name in kernel.learned if name != "period" or len(self.problem.y) <= PERIOD_ROWS)
        return kernel.replace(period=period, priors=priors, learned=learned)


@dataclass
class Chooser:
    """The search among models, on rows that are few enough to fit many times."""

    search: Search
    wishes: Wishes
    seasons: Seasons

    @property
    def problem(self) -> Problem:
        return self.search.problem

    def attempt(self) -> Attempt:
        kernel = self.wishes.kernel
        found = self.shape() if kernel is None else self.search.thorough(self.model(kernel))
        if self.wishes.noise is not None:
            return found
        if self.problem.sigma is not None:
            found = self.with_scaled_bars(found)
        return _with_richer_noise(self.search, found)

    def model(self, kernel: Kernel, like: Attempt | None = None) -> Model:
        """The model with this kernel at its first guesses; with the noise of the attempt that it is ``like``."""
        problem, noise, bar = self.problem, self.wishes.noise or Mixture(), 1.0
        if problem.sigma is not None:
            bar, name = float(np.median(problem.sigma)), noise.scale_parameter
            if getattr(noise, name) is None:  # error bars are known, so their own scale is not learned
                noise = noise.replace(**{name: noise.start(1.0)[name]})
        noise = noise.bind(problem.spread / bar, 0.3 * problem.spread / bar, problem.floor / bar)
        model = Model.start(problem, kernel, noise, self.wishes.lam, self.wishes.degree)
        model = replace(model, kernel=self.seasons.tuned(model.kernel))
        return replace(model, noise=like.model.noise, level=like.model.level) if like else model

    def varied(self, found: Attempt, kernel: Kernel, stretch: float = 1.0) -> Attempt:
        """Go on from an attempt with another kernel, which takes over the parameters that it shares, ``stretch``ed."""
        model = self.model(kernel, found)
        known = {parameter.name: parameter.value for parameter in found.model.kernel.parameters()}
        known["scale"] = known["scale"] * stretch
        values = [known.get(parameter.name, parameter.value) for parameter in model.kernel.parameters()]
        model = replace(model, kernel=model.kernel.with_values(values), lam=found.model.lam)
        return learn(self.problem, model, found.weights, SEARCH, tick=self.search.tick)

    def shape(self) -> Attempt:
        """Linear, smooth or rough; with seasons and steps where they earn their place."""
        search = self.search
        found, extras = search.curved(self.model(Gaussian())), list[Kernel]()
        if self.wishes.noise is None and len(self.problem.y) >= LEVEL_ROWS:
            found = _with_richer_noise(search, found)
        cost = 0.0
        for extra, price in self.extras():
            other = self.with_extra(found, [*extras, extra])
            if search.score(other) - price > search.score(found):
                found, extras, cost = other, [*extras, extra], cost + price
        found, lead = self.roughened(found, extras)
        if extras:  # a rough curve alone may explain what the extras did
            plain = self.roughened(search.resume(search.first(self.model(Gaussian()))), [])
            if search.score(plain[0]) + plain[1] > search.score(found) + lead - cost:
                (found, lead), cost = plain, 0.0
        line = search.straight(self.model(Linear()))
        return line if search.score(line) > search.score(found) + lead - cost or self.holds_apart(line) else found

    def extras(self) -> list[tuple[Kernel, float]]:
        """Terms that may be added to the kernel, each with the log odds against it."""
        problem, breaks = self.problem, self.search.breaks
        found: list[tuple[Kernel, float]] = [(kernel, MARGIN) for kernel in self.seasons.proposals()]
        if breaks and breaks.steps and problem.axis is not None:
            step = Step(
                _sharpened(self.seasons.problem, problem, breaks.steps), [int(problem.space.owners[problem.axis])]
            )
            found.insert(0, (step, MARGIN + len(breaks.steps) * np.log(len(problem.y))))
        return found

    def with_extra(self, found: Attempt, extras: list[Kernel]) -> Attempt:
        """A smooth curve plus these terms, started stiff so that they get to explain what they can."""
        search, model = self.search, self.model(sum(extras, Gaussian()), found)
        assert search.breaks is not None
        sd = found.model.noise.good_sd * float(np.median(found.scales))
        rows = search.breaks.suspects | found.flagged if isinstance(extras[-1], Step) else found.flagged
        model = search.flexible(model) if isinstance(extras[-1], Step) else model
        return (
            search.resume(search.without(replace(model, level=None), rows, sd))
            if not model.level
            else (learn(self.problem, model, found.weights, SEARCH, tick=search.tick))
        )

    def roughened(self, smooth: Attempt, extras: list[Kernel]) -> tuple[Attempt, float]:
        """The best of the Gaussian and the Matérn kernels, and the handicap that it carries."""
        score = self.search.score
        rough = self.varied(smooth, sum(extras, Matern(1.5)), 2.0)
        if score(rough) > score(smooth) - MARGIN:
            others = [self.varied(smooth, sum(extras, Matern(2.5)), 1.5)]
            if score(rough) > score(others[0]):
                others.append(self.varied(rough, sum(extras, Matern(0.5)), 3.0))
            rough = self.search.best(rough, *others)
        return (rough, -MARGIN) if score(rough) - MARGIN > score(smooth) else (smooth, 0.0)

    def holds_apart(self, line: Attempt) -> bool:
        """Whether the line is best but for bad rows far out in x, which a curve could reach without evidence."""
        apart = detached(self.problem, line.flagged & self.search.far)
        if not apart.any():
            return False
        curve = self.search.resume(self.search.first(self.model(Gaussian()), apart), excluded=apart)
        return self.search.resume(line, excluded=apart).log_evidence > curve.log_evidence - MARGIN

    def with_scaled_bars(self, found: Attempt) -> Attempt:
        """Learn one factor on all the error bars, if the data plainly contradict them."""
        noise = found.model.noise
        freed = noise.replace(learned=tuple(name for name in noise.priors() if name in (*noise.learned, "beta1")))
        other = self.search.resume(self.search.first(replace(found.model, noise=freed)))
        return other if self.search.score(other) > self.search.score(found) + 2 * MARGIN else found


def _sharpened(whole: Problem, sample: Problem, steps: tuple[float, ...]) -> tuple[float, ...]:
    """Steps that were found between the rows of a sample, placed between the rows of the whole."""
    x, sampled, places = whole.X[:, whole.axis], sample.X[:, sample.axis], []
    for step in steps:
        at = np.searchsorted(sampled, step)
        before, after = slice(max(at - 5, 0), at), slice(at, at + 5)
        rows = slice(np.searchsorted(x, sampled[before][0]), np.searchsorted(x, sampled[after][-1], side="right"))
        left, right, y = np.median(sample.y[before]), np.median(sample.y[after]), whole.y[rows]
        last = rows.start + np.argmax(np.cumsum(np.sign(np.abs(y - right) - np.abs(y - left)))[:-1])
        places.append(float(x[last] + x[last + 1]) / 2)
    return tuple(places)
