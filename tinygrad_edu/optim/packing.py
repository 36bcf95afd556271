"""Small parameters laid end to end, so that an optimizer's equations run once and not once each.

Adam makes a dozen NumPy calls for each array, and on a small one their cost is all overhead. So the
weights and biases of a small network are joined into one vector, and each is given back its slice.
"""

from __future__ import annotations

from itertools import accumulate
from operator import is_
from typing import Any

import numpy as np

from ..engine import Value, assign, gradient_of
from ..ops.op import Array

SMALL = 8192  # entries; beyond this, copying a parameter into a pack costs more than it saves

State = dict[str, Any]


class Pack:
    """Parameters of one dtype that step together."""

    def __init__(self, params: list[Value]) -> None:
        self.params = params
        ends = accumulate(p.size for p in params)
        # An integer picks a NumPy scalar, the form in which a Value holds one.
        self._places = [
            (slice(end - p.size, end) if p.ndim else end - 1, p.shape if p.ndim > 1 else None)
            for p, end in zip(params, ends)
        ]
        self._stored: tuple[Array, list[Array]] = None, [None]  # the last vector, and its slices

    def weights_and_gradients(self) -> tuple[Array, list[Array]]:
        """The parameters' numbers, end to end, and the gradient of each that is due a step."""
        weights, grads = [], []
        for p in self.params:
            node = p.node
            weights.append(node.y)
            if node.needs_grad and (g := gradient_of(p)) is not None:
                grads.append(g)
        vector, slices = self._stored
        return vector if all(map(is_, weights, slices)) else flat(weights), grads

    def store(self, vector: Array) -> None:
        """Give each parameter its slice of `vector`, which must be read-only."""
        if len(self.params) == 1:
            return assign(self.params, [vector])
        slices = [vector[at].reshape(shape) if shape else vector[at] for at, shape in self._places]
        assign(self.params, slices)
        self._stored = vector, slices

    def split(self, state: State) -> dict[Pack, State]:
        """The parameters that are due a step, and the others, each with their part of `state`."""
        due = [due_gradient(p) is not None for p in self.params]
        if all(due) or not any(due):
            return {self: state}
        entries, parts = np.repeat(due, [p.size for p in self.params]), {}
        for side in (True, False):
            params = [p for p, is_due in zip(self.params, due) if is_due == side]
            shape = params[0].shape if len(params) == 1 else -1
            parts[Pack(params)] = {
                key: x[entries == side].reshape(shape) if np.ndim(x) else x
                for key, x in state.items()
            }
        return parts


def due_gradient(p: Value) -> Array:
    """The gradient to step by; or None if `p` is frozen, or has had none since `zero_grad`."""
    return gradient_of(p) if p.node.needs_grad else None


def flat(arrays: list[Array]) -> Array:
    """Several arrays of one dtype, end to end. One alone keeps its shape."""
    if len(arrays) == 1:
        return arrays[0]
    try:  # the same as the last line, with a third of its overhead
        return np.frombuffer(b"".join(arrays), arrays[0].dtype)
    except TypeError:  # one is not contiguous
        return np.concatenate(arrays, axis=None)


def grouped(params: list[Value], together: bool = True) -> list[list[Value]]:
    """The small parameters of each dtype, if they go `together`, and each of the others alone."""
    groups: dict[Any, list[Value]] = {}
    for p in params:
        groups.setdefault(p.dtype.char if together and p.size <= SMALL else p, []).append(p)
    return list(groups.values())
