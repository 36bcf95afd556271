"""Fusion: which formulas share a loop, and in what order the steps run.

NumPy computes `g * (1 - y**2)` in three passes over memory. Here each of the three joins the loop
of the one before, and the two results that nothing else reads never leave their registers.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.op import Shape
from .ir import Vector
from .loops import Assignment, Loop, Tensor, broadcast, constant, empty

LONGEST_LOOP = 48  # assignments; a longer one runs out of registers, and is slow to compile


@dataclass
class Call:
    """A step that is fused with no other: the tiles of a product, or a call of NumPy."""

    reads: list[Tensor]
    writes: list[Tensor]
    emit: Any = None  # like `Loop.emit`
    in_numpy: Any = None  # or else a function of (*reads, *writes), which Python calls


class Schedule:
    def __init__(self) -> None:
        self.steps: list[Loop | Call] = []
        self.failed = constant(np.False_)  # a check that does not hold sets it to True
        self.packed: dict[Any, Tensor] = {}  # matrices that have been rearranged for a product

    def map(self, formula: Callable[..., Vector], dtype: Any, *inputs: Tensor) -> Tensor:
        """`formula` at each entry of the broadcast `inputs`."""
        y = empty(np.broadcast_shapes(*(x.shape for x in inputs)), dtype)
        self._add(Assignment(y, formula, tuple(broadcast(x, y.shape) for x in inputs)))
        return y

    def assign(self, y: Tensor, x: Tensor, combine: Any = None, neutral: float = 0) -> Tensor:
        """`y[...] = x`; or with `combine`, `y[...] = combine(y, x)`."""
        self._add(Assignment(y, lambda x: x, (broadcast(x, y.shape),), combine, neutral))
        return y

    def copy(self, x: Tensor) -> Tensor:
        return self.assign(empty(x.shape, x.dtype), x)

    def full(self, shape: Shape, number: float, dtype: Any) -> Tensor:
        return self.assign(empty(shape, dtype), constant(dtype.type(number)))

    def reduce(self, x: Tensor, axes: Shape, dtype: Any, combine: Any, neutral: float) -> Tensor:
        """Combine the entries along `axes`, which are kept with length 1."""
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
        total = self.full(shape, neutral, dtype)
        self.assign(broadcast(total, x.shape), x, combine, neutral)
        return total

    def check(self, condition: Callable[..., Vector], *inputs: Tensor) -> None:
        """The run fails unless `condition` holds at every entry."""
        broken = self.map(lambda *x: condition(*x).equals(0), bool, *inputs)
        self.assign(broadcast(self.failed, broken.shape), broken, operator.or_)

    def _add(self, line: Assignment) -> None:
        """Put `line` in the last loop if it can go there, and else in a new one."""
        y, place = line.target, len(self.steps)
        new = Loop([line], [y])
        loop = self._open_loop(place, new)
        if loop and y.size < loop.writes[0].size:
            # Something smaller, such as the 0 that starts a sum, goes ahead of the last loop.
            # Then the formulas to come can still join that one.
            place -= 1
            loop = self._open_loop(place, new)
        if loop and y.shape == loop.writes[0].shape:
            loop.body.append(line)
            loop.writes.append(y)
        else:
            self.steps.insert(place, new)

    def _open_loop(self, place: int, new: Loop) -> Loop | None:
        """The loop just before `place`, or None if `new` must wait for its end: `x - x.sum()`."""
        loop = self.steps[place - 1] if place else None
        if not isinstance(loop, Loop) or len(loop.body) == LONGEST_LOOP:
            return None
        unfinished = {x.owner for x in loop.writes} - {self.failed}
        in_memory = {*new.reads, *new.writes} - {*loop.writes}  # the others are in registers
        return loop if unfinished.isdisjoint(x.owner for x in in_memory) else None

    def finished(self, outputs: list[Tensor]) -> list[Loop | Call]:
        """The steps that `outputs` need. A result is stored only if something later reads it."""
        needed = {self.failed, *outputs}
        steps = []
        for step in reversed(self.steps):
            step.writes = [x for x in step.writes if x.owner in needed]
            # Machine code for no entries is left out. A NumPy call stays, since it may raise.
            if step.writes and (step.writes[0].size or step.emit is None):
                needed.update(x.owner for x in step.reads)
                steps.append(step)
        return steps[::-1]
