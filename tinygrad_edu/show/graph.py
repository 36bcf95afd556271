"""A copy of a graph, as a reader sees it: each Node has its name as `label`, and its `grad`."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from .. import nn
from ..check.names import inside, names_of
from ..engine import (
    NOT_KEPT,
    Node,
    Value,
    ancestors,
    descendants,
    fit_to_input,
    gradients,
    read_only,
)
from ..ops.op import Array, Op
from ..ops.patches import Patches

MOST_VALUES = 20_000
CONVOLUTION = [
    "Each output hands its gradient, times a weight, to the pixel under that weight.",
    "A weight gets the sum, over all windows, of output gradient times pixel under it.",
    "A bias gets the sum of the gradients in its channel.",
]


class Layer(Op):
    """A whole convolution or pooling, shown as one op. Its rules are sentences, one per input."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(type(module).__name__, module, None)
        how = (
            "to the greatest pixel" if isinstance(module, nn.MaxPool2d) else "equally to the pixels"
        )
        pooling = [f"Each output hands its gradient {how} of its window."]
        self.sentences = CONVOLUTION if isinstance(module, nn.Conv2d) else pooling


class Graph:
    """`nodes` are the copies that have a name, in the order of the forward pass.

    `who` and the advice on what to do `instead` are for error messages.
    """

    def __init__(self, root: Any, who: str, instead: str, wrt: Any = None) -> None:
        _check(root, who, instead)
        names = self.names = names_of(root)
        self.order = ancestors(root.node)  # the user's own Nodes, which a backward pass visits
        self.sources = _sources(wrt, names) if wrt is not None else []
        if self.sources:
            self.order = descendants(self.sources, self.order)
        self.copies: dict[Node, Node] = {}  # of each of the user's Nodes that has a name
        self.edges: dict[tuple[Node, int], tuple[Node, int]] = {}  # (op, input): in the copy
        self.shares: dict[Node, dict[int, Array]] = {}  # what each input got of a Node's gradient
        self.warnings: list[str] = []

        by_name: dict[str, Node] = {}
        with_inputs = set(self.order) - set(self.sources) if self.sources else names
        for node, name in names.items():
            if name not in by_name:
                # Traced, so that a rule that runs on it leaves a formula behind.
                copy = by_name[name] = Node(node.y, needs_grad=node.needs_grad, traced=True)
                copy.label, copy.time = name, node.time
                if node.inputs and node in with_inputs:
                    self._connect(copy, node)
            self.copies[node] = by_name[name]
        self.nodes = ancestors(self.copies[root.node], keep=lambda x: x.label)

    def _connect(self, copy: Node, node: Node) -> None:
        """Give `copy` the op and the inputs of `node`, or of the whole layer that made it."""
        module, made = inside(node)
        copy.op, copy.options = (Layer(module), {}) if module else (node.op, node.options)
        copy.notes = node.notes
        for step in (*made, node):
            for i, x in enumerate(step.inputs):
                if x in self.names or not module:
                    self.edges[step, i] = copy, len(copy.inputs)
                    copy.inputs += (self.copies.get(x, x),)
        if module and not (image := copy.inputs[0]).needs_grad and image.time > node.notes[0][1]:
            # A constant image enters the graph with its batch axis already moved to the end.
            image.y = np.moveaxis(image.y, 3, 0)[0 if node.y.ndim == 3 else ...]

    def backpropagate(self, seed: Array, keep_shares: bool = False) -> None:
        """Fill in the gradients by the engine's own pass, which leaves every `.grad` alone."""

        def send(node: Node, i: int, share: Array) -> Array:
            share = fit_to_input(node, i, share)
            if keep_shares and (node, i) in self.edges:
                sender, i = self.edges[node, i]
                kept = share
                if isinstance(share, Patches):  # copied, as the engine will add to it in place
                    kept = replace(share, pieces=[*share.pieces], indices=[*share.indices])
                self.shares.setdefault(sender, {})[i] = kept
            return share

        leaves = self.sources or [node for node in self.order if not node.inputs]
        keep = self.names.__contains__
        grads = gradients(self.order, seed, leaves, keep, send, warn=self.warnings.append)
        for node, g in grads.items():
            copy = self.copies[node]
            copy.grad = read_only(g) if copy.grad is None else copy.grad + read_only(g)

    def read_current_gradients(self) -> None:
        for node in filter(self.names.__contains__, self.order):
            g = (node.leaf or node).grad
            g = np.zeros_like(node.y) if g is None else "not kept" if g is NOT_KEPT else g
            self.copies[node].grad = g


def _check(root: Any, who: str, instead: str) -> None:
    """Refuse what has no graph, or too large a one, without walking all of it."""
    if not isinstance(root, Value):
        raise TypeError(f"{who}: got a {type(root).__name__}. Pass a Value, such as the loss.")
    if not root.requires_grad:
        raise ValueError(
            f"{who}: this Value has no graph. It was made under tg.no_grad(), or only from "
            "detached and frozen Values. Compute it outside no_grad, from one that requires_grad."
        )
    count = itertools.count()
    found = ancestors(root.node, keep=lambda x: x.needs_grad and next(count) < MOST_VALUES)
    if len(found) > MOST_VALUES:
        raise ValueError(f"{who}: the graph has more than {MOST_VALUES:,} Values. {instead}")


def _sources(wrt: Any, names: dict[Node, str]) -> list[Node]:
    """The Nodes of `wrt`, which is a Value or its name."""
    if isinstance(wrt, str):
        found = [x for x in names if names[x] == wrt]
    elif isinstance(wrt, Value):
        found = [x for x in names if (x.leaf or x) is (wrt.node.leaf or wrt.node)]
    else:
        raise TypeError(f"explain: wrt is a {type(wrt).__name__}. Pass one Value, or its name.")
    if not (found := [x for x in found if x.needs_grad]):
        raise ValueError(
            "explain: no gradient reaches wrt. Pass a Value that the result was computed from, and "
            "that is not frozen or detached. For an entry such as w[0, 1], pass the whole of w."
        )
    return found
