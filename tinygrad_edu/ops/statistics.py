"""Averages and spreads. They are written in terms of the reductions, and need no rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .cumulative import in_dtype
from .op import Array, shaped
from .reductions import Axis, aligned, averaged, axes_of, count, in_rows, length, ranked, sum


def _counted(a: Array, axis: Axis, keepdims: bool, where: Any) -> Array:
    """How many entries `where` leaves for each entry of the result."""
    return np.broadcast_to(where, a.shape).astype(a.dtype).sum(axis=axis, keepdims=keepdims)


def mean(
    a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    a = in_dtype(a, dtype)
    if where is True:
        return averaged(a, axis=axis, keepdims=keepdims)
    return sum(a, axis, keepdims=keepdims, where=where) / _counted(a, axis, keepdims, where)


def _spread(measure: Callable[..., Array]) -> Callable[..., Array]:
    """NumPy's keywords, for a function of the deviations and their degrees of freedom."""

    def apply(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        correction: float = 0,  # the same as ddof
        keepdims: bool = False,
        where: Any = True,
    ) -> Array:
        a, lost = in_dtype(a, dtype), float(ddof or correction)
        deviations = a - mean(a, axis, keepdims=True, where=where)
        if where is True:
            freedom = a.dtype.type(max(count(a, axis) - lost, 0))
        else:
            deviations = np.where(where, deviations, 0)
            freedom = np.maximum(_counted(a, axis, keepdims, where) - lost, 0)
        return measure(deviations, freedom, axis=axis, keepdims=keepdims)

    return apply


var = _spread(lambda deviations, freedom, **axes: sum(deviations**2, **axes) / freedom)
# A length, not the root of the variance, so that equal numbers have gradient 0.
std = _spread(lambda deviations, freedom, **axes: length(deviations, **axes) / np.sqrt(freedom))


def _without_nans(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def apply(a: Array, axis: Axis = None, *, where: Any = True, **options: Any) -> Array:
        return reduce(a, axis, where=~np.isnan(a) & where, **options)

    return apply


nansum, nanmean, nanvar, nanstd = map(_without_nans, (sum, mean, var, std))


def average(a: Array, axis: Axis = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = shaped(a), shaped(weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if weights.shape != tuple(a.shape[i] for i in axes):
            raise TypeError(
                f"average: the array has shape {a.shape} and the weights {weights.shape}. "
                "Give a weight for each entry, or name the axis that they lie along."
            )
        others = [i for i in range(a.ndim) if i not in axes]
        weights = np.expand_dims(weights.transpose(np.argsort(axes).tolist()), others)
    weights = weights.astype(np.result_type(a, weights))
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def ptp(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def median(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    rows, size = in_rows(a, axis), count(a, axis)
    y = ranked(rows, rank=size // 2) if size else rows.mean(-1)
    if size and size % 2 == 0:
        y = (ranked(rows, rank=size // 2 - 1) + y) / 2
    return aligned(y, a, axes_of(a, axis)) if keepdims else y
