"""A graph as machine code, through LLVM. The files, in the order in which a graph meets them:

lowering, products    each op, in terms of a few primitives
schedule              which of those share a loop
loops, elementary     what each loop computes
ir                    LLVM's assembly language, and compiling it
program               memory, and the call from Python
"""

from collections.abc import Callable
from itertools import compress, filterfalse

import numpy as np

from ...engine import Node, Value
from ...ops import joining
from ...ops.op import Array, View
from ..simplify import nodes_between
from .lowering import lowering_of
from .program import Program as Program

CALL_COST = 5  # to enter or leave machine code takes as long as this many small calls of NumPy
ENTRIES_PER_CALL = 2000  # NumPy works through about this many in the time of one small call
FEW_SCALARS = 8


def lower(inputs: list[Node], outputs: list[Node]) -> Callable[..., list[Array]] | None:
    """A function from the numbers of `inputs` to those of `outputs`, which raises at a NaN.

    Returns None for a graph as short as `2 * x`, which NumPy finishes sooner than machine code.
    """
    ops = [y for y in nodes_between(set(inputs), outputs) if y.op and not isinstance(y.op, View)]
    costs = sorted(1 + y.y.size / ENTRIES_PER_CALL for y in ops if lowering_of(y.op))
    saved = sum(costs[:-1])  # in calls of NumPy; the costliest op needs a loop either way
    trips = 1 + len(ops) - len(costs)  # each op that has no lowering is a trip back to NumPy
    if saved < CALL_COST * trips:
        return None
    if sum(map(_is_scalar, inputs)) > FEW_SCALARS:
        return _with_scalars_in_a_vector(inputs, outputs)
    return Program(inputs, outputs, checked=outputs)


def _is_scalar(x: Node) -> bool:
    return type(x.y) is np.float64


def _with_scalars_in_a_vector(inputs: list[Node], outputs: list[Node]) -> Callable[..., Array]:
    """Passes 300 scalar weights as one array: 300 arrays would cost more than the arithmetic."""
    scalar_in = [_is_scalar(x) for x in inputs]
    scalar_out = [_is_scalar(y) for y in outputs]
    array_in = [not is_scalar for is_scalar in scalar_in]
    vector = Node(np.zeros(sum(scalar_in)), traced=True)
    entries = {x: v.node for x, v in zip(compress(inputs, scalar_in), Value.from_node(vector))}
    outputs = substituted({x: entries.get(x, x) for x in inputs}, outputs)
    numbers = tuple(compress(outputs, scalar_out))
    stacked = Node(np.zeros(len(numbers)), joining.stacked, numbers, {"axis": 0})
    results = [stacked, *filterfalse(_is_scalar, outputs)]
    run = Program([vector, *compress(inputs, array_in)], results, checked=results)

    def call(*given: Array) -> list[Array]:
        packed = np.fromiter(compress(given, scalar_in), float)
        arrays = iter(run(packed, *compress(given, array_in)))
        scalars = iter(next(arrays))
        return [next(scalars if is_scalar else arrays) for is_scalar in scalar_out]

    return call


def substituted(replacements: dict[Node, Node], outputs: list[Node]) -> list[Node]:
    """A copy of the graph of `outputs`, with other Nodes as its inputs."""
    new = dict(replacements)
    for y in nodes_between(replacements, outputs):
        new[y] = Node(y.y, y.op, tuple(new[x] for x in y.inputs), y.options, traced=y.traced)
    return [new[y] for y in outputs]
