"""Gradients of gradients. Give the rules Values in place of numbers, and they record a graph."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..ops.conversion import as_floats
from ..ops.op import Array
from .arrays import read_only
from .graph import Node, backpropagate, fit_to_input
from .value import Value


def as_value(x: Array) -> Value:
    """`x` if it is a Value, else a constant one with a copy of its numbers."""
    return x if isinstance(x, Value) else lifted(as_floats(x, "Value"))


def lifted(x: Array) -> Array:
    """An array of floats as a constant Value. A rule's `x.dot(v)` would fail if x were an array."""
    is_plain = isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind == "f"
    return Value.from_node(Node(read_only(x))) if is_plain else x


def as_operand(node: Node) -> Array:
    """`node` as a rule should see it: a Value, unless it holds fixed integers or booleans."""
    return Value.from_node(node) if node.traced or node.y.dtype.kind == "f" else node.y


def backpropagate_values(
    order: list[Node],
    seed: Array,
    send: Callable[[Node, int, Array], Array] = fit_to_input,
    unwrap: Callable[[Node], Array] = as_operand,
) -> Iterator[tuple[Node, Array]]:
    """`backpropagate`, where each gradient is a Value that can be differentiated in its turn."""
    node = order[-1]
    try:
        for node, g in backpropagate(order, lifted(seed), lambda *to: lifted(send(*to)), unwrap):
            yield node, g
    except (TypeError, AttributeError) as error:
        raise TypeError(
            f"{node.op.name}: its rule runs on plain arrays only, which serves backward() but not "
            "second derivatives, jvp, formulas or compile. Write the rule with NumPy functions "
            f"and other ops. On Values it raised: {error}"
        ) from error


def descendants(sources: Iterable[Node], order: list[Node]) -> list[Node]:
    """The part of a topological `order` that is one of `sources`, or depends on one."""
    reached = set(sources)
    for node in order:
        if not reached.isdisjoint(node.inputs):
            reached.add(node)
    return [node for node in order if node in reached]
