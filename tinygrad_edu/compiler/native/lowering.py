"""Each op in terms of a few primitives: a view, a formula, a reduction, a product, an index.

There is no derivative here. By now the rules have run on Values, and are ops like any other.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from ...engine import Node
from ...ops import elementwise, indexing, joining, patches, reductions, shape
from ...ops.op import Array, Op, is_ours
from . import elementary
from .indexing import gather, scatter
from .ir import BOOL, FLOAT64, TYPES, Vector
from .products import matmul
from .schedule import NotNative, NumPyCall, Schedule
from .tensors import Tensor, constant, empty

# A lowering takes (plan, y, *inputs, **options) and adds steps to the plan. It returns a Tensor
# with the shape and dtype of `y`, the result that the op had when it was traced.
Lowering = Callable[..., Tensor]
FEW = 512  # entries, for which a call of NumPy costs more than calling C on each


def lowering_of(op: Op) -> Lowering | None:
    return LOWERINGS.get(op.forward) or (CHECKS.get(op.name) if is_ours(op.forward) else None)


def lowered(plan: Schedule, node: Node, inputs: list[Tensor]) -> Tensor:
    """Add the steps for one Node. What has no lowering is left to NumPy."""
    if node.op is None:
        return constant(node.y)
    y, name, forward, options = node.y, node.op.name, node.op.forward, node.options
    if (lowering := lowering_of(node.op)) and all(x.dtype in TYPES for x in (y, *inputs)):
        with suppress(NotNative):
            return lowering(plan, y, *inputs, **options)
    # A user's op may keep its inputs, so it gets copies: this memory will be used again.
    is_ufunc, is_users = isinstance(forward, np.ufunc) and not options, not is_ours(forward)

    def call(*arrays: Array) -> None:
        *given, out = arrays
        result = forward(*[x.copy()[()] if is_users else x[()] for x in given], **options)
        if np.shape(result) != out.shape:
            raise ValueError(f"native: the shape that {name!r} gives depends on the numbers.")
        out[...] = result

    # A ufunc, such as np.sin, writes to `out` by itself.
    plan.append(NumPyCall(inputs, out := empty(y.shape, y.dtype), forward if is_ufunc else call))
    return out


def _formula(function: Callable[..., Vector], kinds: str = "f", most: float = np.inf) -> Lowering:
    """For an elementwise `function` of these `kinds` of dtype, up to `most` entries."""

    def lowering(plan: Schedule, y: Any, *inputs: Tensor, **options: Any) -> Tensor:
        dtype = np.result_type(*(x.dtype for x in inputs)) if y.dtype == BOOL else y.dtype
        if options or dtype.kind not in kinds or y.size > most:
            raise NotNative
        return plan.map(lambda *x: function(*(v.astype(dtype) for v in x)), y.dtype, *inputs)

    return lowering


def _where(plan: Schedule, y: Any, *inputs: Tensor) -> Tensor:
    def choose(condition: Vector, a: Vector, b: Vector) -> Vector:
        return condition.astype(BOOL).where(a.astype(y.dtype), b.astype(y.dtype))

    return plan.map(choose, y.dtype, *inputs)


def _cast(plan: Schedule, y: Any, x: Tensor, dtype: Any = None) -> Tensor:
    if x.dtype.kind == "f" and y.dtype.kind in "iu":
        raise NotNative
    return x if x.dtype == y.dtype else plan.map(partial(Vector.astype, dtype=y.dtype), y.dtype, x)


def _fixed_power(plan: Schedule, y: Any, x: Tensor, n: float) -> Tensor:
    if n in range(1, 7):
        return _formula(lambda v: reduce(operator.mul, [v] * int(n)))(plan, y, x)
    if n == -1 or n == 0.5 and x.shape:  # as in NumPy
        return LOWERINGS[np.reciprocal if n == -1 else np.sqrt](plan, y, x)
    return LOWERINGS[operator.pow](plan, y, x, constant(n, y.dtype))


def _reduction(combine: Any, neutral: float, kinds: str = "f") -> Lowering:
    def lowering(
        plan: Schedule, y: Any, x: Tensor, axis: Any = None, keepdims: bool = False
    ) -> Tensor:
        if y.dtype.kind not in kinds:
            raise NotNative
        # A long sum of float32 numbers drifts, so it is added up in float64.
        dtype = FLOAT64 if combine is operator.add and y.dtype.kind == "f" else y.dtype
        total = plan.reduce(x, reductions.axes_of(x.layout, axis), dtype, combine, neutral)
        return _cast(plan, y, _reshape(plan, y, total))

    return lowering


_sum = _reduction(operator.add, 0, "fi")


def _mean(plan: Schedule, y: Any, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    count = reductions.count(x.layout, axis)
    return plan.map(lambda total: total / count, y.dtype, _sum(plan, y, x, axis))


def _vdot(plan: Schedule, y: Any, a: Tensor, b: Tensor) -> Tensor:
    return _sum(plan, y, LOWERINGS[operator.mul](plan, y, a, _reshape(plan, a, b)))


def _product(plan: Schedule, y: Any, a: Tensor, b: Tensor) -> Tensor:
    if y.dtype.kind != "f":
        raise NotNative
    a, b = _cast(plan, y, a), _cast(plan, y, b)
    a, b = a[None] if a.layout.ndim == 1 else a, b[:, None] if b.layout.ndim == 1 else b
    return _reshape(plan, y, matmul(plan, a, b))


def _reshape(plan: Schedule, y: Any, x: Tensor, shape: Any = None) -> Tensor:
    if x.shape == y.shape:
        return x
    if not np.may_share_memory(x.layout.reshape(y.shape), x.layout):  # so NumPy had to copy
        x = plan.copy(x)
    return x.view(x.layout.reshape(y.shape))


def _concatenate(plan: Schedule, y: Any, *parts: Tensor, axis: int) -> Tensor:
    whole = empty(y.shape, y.dtype)
    ends = np.cumsum([part.shape[axis] for part in parts])
    for part, place in zip(parts, np.split(whole.layout, ends, axis)):
        plan.assign(whole.view(place), part)
    return whole


def _stack(plan: Schedule, y: Any, *parts: Tensor, axis: int) -> Tensor:
    whole = empty(y.shape, y.dtype)
    for i, part in enumerate(parts):
        plan.assign(whole.view(np.moveaxis(whole.layout, axis, 0)[i, ...]), part)
    return whole


def _checking(condition: Callable[..., Vector]) -> Lowering:
    """For an op that passes its input on, or raises. The error itself comes from the eager call."""

    def lowering(plan: Schedule, y: Any, x: Tensor, *limits: Tensor, **_: Any) -> Tensor:
        plan.check(lambda *v: condition(*(each.astype(FLOAT64) for each in v)), x, *limits)
        return _cast(plan, y, x)

    return lowering


# By an op's forward function.
LOWERINGS: dict[Any, Lowering] = {
    **{f: _formula(*row) for f, row in elementary.FUNCTIONS.items()},
    **{f: _formula(g, most=FEW) for f, g in elementary.ONE_BY_ONE.items()},
    np.where: _where,
    shape.cast.forward: _cast,
    elementwise.fixed_power.forward: _fixed_power,
    reductions.summed.forward: _sum,
    reductions.averaged.forward: _mean,
    reductions.greatest.forward: _reduction(elementary.maximum, -np.inf),
    reductions.least.forward: _reduction(elementary.minimum, np.inf),
    np.vdot: _vdot,
    operator.matmul: _product,
    shape.reshaped.forward: _reshape,
    shape.transposed.forward: lambda plan, y, x, axes: x.view(x.layout.transpose(axes)),
    np.broadcast_to: lambda plan, y, x, shape: x.broadcast_to(y.shape),
    joining.concatenated.forward: _concatenate,
    joining.stacked.forward: _stack,
    indexing.pick.forward: gather,
    patches.scattered.forward: scatter,
    np.copy: lambda plan, y, x, order="K": x,
}

# The package's own checks of labels and ids, by name, since they live in the layers above.
_in_range = _checking(lambda x, n: (x >= 0) & (x < n))
CHECKS: dict[str, Lowering] = {
    "checked_indices": _in_range,
    "check_probabilities": _checking(lambda x: ((x < 0) | (x > 1)) ^ 1),
    "without_nan": _checking(lambda x: x.equals(x)),
}
