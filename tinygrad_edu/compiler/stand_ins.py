"""A trace gives the function a Value for each piece of data. A replay must not differ for that.

A Value is not a float: `isinstance` tells them apart, and `1 / 0.0` raises where NumPy gives inf.
A replay must do what the eager call does, so each such difference is guarded or refused.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from ..engine import Node, Value, ancestors, read_only, switched
from ..ops.elementwise import add, multiply, subtract
from ..ops.indexing import pick
from ..ops.op import TraceError
from . import trust
from .conditions import Conditions
from .guard import Guard
from .notation import Text, is_operator, spell
from .reach import Input


class StandIn(Value):
    __slots__ = ()

    def __hash__(self) -> int:
        """`rate in {0.0, 1.0}` would be False for a stand-in, whatever its number."""
        if not self.ndim and not self.requires_grad:
            raise TraceError("Looking a number up in a set or dict cannot be replayed.")
        return super().__hash__()


def traced_node(x: Any) -> Node:
    if not isinstance(x, Value):
        return Node(read_only(np.array(x)), traced=True)
    node = Node(x.node.y, needs_grad=x.requires_grad, traced=True)
    node.leaf = x.node.leaf
    return node


def substituted(x: Any, guard: Guard, nodes: Iterator[Node]) -> Any:
    """`x`, with a stand-in for the next of `nodes` in place of each piece of data."""
    if guard.is_data(x):
        return StandIn.from_node(next(nodes))
    if not trust.is_tree(x):
        return x
    if isinstance(x, dict):
        return {key: substituted(item, guard, nodes) for key, item in x.items()}
    return getattr(x, "_make", type(x))([substituted(item, guard, nodes) for item in x])


def run_and_record(guard: Guard, args: Any, options: Any) -> tuple[Any, list[Any]]:
    """The function's result, and if it may look at a type, each instruction of the user's that ran.

    Two calls that ran the same bytecode instructions took the same side of every branch.
    """
    steps: list[Any] = []
    if not guard.reach.names & trust.USES_TYPES:
        return guard.function(*args, **options), steps

    def note(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_globals.get("__name__", "") not in guard.reach.modules:
            return None
        frame.f_trace, frame.f_trace_opcodes = note, True
        if event == "opcode":
            steps.append((frame.f_code, frame.f_lasti))
        return note

    debugger = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # without this, Python 3.12 reports no instructions
    sys.settrace(note)
    try:
        return guard.function(*args, **options), steps
    finally:
        sys.settrace(debugger)


def refuse_other_steps(guard: Guard, steps: list[Any]) -> None:
    """Raise unless the guard has read the code of these steps, and real data takes them too."""
    if unread := [code.co_name for code, _ in steps if code not in guard.reach.codes]:
        raise TraceError(f"It runs {unread[0]} of a class that it does not name. Name the class.")
    with switched(traced_before=1):  # this traces no Value, but still stops a side effect
        if steps and steps != run_and_record(guard, guard.args, guard.options)[1]:
            raise TraceError(
                "It takes another branch when its data are Values, as they are in a trace. "
                "Test their type outside the function."
            )


def guard_python_arithmetic(
    inputs: dict[Node, Input], order: list[Node], conditions: Conditions
) -> None:
    """Look at each step that the eager call takes on Python's floats and lists, with no array.

    `1 / rate` becomes a condition, so at 0.0 the guard fails, and the eager call raises.
    `(t > 1) + (t > 2)` and `items * 2` mean something else to NumPy, so they are refused.
    """
    # For each Node that Python computes, an expression for it in the guard.
    codes = {node: x.code for node, x in inputs.items() if type(x.given) in (float, list)}
    found: dict[Node, str] = {}  # the condition that computes each
    for node in (x for x in order if not codes.keys().isdisjoint(x.inputs)):
        others = [x for x in node.inputs if x not in codes]
        is_list = any(x.y.ndim for x in node.inputs if x in codes)
        # A constant with axes is an array, but beside a list it may have been a list too.
        has_array = any(x.traced or x in inputs or x.y.ndim and not is_list for x in others)
        operands = [x if x in codes or x.y.ndim else x.y.item() for x in node.inputs]
        if has_array or node.needs_grad or not (node.op is pick or is_operator(node.op)):
            if any(x.y.dtype == np.float32 for x in others):
                raise TraceError("Beside float32, a Python float would act as a float64.")
        elif node.op is pick and not any(x.y.ndim for x in others):
            codes[node] = spell(pick, operands, node.options, lambda x: Text(codes[x])).code
        elif is_list or type(node.y) is not np.float64:
            raise TraceError("It compares a float argument, or computes with a list.")
        else:
            step = spell(node.op, operands, node.options, lambda x: Text(f"float({codes[x]})"))
            codes[node] = f"f{node.time}"
            found[node] = f"type({codes[node]} := {step.code}) is float"  # and not complex
    may_raise = (x for x in found if x.op not in (add, subtract, multiply))
    for node in ancestors(*may_raise, keep=found.__contains__):
        conditions.require(found[node], "a float")
