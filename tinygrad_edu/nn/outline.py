"""How a Module prints: a tree of its parts, with their shapes and counts of parameters."""

import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .members import ModuleBase, Place, first_places, is_member, is_parameter, within


def outline(model: ModuleBase) -> str:
    return "\n".join([_heading(model), *_lines(Place(model), "  ", {id(model): "the model"})])


def _lines(owner: Place, indent: str, seen: dict[int, str], prefix: str = "") -> Iterator[str]:
    """`seen` has the name under which each thing was first listed."""
    for place in within(owner):
        x, name = place.x, f"{prefix}{place.keys[-1]}"
        if isinstance(x, np.generic) or (id(x) in seen and not is_member(x)):
            continue
        if id(x) in seen:
            yield f"{indent}{name}: same as {seen[id(x)]}"
        elif is_member(x):
            seen[id(x)] = place.name
            yield f"{indent}{name}: {_heading(x)}"
            if isinstance(x, ModuleBase):
                yield from _lines(place, indent + "  ", seen)
        elif callable(x):
            yield f"{indent}{name}: {getattr(x, '__name__', type(x).__name__)}"
        elif isinstance(x, (list, tuple, dict)) or first_places(x):
            seen[id(x)] = ""
            yield from _lines(place, indent, seen, f"{name}.")


def _heading(x: Any) -> str:
    if is_parameter(x):
        return f"{x.shape} {x.dtype}" + ("" if x.requires_grad else ", frozen")
    if not isinstance(x, ModuleBase):
        return f"{np.shape(x)} {getattr(x, 'dtype', type(x).__name__)}, not trained"
    settings = [f"{k}={reprlib.repr(v)}" for k, v in vars(x).items() if _is_setting(k, v)]
    heading = type(x).__name__ + (f"({', '.join(settings)})" if settings else "")
    parameters = [place.x for place in first_places(x) if is_parameter(place.x)]
    if total := sum(p.size for p in parameters):
        heading += ", 1 parameter" if total == 1 else f", {total:,} parameters"
    if frozen := sum(p.size for p in parameters if not p.requires_grad):
        heading += f" ({frozen:,} frozen)"
    return heading


def _is_setting(name: str, x: Any) -> bool:
    items = x if isinstance(x, tuple) else (x,)
    is_plain = all(isinstance(item, (int, float, str, np.number)) for item in items)
    return is_plain and name not in ("training", "input_columns") and not name.startswith("_")
