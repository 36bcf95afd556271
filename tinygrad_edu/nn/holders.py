"""What a list, an object or a closure holds, and how to put something else there."""

import copy
import gc
import inspect
from collections import deque
from collections.abc import Iterable, Iterator, MappingView
from contextlib import suppress
from functools import lru_cache, partial
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from .named import globals_of

_METHODS: Any = (MethodType, BuiltinMethodType, type([].__eq__))


def children(x: Any) -> Iterable[tuple[Any, Any]]:
    """Each thing that `x` holds, with its position, key or attribute name."""
    if type(x) in (list, tuple, dict):
        return x.items() if type(x) is dict else enumerate(x)
    found = dict(getattr(x, "__dict__", ()))
    if type(x) is FunctionType:
        found |= {"__defaults__": x.__defaults__, "__kwdefaults__": x.__kwdefaults__}
        for name, cell in _cells(x).items():
            with suppress(ValueError):  # the variable has not been assigned yet
                found[name] = cell.cell_contents
        return found.items()
    for name in _slots(x.__class__):
        found[name] = getattr(x, name, None)
    if isinstance(x, (list, tuple, deque, dict)):
        found |= x.items() if isinstance(x, dict) else enumerate(x)
    elif isinstance(x, np.ndarray) and x.dtype == object:
        found |= enumerate(x.flat)
    elif isinstance(x, _METHODS):
        return [("__self__", x.__self__)]
    elif is_unordered(x.__class__):
        return enumerate(gc.get_referents(x))  # a loop over an iterator would use it up
    return found.items()


@lru_cache(256)
def is_unordered(cls: Any) -> bool:
    """Whether its contents have no lasting names. An iterator written in Python has attributes."""
    return issubclass(cls, (set, frozenset, MappingView, type(vars(object)))) or (
        issubclass(cls, Iterator) and not cls.__dictoffset__
    )


def put(holder: Any, key: Any, x: Any) -> Any:
    """`holder` with `x` at `key`: the same object, or a copy if it is one that never changes."""
    if isinstance(holder, tuple):
        return getattr(holder, "_make", type(holder))([*holder[:key], x, *holder[key + 1 :]])
    if isinstance(holder, partial):
        parts = dict(children(holder)) | {key: x}
        return partial(parts["func"], *parts["args"], **parts["keywords"])
    if isinstance(holder, _METHODS):
        return getattr(x, holder.__name__)
    if isinstance(holder, type):
        setattr(holder, key, x)
        return holder
    is_frozen = getattr(getattr(holder, "__dataclass_params__", None), "frozen", False)
    if key in getattr(holder, "__dict__", ()) and not is_frozen:
        vars(holder)[key] = x
    elif isinstance(holder, (list, deque, dict, np.ndarray)):
        (holder.flat if isinstance(holder, np.ndarray) else holder)[key] = x
    elif isinstance(holder, FunctionType) and key in _cells(holder):
        _cells(holder)[key].cell_contents = x
    elif isinstance(holder, FunctionType) and key in globals_of(holder):
        holder.__globals__[key] = x
    elif not is_unordered(holder.__class__):
        holder = copy.copy(holder) if is_frozen else holder
        object.__setattr__(holder, key, x)
    return holder


def _cells(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


@lru_cache(256)
def _slots(cls: Any) -> list[str]:
    slots = inspect.getmembers(cls, lambda item: isinstance(item, MemberDescriptorType))
    return [name for name, _ in slots if not name.startswith("__")]
