"""`x[index]` and its derivative. Slices make a view; index arrays add a jump to each address."""

import operator
from functools import partial, reduce

import numpy as np

from ...ops.op import Array, Shape
from ...ops.patches import Index, with_arrays
from .ir import INT64, Vector
from .schedule import NotNative, Schedule
from .tensors import Tensor


def gather(plan: Schedule, y: Array, x: Tensor, *arrays: Tensor, at: Index) -> Tensor:
    view = _indexed(plan, x, with_arrays(at, arrays))
    return plan.copy(view) if view.jumps else view


def scatter(plan: Schedule, y: Array, *inputs: Tensor, at: list[Index], shape: Shape) -> Tensor:
    """Zeros, with each piece added at its index."""
    total, arrays = plan.full(y.shape, 0, y.dtype), iter(inputs[len(at) :])
    for piece, index in zip(inputs, at):
        plan.assign(_indexed(plan, total, with_arrays(index, arrays)), piece, operator.add, 0)
    return total


def _indexed(plan: Schedule, x: Tensor, at: Index) -> Tensor:
    """`table[ids]` is a view of row 0, from which each entry jumps to the row that it wants."""
    arrays = [part for part in at if isinstance(part, Tensor)]
    slices = at[len(arrays) :]
    is_unusual = any(isinstance(part, Tensor | bool | np.bool) for part in slices)  # as x[:, ids]
    if is_unusual or not x.layout.size or any(ids.dtype.kind == "b" for ids in arrays):
        raise NotNative
    ending = () if ... in slices else (...,)  # so that NumPy gives a view even of one entry
    first = x[(0,) * len(arrays) + slices + ending]
    if not arrays:
        return first
    along_axes = []
    for ids, size, stride in zip(arrays, x.shape, x.layout.strides):
        plan.check(partial(_is_inside, size=size), ids)
        along_axes.append(plan.map(partial(_jump, size=size, stride=stride), INT64, ids))
    jumps = plan.materialize(reduce(partial(plan.map, operator.add, INT64), along_axes))
    view = first.broadcast_to(jumps.shape + first.shape)
    view.jumps = jumps[(..., *[None] * len(first.shape))].broadcast_to(view.shape)
    return view


def _is_inside(index: Vector, size: int) -> Vector:
    return (index.astype(INT64) >= -size) & (index.astype(INT64) < size)


def _jump(index: Vector, size: int, stride: int) -> Vector:
    """In bytes. A bad index fails the check, and meanwhile goes to entry 0, which is harmless."""
    i = index.astype(INT64)
    return _is_inside(i, size).where((i < 0).where(i + size, i) * stride, 0)
