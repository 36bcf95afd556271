"""Runs a function on stand-ins for its data. The graph that this leaves is its *trace*."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value, ancestors, read_only, switched
from ..ops.indexing import pick
from ..ops.op import Array, TraceError
from . import trust
from .guard import Guard, as_array
from .notation import is_operator

WATCHED_FREELY = 2**20  # bytes; a guard may compare more only if the function does as much work


class _StandIn(Value):
    __slots__ = ()

    def __hash__(self) -> int:
        """`rate in {0.0, 1.0}` must not quietly answer for the stand-in."""
        if not self.ndim and not self.requires_grad:
            raise TraceError("Looking a number up in a set or dict cannot be replayed.")
        return super().__hash__()


class Trace:
    """Made after an eager call that gave `expected`, and that `guard.refuse_changes` let pass.

    `inputs` maps each Node whose numbers a replay reads to its source: first the arguments, then
    the Values that the function reached and used. `result` is what it returned, with Nodes.
    """

    @np.errstate(all="ignore")
    def __init__(self, guard: Guard, expected: Any) -> None:
        self.guard, self.inputs = guard, {_stand_in(x.given): x for x in guard.data}
        self._reached = {x.given.node: x for x in guard.values}
        if len(self._reached) < len(guard.values):
            raise TraceError("It reaches two Values that share one Node. Use .copy() for one.")
        supply = map(_StandIn.naming, self.inputs)
        args, options = self._with(supply, guard.args), self._with(supply, guard.options)

        self.start = engine.clock()
        try:
            with switched(traced_before=self.start):
                result = guard.function(*args, **options)
                self.result = trees.apply(_as_node, result)
        except TraceError:
            raise
        except Exception as error:  # the eager call worked, so the stand-ins are the cause
            raise TraceError(f"It needs plain arrays: on Values it raised {error!r}") from error
        finally:  # a trace that stops midway, or runs `self.last = x`, must leave nothing behind
            guard.refuse_changes(restore=True)

        self.outputs = [x for x in trees.leaves(self.result) if isinstance(x, Node)]
        self.order = self._find_inputs()
        self._refuse_python_arithmetic()
        if not _agree(self.result, expected):
            raise TraceError(
                "It gave other numbers when it was traced. Does it test the type of an argument, "
                "or return something other than arrays in tuples, lists and dicts?"
            )
        if guard.conditions.cost > WATCHED_FREELY + 8 * sum(x.y.nbytes for x in self.order):
            raise TraceError(
                "It can reach far more data than it uses, and checking that would cost more than "
                "a replay saves. Pass the part that it needs as an argument."
            )
        self.gradients: dict[Node, Node] = {}
        self.trained: list[Node] = []

    def _find_inputs(self) -> list[Node]:
        """Each Node that the outputs depend on. Those from before the call become inputs."""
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

    def titles(self) -> dict[Node, str]:
        """For each input, its label, or the way to it, such as layers[0].weight."""
        titles = {}
        for i, (node, (_, title, _)) in enumerate(self.inputs.items()):
            path = title if i < len(self.guard.data) else title.partition(".")[2] or title
            titles[node] = path if path.endswith(node.label) else node.label
        return titles

    def _with(self, supply: Iterator[Value], x: Any) -> Any:
        """`x`, with the next stand-in in place of each piece of data."""
        if self.guard.is_data(x):
            return next(supply)
        if not trust.is_tree(x):
            return x
        if isinstance(x, dict):
            return {key: self._with(supply, item) for key, item in x.items()}
        return getattr(x, "_make", type(x))([self._with(supply, item) for item in x])

    def _refuse_python_arithmetic(self) -> None:
        """Floats and lists stand in as arrays, but Python's `True + True` and `[1] * 2` differ."""
        python = {node for node, x in self.inputs.items() if type(x.given) in (float, list)}
        for node in self.order:
            if python.isdisjoint(node.inputs):
                continue
            others = [x for x in node.inputs if x not in python]
            is_python = not any(x.traced or x.time < self.start or x.y.ndim for x in others)
            if is_python and (node.op is pick or is_operator(node.op)) and not node.needs_grad:
                python.add(node)
                if node.op is not pick and type(node.y) is not np.float64:
                    raise TraceError("It compares a float argument, or computes with a list.")
            elif any(x.y.dtype == np.float32 for x in others):
                raise TraceError("Beside float32, a Python float would act as a float64.")

    @np.errstate(all="ignore")
    def differentiate(self) -> None:
        """Trace the backward pass too: the gradient of each `trained` input becomes an output."""
        (loss,) = self.outputs
        totals: dict[Node, Array] = {}

        def send(node: Node, i: int, share: Array) -> Array:
            """A weight that is used at 1,000 time steps must not keep 1,000 gradients alive."""
            x, share = node.inputs[i], engine.fit_to_input(node, i, share)
            if x not in self.inputs:
                return share
            total = totals[x] = totals[x] + share if x in totals else share
            if total is not share and isinstance(total, Value) and total.traced:
                for y in ancestors(total.node, keep=lambda y: _is_a_share(y, x, loss)):
                    y.y = np.broadcast_to(y.y.dtype.type(1), y.y.shape)[()]  # its shape is enough
            return 0  # the shares of an input are added up here instead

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


def _stand_in(x: Any) -> Node:
    if not isinstance(x, Value):
        return Node(read_only(as_array(x) if type(x) is list else np.array(x)), traced=True)
    node = Node(x.node.y, needs_grad=x.requires_grad, traced=True)
    node.leaf = x.node.leaf
    return node


def _agree(traced: Any, eager: Any) -> bool:
    """Whether two results are the same, but for rounding."""
    leaves = trees.leaves(traced), trees.leaves(eager)
    for a, b in zip(*leaves):
        a, b = a.y if isinstance(a, Node) else a, b.node.y if isinstance(b, Value) else b
        if not isinstance(a, (np.ndarray, np.generic)):
            if not (type(a) in trust.IMMUTABLE and type(a) is type(b) and repr(a) == repr(b)):
                return False
        elif (a.shape, a.dtype) != (np.shape(b), np.asarray(b).dtype):
            return False
        elif a.dtype.kind in "fiub":
            digits = 1e-3 if a.dtype == np.float32 else 1e-7
            scale = np.max(np.abs(a, dtype=float), initial=1, where=np.isfinite(a))
            if not np.allclose(a, b, 0, digits * scale, equal_nan=True):
                return False
    return len(leaves[0]) == len(leaves[1])
