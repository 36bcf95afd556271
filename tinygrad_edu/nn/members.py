"""How the parts of a Module are found: by walking its attributes, with no registration."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine.call import LEAF
from ..engine.value import Value


class Owner:
    """Something whose attributes are searched. Every Module is one."""


_SEARCHED = (Owner, Value, np.ndarray, list, tuple, dict)


def is_parameter(x: Any) -> bool:
    return isinstance(x, Value) and x._call is LEAF


def is_member(x: Any) -> bool:
    """Whether `x` is a Module, a parameter or an array of numbers."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "biuf"
    return isinstance(x, Owner) or is_parameter(x)


def children(x: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(x, (list, tuple)):
        return enumerate(x)
    return (vars(x) if isinstance(x, Owner) else x if isinstance(x, dict) else {}).items()


def members(owner: Owner, shared: bool = False) -> list[tuple[str, Any]]:
    """The members within `owner`, by dotted name; with `shared`, under each name that one has."""
    found: list[tuple[str, Any]] = []
    seen: set[int] = set()

    def visit(name: str, x: Any, above: tuple[int, ...]) -> None:
        if id(x) in (above if shared else seen):
            return
        seen.add(id(x))
        if is_member(x):
            found.append((name, x))
        for key, child in children(x):
            if isinstance(child, _SEARCHED):
                visit(f"{name}.{key}" if name else str(key), child, (*above, id(x)))

    visit("", owner, ())
    return found
