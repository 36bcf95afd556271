"""Lists of Values. NumPy hands us `np.mean(v)`, but in `np.mean([a, b])` it sees only a list."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..engine import Value

Function = Callable[..., Any]

# To these, a list is several arrays, which may differ in shape.
_TAKE_SEVERAL = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEVERAL |= {np.select, np.linalg.multi_dot, np.choose}
# Keywords that change nothing once an operand is a Value.
_IGNORED = {"like", "check_finite", "overwrite_a", "overwrite_b"}


def holds_value(x: Any) -> bool:
    """Whether `x` is a Value, or a list or tuple with one in it at any depth."""
    if isinstance(x, (list, tuple)):
        return not set(map(type, x)) <= {int, float} and any(map(holds_value, x))
    return isinstance(x, Value)


def stacked(x: Any) -> Any:
    """A list that holds Values as one Value. Anything else, as it is."""
    return np.stack(_each_stacked(x)) if isinstance(x, (list, tuple)) and holds_value(x) else x


def _each_stacked(x: Any) -> Any:
    return [stacked(item) for item in x] if isinstance(x, (list, tuple)) else x


def swapped(theirs: Function, ours: Function, takes_several: bool = False) -> Function:
    """A function that is `theirs`, but runs `ours` if it is given Values or lists of them."""
    prepare = _each_stacked if takes_several else stacked

    @functools.wraps(theirs)
    def function(*args: Any, **options: Any) -> Any:
        given = {name: prepare(x) for name, x in options.items() if name not in _IGNORED}
        if not holds_value((*args, *given.values())):
            return theirs(*args, **options)
        return ours(*map(prepare, args), **given)

    if isinstance(theirs, np.ufunc):  # so that np.add.at is there
        vars(function).update({key: getattr(theirs, key) for key in dir(theirs) if key[0] != "_"})
    return function


def taking_lists(library: Any, module: str) -> dict[str, Function]:
    """Each function of `library` that takes Values, made to take lists of them too."""
    found = {}
    for name, f in vars(library).items():
        # NumPy itself finds the Values in the lists of np.block.
        if callable(f) and (ops.lookup(f) or f in ops.ABOUT_LAYOUT) and f is not np.block:
            found[name] = swapped(f, f, f in _TAKE_SEVERAL)
            found[name].__module__, found[name].__qualname__ = module, name  # for pickle
    return found
