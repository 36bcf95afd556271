"""One step of the search for a model's parts: what an object holds, and what its code names."""

import copy
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, MappingView
from contextlib import suppress
from functools import lru_cache, partial
from inspect import getmembers, isfunction, ismodule, unwrap
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from ..compiler.trust import names_in
from ..optim import Optimizer

_TOOLS = {"logging", "matplotlib", "pandas", "tqdm", "tinygrad_edu"}
_LIBRARIES = {*sys.stdlib_module_names, *_TOOLS, "numpy", "scipy", "sklearn", "torch"}


def children(x: Any) -> Iterable[tuple[Any, Any]]:
    """Each thing that `x` holds, with its position, key or attribute name."""
    if type(x) in (list, tuple, dict):
        return x.items() if type(x) is dict else enumerate(x)
    if _is_tool(x.__class__):  # but `tg.jit(layer)` still leads to its layer
        return [("__wrapped__", getattr(x, "__wrapped__", None))]
    found = dict(getattr(x, "__dict__", ()))
    for name in _slots(x.__class__):
        found[name] = getattr(x, name, None)
    if isinstance(x, (list, tuple, deque, dict)):
        found.update(x.items() if isinstance(x, dict) else enumerate(x))
    elif isfunction(x):
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
            with suppress(ValueError):  # the variable has not been assigned yet
                found[name] = cell.cell_contents
    elif isinstance(x, np.ndarray) and x.dtype == object:
        found.update(enumerate(x.flat))
    elif is_unordered(x.__class__):
        return enumerate(gc.get_referents(x))  # a loop over an iterator would use it up
    return found.items()


def put(holder: Any, key: Any, x: Any) -> Any:
    """`holder` with `x` at `key`: the same object, or a new one if it is immutable."""
    if isinstance(holder, tuple):
        return getattr(holder, "_make", type(holder))([*holder[:key], x, *holder[key + 1 :]])
    if isinstance(holder, partial):
        parts = dict(children(holder)) | {key: x}
        return partial(parts["func"], *parts["args"], **parts["keywords"])
    if key == "__self__" and callable(holder):  # a bound method
        return getattr(x, holder.__name__)
    is_frozen = getattr(getattr(holder, "__dataclass_params__", None), "frozen", False)
    if isinstance(holder, type):
        setattr(holder, key, x)
    elif key in getattr(holder, "__dict__", ()) and not is_frozen:
        vars(holder)[key] = x
    elif isinstance(holder, (list, deque, dict, np.ndarray)):
        (holder.flat if isinstance(holder, np.ndarray) else holder)[key] = x
    elif isfunction(holder) and key in holder.__code__.co_freevars:
        (holder.__closure__ or ())[holder.__code__.co_freevars.index(key)].cell_contents = x
    elif isfunction(holder) and key in globals_of(holder):
        holder.__globals__[key] = x
    elif not is_unordered(holder.__class__):
        holder = copy.copy(holder) if is_frozen else holder
        object.__setattr__(holder, key, x)
    return holder


def code_references(x: Any, is_module: bool = False) -> list[tuple[str, Any]]:
    """The globals that a user's function reads, or the class attributes of a user's object."""
    if isinstance(x, MethodType):
        return [("__func__", x.__func__)]
    if isfunction(x):
        return [] if is_library(x.__globals__.get("__name__")) else list(globals_of(x).items())
    bases, unused = _user_classes(x.__class__, is_module)
    found = {key: y for base in bases for key, y in vars(base).items() if key not in unused}
    return [(k, _unwrapped(y)) for k, y in found.items() if k not in getattr(x, "__dict__", ())]


def globals_of(function: FunctionType) -> dict[str, Any]:
    names = sorted(names_in(function.__code__).variables)
    return {name: function.__globals__.get(name) for name in names}


def attributes_named(namespace: Any, function: Any) -> list[tuple[str, Any]]:
    """Those attributes of a class or a Python module that `function` mentions."""
    if not isfunction(function) or (ismodule(namespace) and is_library(namespace.__name__)):
        return []
    names = names_in(function.__code__).attributes
    return [(key, _unwrapped(y)) for key, y in vars(namespace).items() if key in names]


@lru_cache(256)
def _user_classes(cls: Any, is_module: bool) -> tuple[list[Any], set[str]]:
    """The bases of `cls` that the user wrote, and the names in them that cannot affect a call.

    Those are special methods such as `__init__`, and a Module's methods that `forward` never calls.
    """
    bases = [base for base in reversed(cls.__mro__) if not is_library(base.__module__)]
    found = [(key, _unwrapped(y)) for base in bases for key, y in vars(base).items()]
    unused = {key for key, y in found if key.startswith("__") or (is_module and isfunction(y))}
    called = {"forward", "__call__"}
    while called & unused:  # follow the calls from method to method
        unused -= called
        methods = [y for key, y in found if isfunction(y) and key not in unused]
        called = {name for method in methods for name in names_in(method.__code__).attributes}
    return bases, unused


def _unwrapped(x: Any) -> Any:
    """The function behind a method, a property or a decorator. Anything else as it is."""
    x = x.fget if isinstance(x, property) else x
    x = x.__func__ if isinstance(x, (staticmethod, classmethod)) else x
    return unwrap(x) if isfunction(x) else x


@lru_cache(256)
def _slots(cls: Any) -> list[str]:
    """The attributes that objects of `cls` keep outside their `__dict__`."""
    slots = getmembers(cls, lambda item: isinstance(item, MemberDescriptorType))
    names = [name for name, _ in slots if not name.startswith("__")]
    of_functions = "__self__", "__defaults__", "__kwdefaults__"
    return names + [name for name in of_functions if hasattr(cls, name)]


@lru_cache(256)
def is_unordered(cls: Any) -> bool:
    """Whether `cls` is like a set or a generator, whose items have no index or key to go by."""
    is_bare_iterator = issubclass(cls, Iterator) and not cls.__dictoffset__  # it has no attributes
    return is_bare_iterator or issubclass(cls, (set, frozenset, MappingView, MappingProxyType))


@lru_cache(256)
def _is_tool(cls: Any) -> bool:
    """Whether `cls` is a logger, a figure, an optimizer or the like: no part of a model."""
    if cls.__module__.startswith("tinygrad_edu.nn"):
        return False
    return issubclass(cls, Optimizer) or cls.__module__.partition(".")[0] in _TOOLS


def is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
