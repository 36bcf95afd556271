"""What code names without holding it: a function's globals, and an object's class attributes."""

import dis
import sys
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ..optim import Optimizer

_TOOLS = ("logging", "matplotlib", "tqdm", "tinygrad_edu")
_LIBRARIES = {*sys.stdlib_module_names, *_TOOLS, "numpy", "scipy", "pandas", "sklearn", "torch"}


def named_by(x: Any, is_module: bool = False) -> list[tuple[str, Any]]:
    """The globals of a user's function, or the class attributes of a user's object."""
    if isinstance(x, MethodType):
        return [("__func__", x.__func__)]
    if isinstance(x, FunctionType):
        found = {} if is_library(x.__globals__.get("__name__")) else globals_of(x)
        return [
            (key, y)
            for key, y in found.items()
            if not (y is None or (isinstance(y, ModuleType) and is_library(y.__name__)))
        ]
    bases, unused = _users_classes(x.__class__, is_module)
    if not bases:
        return []
    found = {key: y for base in bases for key, y in vars(base).items() if key not in unused}
    return [(k, _unwrapped(y)) for k, y in found.items() if k not in getattr(x, "__dict__", ())]


def attributes_named(space: Any, function: Any) -> list[tuple[str, Any]]:
    """Those attributes of a class or a Python module that `function` names."""
    names = _names(function.__code__)[1] if isinstance(function, FunctionType) else []
    return [(key, _unwrapped(y)) for key, y in vars(space).items() if key in names]


def globals_of(function: Any) -> dict[str, Any]:
    """The global variables that `function` reads."""
    return {name: function.__globals__.get(name) for name in _names(function.__code__)[0]}


@lru_cache(256)
def is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def is_ours(cls: Any) -> bool:
    """Whether it is one of this package's layers."""
    return str(cls.__module__).startswith("tinygrad_edu.nn")


@lru_cache(256)
def is_tool(cls: Any) -> bool:
    """Whether its objects, such as a logger or an optimizer, are no part of a model."""
    is_from_tool = cls.__module__.partition(".")[0] in _TOOLS and not is_ours(cls)
    return is_from_tool or issubclass(cls, Optimizer)


@lru_cache(256)
def _users_classes(cls: Any, is_module: bool) -> tuple[list[Any], set[str]]:
    """The user's classes among its bases, and their attributes that have no part in its output.

    Of a Module's methods only those that `forward` leads to count, and not one that plots it.
    """
    bases = [base for base in reversed(cls.__mro__) if not is_library(base.__module__)]
    found = [(key, _unwrapped(y)) for base in bases for key, y in vars(base).items()]
    methods = [(key, y.__code__) for key, y in found if isinstance(y, FunctionType)]
    names = {key for key, _ in methods}
    used = ["forward", "__call__", *(() if is_module else (x for x in names if x[:2] != "__"))]
    for name in used:
        used += {x for key, code in methods if key == name for x in _names(code)[1]} & names - {
            *used
        }
    return bases, (names | {key for key, _ in found if key[:2] == "__"}) - {*used}


def _unwrapped(x: Any) -> Any:
    """The function behind a method, a property or a decorator. Anything else as it is."""
    x = x.fget if isinstance(x, property) else x
    while isinstance(x, (FunctionType, staticmethod, classmethod)) and hasattr(x, "__wrapped__"):
        x = x.__wrapped__
    return x


@lru_cache(1024)
def _names(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals and the attributes that `code` reads, with the functions within it."""
    steps = list(dis.get_instructions(code))
    variables = [x.argval for x in steps if x.opname == "LOAD_GLOBAL"]
    attributes = [x.argval for x in steps if x.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    for more, others in (_names(x) for x in code.co_consts if isinstance(x, CodeType)):
        variables, attributes = variables + more, attributes + others
    return variables, attributes
