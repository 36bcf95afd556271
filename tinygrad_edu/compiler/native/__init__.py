"""A graph as machine code, through LLVM. The files, in the order in which a graph meets them:

lowering, products    each op, in terms of a few primitives
schedule              which of those share a loop
loops, elementary     what each loop computes
ir                    LLVM's assembly language, and compiling it
program               memory, and the call from Python
"""

from itertools import compress
from typing import Any

import numpy as np

from ...engine import Node, Value
from ...ops import joining
from ...ops.op import Array, View
from .lowering import between, lowering_of
from .program import Program as Program

CALL_COST = 5  # to enter or leave machine code takes as long as this many small calls of NumPy
ENTRIES_PER_CALL = 2000  # NumPy works through about so many in the time of one small call
FEW_SCALARS = 8


def lower(inputs: list[Node], outputs: list[Node]) -> Any:
    """A function from the numbers of `inputs` to those of `outputs`, which raises at a NaN.

    For a graph as short as `2 * x`, NumPy is quicker than any call of machine code, so it is None.
    """
    ops = [y for y in between(inputs, outputs) if y.op and not isinstance(y.op, View)]
    costs = sorted(1 + y.y.size / ENTRIES_PER_CALL for y in ops if lowering_of(y.op))
    if sum(costs[:-1]) < CALL_COST * (1 + len(ops) - len(costs)):  # one loop must run either way
        return None
    is_scalar = [type(x.y) is np.float64 for x in inputs]
    if sum(is_scalar) <= FEW_SCALARS or any(type(y.y) is not np.float64 for y in outputs):
        return Program(inputs, outputs, checked=outputs)

    # An array for each of 300 scalar weights, and each gradient, would cost more than the
    # arithmetic. So the scalars go in as one vector, and the results come out as another.
    vector, is_array = Node(np.zeros(sum(is_scalar)), traced=True), [not x for x in is_scalar]
    entries = {x: v.node for x, v in zip(compress(inputs, is_scalar), Value.from_node(vector))}
    results = substituted({x: entries.get(x, x) for x in inputs}, outputs)
    stacked = Node(np.zeros(len(results)), joining.stacked, tuple(results), {"axis": 0})
    run = Program([vector, *compress(inputs, is_array)], [stacked], checked=[stacked])

    def call(*given: Array) -> Array:
        return run(np.fromiter(compress(given, is_scalar), float), *compress(given, is_array))[0]

    return call


def substituted(replacements: dict[Node, Node], outputs: list[Node]) -> list[Node]:
    """A copy of the graph of `outputs`, with other Nodes as its inputs."""
    new = dict(replacements)
    for y in between(list(new), outputs):
        new[y] = Node(y.y, y.op, tuple(new[x] for x in y.inputs), y.options, traced=y.traced)
    return [new[y] for y in outputs]
