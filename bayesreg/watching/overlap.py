"""New rows that the fit already holds: copies, which count once, and corrections, which replace what was there."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from bayesreg.inputs.table import Table
from bayesreg.terms import Array
from bayesreg.watching.timeline import Timeline

DIGITS = 1e-12  # by which a value may change when it is written as text and read back
BY_CHANCE = 0.01  # the share of a table's rows with a copy, from which copies are taken for replicates
LEAST_BLOCK = 5  # rows that do not recur in the same order by chance


@dataclass(frozen=True)
class Overlap:
    """For each new row, a row of the fit, or −1."""

    copy: Array
    """The same reading, with nothing new said of it."""
    twin: Array
    """The same reading, whatever is now said of it: its error bar, its limit or whether it is known to be bad."""
    rival: Array
    """Another reading at the same time, in a series that has one reading for each."""
    first: Array
    """Not of the fit: the first new row that is the same reading as this one."""

    @classmethod
    def of(cls, old: Table, positions: Array, line: Timeline | None, new: Table, rows: Array) -> "Overlap":
        """Of the ``new`` table's ``rows``. ``positions`` are those of the old table's rows in the fit."""
        twin, rival, first = np.full(len(rows), -1), np.full(len(rows), -1), np.arange(len(rows))
        if line is None or line.has_replicates:
            source = _resent(old, new, rows)
            twin = np.where(source < 0, -1, positions[source])
        else:
            owners = np.zeros(len(line.chain.order), dtype=np.intp)
            owners[positions[old.used]] = np.flatnonzero(old.used)
            own, theirs = line.coincident(new.X[rows])
            same = _alike(_readings(new, rows[own]), _readings(old, owners[theirs]))
            twin[own[same]], first = theirs[same], _firsts(hashed(_readings(new, rows)))
            free = (twin[own] < 0) & ~np.isin(theirs, twin)
            rival[own[free]], source = theirs[free], owners[twin]
        told, was = _marks(new, rows), _marks(old, source)
        return cls(np.where(_alike(np.where(np.isnan(told), was, told), was), twin, -1), twin, rival, first)


def hashed(columns: Array) -> Array:
    """A number for each row, which the last few bits of its values do not change."""
    mantissas, exponents = np.frexp(columns + 0.0)
    rounded = np.ldexp(np.round(mantissas * 2.0**46), exponents - 47)
    return pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(rounded, nan=np.inf)), index=False).to_numpy()


def _readings(table: Table, rows: Array) -> Array:
    return np.column_stack([table.X[rows], table.y[rows]])


def _marks(table: Table, rows: Array) -> Array:
    pairs = zip(table.optional(rows), (np.nan, 0.0, np.nan), strict=True)
    return np.column_stack([np.full(len(rows), blank) if column is None else column for column, blank in pairs])


def _alike(a: Array, b: Array) -> Array:
    return np.isclose(a, b, rtol=DIGITS, atol=0.0, equal_nan=True).all(axis=1)


def _firsts(keys: Array) -> Array:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _resent(old: Table, new: Table, rows: Array) -> Array:
    """For each of these rows, the row of the old table that it repeats, or −1.

    Where values are so coarse that true replicates agree, a repeat must also have the same label, or be part of a block
    that recurs in the same order.
    """
    used = np.flatnonzero(old.used)
    theirs, own = pd.Index(hashed(_readings(old, used))), hashed(_readings(new, rows))
    distinct = ~theirs.duplicated()
    if np.mean(~distinct) <= BY_CHANCE:
        return np.append(used[distinct], -1)[theirs[distinct].get_indexer(own)]
    source, labels = np.full(len(rows), -1), old.inputs.index[used]
    if labels.is_unique and not isinstance(new.inputs.index, pd.RangeIndex):
        at = labels.get_indexer(new.inputs.index[rows])
        source = np.where((at >= 0) & (theirs[at] == own), used[at], -1)
    keys = theirs.to_numpy()
    if min(len(own), len(keys)) < LEAST_BLOCK:
        return source
    for start in np.flatnonzero(np.all(sliding_window_view(keys, LEAST_BLOCK) == own[:LEAST_BLOCK], axis=1)).tolist():
        length = min(len(own), len(keys) - start)
        if np.array_equal(keys[start : start + length], own[:length]):
            source[:length] = used[start : start + length]
            break
    return source
