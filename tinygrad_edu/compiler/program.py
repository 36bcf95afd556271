"""A trace, turned into a function that can run in place of the call that was traced."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from ..engine import Node, Value, accumulate, has_nan
from ..ops.op import Array
from .notation import Text, literal
from .simplify import Simplified
from .source import Source, as_file
from .trace import Trace

# Entering a ready context with NumPy's warnings off is ten times as quick as np.errstate.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")
JOINED = 8192  # up to so many gradient entries are searched for NaN as one array


class Program:
    """`replay(args, options)` gives a call's result in a tuple, or None if the guard fails.

    It is straight code: the guard's conditions, the call of the program, and for a loss, the lines
    that add to each `.grad`. It keeps the trace's constants, and none of its other numbers.
    """

    def __init__(self, trace: Trace, native: bool) -> None:
        graph, conditions = Simplified(trace.inputs, trace.outputs), trace.guard.conditions
        source, name = Source(trace, graph), conditions.name
        self.text = partial(as_file, source.code, source.constants)
        self.signature = trace.guard.signature

        numbers = (x.code + ".y" * isinstance(x.given, Value) for x in trace.inputs.values())
        inputs = ", ".join(numbers)
        if native:
            from .native import lower

            lowered = lower(list(trace.inputs), [graph[y] for y in trace.outputs])
            lines = [f"y = {name(lowered)}({inputs})", f"result = {_arranged(trace, name)}"]
        else:
            function = source.function()
            if trace.gradients:
                sizes = [x.y.size for x in trace.trained]
                function = partial(_without_nan, function, len(sizes) < sum(sizes) <= JOINED)
            lines = [f"result = {name(_QUIET)}.copy().run({name(function)}, {inputs})"]
        if trace.gradients:
            lines += ["loss, grads = result"]
            for i, x in enumerate(trace.trained):  # read-only, since two leaves may share one array
                g, scalar = f"grads[{i}]", name(x.y.dtype.type)
                lines += [f"{g}.setflags(False)" if x.y.ndim else f"{g} = {scalar}({g})"]
            leaves = ", ".join(f"{trace.inputs[x].code}.leaf" for x in trace.trained)
            lines += [f"{name(accumulate)}([{leaves}], grads)"]
            lines += ["result = loss.item()" if trace.outputs[0].y.ndim else "result = float(loss)"]
        self.replay = conditions.as_function([*lines, "return (result,)"])


def _without_nan(function: Callable[..., Any], is_small: bool, *inputs: Array) -> Any:
    loss, grads = result = function(*inputs)
    is_bad = has_nan(np.concatenate(grads, None)) if is_small else any(map(has_nan, grads))
    if is_bad or not math.isfinite(loss if type(loss) is np.float64 else loss.item()):
        raise FloatingPointError("An eager pass may mend this NaN, or will explain it.")
    return result


def _arranged(trace: Trace, name: Callable[[Any], str]) -> str:
    """An expression that gives the flat list `y` the form of the trace's result."""
    places = iter(range(len(trace.outputs)))

    def spelled(x: Any) -> Text:
        if isinstance(x, Node):
            return Text(f"y[{next(places)}]" + "[()]" * (not x.y.ndim))
        return Text(name(x))

    return literal(trace.result, spelled).code
