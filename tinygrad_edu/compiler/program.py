"""A trace, turned into a function that can run in its place."""

from contextvars import Context, copy_context
from math import isnan
from operator import is_
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import has_nan
from ..engine.linearization import NeedsCare
from ..engine.packing import flat, grouped
from ..engine.storage import accumulate
from ..engine.value import Value
from ..ops.op import Array
from .source import Source
from .trace import Trace


def _quiet_context() -> Context:
    """This thread's context, with NumPy's warnings off."""
    context = copy_context()
    context.run(np.seterr, all="ignore")
    return context


_QUIET = _quiet_context()


class Program:
    """It keeps the trace's leaves and constants, and none of its other numbers."""

    def __init__(self, trace: Trace) -> None:
        source = Source(trace)
        self.text, self._function, self._leaves = source.text, source.function(), source.leaves
        self.fingerprint, self.calls = trace.fingerprint, 0

        places = {x: i for i, x in enumerate(x for x in trace.arguments if x.requires_grad)}
        self._trained: list[Any] = [places.get(x, x) for x in trace.trained]  # an argument by place
        self._is_one_pack = len(grouped(trace.trained)) == 1

        self._flags = [(x, x.requires_grad) for x in trace.outer_values()]
        # Setting an attribute is noticed anyway. A long list is data, such as a vocabulary.
        attributes = tuple(
            x for module in trace.tape.modules.values() for x in vars(module).values()
        )
        views = [x.values() if isinstance(x, dict) else x for x in trees.containers(attributes)]
        self._contents = [(view, list(view)) for view in views if len(view) <= 256]

        # A ready context is ten times as quick to enter, but a user's op may read the caller's.
        self.context = _quiet_context if source.calls_a_users_op() else _QUIET.copy

    def is_current(self) -> bool:
        """Whether the same leaves are frozen, and its Modules' lists and dicts are as they were."""
        for x, requires_grad in self._flags:
            if x.requires_grad != requires_grad:
                return False
        for now, then in self._contents:
            if len(now) != len(then) or not all(map(is_, now, then)):
                return False
        return True

    def run(self, numbers: tuple[Array, ...], values: tuple[Value, ...]) -> float | None:
        """Add to the gradients and return the loss; or, if any is NaN, do neither.

        `numbers` are the data among the arguments, and `values` the arguments that train.
        """
        try:
            loss, grads = self._function(*numbers, *[x._data for x in self._leaves])
        except NeedsCare:
            return None
        loss = float(loss) if isinstance(loss, float) else loss.item()
        if isnan(loss) or (has_nan(flat(grads)) if self._is_one_pack else any(map(has_nan, grads))):
            return None
        for g in grads:
            g.setflags(False)  # two leaves may have been given the same array
        trained = self._trained
        if values:
            trained = [values[x] if type(x) is int else x for x in trained]
        accumulate(trained, grads)
        return loss
