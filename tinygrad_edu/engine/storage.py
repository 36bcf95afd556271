"""Which Node a Value points at, and its `.data`. A change to `.data` points it at a new Node."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.conversion import as_floats, as_replacement
from ..ops.op import Array, Recorder, TraceError, numbers_of
from ..ops.patches import Rearrangement
from .arrays import read_only
from .buffers import Buffer, Window, cut, with_numbers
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
    def from_node(cls, node: Node) -> Self:
        """A new Value for `node`."""
        value = object.__new__(cls)
        value._node, value._window = node, None
        node.value = node.value or weakref.ref(value)
        return value

    @classmethod
    def from_array(cls, array: Array) -> Self:
        """A constant for np.zeros and its kin. Even np.zeros(()) is an array, and not a number."""
        value = cls.from_node(Node(read_only(as_floats(array, "Value"))))
        value._open_window().is_array = True
        return value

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
    def strided(self) -> Array:
        window = self._window  # after a small write, a view's Node holds a compact copy
        return window.places() if window and window.buffer.origins is not None else self._node.y

    def _latest(self) -> Node | Buffer:
        """Where to read `needs_grad` and `traced`, without having to apply the pending writes."""
        return self._window.buffer if self._window and not self._window.cuts else self.node

    @property
    def traced(self) -> bool:
        return self._latest().traced or self._node.time < current_mode().trace_began

    def _open_window(self) -> Window:
        if self._window is None:
            node = self._node
            self._window = Window(Buffer(node, self.from_node, 0, node.needs_grad, node.traced))
        return self._window

    def _leave_graph(self, what: str) -> None:
        """Call this before giving out its numbers. A trace refuses, and a transform takes note."""
        if self.traced:
            raise TraceError(f"{what} cannot be replayed with other numbers.")
        if (escapes := current_mode().escapes) is not None:
            escapes.append(self.node)

    @property
    def data(self) -> Any:
        """The numbers: a Python float for a float64 scalar, else an array to read or write."""
        with lock:
            self._leave_graph(".data")
            if type(self._node.y) is np.float64:
                return float(self.node.y)
            buffer, cuts = self._open_window().buffer, self._open_window().cuts
            # One row of a buffer that is being filled must not cost a copy of it all.
            is_row = buffer.sources and buffer.is_small(self._node.y.size)
            return self.node.y if is_row or self._is_read_only() else cut(buffer.expose(), cuts)

    @data.setter
    def data(self, new: Any) -> None:
        refuse_if_tracing("Assigning .data")
        with lock:
            if isinstance(self._node.op, Rearrangement) or self.is_view:
                own = np.asarray(self.data).__array_interface__  # as `v[i].data += x` hands back
                if getattr(new, "__array_interface__", None) != own:
                    raise assigning_a_part("data")
            elif self._window and new is not None and new is self._window.buffer.users_array():
                # `p.data -= x` hands the array back. It stays p's, and p's views keep old numbers.
                old = self._window.buffer
                self._node, self._window = old.node, None
                buffer = self._open_window().buffer
                buffer.exposed_copy, buffer.users_array = old.exposed_copy, old.users_array
                old.exposed_copy, old.was_stepped = None, bool(old.node.leaf)
            else:
                assign([self], [read_only(as_replacement(new, numbers_of(self), ".data"))])

    def _is_read_only(self) -> bool:
        """True for a view from np.broadcast_to, or of a parameter that has been stepped since."""
        buffer, cuts = self._open_window().buffer, self._open_window().cuts
        return buffer.was_stepped or not cut(np.empty_like(buffer.node.y), cuts).flags.writeable


def assigning_a_part(name: str) -> TypeError:
    return TypeError(
        f"v[i] and v.T are Values of their own, so assigning their .{name} would leave v as it is. "
        f"Index the array instead: v.{name}[i] = x."
    )


def assign(values: Iterable[Storage], arrays: Iterable[Array]) -> None:
    """Give each Value a `read_only` array, with no copy. Earlier views keep their numbers."""
    refuse_if_tracing("An optimizer's step")
    with lock:
        for value, array in zip(values, arrays):
            if value._window:
                value._window.buffer.stop_watching_data()
                value._window.buffer.was_stepped = bool(value._node.leaf)
            value._node, value._window = with_numbers(value._node, array), None


@contextmanager
def restored_after(values: Iterable[Storage]) -> Iterator[None]:
    """Assignments to `values` in this context are undone afterwards, and reach no view."""
    saved = [(value, value.node, value._window) for value in values]
    try:
        for value, _, _ in saved:
            value._window = None
        yield
    finally:
        for value, node, window in saved:
            value._node, value._window = node, window
