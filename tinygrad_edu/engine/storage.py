"""Which Node a Value names, and its `.data`: free to change, while no recorded number ever does."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..conversion import as_floats
from ..ops.op import Array, Recorder, numbers_of
from ..ops.patches import Rearrangement
from .arrays import as_replacement, read_only
from .buffers import Buffer, Window, with_numbers
from .errors import assigning_a_part
from .graph import Node
from .mode import current_mode, refuse_if_tracing

if TYPE_CHECKING:
    from typing_extensions import Self

lock = threading.RLock()  # one thread may read `.data` or add to `.grad` while another steps


class Storage(Recorder):
    __slots__ = ("__weakref__", "_node", "_window")
    _node: Node  # as last read: a write through a view may have made its numbers stale
    _window: Window | None  # None until it has a view, a write or an array from `.data`
    layout = property(attrgetter("_node.y"))

    @classmethod
    def naming(cls, node: Node) -> Self:
        """A new Value for `node`."""
        value = object.__new__(cls)
        value._node, value._window = node, None
        node.value = node.value or weakref.ref(value)
        return value

    @classmethod
    def constant(cls, data: Any) -> Self:
        return cls.naming(Node(read_only(as_floats(data, "Value"))))

    @property
    def node(self) -> Node:
        if self._window:
            with lock:
                if self._window and (node := self._window.read(self._node)) is not self._node:
                    node.label, node.value, self._node = self._node.label, weakref.ref(self), node
        return self._node

    @property
    def is_view(self) -> bool:
        return bool(self._window and self._window.cuts)

    @property
    def traced(self) -> bool:
        return self.node.traced or self._node.time < current_mode().traced_before

    def _opened(self) -> Window:
        self._window = self._window or Window(Buffer(self._node, self.naming))
        return self._window

    def _taken_out(self, what: str) -> Array:
        """The numbers, for a user who leaves the graph with them. A transform wants to know."""
        numbers, escapes = numbers_of(self, what), current_mode().escapes
        if escapes is not None and self._node.needs_grad:
            escapes.append(self._node)
        return numbers

    @property
    def data(self) -> Any:
        """The numbers: a Python float for a float64 scalar, else an array to read or write."""
        with lock:
            numbers = self._taken_out(".data")
            if type(numbers) is np.float64:
                return float(numbers)
            return self._opened().buffer.expose(self._opened().cuts, numbers)

    @data.setter
    def data(self, new: Any) -> None:
        refuse_if_tracing("Assigning .data")
        if isinstance(self._node.op, Rearrangement) or self.is_view:
            raise assigning_a_part("data")
        with lock:
            if (old := self._window) and old.buffer.exposed and new is old.buffer.exposed.held():
                # `p.data -= x` hands the array back. It stays p's, and p parts from its views.
                buffer = Buffer(
                    old.buffer.whole(), self.naming, version=1, exposed=old.buffer.exposed
                )
                self._window, old.buffer.exposed = Window(buffer), None
            else:
                assign([self], [as_replacement(new, numbers_of(self, "Assigning .data"), ".data")])


def assign(values: Iterable[Storage], arrays: Iterable[Array]) -> None:
    """Give each Value a `read_only` array, with no copy. Earlier views keep their numbers."""
    refuse_if_tracing("An optimizer's step")
    with lock:
        for value, array in zip(values, arrays):
            if value._window:
                value._window.buffer.withdraw()
            value._node, value._window = with_numbers(value._node, array), None


@contextmanager
def set_aside(values: Iterable[Storage]) -> Iterator[None]:
    """Whatever is assigned to `values` inside is undone, and their views and `.data` never know."""
    saved = [(value, value.node, value._window) for value in values]
    try:
        for value, _, _ in saved:
            value._window = None
        yield
    finally:
        for value, node, window in saved:
            value._node, value._window = node, window
