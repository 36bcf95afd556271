"""A Value's `.data` and `.grad`: free for the user to change, while no recorded number ever does."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.op import Array, Recorder, TraceError, View, numbers_of
from ..ops.patches import Patches
from ..ops.shape import copied, detach
from .arrays import as_replacement, read_only
from .buffers import Buffer, ExposedCopy, Window, with_numbers
from .graph import Node
from .mode import current_mode, refuse_if_tracing

if TYPE_CHECKING:
    from typing_extensions import Self

lock = threading.RLock()  # one thread may read `.data` or add to `.grad` while another steps
NOT_KEPT = object()  # in place of an inner gradient that was dropped


@dataclass(slots=True, eq=False)
class Leaf:
    """What stays the same about a parameter as steps give it one Node after another."""

    label: str = ""
    trains: bool = True
    grad: Array = None
    cleared: bool = True  # whether it has been given no gradient since zero_grad
    reached: bool = False  # whether a backward pass has ever ended here
    in_module: bool = False
    exposed: bool = False  # whether `.grad` has handed the array out

    def withdraw(self) -> None:
        """`grad` is about to be replaced. A write to the old array would be lost, so it raises."""
        read_only(self.grad)
        self.exposed = False


class Storage(Recorder):
    __slots__ = ("__weakref__", "_node", "_window")
    _node: Node  # as last read: its shape and dtype are right, but its numbers may be stale
    _window: Window | None  # None until it has a view, a write or an array from `.data`

    @classmethod
    def naming(cls, node: Node) -> Self:
        """A new Value for `node`."""
        value = object.__new__(cls)
        value._node, value._window = node, None
        if node.value is None:
            node.value = weakref.ref(value)
        return value

    @property
    def node(self) -> Node:  # type: ignore[override]
        if self._window:
            with lock:
                if self._window and (node := self._window.read(self._node)) is not self._node:
                    self._point_at(node)
        return self._node

    def _point_at(self, node: Node) -> None:
        node.label, node.value = self._node.label, weakref.ref(self)
        self._node = node

    def _opened(self) -> Window:
        self._window = self._window or Window(Buffer(self._node, self.naming))
        return self._window

    @property
    def is_view(self) -> bool:
        return bool(self._window and self._window.cuts)

    @property
    def traced(self) -> bool:
        return self.node.traced or self._node.time < current_mode().traced_before

    def _taken_out(self, what: str) -> Array:
        """The numbers, for a user who leaves the graph with them."""
        numbers, escapes = numbers_of(self, what), current_mode().escapes
        if escapes is not None and self._node.needs_grad:
            escapes.append(self._node)
        return numbers

    @property
    def data(self) -> Any:
        """The numbers: a Python float for a float64 scalar, else an array that may be written to."""
        with lock:
            numbers = self._taken_out(".data")
            if type(numbers) is np.float64:
                return float(numbers)
            window, buffer = self._opened(), self._opened().buffer
            if window.cuts and not window.cut(np.empty_like(buffer.node.y)).flags.writeable:
                return numbers  # np.broadcast_to and np.diagonal give read-only views
            exposed = buffer.exposed
            held = exposed and exposed.held()
            if not exposed or held is None or exposed.window.cuts and exposed.window is not window:
                buffer.notice_changes()
                buffer.withdraw()
                part = window if buffer.is_small(numbers.size) else Window(buffer)
                before = numbers if part is window else buffer.whole().y
                array = np.array(before)
                held = np.asarray(memoryview(array))  # so that its slices keep `held` itself alive
                exposed = buffer.exposed = ExposedCopy(part, before, array, weakref.ref(held))
            return held if exposed.window is window else window.cut(held)

    @data.setter
    def data(self, new: Any) -> None:
        refuse_if_tracing("Assigning .data")
        if self._node.traced:
            raise TraceError("Assigning .data cannot be replayed.")
        with lock:
            window = self._window
            if isinstance(self._node.op, View) or self.is_view:
                raise _assigning_a_part("data")
            exposed = window and window.buffer.exposed
            if window and exposed and new is exposed.held():  # `p.data -= x` hands the array back
                window.buffer.whole()
                buffer, window.buffer.exposed = Buffer(window.buffer.node, self.naming, 1), None
                self._window = exposed.window = Window(buffer)
                buffer.exposed = exposed
            else:
                assign([self], [as_replacement(new, self.node.y, ".data")])

    @property
    def grad(self) -> Any:
        """The gradient, in the form of `.data`; zero until a backward pass."""
        numbers_of(self, ".grad")
        with lock:
            node = self._node
            holder, g = node.leaf or node, _gradient(node)
            if g is NOT_KEPT:
                raise ValueError(
                    "The gradient of this inner Value was not kept: a transform keeps none, and "
                    "backward() keeps a large one only if you hold the Value. Keep a name for it, "
                    "and call backward()."
                )
            if type(node.y) is np.float64:
                return 0.0 if g is None else float(g)
            if g is None or holder.grad is not None and not g.flags.writeable:  # perhaps shared
                g = np.zeros_like(node.y) if g is None else np.array(g, order="C")
                holder.grad = None if isinstance(node.op, View) and holder.grad is None else g
            if node.leaf:
                node.leaf.exposed = True
            return read_only(g) if holder.grad is None else g

    @grad.setter
    def grad(self, new: Any) -> None:
        refuse_if_tracing("Clearing or assigning .grad")
        with lock:
            node = self.node
            if isinstance(node.op, View) and node.inputs[0].leaf:
                raise _assigning_a_part("grad")
            if new is not None and new is not (node.leaf or node).grad:
                new = as_replacement(new, node.y, ".grad")
            if node.leaf:
                node.leaf.cleared = new is None
                if new is not node.leaf.grad:
                    node.leaf.withdraw()
            (node.leaf or node).grad = new

    @property
    def label(self) -> str:
        """Its name in derivations, pictures and compiled source."""
        return (self._node.leaf or self._node).label

    @label.setter
    def label(self, label: str) -> None:
        (self.node.leaf or self._node).label = label

    @property
    def requires_grad(self) -> bool:
        """Whether a gradient flows back through it. Set it to False to freeze a leaf."""
        return self.node.needs_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if (node := self.node).needs_grad == bool(wanted):
            return
        new = Node(numbers_of(self, "Setting requires_grad"), needs_grad=bool(wanted))
        new.leaf = node.leaf or (Leaf(self.label) if wanted else None)
        if new.leaf:
            new.leaf.trains, new.time = new.needs_grad, node.time
        if self._window and not self.is_view:  # its views, and its `.data`, stay its own
            self._window.buffer.node, self._window.version = new, self._window.version + 1
            self._window.buffer.version += 1
            return self._point_at(new)
        self._window = None
        self._point_at(new)

    def detach(self) -> Self:
        """A copy that is a constant: no gradient flows back through it."""
        constant = detach(self)
        constant.label = self.label
        return constant


def _gradient(node: Node) -> Any:
    """A part that no pass has reached, such as a fresh `w[0]`, shows that part of `w.grad`."""
    parts = []
    while node.grad is None and (isinstance(node.op, View) or node.op is copied):
        if node.op is copied and node.y is node.inputs[0].y:  # a copy has a gradient of its own
            break
        parts.append(node)
        node = node.inputs[0]
    g = read_only(node.grad) if type(node.grad) is Patches else (node.leaf or node).grad
    for part in reversed(parts if g is not None and g is not NOT_KEPT else []):
        g = part.op.forward(g, *(x.y for x in part.inputs[1:]), **part.options)
    return g


def _assigning_a_part(name: str) -> TypeError:
    return TypeError(
        f"v[i] and v.T are Values of their own, so assigning their .{name} would leave v as it is. "
        f"Index the array instead: v.{name}[i] = x."
    )


def is_worth_keeping(node: Node) -> bool:
    """Large gradients that nobody can ask for would fill the memory: one for each `W.T` in a loop."""
    return node.y.size <= 1024 or not node.inputs or bool(node.value and node.value() is not None)


def store_gradients(order: list[Node], grads: dict[Node, Array]) -> None:
    for node in order:
        if node.leaf is None:
            node.grad = grads.pop(node, NOT_KEPT)
    accumulate([node.leaf for node in grads], grads.values())


def accumulate(leaves: Iterable[Leaf], grads: Iterable[Array]) -> None:
    """Add each read-only gradient to the `.grad` of its leaf."""
    with lock:
        for leaf, g in zip(leaves, grads):
            if leaf.trains:
                if leaf.exposed:
                    leaf.withdraw()
                leaf.grad = g if leaf.grad is None else leaf.grad + g
                leaf.reached, leaf.cleared = True, False


def assign(values: Iterable[Storage], arrays: Iterable[Array]) -> None:
    """`value.data = array` for each, with no check and no copy: the arrays must be `read_only`.

    This is no write, so earlier views keep their numbers.
    """
    refuse_if_tracing("An optimizer's step")
    with lock:
        for value, array in zip(values, arrays):
            if value._window:
                value._window.buffer.withdraw()
            value._node, value._window = with_numbers(value._node, array), None
