"""`x[index] = values`, as a function that returns the new array and leaves `x` as it is."""

import math
from typing import Any

import numpy as np

from .op import Array, NonDifferentiable, Op, Shape
from .patches import Index, may_repeat, with_arrays, without_arrays
from .shape import sum_to


def put(x: Array, index: Index, values: Array) -> Array:
    at, arrays = without_arrays(index)
    return overwritten(x, values, *arrays, at=at)


def _put(x: Array, values: Array, *arrays: Array, at: Index) -> Array:
    y = np.array(x)
    y[with_arrays(at, arrays)] = values
    return y


def last_writes(*arrays: Array, at: Index, shape: Shape) -> Array:
    """Which of the written entries stay: `x[[0, 2, 0]] = a, b, c` keeps b and c."""
    writer, index = np.empty(shape, int), with_arrays(at, arrays)
    written = writer[index].shape
    writer[index] = turns = np.arange(math.prod(written)).reshape(written)
    return writer[index] == turns


_last_writes = NonDifferentiable(last_writes)


def _old_rule(g: Array, y: Array, x: Array, values: Array, *arrays: Array, at: Index) -> Array:
    return overwritten(g, 0, *arrays, at=at)  # an entry that was overwritten has no effect


def _new_rule(g: Array, y: Array, x: Array, values: Array, *arrays: Any, at: Index) -> Array:
    share = g[index := with_arrays(at, arrays)]
    if may_repeat(index):
        share = np.where(_last_writes(*arrays, at=at, shape=x.shape), share, 0)
    return sum_to(share, values.shape)


overwritten: Op = Op("put", _put, each=lambda i: (_old_rule, _new_rule, None)[min(i, 2)])
