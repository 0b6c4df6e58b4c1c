import numpy as np
import pytest

from bayesreg.methods.completion.cells import Cells
from bayesreg.methods.completion.factors import Gaussians, fit_rows, left_out


@pytest.mark.parametrize("seen", [0.1, 0.6])
def test_left_out_residuals_match_fits_without_the_cell(seen):
    rng = np.random.default_rng(0)
    cells = Cells(*np.nonzero(rng.random((5, 40)) < seen), (5, 40))
    values, weights = rng.normal(size=len(cells)), rng.uniform(0.1, 9, len(cells))
    columns = Gaussians.exactly(rng.normal(size=(40, 3)), rng.normal(size=40))
    rows = fit_rows(cells, values, weights, columns)
    residual, variance = left_out(cells, values - cells.product(rows.mean, columns.mean), weights, rows, columns)
    loadings, centred = columns.mean[cells.columns, :3], values - columns.mean[cells.columns, 3]
    for cell in range(len(cells)):
        others = weights * (cells.rows == cells.rows[cell]) * (np.arange(len(cells)) != cell)
        covariance = np.linalg.inv(np.eye(3) + loadings.T * others @ loadings)
        expected = loadings[cell] @ covariance @ (loadings.T @ (others * centred))
        assert residual[cell] == pytest.approx(centred[cell] - expected)
        assert variance[cell] == pytest.approx(loadings[cell] @ covariance @ loadings[cell])
