"""Fusion: which formulas share a loop, and in what order the steps run.

NumPy computes `g * (1 - y**2)` in three passes over memory. Here each elementwise result only
waits, as a formula. When a step needs the last one, all three go into one Loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.op import Array, Shape
from .ir import BOOL, Vector
from .kernels import Loop, Store, Tiles
from .tensors import Tensor, constant, empty

LONGEST_LOOP = 48  # formulas; a longer one runs out of registers, and is slow to compile


@dataclass(eq=False)
class NumPyCall:
    """`function(*inputs, out)`, which runs in Python between two stretches of machine code."""

    function: Callable[..., Array]
    inputs: list[Tensor]
    out: Tensor

    def reads(self) -> list[Tensor]:
        return self.inputs

    def writes(self) -> list[Tensor]:
        return [self.out]


Step = Loop | Tiles | NumPyCall


class NotNative(Exception):
    """These inputs have no lowering, so NumPy must run the op."""


class Schedule:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.failed = constant(False)  # set by a check that does not hold
        self.packed: dict[Any, Tensor] = {}  # matrices that have been rearranged for a product

    def map(self, formula: Callable[..., Vector], dtype: Any, *inputs: Tensor) -> Tensor:
        """`formula` at each entry of the broadcast `inputs`."""
        y = empty(np.broadcast_shapes(*(x.shape for x in inputs)), dtype)
        y.formula, y.inputs = formula, [self._operand(x, y.shape) for x in inputs]
        y.is_waiting = True
        return self.ready(y) if len(_waiting(y)) >= LONGEST_LOOP else y

    def assign(self, target: Tensor, value: Tensor, *how: Any) -> Tensor:
        """`target[...] = value`. With `how`, a function and its neutral number, combine the two."""
        store = Store(target, self._operand(value, target.shape), *how)
        self._add(Loop(target.shape, _waiting(store.value), [store]))
        return target

    def copy(self, x: Tensor) -> Tensor:
        return self.assign(empty(x.shape, x.dtype), x)

    def full(self, shape: Shape, number: float, dtype: Any) -> Tensor:
        y = empty(shape, dtype)
        fill = Store(y, constant(number, dtype).broadcast_to(shape))
        # It needs nothing, so it goes ahead of the last step, which more formulas may yet join.
        self.steps.insert(-1, Loop(shape, [], [fill]))
        return y

    def reduce(self, x: Tensor, axes: Shape, dtype: Any, combine: Any, neutral: float) -> Tensor:
        """Combine the entries along `axes`, which are kept with length 1."""
        total = self.full(
            tuple(1 if i in axes else n for i, n in enumerate(x.shape)), neutral, dtype
        )
        self.assign(total.broadcast_to(x.shape), x, combine, neutral)
        return total

    def check(self, condition: Callable[..., Vector], *inputs: Tensor) -> None:
        """The run fails unless `condition` holds at every entry."""
        broken = self.map(lambda *x: condition(*x) ^ 1, BOOL, *inputs)
        self.assign(self.failed.broadcast_to(broken.shape), broken, operator.or_, 0)

    def append(self, step: Tiles | NumPyCall) -> None:
        for x in step.reads():
            self.ready(x)
        self.steps.append(step)

    def ready(self, x: Tensor) -> Tensor:
        """`x`, once some step so far has computed it."""
        if x.owner.is_waiting:
            self._add(Loop(x.owner.shape, _waiting(x.owner)))
        return x

    def _operand(self, x: Tensor, shape: Shape) -> Tensor:
        """Only a formula of the same shape can share a loop. Any other is read from memory."""
        if x.shift:
            self.ready(x.shift)
        return x if x.shape == shape and not x.parent else self.ready(x).broadcast_to(shape)

    def _add(self, loop: Loop) -> None:
        for y in loop.formulas:
            y.is_waiting = False
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Loop) and self._can_join(last, loop):
            last.formulas += loop.formulas
            last.stores += loop.stores
        else:
            self.steps.append(loop)

    def _can_join(self, first: Loop, second: Loop) -> bool:
        """Not if `second` needs entries other than the current one, such as a sum, from `first`."""
        size = len(first.formulas + second.formulas) + len(first.stores)
        if first.shape != second.shape or size > LONGEST_LOOP:
            return False
        unfinished = {x.owner for x in first.writes() + first.formulas} - {self.failed}
        shifts = [x.shift for x in second.reads() + second.writes() if x.shift]
        used = [x for x in second.reads() if x not in first.formulas] + second.writes() + shifts
        return not any(x.owner in unfinished for x in used)

    def finished(self, outputs: list[Tensor]) -> list[Step]:
        """The steps. A formula is stored only if a later step or the caller reads it."""
        needed = {self.ready(x).owner for x in outputs} | {self.failed}
        steps = []
        for step in reversed(self.steps):
            if isinstance(step, Loop):
                step.stores += [Store(y, y) for y in step.formulas if y in needed]
            if any(x.owner in needed and x.layout.size for x in step.writes()):
                needed.update(x.owner for x in step.reads() + step.writes())
                steps.append(step)
        return steps[::-1]


def _waiting(y: Tensor) -> list[Tensor]:
    """The formulas that must run to give `y`, each after its inputs."""
    found: dict[Tensor, None] = {}

    def visit(x: Tensor) -> None:  # never deeper than LONGEST_LOOP
        if x.is_waiting and x not in found:
            for each in x.inputs:
                visit(each)
            found[x] = None

    visit(y)
    return list(found)
