"""Indexing picks entries out of an array; its derivative adds them back into an array of zeros."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .conversion import shaped
from .op import Array, Recorder, TraceError, View
from .patches import Index, Patches, Rearrangement, positions, scatter, with_arrays, without_arrays


def _pick_rule(g: Array, y: Array, x: Array, *arrays: Array, at: Index) -> Patches:
    return Patches(x.shape, g.dtype, [g], [with_arrays(at, arrays)], g.size)


pick = Rearrangement("index", lambda x, *arrays, at: x[with_arrays(at, arrays)], _pick_rule)


def getitem(x: Array, index: Any) -> Array:
    at, arrays = without_arrays(as_index(index))
    return pick(x, *arrays, at=at)


def as_index(index: Any) -> Index:
    """An index as a tuple of ints, slices of ints, None, `...` and arrays."""
    return tuple(map(_index_part, index)) if isinstance(index, tuple) else (_index_part(index),)


def _index_part(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:  # a bound may be an array of one number, which could change later
        bounds = part.start, part.stop, part.step
        return slice(*[n if n is None else operator.index(n) for n in bounds])
    if isinstance(part, np.integer):
        return int(part)
    if not isinstance(part, Recorder):
        array = np.asarray(part)
        return array.astype(int) if array.size == 0 and array.dtype != bool else array
    if (kind := part.node.y.dtype.kind) == "f":
        raise TypeError("A Value holds floats, so it cannot be an index. Pass v.astype(int).")
    if kind == "b":  # only a traced Value holds booleans
        raise TraceError(
            "Indexing by a mask cannot be replayed, since its shape depends on the data. "
            "Keep the shape with np.where(mask, v, 0)."
        )
    return part


def along(a: Array, index: Any, axis: int) -> Array:
    """`a[:, ..., :, index]`, with the index at `axis`."""
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (index,)]


def flat_if_none(a: Array, axis: int | None) -> tuple[Array, int]:
    """NumPy's convention that `axis=None` means the flattened array."""
    if axis is None or not a.ndim:
        a, axis = a.ravel(), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = flat_if_none(a, axis)
    indices, count = shaped(_index_part(indices)), a.shape[axis]
    if indices.dtype.kind in "biu" and indices.dtype != int:  # booleans are 0 and 1, not a mask
        indices = indices.astype(int)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode is {mode!r}. Write 'raise', 'wrap' or 'clip'.")
    if mode != "raise":
        indices = indices % count if mode == "wrap" else np.clip(indices, 0, count - 1)
    return along(a, indices, axis)


def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_if_none(shaped(arr), axis)
    if indices.dtype == bool:
        raise IndexError("take_along_axis: the indices are booleans. For a mask, write v[mask].")
    if indices.ndim != arr.ndim:
        raise ValueError(f"take_along_axis: indices need {arr.ndim} axes, as in indices[:, None].")
    grid = np.indices(arr.shape, sparse=True)
    return getitem(arr, (*grid[:axis], indices, *grid[axis + 1 :]))


def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_if_none(arr, axis)
    return along(arr, np.delete(np.arange(arr.shape[axis]), obj), axis)


def flip(m: Array, axis: Any = None) -> Array:
    axes = normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    for _ in range(k % 4):
        m = np.flip(m, axes[1]).swapaxes(*axes)
    return m[...]


def _view_by(function: Any) -> View:
    """The op for a NumPy `function` that returns a view. Run on positions, it gives the index."""

    def rule(g: Array, y: Array, x: Array, **options: Any) -> Array:
        places = function(positions(x.shape), **options)
        return scatter(g, at=[(places,)], shape=(x.size,)).reshape(x.shape)

    return View(function.__name__, function, rule)


_diagonal = _view_by(np.diagonal)
_windows = _view_by(np.lib.stride_tricks.sliding_window_view)


def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return _diagonal(a, offset=offset, axis1=axis1, axis2=axis2)


def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: the input has {v.ndim} axes, not 1 or 2. Use np.diagonal.")
    if v.ndim == 2:
        return diagonal(v, k)
    k, steps = operator.index(k), np.arange(len(v))  # an unsigned k would wrap round
    return scatter(v, at=[(steps + max(-k, 0), steps + max(k, 0))], shape=(len(v) + abs(k),) * 2)


def windows(x: Array, window_shape: Any, axis: Any = None) -> Array:
    return _windows(x, window_shape=window_shape, axis=axis)
