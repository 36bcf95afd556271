"""The functions that make arrays. NumPy cannot hand these to a Value, so they are replaced."""

from functools import partial, wraps
from typing import Any

import numpy as np

from ..engine import Value, as_value
from ..ops import selection
from ..ops.op import holds_value, shaped, stacked
from ..transforms.linearization import is_inside_transform
from .lists import Function, overload


def _writable(make: Function) -> Function:
    """Inside a transform, a new array of floats is a constant Value, which can take Values."""

    @wraps(make)
    def function(*args: Any, **options: Any) -> Any:
        made = make(*args, **options)
        is_floats = type(made) is np.ndarray and made.dtype in (np.float32, np.float64)
        return as_value(made) if is_floats and is_inside_transform() else made

    return function


def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    if copy or order in ("C", "F") and not a.node.y.flags[order]:
        a = np.copy(a, order or "K")
    return a if dtype is None or dtype == a.dtype else a.astype(dtype)


def _array(object: Value, dtype: Any = None, *, ndmin: int = 0, **options: Any) -> Any:
    a = _asarray(object, dtype, **{"copy": True} | options)
    return a[(None,) * (ndmin - a.ndim)] if ndmin > a.ndim else a


def _full(shape: Any, fill_value: Value, dtype: Any = None) -> Any:
    return np.broadcast_to(_asarray(fill_value, dtype), shape).copy()


def _full_like(a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    return np.full_like(as_value(a), fill_value, dtype=dtype or shaped(a).dtype, **options)


array, full = _writable(overload(np.array, _array)), _writable(overload(np.full, _full))
asarray, asanyarray = overload(np.asarray, _asarray), overload(np.asanyarray, _asarray)
ascontiguousarray = overload(np.ascontiguousarray, partial(_array, order="C", copy=None, ndmin=1))
zeros, ones, empty = _writable(np.zeros), _writable(np.ones), _writable(np.empty)
eye, identity = _writable(np.eye), _writable(np.identity)
zeros_like, ones_like, empty_like = (
    _writable(overload(f, f)) for f in (np.zeros_like, np.ones_like, np.empty_like)
)
full_like = _writable(overload(np.full_like, _full_like))
select = overload(np.select, selection.select, takes_several=True)  # NumPy overlooks its default


def isscalar(element: Any) -> bool:
    return element.ndim == 0 if isinstance(element, Value) else np.isscalar(element)


class _Concatenator:
    """np.r_ or np.c_. NumPy's own is run on the entries' positions, to learn where each goes."""

    def __init__(self, numpys: Any) -> None:
        self.numpys = numpys

    def __getitem__(self, key: Any) -> Any:
        if not holds_value(key):
            return self.numpys[key]
        items = list(key) if isinstance(key, tuple) else [key]
        directive = [items.pop(0)] if isinstance(items[0], str) else []  # such as "1,2"
        parts = [np.r_[x] if isinstance(x, slice) else stacked(x) for x in items]
        ends = np.cumsum([np.size(x) for x in parts])
        positions = [np.arange(n - np.size(x), n).reshape(np.shape(x)) for n, x in zip(ends, parts)]
        return np.take(np.concatenate(parts, axis=None), self.numpys[(*directive, *positions)])


r_, c_ = _Concatenator(np.r_), _Concatenator(np.c_)
