"""Small parameters laid end to end, so that an optimizer's equations run once and not once each.

On a small array, the cost of a NumPy call is all overhead.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from ..ops.op import Array
from .value import Value

SMALL = 8192  # entries; beyond this, copying a parameter into a pack costs more than it saves


class Pack:
    """Parameters of one dtype that step together, and the optimizer's state for them."""

    def __init__(self, params: list[Value], state: dict[str, Any]) -> None:
        self.params, self.state, self.is_active = params, state, False
        ends = accumulate(p.size for p in params)
        # An integer picks a NumPy scalar, the form in which a Value holds one.
        self.places = [
            (p, slice(end - p.size, end) if p.ndim else end - 1, p.shape if p.ndim > 1 else None)
            for p, end in zip(params, ends)
        ]

    def split(self) -> list[Pack]:
        """This pack, or two if only some of its parameters are due a step."""
        due = [p.requires_grad and p._has_grad() for p in self.params]
        self.is_active = due[0]
        if (not due[0]) not in due:
            return [self]
        entries = np.repeat(due, [p.size for p in self.params])
        parts = []
        for side in (True, False):
            state = {k: x[entries == side] if np.ndim(x) else x for k, x in self.state.items()}
            parts += Pack([p for p, x in zip(self.params, due) if x == side], state).split()
        return parts

    def weights(self) -> Array:
        return _flat([p._data for p in self.params])

    def gradient(self) -> Array:
        return _flat([p._grad for p in self.params])

    def store(self, weights: Array, state: dict[str, Any]) -> None:
        weights = weights.astype(self.params[0]._data.dtype, copy=False)
        weights.setflags(write=False)
        for p, place, shape in self.places:
            p._replace(weights[place].reshape(shape) if shape else weights[place])
        self.state = state


def _flat(arrays: list[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)


def packed(params: list[Value]) -> list[Pack]:
    groups: dict[Any, list[Value]] = {}
    for p in params:
        groups.setdefault(p.dtype.char if p.size <= SMALL else p, []).append(p)
    return [Pack(group, {}) for group in groups.values()]
