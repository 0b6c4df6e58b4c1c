"""The default noise model: good rows with mildly heavy tails, and the ways in which real readings go wrong."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bayesreg.noise.base import NoiseModel
from bayesreg.terms import Array, Beta, LogNormal, Prior, Tensor, require_positive, solved

KINDS = ("good", "good", "good", "ripple", "spike", "wild", "code", "decimal", "sign")
RIPPLE, SPIKE, WILD, CODE, DECIMAL, SIGN = range(3, len(KINDS))  # the kinds before a spike are good
TAIL_SDS, LONG_SDS = (1.0, 2.2, 4.8), (1.0, 3.0, 9.0)  # of the good kinds, with mild tails and with long ones
FAR_TAIL, LONG_FAR_TAIL = 0.08, 1.0  # times tails², the share of the widest kind, which so vanishes faster than they do
LONG_TAILS = 1 / 3  # ``tails``, where they are long. If it were learned, they could mimic any share of faults
RIPPLES = 0.01  # their share of a restless series' good rows
LEAST_SPIKE = 1.25  # in sds of the widest good rows. Narrower spikes would stand in for their tails
SIGN_SHARE = 0.1  # of the slips
POWER_SHARES = (0.36, 0.08, 0.04, *[0.02 / 6] * 6)  # of a slip by 1, 2, 3 … places, in either direction
SHARE_PRIORS = {
    "eps": Beta(1.0, 12.0, upper=0.5),
    "tails": Beta(0.5, 5.0, upper=0.5),
    "wild": Beta(1.0, 1.0),
    "slips": Beta(1.5, 2.0),
    "codes": Beta(0.5, 2.0),
}
LEVERAGE_PRIOR = LogNormal(5.0, 1.2, 1.0, 100.0)


class Faults(NoiseModel):
    """A row is good or, with probability ``eps``, a fault.

    A good row has the precision ``beta1``, but for a share ``tails`` that scatter 2.2 times as far and a few that
    scatter 4.8 times as far. Left out, ``tails`` is learned, or is 0 if mild faults explain as much. With
    ``long_tails``, a third scatter 3 times as far and a ninth 9 times as far. Of the faults, a share ``codes`` are one
    of the table's codes. Of the rest, a share ``slips`` are a good value times −1 or a power of ten. Of those left, a
    share ``wild`` ignore the curve, and have a Cauchy distribution as wide as y; the others are spikes about the curve,
    with the precision ``beta2``. A row far out in the inputs has ``leverage`` times the others' odds of being a fault.

    ``level`` says whether the noise is heteroscedastic, and ``runs`` whether faults may come in runs. Either may also
    be the fitted term, as in ``chosen_``. ``customary`` lists the values of y, such as 0, that are true and yet say
    nothing of the curve. The data decide on any of these, and on ``long_tails``, that is left out.
    """

    scale_parameter = "beta1"
    meaning = "the row is a fault, and not a good reading"
    blur: float = 0.0
    """The variance that rounding and the curve's own roughness add to a good row, which a spike must stand out from."""
    ripple: float = 0.0
    """The sd of the real but brief disturbances that a few good rows of a restless series carry; 0 if none do."""

    def __init__(
        self,
        eps: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        tails: float | None = None,
        wild: float | None = None,
        slips: float | None = None,
        codes: float | None = None,
        leverage: float | None = None,
        level: Any = None,
        runs: Any = None,
        long_tails: bool | None = None,
        customary: Sequence[float] | None = None,
    ) -> None:
        self.eps: Tensor = eps
        self.beta1: Tensor = beta1
        self.beta2: Tensor = beta2
        self.tails: Tensor = tails
        self.wild: Tensor = wild
        self.slips: Tensor = slips
        self.codes: Tensor = codes
        self.leverage: Tensor = leverage
        self.level = level
        self.runs = runs
        self.long_tails = long_tails
        self.customary = customary

    @property
    def tail_sds(self) -> tuple[float, float, float]:
        return LONG_SDS if self.long_tails else TAIL_SDS

    def shares(self, xp: Any = np) -> Tensor:
        """The probability of each of `KINDS`, given that the row is good or given that it is bad."""
        far = (LONG_FAR_TAIL if self.long_tails else FAR_TAIL) * self.tails**2
        slips = (1 - self.codes) * self.slips
        rest = 1 - self.codes - slips
        ripples = RIPPLES * (self.ripple > 0)
        good = [*(share * (1 - ripples) for share in (1 - self.tails - far, self.tails, far)), ripples]
        bad = [rest * (1 - self.wild), rest * self.wild, self.codes, slips * (1 - SIGN_SHARE), slips * SIGN_SHARE]
        return np.array([*good, *bad], dtype=float) if xp is np else xp.stack([*good, *bad])

    def variance_ratios(self) -> list[Tensor]:
        """The variance of each of `KINDS` about the curve, over the narrowest good rows'; 0 if it ignores the curve."""
        slip, ripple = 1 + 3 * self.tails, 1 + 2 * self.beta1 * self.ripple**2
        return [*np.square(self.tail_sds), ripple, self.beta1 / self.beta2, 0.0, 0.0, slip, slip]

    def chances(self, far: Tensor, xp: Any = np) -> Tensor:
        """Each row's prior probability of being a fault. Even ``far`` rows are no likelier to be bad than good."""
        odds = self.eps / (1 - self.eps)
        higher = xp.minimum(odds * self.leverage, xp.maximum(odds, 1.0))
        return xp.where(far, higher / (1 + higher), self.eps)

    @property
    def core_sd(self) -> float:
        return float(np.sqrt(0.5 / self.beta1))

    def components(self) -> tuple[Array, Array, Array]:
        """The Gaussians about the curve, with the spikes standing for all faults. Ripples are too few to count."""
        good = self.shares()[:RIPPLE]
        probabilities = np.append((1 - self.eps) * good / good.sum(), self.eps)
        betas = np.append(self.beta1 / np.square(self.tail_sds), self.beta2)
        return probabilities, betas, np.arange(len(betas)) == RIPPLE

    def priors(self) -> dict[str, Prior]:
        return {
            "eps": SHARE_PRIORS["eps"],
            "beta1": self._precision_prior(),
            "beta2": self._spike_prior(),
            **SHARE_PRIORS,
            "leverage": LEVERAGE_PRIOR,
        }

    def _spike_prior(self) -> LogNormal:
        narrowest = 1 / (1 / self.beta1 + 2 * self.blur) / (LEAST_SPIKE * self.tail_sds[-1]) ** 2
        # Beside ripples only the larger spikes are flagged, and those alone would teach an ever wider sd.
        return LogNormal(narrowest / 2, 2.0, lower=narrowest / (3.0 if self.ripple else 1e4), upper=narrowest)

    def bind(self, spread: float, sd: float, floor: float = 0.0) -> Self:
        noise = self.replace(tails=LONG_TAILS) if self.long_tails and self.tails is None else self
        return NoiseModel.bind(noise, spread, sd, floor)

    def start(self, sd: float) -> dict[str, float]:
        beta1 = self.beta1 if self.beta1 is not None and "beta1" not in self.learned else 0.5 / sd**2
        return {
            "eps": 0.05,
            "beta1": beta1,
            "beta2": beta1 / 12**2,
            "tails": 0.05,
            "wild": 0.6,
            "slips": 0.2,
            "codes": 0.2,
            "leverage": 5.0,
        }

    def check(self) -> None:
        require_positive(self, *(name for name in self.start(1.0) if name != "tails" or self.tails != 0))
        if self.long_tails not in (None, True, False):
            raise ValueError(f"Faults: long_tails must be True, False or None; got {self.long_tails!r}.")
        limits = {"tails": 0.6 if self.long_tails else 0.8}
        for name in SHARE_PRIORS:
            if (share := getattr(self, name)) is not None and share >= limits.get(name, 1):
                raise ValueError(f"Faults: {name} is a share, and {share!r} is too large for it.")

    def stepped(self, shares: Array, squares: Array, far: Array, blur: float) -> Self:
        """One step towards the most probable parameters, given the rows' `Sites`."""
        other, counts = self.replace(blur=blur), shares.sum(axis=1, dtype=float)
        good, (spike, wild, code, decimal, sign) = counts[:SPIKE].sum(), counts[SPIKE:]
        bad, sums = counts[SPIKE:].sum(), squares.sum(axis=1)
        far_rows, far_bad = int(far.sum()), float((shares[SPIKE:] @ far.astype(shares.dtype)).sum())
        for name, count, total in (
            ("eps", bad, good + bad + (self.leverage - 1) * (far_rows - far_bad)),
            ("codes", code, bad),
            ("slips", decimal + sign, bad - code),
            ("wild", wild, wild + spike),
            ("tails", counts[1] + 2 * counts[2], good + counts[2]),
        ):
            if name in self.learned:
                setattr(other, name, SHARE_PRIORS[name].mode(count, total))
        if "leverage" in self.learned:
            expected = (far_rows - far_bad) * other.eps / (1 - other.eps) * self.leverage
            other.leverage = LEVERAGE_PRIOR.next_precision(self.leverage, 2 * expected, 2 * far_bad)
        if "beta1" in self.learned:
            other.beta1 = self._precision_prior().next_precision(self.beta1, sums[0], sums[1])
            if "tails" in self.learned and abs(np.log(other.beta1 / self.beta1)) < 0.25:
                other.beta1, other.tails = self._along_the_ridge(shares, squares)
        if "beta2" in self.learned:
            other.beta2 = other._spike_prior().next_precision(self.beta2, sums[2], sums[3])
        return other

    def _along_the_ridge(self, shares: Array, squares: Array) -> tuple[float, float]:
        """A Newton step on ``beta1`` and ``tails`` together: one by one, they trade off too slowly."""
        precision, tails, (near, wide, far) = self._precision_prior(), SHARE_PRIORS["tails"], self.shares()[:RIPPLE]
        wider = shares[1] + 2 * shares[2] - shares[0] * (wide + 2 * far) / near
        scores = np.array([0.5 * (squares[1] - squares[0]), wider])
        pull = [-np.log(self.beta1 / precision.median) / precision.sd**2, tails.a - tails.b * self.tails]
        curvature = scores @ scores.T + np.diag([0.5 + 0.05 * squares[1] @ squares[1], 1 + tails.b * self.tails])
        gradient = scores.sum(axis=1) + pull
        step = solved(curvature, gradient)
        if step[1] > (room := np.log(tails.upper / self.tails)):
            step = np.array([(gradient[0] - curvature[0, 1] * room) / curvature[0, 0], room])
        step /= max(np.abs(step).max(), 1.0)
        return float(min(self.beta1 * np.exp(step[0]), precision.upper)), float(self.tails * np.exp(step[1]))
