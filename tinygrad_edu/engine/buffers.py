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

from ..ops.op import Array, Op
from ..ops.patches import index_of
from ..ops.writing import gather, gather_like, put
from .arrays import read_only, same_bits
from .graph import Node
from .mode import switched

Cuts = tuple[Callable[[Array], Array], ...]  # for x.T[0]: a transposition, then an index

# Both pass the gradient on as if nothing had happened. They mark a Node for `.grad`.
edited = Op("edited", lambda x, new: new, lambda g, y, x, new: g, None)
partly_read = Op("copy", lambda x: x, lambda g, y, x: g)


def with_numbers(node: Node, y: Array) -> Node:
    """The Node that takes the place of `node` when a step or `.data` changes its numbers to `y`."""
    if node.needs_grad and not node.leaf:
        new = Node(y, edited, (node, Node(y)), needs_grad=True)
    else:
        new = Node(y)  # it keeps the old time, which tells `jit` that the Value was there before
        new.needs_grad, new.leaf, new.time = node.needs_grad, node.leaf, node.time
    new.label, new.value = node.label, node.value
    return new


def cut(whole: Array, cuts: Cuts) -> Array:
    for view in cuts:
        whole = view(whole)
    return whole


@dataclass(slots=True, eq=False)
class Buffer:
    node: Node  # the whole array, but for the pending writes
    from_node: Callable[[Node], Array]  # makes a Value, to run ops on
    version: int = 0  # goes up whenever the numbers change
    needs_grad: bool = False  # these two are the Node's, with the pending writes counted in
    traced: bool = False
    was_read: bool = False  # whether a small read has gone round `node` since the last write
    is_abandoned: bool = False  # whether a step has given its parameter a new array
    data: Array = None  # the writable copy behind `.data`, which is watched for changes
    held: Callable[[], Array] = lambda: None  # a weak reference to the user's view of that
    sources: list[Array] = field(default_factory=list)  # the old array, then each pending write
    origins: Array = None  # for each position, which source its entry is in, and where
    positions: Array = None  # 0, 1, 2, ... in the array's shape

    def is_small(self, count: int) -> bool:
        """Whether `count` entries are better handled one by one: under a sixteenth of many."""
        return 16 * count + 256 < self.node.y.size

    def whole(self) -> Node:
        """The array's Node, with the pending writes applied."""
        if self.sources:
            places = np.flatnonzero(self.origins[0])
            with switched(recording=not self.node.leaf):
                values = gather(self.sources, *self.origins[:, places])
                new = put(self.sources[0], index_of(places, self.node.y.shape), values)
                new = (partly_read(new) if self.was_read else new).node
            self.origins[0, places], self.origins[1, places], self.sources = 0, places, []
            self.node = with_numbers(self.node, new.y) if self.node.leaf else new
        return self.node

    def replace(self, node: Node) -> None:
        """A write to all of the array. A parameter stays the same parameter."""
        self.node = with_numbers(self.node, node.y) if self.node.leaf else node
        self.version += 1
        self.needs_grad, self.traced = self.node.needs_grad, self.node.traced

    def write_later(self, places: Array, values: Array) -> None:
        """A small write, which is only noted."""
        if self.origins is None:
            self.origins = np.outer([0, 1], np.arange(self.node.y.size))
        self.sources = self.sources or [self.from_node(self.node)]
        self.origins[0, places] = len(self.sources)
        self.origins[1, places] = np.arange(values.size).reshape(values.shape)
        self.sources.append(values)
        self.version, self.was_read = self.version + 1, False
        self.needs_grad |= values.requires_grad
        self.traced |= values.traced

    def expose(self) -> Array:
        """The array for `.data`."""
        if self.data is None:
            self.data = np.array(self.whole().y)
        if (held := self.held()) is None:
            # Through a memoryview, so that a slice of `held` keeps `held` itself alive.
            self.held = weakref.ref(held := np.asarray(self.data.data))
        return held

    def notice_changes(self, cuts: Cuts = ()) -> None:
        """Take in what was written to `.data`, if it touches the part `cuts`."""
        if self.data is not None:
            is_held = self.held() is not None
            if not same_bits(cut(self.data, cuts), cut(self.node.y, cuts)):
                self.replace(with_numbers(self.node, read_only(np.array(self.data))))
            self.data = self.data if is_held or cuts else None

    def withdraw(self) -> None:
        """Stop watching `.data`. A write to that array would now be lost, so it raises."""
        read_only(self.held())
        self.data, self.held = None, lambda: None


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
        """Whether a slice should skip `read`: it would apply writes, or compare all of `.data`."""
        if self.buffer.sources:
            return self.version != self.buffer.version
        return self.buffer.data is not None and not self.cuts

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
                node = gather_like(buffer.sources, buffer.origins, self.places()).node
                buffer.was_read = True
            else:
                node = cut(buffer.from_node(buffer.whole()), self.cuts).node
        self.version = buffer.version
        return node
