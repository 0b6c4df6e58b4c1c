"""Robust dictionary learning: minimise Σ w·(½‖x − uD‖² + ½·coupling·‖u − Cx‖² + penalty·‖u‖₁) over D, C and each u."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.fitting.reweighting import Residuals, reweight
from bayesreg.methods.dictionary.codes import fit_encoder, improve_codes, solve_codes, unexplained
from bayesreg.methods.joint_noise import VectorNoise, has_units
from bayesreg.methods.tails import kept_wide
from bayesreg.noise import NoiseModel, Normal, Verdict
from bayesreg.terms import Array, robust_spread

SEARCH_PENALTY = 0.2  # as a share of a typical sample's length: atoms move in steps of about this size
LEAST_PENALTY = 0.05  # the same; under it the codes fill up and the atoms all but stop
NOISE_SDS = 2.0  # the penalty in noise sds, which keeps out 95% of the atoms that a sample does not hold
SEARCH_SAMPLES = 70  # for each atom: enough to find it, before all the samples refine it
SEARCH_ROUNDS, ROUND = 10, 5  # atoms are replaced between rounds of this many sweeps
TRIES = 24  # places considered for an atom that is moved
CODE_STEPS = 8  # in a sweep; the codes carry over, so they need not be solved
MOST_ATOMS = 4  # that a sample may use, as a multiple of those that all may: the time grows as the cube
WHITE_SAMPLES = 100  # enough to fix their median misfit to a few percent
NOISE_FLOOR = 0.01  # the least noise sd, as a share of a typical entry: the penalty's bias on the atoms is about that


@dataclass(frozen=True)
class Dictionary:
    """Atoms and encoder, both with shape (atoms, features), and how to judge a sample by them."""

    atoms: Array
    encoder: Array
    penalty: float
    coupling: float
    sparsity: int = 0
    """The number of atoms that every sample may use when it is judged."""
    growth: float = 0.0
    """A good sample's noise variance is (1 + growth·‖explained part‖²) times the noise model's."""
    longest: float = np.inf
    """The squared length at which that growth ends, so that being loud does not excuse a sample."""
    freedom: float = 1.0
    """The number of independent entries that a residual is worth."""
    spare: int = 0
    """How many more atoms a sample may use, if it has evidence for them."""

    def lasso(self, X: Array) -> tuple[Array, Array, float]:
        """The problem that the codes of X solve."""
        gram = self.atoms @ self.atoms.T + self.coupling * np.eye(len(self.atoms))
        return gram, X @ (self.atoms + self.coupling * self.encoder).T, self.penalty

    def codes(self, X: Array) -> Array:
        return solve_codes(*self.lasso(X))

    def left(self, X: Array, codes: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """For each sample, the variance of what its atoms leave, and the squared length that they explain."""
        counts = np.arange(self.sparsity, self.sparsity + self.spare + 1)
        squares = unexplained(X, self.atoms, codes, counts[-1], weights)[:, counts]
        freedom = X.shape[1] - counts
        # A further atom pays for being the best of all the atoms, and Schwarz's price for its coefficient.
        price = 2 * np.log(len(self.atoms)) + np.log(X.shape[1])
        costs = freedom[0] * np.log(squares / freedom + 1e-300) + price * counts
        best = costs.argmin(axis=1)
        squares = squares[np.arange(len(X)), best]
        return squares / freedom[best], _squares(X) - squares

    def residual(self, X: Array, codes: Array, weights: Array | None = None) -> Array:
        """The rms of what the atoms leave of each sample, in that sample's own unit."""
        variance, explained = self.left(X, codes, weights)
        return np.sqrt(variance / (1 + self.growth * np.minimum(explained, self.longest)))


@dataclass(frozen=True)
class Learned:
    dictionary: Dictionary
    noise: NoiseModel
    residual: Array
    verdict: Verdict
    passes: int
    converged: bool


def learn_dictionary(
    X: Array,
    count: int,
    noise: NoiseModel,
    random: np.random.RandomState,
    *,
    default: bool,
    penalty: float | None,
    coupling: float,
    tolerance: float,
    max_passes: int,
) -> Learned:
    """Find ``count`` atoms among samples cut to a common length, then refine them under the noise model."""
    lengths = np.sqrt(_squares(X))
    typical = float(np.median(lengths[lengths > 0]))
    short = X / np.maximum(lengths / typical, 1.0)[:, None]  # no sample can then outweigh the others
    sample = short[random.permutation(np.flatnonzero(lengths > 0))[: max(SEARCH_SAMPLES * count, 2000)]]
    model = _search(sample, count, typical, random)
    model, sd = _calibrated(model, X, typical, grows=not (isinstance(noise, Normal) or has_units(noise)))
    if penalty is None:
        penalty = float(np.clip(NOISE_SDS * sd, min(LEAST_PENALTY * typical, model.penalty), model.penalty))
    model = replace(model, penalty=penalty)
    codes = improve_codes(*model.lasso(X), np.zeros((len(X), count)), 5 * CODE_STEPS)
    residual = model.residual(X, codes, 1 / np.maximum(lengths / typical, 1.0) ** 2)
    entry = typical / np.sqrt(X.shape[1])
    noise = noise.bind(entry, float(np.median(residual[lengths > 0])), NOISE_FLOOR * entry)
    if default:  # junk is at least as hard to explain as white noise of a typical length
        white = typical * _unit_rows(random.standard_normal((WHITE_SAMPLES, X.shape[1])))
        noise = kept_wide(noise, float(np.median(model.residual(white, model.codes(white)))))
    judge = VectorNoise(noise, model.freedom)
    weights = judge.judge(residual).weight
    if coupling:  # else the codes do not read the encoder, which is then fitted once, at the end
        model = replace(model, encoder=fit_encoder(X, codes, weights), coupling=coupling)
    solver = _Refine(X, model, codes, tolerance)
    loop = reweight(solver, judge, weights, tolerance=0.05, max_passes=max_passes)
    weights = loop.weights
    model = replace(solver.model, encoder=fit_encoder(X, solver.codes, weights))
    order = np.argsort(-(weights @ solver.codes**2), kind="stable")
    model = replace(model, atoms=model.atoms[order], encoder=model.encoder[order])
    residual = model.residual(X, model.codes(X), weights)
    return Learned(model, loop.noise.model, residual, loop.noise.judge(residual), loop.passes, loop.converged)


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _unit_rows(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def _sweep(X: Array, weights: Array, model: Dictionary, codes: Array) -> tuple[Dictionary, Array]:
    """Improve the codes, then each atom in turn, then the encoder."""
    codes = improve_codes(*model.lasso(X), codes, CODE_STEPS)
    weighted = codes.T * weights
    usage, target, atoms = weighted @ codes, weighted @ X, model.atoms.copy()
    for k in np.flatnonzero(np.diag(usage) > 0):
        atom = atoms[k] + (target[k] - usage[k] @ atoms) / usage[k, k]
        atoms[k] = atom / max(np.sqrt(atom @ atom), 1.0)
    encoder = fit_encoder(X, codes, weights) if model.coupling else model.encoder
    return replace(model, atoms=atoms, encoder=encoder), codes


def _costs(X: Array, model: Dictionary, codes: Array) -> Array:
    costs = 0.5 * _squares(X - codes @ model.atoms) + model.penalty * np.abs(codes).sum(axis=1)
    return costs + 0.5 * model.coupling * _squares(codes - X @ model.encoder.T) if model.coupling else costs


def _search(X: Array, count: int, typical: float, random: np.random.RandomState) -> Dictionary:
    """Sweep under a stiff penalty. Between rounds, try the least useful atoms elsewhere, and keep what is better."""
    atoms = _unit_rows(X[np.arange(count) % len(X)])
    atoms = _unit_rows(atoms + 0.1 * _unit_rows(random.standard_normal(atoms.shape)))
    reach = float(np.median(np.abs(X @ atoms.T).max(axis=1)))
    model = Dictionary(atoms, np.zeros_like(atoms), min(SEARCH_PENALTY * typical, reach / 2), 0.0)
    codes, weights, cost = np.zeros((len(X), count)), np.ones(len(X)), np.inf
    for done in range(SEARCH_ROUNDS):
        trial, trial_codes = _replaced(X, model, codes, random) if done >= 2 else (model, codes)
        for _ in range(ROUND):
            trial, trial_codes = _sweep(X, weights, trial, trial_codes)
        if (trial_cost := _costs(X, trial, trial_codes).sum()) < cost:
            model, codes, cost = trial, trial_codes, trial_cost
        else:
            for _ in range(ROUND // 2):
                model, codes = _sweep(X, weights, model, codes)
            cost = _costs(X, model, codes).sum()
    return model


def _replaced(X: Array, model: Dictionary, codes: Array, random: np.random.RandomState) -> tuple[Dictionary, Array]:
    """Move the unused atoms, and the least useful one, to directions that the residuals have in common."""
    overlap = np.abs(model.atoms @ model.atoms.T - np.eye(len(model.atoms))).max(axis=1)
    worth = _squares(codes.T) * (1 - np.minimum(overlap, 1.0) ** 2)  # the loss if the nearest atom had to stand in
    residual, atoms, codes = X - codes @ model.atoms, model.atoms.copy(), codes.copy()
    for k in np.union1d(np.flatnonzero(~codes.any(axis=0)), np.argmin(worth)):
        tries = _unit_rows(residual[random.randint(len(X), size=TRIES)])
        for _ in range(ROUND):  # each try learns alone from the residuals, under a penalty that lets it get going
            along = tries @ residual.T
            along -= along.clip(-model.penalty / 2, model.penalty / 2)
            tries = _unit_rows(along @ residual)
        if (gains := _squares(along)).any():
            atoms[k], codes[:, k] = tries[gains.argmax()], 0.0
            residual = residual - np.outer(residual @ atoms[k], atoms[k])
    return replace(model, atoms=atoms), codes


def _calibrated(model: Dictionary, X: Array, typical: float, *, grows: bool) -> tuple[Dictionary, float]:
    """Set how samples are judged, and return the noise sd of a typical one. Medians keep junk out of both."""
    X = X[:: 1 + len(X) // 5000]
    X = X[X.any(axis=1)] if X.any() else np.full((1, X.shape[1]), typical)
    shapes = typical * _unit_rows(X)
    codes = improve_codes(*model.lasso(shapes), np.zeros((len(X), len(model.atoms))), 5 * CODE_STEPS)
    usual = float(np.median(np.count_nonzero(codes, axis=1)))
    # Room for a Poisson count's upper tail, while half of the entries remain to judge by.
    sparsity = min(round(usual + 2 * np.sqrt(usual)), len(model.atoms), X.shape[1] // 2)
    most = min(MOST_ATOMS * sparsity, len(model.atoms), 2 * X.shape[1] // 3)
    model = replace(model, sparsity=sparsity, spare=max(most - sparsity, 0))
    variance, explained = np.array(model.left(shapes, codes)) * _squares(X) / typical**2
    variance += (NOISE_FLOOR * typical) ** 2 / X.shape[1]
    growths = np.append(0.0, np.logspace(-1, 2, 10) / typical**2) if grows else np.zeros(1)
    sizes = np.log(_squares(X))
    longest = float(np.exp(min(np.median(sizes) + 2 * robust_spread(sizes), np.quantile(sizes, 0.9))))
    logs = np.log(variance / (1 + growths[:, None] * np.minimum(explained, longest)))
    scatter = np.median(np.abs(logs - np.median(logs, axis=1, keepdims=True)), axis=1)
    # Real residuals scatter more than their number of entries allows: log χ²_f has about the variance 2/(f − 1).
    freedom = float(np.clip(1 + 2 / max(1.4826 * scatter.min(), 1e-6) ** 2, 1.0, X.shape[1] - sparsity))
    model = replace(model, growth=float(growths[np.argmin(scatter)]), longest=longest, freedom=freedom)
    return model, float(np.sqrt(np.median(variance)))


@dataclass
class _Refine:
    """The solver for `reweight`: each call is a few sweeps."""

    X: Array
    model: Dictionary
    codes: Array
    tolerance: float

    def __call__(self, weights: Array) -> Residuals:
        before = weights @ _costs(self.X, self.model, self.codes)
        for _ in range(ROUND):
            self.model, self.codes = _sweep(self.X, weights, self.model, self.codes)
        gain = before - weights @ _costs(self.X, self.model, self.codes)
        residual = self.model.residual(self.X, self.codes, weights)
        return Residuals(residual, settled=bool(gain <= ROUND * self.tolerance * before))
