"""`checkpoint`: trade time for memory, by computing a part of the forward pass twice."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value
from ..ops.op import Array, Op
from .flat import ravel_tree
from .linearization import Linearization


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but the graph keeps only its inputs and results. The backward pass computes the rest.

    It runs the recorded ops again, and not `f`. So Dropout keeps its mask, and BatchNorm counts the
    batch once.

    >>> x = Value(0.5)
    >>> y = checkpoint(lambda x: np.sin(x) ** 2)(x)
    >>> y.backward()
    >>> y.op.name, y.inputs == (x,), round(x.grad, 4)
    ('checkpoint', True, 0.8415)
    """

    @functools.wraps(f, updated=())
    def checkpointed(*args: Any, **options: Any) -> Any:
        start = engine.clock()

        def is_inside(node: Node) -> bool:
            return node.needs_grad and node.time > start and bool(node.inputs)

        result = f(*args, **options)
        outputs = [y for y in trees.leaves(result) if isinstance(y, Value) and is_inside(y.node)]
        given = [x for x in trees.leaves((args, options)) if isinstance(x, Value)]
        # A compiled program frees its own arrays. And a view must stay tied to what it views.
        if not outputs or any(y.traced or _is_alias(y, outputs, given) for y in outputs):
            return result
        if len(outputs) == 1:
            parts = [_as_one_op(outputs[0], is_inside)]
        else:  # an op has one output, so lay them end to end, and cut them apart afterwards
            vector, unravel = ravel_tree(outputs)
            parts = unravel(_as_one_op(vector, is_inside))
        new = dict(zip(map(id, outputs), parts))
        return trees.apply(lambda y: new.get(id(y), y), result)

    return checkpointed


def _is_alias(y: Value, outputs: list[Value], given: list[Value]) -> bool:
    """Whether `y` is an argument, or a view that shares entries with one or with another output."""
    shares = (x is not y and np.may_share_memory(x.layout, y.layout) for x in outputs + given)
    return any(y is x for x in given) or y.is_view and any(shares)


def _as_one_op(output: Value, is_inside: Callable[[Node], bool]) -> Value:
    """`output` as the result of a single op, which knows the steps inside but not their numbers."""
    order = engine.ancestors(output.node, keep=is_inside)
    inside = set(order)
    for node in order:
        node.grad = engine.NOT_KEPT
    inputs = tuple(dict.fromkeys(x for node in order for x in node.inputs if x not in inside))
    slots = {node: i for i, node in enumerate([*inputs, *order])}
    steps = [(node.op, [slots[x] for x in node.inputs], node.options) for node in order]
    trained = [i for i, x in enumerate(inputs) if x.needs_grad]
    pending: dict[int, tuple[Array, Array]] = {}  # one recomputation serves every input's rule

    def forward(*xs: Array) -> Array:
        results = list(xs)
        for op, sources, options in steps:
            results.append(op(*[results[i] for i in sources], **options))
        return results[-1]

    def rule(i: int, g: Array, y: Array, *xs: Array) -> Array:
        seed, share = pending.pop(i, (None, None))
        if seed is not g:

            def again(variables: list[Value]) -> Value:
                chosen = dict(zip(trained, variables))
                return forward(*[chosen.get(k, x) for k, x in enumerate(xs)])

            point = Linearization(again, [xs[k] for k in trained])
            point.given_values, point.warns = isinstance(g, Value), False  # the outer pass warns
            shares = dict(zip(trained, point.result(point.gradients(g), g)))
            share = shares.pop(i)
            pending.update({k: (g, x) for k, x in shares.items()})
        return share

    op = Op("checkpoint", forward, each=lambda i: functools.partial(rule, i))
    return Value.from_node(Node(order[-1].y, op, inputs, needs_grad=True))
