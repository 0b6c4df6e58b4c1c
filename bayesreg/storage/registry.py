"""The classes that a file may name. A name in a file is only ever looked up here; it is never imported."""

import importlib

from bayesreg.storage.schema import SCHEMA

_registered: dict[str, type] = {}


def register[T: type](cls: T, name: str | None = None) -> T:
    """Let fits that hold your own kernel, noise model or other class be saved and loaded. Also a class decorator.

    The object's attributes are saved, under ``name`` or else the class's own. Register it again before loading.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register takes a class, such as MyKernel; got {cls!r}.")
    name = name or cls.__name__
    if name in SCHEMA:
        raise ValueError(f"The name {name!r} belongs to one of bayesreg's own classes; choose another.")
    _registered[name] = cls
    return cls


def name_of(cls: type) -> str | None:
    for name, known in _registered.items():
        # A class that is defined again, as in a notebook, stands for its earlier self.
        if (known.__module__, known.__qualname__) == (cls.__module__, cls.__qualname__):
            return name
    candidates = (name for name, entry in SCHEMA.items() if entry.home and entry.home.endswith(f".{cls.__name__}"))
    return next((name for name in candidates if class_of(name) is cls), None)


def class_of(name: str) -> type | None:
    if name not in SCHEMA or (home := SCHEMA[name].home) is None:
        return _registered.get(name)
    module, _, own = home.rpartition(".")
    return getattr(importlib.import_module(module), own)
