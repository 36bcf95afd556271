"""Fusion: which formulas share a loop, and in what order the steps run.

NumPy computes `g * (1 - y**2)` in three passes over memory. Here each elementwise result is only
a pending formula. When a step needs the last one, all three go into one Loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.op import Array, Shape
from .ir import BOOL, Vector
from .kernels import Loop, Store
from .tensors import Tensor, constant, empty

LONGEST_LOOP = 48  # formulas; a longer one runs out of registers, and is slow to compile


@dataclass(eq=False)
class Call:
    """A step that computes the whole of `out`, and shares its loops with no other."""

    inputs: list[Tensor]
    out: Tensor

    def reads(self) -> list[Tensor]:
        return self.inputs

    def writes(self) -> list[Tensor]:
        return [self.out]


@dataclass(eq=False)
class NumPyCall(Call):
    function: Callable[..., Array]  # of (*inputs, out); it runs in Python, between native steps


Step = Loop | Call


class NotNative(Exception):
    """These inputs have no lowering, so NumPy must run the op."""


class Schedule:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.failed = empty((), BOOL)  # set by a check that does not hold
        self.packed: dict[Any, Tensor] = {}  # matrices that have been rearranged for a product

    def map(self, formula: Callable[..., Vector], dtype: Any, *inputs: Tensor) -> Tensor:
        """`formula` at each entry of the broadcast `inputs`."""
        y = empty(np.broadcast_shapes(*(x.shape for x in inputs)), dtype)
        y.formula, y.inputs = formula, tuple(self._operand(x, y.shape) for x in inputs)
        y.is_pending = True
        return self.materialize(y) if len(_pending(y)) >= LONGEST_LOOP else y

    def assign(self, target: Tensor, value: Tensor, *how: Any) -> Tensor:
        """`target[...] = value`. With `how`, a function and its neutral number, combine the two."""
        store = Store(target, self._operand(value, target.shape), *how)
        self._add(Loop(target.shape, _pending(store.value), [store]))
        return target

    def copy(self, x: Tensor) -> Tensor:
        return self.assign(empty(x.shape, x.dtype), x)

    def full(self, shape: Shape, number: float, dtype: Any) -> Tensor:
        y = empty(shape, dtype)
        fill = Store(y, constant(number, dtype).broadcast_to(shape))
        # Ahead of the last loop, so that the formulas to come can still join that one.
        self.steps.insert(-1, Loop(shape, [], [fill]))
        return y

    def reduce(self, x: Tensor, axes: Shape, dtype: Any, combine: Any, neutral: float) -> Tensor:
        """Combine the entries along `axes`, which are kept with length 1."""
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
        total = self.full(shape, neutral, dtype)
        self.assign(total.broadcast_to(x.shape), x, combine, neutral)
        return total

    def check(self, condition: Callable[..., Vector], *inputs: Tensor) -> None:
        """The run fails unless `condition` holds at every entry."""
        broken = self.map(lambda *x: condition(*x) ^ 1, BOOL, *inputs)
        self.assign(self.failed.broadcast_to(broken.shape), broken, operator.or_, 0)

    def append(self, step: Call) -> None:
        for x in step.reads():
            self.materialize(x)
        self.steps.append(step)

    def materialize(self, x: Tensor) -> Tensor:
        """Make sure that a step has computed `x`, so that it can be read from memory."""
        if x.owner.is_pending:
            self._add(Loop(x.owner.shape, _pending(x.owner), []))
        return x

    def _operand(self, x: Tensor, shape: Shape) -> Tensor:
        """Only a formula of the same shape can share a loop. Any other is read from memory."""
        if x.jumps:
            self.materialize(x.jumps)
        return x if x.shape == shape and not x.parent else self.materialize(x).broadcast_to(shape)

    def _add(self, loop: Loop) -> None:
        for y in loop.formulas:
            y.is_pending = False
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Loop) and self._can_join(last, loop):
            last.formulas += loop.formulas
            last.stores += loop.stores
        else:
            self.steps.append(loop)

    def _can_join(self, first: Loop, second: Loop) -> bool:
        """Not if `second` needs what `first` has only when it ends, as `x - x.sum()` does."""
        size = len(first.formulas + second.formulas) + len(first.stores)
        if first.shape != second.shape or size > LONGEST_LOOP:
            return False
        unfinished = {x.owner for x in first.writes() + first.formulas} - {self.failed}
        jumps = [x.jumps for x in second.reads() + second.writes() if x.jumps]
        used = [x for x in second.reads() if x not in first.formulas] + second.writes() + jumps
        return not any(x.owner in unfinished for x in used)

    def finished(self, outputs: list[Tensor]) -> list[Step]:
        """The steps that matter. A formula is stored only if something later reads it."""
        needed = {self.materialize(x).owner for x in outputs} | {self.failed}
        steps = []
        for step in reversed(self.steps):
            if isinstance(step, Loop):
                if 0 in step.shape:
                    continue
                step.stores += [Store(y, y) for y in step.formulas if y in needed]
            if any(x.owner in needed for x in step.writes()):
                needed.update(x.owner for x in step.reads() + step.writes())
                steps.append(step)
        return steps[::-1]


def _pending(y: Tensor) -> list[Tensor]:
    """The formulas that must run to give `y`, each after its inputs."""
    found: dict[Tensor, None] = {}

    def visit(x: Tensor) -> None:  # never deeper than LONGEST_LOOP
        if x.is_pending and x not in found:
            for each in x.inputs:
                visit(each)
            found[x] = None

    visit(y)
    return list(found)
