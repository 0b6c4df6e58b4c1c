import cvxpy as cp
import numpy as np
import pytest

from bayesreg.kernels import Gaussian, Matern, Polynomial
from bayesreg.methods.derivative.solver import DerivativeProblem, Gradients
from bayesreg.space import Space


@pytest.mark.parametrize("kernel", [Gaussian([2.0, 5.0, 3.0]), Matern(2.5, 6.0), Polynomial(3)])
def test_the_solver_agrees_with_cvxpy_on_finite_differences_of_the_kernel(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 3)) * [1, 2, 1]
    y, weights = 4 + 2 * X[:, 0] + 0.5 * X[:, 0] ** 2 + 0.1 * rng.normal(size=24), rng.uniform(0.3, 1, 24)
    space, nu, h = Space.of(X), 0.1 if isinstance(kernel, Polynomial) else 0.01, 1e-4
    bound = kernel.bind(space)
    problem = DerivativeProblem(Gradients(bound, X, space), space.owners, y, weights, nu)
    tau = 0.7 * problem.entry().tau
    # The kernel between values and central differences at the rows, as a matrix that the solver never forms.
    points = np.vstack([X, *(X + sign * h * step for step in np.diag(space.unit) for sign in (1, -1))])
    difference = np.kron(
        np.block([[1, np.zeros(6)], [np.zeros((3, 1)), np.kron(np.eye(3), [1, -1]) / (2 * h)]]), np.eye(24)
    )
    values, vectors = np.linalg.eigh(difference @ bound(points, points) @ difference.T)
    root = (vectors * np.sqrt(np.maximum(values, 0))).reshape(4, 24, -1)
    b, intercept = cp.Variable(96), cp.Variable()
    norms = [cp.norm(part @ b) / 24**0.5 for part in root[1:]]
    loss = weights / weights.sum() @ cp.square(y - intercept - root[0] @ b)
    cp.Problem(cp.Minimize(loss + tau * (2 * sum(norms) + nu * cp.sum_squares(b)))).solve()
    expected = np.array([norm.value for norm in norms])

    found = problem.solve(tau)
    assert found.converged
    np.testing.assert_allclose(found.fitted, intercept.value + root[0] @ b.value, atol=2e-3)
    np.testing.assert_allclose(found.norms, expected, atol=2e-3)
    np.testing.assert_array_equal(found.support, expected > 1e-5)
    assert found.norms[0] > 10 * found.norms[1:].max()
    assert found.support[1:].any() != kernel.finite  # only the polynomial can make the other slopes exactly zero
