"""A fit as a flat list of JSON nodes and one run of bytes, which holds its arrays.

A node is ``[kind, part, ...]``. A part is a JSON scalar, or ``[n]`` for the value of an earlier node, so what is shared
in a fit is saved once and is shared again when loaded.
"""

import math
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesreg.storage import objects, registry
from bayesreg.storage.schema import Record
from bayesreg.storage.values import BY_NAME, CODECS
from bayesreg.terms import Array

ALIGNMENT = 64  # bytes; loaded arrays are views of the one run, and vectorised code wants them to start on a boundary
PLAIN_DTYPE = re.compile(r"[<>|]([biufcSU]\d+|[Mm]8(\[\w+\])?)")


class Packer:
    """Takes values apart."""

    def __init__(self) -> None:
        self.nodes: list[list[Any]] = []
        self.chunks: list[Array] = []
        self.trees: list[Any] = []
        """The DataTrees met, which `bayesreg.storage.draws` writes."""
        self._length = 0
        self._seen: dict[int, tuple[Any, list[int] | None]] = {}  # holds each value, so that its id is not reused
        self._names: dict[type, str | None] = {}
        self._path: list[str] = []

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (str, bool, int) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._seen:
            if (reference := self._seen[id(value)][1]) is None:
                raise self._refusal("it contains itself")
            return reference
        self._seen[id(value)] = (value, None)
        self.nodes.append(self._node(value))
        self._seen[id(value)] = (value, reference := [len(self.nodes) - 1])
        return reference

    def _node(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls is Record:
            return self._record(value)
        if cls not in self._names:
            self._names[cls] = registry.name_of(cls)
        if name := self._names[cls]:
            return self._record(objects.record_of(name, value))
        if isinstance(value, np.ndarray) and (cls not in (np.ndarray, np.memmap) or value.dtype.kind == "V"):
            return self._refuse_class(cls)
        if isinstance(value, np.ndarray) and PLAIN_DTYPE.fullmatch(value.dtype.str):
            return self._array(value)
        if "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataTree):
            self.trees.append(value)
            return ["tree", len(self.trees) - 1]
        codec = next((codec for codec in CODECS if isinstance(value, codec.types)), None)
        if codec is None or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return self._refuse_class(cls)
        try:
            parts = list(codec.parts(value))
        except TypeError as error:
            raise self._refusal(str(error)) from None
        return [codec.name, *map(self.pack, parts)]

    def _record(self, record: Record) -> list[Any]:
        parts = ["object", record.name]
        for name, part in record.fields.items():
            self._path.append(name)
            parts += [name, self.pack(part)]
            self._path.pop()
        return parts

    def _array(self, array: Array) -> list[Any]:
        # The order in memory is kept, since it sets the order of a product's sums, and so its last digits.
        order: Any = "F" if array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1]) else "C"
        padding = np.zeros(-array.nbytes % ALIGNMENT, np.uint8)
        self.chunks += [np.asarray(array).ravel(order).view(np.uint8), padding]
        start, self._length = self._length, self._length + array.nbytes + len(padding)
        return ["array", array.dtype.str, order, start, *array.shape]

    def _refuse_class(self, cls: type) -> Any:
        if "function" in cls.__name__ or cls.__name__ in ("method", "partial", "ufunc"):
            raise self._refusal("it is a function, and a saved fit holds no code. Use a registered class in its place")
        raise self._refusal(
            f"the class {cls.__module__}.{cls.__qualname__} is not one that a saved fit may hold. If it is yours, call "
            f"bayesreg.storage.register({cls.__name__}) before saving and before loading"
        )

    def _refusal(self, reason: str) -> TypeError:
        return TypeError(f"Cannot save {'.'.join(self._path) or 'this object'}: {reason}.")


class Unpacker:
    """Puts values together. ``make`` gives the value that a record stands for."""

    def __init__(self, nodes: list[list[Any]], data: Array, make: Callable[[Record], Any]) -> None:
        self.nodes, self.data, self.make = nodes, data, make
        self.trees: list[Any] = []
        self._values: dict[int, Any] = {}

    def unpack(self, part: Any) -> Any:
        if not isinstance(part, list):
            return part
        (number,) = part
        if number not in self._values:
            kind, *parts = self.nodes[number]
            self._values[number] = self._whole(kind, [self.unpack(part) for part in parts])
        return self._values[number]

    def _whole(self, kind: str, parts: list[Any]) -> Any:
        if kind == "array":
            dtype, order, start, *shape = parts
            if not PLAIN_DTYPE.fullmatch(dtype):
                raise ValueError(f"an array of type {dtype!r}")
            return np.ndarray(shape, dtype, self.data, start, order=order)
        if kind == "tree":
            return self.trees[parts[0]]
        if kind == "object":
            return self.make(Record(parts[0], dict(zip(parts[1::2], parts[2::2], strict=True))))
        return BY_NAME[kind].whole(*parts)


def made(records: Any) -> Any:
    """A tree of plain records as objects, just as if it had been saved and loaded."""
    packer = Packer()
    root = packer.pack(records)
    unpacker = Unpacker(packer.nodes, np.concatenate([*packer.chunks, np.zeros(1, np.uint8)]), objects.object_of)
    unpacker.trees = packer.trees
    return unpacker.unpack(root)
