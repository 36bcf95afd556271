"""A tape lists every op that ran, in order, even where no gradient flows.

`compile` writes a tape out as a program, and `explain` prints a short one as a formula.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..ops.indexing import pick, scatter
from ..ops.op import Array, Op, Options, Question
from ..ops.shape import same
from . import trees
from .arrays import frozen_option, is_immutable
from .call import DETACHED
from .mode import current_mode, refuse_on_tape, switched
from .value import Value

_SHAPED_BY_DATA = (np.nonzero, np.flatnonzero, np.argwhere)
_USE_WHERE = "Its shape depends on the data. Keep the shape with np.where(mask, v, 0)."


def values_in(tree: Any) -> list[Value]:
    return [x for x in trees.leaves(tree) if isinstance(x, Value)]


class Step(NamedTuple):
    op: Op
    inputs: list[Array]  # Values, Python's numbers, and copies of the other constants
    options: Options


class Tape(dict[Value, Step]):
    """Each Value made while the tape ran, with the step that made it."""

    def __init__(self) -> None:
        self.modules: dict[int, Any] = {}  # those that were called, outermost first

    def running(self) -> AbstractContextManager[None]:
        return switched(tape=self, recording=True, entering=(*current_mode().entering, self._enter))

    def _enter(self, module: Any) -> None:
        self.modules.setdefault(id(module), module)

    def admit(self, question: Op) -> None:
        if question.forward in _SHAPED_BY_DATA:
            refuse_on_tape(f"np.{question.name}", _USE_WHERE)

    def adopt(self, leaf: Value, data: Value) -> Array:
        """The numbers for `leaf = Value(data)`, where an eager call would have had plain data."""
        if data.requires_grad:
            refuse_on_tape("Value(v), of a Value that trains,", "Write v, or v.detach().")
        floats = data if data.dtype.kind == "f" else data.astype(float)
        self[leaf] = Step(same, [floats], {})
        return floats._data

    def take_down(
        self, result: Value, op: Op, inputs: Sequence[Any], numbers: Sequence[Any], options: Options
    ) -> None:
        if not is_immutable(options):
            _check_options(op, values_in(options))
            options = trees.apply(
                lambda x: x if isinstance(x, Value) else frozen_option(x), options
            )
        kept = [
            x if isinstance(x, Value) or type(x) in (int, float) else n
            for x, n in zip(inputs, numbers)
        ]
        self[result] = Step(op, kept, options)

    def hollow(self, count: int) -> None:
        """Keep only the shape and dtype of each large result among the last `count`."""
        for x in islice(reversed(self), count):
            if x._data.nbytes > 4096 and x.dtype.kind == "f":
                x._data, x._call = np.broadcast_to(x.dtype.type(1), x.shape), DETACHED


def count_uses(steps: dict[Value, Step], results: Sequence[Array]) -> Counter[Value]:
    """How often each Value is needed for the results. A dead one has the count 0."""
    uses = Counter(values_in(results))
    for result, step in reversed(steps.items()):
        if result in uses:
            uses.update(values_in(step))
    return uses


def _check_options(op: Op, values: list[Value]) -> None:
    """A Value may stand in an index, where it cannot change the shape of the result."""
    if values and op not in (pick, scatter) and not isinstance(op, Question):
        refuse_on_tape(f"A Value as an option of {op.name}", "Pass a Python int.")
    if op is pick and any(x.dtype == bool for x in values):
        refuse_on_tape("Indexing by a mask", _USE_WHERE)
