"""What a list, an object or a closure holds, and how to put something else there."""

import copy
import dis
import gc
import inspect
from collections import deque
from collections.abc import Iterable, Iterator, MappingView
from contextlib import suppress
from functools import lru_cache, partial
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

UNORDERED = (set, frozenset, MappingView, Iterator, type(vars(object)))
_METHODS: Any = (MethodType, BuiltinMethodType, type([].__eq__))


def children(x: Any) -> Iterable[tuple[Any, Any]]:
    """Each thing that `x` holds, with its position, key or attribute name."""
    if isinstance(x, (list, tuple, deque)):
        return enumerate(x)
    if isinstance(x, dict):
        return x.items()
    if isinstance(x, np.ndarray):
        return enumerate(x.flat) if x.dtype == object else ()
    if isinstance(x, UNORDERED):
        return enumerate(gc.get_referents(x))  # a loop over an iterator would use it up
    if isinstance(x, _METHODS):
        return [("__self__", x.__self__)]
    found = dict(getattr(x, "__dict__", {}))
    if isinstance(x, FunctionType):
        found |= {"__defaults__": x.__defaults__, "__kwdefaults__": x.__kwdefaults__}
        for name, cell in _cells(x).items():
            with suppress(ValueError):  # the variable has not been assigned yet
                found[name] = cell.cell_contents
        return found.items()
    return (found | {name: getattr(x, name, None) for name in _slots(x.__class__)}).items()


def named_by_code(x: Any) -> dict[str, Any]:
    """The globals that the function `x` reads, or the attributes of the object's classes."""
    if isinstance(x, FunctionType):
        return {name: x.__globals__.get(name) for name in _globals_read(x.__code__)}
    classes = [cls for cls in reversed(type(x).__mro__) if cls.__module__ != "builtins"]
    found = {name: item for cls in classes for name, item in vars(cls).items()}
    return {name: item for name, item in found.items() if name not in getattr(x, "__dict__", ())}


def put(holder: Any, key: Any, x: Any) -> Any:
    """`holder` with `x` at `key`: the same object, or a copy if it is one that never changes."""
    if isinstance(holder, tuple):
        return getattr(holder, "_make", type(holder))([*holder[:key], x, *holder[key + 1 :]])
    if isinstance(holder, partial):
        parts = dict(children(holder)) | {key: x}
        return partial(parts["func"], *parts["args"], **parts["keywords"])
    if isinstance(holder, _METHODS):
        return getattr(x, holder.__name__)
    if isinstance(holder, (list, deque, dict, np.ndarray)):
        (holder.flat if isinstance(holder, np.ndarray) else holder)[key] = x
    elif isinstance(holder, FunctionType) and key in _cells(holder):
        _cells(holder)[key].cell_contents = x
    elif isinstance(holder, FunctionType) and key in named_by_code(holder):
        holder.__globals__[key] = x
    elif not isinstance(holder, UNORDERED):
        if getattr(getattr(holder, "__dataclass_params__", None), "frozen", False):
            holder = copy.copy(holder)
        object.__setattr__(holder, key, x)
    return holder


def _cells(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


@lru_cache(256)
def _slots(cls: Any) -> list[str]:
    slots = inspect.getmembers(cls, lambda item: isinstance(item, MemberDescriptorType))
    return [name for name, _ in slots if not name.startswith("__")]


@lru_cache(256)
def _globals_read(code: CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [_globals_read(x) for x in code.co_consts if isinstance(x, CodeType)]
    return names + [name for more in inner for name in more]
