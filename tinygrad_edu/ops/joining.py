"""Joining arrays, and splitting them. Each is the other's derivative."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .indexing import along
from .op import Array, Op, Rule, only_numbers, operand, shaped

# Every rule receives all of an op's inputs, so one op over n arrays would take time n**2.
MOST_INPUTS = 32


def _concatenate_rule(i: int) -> Rule:
    def rule(g: Array, y: Array, *parts: Array, axis: int) -> Array:
        start = sum(part.shape[axis] for part in parts[:i])
        return along(g, slice(start, start + parts[i].shape[axis]), axis)

    return rule


def _stack_rule(i: int) -> Rule:
    return lambda g, y, *parts, axis: along(g, i, axis)


concatenated = Op(
    "concatenate", lambda *parts, axis: np.concatenate(parts, axis), each=_concatenate_rule
)
stacked = Op("stack", lambda *parts, axis: np.stack(parts, axis), each=_stack_rule)


def _join(op: Op, parts: list[Array], axis: int) -> Array:
    if len(parts) <= MOST_INPUTS:
        return op(*parts, axis=axis)
    starts = range(0, len(parts), MOST_INPUTS)
    return _join(concatenated, [op(*parts[i : i + MOST_INPUTS], axis=axis) for i in starts], axis)


def _parts(arrays: Iterable[Any]) -> list[Array]:
    """A part may itself be a list that holds Values, as in np.stack([[a, b], [c, d]])."""
    parts = map(only_numbers, arrays)
    return [np.stack(x) if isinstance(x, (list, tuple)) and x else operand(x) for x in parts]


def concatenate(arrays: Iterable[Array], axis: int | None = 0) -> Array:
    if axis is None:
        return _join(concatenated, [np.ravel(x) for x in _parts(arrays)], 0)
    return _join(concatenated, _parts(arrays), axis)


def stack(arrays: Iterable[Array], axis: int = 0) -> Array:
    return _join(stacked, _parts(arrays), axis)


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


def hstack(tup: Iterable[Array]) -> Array:
    parts = [np.atleast_1d(x) for x in _parts(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tup: Iterable[Array]) -> Array:
    return concatenate([np.atleast_2d(x) for x in _parts(tup)], 0)


def dstack(tup: Iterable[Array]) -> Array:
    return concatenate([np.atleast_3d(x) for x in _parts(tup)], 2)


def column_stack(tup: Iterable[Array]) -> Array:
    parts = map(shaped, _parts(tup))
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in parts], 1)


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


def _splitting(function: Callable[..., Any]) -> Callable[..., list[Array]]:
    """For a NumPy function that cuts an axis: let it cut the positions, and slice as it did."""

    def apply(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        positions = np.arange(ary.shape[normalize_axis_index(axis, ary.ndim)])
        runs = function(positions, indices_or_sections)
        cuts = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
        return [along(ary, cut, axis) for cut in cuts]

    return apply


split, array_split = _splitting(np.split), _splitting(np.array_split)


def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0 if ary.ndim == 1 else 1)


def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))
