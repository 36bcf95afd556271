"""Averages and spreads. They are written in terms of the reductions, so they need no rules."""

from functools import partial
from typing import Any

import numpy as np

from . import reductions
from .conversion import shaped
from .op import Array, Op, operand
from .reductions import Axis, aligned, axes_of, count, in_dtype, merge_axes
from .shape import detach


def _count_where(a: Array, axis: Axis, keepdims: bool, where: Any) -> Array:
    """How many entries `where` leaves for each entry of the result."""
    return np.broadcast_to(where, a.shape).astype(a.dtype).sum(axis=axis, keepdims=keepdims)


def mean(
    a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    a = in_dtype(a, dtype)
    if where is True:
        return reductions.averaged(a, axis=axis, keepdims=keepdims)
    return np.sum(a, axis, keepdims=keepdims, where=where) / _count_where(a, axis, keepdims, where)


def _spread(
    root: bool,
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    correction: float = 0,  # the same as ddof
    keepdims: bool = False,
    where: Any = True,
) -> Array:
    a, ddof = in_dtype(a, dtype), float(ddof or correction)
    deviations = a - mean(a, axis, keepdims=True, where=where)
    if where is True:
        freedom = a.dtype.type(max(count(a, axis) - ddof, 0))
    else:
        deviations = np.where(where, deviations, 0)
        freedom = np.maximum(_count_where(a, axis, keepdims, where) - ddof, 0)
    if root:  # if all entries are equal, sqrt(var) would have the gradient NaN. A norm has 0.
        return reductions.length(deviations, axis=axis, keepdims=keepdims) / np.sqrt(freedom)
    return reductions.sum(deviations**2, axis, keepdims=keepdims) / freedom


def _skip_nans(f: Any, a: Array, axis: Axis = None, *, where: Any = True, **how: Any) -> Array:
    return f(a, axis, where=~np.isnan(a) & where, **how)


var, std = partial(_spread, False), partial(_spread, True)
nansum, nanprod = partial(_skip_nans, reductions.sum), partial(_skip_nans, reductions.prod)
nanmean, nanvar, nanstd = (partial(_skip_nans, f) for f in (mean, var, std))


def nanmax(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    y = np.max(a, axis, keepdims=keepdims, where=~np.isnan(a), initial=-np.inf)
    return np.where(np.isnan(a).all(axis=axis, keepdims=keepdims), np.nan, y)


def average(a: Array, axis: Axis = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = shaped(a), shaped(weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if weights.shape != tuple(a.shape[i] for i in axes):
            shapes = f"the array has shape {a.shape} and the weights {weights.shape}"
            raise TypeError(f"average: {shapes}. Name the axis that the weights lie along.")
        others = [i for i in range(a.ndim) if i not in axes]
        weights = np.expand_dims(weights.transpose(np.argsort(axes).tolist()), others)
    weights = weights.astype(np.result_type(a, weights))
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def median(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    rows, size = merge_axes(a, axis), count(a, axis)
    y = reductions.ranked(rows, rank=size // 2) if size else rows.mean(-1)
    if size and size % 2 == 0:
        y = (reductions.ranked(rows, rank=size // 2 - 1) + y) / 2
    return aligned(y, a, axes_of(a, axis)) if keepdims else y


def quantile(a: Array, q: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    dtype = np.result_type(shaped(a), operand(q), 1.0)  # a Python float as q keeps float32
    a, q = shaped(a), shaped(q)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("quantile: q must be from 0 to 1, or for a percentile from 0 to 100.")
    ordered = np.moveaxis(np.sort(merge_axes(a, axis)), -1, 0)
    place = q * (len(ordered) - 1)
    below = np.clip(place, 0, max(len(ordered) - 2, 0)).astype(int)
    low, high = np.take(ordered, below, 0), np.take(ordered, below + 1, 0, mode="clip")
    fraction = (place - below).astype(dtype).reshape(q.shape + (1,) * (ordered.ndim - 1))
    y = np.where(np.isnan(ordered[-1]), ordered[-1], low + fraction * (high - low))
    kept = [1 if i in axes_of(a, axis) else size for i, size in enumerate(a.shape)]
    return y.reshape(*q.shape, *kept) if keepdims else y


def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
) -> Array:
    parts = [shaped(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("cov: the data has more than 2 axes. Pass a row for each variable.")
    rows = np.vstack([x if rowvar else x.T for x in parts]).astype(np.float64)
    counts, precisions = (np.ones(rows.shape[1]) if w is None else w for w in (fweights, aweights))
    weights = shaped(counts) * shaped(precisions)
    deviations = rows - average(rows, 1, weights, keepdims=True)
    lost = (int(not bias) if ddof is None else ddof) * average(precisions, weights=weights)
    freedom = np.maximum(weights.sum() - lost, 0)
    return np.squeeze(deviations * weights @ deviations.T / freedom)


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    spread = np.sqrt(np.diag(c) if c.ndim else c)
    r = c / spread[..., None] / spread if c.ndim else c / c
    return r + detach(np.clip(r, -1, 1) - r)  # clip the rounding error, but keep the slope


_bincount = Op("bincount", np.bincount, None, lambda g, y, x, weights, minlength: np.take(g, x))


def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    if weights is None:
        return np.bincount(np.asarray(x), minlength=minlength)
    return _bincount(np.asarray(x), weights, minlength=minlength)  # x sets the shape: never traced
