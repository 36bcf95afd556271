"""How a Module prints: a tree of its parts, with their shapes and counts of parameters."""

import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.value import Value
from .members import Owner, children, is_member


def outline(model: Owner) -> str:
    return "\n".join([_heading(model), *_lines(model, "", "  ", {id(model): "the model"})])


def _lines(owner: Any, path: str, indent: str, seen: dict[int, str]) -> Iterator[str]:
    for name, x in _parts(owner):
        if id(x) in seen:
            yield f"{indent}{name}: same as {seen[id(x)]}"
        elif is_member(x):
            seen[id(x)] = path + name
            yield f"{indent}{name}: {_heading(x)}"
            yield from _lines(x, f"{path}{name}.", indent + "  ", seen)
        else:
            yield f"{indent}{name}: {getattr(x, '__name__', type(x).__name__)}"


def _parts(owner: Any, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The members and functions that `owner` holds, itself or through lists, tuples and dicts."""
    for key, x in children(owner):
        if is_member(x) or callable(x):
            yield str(key), x
        elif id(x) not in above:
            yield from ((f"{key}.{name}", part) for name, part in _parts(x, (*above, id(x))))


def _heading(x: Any) -> str:
    if isinstance(x, np.ndarray):
        return f"{x.shape} {x.dtype}, not trained"
    if isinstance(x, Value):
        return f"{x.shape} {x.dtype}" + ("" if x.requires_grad else ", frozen")
    settings = [f"{k}={reprlib.repr(v)}" for k, v in vars(x).items() if _is_setting(k, v)]
    heading = type(x).__name__ + (f"({', '.join(settings)})" if settings else "")
    parameters = x.parameters()
    if total := sum(p.size for p in parameters):
        heading += f", {total:,} parameter{'s' * (total > 1)}"
    if frozen := sum(p.size for p in parameters if not p.requires_grad):
        heading += f" ({frozen:,} frozen)"
    return heading


def _is_setting(name: str, x: Any) -> bool:
    items = x if isinstance(x, tuple) else (x,)
    is_plain = all(isinstance(item, (int, float, str, np.number)) for item in items)
    return is_plain and name not in ("training", "input_columns") and not name.startswith("_")
