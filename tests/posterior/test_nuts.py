import ast
from pathlib import Path

import numpy as np
import pytensor
import pytest
from scipy.linalg import LinAlgError

from bayesreg.posterior import nuts


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_correlated_gaussian_is_sampled(precision):
    covariance = np.array([[4.0, 0.19], [0.19, 0.01]])
    inverse = np.linalg.inv(covariance)

    def density(x):
        if x[0] > 12:
            raise LinAlgError
        return -0.5 * x @ inverse @ x, -inverse @ x

    with pytensor.config.change_flags(floatX=precision):
        step, x, draws, sizes = nuts.Nuts(2, 200, 0.8, np.random.default_rng(0)), np.ones(2), [], []
        for _ in range(8200):
            x, stats = step(density, x)
            draws.append(x)
            sizes.append(float(stats["step_size"]))
    np.testing.assert_allclose(np.cov(np.transpose(draws[200:])), covariance, rtol=0.1)
    assert len(set(sizes[200:])) == 1 < len(set(sizes[:200]))


def test_no_private_name_of_another_library_is_used():
    nodes = list(ast.walk(ast.parse(Path(nuts.__file__).read_text("utf-8"))))
    private = {node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")}
    assert private == {"_build", "_whitened", "_renew"}
    assert not any(node.module.startswith("pymc.") for node in nodes if isinstance(node, ast.ImportFrom))
