"""A model's state at one moment, to go back to: after Ctrl-C, to the best epoch, after a check."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value, assign
from ..nn import Module
from ..nn.members import Place, is_member, within


def _save_value(v: Value) -> Any:
    leaf = (node := v.node).leaf
    return node.y, leaf and (leaf.grad, leaf.cleared, leaf.reached)


def _restore_value(v: Value, saved: Any) -> None:
    numbers, gradient = saved
    if v.node.y is not numbers:
        assign([v], [numbers])
    if gradient:
        v.node.leaf.grad, v.node.leaf.cleared, v.node.leaf.reached = gradient


def _restore_dict(items: dict[Any, Any], saved: dict[Any, Any]) -> None:
    items.update(saved)
    for key in items.keys() - saved.keys():
        del items[key]


# For each kind of thing that can change in place: how to save it, and how to put it back.
# No weight is copied: a step gives a Value a new array, and leaves the old one intact.
_KINDS: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], None]]] = {
    Value: (_save_value, _restore_value),
    dict: (dict.copy, _restore_dict),
    list: (list.copy, lambda items, saved: items.__setitem__(slice(None), saved)),
    np.ndarray: (np.array, np.copyto),
    np.random.Generator: (
        lambda rng: rng.bit_generator.state,
        lambda rng, saved: setattr(rng.bit_generator, "state", saved),
    ),
}


class Snapshot:
    """The present contents of `parts`: Values, arrays, lists, dicts and random generators."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts
        self._ways = [next(_KINDS[kind] for kind in _KINDS if isinstance(x, kind)) for x in parts]
        self.saved = [save(x) for x, (save, _) in zip(parts, self._ways)]

    @staticmethod
    def of(*things: Any) -> Snapshot:
        """A Snapshot of all that is within these Modules, Values, arrays and containers."""
        return Snapshot(parts_of(*things))

    def retaken(self) -> Snapshot:
        """A new Snapshot of the same parts. It does not search again, so it suits every step."""
        new = object.__new__(Snapshot)
        new.parts, new._ways = self.parts, self._ways
        new.saved = [save(x) for x, (save, _) in zip(self.parts, self._ways)]
        return new

    def restore(self) -> None:
        """Put everything back. If this is interrupted, calling it again completes it."""
        for x, (_, restore), saved in zip(self.parts, self._ways, self.saved):
            restore(x, saved)


def parts_of(*things: Any, longest: float = math.inf) -> list[Any]:
    """All that can change within `things`, leaving out containers of more than `longest` items."""
    parts, seen, stack, roots = [], {}, list(things), set(map(id, things))
    while stack:
        x = stack.pop()
        if id(x) in seen or (isinstance(x, (tuple, list, dict)) and len(x) > longest):
            continue
        seen[id(x)] = x
        is_numbers = is_member(x) and not isinstance(x, Module)
        held = [] if is_numbers else [place.x for place in within(Place(x))]
        stack += held
        if isinstance(x, tuple(_KINDS)):
            parts += [] if isinstance(x, np.ndarray) and not x.flags.writeable else [x]
        elif isinstance(x, Module) or id(x) in roots or any(map(is_member, held)):
            parts += [vars(x)] if isinstance(getattr(x, "__dict__", None), dict) else []
    return parts
