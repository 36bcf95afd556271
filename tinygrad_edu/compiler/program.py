"""A trace, turned into a function that can run in place of the call that was traced."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from ..engine import Node, Value, accumulate, has_nan, read_only
from ..ops.op import Array
from .notation import Text, literal
from .simplify import Simplified
from .source import Source, as_file
from .trace import Trace

# Entering a ready context with NumPy's warnings off is ten times as quick as np.errstate.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")


class Program:
    """`run(*check(args, options))` replays a call, unless `check` gives None or `run` raises.

    It keeps the trace's constants, and none of its other numbers.
    """

    def __init__(self, trace: Trace, native: bool) -> None:
        graph = Simplified(trace.inputs, trace.outputs)
        source, outputs = Source(trace, graph), [graph[y] for y in trace.outputs]
        self.text = partial(as_file, source.code, source.constants)
        self.signature = trace.guard.signature

        inputs = [x.code + ".y" * isinstance(x.given, Value) for x in trace.inputs.values()]
        leaves = [f"{trace.inputs[x].code}.leaf" for x in trace.trained]
        self.check = trace.guard.conditions.as_function(
            f"[{', '.join(inputs)}], [{', '.join(leaves)}]"
        )
        self._native = native
        if native:
            from .native import lower

            self._function = _arranged(lower(list(trace.inputs), outputs), trace)
        else:
            self._function = source.function()
        self.run = self._backprop if trace.gradients else self._evaluate

    def _evaluate(self, inputs: list[Array], leaves: list[Any]) -> Any:
        if self._native:
            return self._function(inputs)
        return _QUIET.copy().run(self._function, *inputs)

    def _backprop(self, inputs: list[Array], leaves: list[Any]) -> float:
        """Add to the gradients and return the loss; or raise, and do neither."""
        loss, grads = self._evaluate(inputs, leaves)
        loss = float(loss) if isinstance(loss, float) else loss.item()
        if not self._native and (not math.isfinite(loss) or _QUIET.copy().run(_any_nan, grads)):
            raise FloatingPointError("An eager pass may mend this NaN, or will explain it.")
        accumulate(leaves, [*map(read_only, grads)])
        return loss


def _any_nan(grads: list[Array]) -> bool:
    return any(map(has_nan, grads))


def _arranged(lowered: Callable[..., Any], trace: Trace) -> Callable[[list[Array]], Any]:
    """`lowered` gives a flat list. The new function gives it in the form of the trace's result."""
    scope, places = {"np": np, "lowered": lowered}, iter(range(len(trace.outputs)))

    def name(x: Any) -> Text:
        if isinstance(x, Node):
            return Text(f"y[{next(places)}]" + "[()]" * (not x.y.ndim))
        scope[f"c{id(x)}"] = x
        return Text(f"c{id(x)}.copy()" if isinstance(x, np.ndarray) else f"c{id(x)}")

    exec(f"def run(inputs): y = lowered(*inputs); return {literal(trace.result, name).code}", scope)
    return scope["run"]
