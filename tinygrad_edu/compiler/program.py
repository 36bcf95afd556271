"""A trace, turned into a function that can run in its place."""

from operator import attrgetter, is_
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import has_nan, sealed
from ..engine.linearization import NeedsCare
from ..engine.storage import accumulate
from ..engine.value import Value
from ..ops.op import Array
from .source import Source
from .trace import Trace

_data, _requires_grad = attrgetter("_data"), attrgetter("requires_grad")


class Program:
    """It keeps the trace's leaves and constants, and none of its other numbers."""

    def __init__(self, trace: Trace) -> None:
        source = Source(trace)
        self.text, self._function, self._leaves = source.text, source.function(), source.leaves
        self.fingerprint, self.calls = trace.fingerprint(), 0

        places = {x: i for i, x in enumerate(filter(_requires_grad, trace.arguments))}
        self._trained: list[Any] = [places.get(x, x) for x in trace.trained]  # an argument by place
        self._watched = trace.outer_values()
        self._flags = list(map(_requires_grad, self._watched))
        # Setting an attribute is noticed anyway. A long list is data, such as a vocabulary.
        attributes = tuple(
            x for module in trace.tape.modules.values() for x in vars(module).values()
        )
        views = [x.values() if isinstance(x, dict) else x for x in trees.containers(attributes)]
        self._contents = [(view, list(view)) for view in views if len(view) <= 256]

    def is_current(self) -> bool:
        """Whether the same leaves are frozen, and its Modules' lists and dicts are as they were."""
        for now, then in self._contents:
            if len(now) != len(then) or not all(map(is_, now, then)):
                return False
        return self._flags == list(map(_requires_grad, self._watched))

    @np.errstate(all="ignore")
    def run(self, numbers: tuple[Array, ...], values: tuple[Value, ...]) -> float | None:
        """Add to the gradients and return the loss; or, if any is NaN, do neither.

        `numbers` are the data among the arguments, and `values` the arguments that train.
        """
        try:
            loss, grads = self._function(*numbers, *map(_data, self._leaves))
        except NeedsCare:
            return None
        if has_nan(loss, *grads):
            return None
        trained = self._trained
        if values:
            trained = [values[x] if type(x) is int else x for x in trained]
        accumulate(trained, map(sealed, grads))
        return float(loss) if isinstance(loss, float) else loss.item()
