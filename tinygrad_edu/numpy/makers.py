"""The functions that make arrays. NumPy cannot hand these to a Value, so they are replaced."""

import functools
from typing import Any

import numpy as np

from ..engine import Value, as_value
from ..ops.op import shaped
from ..transforms.linearization import is_inside_transform
from .lists import Function, holds_value, stacked, swapped

__all__ = [
    *("array", "asarray", "asanyarray", "ascontiguousarray", "full", "r_", "c_", "isscalar"),
    *("zeros", "ones", "empty", "eye", "identity"),
    *("zeros_like", "ones_like", "empty_like", "full_like"),
]


def _writable(make: Function) -> Function:
    """Inside a transform, a new array of floats is a constant Value: Values can be written to it."""

    @functools.wraps(make)
    def function(*args: Any, **options: Any) -> Any:
        made = make(*args, **options)
        is_floats = type(made) is np.ndarray and made.dtype in (np.float32, np.float64)
        return as_value(made) if is_floats and is_inside_transform() else made

    return function


def _asarray(a: Value, dtype: Any = None, *, copy: bool | None = None) -> Any:
    if dtype is not None and dtype != a.dtype:
        return a.astype(dtype)
    return np.copy(a) if copy else a


def _array(object: Value, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    a = _asarray(object, dtype, copy=copy)
    return a[(None,) * (ndmin - a.ndim)] if ndmin > a.ndim else a


def _ascontiguousarray(a: Value, dtype: Any = None) -> Any:
    return _asarray(a, dtype).ravel().reshape(a.shape or 1)  # ravel copies only if it must


def _full(shape: Any, fill_value: Value, dtype: Any = None) -> Any:
    return np.broadcast_to(_asarray(fill_value, dtype), shape).copy()


def _full_like(a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    return np.full_like(as_value(a), fill_value, dtype=dtype or shaped(a).dtype, **options)


array, full = _writable(swapped(np.array, _array)), _writable(swapped(np.full, _full))
asarray, asanyarray = swapped(np.asarray, _asarray), swapped(np.asanyarray, _asarray)
ascontiguousarray = swapped(np.ascontiguousarray, _ascontiguousarray)
zeros, ones, empty, eye, identity = map(
    _writable, (np.zeros, np.ones, np.empty, np.eye, np.identity)
)
zeros_like, ones_like, empty_like = (
    _writable(swapped(f, f)) for f in (np.zeros_like, np.ones_like, np.empty_like)
)
full_like = _writable(swapped(np.full_like, _full_like))


def isscalar(element: Any) -> bool:
    return element.ndim == 0 if isinstance(element, Value) else np.isscalar(element)


class _Joiner:
    """np.r_ or np.c_. NumPy's own joins the positions of the entries, which says where each goes."""

    def __init__(self, numpys: Any) -> None:
        self.numpys = numpys

    def __getitem__(self, key: Any) -> Any:
        if not holds_value(key):
            return self.numpys[key]
        items = list(key) if isinstance(key, tuple) else [key]
        directive = [items.pop(0)] if isinstance(items[0], str) else []  # such as "1,2"
        parts = [np.r_[x] if isinstance(x, slice) else stacked(x) for x in items]
        ends = np.cumsum([np.size(x) for x in parts])
        places = [np.arange(n - np.size(x), n).reshape(np.shape(x)) for n, x in zip(ends, parts)]
        return np.take(np.concatenate(parts, axis=None), self.numpys[(*directive, *places)])


r_, c_ = _Joiner(np.r_), _Joiner(np.c_)
