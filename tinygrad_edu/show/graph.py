"""A graph as it is shown: each Value with a name, its numbers as recorded, and its gradient."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.arrays import LARGE
from ..engine.call import Call
from ..engine.traversal import gradients, topological_order
from ..engine.value import Value
from ..ops.indexing import Patches
from ..ops.op import Array
from .terms import printable


@dataclass(eq=False)
class Node:
    value: Value | None  # None for an array that was used as a constant
    numbers: Array
    name: str = ""
    inputs: list[Node | None] = field(default_factory=list)  # None for a constant number
    grad: Array = None
    shares: dict[int, Array] = field(default_factory=dict)  # what each input got of `grad`

    @property
    def call(self) -> Call:
        assert self.value is not None
        return self.value._call


def check_graph(root: Any, who: str, most: int, instead: str) -> None:
    """Refuse what has no graph, or one of more than `most` Values, without walking all of it."""
    if not isinstance(root, Value):
        raise TypeError(f"{who}: got a {type(root).__name__}. Pass a Value, such as the loss.")
    if not root.requires_grad:
        raise ValueError(
            f"{who}: this Value has no graph. It was made under tg.no_grad(), or only from "
            "detached and frozen Values. Compute it outside no_grad, from one that requires_grad."
        )
    seen, waiting = {root}, [root]
    while waiting:
        parents = {x for x in waiting.pop()._call.parents if x is not None} - seen
        seen |= parents
        waiting += parents
        if len(seen) > most:
            raise ValueError(f"{who}: the graph has more than {most:,} Values. {instead}")


def read(root: Value, seed: Array) -> tuple[list[Node], list[str]]:
    """The nodes in the order of the forward pass, and the engine's warnings.

    With no `seed` there is no backward pass. With one, it touches no `.grad`.
    """
    order = topological_order(root)
    nodes: dict[Any, Node] = {}
    for value in order:
        call = value._call
        inputs = [_input(nodes, parent, x) for parent, x in zip(call.parents, call.inputs)]
        nodes[value] = Node(value, call.y if inputs else None, inputs=inputs)
    if len(order) == 1:
        nodes[root].numbers = root._numbers()
    _name(list(nodes.values()))

    warnings: list[str] = []
    if seed is not None:
        leaves = [value for value in order if not value._call.parents]
        grads = gradients(order, seed, leaves, lambda v: _Watched(nodes[v]), warnings.append)
        for value in order:
            nodes[value].grad = grads[value]
    return list(nodes.values()), warnings


def _input(nodes: dict[Any, Node], parent: Value | None, numbers: Array) -> Node | None:
    if parent is not None:
        if nodes[parent].numbers is None:  # a leaf's own data may have been updated since
            nodes[parent].numbers = numbers
        return nodes[parent]
    if not np.ndim(numbers):
        return None
    # Each use of a constant has a copy of its own, except that the engine shares the large ones.
    content = numbers.tobytes() if numbers.nbytes < LARGE else id(numbers)
    return nodes.setdefault((numbers.shape, numbers.dtype, content), Node(None, numbers))


class _Watched(Call):
    """A call that keeps the shares it hands out. If the engine runs twice, the second counts."""

    def __init__(self, node: Node) -> None:
        call = node.call
        super().__init__(call.op, call.parents, call.y, call.inputs, call.options)
        self.kept = node.shares

    def fitted(self, i: int, share: Array) -> Array:
        share = self.kept[i] = super().fitted(i, share)
        if isinstance(share, Patches):  # the engine adds the later ones to it in place
            return Patches(share.shape, [*share.pieces], [*share.indices])
        return share


def _name(nodes: list[Node]) -> None:
    """A label that stands once is the name. The others are numbered: weight_1, v1, c1."""
    labels = [printable(node.value.label) if node.value is not None else "" for node in nodes]
    if not labels[-1] and "f" not in labels:
        labels[-1] = "f"
    counts = Counter(labels)
    numbers: dict[str, Any] = defaultdict(lambda: itertools.count(1))
    for node, label in zip(nodes, labels):
        stem = f"{label}_" if label else "c" if node.value is None else "v"
        numbered = (f"{stem}{n}" for n in numbers[stem])
        is_unique = label and counts[label] == 1
        node.name = label if is_unique else next(x for x in numbered if x not in counts)
