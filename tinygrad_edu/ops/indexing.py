"""Indexing picks entries out of an array; its derivative adds them back into an array of zeros."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .op import Array, Op, Recorder, Rule, Shape, no_rule, shaped

Index = tuple[Any, ...]


@dataclass(slots=True)
class Patches:
    """A gradient that is zero outside some indices, kept as pieces until the sum is complete.

    An array of zeros for each piece would make the backward pass of `for row in v` quadratic.
    """

    shape: Shape
    pieces: list[Array]
    indices: list[Index]
    rest: Array = None  # the sum of the ordinary gradients that were added to this one

    __array_ufunc__ = None  # so that `array + patches` comes here

    def __add__(self, other: Array) -> Patches:
        if isinstance(other, Patches):
            self.pieces += other.pieces
            self.indices += other.indices
        else:
            self.rest = other if self.rest is None else self.rest + other
        return self

    __radd__ = __add__

    def dense(self) -> Array:
        total, size = self.rest, len(self.pieces)
        # Every rule of an op receives all of its inputs, so a recorded op must not have too many.
        if size > 256 and any(isinstance(x, Recorder) for x in self.pieces):
            size = 256
        for i in range(0, len(self.pieces), size):
            pieces, indices = self.pieces[i : i + size], self.indices[i : i + size]
            part = scatter(*pieces, at=indices, shape=self.shape)
            total = part if total is None else total + part
        return total


def _scatter(*pieces: Array, at: Sequence[Index], shape: Shape) -> Array:
    total = np.zeros(shape, pieces[0].dtype)
    for piece, index in zip(pieces, at):
        if np.ndarray not in map(type, index) or _is_masks_only(index):
            total[index] += piece
        elif piece.size < total.size:
            _add_at(total, index, piece)
        else:  # bincount is quicker, which pays for finding the positions, and it sums in float64
            positions = np.arange(total.size).reshape(shape)[index]
            total += np.bincount(positions.ravel(), piece.ravel(), total.size).reshape(shape)
    return total


def _add_at(total: Array, index: Index, piece: Array) -> None:
    """Unlike `total[index] += piece`, this counts a repeated index each time."""
    if len(index) == 1 and piece.size > 1024:  # rows, as of an embedding: four times as fast flat
        width = math.prod(total.shape[1:])
        places = index[0].astype(np.intp)[..., None] * width + np.arange(width)
        total, index, piece = total.ravel(), (places.ravel(),), piece.ravel()
    np.add.at(total, index, piece)


def _is_masks_only(index: Index) -> bool:
    return all(part.dtype == bool for part in index if isinstance(part, np.ndarray))


def _scatter_rule(i: int) -> Rule:
    return lambda g, y, *pieces, at, shape: g[at[i]]


scatter = Op("scatter", _scatter, each=_scatter_rule)
pick = Op("index", lambda x, at: x[at], lambda g, y, x, at: Patches(x.shape, [g], [at]))


def getitem(x: Array, index: Any) -> Array:
    at = tuple(map(_index_part, index)) if isinstance(index, tuple) else (_index_part(index),)
    return pick(x, at=at)


def _index_part(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, (int, slice, np.generic, Recorder)):
        return part
    array = np.asarray(part)
    return array.astype(int) if array.size == 0 and array.dtype != bool else array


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
        raise ValueError(
            f"take_along_axis: the array has {arr.ndim} axes and the indices {indices.ndim}, but "
            "they must have as many. Add an axis, as in indices[:, None]."
        )
    grid = np.indices(arr.shape, sparse=True)
    return getitem(arr, (*grid[:axis], indices, *grid[axis + 1 :]))


def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_if_none(arr, axis)
    return along(arr, np.delete(np.arange(arr.shape[axis]), obj), axis)


def flip(m: Array, axis: int | Sequence[int] | None = None) -> Array:
    axes = normalize_axis_tuple(range(m.ndim) if axis is None else axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


def fliplr(m: Array) -> Array:
    return flip(m, 1)


def flipud(m: Array) -> Array:
    return flip(m, 0)


def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return a[(..., *_diagonal_index(a.shape[-2], a.shape[-1], offset))]


def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: the input has {v.ndim} axes, not 1 or 2. Use np.diagonal.")
    if v.ndim == 2:
        return diagonal(v, k)
    size = len(v) + abs(int(k))
    return scatter(v, at=[_diagonal_index(size, size, k)], shape=(size, size))


def _diagonal_index(rows: int, columns: int, offset: int) -> Index:
    offset = operator.index(offset)  # an unsigned one would wrap round
    row = np.arange(max(0, -offset), min(rows, columns - offset))
    return row, row + offset


def pad(array: Array, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise no_rule(f"np.pad with mode={mode!r}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad: pad_width is {pad_width}. Write whole numbers: (before, after).")
    if widths.min(initial=0) < 0:
        raise ValueError(f"pad: pad_width is {pad_width}. To remove entries, slice the array.")
    margins = list(zip(array.shape, widths.tolist()))
    if mode != "constant":  # these modes repeat entries, and padding the positions says which
        return array[np.ix_(*(np.pad(np.arange(n), width, mode) for n, width in margins))]
    inside = tuple(slice(before, before + n) for n, (before, _) in margins)
    padded = scatter(array, at=[inside], shape=tuple(n + sum(width) for n, width in margins))
    if np.asarray(constant_values).any():
        return padded + np.pad(np.zeros_like(array), widths, constant_values=constant_values)
    return padded
