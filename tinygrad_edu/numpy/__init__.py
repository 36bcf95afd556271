"""NumPy, for code that makes arrays from Values: `import tinygrad_edu.numpy as np`.

Every name means what it means in NumPy. The functions that take Values are wrapped, so that they
take lists of Values too. Those below make arrays, and NumPy never hands such a call to a Value.
"""

from functools import partial, wraps
from typing import Any

import numpy

from ..engine import Value, as_value
from ..ops import joining, selection
from ..ops.conversion import holds_value, shaped
from ..transforms.linearization import is_inside_transform
from . import linalg as linalg
from .lists import Function, overload, taking_lists

globals().update(taking_lists(numpy, __name__))
__all__, __getattr__, __dir__ = numpy.__all__, partial(getattr, numpy), numpy.__dir__


def _writable(make: Function) -> Function:
    """Inside a transform, a new array of floats is a constant Value, so Values can go into it."""

    @wraps(make)
    def function(*args: Any, **options: Any) -> Any:
        made = make(*args, **options)
        is_floats = type(made) is numpy.ndarray and made.dtype in (numpy.float32, numpy.float64)
        return Value.from_array(made) if is_floats and is_inside_transform() else made

    return function


def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    if copy or order in ("C", "F") and not a.strided.flags[order]:
        a = numpy.copy(a, order or "K")
    return a if dtype is None else a.astype(dtype, copy=False)


def _array(object: Value, dtype: Any = None, *, ndmin: int = 0, **options: Any) -> Any:
    a = _asarray(object, dtype, **{"copy": True} | options)
    return a[(None,) * (ndmin - a.ndim)] if ndmin > a.ndim else a


def _full(shape: Any, fill_value: Value, dtype: Any = None) -> Any:
    return numpy.broadcast_to(_asarray(fill_value, dtype), shape).copy()


def _full_like(a: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
    return numpy.full_like(as_value(a), fill_value, dtype=dtype or shaped(a).dtype, **options)


_contiguous = partial(_array, order="C", copy=None, ndmin=1)
array, full = _writable(overload(numpy.array, _array)), _writable(overload(numpy.full, _full))
asarray, asanyarray = overload(numpy.asarray, _asarray), overload(numpy.asanyarray, _asarray)
ascontiguousarray = overload(numpy.ascontiguousarray, _contiguous)
zeros, ones, empty = _writable(numpy.zeros), _writable(numpy.ones), _writable(numpy.empty)
eye, identity = _writable(numpy.eye), _writable(numpy.identity)
zeros_like = _writable(overload(numpy.zeros_like))
ones_like, empty_like = _writable(overload(numpy.ones_like)), _writable(overload(numpy.empty_like))
full_like = _writable(overload(numpy.full_like, _full_like))
select = overload(numpy.select, selection.select, takes_several=True)  # for a Value as `default`


def isscalar(element: Any) -> bool:
    return element.ndim == 0 if isinstance(element, Value) else numpy.isscalar(element)


class _Concatenator:
    """np.r_ or np.c_. NumPy's own is run on the entries' positions, to learn where each goes."""

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    def __getitem__(self, key: Any) -> Any:
        if not holds_value(key):
            return self.theirs[key]
        items = list(key) if isinstance(key, tuple) else [key]
        directive = [items.pop(0)] if isinstance(items[0], str) else []  # such as "1,2"
        parts = [shaped(numpy.r_[x] if isinstance(x, slice) else x) for x in items]
        return joining.rearranged(lambda places: self.theirs[(*directive, *places)], parts)


r_, c_ = _Concatenator(numpy.r_), _Concatenator(numpy.c_)
