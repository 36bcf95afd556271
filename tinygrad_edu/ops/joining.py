"""Joining arrays and splitting them, and the functions that only move entries into a new array."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import trees
from .conversion import shaped
from .indexing import along, getitem
from .op import Array, Op, Rule, no_rule, numbers_of
from .patches import positions, scatter

# Every rule receives all of an op's inputs, so one op over n arrays would take time n**2.
MOST_INPUTS = 32


def _concatenate_rule(i: int) -> Rule:
    def rule(g: Array, y: Array, *parts: Array, axis: int) -> Array:
        start = sum(part.shape[axis] for part in parts[:i])
        return along(g, slice(start, start + parts[i].shape[axis]), axis)

    return rule


def _stack_rule(i: int) -> Rule:
    return lambda g, y, *parts, axis: along(g, i, axis)


concatenated = Op("concatenate", lambda *xs, axis: np.concatenate(xs, axis), each=_concatenate_rule)
stacked = Op("stack", lambda *xs, axis: np.stack(xs, axis), each=_stack_rule)


def _join(op: Op, parts: list[Array], axis: int) -> Array:
    if len(parts) <= MOST_INPUTS:
        return op(*parts, axis=axis)
    starts = range(0, len(parts), MOST_INPUTS)
    return _join(concatenated, [op(*parts[i : i + MOST_INPUTS], axis=axis) for i in starts], axis)


def concatenate(arrays: Iterable[Array], axis: int | None = 0) -> Array:
    parts = [shaped(x).ravel() if axis is None else shaped(x) for x in arrays]
    return _join(concatenated, parts, axis or 0)


def stack(arrays: Iterable[Array], axis: int = 0) -> Array:
    return _join(stacked, [shaped(x) for x in arrays], axis)


def hstack(tup: Iterable[Array]) -> Array:
    parts = [np.atleast_1d(shaped(x)) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def column_stack(tup: Iterable[Array]) -> Array:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(shaped, tup)], 1)


def _blocks(arrays: Any) -> tuple[Array, int]:
    """The joined array, and how deep the lists were nested. The innermost join the last axis."""
    if not isinstance(arrays, list):
        return shaped(arrays), 0
    parts, (depth, *depths) = zip(*map(_blocks, arrays))
    if any(other != depth for other in depths):
        raise ValueError("block: the lists differ in depth. Write [[a, b], [c]], not [[a, b], c].")
    ndim = max(depth + 1, *(x.ndim for x in parts))
    parts = tuple(x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in parts)
    return concatenate(parts, -depth - 1), depth + 1


def block(arrays: Any) -> Array:
    return _blocks(arrays)[0]


def _split(function: Any, ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Let NumPy's `function` cut the positions along the axis, and slice where it did."""
    length = ary.shape[normalize_axis_index(axis, ary.ndim)]
    runs = function(np.arange(length), numbers_of(indices_or_sections))
    return [along(ary, slice(run[0], run[-1] + 1) if len(run) else slice(0), axis) for run in runs]


split, array_split = partial(_split, np.split), partial(_split, np.array_split)


def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0 if ary.ndim == 1 else 1)


def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))


def rearranged(move: Callable[..., Array], arrays: Any, *args: Any, **options: Any) -> Array:
    """`move(arrays, ...)`, for a NumPy function that only moves entries.

    np.repeat([0, 1], [2, 1]) is [0, 0, 1], which says where each entry of np.repeat(v, [2, 1])
    comes from. So `move` is run on the entries' positions, and its result is used as an index.
    """
    parts = [shaped(x) for x in trees.leaves(arrays)]
    starts = np.cumsum([0] + [x.size for x in parts])
    places = trees.rebuild(arrays, [start + positions(x.shape) for start, x in zip(starts, parts)])
    entries = concatenate(parts, axis=None)
    return getitem(entries, move(places, *map(numbers_of, args), **options))


def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    return rearranged(np.repeat, a, repeats, axis)


def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, i in np.broadcast(shift, axis):
        cut = -int(steps) % max(a.shape[i], 1)
        a = concatenate([along(a, slice(cut, None), i), along(a, slice(cut), i)], int(i))
    return a


def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    pair = [shaped(arr), shaped(values).astype(shaped(arr).dtype)]
    return rearranged(lambda places: np.insert(places[0], numbers_of(obj), places[1], axis), pair)


def pad(array: Array, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Array:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return rearranged(np.pad, array, pad_width, mode)
    if mode != "constant":
        raise no_rule(f"np.pad with mode={mode!r}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad: pad_width is {pad_width}. Write whole numbers: (before, after).")
    if widths.min(initial=0) < 0:
        raise ValueError(f"pad: pad_width is {pad_width}. To remove entries, slice the array.")
    margins = list(zip(array.shape, widths.tolist()))
    inside = tuple(slice(before, before + n) for n, (before, _) in margins)
    padded = scatter(array, at=[inside], shape=tuple(n + sum(width) for n, width in margins))
    if np.asarray(constant_values).any():
        blank = np.zeros(array.shape, array.dtype)
        return padded + np.pad(blank, widths, constant_values=constant_values)
    return padded


def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    rows, axis = np.moveaxis(arr, axis, -1), axis % arr.ndim
    y = np.stack([func1d(rows[i], *args, **options) for i in np.ndindex(rows.shape[:-1])])
    new = y.ndim - 1  # the axes of each result take the place of the one that was used up
    y = y.reshape(rows.shape[:-1] + y.shape[1:])
    return np.moveaxis(y, range(y.ndim - new, y.ndim), range(axis, axis + new))
