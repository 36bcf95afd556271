"""A Value points at a Node of the graph, `self.node`. Each op on it adds one Node.

`a * b` and `np.tanh(a)` find their op, which calls `_record` below. (On two scalars, `*` takes a
short cut to the same Node.) The operators are in `interface.py`, `.grad` is in `leaves.py`, and
`.data` in `storage.py`. `v.data = x` and `v[i] = x` point `v` at a new Node, so a graph that was
recorded never changes.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..ops.op import Array, Op, Options
from .arrays import as_constant, as_output, snapshot_options
from .graph import Node, ancestors, backpropagate, fit_to_input
from .interface import ArrayInterface
from .leaves import is_worth_keeping, starting_seed, store_gradients
from .mode import current_mode
from .nan_masking import NanMasking, has_nan
from .nan_origin import describe_origin


class Value(ArrayInterface):
    """A scalar or tensor that records the ops applied to it. It copies `data`.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> (a * b + a).backward()
    >>> a.grad, b.grad
    (-2.0, 2.0)
    """

    __slots__ = ()

    def __init__(self, data: Any, label: str = "") -> None:
        self._start_as_leaf(data, label)  # a Node that has no op, and needs a gradient

    def _record(self, op: Op, inputs: Sequence[Array], options: Options) -> Value:
        """The forward pass of one op: compute its output, and remember where that came from."""
        mode, needs_grad, traced = current_mode(), False, False
        nodes, numbers = [], []
        for i, x in enumerate(inputs):
            node = x.node if isinstance(x, Value) else Node(as_constant(inputs, i, op))
            nodes.append(node)
            numbers.append(node.y)
            if node.needs_grad and op.rules[i] and mode.grad_enabled:
                needs_grad = True
            if node.traced or node.time < mode.trace_began:  # `jit` also traces older Values
                traced = True
        options = snapshot_options(options, op) if options else options

        y = as_output(op.forward(*numbers, **options), op, numbers)
        if needs_grad or traced:
            return self.from_node(Node(y, op, tuple(nodes), options, needs_grad, traced))
        return self.from_node(Node(y))  # nobody will ask how it was computed

    def backward(self, seed: Any = None) -> None:
        """Fill `.grad` on all that this was computed from. `seed` is its own gradient, or 1.

        On a leaf, the passes add up. On an intermediate Value, only the last one is kept.
        """
        seed = starting_seed(self, seed)
        order = ancestors(self.node)
        leaves = [node for node in order if not node.inputs]
        grads = gradients(order, seed, leaves, keep=is_worth_keeping)
        store_gradients(order, grads)  # `.grad += g` on a leaf, and `.grad = g` on the others


@np.errstate(all="ignore")
def gradients(
    order: list[Node],
    seed: Array,
    leaves: Sequence[Node],
    keep: Callable[[Node], Any],
    send: Callable[[Node, int, Array], Array] = fit_to_input,
    run: Callable[..., Iterator[tuple[Node, Array]]] = backpropagate,
    warn: Callable[[str], Any] = lambda text: warnings.warn(text, RuntimeWarning, stacklevel=5),
) -> dict[Node, Array]:
    """Backpropagate, and return {node: gradient} for the Nodes where `keep(node)` is true.

    In np.where(x > 0, np.sqrt(x), 0) the chain rule meets 0 * NaN at entries that do not count.
    So if a leaf ends with NaN, the pass runs once more with such entries masked. If the NaN
    stays, `warn` is told where it was born.
    """
    grads = {node: g for node, g in run(order, seed, send) if keep(node)}
    if any(map(has_nan, map(grads.get, leaves))):
        masking = NanMasking(order, seed, send)
        grads = {node: g for node, g in run(order, seed, masking.send) if keep(node)}
        if with_nan := [leaf for leaf in leaves if has_nan(grads.get(leaf))]:
            warn(describe_origin(with_nan[0], masking.nans, order))
    return grads
