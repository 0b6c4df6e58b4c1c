"""A scale for each long-tailed input, on which its remote values neither steer the fit nor get wild predictions.

It is centre + width·asinh((x − centre)/width): the input itself near its median, and a logarithm in both tails.
"""

import numpy as np
import pandas as pd

from bayesreg.inputs.table import Table
from bayesreg.space import Space
from bayesreg.terms import Array

WIDTHS = 2.0 ** np.arange(4)  # in spreads of the input
FOR_BENDS = 3.0  # prior log odds: few rows lie far out to show whether an effect lasts, and it seldom does


def proposed_bends(table: Table) -> Array | None:
    """Two rows: each column's centre, and the width that makes it most nearly Gaussian, or 0 to leave it as it is.

    None if no column has a long tail.
    """
    encoder = table.encoder
    space = Space.of(table.X[table.used], encoder.names, encoder.owners)
    price = 0.5 * np.log(len(space.sample)) + np.log(len(encoder.names))  # Schwarz's, and that of naming the input
    widths = np.zeros(len(space.centre))
    for column, offsets in enumerate((space.sample - space.centre).T / space.unit[:, None]):
        if encoder.kinds[encoder.owners[column]] == "number" and len(np.unique(offsets)) > 2:
            ratios = offsets / WIDTHS[:, None]
            narrowing = np.log(offsets.std() / (WIDTHS * np.arcsinh(ratios).std(axis=1)))
            gains = len(offsets) * narrowing - np.log(np.hypot(1, ratios)).sum(axis=1)
            widths[column] = WIDTHS[gains.argmax()] * space.unit[column] * (gains.max() > price)
    return np.array([space.centre, widths]) if widths.any() else None


def bent(X: Array, bends: Array | None) -> Array:
    """Encoded rows on those scales."""
    if bends is None:
        return X
    X, columns = X.copy(), bends[1] > 0
    centre, width = bends[:, columns]
    X[:, columns] = centre + width * np.arcsinh((X[:, columns] - centre) / width)
    return X


def bent_inputs(table: Table, bends: Array | None) -> pd.DataFrame:
    """The table's inputs on those scales, with their names, dates and categories."""
    if bends is None:
        return table.inputs
    inputs, X = table.inputs.copy(), bent(table.X, bends)
    for column in np.flatnonzero(bends[1]):
        inputs[inputs.columns[table.encoder.owners[column]]] = X[:, column]
    return inputs
