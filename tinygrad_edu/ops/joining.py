"""Joining arrays, and splitting them. Each is the other's derivative."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .indexing import along
from .op import Array, Op, Rule, shaped

# Every rule receives all of an op's inputs, so one op over n arrays would take time n**2.
MOST_INPUTS = 32


def _concatenate_rule(i: int) -> Rule:
    def rule(g: Array, y: Array, *parts: Array, axis: int) -> Array:
        start = sum(part.shape[axis] for part in parts[:i])
        return along(g, slice(start, start + parts[i].shape[axis]), axis)

    return rule


concatenated = Op(
    "concatenate", lambda *parts, axis: np.concatenate(parts, axis), each=_concatenate_rule
)
stacked = Op(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    each=lambda i: lambda g, y, *parts, axis: along(g, i, axis),
)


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


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


def hstack(tup: Iterable[Array]) -> Array:
    parts = [np.atleast_1d(shaped(x)) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tup: Iterable[Array]) -> Array:
    return concatenate([np.atleast_2d(shaped(x)) for x in tup], 0)


def dstack(tup: Iterable[Array]) -> Array:
    return concatenate([np.atleast_3d(shaped(x)) for x in tup], 2)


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
    positions = np.arange(ary.shape[normalize_axis_index(axis, ary.ndim)])
    runs = function(positions, indices_or_sections)
    cuts = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
    return [along(ary, cut, axis) for cut in cuts]


split, array_split = partial(_split, np.split), partial(_split, np.array_split)
vsplit, dsplit = partial(split, axis=0), partial(split, axis=2)


def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0 if ary.ndim == 1 else 1)


def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))
