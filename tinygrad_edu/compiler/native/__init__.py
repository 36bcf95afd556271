"""A graph as machine code, through LLVM. The files, in the order in which a graph meets them:

lowering, indexing, products    each op, in terms of a few primitives
schedule, tensors               which of those share a loop
kernels, elementary, ir         each loop, in LLVM's assembly language
program, machine                memory, compiling, and the call
"""

from collections.abc import Callable
from itertools import compress

import numpy as np

from ...engine import Node, Value, ancestors
from ...ops import joining
from ...ops.op import Array, View
from .lowering import lowered, lowering_of
from .program import Program
from .schedule import Schedule
from .tensors import empty

CALL_COST = 5  # to enter or leave machine code takes as long as this many small calls of NumPy
ENTRIES_PER_CALL = 2000  # NumPy works through about so many in the time of one small call
FEW_SCALARS = 8


def lower(inputs: list[Node], outputs: list[Node]) -> Callable[..., list[Array]] | None:
    """A function from the numbers of `inputs` to those of `outputs`, which raises at a NaN.

    For a graph as short as `2 * x`, NumPy is quicker than any call of machine code, so it is None.
    """
    ops = [y for y in _between(inputs, outputs) if y.op and not isinstance(y.op, View)]
    costs = sorted(1 + y.y.size / ENTRIES_PER_CALL for y in ops if lowering_of(y.op))
    if sum(costs[:-1]) < CALL_COST * (1 + len(ops) - len(costs)):  # one loop must run either way
        return None
    if sum(map(_is_scalar, inputs)) > FEW_SCALARS:
        return _with_scalars_in_a_vector(inputs, outputs)
    return compiled(inputs, outputs, checked=outputs)


def compiled(
    inputs: list[Node], outputs: list[Node], checked: list[Node], finite: bool = False
) -> Program:
    """The program fails if one of the `checked` Nodes holds NaN, or with `finite`, infinity."""
    # A DataFrame's numbers, or those of `x.T`, lie column by column, and are read that way.
    tensors = {x: empty(x.y.shape, x.y.dtype, "F" if x.y.flags.fnc else "C") for x in inputs}
    plan = Schedule()
    for y in _between(inputs, outputs + checked):
        tensors[y] = lowered(plan, y, [tensors[x] for x in y.inputs])
    is_good = (lambda x: x.call("fabs") < np.inf) if finite else (lambda x: x.equals(x))
    for y in sorted(checked, key=lambda y: y.y.shape):  # so that those of one shape share a loop
        if y.y.dtype in (np.float32, np.float64):
            plan.check(is_good, tensors[y])
    return Program(plan, [tensors[x] for x in inputs], [tensors[y] for y in outputs])


def substituted(replacements: dict[Node, Node], outputs: list[Node]) -> list[Node]:
    """A copy of the graph of `outputs`, with other Nodes as its inputs."""
    new = dict(replacements)
    for y in _between(list(new), outputs):
        new[y] = Node(y.y, y.op, tuple(new[x] for x in y.inputs), y.options, traced=y.traced)
    return [new[y] for y in outputs]


def _between(inputs: list[Node], outputs: list[Node]) -> list[Node]:
    given = set(inputs)
    return ancestors(*(y for y in outputs if y not in given), keep=lambda x: x not in given)


def _is_scalar(x: Node) -> bool:
    return type(x.y) is np.float64


def _with_scalars_in_a_vector(inputs: list[Node], outputs: list[Node]) -> Callable[..., Array]:
    """To make an array for each of 300 scalar weights would cost more than all the arithmetic."""
    scalar_in, array_in = [_is_scalar(x) for x in inputs], [not _is_scalar(x) for x in inputs]
    scalar_out = [_is_scalar(y) for y in outputs]
    vector = Node(np.zeros(sum(scalar_in)), traced=True)
    entries = {x: v.node for x, v in zip(compress(inputs, scalar_in), Value.from_node(vector))}
    outputs = substituted({x: entries.get(x, x) for x in inputs}, outputs)
    numbers = tuple(compress(outputs, scalar_out))
    stacked = Node(np.zeros(len(numbers)), joining.stacked, numbers, {"axis": 0})
    results = [stacked, *(y for y in outputs if not _is_scalar(y))]
    run = compiled([vector, *compress(inputs, array_in)], results, checked=results)

    def call(*given: Array) -> list[Array]:
        arrays = iter(
            run(np.fromiter(compress(given, scalar_in), float), *compress(given, array_in))
        )
        scalars = iter(next(arrays))
        return [next(scalars if is_scalar else arrays) for is_scalar in scalar_out]

    return call
