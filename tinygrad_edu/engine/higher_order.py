"""Gradients of gradients. Give the rules Values in place of numbers, and they record a graph."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..ops.op import Array
from ..ops.shape import same
from .call import DETACHED, Call
from .mode import current_mode
from .value import Value


def as_value(x: Array) -> Value:
    """`x` if it is a Value, else a constant one."""
    return x if isinstance(x, Value) else Value._result(Value(x)._data, DETACHED)


def lifted(x: Array) -> Array:
    """Recorded floats as a constant Value, since `array.dot(v)` and `array[v]` do not dispatch."""
    is_plain = isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind == "f"
    return Value._result(x, DETACHED) if is_plain else x


class CallOnValues(Call):
    __slots__ = ()

    def apply_rule(self, i: int, g: Array) -> Array:
        try:
            return Call.apply_rule(self, i, lifted(g))
        except (TypeError, AttributeError) as error:
            raise TypeError(
                f"{self.op.name}: its rule runs on plain arrays only, which serves backward() but "
                "not second derivatives, jvp, formulas or compile. Write the rule with NumPy "
                f"functions and other ops. On Values it raised: {error}"
            ) from error


def downstream(sources: Iterable[Value], order: list[Value]) -> list[Value]:
    """The part of a topological `order` that is one of `sources`, or depends on one."""
    reached: set[Value | None] = set(sources)
    found = []
    for node in order:
        if node in reached or not reached.isdisjoint(node._call.parents):
            reached.add(node)
            found.append(node)
    return found


def on_numbers(node: Value, wanted: set[Value | None]) -> Call:
    """The call that made `node`, which gives shares to the `wanted` parents alone."""
    call = node._call
    if wanted.issuperset(call.parents):
        return call
    parents = [parent if parent in wanted else None for parent in call.parents]
    return Call(call.op, parents, call.y, call.inputs, call.options)


def on_constants(node: Value, wanted: set[Value | None]) -> Call:
    """Like `on_numbers`, but for a `g` that is a Value. The shares depend on nothing else."""
    call = on_numbers(node, wanted)
    inputs = [lifted(x) for x in call.inputs]
    return CallOnValues(call.op, call.parents, lifted(call.y), inputs, call.options)


def on_values(node: Value, wanted: set[Value | None]) -> Call:
    """Like `on_numbers`, but its shares are Values that can be differentiated in their turn."""
    call, tape = on_numbers(node, wanted), current_mode().tape
    if not call.parents:
        return call
    if tape is not None and node in tape:  # there, even an input with no gradient may vary
        _, given, options = tape[node]
    else:
        given, options = list(node._call.parents), call.options
    inputs = [
        _as_recorded(x, numbers) if isinstance(x, Value) else lifted(numbers)
        for x, numbers in zip(given, call.inputs)
    ]
    return CallOnValues(call.op, call.parents, _as_recorded(node, call.y), inputs, options)


def _as_recorded(value: Value, numbers: Array) -> Value:
    """`value`, or if its data has been replaced since, a stand-in with the numbers of that time."""
    if value._data is numbers or current_mode().tape is not None:
        return value
    return Value._result(numbers, Call(same, [value], numbers, [numbers], {}))
