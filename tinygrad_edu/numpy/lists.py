"""Lists of Values. NumPy hands us `np.mean(v)`, but in `np.mean([a, b])` it sees only a list."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..ops.conversion import holds_value, stack_if_list

Function = Callable[..., Any]

# To these, a list is several arrays, which may differ in shape.
_TAKE_SEVERAL = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEVERAL |= {np.linalg.multi_dot}
# Keywords that change nothing once an operand is a Value.
_IGNORED = {"like", "check_finite", "overwrite_a", "overwrite_b"}


def overload(theirs: Function, ours: Any = None, takes_several: bool = False) -> Function:
    """`theirs`, but lists of Values are stacked, and a call with a Value goes to `ours`, if any."""

    def prepare(x: Any) -> Any:
        is_several = takes_several and isinstance(x, (list, tuple))
        return [stack_if_list(item) for item in x] if is_several else stack_if_list(x)

    @functools.wraps(theirs)
    def function(*args: Any, **options: Any) -> Any:
        given = {name: prepare(x) for name, x in options.items() if name not in _IGNORED}
        if not holds_value((*args, *given.values())):
            return theirs(*args, **options)
        return (ours or theirs)(*map(prepare, args), **given)

    return function


class Ufunc:
    """A ufunc that also takes lists. It equals NumPy's own, and has its methods and attributes."""

    def __init__(self, ufunc: np.ufunc) -> None:
        vars(self).update({name: getattr(ufunc, name) for name in dir(ufunc) if name[0] != "_"})
        self._ufunc, self.__name__, self.__doc__ = ufunc, ufunc.__name__, ufunc.__doc__
        self._call, self.reduce = overload(ufunc), overload(ufunc.reduce)
        self.outer, self.accumulate = overload(ufunc.outer), overload(ufunc.accumulate)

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
