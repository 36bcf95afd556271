"""Each op in terms of a few primitives: a view, a formula, a reduction, a product.

There is no derivative here. By now the rules have run on Values, and are ops like any other.
A *lowering* takes (plan, y, *inputs, **options) and adds steps to the plan. It returns a Tensor
with the shape and dtype of `y`, the result that the op had when it was traced. If it raises
NotImplementedError, NumPy runs the op.
"""

import operator
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from ...engine import Node
from ...ops import elementwise, indexing, joining, patches, reductions, shape
from ...ops.op import Array, Op, is_ours
from . import elementary
from .ir import BOOL, FLOAT64, INT64, TYPES
from .loops import Tensor, broadcast, constant, empty
from .products import matmul
from .schedule import Call, Schedule

FEW_ENTRIES = 512  # up to here, calling C's `log` on each entry is quicker than calling NumPy


def lowering_of(op: Op) -> Any:
    return LOWERINGS.get(op.forward) or (CHECKS.get(op.name) if is_ours(op.forward) else None)


def lower_node(plan: Schedule, node: Node, inputs: list[Tensor]) -> Tensor:
    """Add the steps for one Node. What has no lowering is left to NumPy."""
    y, op, options = node.y, node.op, node.options
    if op is None:
        return constant(y)
    if lowering_of(op) and all(x.dtype in TYPES for x in (y, *inputs)):
        with suppress(NotImplementedError):
            return lowering_of(op)(plan, y, *inputs, **options)

    def call(*arrays: Array) -> None:
        *given, out = arrays
        if not is_ours(op.forward):  # a user's op may keep its inputs, and we reuse this memory
            given = [x.copy() for x in given]
        result = op.forward(*[x[()] for x in given], **options)  # x[()] turns 0-d into a scalar
        if np.shape(result) != out.shape:
            raise ValueError(f"native: the shape that {op.name!r} gives depends on the numbers.")
        out[...] = result

    out = empty(y.shape, y.dtype)
    plan.steps.append(Call(inputs, [out], in_numpy=call))
    return out


def _formula(f: Any, kinds: str, plan: Schedule, y: Array, *xs: Tensor, **options: Any) -> Tensor:
    """The lowering of an elementwise `f`, for these `kinds` of dtype: "fi" is floats and ints."""
    dtype = np.result_type(*(x.dtype for x in xs)) if y.dtype == BOOL else y.dtype
    is_slow = y.size > FEW_ENTRIES and f in elementary.ONE_AT_A_TIME.values()
    if options or dtype.kind not in kinds or is_slow:
        raise NotImplementedError
    return plan.map(lambda *vectors: f(*(x.astype(dtype) for x in vectors)), y.dtype, *xs)


def _where(plan: Schedule, y: Array, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    a, b = _cast(plan, y, a), _cast(plan, y, b)
    return plan.map(lambda c, a, b: c.astype(BOOL).where(a, b), y.dtype, condition, a, b)


def _cast(plan: Schedule, y: Array, x: Tensor, dtype: Any = None) -> Tensor:
    if x.dtype.kind == "f" and y.dtype.kind in "iu":
        raise NotImplementedError
    return x if x.dtype == y.dtype else plan.map(lambda x: x, y.dtype, x)


def _fixed_power(plan: Schedule, y: Array, x: Tensor, n: float) -> Tensor:
    if n in range(1, 7):
        return _formula(lambda v: reduce(operator.mul, [v] * int(n)), "f", plan, y, x)
    if n == -1 or (n == 0.5 and x.shape):  # NumPy takes the same short cuts
        return LOWERINGS[np.reciprocal if n == -1 else np.sqrt](plan, y, x)
    return LOWERINGS[operator.pow](plan, y, x, constant(y.dtype.type(n)))


def _reduce(
    how: Any, plan: Schedule, y: Array, x: Tensor, axis: Any = None, keepdims: bool = False
) -> Tensor:
    combine, neutral = how
    if y.dtype.kind != "f" and (combine is not operator.add or y.dtype != INT64):
        raise NotImplementedError
    # A long sum of float32 numbers drifts, so it is added up in float64.
    dtype = FLOAT64 if combine is operator.add and y.dtype.kind == "f" else y.dtype
    total = plan.reduce(x, reductions.axes_of(x, axis), dtype, combine, neutral)
    return _cast(plan, y, _reshape(plan, y, total))


_sum = partial(_reduce, (operator.add, 0))
_multiply = partial(_formula, operator.mul, "fiub")


def _mean(plan: Schedule, y: Array, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    count = reductions.count(x, axis)
    return plan.map(lambda total: total / count, y.dtype, _sum(plan, y, x, axis))


def _product(plan: Schedule, y: Array, a: Tensor, b: Tensor) -> Tensor:
    if y.dtype.kind != "f":
        raise NotImplementedError
    a, b = _cast(plan, y, a), _cast(plan, y, b)
    a = a[None] if a.ndim == 1 else a
    b = b[:, None] if b.ndim == 1 else b
    return _reshape(plan, y, matmul(plan, a, b))


def _reshape(plan: Schedule, y: Array, x: Tensor, shape: Any = None) -> Tensor:
    if x.shape == y.shape:
        return x
    is_view = np.may_share_memory(x.reshape(y.shape), x)  # or else NumPy had to copy
    return (x if is_view else plan.copy(x)).reshape(y.shape)


def _join(plan: Schedule, y: Array, *parts: Tensor, axis: int) -> Tensor:
    """Concatenate; or stack, which is the same once each part has the new axis."""
    whole = empty(y.shape, y.dtype)
    pieces: list[Any] = [x if x.ndim == y.ndim else np.expand_dims(x, axis) for x in parts]
    ends = np.cumsum([x.shape[axis] for x in pieces])
    places: list[Any] = np.split(whole, ends, axis)
    for place, x in zip(places, pieces):
        plan.assign(place, x)
    return whole


def _gather(plan: Schedule, y: Array, x: Tensor, *arrays: Tensor, at: Any) -> Tensor:
    view = _indexed(plan, x, patches.with_arrays(at, arrays))
    # Index arrays make a slow loop. Taking a view of its result keeps later formulas out of it.
    return plan.copy(view)[...] if arrays else view


def _scatter(plan: Schedule, y: Array, *inputs: Tensor, at: Any, shape: Any) -> Tensor:
    """Zeros, with each piece added at its index."""
    total, arrays = plan.full(y.shape, 0, y.dtype), iter(inputs[len(at) :])
    for piece, index in zip(inputs, at):
        plan.assign(_indexed(plan, total, patches.with_arrays(index, arrays)), piece, operator.add)
    return total


def _indexed(plan: Schedule, x: Tensor, at: Any) -> Tensor:
    """`table[ids]` is a view of row 0, plus an offset for each entry to the row that it wants."""
    arrays = [part for part in at if isinstance(part, Tensor)]
    slices = at[len(arrays) :]
    is_unusual = any(isinstance(part, Tensor | bool | np.bool) for part in slices)  # as x[:, ids]
    if is_unusual or not x.size or any(ids.dtype == BOOL for ids in arrays):
        raise NotImplementedError
    ending = () if ... in slices else (...,)  # so that NumPy gives a view even of one entry
    view = x[(0,) * len(arrays) + slices + ending]
    if not arrays:
        return view
    along_axes = [_byte_offsets(plan, *axis) for axis in zip(arrays, x.shape, x.strides)]
    offsets = reduce(partial(plan.map, operator.add, INT64), along_axes)
    new_axes = (None,) * view.ndim
    view = broadcast(view, offsets.shape + view.shape)
    view.index_offsets = broadcast(offsets[(..., *new_axes)], view.shape)
    return view


def _byte_offsets(plan: Schedule, ids: Tensor, size: int, stride: int) -> Tensor:
    """`ids * stride`. A bad index fails the check, and gets the harmless offset 0 meanwhile."""
    ids = plan.map(lambda i: i, INT64, ids)  # a cast
    ids = plan.map(lambda i: (i < 0).where(i + size, i), INT64, ids)
    is_inside = plan.map(lambda i: (i >= 0) & (i < size), BOOL, ids)
    plan.check(lambda inside: inside, is_inside)
    return plan.map(lambda inside, i: inside.where(i * stride, 0), INT64, is_inside, ids)


def _check(
    condition: Any, plan: Schedule, y: Array, x: Tensor, *limits: Tensor, **_: Any
) -> Tensor:
    """For an op that passes its input on, or raises. The error itself comes from the eager call."""
    plan.check(lambda *vectors: condition(*(v.astype(FLOAT64) for v in vectors)), x, *limits)
    return _cast(plan, y, x)


# By an op's forward function.
LOWERINGS: dict[Any, Any] = {
    **{f: partial(_formula, *row) for f, row in elementary.FUNCTIONS.items()},
    **{f: partial(_formula, g, "f") for f, g in elementary.ONE_AT_A_TIME.items()},
    np.where: _where,
    shape.cast.forward: _cast,
    elementwise.fixed_power.forward: _fixed_power,
    reductions.summed.forward: _sum,
    reductions.averaged.forward: _mean,
    reductions.greatest.forward: partial(_reduce, (elementary.maximum, -np.inf)),
    reductions.least.forward: partial(_reduce, (elementary.minimum, np.inf)),
    np.vdot: lambda plan, y, a, b: _sum(plan, y, _multiply(plan, y, a, _reshape(plan, a, b))),
    operator.matmul: _product,
    shape.reshaped.forward: _reshape,
    shape.transposed.forward: lambda plan, y, x, axes: x.transpose(axes),
    np.broadcast_to: lambda plan, y, x, shape: broadcast(x, y.shape),
    joining.concatenated.forward: _join,
    joining.stacked.forward: _join,
    indexing.pick.forward: _gather,
    patches.scattered.forward: _scatter,
    np.copy: lambda plan, y, x, order="K": x,
}
# Ops that check labels and ids. They go by name, since the compiler must not import `nn`.
CHECKS = {
    "checked_indices": partial(_check, lambda x, n: (x >= 0) & (x < n)),
    "check_probabilities": partial(_check, lambda x: ((x < 0) | (x > 1)).equals(0)),
    "without_nan": partial(_check, lambda x: x.equals(x)),
}
