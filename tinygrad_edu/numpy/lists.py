"""Lists of Values. NumPy hands us `np.mean(v)`, but in `np.mean([a, b])` it sees only a list."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..ops.op import holds_value, stacked

Function = Callable[..., Any]

# To these, a list is several arrays, which may differ in shape.
_TAKE_SEVERAL = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEVERAL |= {np.linalg.multi_dot}
# Keywords that change nothing once an operand is a Value.
_IGNORED = {"like", "check_finite", "overwrite_a", "overwrite_b"}


def _each_stacked(x: Any) -> Any:
    return [stacked(item) for item in x] if isinstance(x, (list, tuple)) else x


def overload(theirs: Function, ours: Function, takes_several: bool = False) -> Function:
    """A function that is `theirs`, but runs `ours` if it is given Values or lists of them."""
    prepare = _each_stacked if takes_several else stacked

    @functools.wraps(theirs)
    def function(*args: Any, **options: Any) -> Any:
        given = {name: prepare(x) for name, x in options.items() if name not in _IGNORED}
        if not holds_value((*args, *given.values())):
            return theirs(*args, **options)
        return ours(*map(prepare, args), **given)

    return function


class Ufunc:
    """A ufunc that also takes lists. It equals NumPy's own, and has its methods and attributes."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, self._call, self.__doc__ = ufunc, overload(ufunc, ufunc), ufunc.__doc__
        vars(self).update({name: getattr(ufunc, name) for name in dir(ufunc) if name[0] != "_"})
        for method in (ufunc.reduce, ufunc.accumulate, ufunc.outer):
            setattr(self, method.__name__, overload(method, method))
        self.__name__ = ufunc.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(*args, **options)

    def __eq__(self, other: object) -> bool:
        return self._ufunc is getattr(other, "_ufunc", other)

    def __hash__(self) -> int:
        return hash(self._ufunc)

    def __repr__(self) -> str:
        return repr(self._ufunc)

    def __reduce__(self) -> str:
        return str(vars(self)["__qualname__"])  # pickle stores it by name, as it does a function

    __class__ = property(lambda self: np.ufunc)  # for isinstance(np.add, np.ufunc)


def taking_lists(library: Any, module: str) -> dict[str, Function]:
    """Each function of `library` that takes Values, made to take lists of them too."""
    found: dict[str, Any] = {}
    for name, f in vars(library).items():
        # NumPy itself finds the Values in the lists of np.block.
        if callable(f) and (ops.lookup(f) or f in ops.ABOUT_LAYOUT) and f is not np.block:
            found[name] = Ufunc(f) if type(f) is np.ufunc else overload(f, f, f in _TAKE_SEVERAL)
            found[name].__module__, found[name].__qualname__ = module, name  # for pickle
    return found
