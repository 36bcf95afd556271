"""Cumulative sums and products along an axis, and differences, which undo a cumulative sum."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .indexing import along, flat_if_none, flip
from .op import Array, Op, shaped


def in_dtype(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


def shifted(x: Array, fill: float) -> Array:
    """`x` moved one place up its last axis, with `fill` in the place that it left."""
    return np.concatenate([np.full_like(x[..., :1], fill), x[..., :-1]], axis=-1)


def _recurrence(b: Array, a: Array) -> Array:
    """s[i] = b[i] + a[i] * s[i-1] along the last axis, from s[0] = b[0].

    s[i] follows from s[i-2] by a step of that same form. So the odd entries are a recurrence of
    half the length, and each even entry is one step from an odd one.
    """
    s = np.array(b, np.result_type(a, b))
    if s.shape[-1] > 1:
        even, odd = np.s_[..., :-1:2], np.s_[..., 1::2]
        s[odd] = _recurrence(b[odd] + a[odd] * b[even], a[odd] * a[even])
        s[..., 2::2] += a[..., 2::2] * s[..., 1:-1:2]
    return s


def _reverse_recurrence(g: Array, a: Array) -> Array:
    """s[i] = g[i] + a[i+1] * s[i+1]: backpropagation through a recurrence is one in reverse."""
    return recurrence(g[..., ::-1], shifted(a[..., ::-1], 0))[..., ::-1]


recurrence = Op(
    "recurrence",
    _recurrence,
    lambda g, y, b, a: _reverse_recurrence(g, a),
    lambda g, y, b, a: _reverse_recurrence(g, a) * shifted(y, 0),
)


def _cumprod_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    # y[i] = x[i] * y[i-1] is such a recurrence. This divides by nothing, so zeros do no harm.
    g, y, x = (array.swapaxes(axis, -1) for array in (g, y, x))
    later = _reverse_recurrence(g, x)
    # If that overflowed, the gradient may still be finite. It is unknown, so say NaN and not inf.
    return (np.where(np.isinf(later), np.nan, later) * shifted(y, 1)).swapaxes(axis, -1)


def _product_before(x: Array) -> Array:
    return np.cumprod(shifted(x, 1), axis=-1)


def _product_after(x: Array) -> Array:
    return _product_before(x[..., ::-1])[..., ::-1]


def _product_of_others(x: Array) -> Array:
    """For each entry, the product of the others along the last axis."""
    with np.errstate(all="ignore"):
        total = x.prod(axis=-1, keepdims=True)
        divisible = np.isfinite(total) & (np.abs(total) >= np.finfo(x.dtype).tiny)
        if divisible.all():
            return total / x
        return np.where(divisible, total / x, _product_before(x) * _product_after(x))


def _others_rule(g: Array, y: Array, x: Array) -> Array:
    def from_earlier(g: Array, x: Array) -> Array:
        return shifted(recurrence(g * _product_before(x), x), 0) * _product_after(x)

    return from_earlier(g, x) + from_earlier(g[..., ::-1], x[..., ::-1])[..., ::-1]


product_of_others = Op("product_of_others", _product_of_others, _others_rule)
_cumsum = Op("cumsum", np.cumsum, lambda g, y, x, axis: flip(flip(g, axis).cumsum(axis), axis))
_cumprod = Op("cumprod", np.cumprod, _cumprod_rule)


def _accumulate(op: Op, a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = flat_if_none(in_dtype(a, dtype), axis)
    return op(a, axis=axis)


cumsum, cumprod = partial(_accumulate, _cumsum), partial(_accumulate, _cumprod)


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


def gradient(f: Array, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Any:
    f = shaped(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if len(spacings) != len(axes):
        if len(spacings) > 1 or any(map(np.ndim, spacings)):
            raise TypeError(f"gradient: give one spacing, or one for each of the {len(axes)} axes.")
        spacings = (spacings or (1.0,)) * len(axes)
    if edge_order not in (1, 2) or any(f.shape[i] <= edge_order for i in axes):
        raise ValueError("gradient: edge_order must be 1 or 2, and each axis longer than that.")
    slopes = [
        _slopes(f.swapaxes(i, -1), h, edge_order).swapaxes(i, -1) for i, h in zip(axes, spacings)
    ]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    steps = np.diff(spacing) if np.ndim(spacing) else spacing * np.ones(f.shape[-1] - 1, f.dtype)
    chords = np.diff(f) / steps
    bends = np.diff(chords) / (steps[:-1] + steps[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    inner = chords[..., :-1] + bends * steps[:-1]
    return np.concatenate([first, inner, last], axis=-1).astype(np.result_type(f, 1.0))


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = shaped(y)
    if x is not None and np.ndim(x) == 1:
        y, axis = np.moveaxis(y, axis, -1), -1
    widths = dx if x is None else np.diff(x, axis=axis)
    return (widths * (along(y, slice(1, None), axis) + along(y, slice(-1), axis)) / 2).sum(axis)
