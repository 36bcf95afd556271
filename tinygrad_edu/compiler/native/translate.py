"""From a graph to a Schedule, one Node at a time. What has no lowering is left to NumPy."""

import operator
from collections import Counter
from contextlib import suppress

import numpy as np

from ...engine import Node, ancestors
from ...ops.op import Array, is_ours
from .ir import TYPES
from .lowering import CHECKS, LOWERINGS, product
from .schedule import NotNative, NumPyCall, Schedule
from .tensors import Tensor, constant, empty


def translate(plan: Schedule, given: dict[Node, Tensor], outputs: list[Node]) -> dict[Node, Tensor]:
    """Add the steps that lead from the `given` Nodes to `outputs`."""
    tensors = dict(given)
    needed = ancestors(*(y for y in outputs if y not in given), keep=lambda x: x not in given)
    uses = Counter([*outputs, *(x for node in needed for x in node.inputs)])
    # In x @ w + b, the product's sums can start from b, so the product is left to the addition.
    products = {
        node: x
        for node in needed
        for x in node.inputs
        if uses[x] == 1 and x not in given and _is_added(x, node)
    }
    postponed = set(products.values())
    for node in needed:
        if node.op is None:
            tensors[node] = constant(node.y)
        elif node in products:
            (start,) = (x for x in node.inputs if x is not products[node])
            a, b = products[node].inputs
            tensors[node] = product(plan, node.y, tensors[a], tensors[b], tensors[start])
        elif node not in postponed:
            tensors[node] = _lowered(plan, node, [tensors[x] for x in node.inputs])
    return tensors


def _is_added(x: Node, node: Node) -> bool:
    if not (x.op and x.op.forward is operator.matmul and node.op.forward is operator.add):
        return False
    operands = [each.y for each in (*x.inputs, *node.inputs)]
    is_uniform = {each.dtype for each in operands} in ({np.dtype("f4")}, {np.dtype("f8")})
    return is_uniform and x.y.shape == node.y.shape and min(each.ndim for each in operands[:2]) > 1


def _lowered(plan: Schedule, node: Node, inputs: list[Tensor]) -> Tensor:
    y, name, forward, options = node.y, node.op.name, node.op.forward, node.options
    lowering = LOWERINGS.get(forward) or (is_ours(forward) and CHECKS.get(name))
    if lowering and all(x.dtype in TYPES for x in (y, *inputs)):
        with suppress(NotNative):
            return lowering(plan, y, *inputs, **options)
    # A user's op may keep its inputs, so it gets copies: this memory will be used again.
    is_users = not (is_ours(forward) or isinstance(forward, np.ufunc))

    def call(*arrays: Array) -> None:
        *given, out = arrays
        result = forward(*[x.copy()[()] if is_users else x[()] for x in given], **options)
        if np.shape(result) != out.shape:
            raise ValueError(f"native: the shape that {name!r} gives depends on the numbers.")
        out[...] = result

    plan.append(NumPyCall(call, inputs, out := empty(y.shape, y.dtype)))
    return out
