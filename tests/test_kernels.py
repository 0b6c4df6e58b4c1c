from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.base import clone
from sklearn.gaussian_process import kernels as reference

from bayesreg.kernels import Gaussian, Linear, Matern, Periodic, Polynomial, Spline, Step, Sum, monomials
from bayesreg.space import Space

KERNELS = [
    Gaussian(),
    Gaussian(inputs=[1]),
    Matern(0.5),
    Matern(1.5),
    Matern(2.5),
    Periodic(),
    Periodic(period=2.0, inputs=["x0"]),
    Linear(),
    Polynomial(3),
    Step([0.0, 0.5], inputs=[0]),
    Spline(),
    Spline(1, inputs=[0]),
    Spline(3, inputs=[0]),
    Gaussian() + Matern(1.5),
    Gaussian() + Spline(),
    Gaussian(inputs=[0]) * Periodic(inputs=[1]),
    (Gaussian(scale=2.0) + Linear()) * Periodic(scale=1.0) + Matern(),
]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


@pytest.fixture
def X(rng):
    return rng.normal(size=(15, 2)) * [1.0, 3.0]


def jostled(kernel, X, rng):
    """A bound kernel, moved off its first guesses, where a forgotten factor of 1 would hide."""
    bound = kernel.bind(Space.of(X))
    return bound.with_values([p.value * rng.uniform(0.5, 2.0, p.value.shape) for p in bound.parameters()])


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs"),
    [
        (Gaussian(0.7), reference.RBF(0.7), 2),
        (Gaussian([0.7, 2.0]), reference.RBF([0.7, 2.0]), 2),
        *[(Matern(nu, [0.7, 2.0]), reference.Matern([0.7, 2.0], nu=nu), 2) for nu in (0.5, 1.5, 2.5)],
        (Periodic(1.3, 0.8), reference.ExpSineSquared(0.8, 1.3), 1),
        (Linear(), reference.DotProduct(0.0), 2),
        (Polynomial(3, 4.0), reference.DotProduct(2.0) ** 3, 2),
        (Sum(Gaussian(0.7), Linear(), 3.0), reference.RBF(0.7) + 3.0 * reference.DotProduct(0.0), 2),
        (Gaussian(0.7) * Periodic(1.3, 0.8), reference.RBF(0.7) * reference.ExpSineSquared(0.8, 1.3), 1),
    ],
    ids=repr,
)
def test_equals_scikit_learn(ours, theirs, inputs, X):
    X = X[:, :inputs]
    bound = ours.bind(Space.of(X, centred=False, scaled=False))
    assert_allclose(bound(X, X[:6] + 0.1), theirs(X, X[:6] + 0.1), atol=1e-12)


@every_kernel
def test_derivatives_match_finite_differences(kernel, X, rng):
    bound = jostled(kernel, X, rng)
    values, expected = [p.value for p in bound.parameters()], []
    for which, value in enumerate(values):
        for nudge in 1e-6 * np.eye(len(value)):
            up, down = ([v * np.exp(s * nudge) if i == which else v for i, v in enumerate(values)] for s in (1, -1))
            expected.append((bound.with_values(up)(X, X) - bound.with_values(down)(X, X)) / 2e-6)
    G = bound(X, X)
    assert_allclose([derivative.copy() for derivative in bound.derivatives(X, G)], expected, atol=1e-6)
    assert_allclose(G, bound(X, X), err_msg="derivatives changed its argument")


@every_kernel
@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), stretch=st.sampled_from([1e-3, 1.0, 1e4]))
def test_is_a_covariance(kernel, seed, stretch):
    rng = np.random.default_rng(seed)
    bound = jostled(kernel, stretch * rng.normal(size=(15, 2)), rng)
    elsewhere = stretch * rng.normal(size=(25, 2))[rng.integers(25, size=25)]
    G = bound(elsewhere, elsewhere)
    assert_allclose(G, G.T, atol=1e-10 * G.max())
    assert np.linalg.eigvalsh(G)[0] > -1e-10 * G.max()
    assert_allclose(bound.diagonal(elsewhere), np.diag(G), atol=1e-10 * G.max())


@every_kernel
def test_pytensor_gives_the_same_matrix_and_gradient(kernel, X, rng):
    import pytensor
    import pytensor.tensor as pt

    bound = jostled(kernel, X, rng)
    logs = [pt.vector(shape=p.value.shape) for p in bound.parameters()]
    G = pt.as_tensor(bound.with_values([pt.exp(log) for log in logs])(X, X, pt))
    run = pytensor.function(logs, [G, *pytensor.grad(G.sum(), logs)], mode=pytensor.Mode("py", None))
    matrix, *gradient = run(*(np.log(p.value) for p in bound.parameters()))
    assert_allclose(matrix, bound(X, X), atol=1e-12)
    assert_allclose(np.concatenate([[], *gradient]), [d.sum() for d in bound.derivatives(X, matrix)], atol=1e-9)


@pytest.mark.parametrize(("order", "inputs"), [(1, 1), (2, 1), (3, 1), (2, 2), (3, 2), (2, 3), (3, 4)])
def test_pinning_a_spline_changes_no_contrast_that_the_polynomials_miss(order, inputs, rng):
    X = rng.normal(size=(30, inputs))
    spline, contrasts = Spline(order).bind(Space.of(X)), null_space(monomials(X, order - 1).T)
    seen = contrasts.T @ spline.green(X, X) @ contrasts
    assert_allclose(contrasts.T @ spline(X, X) @ contrasts, seen, atol=1e-10)
    assert np.linalg.eigvalsh(seen)[0] > 0


def test_a_category_has_one_scale_for_all_its_levels(rng):
    X = np.column_stack([rng.normal(size=12), np.eye(3)[np.arange(12) % 3]])
    bound = Gaussian([0.5, 2.0]).bind(Space.of(X, ["dose", "site"], np.array([0, 1, 1, 1])))
    assert_allclose(bound(X, X), reference.RBF([0.5, 2.0, 2.0, 2.0])(X))


def test_inputs_far_from_zero_keep_their_digits():
    X = np.arange(20.0)[:, None] / 8
    for kernel in (Gaussian(0.3), Matern(0.5, 0.3), Polynomial(), Spline(unit=1.0)):
        near, far = (kernel.bind(Space.of(rows))(rows, rows) for rows in (X, X + 2.0**40))
        assert_allclose(far, near, atol=1e-10)


@pytest.mark.parametrize("period", [timedelta(hours=12), pd.Timedelta("12h"), np.timedelta64(12, "h")], ids=repr)
def test_a_duration_counts_in_days(period, X):
    assert Periodic(period, inputs=np.int64(0)).bind(Space.of(X)).period == 0.5


def test_only_what_is_left_out_is_learned_and_names_are_unique(X):
    kernel = Gaussian() + Periodic(period=2.0) + Gaussian(scale=1.0) * Matern()
    names = [parameter.name for parameter in kernel.bind(Space.of(X)).parameters()]
    assert names == ["scale", "scale_2", "weight", "scale_3", "weight_2"]
    assert kernel.k1.k1.scale is None


@every_kernel
def test_a_bound_kernel_can_be_cloned_and_given_again(kernel, X, rng):
    bound = jostled(kernel, X, rng)
    again = clone(bound).bind(Space.of(X, scaled=False))
    assert not again.parameters()
    assert_allclose(again(X, X), bound(X, X), atol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Gaussian(-1.0), "scale must be a positive"),
        (Gaussian("wide"), "scale must be a positive"),
        (Gaussian([1.0, 2.0, 3.0]), "has 3 values, but takes 2"),
        (Gaussian(inputs=["depth"]), "'depth', but the inputs are x0, x1"),
        (Gaussian(inputs=[]), "at least one input"),
        (Gaussian(inputs=[0, "x0"]), "twice"),
        (Matern(2.0), "nu must be"),
        (Periodic(np.inf), "period must be a positive"),
        (Polynomial(1.5), "degree must be a whole number"),
        (Polynomial(2, None), "offset at least 0"),
        (Step(0.0), "one numeric input"),
        (Step(np.nan, inputs=[0]), "at must be"),
        (Spline(1), "above 1.0"),
        (Spline(6), "more free terms than there are rows"),
        (Spline(unit=0.0), "unit must be a positive"),
        (Spline() * Gaussian(), "added to a kernel but not multiplied"),
    ],
    ids=repr,
)
def test_an_impossible_kernel_is_refused_by_name(kernel, message, X):
    with pytest.raises(ValueError, match=message):
        kernel.bind(Space.of(X))
