"""Each op in terms of a few primitives: a view, a formula, a reduction, a product, an index.

There is no derivative here. By now the rules have run on Values, and are ops like any other.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...ops import elementwise, indexing, joining, patches, reductions, shape, writing
from . import elementary
from .indexing import gather, put, scatter
from .ir import BOOL, FLOAT64, INT64, Vector
from .products import matmul
from .schedule import NotNative, Schedule
from .tensors import Tensor, constant, empty

# A lowering takes (plan, y, *inputs, **options) and adds steps to the plan. It returns a Tensor
# with the shape and dtype of `y`, the result that the op had when it was traced.
Lowering = Callable[..., Tensor]
FEW = 512  # entries, for which a call of NumPy costs more than calling C on each


def _formula(function: Callable[..., Vector], kinds: str) -> Lowering:
    def lowering(plan: Schedule, y: Any, *inputs: Tensor, **options: Any) -> Tensor:
        dtype = np.result_type(*(x.dtype for x in inputs)) if y.dtype == BOOL else y.dtype
        if options or dtype.kind not in kinds:
            raise NotNative
        return plan.map(lambda *x: function(*(v.astype(dtype) for v in x)), y.dtype, *inputs)

    return lowering


def _if_few(lowering: Lowering) -> Lowering:
    def choose(plan: Schedule, y: Any, *inputs: Tensor) -> Tensor:
        if y.size > FEW:
            raise NotNative
        return lowering(plan, y, *inputs)

    return choose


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
        return _formula(lambda v: reduce(operator.mul, [v] * int(n)), "f")(plan, y, x)
    if n == -1 or n == 0.5 and x.shape:  # as in NumPy
        return LOWERINGS[np.reciprocal if n == -1 else np.sqrt](plan, y, x)
    return LOWERINGS[np.power](plan, y, x, constant(n, y.dtype))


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
    terms = LOWERINGS[np.multiply](plan, y, a, _reshape(plan, a, b))
    return _sum(plan, y, terms)


def product(plan: Schedule, y: Any, a: Tensor, b: Tensor, start: Tensor | None = None) -> Tensor:
    if y.dtype.kind != "f":
        raise NotNative
    a, b = _cast(plan, y, a), _cast(plan, y, b)
    a, b = a[None] if a.layout.ndim == 1 else a, b[:, None] if b.layout.ndim == 1 else b
    return _reshape(plan, y, matmul(plan, a, b, start))


def _reshape(plan: Schedule, y: Any, x: Tensor, shape: Any = None) -> Tensor:
    if x.shape == y.shape:
        return x
    if not np.may_share_memory(x.layout.reshape(y.shape), x.layout):  # no strides can say it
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
    """For an op that passes its input on, or raises. Python raises the error, if there is one."""

    def lowering(plan: Schedule, y: Any, x: Tensor, *limits: Tensor) -> Tensor:
        plan.check(lambda *v: condition(*(each.astype(FLOAT64) for each in v)), x, *limits)
        is_whole_float = x.dtype.kind == "f" and y.dtype == INT64  # as in the label 2.0
        return plan.map(_as_integer, INT64, x) if is_whole_float else _cast(plan, y, x)

    return lowering


def _as_integer(x: Vector) -> Vector:
    return (x.call("fabs") < 1e18).where(x, 0).converted("fptosi", INT64)  # defined even for NaN


_OPERATORS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
}
# By an op's forward function.
LOWERINGS: dict[Any, Lowering] = {
    **{f: _formula(*row) for f, row in elementary.FUNCTIONS.items()},
    **{f: _if_few(_formula(g, "f")) for f, g in elementary.ONE_BY_ONE.items()},
    np.where: _where,
    shape.cast.forward: _cast,
    elementwise.fixed_power.forward: _fixed_power,
    reductions.summed.forward: _sum,
    reductions.averaged.forward: _mean,
    reductions.greatest.forward: _reduction(elementary.maximum, -np.inf),
    reductions.least.forward: _reduction(elementary.minimum, np.inf),
    np.vdot: _vdot,
    operator.matmul: product,
    shape.reshaped.forward: _reshape,
    shape.transposed.forward: lambda plan, y, x, axes: x.view(x.layout.transpose(axes)),
    np.broadcast_to: lambda plan, y, x, shape: x.broadcast_to(y.shape),
    joining.concatenated.forward: _concatenate,
    joining.stacked.forward: _stack,
    indexing.pick.forward: gather,
    patches.scattered.forward: scatter,
    writing.overwritten.forward: put,
    np.copy: lambda plan, y, x, order="K": x,
}
LOWERINGS |= {symbol: LOWERINGS[ufunc] for symbol, ufunc in _OPERATORS.items()}

# The package's own checks of labels and ids, by name, since they live in the layers above.
_below = _checking(lambda x, n: (x >= 0) & (x < n) & x.equals(x.call("floor")))
CHECKS: dict[str, Lowering] = {
    "class_indices": _below,
    "row_numbers": _below,
    "check_probabilities": _checking(lambda x: ((x < 0) | (x > 1)) ^ 1),
    "without_nan": _checking(lambda x: x.equals(x)),
}
