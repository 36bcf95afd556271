"""Where a backward pass starts and ends: its seed, the leaves, and the `.grad` of any Value."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ops.conversion import as_floats, as_numbers, as_replacement
from ..ops.op import Array, TraceError, View, numbers_of
from ..ops.shape import cast, copy
from ..ops.writing import overwritten
from .arrays import read_only
from .buffers import edited, partly_read
from .graph import Node
from .mode import refuse_if_tracing
from .storage import Storage, assigning_a_part, lock

NOT_KEPT = object()  # in place of an inner gradient that was dropped


@dataclass(slots=True, eq=False)
class Leaf:
    """A parameter gets a new Node at each step. This holds what lasts, such as its gradient."""

    label: str = ""
    trains: bool = True
    grad: Array = None  # an array that is replaced here turns read-only, so no write to it is lost
    cleared: bool = True  # true from zero_grad until the next gradient arrives
    resets: int = 0  # how often `.grad` has been cleared or assigned
    reached: bool = False  # whether a backward pass has ever ended here
    thawed: bool = False  # whether it began as a constant, and was then set to train
    thawed_at: int = 0  # when `requires_grad` was last set
    in_module: bool = False  # whether a Module holds it


class Trainable(Storage):
    __slots__ = ()

    def _start_as_leaf(self, data: Any, label: str) -> None:
        if not isinstance(label, str):
            raise TypeError(
                f"Value: the second argument is a label, but this is a {type(label).__name__}. "
                "Pass a string. To give a function its derivative, write tg.Op(name, f, rule)."
            )
        if isinstance(data, Storage) and data.traced and not data.node.needs_grad:
            node = cast(data, dtype=as_floats(data.layout, "Value").dtype).node  # stays traced
        else:
            y = np.float64(data) if type(data) is float else read_only(as_floats(data, "Value"))
            node = Node(y)
            node.leaf = Leaf(label)
        node.needs_grad, node.label, node.value = True, label, weakref.ref(self)
        self._node, self._window = node, None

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
        return (self._latest() if self._window else self._node).needs_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if (old := self.node).needs_grad != bool(wanted):
            new = Node(numbers_of(self, "Setting requires_grad"), needs_grad=bool(wanted))
            if leaf := old.leaf or (wanted and Leaf(self.label, thawed=True)):
                leaf.trains, leaf.thawed_at = new.needs_grad, new.time
                new.leaf, new.time = leaf, old.time
            if self._window and not self.is_view:  # its views and its `.data` stay its own
                buffer = self._window.buffer
                buffer.node, buffer.needs_grad, buffer.version = new, wanted, buffer.version + 1
            else:
                self._window = None
            new.label, new.value, self._node = old.label, weakref.ref(self), new

    @property
    def grad(self) -> Any:
        """The gradient, in the form of `.data`; zero until a backward pass."""
        with lock:
            if self.traced:
                raise TraceError(".grad cannot be replayed with other numbers.")
            node = self._node if self._node.leaf else self.node
            numbers, holder, g = node.y, node.leaf or node, _gradient_at(node)
            if type(numbers) is np.float64:
                return 0.0 if g is None else float(g)
            if holder.grad is None and isinstance(node.op, View):
                return read_only(np.zeros_like(numbers) if g is None else g)
            if g is None or not g.flags.writeable:  # a pass may give two Values the same array
                g = holder.grad = np.zeros_like(numbers) if g is None else np.array(g, order="C")
            return g

    @grad.setter
    def grad(self, new: Any) -> None:
        refuse_if_tracing("Clearing or assigning .grad")
        with lock:
            node, holder = self.node, self._node.leaf or self._node
            if isinstance(node.op, View) and node.inputs[0].leaf:
                raise assigning_a_part("grad")
            if new is not holder.grad:
                new = None if new is None else read_only(as_replacement(new, node.y, ".grad"))
                read_only(holder.grad)
                holder.grad = new
            if node.leaf:
                node.leaf.cleared, node.leaf.resets = new is None, node.leaf.resets + 1

    def __getstate__(self) -> tuple[Any, ...]:
        """A leaf is stored whole; an inner Value as its numbers, detached."""
        self._leave_graph("Pickling a Value")
        numbers, leaf = self.node.y, self._node.leaf
        return numbers, gradient_of(self), self.label, bool(leaf), bool(leaf and leaf.trains)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        numbers, grad, label, is_leaf, trains = state
        self._start_as_leaf(numbers, "")
        self._node.needs_grad = self._node.leaf.trains = trains
        self._node.leaf = self._node.leaf if is_leaf or trains else None
        self.grad, self.label = grad, label

    def __deepcopy__(self, memo: Any = None) -> Any:
        """A new leaf, for a leaf. The copy of an inner Value passes its gradient on."""
        twin = object.__new__(type(self)) if self.node.leaf else copy(self)
        if self._node.leaf:
            twin.__setstate__(self.__getstate__())
        twin.label = self.label
        return twin

    __copy__ = __deepcopy__


def _gradient_at(node: Node) -> Array:
    g = (node.leaf or node).grad
    if g is NOT_KEPT or node.op is partly_read or (g is None and node.op is overwritten):
        raise ValueError(
            "The gradient of this inner Value was not kept. Hold the Value itself, do not write to "
            "it, and call backward(): a transform keeps none."
        )
    if g is None and node.op is edited:
        return _gradient_at(node.inputs[0])
    if g is None and isinstance(node.op, View):  # a fresh `w[0]` shows that part of `w.grad`
        whole, index = _gradient_at(node.inputs[0]), [x.y for x in node.inputs[1:]]
        return None if whole is None else node.op.forward(whole, *index, **node.options)
    return g if g is None or isinstance(g, np.ndarray) else read_only(g)


def is_leaf(x: Any) -> bool:
    """Whether `x` is a Value that was made from data, frozen or not."""
    return isinstance(x, Storage) and x._node.leaf is not None


def gradient_of(value: Storage) -> Array:
    """A leaf's gradient with no copy, or None if it has been given none since `zero_grad`."""
    leaf = value._node.leaf
    # Reading `.grad` makes zeros, which count only if the user has written to them.
    if leaf is None or leaf.grad is None or (leaf.cleared and not leaf.grad.any()):
        return None
    return leaf.grad


def starting_seed(root: Storage, seed: Any) -> Array:
    """The seed for `root.backward(seed)`, if that call makes sense."""
    refuse_if_tracing("backward()")
    if not root.node.needs_grad:
        raise ValueError(
            "backward: no gradient can flow from this Value. It was made under tg.no_grad(), or "
            "only from detached and frozen Values. Compute it outside no_grad, from a Value that "
            "requires_grad."
        )
    return checked_seed(numbers_of(root, "backward()"), seed, "backward: the seed")


def checked_seed(y: Array, seed: Any, who: str) -> Array:
    """The gradient to start from, in the shape and dtype of the array `y`."""
    if seed is None and y.size == 1:
        return np.ones(y.shape, y.dtype) if y.ndim else y.dtype.type(1)
    if seed is None:
        raise ValueError(
            f"backward: this Value has shape {y.shape}, so it needs a seed. Write "
            "y.sum().backward(), or pass the gradient at y: y.backward(np.ones(y.shape))."
        )
    seed = as_numbers(seed, who)
    if seed.shape != y.shape:
        raise ValueError(
            f"{who} has shape {seed.shape}, but it belongs to a Value of shape {y.shape}. "
            "Pass one number for each entry of that Value."
        )
    return read_only(seed.astype(y.dtype))


def is_worth_keeping(node: Node) -> bool:
    """Drop a large gradient that nobody can ask for. A loop would keep one for each `W.T`."""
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
                leaf.grad = g if leaf.grad is None else read_only(leaf.grad) + g
                leaf.reached, leaf.cleared = True, False


def clear_gradients(values: Iterable[Storage]) -> None:
    refuse_if_tracing("zero_grad()")
    with lock:
        for value in values:
            read_only((leaf := value._node.leaf).grad)
            leaf.grad, leaf.cleared, leaf.resets = None, True, leaf.resets + 1
