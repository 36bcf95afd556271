"""Runs a function with a Value standing in for each piece of data, to get its graph: a *trace*.

A Value is not a float: `isinstance` tells them apart, and `1 / 0.0` raises where NumPy gives inf.
A replay must do what the eager call does. So for each such difference, we either add a condition
to the guard, or raise a TraceError, and then the function runs eagerly.
"""

import operator
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value, ancestors, read_only, switched
from ..ops.elementwise import add, multiply, subtract
from ..ops.indexing import pick
from ..ops.op import Array, TraceError
from . import trust
from .guard import Guard
from .notation import Text, is_operator, spell
from .type_tests import Record

CHEAP_GUARD_BYTES = 2**20  # a guard may compare more only if the function's work is as large


class Trace:
    """The graph of a call that has just run eagerly, gave `expected`, and had no side effect.

    `inputs` are the Nodes whose numbers a replay reads: first the arguments, then the Values that
    the function reached and used. `result` is what it returned, with a Node for each array.
    """

    @np.errstate(all="ignore")
    def __init__(self, guard: Guard, expected: Any) -> None:
        self.guard = guard
        self.inputs = dict(guard.data)
        self.gradients: dict[Node, Node] = {}
        self.trained: list[Node] = []
        self._reached = {x.given.node: x for x in guard.reach.values}
        if len(self._reached) < len(guard.reach.values):
            raise TraceError("It reaches two Values that share one Node. Use .copy() for one.")
        self.result, record = self._run()
        self.outputs = [x for x in trees.leaves(self.result) if isinstance(x, Node)]
        self.order = self._find_inputs()
        self._guard_python_arithmetic()
        traced, eager = trees.leaves(self.result), trees.leaves(expected)
        if len(traced) != len(eager) or not all(map(_agree, traced, eager)):
            raise TraceError(
                "It gave other numbers when it was traced. Does it test the type of an argument, "
                "or return something other than arrays in tuples, lists and dicts?"
            )
        if record.has_hidden_answer:
            raise TraceError("It computes with a test of its data's type. Test types outside it.")
        if guard.conditions.cost > CHEAP_GUARD_BYTES + 8 * sum(x.y.nbytes for x in self.order):
            raise TraceError("It reads little of a large object. Pass that part as an argument.")

    def _run(self) -> tuple[Any, Record]:
        guard = self.guard
        before = trees.leaves(guard.stand_ins)
        self.start = engine.clock()
        try:
            with switched(trace_began=self.start):
                record = Record(guard, *guard.stand_ins)
                result = trees.apply(_as_node, record.result)
        except TraceError:
            raise
        except Exception as error:  # the eager call worked, so the stand-ins are the cause
            raise TraceError(f"It needs plain arrays: on Values it raised {error!r}") from error
        finally:  # a trace that stops midway, or runs `self.last = x`, must leave nothing behind
            guard.refuse_changes(restore=True)
        if any(map(operator.is_not, trees.leaves(guard.stand_ins), before)):
            raise TraceError("It writes to a list or dict among its arguments. Do that outside.")
        if unread := [code.co_name for code, _ in record.steps if code not in guard.reach.codes]:
            raise TraceError(f"It runs {unread[0]} of a class that it does not call by its name.")
        with switched(trace_began=1):  # this traces no Value, but still stops a side effect
            if record.steps and record.steps != Record(guard, guard.args, guard.options).steps:
                raise TraceError(
                    "It takes another branch when its data are Values, as they are in a trace. "
                    "Test their type outside the function."
                )
        return result, record

    def _find_inputs(self) -> list[Node]:
        """Add the older Nodes that the outputs use to `inputs`. Returns all Nodes, in order."""
        new = (y for y in self.outputs if y.time > self.start)
        order = ancestors(*new, keep=lambda x: x.time > self.start)
        used = {x for node in order for x in node.inputs} | set(self.outputs)
        for node in sorted((x for x in used if x.time < self.start), key=lambda x: x.time):
            source = self.inputs.get(node) or self._reached.get(node)
            if source is None or node.needs_grad and not node.leaf:
                raise TraceError(
                    "It uses a Value that was computed before the call. Compute it inside the "
                    "function, or .detach() it."
                )
            self.inputs[node] = source
        return [*self.inputs, *order]

    def _guard_python_arithmetic(self) -> None:
        """Where the eager call computes on plain floats and lists, a replay must act like Python.

        `1 / rate` becomes a condition, so at 0.0 the guard fails, and the eager call raises.
        `(t > 1) + (t > 2)` and `items * 2` mean something else to NumPy, so they are refused.
        """
        inputs, conditions = self.inputs, {}
        # For each Node that Python computes, an expression for it in the guard.
        codes = {node: x.code for node, x in inputs.items() if type(x.given) in (float, list)}
        for node in (x for x in self.order if not codes.keys().isdisjoint(x.inputs)):
            others = [x for x in node.inputs if x not in codes]
            is_list = any(x.y.ndim for x in node.inputs if x in codes)
            # A constant with axes is an array, but beside a list it may have been a list too.
            has_array = any(x.traced or x in inputs or x.y.ndim and not is_list for x in others)
            operands = [x if x in codes or x.y.ndim else x.y.item() for x in node.inputs]
            if node.op.forward is np.round and not has_array:
                raise TraceError("Python rounds 2.675 down, and NumPy rounds it up.")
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
                conditions[node] = f"type({codes[node]} := {step.code}) is float"  # and not complex
        may_raise = (x for x in conditions if x.op not in (add, subtract, multiply))
        for node in ancestors(*may_raise, keep=conditions.__contains__):
            self.guard.conditions.require(conditions[node], "a float")

    @np.errstate(all="ignore")
    def differentiate(self) -> None:
        """Trace the backward pass too: the gradient of each `trained` input becomes an output."""
        (loss,) = self.outputs
        totals: dict[Node, Array] = {}

        def send(node: Node, i: int, share: Array) -> Array:
            """A weight that is used at 1,000 time steps must not keep 1,000 shares in memory.

            So we add up an input's shares here, and free the numbers of those already added.
            """
            x, share = node.inputs[i], engine.fit_to_input(node, i, share)
            if x not in self.inputs:
                return share
            totals[x] = total = (totals[x] + share) if x in totals else share
            if total is not share and isinstance(total, Value) and total.traced:
                for y in ancestors(total.node, keep=lambda y: _is_a_share(y, x, loss)):
                    y.y = np.broadcast_to(y.y.dtype.type(1), y.y.shape)[()]  # its shape is enough
            return 0

        try:
            with switched(trace_began=self.start, grad_enabled=False):
                seed = engine.checked_seed(loss.y, None, "compile")
                found = dict(engine.backpropagate_values(ancestors(loss), seed, send))
                found |= {x: engine.lifted(read_only(g)) for x, g in totals.items()}
        except TypeError as error:
            raise TraceError(str(error)) from error
        self.guard.refuse_changes(restore=True)
        self.gradients = {x: g.node for x, g in found.items()}
        self.trained = [x for x in self.inputs if x in found]
        self.outputs += [self.gradients[x] for x in self.trained]
        self.result = loss, self.outputs[1:]
        self._find_inputs()  # a user's rule may read more Values


def _is_a_share(y: Node, weight: Node, loss: Node) -> bool:
    """Whether `y` looks like a piece of the gradient of `weight`, and still has its numbers."""
    is_new = y.traced and y.time > loss.time and any(y.y.strides)
    return is_new and (y.y.size, y.y.dtype) == (weight.y.size, weight.y.dtype)


def _as_node(x: Any) -> Any:
    if type(x) is np.ndarray and not x.dtype.hasobject:
        return Node(read_only(x.copy()))
    return x.node if isinstance(x, Value) else x


def _agree(traced: Any, eager: Any) -> bool:
    """Whether one item of the traced result equals that of the eager one, up to rounding."""
    a = traced.y if isinstance(traced, Node) else traced
    if not isinstance(a, (np.ndarray, np.generic)):
        return type(a) in trust.IMMUTABLE and type(a) is type(eager) and repr(a) == repr(eager)
    b = np.asarray(eager.node.y if isinstance(eager, Value) else eager)
    is_alike = (a.shape, a.dtype) == (b.shape, b.dtype)
    if not is_alike or a.dtype.kind not in "fiub":
        return is_alike
    scale = np.max(np.abs(a, dtype=float), initial=1, where=np.isfinite(a))
    tolerance = 1e-3 if a.dtype == np.float32 else 1e-7
    return np.allclose(a, b, rtol=0, atol=scale * tolerance, equal_nan=True)
