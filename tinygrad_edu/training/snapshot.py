"""A model's state at one moment, to go back to: after Ctrl-C, to the best epoch, after a check."""

import math
import random
from typing import Any

import numpy as np

from ..engine import Value, assign
from ..nn import Module
from ..nn.members import Place, child_places, is_member
from ..ops.op import Array
from ..optim import Optimizer

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
LARGE_ARRAY, LONG_LIST = 10_000, 100  # larger ones are too costly to copy at every step
COMPARED_PER_STEP = 4000  # large arrays are checked for changes at this many entries a step


class Snapshot:
    """The present contents of `parts`: Values, arrays, lists, dicts and random generators."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts, self.saved = parts, list(map(_contents, parts))

    def retaken(self) -> "Snapshot":
        """The same parts, as they are now."""
        return Snapshot(self.parts)

    def restore(self) -> None:
        """Put everything back. If this is interrupted, calling it again completes it."""
        for x, saved in zip(self.parts, self.saved):
            _put_back(x, saved)


def can_change(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.flags.writeable
    return isinstance(x, (Value, dict, list)) or type(x) in GENERATORS


def _contents(x: Any) -> Any:
    if isinstance(x, Value):  # no copy: a step gives it a new array, and leaves the old one intact
        node = x.node
        leaf = node.leaf
        return node.y, leaf and (leaf.grad, leaf.cleared, leaf.reached)
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, (list, np.ndarray)):
        return x.copy()
    return getattr(x, "bit_generator", x).__getstate__()


def _put_back(x: Any, saved: Any) -> None:
    if isinstance(x, Value):
        numbers, gradient = saved
        if x.node.y is not numbers:
            assign([x], [numbers])
        if gradient:
            x.node.leaf.grad, x.node.leaf.cleared, x.node.leaf.reached = gradient
    elif isinstance(x, dict):
        for key in x.keys() - saved.keys():
            del x[key]
        for key, item in saved.items():  # not update(), with which a Counter would add them
            x[key] = item
    elif isinstance(x, list):
        x[:] = saved
    elif isinstance(x, np.ndarray):
        x[...] = saved
    else:
        getattr(x, "bit_generator", x).__setstate__(saved)


def parts_of(*things: Any, longest: float = math.inf) -> list[Any]:
    """All that can change within `things`, leaving out containers of more than `longest` items."""
    parts, seen, queue = [], dict[int, Any](), list(things)
    for x in queue:
        if id(x) in seen or (isinstance(x, (tuple, list, dict)) and len(x) > longest):
            continue
        seen[id(x)] = x
        is_numbers = is_member(x) and not isinstance(x, Module)
        held = [] if is_numbers else [place.x for place in child_places(Place(x))]
        queue += held
        if can_change(x):
            parts.append(x)
        elif hasattr(x, "__dict__") and (isinstance(x, Module) or any(map(is_member, held))):
            parts.append(vars(x))  # for attributes that are assigned anew
    return parts


class Checkpoints:
    """The states that a training run may end on. Each is a Snapshot taken between two steps.

    Suppose that a model holds a large table. Copying it at every step would take longer than the
    step, so only `start` has it. Now and then we compare it with that copy, and once it has changed
    it is saved at every step.
    """

    def __init__(self, layers: list[Module], params: list[Value], optimizer: Optimizer) -> None:
        self.layers, self.params, self.optimizer = layers, params, optimizer
        self.start = Snapshot([*parts_of(*layers, *params), vars(optimizer)])
        self.latest = self.start
        self.last_finite = self.start  # the last that is known to give a finite loss
        self.verified = self.start  # the last that is known to have every changed array
        self.best: Snapshot | None = None  # the one to end on
        self.originals = list(zip(self.start.parts, self.start.saved))
        entries = sum(x.size for x in self.start.parts if isinstance(x, np.ndarray))
        self.next_comparison, self.interval = 0, 10 + entries // COMPARED_PER_STEP

    def save(self, step: int) -> None:
        if step < self.next_comparison:
            self.latest = self.latest.retaken()
        else:
            self.save_all_changes()
            self.next_comparison = step + self.interval

    def save_all_changes(self) -> Snapshot:
        """Save the present state, first adding each large array that has changed."""
        parts = self.small_parts() if self.latest is self.start else self.latest.parts
        changed = self.missed_changes(parts)
        if changed:
            parts = parts + [x for x, _ in changed]
        elif self.last_finite.parts is parts:
            self.verified = self.last_finite
        self.latest = Snapshot(parts)
        return self.latest

    def keep_as_best(self) -> None:
        self.best = self.save_all_changes()

    def small_parts(self) -> list[Any]:
        """What to save at every step. A list that grew in the first step is a log: skip it."""
        logs = {id(x) for x, first in self.originals if isinstance(x, list) and len(x) > len(first)}
        parts = parts_of(*self.layers, *self.params, longest=LONG_LIST)
        parts = [x for x in parts if _is_worth_saving(x) and id(x) not in logs]
        return [*parts, *map(vars, self.layers), vars(self.optimizer)]

    def missed_changes(self, parts: list[Any]) -> list[tuple[Array, Array]]:
        """Each array that has changed but is not among `parts`, with its numbers at the start."""
        saved = set(map(id, parts))
        arrays = [(x, first) for x, first in self.originals if isinstance(x, np.ndarray)]
        return [(x, first) for x, first in arrays if id(x) not in saved and _differ(x, first)]

    def go_back(self) -> None:
        """Restore the best state, or else the latest. If this is interrupted, call it again."""
        if not self.best:  # if `latest` missed a write, we cannot tell which step made it
            self.best = self.verified if self.missed_changes(self.latest.parts) else self.latest
        for x, first in self.missed_changes(self.best.parts):
            x[...] = first
        self.best.restore()


def _is_worth_saving(x: Any) -> bool:
    if isinstance(x, (list, dict)):  # yes for a list of running means, no for one of words
        items = x.values() if isinstance(x, dict) else x
        return any(isinstance(item, (np.ndarray, np.generic)) for item in items)
    return not isinstance(x, np.ndarray) or x.size <= LARGE_ARRAY


def _differ(a: Array, b: Array) -> bool:
    """Compares a piece at a time, so that a large table needs no temporary array of its size."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok", "refs_ok"]
    pieces = np.nditer([a, b], flags, buffersize=4096)
    return any(x.tobytes() != y.tobytes() for x, y in pieces)  # as bytes, NaN equals itself
