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
QUIET = Context()
QUIET.run(np.seterr, all="ignore")


class Program:
    """`replay(args, options)` gives a call's result in a tuple, or None if the guard fails.

    For speed it is generated code: the guard's conditions, the call of the program, and for a loss,
    the lines that add to each `.grad`. Of the trace's numbers, it keeps only the constants.
    """

    def __init__(self, trace: Trace, native: bool) -> None:
        graph, conditions = Simplified(trace.inputs, trace.outputs), trace.guard.conditions
        source, name = Source(trace, graph), conditions.name
        self.text = partial(as_file, source.code, source.constants)
        self.signature = trace.guard.signature

        numbers = (x.code + ".y" * isinstance(x.given, Value) for x in trace.inputs.values())
        inputs = ", ".join(numbers)
        lowered = None
        if native:
            from .native import lower

            lowered = lower(list(trace.inputs), [graph[y] for y in trace.outputs])
        if lowered:  # `lower` declines if machine code would be no quicker
            lines = [f"y = {name(lowered)}({inputs})", f"result = {_nested_result(trace, name)}"]
        else:
            function = source.function()
            function = partial(_without_nan, function) if trace.gradients else function
            lines = [f"result = {name(QUIET)}.copy().run({name(function)}, {inputs})"]
        if trace.gradients:
            lines += ["loss, grads = result"]
            for i, x in enumerate(trace.trained):  # read-only, since two leaves may share one array
                g, scalar = f"grads[{i}]", name(x.y.dtype.type)
                lines += [f"{g}.setflags(False)" if x.y.ndim else f"{g} = {scalar}({g})"]
            leaves = ", ".join(f"{trace.inputs[x].code}.leaf" for x in trace.trained)
            lines += [f"{name(accumulate)}([{leaves}], grads)"]
            lines += ["result = loss.item()" if trace.outputs[0].y.ndim else "result = float(loss)"]
        self.replay = conditions.as_function([*lines, "return (result,)"])


def _without_nan(function: Callable[..., Any], *inputs: Array) -> Any:
    loss, grads = result = function(*inputs)
    if any(map(has_nan, grads)) or not math.isfinite(loss.item()):
        raise FloatingPointError("An eager pass may mask this NaN, or will explain it.")
    return result


def _nested_result(trace: Trace, name: Callable[[Any], str]) -> str:
    """An expression such as `(y[0], [y[1], y[2]])`, which nests the list `y` like the result."""
    places = iter(range(len(trace.outputs)))

    def spelled(x: Any) -> Text:
        if isinstance(x, Node):
            return Text(f"y[{next(places)}]" + "[()]" * (not x.y.ndim))
        return Text(name(x))

    return literal(trace.result, spelled).code
