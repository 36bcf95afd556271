"""Runs a function on stand-ins for its data. The graph that this leaves is its *trace*."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value, ancestors, read_only, switched
from ..ops.op import Array, TraceError
from . import stand_ins, trust
from .guard import Guard

CHEAP_GUARD = 2**20  # bytes compared; a guard may cost more only if the function works as hard


class Trace:
    """Make it after an eager call that gave `expected`, once `guard.refuse_changes` has passed.

    `inputs` are the Nodes whose numbers a replay reads: first the arguments, then the Values that
    the function reached and used. `result` is what it returned, with a Node for each array.
    """

    @np.errstate(all="ignore")
    def __init__(self, guard: Guard, expected: Any) -> None:
        self.guard, self.inputs = guard, {stand_ins.traced_node(x.given): x for x in guard.data}
        self._reached = {x.given.node: x for x in guard.reach.values}
        if len(self._reached) < len(guard.reach.values):
            raise TraceError("It reaches two Values that share one Node. Use .copy() for one.")
        given = stand_ins.substituted((tuple(guard.args), guard.options), guard, iter(self.inputs))
        before, self.start = trees.leaves(given), engine.clock()
        try:
            with switched(traced_before=self.start):
                result, steps = stand_ins.run_and_record(guard, *given)
                self.result = trees.apply(_as_node, result)
        except TraceError:
            raise
        except Exception as error:  # the eager call worked, so the stand-ins are the cause
            raise TraceError(f"It needs plain arrays: on Values it raised {error!r}") from error
        finally:  # a trace that stops midway, or runs `self.last = x`, must leave nothing behind
            guard.refuse_changes(restore=True)
        stand_ins.refuse_other_steps(guard, steps)
        if any(map(operator.is_not, trees.leaves(given), before)):
            raise TraceError("It writes to a list or dict among its arguments. Do that outside.")

        self.outputs = [x for x in trees.leaves(self.result) if isinstance(x, Node)]
        self.order = self._find_inputs()
        stand_ins.guard_python_arithmetic(self.inputs, self.order, guard.conditions)
        traced, eager = trees.leaves(self.result), trees.leaves(expected)
        if len(traced) != len(eager) or not all(map(_agree, traced, eager)):
            raise TraceError(
                "It gave other numbers when it was traced. Does it test the type of an argument, "
                "or return something other than arrays in tuples, lists and dicts?"
            )
        if guard.conditions.cost > CHEAP_GUARD + 8 * sum(x.y.nbytes for x in self.order):
            raise TraceError(
                "It can reach far more data than it uses, and checking that would cost more than "
                "a replay saves. Pass the part that it needs as an argument."
            )
        self.gradients: dict[Node, Node] = {}
        self.trained: list[Node] = []

    def _find_inputs(self) -> list[Node]:
        """Add the older Nodes that the outputs use to `inputs`. Returns all Nodes, in order."""
        new = (y for y in self.outputs if y.time > self.start)
        order = ancestors(*new, keep=lambda x: x.time > self.start)
        old = {x for node in order for x in node.inputs} | set(self.outputs)
        for node in sorted((x for x in old if x.time < self.start), key=lambda x: x.time):
            source = self.inputs.get(node) or self._reached.get(node)
            if source is None or node.needs_grad and not node.leaf:
                raise TraceError(
                    "It uses a Value that was computed before the call. Compute it inside the "
                    "function, or .detach() it."
                )
            self.inputs[node] = source
        return [*self.inputs, *order]

    @np.errstate(all="ignore")
    def differentiate(self) -> None:
        """Trace the backward pass too: the gradient of each `trained` input becomes an output."""
        (loss,) = self.outputs
        totals: dict[Node, Array] = {}

        def send(node: Node, i: int, share: Array) -> Array:
            """A weight that is used at 1,000 time steps must not keep 1,000 shares in memory.

            So an input's shares are added up here, and those that are done with lose their numbers.
            """
            x, share = node.inputs[i], engine.fit_to_input(node, i, share)
            if x not in self.inputs:
                return share
            total = totals[x] = totals[x] + share if x in totals else share
            if total is not share and isinstance(total, Value) and total.traced:
                for y in ancestors(total.node, keep=lambda y: _is_a_share(y, x, loss)):
                    y.y = np.broadcast_to(y.y.dtype.type(1), y.y.shape)[()]  # its shape is enough
            return 0

        try:
            with switched(traced_before=self.start, recording=False):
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
    """Whether one item of the traced result is that of the eager one, but for rounding."""
    a = traced.y if isinstance(traced, Node) else traced
    if not isinstance(a, (np.ndarray, np.generic)):
        return type(a) in trust.IMMUTABLE and type(a) is type(eager) and repr(a) == repr(eager)
    b = np.asarray(eager.node.y if isinstance(eager, Value) else eager)
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind not in "fiub":
        return (a.shape, a.dtype) == (b.shape, b.dtype)
    scale = np.max(np.abs(a, dtype=float), initial=1, where=np.isfinite(a))
    return np.allclose(a, b, 0, scale * (1e-3 if a.dtype == np.float32 else 1e-7), equal_nan=True)
