"""What keeps a graph's numbers as they were recorded: its arrays are read-only, and its own."""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..ops.indexing import Patches
from ..ops.op import Array, Op, Options, Question, Recorder
from . import trees
from .conversion import FLOAT32, FLOAT64, as_floats, as_numbers

_FLOATS = (FLOAT64, FLOAT32)
_IMMUTABLE = frozenset([int, float, bool, str, slice, type(None), type(...)])


def sealed(x: Array) -> Array:
    """`x` in the form that rules receive: a NumPy scalar or a read-only array (or a Value)."""
    if type(x) is np.ndarray:
        if not x.ndim:
            return x[()]
        x.setflags(False)  # type: ignore[call-arg]  # write=False, at a third of the cost
    elif type(x) is Patches:
        return sealed(x.dense())
    return x


LARGE = 2**16  # bytes
_large_snapshots: WeakValueDictionary[Any, Array] = WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A read-only copy. A large array that a loop uses again unchanged is copied once."""
    if array.nbytes < LARGE or array.itemsize > 8:
        return sealed(np.array(array))
    place = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
    copy, bits = _large_snapshots.get(place), f"u{array.itemsize}"
    if copy is None or not np.array_equal(copy.view(bits), array.view(bits)):
        copy = _large_snapshots[place] = sealed(np.array(array))
    return copy


def constant(x: Any, dtype: Any, differentiable: bool, who: str) -> Array:
    """A plain input of an op, as it is recorded. Python's numbers adopt the Value's `dtype`."""
    if type(x) is not float and type(x) is not int:
        return snapshot(as_numbers(x, who))
    if dtype.kind != "f":  # labels and masks, which are Values only on a tape
        return x
    return dtype.type(x) if differentiable or type(x) is float else np.int64(x)


def is_immutable(options: Options) -> bool:
    """A quick test for the usual options: numbers, slices and tuples of those."""
    for x in options.values():
        if type(x) not in _IMMUTABLE and not (
            type(x) is tuple and _IMMUTABLE.issuperset(map(type, x))
        ):
            return False
    return True


def frozen(options: Options, op: Op) -> Options:
    """An op's keyword options, an index among them, as plain data that nobody can change."""
    if is_immutable(options):
        return options

    def freeze(x: Any) -> Any:
        if not isinstance(x, Recorder):
            return frozen_option(x)
        if x._data.dtype.kind == "f" and not isinstance(op, Question):
            raise TypeError(
                f"{op.name}: a Value was given as a keyword or an index, where no gradient can "
                "reach it. Pass it by position, or pass v.data (as an index, v.data.astype(int))."
            )
        return sealed(np.array(x._data))

    return trees.apply(freeze, options)


def frozen_option(x: Any) -> Any:
    return snapshot(np.asarray(x)) if hasattr(x, "__array__") and not callable(x) else x


def output(y: Any, op: Op, dtype: Any) -> Array:
    """What a forward function returned, as it is recorded."""
    if type(y) is np.float64:
        return y
    if type(y) is np.ndarray and y.dtype in _FLOATS:
        return sealed(y)
    if isinstance(y, tuple):
        raise TypeError(f"{op.name}: an op has one output. Make an op for each, or np.stack them.")
    y = as_numbers(y, op.name)
    if y.dtype.kind == "f":
        return sealed(as_floats(y, op.name))
    is_float = dtype.kind == "f" and not isinstance(op, Question)
    return sealed(y.astype(dtype) if is_float else y)


def assigned(new: Any, like: Array, who: str) -> Array:
    """A copy of `new` that can take the place of `like`. A single number fills every entry."""
    if type(new) is float and type(like) is np.float64:
        return np.float64(new)
    array = as_numbers(new, who)
    if array.ndim and array.shape != like.shape:
        raise ValueError(
            f"{who}: the Value has shape {like.shape}, and the new array {array.shape}. "
            "Reshape the array, or make a new Value."
        )
    return sealed(np.full(like.shape, array, like.dtype))


def has_nan(x: Array) -> bool:
    if type(x) is not np.ndarray:
        return has_nan(x._data) if isinstance(x, Recorder) else math.isnan(x)
    x = x.ravel("K")
    return math.isnan(x.dot(x))  # a sum of squares is NaN only if an entry is, and needs no memory
