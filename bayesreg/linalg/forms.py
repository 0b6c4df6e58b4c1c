"""Which form serves a kernel at given rows."""

from bayesreg.kernels import Additive, Kernel
from bayesreg.linalg.banded import Banded, Layout, finest_part, split
from bayesreg.linalg.curve import Trend
from bayesreg.linalg.dense import Dense
from bayesreg.linalg.interface import Form
from bayesreg.linalg.lowrank import MAX_RANK, LowRank, allowed_error, choose_basis
from bayesreg.linalg.statespace import StateSpace
from bayesreg.terms import Array

ALWAYS_DENSE = 220  # below this many rows, choosing a basis costs more than it saves
MAX_DENSE = 3000  # 72 MB a matrix, and about a second a pass
LAST_DENSE = 6000  # 300 MB a matrix and several seconds a pass: only where no basis will do
TOLERABLE = 0.05  # of the noise variance


def choose_form(X: Array, trend: Trend, kernel: Kernel, lam: float, noise_variance: float) -> Form:
    """The cheapest form that is accurate for these parameters."""
    if isinstance(kernel, Additive):
        return StateSpace(X, trend, kernel)
    if kernel.learns_period or (len(X) <= ALWAYS_DENSE and not kernel.finite):
        return Dense(X, trend)
    form = fast_form(X, trend, kernel, lam, noise_variance, len(X) <= MAX_DENSE)
    if form is None or (len(X) <= LAST_DENSE and too_coarse(form, lam, noise_variance)):
        return Dense(X, trend)
    return form


def too_coarse(form: Form, lam: float, noise_variance: float) -> bool:
    """Whether a basis that has reached its limit misses enough of the curve to matter beside the noise."""
    if form.resolved:
        return False
    border = form.border if isinstance(form, Banded) else form
    assert isinstance(border, LowRank)
    missed = border.basis.missed(border.X[:: 1 + len(border.X) // 1000]).mean() / (2 * lam)
    return bool(missed > TOLERABLE * noise_variance)


def fast_form(X: Array, trend: Trend, kernel: Kernel, lam: float, noise_variance: float, picky: bool) -> Form | None:
    """The banded form if it applies, else the low-rank one. If ``picky``, None where the dense form is as cheap."""
    error = allowed_error(len(X), lam, noise_variance)
    max_rank = min(len(X) // 3, MAX_RANK) if picky and not kernel.finite else MAX_RANK
    low_rank, plan = kernel, None
    if (index := finest_part(kernel)) is not None:
        layout = Layout(X, int(kernel.summands()[index][1].columns[0]))
        if plan := Banded.plan(layout, kernel, index, lam, noise_variance):
            low_rank = split(kernel, index)[1]
    basis, resolved = choose_basis(low_rank, X, error, max_rank)
    if picky and not resolved:
        return None
    form = LowRank(X, trend, basis, error, resolved)
    return Banded(form, layout, plan[0], kernel, index, plan[1]) if plan and index is not None else form
