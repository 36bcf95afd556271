"""A check runs a model hundreds of times on other numbers. This puts everything back afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import sealed
from ..engine.mode import current_mode, note_outside_change, switched
from ..engine.value import Value, clock
from ..nn.module import Module
from ..training.checkpoint import arrays_of

_STORAGE = ("_data", "_loan", "_grad", "_reached", "_cleared")


@contextmanager
def borrowed(things: list[Any]) -> Iterator[None]:
    """Restore these Values and Modules on the way out, and any other Module that is called."""
    seen, start = set[int](), clock()

    def borrow(x: Any) -> None:
        if id(x) in seen:
            return
        if isinstance(x, Value):
            seen.add(id(x))
            _borrow_value(x, undo)
        elif all(p._time < start for p in x.parameters()):  # or else f has just built it
            seen.add(id(x))
            _borrow_attributes(x, undo)
            for member in (*x.modules(), *x.parameters()):
                borrow(member)

    entering = (*current_mode().entering, borrow)
    with ExitStack() as undo, switched(recording=True, entering=entering):
        undo.callback(note_outside_change)
        for thing in things:
            borrow(thing)
        yield


def _borrow_value(leaf: Value, undo: ExitStack) -> None:
    for slot in _STORAGE:
        undo.callback(setattr, leaf, slot, getattr(leaf, slot))
    leaf._replace(sealed(leaf._numbers()))
    leaf._grad = None


def _borrow_attributes(module: Module, undo: ExitStack) -> None:
    """Running statistics, whether written in place or assigned anew, and random generators."""
    attributes = vars(module)
    for x in trees.containers(attributes):
        undo.callback(x.update if isinstance(x, dict) else x.extend, x.copy())
        undo.callback(x.clear)
    for array in arrays_of(module).values():
        undo.callback(np.copyto, array, array.copy())
    for x in attributes.values():
        if isinstance(x, np.random.Generator):
            undo.callback(setattr, x.bit_generator, "state", x.bit_generator.state)
