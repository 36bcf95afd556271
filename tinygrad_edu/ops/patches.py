"""Gradients that are zero nearly everywhere, as indexing makes them.

The gradient of `x[i]` is a row in an array of zeros. Making that array for each row would make the
backward pass of `for row in x` quadratic, so the rows are kept as patches until all have come.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .op import Array, Op, Recorder, Rule, Shape, View

Index = tuple[Any, ...]

# An index's arrays are inputs of the op, so that a replay can give it others. The rest of the index
# is an option, in which this mark stands for each array: x[rows, :2] has at=(ARRAY, slice(2)).
ARRAY = "array"
MOST_PIECES = 64  # in one recorded op, since every rule of an op receives all of its inputs


def without_arrays(index: Index) -> tuple[Index, list[Array]]:
    arrays = [part for part in index if isinstance(part, (np.ndarray, Recorder))]
    if arrays:
        index = tuple(ARRAY if isinstance(part, (np.ndarray, Recorder)) else part for part in index)
    return index, arrays


def with_arrays(at: Index, arrays: Any) -> Index:
    """The inverse of `without_arrays`. An iterator of arrays is advanced by as many as are used."""
    if ARRAY not in at:
        return at
    supply = iter(arrays)
    return tuple(next(supply) if part == ARRAY else part for part in at)


def scatter(*pieces: Array, at: Sequence[Index], shape: Shape) -> Array:
    """An array of zeros, with each piece added at its index."""
    indices, arrays = zip(*map(without_arrays, at))
    return scattered(*pieces, *(x for some in arrays for x in some), at=indices, shape=shape)


def _scatter(*inputs: Array, at: Sequence[Index], shape: Shape) -> Array:
    total, arrays = np.zeros(shape, inputs[0].dtype), iter(inputs[len(at) :])
    for piece, marked in zip(inputs, at):
        index = with_arrays(marked, arrays)
        if not may_repeat(index):
            total[index] += piece
        elif piece.size < total.size:
            _add_at(total, index, piece)
        else:  # bincount is quicker, which pays for finding the positions, and it sums in float64
            places = positions(shape)[index]
            total += np.bincount(places.ravel(), piece.ravel(), total.size).reshape(shape)
    return total


def may_repeat(index: Index) -> bool:
    """Whether an index may name one entry twice, which only an array of integers can."""
    return any(np.ndim(part) and part.dtype != bool for part in index if hasattr(part, "dtype"))


def _add_at(total: Array, index: Index, piece: Array) -> None:
    """Unlike `total[index] += piece`, this counts a repeated index each time."""
    if len(index) == 1 and piece.size > 1024:  # rows, as of an embedding: four times as fast flat
        width = math.prod(total.shape[1:])
        places = index[0].astype(np.intp)[..., None] * width + np.arange(width)
        total, index, piece = total.ravel(), (places.ravel(),), piece.ravel()
    np.add.at(total, index, piece)


def _scatter_rule(i: int) -> Rule:
    def rule(g: Array, y: Array, *inputs: Array, at: Sequence[Index], shape: Shape) -> Array:
        start = len(at) + sum(index.count(ARRAY) for index in at[:i])
        return g[with_arrays(at[i], inputs[start:])]

    return rule


scattered = Op("scatter", _scatter, each=_scatter_rule)

_counts: WeakValueDictionary[int, Array] = WeakValueDictionary()


def positions(shape: Shape) -> Array:
    """The array of this shape that counts 0, 1, 2, ... It is made once while anyone holds it."""
    size = math.prod(shape)
    if (count := _counts.get(size)) is None:
        count = _counts[size] = np.arange(size)
    return count.reshape(shape)


def index_of(places: Array, shape: Shape) -> Index:
    """The index of some `positions`: np.unravel_index, in a form that also takes Values."""
    return tuple(places // math.prod(shape[k + 1 :]) % size for k, size in enumerate(shape))


@dataclass(slots=True)
class Patches:
    """A gradient of this `shape` that is zero but for each piece, at its index."""

    shape: Shape
    dtype: Any
    pieces: list[Array]
    indices: list[Index]
    entries: int  # in all the pieces
    rest: Array = None  # the sum of the ordinary gradients that were added to this one
    held: Array = None  # `positions`, so that the next patch finds them made

    __array_ufunc__ = None  # so that `array + patches` comes here

    def __add__(self, other: Array) -> Patches:
        if not isinstance(other, Patches):
            self.rest = other if self.rest is None else self.rest + other
            return self
        self.pieces += other.pieces
        self.indices += other.indices
        self.entries += other.entries
        self.held = other.held if self.held is None else self.held
        if self.entries > 2 * math.prod(self.shape) + 4096:  # they overlap, as those of x[:i] do
            self.rest, self.pieces, self.indices, self.entries = self.dense(), [], [], 0
        return self

    __radd__ = __add__

    def dense(self) -> Array:
        total, size = self.rest, len(self.pieces) or 1
        if any(isinstance(x, Recorder) for x in self.pieces):
            size = MOST_PIECES
        for i in range(0, len(self.pieces), size):
            pieces, indices = self.pieces[i : i + size], self.indices[i : i + size]
            part = scatter(*pieces, at=indices, shape=self.shape)
            total = part if total is None else total + part
        return total

    def can_pass(self, node: Any) -> bool:
        """Whether `node` is a view, and moving each patch costs less than moving the array."""
        if not isinstance(node.op, Rearrangement) or len(node.inputs) > 1:
            return False
        cost = 16 * self.entries + 4096 * len(self.pieces)
        if self.rest is not None or cost > math.prod(self.shape):
            return False
        return not any(isinstance(part, Recorder) for index in self.indices for part in index)

    def moved(self, view: Callable[[Array], Array], shape: Shape) -> Patches:
        """From these patches of `view(x)` to the same patches of `x`, whose shape is `shape`."""
        held = positions(shape)
        indices = [index_of(view(held)[index], shape) for index in self.indices]
        return Patches(shape, self.dtype, [*self.pieces], indices, self.entries, held=held)


class Rearrangement(View):
    """A view that only moves entries, so that patches pass through it: `x.T[i]` costs one row."""

    def __init__(self, name: str, forward: Callable[..., Any], rule: Rule) -> None:
        def rule_for_patches_too(g: Array, y: Array, x: Array, *index: Array, **how: Any) -> Array:
            if type(g) is Patches:
                return g.moved(lambda array: forward(array, **how), x.shape)
            return rule(g, y, x, *index, **how)

        super().__init__(name, forward, each=lambda i: None if i else rule_for_patches_too)
