"""A graph as machine code, through LLVM. In the order in which a graph passes through them:

translate, lowering, indexing, products    each op, in terms of a few primitives
schedule, tensors                          which of those share a loop
kernels, elementary, ir                    each loop, in LLVM's assembly language
program, machine                           memory, compiling, and the call
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from ...engine import Node, Value, ancestors
from ...ops import joining
from ...ops.op import Array
from . import machine
from .ir import FLOAT32, FLOAT64
from .program import Program
from .schedule import Schedule
from .tensors import like
from .translate import translate

__all__ = ["lower", "compiled", "replayed"]

FEW_SCALARS = 8

machine.llvm()  # without llvmlite, say at once what to install


def lower(inputs: list[Node], outputs: list[Node]) -> Callable[..., Sequence[Array]]:
    """A function from the numbers of `inputs` to those of `outputs`. It raises at a NaN."""
    if sum(map(_is_scalar, inputs)) > FEW_SCALARS:
        return _with_scalars_packed(inputs, outputs)
    return compiled(inputs, outputs, checked=outputs, may_be_infinite=True)


def compiled(
    inputs: list[Node], outputs: list[Node], checked: list[Node], may_be_infinite: bool = False
) -> Program:
    """It fails if one of the `checked` Nodes holds NaN or, unless that is allowed, infinity."""
    plan, given = Schedule(), {x: like(x.y) for x in inputs}
    tensors = translate(plan, given, outputs + checked)
    is_good = (lambda x: x.equals(x)) if may_be_infinite else (lambda x: x.call("fabs") < np.inf)
    for y in sorted(checked, key=lambda y: y.y.shape):  # so that those alike share a loop
        if y.y.dtype in (FLOAT32, FLOAT64):
            plan.check(is_good, tensors[y])
    return Program(plan, list(given.values()), [tensors[y] for y in outputs])


def _is_scalar(x: Node) -> bool:
    return type(x.y) is np.float64


def _with_scalars_packed(inputs: list[Node], outputs: list[Node]) -> Callable[..., list[Array]]:
    """An array for each scalar would cost more than the arithmetic. So they travel in a vector."""
    scalars, others = [_is_scalar(x) for x in inputs], [not _is_scalar(x) for x in inputs]
    vector = Node(np.zeros(sum(scalars)), traced=True)
    entries = {x: v.node for x, v in zip(compress(inputs, scalars), Value.naming(vector))}
    outputs = replayed({x: entries.get(x, x) for x in inputs}, outputs)
    numbers = [y for y in outputs if _is_scalar(y)]
    arrays = [y for y in outputs if not _is_scalar(y)]
    stacked = Node(np.zeros(len(numbers)), joining.stacked, tuple(numbers), {"axis": 0})
    run = lower([vector, *compress(inputs, others)], [stacked, *arrays])
    in_packed_order = sorted(range(len(outputs)), key=lambda i: not _is_scalar(outputs[i]))
    places = np.argsort(in_packed_order).tolist()

    def call(*given: Array) -> list[Array]:
        first, *rest = run(np.fromiter(compress(given, scalars), float), *compress(given, others))
        return list(map([*first, *rest].__getitem__, places))

    return call


def replayed(replacements: dict[Node, Node], outputs: list[Node]) -> list[Node]:
    """The same ops as lead to `outputs`, but from other inputs."""
    new = dict(replacements)
    for y in ancestors(*(y for y in outputs if y not in new), keep=lambda x: x not in new):
        new[y] = Node(y.y, y.op, tuple(new[x] for x in y.inputs), y.options, traced=y.traced)
    return [new[y] for y in outputs]
