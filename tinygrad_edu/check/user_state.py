"""What a function could change when it is called: `lambda: loss(model(x))` can reach `model`."""

import gc
import sys
from functools import partial
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from ..nn import Module

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "torch", "tinygrad_edu"}


def is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def reachable(*things: Any) -> list[Any]:
    """`things` and all that they hold, with the attributes of each object as a dict."""
    found, stack = dict[int, Any](), list(things)
    while stack:
        x = stack.pop()
        if id(x) not in found and not isinstance(x, (int, float, str, type)):
            found[id(x)] = x
            stack += _held_by(x)
    return list(found.values())


def _held_by(x: Any) -> Any:
    if isinstance(x, (dict, list, tuple)):
        return x.values() if isinstance(x, dict) else x
    if isinstance(x, MethodType):
        return x.__self__, x.__func__
    if isinstance(x, partial):
        return x.func, x.args, x.keywords
    if isinstance(x, FunctionType):
        named = [x.__globals__.get(name) for name in _names(x.__code__)]
        cells = [held for cell in x.__closure__ or () for held in gc.get_referents(cell)]
        used = [*cells, *(x.__defaults__ or ()), *(() if is_library(x.__module__) else named)]
        # A list that f names, as in `losses.append(loss)`, is a log: only its items are restored.
        return [tuple(item) if isinstance(item, list) else item for item in used]
    is_users = isinstance(x, (Module, SimpleNamespace)) or not is_library(type(x).__module__)
    return [vars(x)] if is_users and hasattr(x, "__dict__") else []


def _names(code: CodeType) -> list[str]:
    inner = [x for x in code.co_consts if isinstance(x, CodeType)]  # lambdas and comprehensions
    return [*code.co_names, *(name for x in inner for name in _names(x))]
