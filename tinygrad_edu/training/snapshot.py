"""A model's state at one moment, to go back to: after Ctrl-C, to the best epoch, after a check."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value
from ..engine.mode import note_outside_change
from ..nn import Module


def _save_value(v: Value) -> Any:
    return v._numbers(), v._grad, v._reached, v._cleared


def _restore_value(v: Value, saved: Any) -> None:
    numbers, v._grad, v._reached, v._cleared = saved
    v._replace(numbers)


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
        note_outside_change()


def parts_of(*things: Any, longest: float = math.inf) -> list[Any]:
    """All that can change within `things`, leaving out containers of more than `longest` items."""
    found, stack = {}, list(things)
    while stack:
        x = stack.pop()
        if isinstance(x, Module):
            x = vars(x)
        elif not isinstance(x, (tuple, *_KINDS)) or (
            isinstance(x, (tuple, list, dict)) and len(x) > longest
        ):
            continue
        if id(x) not in found and (not isinstance(x, np.ndarray) or x.flags.writeable):
            found[id(x)] = x
            stack += x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ()
    return [x for x in found.values() if not isinstance(x, tuple)]
