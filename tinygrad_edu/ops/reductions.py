"""Ops that combine the entries along some axes. Each rule spreads the gradient back over them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .elementwise import direction
from .indexing import along, flat_if_none
from .op import Array, Op, Selection, Shape, shaped

Axis = int | tuple[int, ...] | None


def axes_of(x: Array, axis: Axis) -> Shape:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def count(x: Array, axis: Axis) -> int:
    """How many entries of `x` go into each entry of its reduction."""
    return x.size if axis is None else math.prod(x.shape[i] for i in axes_of(x, axis))


def aligned(y: Array, x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """`y`, a reduction of `x`, with the axes that it needs to broadcast against `x`."""
    if keepdims or axis is None:
        return y
    axes = axes_of(x, axis)
    return y.reshape([1 if i in axes else size for i, size in enumerate(x.shape)])


def _sum_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return np.broadcast_to(aligned(g, x, axis, keepdims), x.shape)


def _mean_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(g / count(x, axis), y, x, axis, keepdims)


def _extreme_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    winners = ((x == aligned(y, x, axis, keepdims)) | np.isnan(x)).astype(x.dtype)
    return aligned(g, x, axis, keepdims) / winners.sum(axis=axis, keepdims=True) * winners


def _shifted(x: Array, steps: int, fill: float) -> Array:
    """`x` moved `steps` places up its last axis, with `fill` in the places that it left."""
    filler = np.full_like(x[..., :steps], fill)
    return np.concatenate([filler, x[..., :-steps]], axis=-1)


def _prod_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    # The product of the entries before each one and after it: y / x would fail at a zero.
    axes = axes_of(x, axis)
    last = range(x.ndim - len(axes), x.ndim)
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: last.start], count(x, axis))
    before = np.cumprod(_shifted(rows, 1, 1), axis=-1)
    after = np.cumprod(_shifted(rows[..., ::-1], 1, 1), axis=-1)[..., ::-1]
    others = np.moveaxis((before * after).reshape(moved.shape), last, axes)
    return aligned(g, x, axis, keepdims) * others


def _cumsum_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    return np.flip(np.cumsum(np.flip(g, axis), axis), axis)


def _cumprod_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    # dx[i] = y[i-1] * s[i], where s[i] = g[i] + x[i+1] * s[i+1]. Solving that recurrence by
    # doubling its reach takes log(n) steps and divides by nothing, so zeros do no harm.
    g, y, x = (np.moveaxis(array, axis, -1) for array in (g, y, x))
    s, factor, reach = g[..., ::-1], _shifted(x[..., ::-1], 1, 0), 1
    while reach < x.shape[-1]:
        s, factor = s + factor * _shifted(s, reach, 0), factor * _shifted(factor, reach, 0)
        reach *= 2
    return np.moveaxis(_shifted(y, 1, 1) * s[..., ::-1], -1, axis)


def _length(x: Array, axis: Axis, keepdims: bool) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        y = np.sqrt((x * x).sum(axis=axis, keepdims=keepdims))
    if np.all((y > 1e-15) & (y < np.inf)):
        return y
    # The squares may have overflowed or vanished. Measure in units of the largest entry.
    unit = np.abs(x).max(axis=axis, keepdims=True, initial=0)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    return np.sqrt(np.square(x / unit).sum(axis=axis, keepdims=keepdims)) * unit.reshape(y.shape)


def _length_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return aligned(g, x, axis, keepdims) * direction(x, aligned(y, x, axis, keepdims))


summed = Op("sum", np.sum, _sum_rule)
averaged = Op("mean", np.mean, _mean_rule)
greatest = Selection("max", np.max, _extreme_rule)
least = Selection("min", np.min, _extreme_rule)
_prod = Op("prod", np.prod, _prod_rule)
_cumsum = Op("cumsum", np.cumsum, _cumsum_rule)
_cumprod = Op("cumprod", np.cumprod, _cumprod_rule)
length = Op("norm", _length, _length_rule)


def _as(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


def _reducing(op: Op) -> Callable[..., Array]:
    def apply(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
        return op(_as(a, dtype), axis=axis, keepdims=keepdims)

    return apply


def _accumulating(op: Op) -> Callable[..., Array]:
    def apply(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
        a, axis = flat_if_none(_as(a, dtype), axis)
        return op(a, axis=axis)

    return apply


sum, mean, prod, max, min = map(_reducing, (summed, averaged, _prod, greatest, least))
cumsum, cumprod = map(_accumulating, (_cumsum, _cumprod))
amax, amin = max, min


def _deviations(a: Array, axis: Axis, dtype: Any, ddof: float) -> tuple[Array, float]:
    a = _as(a, dtype)
    return a - mean(a, axis, keepdims=True), float(np.maximum(count(a, axis) - ddof, 0))


def var(
    a: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    deviations, freedom = _deviations(a, axis, dtype, ddof)
    return sum(deviations**2, axis, keepdims=keepdims) / freedom


def std(
    a: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    # A length, not the root of the variance, so that equal numbers have gradient 0.
    deviations, freedom = _deviations(a, axis, dtype, ddof)
    return length(deviations, axis=axis, keepdims=keepdims) / math.sqrt(freedom)


def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order n is {n}. Write a count of 0 or more.")
    if n and (prepend is not None or append is not None):
        end = list(np.shape(a))
        end[axis] = 1
        parts = [shaped(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, end) for x in parts], axis)
    for _ in range(n):
        a = along(a, slice(1, None), axis) - along(a, slice(-1), axis)
    return a
