"""A check calls f hundreds of times. This puts back whatever f can reach, and so may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ..engine import Value, set_aside
from ..nn import Module
from ..nn.holders import children
from ..nn.named import globals_of, is_library
from ..training.snapshot import Snapshot


@contextmanager
def restoring(things: list[Any]) -> Iterator[None]:
    values = [x for x in things if isinstance(x, Value)]
    arrays = [x for x in things if type(x) is np.ndarray and x.flags.writeable]
    others = [x for x in things if isinstance(x, (dict, list, np.random.Generator))]
    snapshot = Snapshot([*values, *arrays, *others])
    with set_aside(values):
        try:
            yield
        finally:
            snapshot.restore()


def reachable(*things: Any) -> list[Any]:
    """`things` and all that they hold, with the attributes of each object as a dict."""
    found, stack = dict[int, Any](), list(things)
    while stack:
        x = stack.pop()
        if id(x) not in found and not isinstance(x, (int, float, str, type)):
            found[id(x)] = x
            stack += _held_by(x)
    return list(found.values())


def named_by(x: Any) -> list[tuple[Any, Any]]:
    """The items of a list or a dict, or the outer variables that the user's function reads."""
    if isinstance(x, FunctionType):
        return [*children(x), *({} if is_library(x.__module__) else globals_of(x)).items()]
    return list(children(x)) if isinstance(x, (dict, list)) else []


def _held_by(x: Any) -> list[Any]:
    if isinstance(x, FunctionType):
        # A list that f names, as in `losses.append(loss)`, is a log: only its items are restored.
        return [tuple(item) if isinstance(item, list) else item for _, item in named_by(x)]
    if isinstance(x, MethodType):
        return [x.__self__, x.__func__]
    is_open = isinstance(x, (dict, list, tuple, partial, Module, SimpleNamespace))
    if is_open or not is_library(type(x).__module__):
        return [getattr(x, "__dict__", None), *(child for _, child in children(x))]
    return []
