"""How the objects in an older file become today's.

A file holds each object as its registered name and its attributes. Whoever renames, adds, removes or redefines an
attribute of a saved class raises `FORMAT`, adds a step here, and adds a fixture of the new format to the tests. A new
dataclass field or estimator parameter whose default gives the old behaviour needs no step.
"""

from collections.abc import Callable
from typing import Any

FORMAT = 1

type State = dict[str, Any]

STEPS: dict[int, Callable[[str, State], tuple[str, State]]] = {}
"""For each past format, a function from an object's name and attributes to those of the next format.

It sees every object, parts before the whole, and returns those that it does not concern as they are.
"""


def upgrade(name: str, state: State, saved_format: int) -> tuple[str, State]:
    for version in range(saved_format, FORMAT):
        name, state = STEPS[version](name, state)
    return name, state
