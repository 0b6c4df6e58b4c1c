"""From an object to its record, and back."""

import dataclasses
import inspect
from functools import cache, cached_property
from typing import Any

from bayesreg.fitting.result import Fit
from bayesreg.storage import registry, regression, routing
from bayesreg.storage.schema import SCHEMA, UNLISTED, Record, record, section

type State = dict[str, Any]


class UnknownClass(ValueError):
    """A file names a class that is not registered."""


def record_of(name: str, value: Any) -> Record:
    """``name`` is that of the value's class."""
    state = routing.with_plain_requests(type(value), _state_of(value))
    if isinstance(state.get("fit_"), Fit) and {"table_", "positions_"} <= state.keys():
        state["fit_"] = regression.record_of(state["fit_"])
    fields = {own: field for field, own in SCHEMA[name].attributes.items()} if name in SCHEMA else {}
    return record(name, {fields.get(own, own): part for own, part in state.items()})


def _state_of(value: Any) -> State:
    cls = type(value)
    state = value._asdict() if hasattr(value, "_asdict") else dict(getattr(value, "__dict__", {}))
    if dataclasses.is_dataclass(value):
        state |= {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: part for name, part in state.items() if not isinstance(getattr(cls, name, None), cached_property)}


def object_of(saved: Record) -> Any:
    """The record's fields are objects already. A section stays a record, for the object that holds it to read."""
    name, state = saved.name, dict(saved.fields)
    if (entry := SCHEMA.get(name)) and entry.spelled is not None:
        if entry.home is None:
            return section(name, **state)
        unlisted, attributes = state.pop(UNLISTED, {}), entry.attributes
        state = unlisted | {attributes[field]: part for field, part in state.items()}
    if (cls := registry.class_of(name)) is None:
        raise UnknownClass(name)
    if isinstance(state.get("fit_"), Record):
        state["fit_"] = regression.fit_of(state["fit_"], state["table_"], state["positions_"])
    return cls(**state) if issubclass(cls, tuple) else _assembled(cls, state)


def _assembled(cls: type, state: State) -> Any:
    """No constructor is run, and no attribute may hide a method."""
    whole: Any = object.__new__(cls)
    requests = state.pop(routing.KEY, None)
    for attribute, value in (_defaults(cls, state) | state).items():
        if attribute.startswith("__") or inspect.isfunction(getattr(cls, attribute, None)):
            raise ValueError(f"{cls.__name__} has an attribute {attribute!r}")
        object.__setattr__(whole, attribute, value)
    if requests:
        routing.request_again(whole, requests)
    return whole


def _defaults(cls: type, state: State) -> State:
    """For the fields and parameters that the class has gained since the file was written."""
    if not dataclasses.is_dataclass(cls):
        return _parameters(cls) if hasattr(cls, "get_params") else {}
    found: State = {}
    for field in dataclasses.fields(cls):
        if field.name not in state:
            factory = field.default_factory
            found[field.name] = field.default if factory is dataclasses.MISSING else factory()
            if found[field.name] is dataclasses.MISSING:
                raise ValueError(f"{cls.__name__} lacks its {field.name}")
    return found


@cache
def _parameters(cls: type) -> State:
    return {one.name: one.default for one in inspect.signature(cls).parameters.values() if one.default is not one.empty}
