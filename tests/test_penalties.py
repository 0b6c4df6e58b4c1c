import cvxpy as cp
import numpy as np
import pytest

from bayesreg.penalties import GroupNorm, derivative_penalty, total_variation


def test_shrinking_is_the_proximal_map():
    norm, values = (
        GroupNorm(np.array([0, 1, 1, 2, 2, 2]), np.array([1.0, 2.0, 0.5])),
        np.array([3, 0.5, -1, 2, -2, 1.0]),
    )
    b = cp.Variable(6)
    penalty = cp.abs(b[0]) + 2 * cp.norm(b[1:3]) + 0.5 * cp.norm(b[3:])
    cp.Problem(cp.Minimize(0.5 * cp.sum_squares(b - values) + 0.8 * penalty)).solve()
    shrunk = norm.shrink(values, 0.8)
    np.testing.assert_allclose(shrunk, b.value, atol=1e-4)
    assert not shrunk[1:3].any()
    assert norm(shrunk) == pytest.approx(penalty.value, abs=1e-3)


def test_the_derivative_penalty_of_a_plane_is_its_l1_norm_and_total_variation_its_l2_norm():
    gradients = np.tile([3.0, 0.0, -4.0], (7, 1))
    assert (derivative_penalty(gradients), total_variation(gradients)) == pytest.approx((7, 5))


def test_the_two_penalties_rank_a_local_bump_and_a_ramp_in_opposite_orders():
    ramp, bump = np.tile([1.0, 0.0], (100, 1)), np.zeros((100, 2))
    bump[:10] = 3.0
    assert total_variation(bump) < total_variation(ramp)
    assert derivative_penalty(bump) > derivative_penalty(ramp)
