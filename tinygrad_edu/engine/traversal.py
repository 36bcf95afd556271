"""Backpropagation: visit each Value after all that used it, and pass its gradient down."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from ..ops.op import Array
from .arrays import sealed
from .call import Link

if TYPE_CHECKING:
    from .value import Value


def topological_order(root: Value, since: int = 0) -> list[Value]:
    """`root` and the Values below it, parents first. Those made before `since` are left out."""
    found: dict[Value, None] = {}
    stack: list[Value | None] = [root]  # not recursion, which would limit the depth
    while stack:
        node = stack.pop()
        if node is not None and node not in found and node._time >= since:
            found[node] = None
            stack += node._call.parents
    return sorted(found, key=attrgetter("_time"))  # a Value is always younger than its parents


def backpropagate(
    order: list[Value], seed: Array, call_of: Callable[[Value], Link] = attrgetter("_call")
) -> dict[Value | None, Array]:
    """The gradient at every Value in `order`, given `seed`, the gradient at the last."""
    grads: dict[Value | None, Array] = {order[-1]: seed}
    for node in reversed(order):
        g = grads[node]  # complete, since everything that used this node came after it
        if type(g) is not np.float64:
            g = grads[node] = sealed(g)
        for parent, share in call_of(node).shares(g):
            # A Value that was used twice affects the result along both paths, so the shares add.
            grads[parent] = grads[parent] + share if parent in grads else share
    return grads
