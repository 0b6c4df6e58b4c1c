"""The observed cells of a matrix, and the two products that every completion method needs of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesreg.terms import Array

FULL_ENOUGH = 0.15  # from this share of cells, a full work array is faster than lists of indices and about as large
CHUNK = 2**16  # numbers gathered at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Cells:
    """Positions in a matrix, each once, sorted by row and then by column. Values travel beside them as flat arrays."""

    rows: Array
    columns: Array
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def density(self) -> float:
        return len(self) / (self.shape[0] * self.shape[1])

    @cached_property
    def flat(self) -> Array:
        """Each cell's place in the flattened matrix."""
        return self.rows.astype(np.int64) * self.shape[1] + self.columns

    @cached_property
    def _row_starts(self) -> Array:
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))

    def select(self, keep: Array) -> "Cells":
        return Cells(self.rows[keep], self.columns[keep], self.shape)

    def within(self, rows: Array, columns: Array) -> "Cells":
        """The same cells in the smaller matrix of these rows and columns, given as masks."""
        shape = int(rows.sum()), int(columns.sum())
        return Cells((np.cumsum(rows) - 1)[self.rows], (np.cumsum(columns) - 1)[self.columns], shape)

    def per_row(self) -> Array:
        """Each row's number of cells."""
        return np.bincount(self.rows, minlength=self.shape[0])

    def per_column(self) -> Array:
        return np.bincount(self.columns, minlength=self.shape[1])

    def as_sparse(self, values: Array) -> Any:
        return sparse.csr_array((values, self.columns, self._row_starts), shape=self.shape)

    def as_dense(self, values: Array, elsewhere: float) -> Array:
        matrix = np.full(self.shape, elsewhere, dtype=values.dtype)
        matrix.ravel()[self.flat] = values
        return matrix

    def matrix(self, values: Array) -> Any:
        """A matrix to multiply by, with ``values`` in these cells and zero elsewhere."""
        return self.as_dense(values, 0.0) if self.density >= FULL_ENOUGH else self.as_sparse(values)

    def product(self, left: Array, right: Array) -> Array:
        """``left @ right.T``, in these cells only."""
        if self.density >= FULL_ENOUGH:
            return (left @ right.T).take(self.flat)
        return paired_products(left, right, self.rows, self.columns)


def paired_products(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """``(left @ right.T)[rows, columns]``, without forming the product."""
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    result = np.empty(len(rows))
    step = 1 + CHUNK // (1 + left.shape[1])
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        np.einsum("ij,ij->i", left.take(rows[part], axis=0), right.take(columns[part], axis=0), out=result[part])
    return result
