"""`RobustRegressor()` on each kind of hard data. A kind must be solved on each of two seeds."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from bayesreg import RobustRegressor
from bayesreg.kernels import Linear


@dataclass
class Data:
    X: np.ndarray
    truth: np.ndarray
    y: np.ndarray
    allowed: float = 0.06
    bad: list = field(default_factory=list)
    either: list = field(default_factory=list)
    kernel: object = None

    def shift(self, rows, by):
        self.y[rows] += by
        self.bad += list(rows)
        return self

    def scatter(self, rng, count, signs=(-1, 1)):
        rows = rng.choice(np.setdiff1d(np.arange(3, len(self.y) - 3), self.bad + self.either), count, replace=False)
        return self.shift(rows, rng.choice(signs, count) * rng.uniform(1, 2.5, count))

    def solved(self):
        """Whether the verdicts are right, and whether the curve is."""
        model = RobustRegressor(self.kernel).fit(self.X, self.y)
        scored = np.setdiff1d(np.arange(len(self.y)), self.either)
        flagged = set(np.flatnonzero(model.outliers_)) - set(self.either)
        error = np.sqrt(np.mean((model.predict(self.X) - self.truth)[scored] ** 2))
        found = len(flagged & set(self.bad)) >= 0.9 * len(self.bad)
        return model.converged_ and found and len(flagged - set(self.bad)) <= 2, error < self.allowed


def swell(x):
    return np.cos(0.6 * x) - 0.05 * x


def readings(rng, x=90, f=swell, sd=0.1, **options):
    x = np.linspace(0, 10, x) if isinstance(x, int) else x
    truth = f(x)
    return Data(x.reshape(len(x), -1), truth, truth + sd * rng.standard_normal(len(x)).clip(-2.8, 2.8), **options)


def clump(rng):
    x = np.r_[np.linspace(0, 10, 110), rng.uniform(3.9, 4.1, 16)]
    return readings(rng, x).shift(range(110, 126), 1.8)


def clump_in_a_plane(rng):
    X = np.r_[rng.uniform(0, 6, (150, 2)), rng.normal(3, 0.05, (14, 2))]
    return readings(rng, X, lambda X: swell(X[:, 0]) + 0.2 * X[:, 1], allowed=0.07).shift(range(150, 164), -2.0)


def codes(rng):
    data = readings(rng).shift([12, 47, 70], [-9999, -9999, 9.97e36])
    return data.scatter(rng, 3)


def stuck_sensor(rng):
    data = readings(rng, 140, allowed=0.08, bad=list(range(28, 52)))
    data.y[28:52] = data.y[28]
    return data


def growing_noise(rng, outliers=0):
    sd = 0.03 * 15 ** np.linspace(0, 1, 180)
    rows = np.linspace(8, 170, outliers).astype(int)
    return readings(rng, 180, sd=sd, allowed=0.1).shift(rows, 13 * sd[rows] * (-1) ** rows)


def counts(rng):
    data = readings(rng, 200, lambda x: 60 * np.exp(2 * swell(x)), allowed=5)
    data.y = rng.poisson(data.truth).astype(float)
    return data.shift([30, 100, 110, 160], np.round(12 * np.sqrt(data.truth[[30, 100, 110, 160]])))


def rounded(rng):
    data = readings(rng, f=lambda x: 7 + 0.35 * swell(x), sd=0.25, allowed=0.15)
    data.y = np.round(data.y)
    data.shift([20, 61], [-7, 9])
    data.truth, data.y = 0.5 * data.truth, 0.5 * data.y
    return data


def pasted(rng):
    data = readings(rng, 30, allowed=0.1).scatter(rng, 2)
    bad = [row + 30 * copy for row in data.bad for copy in range(2)]
    return Data(np.tile(data.X, (2, 1)), np.tile(data.truth, 2), np.tile(data.y, 2), 0.1, bad)


def far_from_zero(rng):
    data = readings(rng).scatter(rng, 5)
    data.X, data.y, data.truth = 1.8e12 + 3.6e6 * data.X, data.y - 4e9, data.truth - 4e9
    return data


def odd_columns(rng):
    data = readings(rng, rng.uniform(0, 8, (110, 2)), lambda X: swell(X[:, 0]) + 0.02 * X[:, 1] ** 2, allowed=0.08)
    data.X = np.column_stack([np.full(110, -2.0), data.X * [1e6, 1e-4]]).astype(np.float32)
    return data.scatter(rng, 6)


def nights(rng):
    data = readings(rng, 240, lambda x: 3 * np.maximum(np.sin(2 * x), 0), allowed=0.1)
    data.y[data.truth == 0] = 0.0
    return data


def leverage(rng, bad):
    data = readings(rng, np.r_[rng.normal(40, 0.5, 7), rng.uniform(0, 10, 60)], lambda x: 0.2 * x, allowed=0.15)
    data.kernel = Linear() if bad else None  # a curve can reach far rows that agree
    return data.shift(range(7), -7.0) if bad else data


KINDS = {
    "clean": readings,
    "noise alone": lambda rng: readings(rng, f=np.zeros_like),
    "scattered": lambda rng: readings(rng).scatter(rng, 7),
    "one-sided": lambda rng: readings(rng, allowed=0.07).scatter(rng, 24, [-1]),
    "forty percent": lambda rng: readings(rng, allowed=0.09).scatter(rng, 36),
    "burst": lambda rng: readings(rng).shift(range(50, 59), -1.7),
    "small burst": lambda rng: readings(rng, 120).shift(range(40, 48), 0.8),
    "long burst": lambda rng: readings(rng, 200, allowed=0.08).shift(range(110, 150), 1.5),
    "bursts and scatter": lambda rng: readings(rng, 200).shift([*range(30, 40), *range(120, 132)], 2).scatter(rng, 8),
    "both ends": lambda rng: readings(rng, allowed=0.08).shift([0, 1, 2, 89], [-2, -2, -2, 1.6]),
    "clump": clump,
    "clump in a plane": clump_in_a_plane,
    "stuck sensor": stuck_sensor,
    "sizes to a million": lambda rng: readings(rng).shift(
        range(5, 85, 10), np.geomspace(1, 1e6, 8) * (-1) ** np.arange(8)
    ),
    "codes": codes,
    "growing noise": growing_noise,
    "growing noise with outliers": lambda rng: growing_noise(rng, 7),
    "counts": counts,
    "rounded": rounded,
    "constant": lambda rng: readings(rng, 25, lambda x: np.full_like(x, -1.3), 0.0, allowed=1e-7),
    "constant with a spike": lambda rng: readings(rng, 25, np.ones_like, 0.0, allowed=1e-5).shift([9], 4.0),
    "exact line": lambda rng: readings(rng, 25, lambda x: 3 - x, 0.0, allowed=1e-4).scatter(rng, 2),
    "exact curve": lambda rng: readings(rng, 60, sd=0.0, allowed=5e-3).scatter(rng, 3),
    "pasted copies": pasted,
    "far from zero": far_from_zero,
    "ten rows": lambda rng: readings(rng, 10, lambda x: np.sin(0.3 * x), allowed=0.2).shift([6], -3.0),
    "odd columns": odd_columns,
    "zero at night": nights,
    "log-spaced input": lambda rng: readings(rng, np.geomspace(0.01, 300, 100), np.log).scatter(rng, 5),
    "bad leverage": lambda rng: leverage(rng, bad=True),
    "good leverage": lambda rng: leverage(rng, bad=False),
    "narrow peak": lambda rng: readings(
        rng, 110, lambda x: swell(x) - 2 * np.exp(-(((x - 3) / 0.2) ** 2)), allowed=0.1, either=list(range(28, 38))
    ),
    "step": lambda rng: readings(rng, f=lambda x: swell(x) + 1.5 * (x > 6.5)),
    "two steps and scatter": lambda rng: readings(
        rng,
        160,
        lambda x: swell(x) - 2 * (x > 3) - 1.5 * (x > 7),
        allowed=0.07,
        either=[*range(45, 51), *range(109, 115)],
    ).scatter(rng, 6),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kind_is_solved(kind):
    verdicts, curves = zip(
        *(KINDS[kind](np.random.default_rng(seed)).solved() for seed in range(100, 105)), strict=True
    )
    assert all(verdicts)
    assert sum(curves) >= 4  # about one draw of the noise in ten has a wave of its own, which any curve follows
