"""`v[i] = x` and `v += x`, with NumPy's meaning. `buffers.py` does the bookkeeping."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..ops import joining
from ..ops.indexing import as_index, getitem
from ..ops.op import Array, Op, Options, TraceError, only_numbers
from ..ops.patches import index_of, scatter
from .arrays import read_only, snapshot_options
from .buffers import Buffer, Window
from .graph import Node
from .leaves import Leaves
from .mode import current_mode, switched
from .storage import lock


class Writes(Leaves):
    __slots__ = ()

    def _record_view(self, op: Op, inputs: Sequence[Array], options: Options) -> Any:
        """`op(self, *index arrays)`. Where NumPy's result is a view, ours is."""
        _, *arrays = inputs

        def cut(whole: Array) -> Array:
            return op(whole, *arrays, **options)

        if (
            self._window
            and self._is_costly_to_read()
            and not any(isinstance(x, Leaves) for x in arrays)
        ):
            options, window, places = snapshot_options(options, op), self._window, self._window.places()
            result, is_view = self.naming(Node(cut(self._node.y))), _is_view(cut(places), places)
            result._window = window.through(cut, version=-1)  # it is read when it is first used
            return result if is_view else self.naming(result.node)

        result = self._record(op, inputs, options)
        node, source = result._node, self._node
        options = node.options or snapshot_options(options, op)
        if not arrays and _is_view(node.y, source.y):
            window = self._opened()
            result._window = window.through(cut, window.version)
        if node.op is None and (source.leaf or source.op):  # for `w[0].grad` under no_grad
            node.op, node.inputs, node.options = (
                op,
                (source, *map(Node, map(np.array, arrays))),
                options,
            )
        return result

    def _is_costly_to_read(self) -> bool:
        """Whether it has pending writes, or is a large table whose `.data` someone holds."""
        window, buffer = self._opened(), self._opened().buffer
        if buffer.sources:
            return window.version != buffer.version
        is_held = buffer.exposed and buffer.exposed.held() is not None
        return bool(is_held) and not window.cuts and buffer.is_small(0)

    def __setitem__(self, index: Any, x: Any) -> None:
        if not self._node.y.ndim:
            raise TypeError("A scalar Value is a number, and has no entries. Write v = x.")
        with lock:
            window, index = self._opened(), as_index(index)
            if not window.places().flags.writeable:
                raise ValueError("This Value is a read-only view, as in NumPy. Write to v.copy().")
            places = getitem(window.places(), index)
            if not _is_window_on(x, window.buffer, places):  # `v[i] += x` ends with `v[i] = v[i]`
                values = self._as_written(x, places.shape)
                self._check_write(values)
                with switched(recording=True):
                    window.write(index, values, places)

    def _as_written(self, x: Any, shape: tuple[int, ...]) -> Array:
        """`x` as it is now, in a Value of this dtype that broadcasts to `shape`."""
        dtype = self._node.y.dtype
        if isinstance(x, (list, tuple)) and x:
            x = joining.stack(x) if _holds_value(x) else x
        if not isinstance(x, Leaves):
            x = self.naming(Node(read_only(as_numbers(only_numbers(x), "v[i] = x").astype(dtype))))
        while x.ndim > len(shape) and len(x) == 1:
            x = x[0]
        if any(n not in (1, m) for n, m in zip(x.shape[::-1], shape[::-1])) or x.ndim > len(shape):
            raise ValueError(
                f"v[i] = x: x has shape {x.shape}, which does not broadcast to {shape}."
            )
        return (
            self.naming(x.node)
            if x.dtype == dtype and current_mode().recording
            else x.astype(dtype)
        )

    def _check_write(self, values: Array) -> None:
        buffer, mode = self._opened().buffer, current_mode()
        leaf, needs_grad = buffer.node.leaf, buffer.node.needs_grad or buffer.gained_grad
        if buffer.node.time < mode.traced_before or leaf and values.traced:
            raise TraceError("A write to a Value from outside the function cannot be replayed.")
        if leaf and leaf.trains and mode.recording:
            raise _writing_to_a_leaf()
        if leaf and values.requires_grad:
            raise TypeError(
                "A frozen parameter cannot take numbers that carry a gradient, which would be lost. "
                "Write to p.copy(), or write x.detach()."
            )
        if needs_grad and not leaf and not mode.recording:
            raise TypeError(
                "Under no_grad, a write to a Value that carries a gradient would make that gradient "
                "wrong. Write outside no_grad, or to v.detach()."
            )
        buffer.notice_changes()
        buffer.withdraw()
        buffer.gained_grad |= values.requires_grad

    def _augmented(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        """`self += other` and its kin. A scalar is a number, so as in micrograd it is rebound."""
        leaf = self._node.leaf
        if not (self._node.y.ndim or leaf and leaf.reached):
            return op(self, other)
        if leaf and leaf.trains and current_mode().recording:
            raise _writing_to_a_leaf()
        result, old = op(self, other), self._node.y
        if result.shape != old.shape:
            raise ValueError(
                f"v += x and its kin cannot turn the shape {old.shape} into {result.shape}. "
                "For a new Value, write v = v + x."
            )
        with lock:
            if self._opened().cuts or old.ndim > 1 and result.node.y.strides != old.strides:
                self[...] = result
            else:  # the result is the whole new array
                self._check_write(result := self._as_written(result, old.shape))
                self._opened().buffer.replace(result.node)
        return self

    def _add_at(self, index: Any, x: Any) -> None:
        """np.add.at, which unlike `v[index] += x` counts a repeated index each time."""
        places = getitem(self._opened().places(), index := as_index(index))
        values = np.broadcast_to(self._as_written(x, places.shape), places.shape)
        window = self._opened()
        if isinstance(places, Leaves) or window.cuts or not window.buffer.is_small(places.size):
            self += scatter(values, at=[index], shape=self._node.y.shape)
        else:
            distinct, slots = np.unique(places, return_inverse=True)
            sums = scatter(values, at=[(slots.reshape(places.shape),)], shape=distinct.shape)
            where = index_of(distinct, self._node.y.shape)
            self[where] = getitem(self, where) + sums

    def _fill_diagonal(self, val: Any, wrap: bool = False) -> None:
        values = np.ravel(joining.stack([val]))
        chosen = np.full(self._node.y.shape, -1)  # NumPy says which of the values goes where
        np.fill_diagonal(chosen, np.arange(values.size), wrap)
        self[np.nonzero(chosen >= 0)] = values[chosen[chosen >= 0]]


def _is_view(part: Array, whole: Array) -> bool:
    return type(part) is np.ndarray and part.ndim > 0 and np.may_share_memory(part, whole)


def _is_window_on(x: Any, buffer: Buffer, places: Array) -> bool:
    window: Window | None = x._window if isinstance(x, Leaves) else None
    if not window or window.buffer is not buffer or type(places) is not np.ndarray:
        return False
    is_alike = window.recording or not current_mode().recording
    return is_alike and window.places().__array_interface__ == places.__array_interface__


def _holds_value(x: Any) -> bool:
    return isinstance(x, Leaves) or isinstance(x, (list, tuple)) and any(map(_holds_value, x))


def _writing_to_a_leaf() -> TypeError:
    return TypeError(
        "This Value is a leaf that trains, so a write to it could mean two things. To change the "
        "parameter, write under `with tg.no_grad():`, or to its data: p.data -= lr * p.grad. For a "
        "result that depends on it, write q = p - x, or write to p.copy()."
    )
