"""The graph, and backpropagation through it. With `value.py`, this is the whole algorithm.

`a * b + a` makes four Nodes: a, b, their product and the sum. An op has a *rule* for each input,
like micrograd's `_backward`. It gets `g`, the gradient at the output `y`, and the inputs, and it
returns that input's *share*: what to add to its gradient. For the product:

    Op("multiply", operator.mul, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from ..ops.op import Array, Options, checked_share
from ..ops.shape import sum_to
from .arrays import read_only

clock = itertools.count(1).__next__  # 1, 2, 3, ...: the order in which Nodes are made


class Node:
    """One step of the forward pass, `y = op(*inputs, **options)`. Plain data has no op."""

    __slots__ = (
        *("y", "op", "inputs", "options", "needs_grad", "traced", "time"),
        *("grad", "label", "leaf", "value", "returned_by"),
    )

    def __init__(
        self,
        y: Array,
        op: Any = None,
        inputs: tuple[Node, ...] = (),
        options: Options = {},  # noqa: B006 (nothing changes it)
        needs_grad: bool = False,
        traced: bool = False,
    ) -> None:
        self.y, self.op, self.inputs, self.options = y, op, inputs, options
        self.needs_grad = needs_grad  # whether it depends on a Value that trains
        self.traced = traced  # whether `jit` or `vmap` will compute it again from other numbers
        self.time = clock()

        # The fields above never change. These are set later, and backpropagation reads none.
        self.grad: Array = None
        self.label = ""
        self.leaf: Any = None  # for a parameter: its Leaf, which holds .grad and outlives the Node
        self.value: Any = None  # a weak reference to the Value that points at it
        self.returned_by: tuple[Any, ...] = ()  # (layer, time of its call), for pictures

    def __repr__(self) -> str:
        return f"Node({self.op.name if self.op else self.label or 'data'}, y={self.y})"


def ancestors(*roots: Node, keep: Callable[[Node], Any] = attrgetter("needs_grad")) -> list[Node]:
    """`roots` and what they were computed from, inputs first: a topological order.

    The search stops wherever `keep(node)` is false: by default, at the constants.
    """
    found, seen = list(dict.fromkeys(roots)), set(roots)
    for node in found:  # a list that grows as it is read; recursion would limit the depth
        for x in node.inputs:
            if x not in seen and keep(x):
                seen.add(x)
                found.append(x)
    return sorted(found, key=attrgetter("time"))  # a Node is always younger than its inputs


def fit_to_input(node: Node, i: int, share: Array) -> Array:
    """Give `share` the shape and dtype of input `i`.

    A bias that was broadcast to 32 rows was used 32 times, so its share is the sum of the rows.
    """
    x = node.inputs[i].y
    if type(share) is type(x) is np.float64:  # two scalars always fit
        return share
    if getattr(share, "shape", None) != x.shape:
        share = sum_to(checked_share(node, i, share), x.shape)
    return share if share.dtype == x.dtype else share.astype(x.dtype)


def backpropagate(
    order: list[Node],
    seed: Array,
    send: Callable[[Node, int, Array], Array] = fit_to_input,
    unwrap: Callable[[Node], Array] = lambda node: node.y,
) -> Iterator[tuple[Node, Array]]:
    """Yield each Node of `order` with its gradient, starting from `seed` at the last.

    The rules get `unwrap(node)`, which by default is plain numbers. If it gives Values, the rules
    record a graph of the gradient: to differentiate again, to print or to compile.
    Each share leaves through `send`. Replace it to watch the shares, or to change them.
    """
    grads: dict[Node, Array] = dict.fromkeys(order)  # None, until a share arrives
    grads[order[-1]] = seed
    for node in reversed(order):
        g = grads.pop(node)  # complete, since everything that used this Node came after it
        if g is None:
            continue
        if type(g) is not np.float64:  # several rules may see one array, so none may change it
            g = read_only(g, node)
        yield node, g
        if not node.inputs:
            continue
        args = [g, unwrap(node)]
        for x in node.inputs:
            args.append(unwrap(x))
        for i, x in enumerate(node.inputs):
            if x in grads and (rule := node.op.rules[i]):  # if this input needs a gradient
                share = send(node, i, rule(*args, **node.options))  # the chain rule
                # A Node that was used twice affects the result by two paths, so its shares add.
                grads[x] = share if grads[x] is None else grads[x] + share
