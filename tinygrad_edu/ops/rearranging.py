"""Functions that only move entries about. `insert` asks NumPy's own where each one goes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .op import Array, Op, View, shaped
from .patches import positions, scatter


def _windows_rule(g: Array, y: Array, x: Array, **how: Any) -> Array:
    places = _windows(positions(x.shape), **how)
    return scatter(g, at=[(places,)], shape=(x.size,)).reshape(x.shape)


_windows: Op = View("sliding_window_view", np.lib.stride_tricks.sliding_window_view, _windows_rule)


def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    return _windows(x, window_shape=window_shape, axis=axis)


def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    for _ in range(k % 4):
        m = np.flip(m, axes[1]).swapaxes(*axes)
    return m[...]


def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    # As in moveaxis, the new shape of an empty array of shape (0, 1, 2, ...) is the order.
    return a.transpose(np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


def diagflat(v: Array, k: int = 0) -> Array:
    return np.diag(np.ravel(v), k)


def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, values = shaped(arr), shaped(values)
    order = np.insert(positions(arr.shape), obj, arr.size + positions(values.shape), axis)
    return np.concatenate([arr, values.astype(arr.dtype)], axis=None)[order]


def apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: Any, **options: Any
) -> Array:
    rows, axis = np.moveaxis(arr, axis, -1), axis % arr.ndim
    y = np.stack([func1d(rows[i], *args, **options) for i in np.ndindex(rows.shape[:-1])])
    new = y.ndim - 1  # the axes of each result take the place of the one that was used up
    y = y.reshape(rows.shape[:-1] + y.shape[1:])
    return np.moveaxis(y, range(y.ndim - new, y.ndim), range(axis, axis + new))
