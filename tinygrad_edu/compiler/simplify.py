"""From a trace to the graph that an expert would write: in plain NumPy, and each step once."""

import operator
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from ..engine import Node, Value, ancestors, as_operand, switched
from ..ops import elementwise, shape
from ..ops.op import Op, Options
from .notation import Text, is_flip, is_plain, literal

_ARITHMETIC = (elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide)


def nodes_between(inputs: Container[Node], outputs: Iterable[Node]) -> list[Node]:
    """The Nodes that must be computed to get from `inputs` to `outputs`, in order."""
    return ancestors(*(y for y in outputs if y not in inputs), keep=lambda x: x not in inputs)


class Simplified(dict[Node, Node]):
    """Maps each Node between `inputs` and `outputs` to the simpler one that takes its place."""

    def __init__(self, inputs: Iterable[Node], outputs: list[Node]) -> None:
        self.update((x, x) for x in inputs)
        self._inputs = set(self)
        self._known: dict[Any, Node] = {}  # each step and constant so far, so that none is repeated
        order = nodes_between(self, outputs)
        self._uses = Counter([*outputs, *(x for node in order for x in node.inputs)])
        with np.errstate(all="ignore"), switched(grad_enabled=False):
            for node in order:
                self[node] = self._simplified(node)
        self.outputs = [self[y] for y in outputs]

    def is_constant(self, x: Node) -> bool:
        return x.op is None and x not in self._inputs

    def _simplified(self, node: Node) -> Node:
        op, inputs = node.op, [self[x] for x in node.inputs]
        if not node.traced:
            return self._constant(node.y)
        is_needless_cast = op is shape.cast and node.y.dtype == inputs[0].y.dtype
        if op in (shape.copied, shape.detach) or is_needless_cast:
            return inputs[0]
        if not is_plain(op) or op is elementwise.fixed_power:
            return self._expanded(node, inputs) or self._step(node.y, op, inputs, node.options)
        if op in _ARITHMETIC:  # in a + broadcast_to(b, a.shape), the + can do the broadcasting
            for i in (0, 1):
                if inputs[1 - i].y.shape == node.y.shape:
                    inputs[i] = self._before_broadcast(inputs[i])
        if op is elementwise.multiply:  # 1 * x is x
            for one, x in (inputs, inputs[::-1]):
                is_one = self.is_constant(one) and not one.y.ndim and one.y == 1
                if is_one and x.y.dtype == node.y.dtype:
                    return x
        if is_flip(op, node.options):
            return self._flipped(inputs[0], has_no_other_use=self._uses[node.inputs[0]] == 1)
        return self._step(node.y, op, inputs, node.options)

    def _step(self, y: Any, op: Op, inputs: list[Node], options: Options) -> Node:
        """A Node for this step. If the same step has been taken before, it is that Node."""
        key = op, *inputs, literal(options, lambda x: Text(str(id(x)))) if options else None
        return self._known.setdefault(key, Node(y, op, tuple(inputs), options, traced=True))

    def _constant(self, y: Any) -> Node:
        key = (y.shape, y.dtype, y.tobytes()) if y.size <= 4096 else id(y)
        return self._known.setdefault(key, Node(y))

    def _expanded(self, node: Node, inputs: list[Node]) -> Node | None:
        """An op such as softmax as plain NumPy steps, found by running its forward on Values."""
        stand_ins = [x if self.is_constant(x) else Node(x.y, traced=True) for x in inputs]
        try:
            y = node.op.forward(*map(as_operand, stand_ins), **node.options)
        except Exception:  # it needs real arrays, so it stays a call
            return None
        if not isinstance(y, Value) or (y.shape, y.dtype) != (node.y.shape, node.y.dtype):
            return None
        self.update(zip(stand_ins, inputs))
        steps = nodes_between(self, [y.node])
        if any(x.op is node.op for x in steps):
            return None
        for x in steps:
            self[x] = self._simplified(x)
        return self[y.node]

    def _before_broadcast(self, x: Node) -> Node:
        """`a` for np.broadcast_to(a, ...), and 2.0 for a constant that is full of 2.0."""
        if self.is_constant(x) and x.y.size and x.y.flat[0] != 0 and (x.y == x.y.flat[0]).all():
            return self._constant(x.y.flat[0])
        is_broadcast = x not in self._inputs and x.op and x.op.forward is np.broadcast_to
        return x.inputs[0] if is_broadcast else x

    def _flipped(self, x: Node, has_no_other_use: bool = False) -> Node:
        """`x.T`, where a.T.T is a, and (a.T @ b).T is b.T @ a."""
        op = None if x in self._inputs else x.op
        if self.is_constant(x):
            return self._constant(x.y.T)
        if is_flip(op, x.options):
            return x.inputs[0]
        is_product = op and op.forward is operator.matmul and {y.y.ndim for y in x.inputs} == {2}
        if is_product and has_no_other_use:
            return self._step(x.y.T, x.op, [self._flipped(y) for y in x.inputs[::-1]], {})
        return self._step(x.y.T, shape.transposed, [x], {"axes": tuple(range(x.y.ndim))[::-1]})
