"""A completed sparse matrix, whose cells are computed only when they are asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.methods.completion.cells import Cells, paired_products
from bayesreg.methods.completion.scales import restored
from bayesreg.model.response import Response
from bayesreg.terms import Array


@dataclass(frozen=True, repr=False, eq=False)
class CompletedMatrix:
    """``left @ right.T``, taken back through each column's response, except in the ``kept`` cells.

    Index it like an array, as in ``m[rows, columns]``, ``m[:100]`` or ``m[:, 3]``. `toarray` gives all of it.
    """

    left: Array
    right: Array
    kept: Cells
    values: Array
    responses: tuple[Response, ...] = ()

    ndim = 2
    dtype = np.dtype(float)

    @property
    def shape(self) -> tuple[int, int]:
        return self.kept.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        # Broadcast grids take no memory, and let NumPy decide what the key means.
        rows, columns = (np.broadcast_to(grid, self.shape)[key] for grid in np.indices(self.shape, sparse=True))
        found = paired_products(self.left, self.right, rows.ravel(), columns.ravel())
        found = restored(self.responses, columns.ravel(), found)
        if len(self.kept):
            flat = np.ravel(rows * self.shape[1] + columns)
            place = np.minimum(np.searchsorted(self.kept.flat, flat), len(self.kept) - 1)
            found = np.where(self.kept.flat[place] == flat, self.values[place], found)
        return found.reshape(rows.shape)[()]

    def toarray(self) -> Array:
        matrix = self.left @ self.right.T
        for column, response in enumerate(self.responses):
            if response.name != "identity":
                matrix[:, column] = response.inverse(matrix[:, column])
        matrix[self.kept.rows, self.kept.columns] = self.values
        return matrix

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A CompletedMatrix holds no array to share; allow a copy.")
        return np.asarray(self.toarray(), dtype=dtype)

    def __repr__(self) -> str:
        return f"<CompletedMatrix of {self.shape[0]:,} × {self.shape[1]:,}; index it, or call toarray()>"
