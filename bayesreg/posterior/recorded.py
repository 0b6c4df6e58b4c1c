"""The default noise model, in which a reading is an interval and may be a fault of several kinds."""

import copy
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from scipy import special

from bayesreg.fitting.problem import Problem
from bayesreg.fitting.result import Fit
from bayesreg.model.regimes import Runs
from bayesreg.noise import Faults
from bayesreg.noise.faults import CODE, DECIMAL, RIPPLE, SIGN, SPIKE, WILD
from bayesreg.posterior import kinds
from bayesreg.posterior.betas import pick
from bayesreg.posterior.kinds import Ways
from bayesreg.posterior.observations import DIFFERENCE, Latents, Observations, Proposal, Reweighing
from bayesreg.posterior.parameters import Parameters
from bayesreg.posterior.stabiliser import Stabiliser
from bayesreg.terms import Array, Tensor

NO_UNIFORMS = np.empty(0)
NEVER = -1e30  # the log of a probability of 0, in a form that leaves sums and gradients finite
TAIL_STEPS = (0.5, 1.5, 3.0)  # sds of a proposed change in the logit of the tails
FLAT = 1e-8  # width² over variance below which the density is constant across an interval


def _stacked(lines: list[Tensor]) -> Array:
    out = np.empty((len(lines), max([getattr(line, "size", 1) for line in lines])))
    for place, line in zip(out, lines, strict=True):
        place[:] = line
    return out


ALTERNATIVES = SimpleNamespace(stack=_stacked)  # for a noise model in which some values are vectors of alternatives


class Recorded(Observations):
    """A row's latent values are its way, and the exact value within that way's interval."""

    def __init__(self, fit: Fit, parameters: Parameters, held: Array) -> None:
        super().__init__(fit, parameters, held)
        problem, model, size = fit.problem, fit.model, len(held)
        assert isinstance(model.noise, Faults) and problem.readings and problem.recording
        self.log_units = np.log(problem.readings.step) - problem.recording.log_hurdle(problem.readings.y)
        possible = problem.readings.width > 0
        self.extra = np.zeros(size) if model.blanks is None else np.isnan(problem.X) @ model.blanks
        x = parameters.vector(model)
        variances = self.variances(x, model.noise)
        self.ways = Ways.of(problem, fit.fitted, np.sqrt(4 * variances + 0.01 * problem.spread**2))
        self.far = np.zeros(size, dtype=bool) if problem.far is None else problem.far
        self.possible = possible
        self.flippable = self.judged & possible & np.isfinite(problem.readings.width)
        self.along, self.follows, self.again = np.arange(size), np.zeros(size, dtype=bool), 0.0
        events, runs = fit.events, model.noise.runs
        if events and events.chain and events.single is not None and isinstance(runs, Runs) and runs.again:
            self.along, self.again, self.coupled = events.chain.order, runs.again, True
            self.follows[self.along] = events.chain.index >= 0
        self._hold(held)
        entries = {variable.own_name: variable.entries.start for variable in parameters.noise_variables}
        scale, self.tails_entry = [entries["beta1"]] if "beta1" in entries else [], entries.get("tails")
        self.scale_entries = np.r_[scale, np.arange(parameters.size)[parameters.level]].astype(np.intp)
        count = len(parameters.noise_variables)
        self.steps = DIFFERENCE * np.eye(count, count + 1, 1)
        # Any proposal of a row's way will do that does not read the chain's state. This one suits the fit's curve.
        vague = self._weighed(x, fit.fitted, 9.0)[0]
        vague[:SPIKE] = model.noise.shares()[:SPIKE, None]
        bad = vague[SPIKE:]
        bad /= np.maximum(bad.sum(axis=0), 1e-300)
        bad += 0.03 * (self.ways.factor[SPIKE:] > 0)
        bad /= bad.sum(axis=0)
        self.proposal = vague

    def _hold(self, held: Array) -> None:
        known, follows = self.fit.problem.with_known(np.full(len(held), np.nan)), self.follows.copy()
        self.held, self.judged, self.order = held, ~held & np.isnan(known), self.along[~held[self.along]]
        self.fixed = np.where(self.judged, np.nan, held | ~self.possible)
        follows[self.along[1:]] &= ~held[self.along[:-1]]
        # For each row and each state of the one before it, the place of its chance among those that `_tables` gives.
        plain = np.where(np.isnan(self.fixed), self.far, 4 + np.nan_to_num(self.fixed)).astype(np.intp)
        self.places = np.column_stack([plain, plain + 2 * (follows & (plain < 2))])
        self.sure = np.flatnonzero(self.fixed == 0)

    def with_runs(self, in_run: Array) -> "Recorded":
        held = self.fit.problem.with_known(1.0 * in_run) == 1
        if np.array_equal(held, self.held):
            return self
        other = copy.copy(self)
        other._hold(held)
        return other

    def told(self, x: Array, rows: Array, bad: Array, rippled: Array, rng: np.random.Generator) -> Latents:
        """Latent values for rows that have joined or left a run, of which these are ``bad`` all the same.

        A bad one begins as wild, which suits any curve, until the next draw of the kinds. A spike or a slip that was
        picked without the curve could be far from it, and would then be taken for a jump.
        """
        bad = bad | self.held[rows] | ~self.possible[rows]
        weights, targets, width = self._sites(x, rows, ways := np.where(bad, WILD, RIPPLE * rippled), rng)
        return Latents(weights, np.where(width < np.inf, targets, self.y[rows]), bad, ways)

    def variances(self, x: Array, noise: Faults) -> Array:
        """Of the narrowest good rows about the curve."""
        return 0.5 / noise.beta1 * self.scales(x) ** 2 + self.extra

    def _noise(self, entries: Array) -> Faults:
        noise = self.parameters.noise_at(entries)
        assert isinstance(noise, Faults)
        return noise

    def _tables(self, noise: Faults) -> tuple[Array, Array]:
        """The kinds' shares and variance ratios; and a row's chance if it is near or far, the same after a fault, and
        if it is known to be good or bad. The last axis is for alternatives."""
        near, far = noise.chances(False), noise.chances(True)
        chances = [near, far, np.maximum(near, self.again), np.maximum(far, self.again), 0.0, 1.0]
        table = _stacked([*noise.shares(ALTERNATIVES), *noise.variance_ratios(), *chances, noise.beta1])
        return table[:-7].reshape(2, SIGN + 1, -1), table[-7:-1]

    def _weighed(self, x: Array, f: Array, inflation: float = 1.0) -> tuple[Array, Array, Array, Array]:
        noise = self._noise(x[self.parameters.noise])
        variances, model = inflation * self.variances(x, noise), np.array([noise.shares(), noise.variance_ratios()])
        return kinds.weighed(self.ways.tables, f, variances, model, self.sure)

    def _chances(self, x: Array) -> Array:
        return self._tables(self._noise(x[self.parameters.noise]))[1][:, 0].copy()

    def density(self, x: Array, f: Array) -> tuple[float, Array]:
        noise = self._noise(x[self.parameters.noise, None] + self.steps)
        (model, chance), precisions = self._tables(noise), np.ravel(noise.beta1)
        own = 0.5 / precisions[0] * self.scales(x) ** 2
        variances, here = own + self.extra, np.ascontiguousarray(model[..., 0])
        masses, slopes, peaks, sums = kinds.weighed(self.ways.tables, f, variances, here, self.sure)
        total, proba, of_chances, _ = kinds.smoothed(sums, self.order, chance[:, 0].copy(), self.places, NO_UNIFORMS)
        of_kinds, of_rows = kinds.scores(self.ways.kind, self.held, masses, slopes, sums, proba)
        of_rows *= own / variances
        changes = (of_kinds / np.maximum(here, 1e-300)).ravel() @ (model - here[..., None]).reshape(here.size, -1)
        changes = changes + of_chances[:4] @ (chance[:4] - chance[:4, :1])
        changes = changes - of_rows.sum() * (precisions / precisions[0] - 1)
        gradient = np.broadcast_to(changes, len(self.steps) + 1)[1:] / DIFFERENCE
        return total + peaks[self.sure].sum(), np.concatenate([gradient, 2 * of_rows @ self.ramps])

    def draw(self, x: Array, f: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        (masses, _, _, sums), order, rows = self._weighed(x, f), self.order, np.arange(len(f))
        _, proba, _, bad = kinds.smoothed(sums, order, self._chances(x), self.places, rng.random(len(order)))
        ways = np.full(len(f), WILD)
        ways[order] = kinds.picked(masses, order, bad[order], rng.random(len(order)))
        weights, targets, width = self._sites(x, rows, ways, rng)
        wide = np.flatnonzero(width**2 * weights > FLAT)
        low, high, sds = self.ways.low[ways[wide], wide], self.ways.high[ways[wide], wide], weights[wide] ** -0.5
        targets[wide] = f[wide] + sds * _truncated((low - f[wide]) / sds, (high - f[wide]) / sds, rng)
        return Latents(weights, targets, ways >= SPIKE, ways), proba

    def _weights(self, x: Array, rows: Array, ways: Array) -> Array:
        noise, own = self._noise(x[self.parameters.noise]), self.ways.places(rows, ways)
        ratios, width = np.array(noise.variance_ratios())[self.ways.kind.take(own)], self.ways.width.take(own)
        variances = self.variances(x, noise)[rows] * ratios + self.ways.flicker.take(own)
        return 1 / np.where(width > 0, variances, 1 / self.idle)

    def _sites(self, x: Array, rows: Array, ways: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The weights of these ways, targets that are uniform in their intervals, and the intervals' widths."""
        low, width = (table.take(self.ways.places(rows, ways)) for table in (self.ways.low, self.ways.width))
        targets = np.add(low, width * rng.random(len(rows)), out=np.zeros(len(rows)), where=width < np.inf)
        return self._weights(x, rows, ways), targets, width

    def reweighed(self, x: Array, latents: Latents) -> Reweighing:
        own, x = self.ways.places(np.arange(len(self.y)), latents.kinds), x.copy()
        kind, count = self.ways.kind.take(own).astype(np.intp), len(self.scale_entries) - self.ramps.shape[1]
        floors = np.where(self.ways.width.take(own) > 0, self.ways.flicker.take(own), 1 / self.idle)
        nudge = np.zeros((len(x), 2))
        nudge[self.scale_entries[:count], 1] = DIFFERENCE

        def at(entries: Array) -> tuple[Array, Callable[[Array], Array]]:
            x[self.scale_entries] = entries
            noise = self._noise((x[:, None] + nudge)[self.parameters.noise])
            table, squares = _stacked([*noise.variance_ratios(), noise.beta1]).T, self.scales(x) ** 2
            ratios = table[:, :-1]
            levels = ratios * (0.5 / table[:, -1:])
            level = levels[0].take(kind) * squares

            def pulled_back(gradient: Array) -> Array:
                change = (levels[-1] - levels[0]).take(kind) * squares + (ratios[-1] - ratios[0]).take(
                    kind
                ) * self.extra
                return np.r_[[gradient @ change / DIFFERENCE] * count, 2 * (gradient * level) @ self.ramps]

            return level + floors + ratios[0].take(kind) * self.extra, pulled_back

        return at

    def stabiliser(self) -> Stabiliser | None:
        """For the shares that may well be 0."""
        noise, error, shapes = self.fit.model.noise, len(self.y) ** -0.5, dict[str, tuple[float, float]]()
        assert isinstance(noise, Faults)
        # Each must keep well below its upper limit, where the transform would draw the other side out into a tail.
        if noise.tails + 2.5 * error < 0.3:
            shapes["tails"] = np.log(0.4 * error), 0.7
        if noise.codes < 0.2:
            shapes["codes"] = np.log(0.3 / (self.fit.proba.sum() + 2)), 0.5
        names = [variable.own_name for variable in self.parameters.noise_variables]
        places, knees, powers = np.reshape([(names.index(n), *shapes[n]) for n in shapes if n in names], (-1, 3)).T
        return Stabiliser(places.astype(np.intp), knees, powers) if len(places) else None

    def tail_proposals(self) -> list[Proposal]:
        return [] if self.tails_entry is None else [self._retailed]

    def _retailed(self, x: Array, latents: Latents, rng: np.random.Generator) -> tuple[Array, Latents]:
        """A symmetric proposal of other ``tails``, in which each good row keeps its quantile among the good kinds.

        ``beta1`` moves so as to keep the good rows' sd. Only the prior and the Gaussian densities then judge it.
        """
        other, own = x.copy(), self.parameters.noise
        other[self.tails_entry] += rng.choice(TAIL_STEPS) * rng.standard_normal()
        if not other[self.tails_entry] < self.parameters.coordinates.upper[self.tails_entry]:
            return x, latents
        old, new = (self._noise(one[own]) for one in (x, other))
        shares, ratios = np.array([old.shares()[:SPIKE], new.shares()[:SPIKE]]), old.variance_ratios()[:RIPPLE]
        sizes, good, ways = shares[:, :RIPPLE] @ ratios, np.flatnonzero(~latents.bad), latents.kinds.copy()
        other[self.scale_entries[: len(self.scale_entries) - self.ramps.shape[1]]] += np.log(sizes[1] / sizes[0])
        ends = np.cumsum(shares, axis=1)
        quantiles = ends[0, ways[good]] - shares[0, ways[good]] * rng.random(len(good))
        ways[good] = np.searchsorted(ends[1, :-1], quantiles)
        weights = self._weights(other, np.arange(len(ways)), ways)
        return other, Latents(weights, latents.targets, latents.bad, ways)

    def opposites(self, x: Array, latents: Latents, rows: Array, rng: np.random.Generator) -> tuple[Latents, Array]:
        now = latents.take(rows)
        ways = kinds.picked(self.proposal, rows, ~now.bad, rng.random(len(rows)))
        other = Latents(*self._sites(x, rows, ways, rng)[:2], ~now.bad, ways)
        model, chances = self._tables(self._noise(x[self.parameters.noise]))
        chance, logs = chances[self.places[rows, 0], 0], []
        for one in (now, other):
            kind, factor, _, _, width, _ = (table[one.kinds, rows] for table in self.ways.tables)
            # A way that ignores the curve stands in as a Gaussian that is flat where the curve is.
            volume = np.where(width > 0, width, np.sqrt(2 * np.pi / self.idle))
            prior = np.where(one.bad, chance, 1 - chance) * model[0, kind, 0] * factor
            logs.append(np.log(prior * volume / self.proposal[one.kinds, rows]))
        return other, np.where(self.held[rows], NEVER, logs[1] - logs[0])

    def couplings(self, x: Array) -> Array:
        chances = self._chances(x)[:4]
        table = np.zeros((6, 2))
        table[2:4] = np.log(np.column_stack([(1 - chances[2:]) / (1 - chances[:2]), chances[2:] / chances[:2]]))
        return table[self.places[:, 1]]

    def log_masses(self, x: Array, f: Array, rows: Array) -> Array:
        """The log probability of each of these readings on its own."""
        chances, (_, _, peaks, sums) = self._chances(x)[self.places[rows, 0]], self._weighed(x, f)
        return peaks[rows] + np.log((1 - chances) * sums[0, rows] + chances * sums[1, rows])

    def pointwise(self, x: Array, f: Array) -> Array:
        return self.log_masses(x, f, np.arange(len(f))) - self.log_units

    def replicate(self, x: Array, f: Array, rng: np.random.Generator) -> Array:
        noise = self._noise(x[self.parameters.noise])
        return draw_readings(self.fit.problem, noise, f, self.variances(x, noise), noise.chances(self.far), rng)


def _truncated(low: Array, high: Array, rng: np.random.Generator) -> Array:
    """Standard normals between these limits, by inversion in the lower tail, where the logs keep their digits."""
    sign = np.where(low + high > 0, -1.0, 1.0)
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    top = special.log_ndtr(high)
    logs = top + np.log1p(rng.random(len(low)) * np.expm1(special.log_ndtr(low) - top))
    return sign * np.clip(special.ndtri_exp(logs), low, high)


def draw_readings(
    problem: Problem, noise: Faults, f: Array, variances: Array, chances: Array, rng: np.random.Generator
) -> Array:
    """Readings in y's units, each of which is a single fault with its chance. They are rounded as the table's are."""
    recording, readings, size = problem.recording, problem.readings, len(f)
    assert recording and readings
    shares, bad = noise.shares(), rng.random(size) < chances
    shares[CODE] *= bool(recording.codes)
    kind, uniforms = np.empty(size, dtype=np.intp), rng.random(size)
    for rows, first, own in ((~bad, 0, shares[:SPIKE]), (bad, SPIKE, shares[SPIKE:])):
        kind[rows] = first + np.searchsorted(np.cumsum(own), own.sum() * uniforms[rows])
    sds = np.sqrt(variances * np.array(noise.variance_ratios())[kind] + readings.flicker)
    y = problem.in_units(f + problem.offset + sds * rng.standard_normal(size))
    (multiples, weights), slipped = kinds.slips(), kind == DECIMAL
    y[slipped] /= multiples[1 + pick(np.log(weights[1:, None]) + np.zeros(slipped.sum()), rng)]
    y[kind == SIGN] *= -1
    y[kind == WILD] = recording.centre + recording.spread * rng.standard_cauchy(np.sum(kind == WILD))
    if step := max(recording.step, problem.response.name == "count"):
        origin = readings.y[np.abs(readings.y - recording.centre).argmin()]
        y = origin + step * np.round((y - origin) / step)
    if recording.codes:
        codes, weights = np.array(list(recording.codes.items())).T
        y[kind == CODE] = rng.choice(codes, np.sum(kind == CODE), p=weights / weights.sum())
    if customs := recording.customs:
        drawn = rng.choice([*customs, np.nan], size, p=[*customs.values(), 1 - sum(customs.values())])
        y = np.where(np.isnan(drawn), y, drawn)
    return y
