"""Small parameters laid end to end, so that an optimizer's equations run once and not once each.

On a small array, the cost of a NumPy call is all overhead.
"""

from __future__ import annotations

from itertools import accumulate
from operator import is_
from typing import Any

import numpy as np

from ..ops.op import Array
from .value import Value

SMALL = 8192  # entries; beyond this, copying a parameter into a pack costs more than it saves


class Pack:
    """Parameters of one dtype that step together, and the optimizer's state for them."""

    def __init__(self, params: list[Value], state: dict[str, Any]) -> None:
        self.params, self.state = params, state
        ends = accumulate(p.size for p in params)
        # An integer picks a NumPy scalar, the form in which a Value holds one.
        self._places = [
            (slice(end - p.size, end) if p.ndim else end - 1, p.shape if p.ndim > 1 else None)
            for p, end in zip(params, ends)
        ]
        self._flat: Array = None  # the weights as last stored, of which the parameters hold views
        self._views: list[Array] = [None]

    def due(self) -> tuple[list[Array], list[Array]]:
        """The weights and the gradient of each parameter that is due a step."""
        weights, grads = [], []
        for p in self.params:
            if p.requires_grad and (not p._cleared or p._has_grad()):
                weights.append(p._data)
                grads.append(p._grad)
        return weights, grads

    def split(self) -> list[Pack]:
        """The parameters that are due a step, and the others: as one pack or two."""
        due = [p.requires_grad and p._has_grad() for p in self.params]
        if all(due) or not any(due):
            return [self]
        entries = np.repeat(due, [p.size for p in self.params])
        packs = []
        for side in (True, False):
            params = [p for p, is_due in zip(self.params, due) if is_due == side]
            shape = params[0].shape if len(params) == 1 else -1
            state = {
                key: x[entries == side].reshape(shape) if np.ndim(x) else x
                for key, x in self.state.items()
            }
            packs.append(Pack(params, state))
        return packs

    def joined(self, weights: list[Array]) -> Array:
        return self._flat if all(map(is_, weights, self._views)) else flat(weights)

    def store(self, weights: Array, state: dict[str, Any]) -> None:
        self.state = state
        if len(self.params) == 1:
            return self.params[0]._replace(weights)
        views = []
        for p, (at, shape) in zip(self.params, self._places):
            p._data, p._loan = weights[at].reshape(shape) if shape else weights[at], None
            views.append(p._data)
        self._flat, self._views = weights, views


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
