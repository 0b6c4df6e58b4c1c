"""Finding seasons: peaks of the periodogram that stand far above the spectrum around them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, optimize

from bayesreg.fitting.problem import Problem
from bayesreg.kernels import Kernel, Pair, Periodic
from bayesreg.terms import Array

CALENDAR = {"day": 1.0, "week": 7.0, "year": 365.2425}
MAX_BINS = 2**18
LEAST_CYCLES = 4  # a smooth kernel follows fewer at no extra cost; a calendar season needs half as many
SHOWING = 8.0  # times the surrounding power: noise reaches that at a given frequency once in 3,000
HARMONICS = 6
PADDING = 4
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

        def weakness(shift: float) -> float:
            wave = np.exp(2j * np.pi * (frequency + shift * width) * self.times)
            return -sum(abs(wave**harmonic @ self.series) ** 2 for harmonic in harmonics)

        best = optimize.minimize_scalar(weakness, bounds=(-1, 1), method="bounded", options={"xatol": 1e-3})
        return float(1 / (frequency + best.x * width))


@dataclass(frozen=True)
class Seasons:
    """The periods that all of a problem's rows show. ``tame`` is y without its wildest values."""

    problem: Problem
    tame: Array

    def spectrum(self, column: int) -> Spectrum:
        return Spectrum(self.problem.X[:, column], self.tame)

    def proposals(self) -> list[Periodic]:
        """A kernel for each calendar season that shows; or else for one clear period, if there is one input."""
        problem, found = self.problem, []
        for column in problem.dates if problem.axis is None else [problem.axis]:
            spectrum = self.spectrum(column)
            periods = spectrum.calendar_periods() if column in problem.dates else []
            if not periods and (period := spectrum.period()):
                periods = [period]
            found += [Periodic(period, inputs=[int(problem.space.owners[column])]) for period in periods]
        return found

    def tuned(self, kernel: Kernel, whole: bool = False) -> Kernel:
        """A bound kernel in which each period that is to be learned starts at the periodogram's peak.

        Or just past the ``whole`` span of the rows: a periodogram cannot show about one cycle.
        """
        if isinstance(kernel, Pair):
            return kernel.replace(k1=self.tuned(kernel.k1, whole), k2=self.tuned(kernel.k2, whole))
        if not isinstance(kernel, Periodic) or "period" not in kernel.learned:
            return kernel
        period = kernel.period.copy()
        for column, owner in zip(kernel.columns, kernel.owners, strict=True):
            spectrum = self.spectrum(column)
            period[owner] = (not whole and spectrum.period(1.5, insist=True)) or 1.2 * spectrum.span
        priors = {**kernel.priors, "period": replace(kernel.priors["period"], median=period, sd=0.2)}
        learned = tuple(name for name in kernel.learned if name != "period" or len(self.problem.y) <= PERIOD_ROWS)
        return kernel.replace(period=period, priors=priors, learned=learned)
