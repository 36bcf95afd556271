"""Views and writes. After `row = y[0]` and `y[:, 1] = 5`, `row` must see the 5, as in NumPy.

Nodes never change, so `y` and its views share a Buffer, which holds the latest Node of the whole
array. Each has a Window, which knows how to cut it out of the Buffer again.

A write makes a new array. To keep n small writes from making n arrays, the Buffer only notes where
each entry now comes from, and a small read looks that up. A large access applies all the notes.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..ops.op import Array, View
from ..ops.patches import index_of
from ..ops.writing import gather, put
from .arrays import read_only, same_bits
from .graph import Node
from .mode import switched

Cuts = tuple[Callable[[Array], Array], ...]  # for x.T[0]: a transposition, then an index
_edited = View("edited", lambda x: x, lambda g, y, x: g)  # the gradient passes as if unchanged


def with_numbers(node: Node, y: Array) -> Node:
    """The Node that takes the place of `node` when its numbers are changed by hand, to `y`."""
    if node.needs_grad and not node.leaf:
        new = Node(y, _edited, (node,), needs_grad=True)
    else:
        new = Node(y)
        new.needs_grad, new.leaf, new.time = node.needs_grad, node.leaf, node.time  # just as old
    new.label, new.value = node.label, node.value
    return new


def cut(whole: Array, cuts: Cuts) -> Array:
    for view in cuts:
        whole = view(whole)
    return whole


@dataclass(slots=True, eq=False)
class ExposedCopy:
    """The writable copy of a Buffer, or of a small part, that `.data` handed out."""

    cuts: Cuts
    before: Array  # its numbers as the graph knows them
    array: Array
    held: weakref.ref[Array]  # the user's view of `array`


@dataclass(slots=True, eq=False)
class Buffer:
    node: Node  # the whole array, but for the pending writes
    naming: Callable[[Node], Array]  # makes a Value, to run ops on
    version: int = 0  # goes up whenever the numbers change
    gained_grad: bool = False  # whether numbers that carry a gradient were written to it
    exposed: ExposedCopy | None = None
    sources: list[Array] = field(default_factory=list)  # the old array, then each pending write
    origins: Array = None  # for each position, which source its entry is in, and where
    positions: Array = None  # 0, 1, 2, ... in the array's shape

    def is_small(self, count: int) -> bool:
        """Whether `count` entries are better handled one by one than with the whole array."""
        return 16 * count + 256 < self.node.y.size

    def whole(self) -> Node:
        """The array's Node, with the pending writes applied."""
        if self.sources:
            places = np.flatnonzero(self.origins[0])
            with switched(recording=not self.node.leaf):
                values = gather(self.sources, *self.origins[:, places])
                new = put(self.sources[0], index_of(places, self.node.y.shape), values).node
            self.origins[0, places], self.origins[1, places], self.sources = 0, places, []
            self.node = with_numbers(self.node, new.y) if self.node.leaf else new
        return self.node

    def replace(self, node: Node) -> None:
        """A write to all of the array. A parameter stays the same parameter."""
        self.node = with_numbers(self.node, node.y) if self.node.leaf else node
        self.version += 1

    def note(self, places: Array, values: Array) -> None:
        """A small write."""
        if self.origins is None:
            self.origins = np.outer([0, 1], np.arange(self.node.y.size))
        self.sources = self.sources or [self.naming(self.node)]
        self.origins[0, places] = len(self.sources)
        self.origins[1, places] = np.arange(values.size).reshape(values.shape)
        self.sources.append(values)
        self.version += 1

    def notice_changes(self, cuts: Cuts = ()) -> None:
        """Take in what was written to the array from `.data`, if it touches the part `cuts`."""
        if copy := self.exposed:
            is_held = copy.held() is not None
            cuts = cuts if is_held and not copy.cuts else ()
            if not same_bits(cut(copy.array, cuts), cut(copy.before, cuts)):
                numbers = np.array(self.whole().y)
                cut(numbers, copy.cuts)[...] = copy.array
                self.replace(with_numbers(self.node, read_only(numbers)))
                copy.before = cut(numbers, copy.cuts)
            self.exposed = copy if is_held else None

    def withdraw(self) -> None:
        """Stop watching the array from `.data`. A write to it would be lost, so now it raises."""
        if self.exposed and (held := self.exposed.held()) is not None:
            held.flags.writeable = False
        self.exposed = None

    def expose(self, cuts: Cuts, numbers: Array) -> Array:
        """The array for `.data` of the part `cuts`: a writable copy of its `numbers`, to watch."""
        if cuts and not cut(np.empty_like(self.node.y), cuts).flags.writeable:
            return numbers  # np.broadcast_to and np.diagonal give read-only views
        held = (copy := self.exposed) and copy.held()
        if not copy or held is None or copy.cuts and copy.cuts is not cuts:
            self.notice_changes()
            self.withdraw()
            part = cuts if self.is_small(numbers.size) else ()
            array = np.array(before := numbers if part else self.whole().y)
            held = np.asarray(array.data)  # so that its slices keep `held` itself alive
            copy = self.exposed = ExposedCopy(part, before, array, weakref.ref(held))
        return held if copy.cuts else cut(held, cuts)


@dataclass(slots=True, eq=False)
class Window:
    buffer: Buffer
    cuts: Cuts = ()  # none, for the array itself
    version: int = 0  # of the Buffer, when this was last read
    recording: bool = True  # false for a view that was made under no_grad

    def places(self) -> Array:
        """The position of each entry in the Buffer: NumPy makes the same cuts in 0, 1, 2, ..."""
        buffer, y = self.buffer, self.buffer.node.y
        if buffer.positions is None:  # with the array's strides, which decide what is a view
            buffer.positions = np.empty_like(y, int)
            buffer.positions[...] = np.arange(y.size).reshape(y.shape)
        return cut(buffer.positions, self.cuts)

    def is_costly_to_read(self) -> bool:
        """Whether it has pending writes, or is a large table whose `.data` someone holds."""
        buffer = self.buffer
        is_held = buffer.exposed and buffer.exposed.held() is not None and buffer.is_small(0)
        return self.version != buffer.version if buffer.sources else bool(is_held) and not self.cuts

    def read(self, last: Node) -> Node:
        """The Node of its present numbers. It was `last` when they were last read."""
        buffer = self.buffer
        buffer.notice_changes(self.cuts)
        if self.version == buffer.version:
            return last
        # A parameter's gradient must reach the parameter, and not what was written to it.
        trains = buffer.node.leaf and buffer.node.needs_grad and self.recording
        with switched(recording=self.recording):
            if buffer.sources and not trains and last.y.size and buffer.is_small(last.y.size):
                node = gather(buffer.sources, *buffer.origins[:, self.places()]).node
            else:
                node = cut(buffer.naming(buffer.whole()), self.cuts).node
        self.version = buffer.version
        return node
