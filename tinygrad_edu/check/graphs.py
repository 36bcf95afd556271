"""The engine's gradient of a function of Values, as a `Problem`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import trees
from ..engine import (
    Node,
    Value,
    ancestors,
    as_value,
    assign,
    backpropagate,
    backpropagate_values,
    clock,
    descendants,
    fit_to_input,
    gradients,
    read_only,
)
from ..ops.op import Array
from .problem import Problem, WrongShape, joined

UNCONNECTED = (
    "To the engine, f is constant: no graph leads from what is checked to its result. To check a "
    "model, pass wrt=model. Or look in f for .data, .item(), .detach(), no_grad or a compiled "
    "function."
)


class Graph(Problem):
    """`f()` as a function of the `named` leaves, whose numbers it replaces with float64 ones."""

    def __init__(
        self, f: Callable[[], Any], named: Sequence[tuple[str, Value]], rng: np.random.Generator
    ) -> None:
        super().__init__([(name, leaf.node.y) for name, leaf in named])
        self.f, self.named, self.leaves = f, named, [leaf for _, leaf in named]
        start, output = clock(), self.output(self.x)
        self.nodes = self._between(output)
        if any(node.inputs and node.time < start for node in self.nodes):
            raise ValueError(
                "gradcheck: f uses a Value that was computed from the parameters before the check, "
                "so it cannot follow them as they move. Compute that Value inside f."
            )
        self.choose_weights(joined([output.node.y]), rng if output.size != 1 else None)
        if not self.nodes:
            self.remarks = [UNCONNECTED]

    def place(self, x: Array) -> None:
        assign(self.leaves, map(read_only, self.split(x)))

    def output(self, x: Array) -> Value:
        self.place(x)
        return as_one_value(self.f())

    def outputs(self, x: Array) -> Array:
        return np.ravel(self.output(x).node.y)

    def gradient(self, x: Array) -> Array:
        # A rule that forgets to multiply by g is right for the seed 1, and for no other.
        return self._seeded(x, 2) / 2

    def ignores_seed(self) -> bool:
        return bool(np.nan_to_num(self._seeded(self.x, 0)).any())

    def _seeded(self, x: Array, factor: float) -> Array:
        y = self.output(x)
        seed = read_only((factor * self.weights).reshape(y.shape).astype(y.dtype))
        return joined(self._gradients(y, seed))

    def _between(self, y: Value) -> list[Node]:
        """The Nodes on the way from the leaves to `y`."""
        order, wanted = ancestors(y.node), {leaf.node.leaf for leaf in self.leaves}
        return descendants([node for node in order if node.leaf in wanted], order)

    def _gradients(self, y: Value, seed: Array, run: Any = backpropagate) -> list[Array]:
        """Backpropagation that leaves every `.grad` alone. It gives no warning at a NaN."""
        order, found = self._between(y), dict[Any, Array]()
        ends = [node for node in order if node.leaf]
        if order:
            grads = gradients(order, seed, ends, lambda x: x.leaf, _send, run, lambda text: None)
            for node, g in grads.items():
                found[node.leaf] = found.get(node.leaf, 0) + g
        return [found.get(leaf.node.leaf, np.zeros(leaf.shape)) for leaf in self.leaves]

    def derivative(self, rng: np.random.Generator) -> Graph:
        """The problem of checking the gradient of this one's gradient."""

        def gradient() -> list[Array]:
            y = as_one_value(self.f())
            return self._gradients(y, seed.reshape(y.shape), backpropagate_values)

        # In a larger graph g varies too, so the rules must be differentiable in g as well.
        seed = Value(self.weights)
        self.place(self.x)
        second = Graph(gradient, [*self.named, ("g", seed)], rng)
        second.is_float32, second.subject = self.is_float32, "engine's second derivative"
        second.remarks = [
            "The numbers are slopes of the gradient, summed with random weights. "
            "The incoming gradient g counts as an argument."
        ]
        return second


def _send(node: Node, i: int, share: Array) -> Array:
    """Here a rule's wrong shape is a finding, rather than an error."""
    try:
        return fit_to_input(node, i, share)
    except ValueError as error:
        raise WrongShape(str(error), node.op.name) from None


def as_one_value(result: Any) -> Value:
    outputs = trees.leaves(result)
    if not outputs or any(y is None for y in outputs):
        raise TypeError(f"gradcheck: f returned {result!r:.60}. Return the Value to differentiate.")
    return as_value(outputs[0] if len(outputs) == 1 else np.concatenate(outputs, axis=None))
