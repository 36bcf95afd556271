"""A graph as machine code, through LLVM. In the order in which a graph passes through them:

translate, lowering, indexing, products    each op, in terms of a few primitives
schedule, tensors                          which of those share a loop
kernels, elementary, ir                    each loop, in LLVM's assembly language
program, machine                           memory, compiling, and the call
"""

import numpy as np

from ...engine import Node
from . import machine
from .ir import FLOAT32, FLOAT64
from .program import Program
from .schedule import Schedule
from .tensors import empty
from .translate import translate

__all__ = ["Program", "lower"]

machine.llvm()  # without llvmlite, say at once what to install


def lower(inputs: list[Node], outputs: list[Node], finite: list[Node] | None = None) -> Program:
    """A function from the numbers of `inputs` to those of `outputs`.

    It raises if an output holds NaN or, given `finite`, unless each of those Nodes is finite.
    """
    plan = Schedule()
    given = {x: empty(x.y.shape, x.y.dtype) for x in inputs}
    tensors = translate(plan, given, outputs + (finite or []))
    is_good = (lambda x: x.equals(x)) if finite is None else (lambda x: x.call("fabs") < np.inf)
    for y in outputs if finite is None else finite:
        if y.y.dtype in (FLOAT32, FLOAT64):
            plan.check(is_good, tensors[y])
    return Program(plan, list(given.values()), [tensors[y] for y in outputs])
