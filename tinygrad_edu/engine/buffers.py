"""Views and writes. After `row = y[0]` and `y[:, 1] = 5`, `row` must see the 5, as in NumPy.

Nodes never change, so `y` and its views share a Buffer, which holds the latest Node of the whole
array. Each has a Window, which knows how to cut it out of the Buffer again.

A write makes a new array. To keep n small writes from making n arrays, the Buffer only notes where
each entry now comes from, and a small read looks that up. A large access applies all the notes.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops.op import Array
from ..ops.patches import Index, index_of
from ..ops.shape import copied
from ..ops.writing import put
from .arrays import read_only, same_bits
from .graph import Node
from .mode import current_mode, switched


def with_numbers(node: Node, y: Array) -> Node:
    """The Node that takes the place of `node` when its numbers are changed by hand, to `y`."""
    if node.needs_grad and not node.leaf:
        new = Node(y, copied, (node,), needs_grad=True)
    else:
        new = Node(y)
        new.needs_grad, new.leaf, new.time = node.needs_grad, node.leaf, node.time  # just as old
    new.label, new.value = node.label, node.value
    return new


@dataclass(slots=True, eq=False)
class Buffer:
    node: Node  # the whole array, but for the pending writes
    naming: Callable[[Node], Array]  # makes a Value, to run ops on
    version: int = 0  # goes up whenever the numbers change
    gained_grad: bool = False  # whether numbers that carry a gradient were written to it
    exposed: ExposedCopy | None = None
    sources: list[Array] = field(default_factory=list)  # the old array, then each pending write
    source_of: Array = None  # for each position, the source that its entry comes from...
    offset_of: Array = None  # ...and its position there
    positions: Array = None  # 0, 1, 2, ... in the array's shape

    def is_small(self, count: int) -> bool:
        """Whether `count` entries are better handled one by one than with the whole array."""
        return 16 * count + 256 < self.node.y.size

    def whole(self) -> Node:
        if self.sources:
            written = np.flatnonzero(self.source_of)
            with switched(recording=not self.node.leaf):
                new = put(self.sources[0], index_of(written, self.node.y.shape), self.read(written))
            self.source_of[written], self.offset_of[written], self.sources = 0, written, []
            self.node = with_numbers(self.node, new.node.y) if self.node.leaf else new.node
        return self.node

    def replace(self, node: Node) -> None:
        self.node = with_numbers(self.node, node.y) if self.node.leaf else node
        self.version += 1

    def note(self, places: Array, values: Array) -> None:
        """A small write. `values` has the shape of `places`."""
        if self.source_of is None:
            self.source_of, self.offset_of = (
                np.zeros(self.node.y.size, int),
                self.positions.flatten(),
            )
        self.sources = self.sources or [self.naming(self.node)]
        self.source_of[places] = len(self.sources)
        self.offset_of[places] = np.arange(places.size).reshape(places.shape)
        self.sources.append(values)
        self.version += 1

    def read(self, places: Array) -> Array:
        """The entries at `places`, each from the source that wrote it last."""
        sources, offsets = self.source_of[places].ravel(), self.offset_of[places]
        if (sources == sources[0]).all():
            return _entries(self.sources[sources[0]], offsets)
        order = np.argsort(sources, stable=True)
        groups = np.split(order, np.flatnonzero(np.diff(sources[order])) + 1)
        pieces = [
            _entries(self.sources[sources[group[0]]], offsets.flat[group]) for group in groups
        ]
        return np.concatenate(pieces)[np.argsort(order).reshape(places.shape)]

    def notice_changes(self, cut: Callable[[Array], Array] = np.asarray) -> None:
        """Take in what was written to the array from `.data`, if it touches the part to `cut`."""
        if (exposed := self.exposed) is None:
            return
        is_held = exposed.held() is not None
        if not is_held or exposed.window.cuts:
            cut = np.asarray
        if not same_bits(cut(exposed.array), cut(exposed.before)):
            numbers = np.array(self.whole().y)
            exposed.window.cut(numbers)[...] = exposed.array
            self.replace(with_numbers(self.node, read_only(numbers)))
            exposed.before = exposed.window.cut(numbers)
        self.exposed = exposed if is_held else None

    def withdraw(self) -> None:
        """Stop watching the array from `.data`. A write to it would be lost, so now it raises."""
        if self.exposed and (held := self.exposed.held()) is not None:
            held.flags.writeable = False
        self.exposed = None


def _entries(source: Array, offsets: Array) -> Array:
    if offsets.size == source.size and (offsets.ravel() == np.arange(source.size)).all():
        return copied(source) if offsets.shape == source.shape else source.reshape(offsets.shape)
    return (
        source[index_of(offsets, source.shape)]
        if source.ndim
        else source * np.ones_like(offsets, bool)
    )


@dataclass(slots=True, eq=False)
class ExposedCopy:
    """The writable copy that `.data` handed out, of one Window."""

    window: Window
    before: Array  # its numbers as the graph knows them
    array: Array
    held: weakref.ref[Array]  # the user's view of `array`


@dataclass(slots=True, eq=False)
class Window:
    buffer: Buffer
    cuts: tuple[Callable[[Array], Array], ...] = ()  # none, for the array itself
    version: int = 0  # of the Buffer, when this was last read
    recording: bool = True  # false for a view that was made under no_grad

    def through(self, cut: Callable[[Array], Array], version: int) -> Window:
        recording = self.recording and current_mode().recording
        return Window(self.buffer, (*self.cuts, cut), version, recording)

    def cut(self, whole: Array) -> Array:
        for cut in self.cuts:
            whole = cut(whole)
        return whole

    def places(self) -> Array:
        """The position of each entry in the Buffer: NumPy makes the same cuts in 0, 1, 2, ..."""
        buffer, y = self.buffer, self.buffer.node.y
        if buffer.positions is None:  # with the array's strides, which decide what is a view
            buffer.positions = np.empty_like(y, int)
            buffer.positions[...] = np.arange(y.size).reshape(y.shape)
        return self.cut(buffer.positions)

    def read(self, last: Node) -> Node:
        """The Node of its present numbers. It was `last` when they were last read."""
        buffer = self.buffer
        buffer.notice_changes(self.cut)
        if self.version == buffer.version:
            return last
        with switched(recording=self.recording):
            # A parameter's gradient must reach the parameter, and not what was written to it.
            is_plain = not (buffer.node.leaf and buffer.node.needs_grad and self.recording)
            if buffer.sources and is_plain and last.y.size and buffer.is_small(last.y.size):
                node = buffer.read(self.places()).node
            else:
                node = self.cut(buffer.naming(buffer.whole())).node
        self.version = buffer.version
        return node

    def write(self, index: Index, values: Array, places: Any) -> None:
        """`self[index] = values`, where `places` is `self.places()[index]`."""
        buffer = self.buffer
        if isinstance(places, (np.ndarray, np.generic)) and buffer.is_small(places.size):
            if places.size:
                fits = values.shape == places.shape
                buffer.note(places, values if fits else np.broadcast_to(values, places.shape))
            return
        whole = buffer.naming(buffer.whole())
        index = index_of(places, whole.shape) if self.cuts else index
        buffer.replace(put(whole, index, values).node)
