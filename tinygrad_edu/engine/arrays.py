"""A graph keeps read-only copies of its arrays, so nothing can change them before backward()."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .. import trees
from ..ops.conversion import FLOAT32, FLOAT64, as_floats, as_numbers, check_plain
from ..ops.op import Array, NonDifferentiable, Op, Options, Recorder, numbers_of
from ..ops.patches import Patches

SMALL = 8192  # below this, to copy an array is quicker than to compare it in place
_IMMUTABLE = frozenset([int, float, bool, str, slice, type(None), type(...)])
_snapshots: WeakValueDictionary[Any, Array] = WeakValueDictionary()  # that some graph still uses


def read_only(x: Array, gradient_at: Any = None) -> Array:
    """`x` in the form that rules receive: a NumPy scalar or a read-only array (or a Value).

    Patches become an array too, unless the rule of the Node `gradient_at` can use them as patches.
    """
    if type(x) is np.ndarray:
        if not x.ndim:
            return x[()]
        x.setflags(False)  # type: ignore[call-arg]  # write=False, at a third of the cost
    elif type(x) is Patches and not (gradient_at and x.can_pass(gradient_at)):
        return read_only(x.dense())
    return x


def same_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}"
    return a.tobytes() == b.tobytes() if a.size < SMALL else (a.view(bits) == b.view(bits)).all()


def snapshot(array: Array) -> Array:
    """A read-only copy. A large array that a loop uses again unchanged is copied once."""
    if array.nbytes < SMALL or array.itemsize > 8:
        return read_only(np.array(array))
    key = array.__array_interface__["data"], array.shape, array.strides, array.dtype
    copy = _snapshots.get(key)
    if copy is None or not same_bits(copy, array):
        copy = _snapshots[key] = read_only(np.array(array))
    return copy


def as_constant(inputs: Sequence[Any], i: int, op: Op) -> Array:
    """Input `i` of an op, which is not a Value. In `float32 * 2.0` the 2.0 becomes a float32."""
    x = inputs[i]
    if type(x) is not float and type(x) is not int:
        return snapshot(as_numbers(x if type(x) is np.ndarray else check_plain(x), op.name))
    dtype = np.result_type(*[other.dtype for other in inputs if hasattr(other, "dtype")], x)
    fits = dtype.kind == "f" or np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
    return dtype.type(x) if fits and (op.rules[i] or type(x) is float) else np.asarray(x)[()]


def snapshot_options(options: Options, op: Op) -> Options:
    """An op's keyword options, as plain data that nobody can change."""
    for x in options.values():  # the usual ones are numbers, slices and tuples of those
        if not (type(x) in _IMMUTABLE or type(x) is tuple and _IMMUTABLE.issuperset(map(type, x))):
            return trees.apply(partial(_snapshot_option, op), options)
    return options


def _snapshot_option(op: Op, x: Any) -> Any:
    if isinstance(x, Recorder) and x.node.needs_grad:
        raise TypeError(
            f"{op.name}: a Value was given as a keyword, where no gradient can reach it. "
            "Pass it by position, or pass v.data."
        )
    x = numbers_of(x, f"A Value as an option of {op.name}")
    return snapshot(np.asarray(x)) if hasattr(x, "__array__") and not callable(x) else x


def as_output(y: Any, op: Op, inputs: list[Array]) -> Array:
    """What a forward function returned, as read-only floats, unless it is a mask or an index."""
    if type(y) is np.float64:
        return y
    if type(y) is np.ndarray and y.dtype in (FLOAT64, FLOAT32):
        return read_only(y)
    if isinstance(y, tuple):
        raise TypeError(f"{op.name}: an op has one output. Make an op for each, or np.stack them.")
    y, floats = as_numbers(y, op.name), [x.dtype for x in inputs if x.dtype.kind == "f"]
    if y.dtype.kind == "f":
        return read_only(as_floats(y, op.name))
    return read_only(y.astype(floats[0]) if floats and not isinstance(op, NonDifferentiable) else y)
