"""Views and writes. After `row = y[0]` and `y[:, 1] = 5`, `row` must see the 5, as in NumPy.

Nodes never change, so `y` and `row` share a Buffer, which holds the latest Node of the whole array.
Each of them has a Window, which remembers its *cuts*: none for `y`, and `[0]` for `row`. After a
write, `row` makes the same cut again in the Buffer's new Node.

A write makes a new array, so filling n rows would make n arrays. Therefore a small write is only
noted, as *pending*, and a small read looks in the notes. A large read or write applies them all.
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

# These two pass the gradient on unchanged. They mark a Node whose own `.grad` needs care: one whose
# `.data` was assigned, and one that a small read bypassed, so that its gradient misses that use.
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
    node: Node  # the whole array, without the pending writes
    from_node: Callable[[Node], Array]  # Value.from_node, which this file cannot import
    version: int = 0  # goes up whenever the numbers change
    needs_grad: bool = False  # this and `traced` say what the Node will, once writes are applied
    traced: bool = False
    was_bypassed: bool = False  # whether a small read has used the notes since the last write
    was_stepped: bool = False  # whether an optimizer has moved the parameter on to a new array
    exposed_copy: Array = None  # the writable array behind `.data`, which is watched for changes
    users_array: Callable[[], Array] = lambda: None  # a weak reference to what `.data` returned
    sources: list[Array] = field(default_factory=list)  # the old array, then each pending write
    origins: Array = None  # for each entry: which of the sources holds it now, and where
    positions: Array = None  # 0, 1, 2, ... in the array's shape

    def is_small(self, count: int) -> bool:
        """Whether `count` entries are under a sixteenth of the array, and so better kept apart."""
        return 16 * count + 256 < self.node.y.size  # a tiny array is always handled whole

    def whole(self) -> Node:
        """The array's Node, with the pending writes applied."""
        if self.sources:
            places = np.flatnonzero(self.origins[0])
            with switched(grad_enabled=not self.node.leaf):
                values = gather(self.sources, *self.origins[:, places])
                new = put(self.sources[0], index_of(places, self.node.y.shape), values)
                new = (partly_read(new) if self.was_bypassed else new).node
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
        self.version, self.was_bypassed = self.version + 1, False
        self.needs_grad |= values.requires_grad
        self.traced |= values.traced

    def expose(self) -> Array:
        """The array for `.data`."""
        if self.exposed_copy is None:
            self.exposed_copy = np.array(self.whole().y)
        array = self.users_array()
        if array is None:
            # Through a memoryview, so that a slice of `array` keeps `array` itself alive.
            array = np.asarray(memoryview(self.exposed_copy))
            self.users_array = weakref.ref(array)
        return array

    def notice_changes(self, cuts: Cuts = ()) -> None:
        """If the user has written to the part `cuts` of `.data`, make a Node of the new numbers."""
        if self.exposed_copy is not None:
            is_held = self.users_array() is not None
            if not same_bits(cut(self.exposed_copy, cuts), cut(self.node.y, cuts)):
                self.replace(with_numbers(self.node, read_only(np.array(self.exposed_copy))))
            self.exposed_copy = self.exposed_copy if is_held or cuts else None

    def stop_watching_data(self) -> None:
        """A later write to the user's array would be lost, so make it read-only."""
        read_only(self.users_array())
        self.exposed_copy, self.users_array = None, lambda: None


@dataclass(slots=True, eq=False)
class Window:
    buffer: Buffer
    cuts: Cuts = ()  # none, for the array itself
    version: int = 0  # of the Buffer, when this was last read
    grad_enabled: bool = True  # false for a view that was made under no_grad
    is_array: bool = False  # whether `+=` writes to it, even if it has no axes

    def places(self) -> Array:
        """The position of each entry in the Buffer: NumPy makes the same cuts in 0, 1, 2, ..."""
        buffer, y = self.buffer, self.buffer.node.y
        if buffer.positions is None:  # with the array's strides, which decide what is a view
            buffer.positions = np.empty_like(y, int)
            buffer.positions[...] = np.arange(y.size).reshape(y.shape)
        return cut(buffer.positions, self.cuts)

    def is_costly_to_read(self) -> bool:
        """Whether `read` would go through the whole array: to apply writes, or check `.data`."""
        if self.buffer.sources:
            return self.version != self.buffer.version
        return self.buffer.exposed_copy is not None and not self.cuts

    def read(self, last: Node) -> Node:
        """The Node with this view's present numbers: still `last`, if nothing was written since."""
        buffer = self.buffer
        buffer.notice_changes(self.cuts)
        if self.version == buffer.version:
            return last
        # A parameter's gradient must reach the parameter, and not what was written to it.
        trains = buffer.node.leaf and buffer.node.needs_grad and self.grad_enabled
        with switched(grad_enabled=self.grad_enabled):
            if buffer.sources and not trains and last.y.size and buffer.is_small(last.y.size):
                node = gather_like(buffer.sources, buffer.origins, self.places()).node
                buffer.was_bypassed = True
            else:
                node = cut(buffer.from_node(buffer.whole()), self.cuts).node
        self.version = buffer.version
        return node
