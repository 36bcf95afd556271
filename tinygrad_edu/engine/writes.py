"""`v[i]`, `v[i] = x` and `v += x`, with NumPy's meaning. `buffers.py` does the bookkeeping."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops.conversion import as_numbers
from ..ops.indexing import as_index, getitem
from ..ops.op import Array, Op, Options, TraceError
from ..ops.patches import index_of
from ..ops.writing import fitted, put
from .arrays import read_only, snapshot_options
from .buffers import Window
from .graph import Node
from .leaves import Trainable
from .mode import current_mode, switched
from .storage import lock


class Writable(Trainable):
    __slots__ = ()

    def _record_view(self, op: Op, inputs: Sequence[Array], options: Options) -> Any:
        """`op(self, *index arrays)`. Where NumPy's result is a view, ours is: even v[..., 0]."""
        arrays, options, window = inputs[1:], snapshot_options(options, op), self._window

        def view(whole: Array) -> Array:
            return op(whole, *arrays, **options)

        if window and window.is_costly_to_read() and all(type(x) is np.ndarray for x in arrays):
            result, places = self.from_node(Node(read_only(view(self.layout)))), window.places()
            result._window = _view_window(window, view, version=-1)  # read when it is first used
            return result if _is_view(view(places), places) else self.from_node(result.node)

        result = self._record(op, inputs, options)
        node, source = result._node, self._node
        strided = self.strided if window and window.cuts else source.y
        may_be_0d_view = not node.y.ndim and ... in options.get("at", [...])  # unlike v[0]
        must_cut_again = may_be_0d_view or strided is not source.y  # node.y would not show it
        if not arrays and _is_view(view(strided) if must_cut_again else node.y, strided):
            result._window = _view_window(window := self._open_window(), view, window.version)
        if node.op is None and (source.leaf or source.op):  # `w[0].grad` works under no_grad too
            node.op, node.options = op, options
            node.inputs = (source, *[Node(np.array(x)) for x in arrays])
        return result

    def __setitem__(self, index: Any, x: Any) -> None:
        if not (self.layout.ndim or self._window and self._window.is_array):
            raise TypeError("A scalar Value is a number, and has no entries. Write v = x.")
        with lock:
            window, buffer, index = self._open_window(), self._open_window().buffer, as_index(index)
            if self._is_read_only():
                raise ValueError(
                    "This view is read-only, as NumPy's is, or because its parameter has been "
                    "stepped since it was made. Make it again, or write to v.copy()."
                )
            places = getitem(window.places(), index)
            values = self._checked_for_writing(fitted(x, places.shape))
            with switched(grad_enabled=True):
                if isinstance(places, Writable) or not buffer.is_small(places.size):
                    whole = self.from_node(buffer.whole())
                    index = index_of(places, whole.layout.shape) if window.cuts else index
                    buffer.replace(put(whole, index, values).node)
                elif places.size:
                    buffer.write_later(places, values)

    def _augmented(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        """`self += other`, `*=` and so on. For a scalar that makes a new Value, as in micrograd.

        But once a scalar leaf has had a gradient, `p -= lr * p.grad` must update that very leaf.
        """
        result, old, leaf = op(self, other), self.layout, self._node.leaf
        if not (old.ndim or leaf and leaf.reached or self._window and self._window.is_array):
            return result
        result = fitted(result, old.shape, exactly=True)
        with lock:
            if self.is_view or result.layout.strides != old.strides:
                self[...] = result
            else:  # the result is the whole new array
                self._open_window().buffer.replace(self._checked_for_writing(result).node)
        return self

    def _checked_for_writing(self, x: Any) -> Any:
        """`x` as a Value of this dtype. Raises if writing it here would lose a gradient."""
        window, mode, dtype = self._open_window(), current_mode(), self.layout.dtype
        buffer = window.buffer
        if not isinstance(x, Writable):
            x = self.from_node(Node(read_only(as_numbers(x, "v[i] = x").astype(dtype))))
        x = self.from_node(x.node) if x.dtype == dtype and mode.grad_enabled else x.astype(dtype)
        leaf, grad_enabled = buffer.node.leaf, mode.grad_enabled and window.grad_enabled
        if buffer.node.time < mode.trace_began or leaf and x.traced:
            raise TraceError("A write to a Value from outside the function cannot be replayed.")
        if leaf and leaf.trains and mode.grad_enabled:
            raise TypeError(
                "This is a leaf that trains. To change it, write under `with tg.no_grad():`, or as "
                "p.data -= lr * p.grad. For a new Value, write t = t + x, or write to p.copy()."
            )
        if leaf and x.requires_grad:
            raise TypeError(
                "A frozen parameter cannot take numbers that carry a gradient, which would be "
                "lost. Write to p.copy(), or write x.detach()."
            )
        if buffer.needs_grad and not leaf and not grad_enabled:
            raise TypeError(
                "Under no_grad, or through a view made there, a write to a Value that carries a "
                "gradient would make that gradient wrong. Write outside no_grad, or to v.detach()."
            )
        buffer.notice_changes()
        buffer.stop_watching_data()
        return x


def _view_window(window: Window, view: Callable[[Array], Array], version: int) -> Window:
    grad_enabled = window.grad_enabled and current_mode().grad_enabled
    return Window(window.buffer, (*window.cuts, view), version, grad_enabled, is_array=True)


def _is_view(part: Array, whole: Array) -> bool:
    return type(part) is np.ndarray and np.may_share_memory(part, whole)
