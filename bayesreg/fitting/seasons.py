"""Finding seasons: peaks of the periodogram that stand far above the spectrum around them."""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, optimize

from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Kernel, Pair, Periodic, Season
from bayesreg.terms import Array

CALENDAR = {"day": 1.0, "week": 7.0, "year": 365.2425}
MAX_BINS = 2**18
BINS_A_ROW = 128
LEAST_CYCLES = 4  # a smooth kernel follows fewer at no extra cost; a calendar season needs half as many
SHOWING = 8.0  # times the surrounding power: noise reaches that at a given frequency once in 3,000
HARMONICS = 6
PADDING = 4
PEAKS = 4  # that are put to the evidence
UNEVEN_REACH = 3  # cycles in the usual gap between uneven rows, up to which a season is looked for
MOST_CELLS = 6e8  # rows × columns² of all the seasons, which sets the time of a pass
WHOLE_STEPS = 100  # up to which a period is likelier to be a whole number of steps than to be near one
PERIOD_ROWS = 1000  # up to here a period is learned, in the dense form; beyond, the periodogram's is precise enough


class Spectrum:
    """The periodogram of values along x, taken through even bins with the gaps bridged."""

    def __init__(self, x: Array, values: Array) -> None:
        low, high = np.quantile(x[:: 1 + len(x) // 10_000], [0.02, 0.98])
        inside = (x >= 2 * low - high) & (x <= 2 * high - low)
        x, values = x[inside], values[inside]
        self.span = float(np.ptp(x)) or 1.0
        count = int(np.clip(len(np.unique(x[: 4 * MAX_BINS])), 8, MAX_BINS))
        self.spacing = self.span / (count - 1)
        bins = np.rint((x - x.min()) / self.spacing).astype(np.intp)
        sizes = np.bincount(bins, minlength=count)
        times, means = (np.bincount(bins, part, count)[sizes > 0] / sizes[sizes > 0] for part in (x - x.min(), values))
        self.times = self.spacing * np.arange(count)
        series, line = np.interp(self.times, times, means), np.linspace(-1, 1, count)
        series -= np.polyval(np.polyfit(line, series, 2), line)
        self.series = series * np.hanning(count + 2)[1:-1]
        self.length = fft.next_fast_len(PADDING * count, real=True)
        power = np.abs(fft.rfft(self.series, self.length)) ** 2
        around = ndimage.median_filter(power[::PADDING], min(31, 1 + 2 * (count // 4)), mode="mirror") / np.log(2)
        self.excess = power / np.maximum(np.repeat(around, PADDING)[: len(power)], 1e-9 * power.max() + 1e-300)
        self.power, self.threshold = power, np.log(count) + SHOWING

    def _excess_at(self, frequencies: Array) -> Array:
        index = np.rint(frequencies * self.length * self.spacing).astype(int)
        return self.excess[index[index < len(self.excess)]]

    def calendar_periods(self) -> list[float]:
        """Of a day, a week and a year, those that show in the spectrum."""
        shown = []
        for period in CALENDAR.values():
            harmonics = np.arange(1, HARMONICS + 1) / period
            visible = self.span >= LEAST_CYCLES / 2 * period and period >= 3.5 * self.spacing
            if visible and self._excess_at(harmonics).max() > SHOWING:
                shown.append(period)
        return shown

    def period(self, least_cycles: float = LEAST_CYCLES, insist: bool = False) -> float | None:
        """The period of the strongest clear peak; or, if we ``insist``, of the strongest one."""
        frequencies = fft.rfftfreq(self.length, self.spacing)
        peaks = np.r_[False, (self.power[1:-1] > self.power[:-2]) & (self.power[1:-1] >= self.power[2:]), False]
        peaks &= frequencies * self.span >= least_cycles
        # A smooth curve's spectrum falls steeply, so its ripples too stand above the median around them.
        clear = peaks & (self.excess > self.threshold) & (self.power > 4 * np.roll(self.power, 2 * PADDING + 2))
        if not (clear.any() or (insist and peaks.any())):
            return None
        frequency = frequencies[np.argmax(self.power * (clear if clear.any() else peaks))]
        width = 1 / (self.length * self.spacing)
        for divisor in (4, 3, 2):  # the strongest peak may be a harmonic
            if np.any(clear & (np.abs(frequencies - frequency / divisor) < 1.5 * width)):
                frequency /= divisor
                break
        harmonics = np.arange(1, HARMONICS + 1)
        excess = self._excess_at(frequency * harmonics)
        harmonics = harmonics[: len(excess)][(excess > SHOWING) | (excess == excess.max())]

        return 1 / _sharpened(self.times, self.series, frequency, width, harmonics)


def _sharpened(times: Array, values: Array, frequency: float, width: float, harmonics: Array) -> float:
    """The frequency within ``width`` at which these harmonics are strongest."""

    def weakness(shift: float) -> float:
        wave = np.exp(2j * np.pi * (frequency + shift * width) * times)
        return -sum(abs(wave**harmonic @ values) ** 2 for harmonic in harmonics)

    best = optimize.minimize_scalar(weakness, bounds=(-1, 1), method="bounded", options={"xatol": 1e-3})
    return float(frequency + best.x * width)


def tuned(kernel: Kernel, problem: Problem, whole: bool = False) -> Kernel:
    """A bound kernel in which each period that is to be learned starts at the periodogram's peak.

    Or just past the ``whole`` span of the rows: a periodogram cannot show about one cycle.
    """
    if isinstance(kernel, Pair):
        return kernel.replace(k1=tuned(kernel.k1, problem, whole), k2=tuned(kernel.k2, problem, whole))
    if not isinstance(kernel, Periodic) or "period" not in kernel.learned:
        return kernel
    period = kernel.period.copy()
    for column, owner in zip(kernel.columns, kernel.owners, strict=True):
        spectrum = Spectrum(problem.X[:, column], tame(problem))
        period[owner] = (not whole and spectrum.period(1.5, insist=True)) or 1.2 * spectrum.span
    priors = {**kernel.priors, "period": replace(kernel.priors["period"], median=period, sd=0.2)}
    learned = tuple(name for name in kernel.learned if name != "period" or len(problem.y) <= PERIOD_ROWS)
    return kernel.replace(period=period, priors=priors, learned=learned)


def tame(problem: Problem) -> Array:
    """y without its wildest values."""
    return np.clip(problem.y, *(np.median(problem.y) + problem.spread * np.array([-3, 3])))


class Seasons:
    """The seasons that one input could have."""

    def __init__(self, problem: Problem, column: int, rows: int = 0, longest: float = np.inf) -> None:
        """The problem may be stretches of a series of this many ``rows``, which show no period past ``longest``."""
        self.longest = longest
        self.problem, self.column, self.known = problem, column, ~np.isnan(problem.X[:, column])
        self.times = problem.X[self.known, column]
        distinct = np.unique(self.times)
        gaps = np.diff(distinct)
        self.span, self.spacing = float(np.ptp(distinct)), float(np.median(gaps)) if len(gaps) else 1.0
        self.even = bool(np.mean(np.abs(gaps / self.spacing - np.round(gaps / self.spacing)) < 0.12) > 0.8)
        self.count = len(distinct)
        self.step = self.span / max(np.round(gaps / self.spacing).sum(), 1)  # the mean one, as months differ
        self.most_columns = int(np.clip(np.sqrt(MOST_CELLS / max(rows, len(problem.y))), 48, len(problem.y)))

    def season(self, period: float, harmonics: int = HARMONICS, changes: int = 0) -> Season:
        """With no more harmonics than the sampling can show, or than the budget allows."""
        shown = round(period / self.spacing) // 2 if self.even else self.count // 16
        harmonics = max(min(harmonics, shown, self.most_columns // (2 * max(changes, 1))), 1)
        return Season(self.problem.space.names[self.column], period, harmonics, changes).bind(self.problem.space)

    def calendar(self) -> list[float]:
        """Of a day, a week and a year, those that the rows could show."""
        if self.column not in self.problem.dates:
            return []
        return [
            p
            for p in CALENDAR.values()
            if 1.7 * p <= self.span and p <= self.longest and (p >= 1.9 * self.spacing or not self.even)
        ]

    def whole(self, period: float) -> float:
        """The nearest whole number of even steps, if the two periods part by under a quarter cycle over the rows."""
        if not self.even or not 2 <= (steps := round(period / self.step)) <= WHOLE_STEPS:
            return period
        whole = float(f"{steps * self.step:.12g}")
        return whole if abs(1 / whole - 1 / period) < 0.25 / self.span else period

    def related(self, one: float, other: float) -> bool:
        """Whether one period is so nearly a multiple of the other that the two differ only as a slow change would."""
        short, long = sorted((one, other))
        return (
            long / short < 2 * HARMONICS + 0.5
            and abs(round(long / short) / long - 1 / short) < 3 / self.span
            or (long / short < 200 and one == short and abs(round(long / short) / long - 1 / short) < 1 / self.span)
        )

    def shown(self, values: Array, rows: Array) -> list[float]:
        """The periods that the periodogram of the ``values`` in these rows plainly shows."""
        spectrum = Spectrum(self.problem.X[rows & self.known, self.column], values[rows & self.known])
        periods = spectrum.calendar_periods() if self.column in self.problem.dates else []
        return periods or ([period] if self.even and (period := spectrum.period()) else [])

    def of_noise(self, residual: Array, have: list[float]) -> list[Season]:
        """The cycles in the residuals' sizes, other than those that the curve has."""
        periods = self.shown(np.argsort(np.argsort(np.abs(residual))), self.known)
        periods = [period for period in map(self.whole, periods) if period <= self.longest]
        return [self.season(p) for p in periods if not any(abs(1 / p - 1 / own) < 1 / self.span for own in have)]

    def peaks(self, pulls: Array) -> list[float]:
        """Periods at whose harmonics the rows' ``pulls`` on the curve add up, the likeliest first. No gap is bridged,
        so in uneven rows a period shorter than the gaps can show. Its aliases do too, and the evidence tells
        them apart.
        """
        pulls, times = pulls[self.known], self.times - self.times.min()
        cell = max(
            self.spacing / (1 if self.even else 8 * UNEVEN_REACH), self.span / min(MAX_BINS, BINS_A_ROW * self.count)
        )
        binned = np.bincount(np.rint(times / cell).astype(np.intp), pulls)
        length = fft.next_fast_len(2 * PADDING * len(binned), real=True)
        power, width = np.abs(fft.rfft(binned, length)) ** 2, 1 / (length * cell)
        blocks = np.array_split(power, max(min(len(binned) // 60, 50), 1))
        power /= np.concatenate([np.full(len(block), np.median(block) / np.log(2) + 1e-300) for block in blocks])
        index = np.arange(int(LEAST_CYCLES / self.span / width), len(power) // (1 if self.even else 4))
        harmonics = np.minimum(index * np.arange(1, HARMONICS + 1)[:, None], len(power))
        score = np.maximum(np.append(power, 0.0)[harmonics] - 2, 0).sum(axis=0)
        found = []
        for _ in range(PEAKS if len(index) else 0):
            if score.max() < np.log(len(index)) + SHOWING / 2:
                break
            frequency = index[peak := int(score.argmax())] * width
            score[max(peak - 2 * PADDING, 0) : peak + 2 * PADDING + 1] = 0
            orders = 1 + np.flatnonzero(np.append(power, 0.0)[harmonics[:, peak]] > 2)
            found.append(1 / _sharpened(times, pulls, frequency, width, orders))
        return [period for period in found if period <= self.longest]
