"""`x[index]` and its derivative. Slices make a view; index arrays add a checked shift to it."""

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
    return plan.copy(view) if view.shift else view


def scatter(plan: Schedule, y: Array, *inputs: Tensor, at: list[Index], shape: Shape) -> Tensor:
    """Zeros, with each piece added at its index."""
    total, arrays = plan.full(y.shape, 0, y.dtype), iter(inputs[len(at) :])
    for piece, index in zip(inputs, at):
        plan.assign(_indexed(plan, total, with_arrays(index, arrays)), piece, operator.add, 0)
    return total


def put(plan: Schedule, y: Array, x: Tensor, values: Tensor, *arrays: Tensor, at: Index) -> Tensor:
    place = _indexed(plan, plan.copy(x), with_arrays(at, arrays))
    if values.dtype != y.dtype or len(values.shape) > len(place.shape):
        raise NotNative
    return plan.assign(place, values).owner


def _indexed(plan: Schedule, x: Tensor, at: Index) -> Tensor:
    arrays = [part for part in at if isinstance(part, Tensor)]
    if any(isinstance(part, bool | np.bool) for part in at) or any(
        part.dtype.kind not in "iu" or not x.layout.size for part in arrays
    ):
        raise NotNative  # a mask, or an empty array, in which no entry is safe to read
    if not any(part is ... for part in at):
        at = (*at, ...)  # so that NumPy gives a view even of one entry
    if not arrays:
        return x[at]

    # Take entry 0 along each axis that an array indexes. The shift then moves on from there.
    hidden = x.layout.ndim - sum(part is not None and part is not ... for part in at)
    axis, kept, shifts, places = 0, 0, [], {}
    for i, part in enumerate(at):
        if isinstance(part, Tensor):
            size, stride = x.shape[axis], x.layout.strides[axis]
            plan.check(partial(_is_inside, size=size), part)
            shifts.append(plan.map(partial(_distance, size=size, stride=stride), INT64, part))
        if part is None or part is ... or isinstance(part, slice):
            kept += hidden if part is ... else 1
        else:
            places[i] = kept
        axis += hidden if part is ... else part is not None
    corner = x.layout[tuple(0 if isinstance(part, Tensor) else part for part in at)]
    shift = plan.ready(reduce(partial(plan.map, operator.add, INT64), shifts))

    # NumPy puts the arrays' axes where they stand if they stand together, and otherwise first.
    first = places[min(places)] if max(places) - min(places) < len(places) else 0
    before, after = corner.shape[:first], corner.shape[first:]
    shape = before + shift.shape + after
    view = x.view(corner.reshape(before + (1,) * len(shift.shape) + after)).broadcast_to(shape)
    view.shift = shift[(..., *[None] * len(after))].broadcast_to(shape)
    return view


def _is_inside(index: Vector, size: int) -> Vector:
    return (index.astype(INT64) >= -size) & (index.astype(INT64) < size)


def _distance(index: Vector, size: int, stride: int) -> Vector:
    """In bytes. A bad index fails the check, and meanwhile reads entry 0, which is harmless."""
    i = index.astype(INT64)
    return _is_inside(i, size).where((i < 0).where(i + size, i) * stride, 0)
