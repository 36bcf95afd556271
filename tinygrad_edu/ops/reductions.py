"""Sums, products, extremes and norms along axes. Each rule spreads the gradient back over them."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .indexing import flat_if_none
from .op import Array, Op, Recorder, Selection, Shape
from .undefined import norm_gradient

Axis = int | tuple[int, ...] | None


def axes_of(x: Array, axis: Axis) -> Shape:
    if axis is None or not x.ndim:  # NumPy lets a scalar be summed along axis 0
        return tuple(range(x.ndim))
    if type(axis) is int:  # the same, in a tenth of the time
        return (normalize_axis_index(axis, x.ndim),)
    return normalize_axis_tuple(axis, x.ndim)


def count(x: Array, axis: Axis) -> int:
    """How many entries of `x` go into each entry of its reduction."""
    return x.size if axis is None else math.prod(x.shape[i] for i in axes_of(x, axis))


def aligned(y: Array, x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """`y`, a reduction of `x`, with the axes that it needs to broadcast against `x`."""
    if keepdims or axis is None:
        return y
    axes = axes_of(x, axis)
    return y.reshape([1 if i in axes else size for i, size in enumerate(x.shape)])


def merge_axes(x: Array, axis: Axis) -> Array:
    """`x` with the axes to be reduced merged into one, which comes last."""
    axes = axes_of(x, axis)
    kept = [i for i in range(x.ndim) if i not in axes]
    return x.transpose([*kept, *axes]).reshape([*(x.shape[i] for i in kept), count(x, axis)])


def _sum_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    g = aligned(g, x, axis, keepdims)
    if isinstance(g, Recorder) or x.size > 4096:
        return np.broadcast_to(g, x.shape)
    spread = np.empty(x.shape, g.dtype)  # the same, with a tenth of the overhead
    spread[...] = g
    return spread


def _mean_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(g / count(x, axis), y, x, axis, keepdims)


def _extreme_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    winners = ((x == aligned(y, x, axis, keepdims)) | np.isnan(x)).astype(x.dtype)
    return aligned(g, x, axis, keepdims) / winners.sum(axis=axis, keepdims=True) * winners


def _length(x: Array, axis: Axis, keepdims: bool) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        y = np.sqrt((x * x).sum(axis=axis, keepdims=keepdims))
    if ((y > 1e-15) & (y < np.inf)).all():
        return y
    # The squares may have overflowed or vanished. Measure in units of the largest entry.
    unit = np.abs(x).max(axis=axis, keepdims=True, initial=0)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    return np.sqrt(np.square(x / unit).sum(axis=axis, keepdims=keepdims)) * unit.reshape(y.shape)


def _length_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return norm_gradient(aligned(g, x, axis, keepdims), x, aligned(y, x, axis, keepdims))


def _ranked(x: Array, rank: int) -> Array:
    """The entry that sorting the last axis would put at `rank`."""
    return np.where(np.isnan(x).any(axis=-1), np.nan, np.partition(np.asarray(x), rank)[..., rank])


def shifted(x: Array, fill: float) -> Array:
    """[a, b, c] as [fill, a, b], along the last axis."""
    return np.concatenate([np.full_like(x[..., :1], fill), x[..., :-1]], axis=-1)


def _recurrence(b: Array, a: Array) -> Array:
    """s[i] = b[i] + a[i] * s[i-1] along the last axis, from s[0] = b[0], with no loop over i.

    s[i] follows from s[i-2] by a step of that same form. So the odd entries are a recurrence of
    half the length, and each even entry is one step from an odd one.
    """
    s = np.array(b, np.result_type(a, b))
    if s.shape[-1] > 1:
        even, odd = np.s_[..., :-1:2], np.s_[..., 1::2]
        s[odd] = _recurrence(b[odd] + a[odd] * b[even], a[odd] * a[even])
        s[..., 2::2] += a[..., 2::2] * s[..., 1:-1:2]
    return s


def _recurrence_rule(g: Array, y: Array, b: Array, a: Array) -> Array:
    # The gradient is s[i] = g[i] + a[i+1] * s[i+1], which is a recurrence from the other end.
    return recurrence(g[..., ::-1], shifted(a[..., ::-1], 0))[..., ::-1]


def _cumsum_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    return np.flip(np.flip(g, axis).cumsum(axis), axis)


def _cumprod_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    # y[i] = x[i] * y[i-1] is such a recurrence. This divides by nothing, so zeros do no harm.
    g, y, x = (array.swapaxes(axis, -1) for array in (g, y, x))
    later = _recurrence_rule(g, y, 0, x)
    # If that overflowed, the gradient may still be finite. It is unknown, so say NaN and not inf.
    return (np.where(np.isinf(later), np.nan, later) * shifted(y, 1)).swapaxes(axis, -1)


def _before_and_after(x: Array) -> tuple[Array, Array]:
    """For each entry of the last axis, the product of those before it, and of those after it."""
    return shifted(x, 1).cumprod(-1), shifted(x[..., ::-1], 1).cumprod(-1)[..., ::-1]


def _product_of_others(x: Array) -> Array:
    with np.errstate(all="ignore"):
        total = x.prod(axis=-1, keepdims=True)
        divisible = np.isfinite(total) & (np.abs(total) >= np.finfo(x.dtype).tiny)
        if divisible.all():
            return total / x
        return np.where(divisible, total / x, np.multiply(*_before_and_after(x)))


def _others_rule(g: Array, y: Array, x: Array) -> Array:
    def from_earlier(g: Array, x: Array) -> Array:
        before, after = _before_and_after(x)
        return shifted(recurrence(g * before, x), 0) * after

    return from_earlier(g, x) + from_earlier(g[..., ::-1], x[..., ::-1])[..., ::-1]


def _prod_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    # The slope at each entry is the product of the others. y / x would fail at a zero.
    rows, axes = merge_axes(x, axis), axes_of(x, axis)
    others = product_of_others(rows).reshape(rows.shape[:-1] + tuple(x.shape[i] for i in axes))
    return aligned(g, x, axis, keepdims) * np.moveaxis(others, range(-len(axes), 0), axes)


summed = Op("sum", lambda x, **how: x.sum(**how), _sum_rule)
averaged = Op("mean", lambda x, **how: x.mean(**how), _mean_rule)
greatest = Selection("max", lambda x, **how: x.max(**how), _extreme_rule)
least = Selection("min", lambda x, **how: x.min(**how), _extreme_rule)
ranked = Selection("ranked", _ranked, lambda g, y, x, rank: _extreme_rule(g, y, x, -1, False))
length = Op("norm", _length, _length_rule)
_prod = Op("prod", np.prod, _prod_rule)
product_of_others = Op("product_of_others", _product_of_others, _others_rule)
recurrence = Op(
    "recurrence",
    _recurrence,
    _recurrence_rule,
    lambda g, y, b, a: _recurrence_rule(g, y, b, a) * shifted(y, 0),
)
_cumsum = Op("cumsum", np.cumsum, _cumsum_rule)
_cumprod = Op("cumprod", np.cumprod, _cumprod_rule)


def in_dtype(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


def _reduce(
    op: Op,
    combine: np.ufunc,  # takes in `initial`
    neutral: float,  # stands in for an entry that `where` leaves out
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    a = in_dtype(a, dtype)
    if where is not True:
        a = np.where(np.broadcast_to(where, a.shape), a, neutral)
    if initial is None:
        return op(a, axis=axis, keepdims=keepdims)
    if not a.size:  # an empty array has no max, but its sum is zeros of the right shape
        return summed(a, axis=axis, keepdims=keepdims) + initial
    return combine(op(a, axis=axis, keepdims=keepdims), initial)


def _accumulate(op: Op, a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = flat_if_none(in_dtype(a, dtype), axis)
    return op(a, axis=axis)


sum = partial(_reduce, summed, np.add, 0)
prod = partial(_reduce, _prod, np.multiply, 1)
max = amax = partial(_reduce, greatest, np.maximum, -np.inf)
min = amin = partial(_reduce, least, np.minimum, np.inf)
cumsum, cumprod = partial(_accumulate, _cumsum), partial(_accumulate, _cumprod)
