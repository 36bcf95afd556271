"""Where a graph begins: making a leaf, stepping it, and storing it in a pickle."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..conversion import as_floats
from ..ops.op import Array
from ..ops.shape import cast, copy
from .arrays import read_only
from .graph import Node
from .mode import refuse_if_tracing
from .storage import Leaf, Storage, lock


class Leaves(Storage):
    __slots__ = ()

    def _start_as_leaf(self, data: Any, label: str) -> None:
        if not isinstance(label, str):
            raise TypeError(
                f"Value: the second argument is a label, but this is a {type(label).__name__}. Pass "
                "a string. To give a new function its derivative, write tg.Op(name, forward, rule)."
            )
        if isinstance(data, Storage) and data.traced and not data.requires_grad:
            node = cast(data, dtype=as_floats(data.node.y, "Value").dtype).node
            node.needs_grad, node.label = True, label
        else:
            y = np.float64(data) if type(data) is float else read_only(as_floats(data, "Value"))
            node = Node(y, needs_grad=True)
            node.leaf = Leaf(label)
        self._node, self._window, node.value = node, None, weakref.ref(self)

    def __getstate__(self) -> tuple[Any, ...]:
        """A leaf is stored whole; an inner Value as its numbers, detached."""
        numbers, leaf = self._taken_out("Pickling a Value"), self._node.leaf
        return numbers, gradient_of(self), self.label, bool(leaf), bool(leaf and leaf.trains)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        numbers, grad, label, is_leaf, trains = state
        self._start_as_leaf(numbers, "")
        self.requires_grad = trains
        if not (is_leaf or trains):
            self._node.leaf = None
        self.grad, self.label = grad, label

    def __deepcopy__(self, memo: Any = None) -> Any:
        """A new leaf, for a leaf. The copy of an inner Value passes its gradient on."""
        twin = object.__new__(type(self)) if self.node.leaf else copy(self)
        if self._node.leaf:
            twin.__setstate__(self.__getstate__())
        twin.label = self.label
        return twin

    __copy__ = __deepcopy__


def is_leaf(x: Any) -> bool:
    """Whether `x` is a Value that was made from data, frozen or not."""
    return isinstance(x, Storage) and x._node.leaf is not None


def gradient_of(value: Storage) -> Array:
    """A leaf's gradient with no copy, or None if it has been given none since `zero_grad`."""
    leaf = value._node.leaf
    # Reading `.grad` makes zeros, which count only if the user has written to them.
    if leaf is None or leaf.cleared and (leaf.grad is None or not leaf.grad.any()):
        return None
    return leaf.grad


def clear_gradients(leaves: Iterable[Storage]) -> None:
    refuse_if_tracing("zero_grad()")
    with lock:
        for value in leaves:
            if (leaf := value._node.leaf).exposed:
                leaf.withdraw()
            leaf.grad, leaf.cleared = None, True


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
