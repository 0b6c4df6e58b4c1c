import numpy as np
import pytest

from bayesreg.methods.dictionary.codes import solve_codes


@pytest.mark.parametrize(("shared", "penalty"), [(0, 0.3), (0, 1e-3), (10, 0.01)])
def test_codes_meet_the_optimality_conditions_however_alike_the_atoms(shared, penalty):
    rng = np.random.default_rng(0)
    atoms = shared + rng.normal(size=(15, 8))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = rng.normal(size=(20, 8))
    codes = solve_codes(atoms @ atoms.T, X @ atoms.T, penalty)
    slope = (X - codes @ atoms) @ atoms.T / penalty
    assert np.abs(slope).max() < 1.001
    np.testing.assert_allclose(slope[codes != 0], np.sign(codes[codes != 0]), atol=1e-3)
