"""A copy of the user's graph in which each Node has its name as `label`, and its own `grad`."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from .. import nn
from ..check.names import inside, names_of
from ..engine import Node, Value, ancestors, descendants, fit_to_input, gradients, read_only
from ..ops.op import Array, Op
from ..ops.patches import Patches

MOST_VALUES = 20_000
# A convolution or a pooling is shown as one op. Its rules are sentences, one for each input.
LAYER_RULES = {
    nn.Conv2d: [
        "Each output hands its gradient, times a weight, to the pixel under that weight.",
        "A weight gets the sum, over all windows, of output gradient times pixel under it.",
        "A bias gets the sum of the gradients in its channel.",
    ],
    nn.MaxPool2d: ["Each output hands its gradient to the greatest pixel of its window."],
    nn.AvgPool2d: ["Each output hands its gradient equally to the pixels of its window."],
}


class Graph:
    """`order` has the user's Nodes, and `nodes` our copies. `who` and `advice` are for errors."""

    def __init__(self, root: Any, who: str, advice: str, wrt: Any = None) -> None:
        if not isinstance(root, Value):
            raise TypeError(f"{who}: got a {type(root).__name__}. Pass a Value, such as the loss.")
        if not root.requires_grad:
            raise ValueError(
                f"{who}: this Value has no graph. It was made under tg.no_grad(), or only from "
                "detached and frozen Values. Compute it outside no_grad, from one that trains."
            )
        count = itertools.count()  # so that a huge graph is refused without walking all of it
        self.order = ancestors(root.node, keep=lambda x: x.needs_grad and next(count) < MOST_VALUES)
        if len(self.order) > MOST_VALUES:
            raise ValueError(f"{who}: the graph has more than {MOST_VALUES:,} Values. {advice}")
        names = names_of(root)
        self.wrt = _nodes_of(wrt, names) if wrt is not None else []
        if self.wrt:
            self.order = descendants(self.wrt, self.order)
        self.copies: dict[Node, Node] = {}  # from each of the user's named Nodes to its copy
        self.edges: dict[tuple[Node, int], tuple[Node, int]] = {}  # the same for (Node, input)
        self.shares: dict[Node, dict[int, Array]] = {}  # [copy][i] is what its input i was sent
        self.rules_in_words: dict[Node, list[str]] = {}
        self.warnings: list[str] = []

        by_name: dict[str, Node] = {}  # a constant that is used twice has two Nodes, and one copy
        # With `wrt`, an op that does not depend on it is shown as a number, with no inputs.
        with_inputs = set(self.order) - set(self.wrt) if self.wrt else names
        for node, name in names.items():
            if name not in by_name:
                # Ops on a traced Node are always recorded: that is how a rule becomes a formula.
                copy = by_name[name] = Node(node.y, needs_grad=node.needs_grad, traced=True)
                copy.label, copy.time = name, node.time
                if node.inputs and node in with_inputs:
                    self._connect(copy, node)
            self.copies[node] = by_name[name]
        self.nodes = ancestors(self.copies[root.node], keep=lambda x: x.label)

    def _connect(self, copy: Node, node: Node) -> None:
        """Give `copy` the op and the inputs of `node`, or of the whole layer that made it."""
        layer, inner_nodes = inside(node)
        copy.op, copy.options, copy.returned_by = node.op, node.options, node.returned_by
        for step in (*inner_nodes, node):
            for i, x in enumerate(step.inputs):
                if x in self.copies or not layer:
                    self.edges[step, i] = copy, len(copy.inputs)
                    copy.inputs += (self.copies.get(x, x),)
        if layer:
            copy.op, copy.options = Op(type(layer).__name__, layer, None), {}
            kind = next(kind for kind in LAYER_RULES if isinstance(layer, kind))
            self.rules_in_words[copy] = LAYER_RULES[kind]
            # The layer moved a constant image's batch axis to the end, unrecorded. Move it back.
            image = copy.inputs[0]
            if not image.needs_grad and image.time > node.returned_by[0][1]:
                image.y = np.moveaxis(image.y, 3, 0)[0 if node.y.ndim == 3 else ...]

    def backpropagate(self, seed: Array, keep_shares: bool = False) -> None:
        """Fill in the gradients by the engine's own pass, which leaves every `.grad` alone."""

        def send(node: Node, i: int, share: Array) -> Array:
            share = kept = fit_to_input(node, i, share)
            if keep_shares and (node, i) in self.edges:
                if isinstance(share, Patches):  # copied, as the engine will add to it in place
                    kept = replace(share, pieces=[*share.pieces], indices=[*share.indices])
                copy, i = self.edges[node, i]
                self.shares.setdefault(copy, {})[i] = kept
            return share

        leaves = self.wrt or [node for node in self.order if not node.inputs]
        keep = self.copies.__contains__
        grads = gradients(self.order, seed, leaves, keep, send, warn=self.warnings.append)
        for node, g in grads.items():
            copy = self.copies[node]
            copy.grad = read_only(g) if copy.grad is None else copy.grad + read_only(g)


def _nodes_of(wrt: Any, names: dict[Node, str]) -> list[Node]:
    if isinstance(wrt, str):
        found = [x for x in names if x.needs_grad and names[x] == wrt]
    elif isinstance(wrt, Value):
        found = [x for x in names if x.needs_grad and (x.leaf or x) is (wrt.node.leaf or wrt.node)]
    else:
        raise TypeError(f"explain: wrt is a {type(wrt).__name__}. Pass one Value, or its name.")
    if not found:
        raise ValueError(
            "explain: no gradient reaches wrt. Pass a Value that the result was computed from, and "
            "that is not frozen or detached. For an entry such as w[0, 1], pass the whole of w."
        )
    return found
