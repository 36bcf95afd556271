"""Backpropagation: visit each Value after all that used it, and pass its gradient down."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.op import Array
from .arrays import has_nan, sealed
from .blame import birth_of_nan
from .call import LEAF, Call, Link
from .careful import Care
from .mode import current_mode

if TYPE_CHECKING:
    from .value import Value

own_call, _age = attrgetter("_call"), attrgetter("_time")


def topological_order(root: Value, since: int = 0) -> list[Value]:
    """`root` and the Values below it, parents first. It stops at those made before `since`."""
    found, seen = [root], {root}
    for node in found:  # a list that grows as it is read; recursion would limit the depth
        if node._time >= since:
            for parent in node._call.parents:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    found.append(parent)
    return sorted(found, key=_age)  # a Value is always younger than its parents


def backpropagate(
    order: list[Value], seed: Array, call_of: Callable[[Value], Link] = own_call
) -> dict[Value, Array]:
    """The gradient at every Value in `order`, given `seed`, the gradient at the last."""
    grads: dict[Any, Array] = {order[-1]: seed}
    for node in reversed(order):
        g = grads[node]  # complete, since everything that used this node came after it
        if type(g) is not np.float64:
            g = grads[node] = sealed(g)  # read-only, since several rules may see it
        if node._call is LEAF:
            continue
        for parent, share in call_of(node).shares(g):
            # A Value that was used twice affects the result along both paths, so the shares add.
            grads[parent] = grads[parent] + share if parent in grads else share
    grads.pop(None, None)  # the short cut for scalars gives a share even to a constant
    return grads


@np.errstate(all="ignore")
def gradients(
    order: list[Value],
    seed: Array,
    leaves: Collection[Value],
    call_of: Callable[[Value], Call] = own_call,
    warn: Callable[[str], None] = lambda text: warnings.warn(text, RuntimeWarning, stacklevel=5),
) -> dict[Value, Array]:
    """Backpropagate, and do it again with care if that leaves a NaN at one of `leaves`."""
    grads = backpropagate(order, seed, call_of)
    for leaf in leaves:
        # A tape could not replay the careful pass. A compiled function comes back without one.
        if has_nan(grads[leaf]) and current_mode().tape is None:
            care = Care(order[-1], seed, call_of)
            grads = backpropagate(order, seed, care.call_of)
            if spoiled := [leaf for leaf in leaves if has_nan(grads[leaf])]:
                warn(birth_of_nan(spoiled[0], care.nans, order))
            break
    return grads
